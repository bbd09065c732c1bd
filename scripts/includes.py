"""Fails if a folder of cpp/ includes one that docs/architecture.md lists below it, or Python."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CPP = ROOT / "cpp"
ORDER = re.findall(r"^\| `cpp/(\w+)`", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)
PYTHON = ("pybind11", "numpy", "Python.h")


def faults(file: Path) -> Iterator[str]:
    folder = file.relative_to(CPP).parts[0]
    if folder not in ORDER:
        yield f"cpp/{folder} is not in the table of docs/architecture.md"
        return
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text("utf-8"), re.M):
        first = name.split("/")[0]
        if ".." in name:
            yield f"{name} must be named from cpp/"
        elif first in ORDER[ORDER.index(folder) + 1 :]:
            yield f"{folder} may not include {name}: {first} is below it in docs/architecture.md"
        elif first in PYTHON and folder != "bindings":
            yield f"only bindings may include {name}"


if __name__ == "__main__":
    files = sorted(CPP.rglob("*.[ch]pp"))
    found = [f"{file.relative_to(ROOT)}: {fault}" for file in files for fault in faults(file)]
    sys.exit("\n".join(found) or None)
