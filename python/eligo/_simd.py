"""Loads the widest build of the core that the processor runs and `ELIGO_SIMD` allows."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from eligo import _cpu

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")


def available() -> list[str]:
    """The builds that are installed and that this processor runs, narrowest first."""
    return [
        s for s in _cpu.instruction_sets.split() if importlib.util.find_spec(f"eligo._core_{s}")
    ]


def _is_the_command() -> bool:
    """The package is imported before the command's own code can catch anything."""
    # While `python -m` imports a package, argv[0] is "-m".
    program = sys.orig_argv[-len(sys.argv)] if sys.argv[0] == "-m" else sys.argv[0]
    return Path(program).name in ("eligo", "-meligo")


def _refuse(error: Exception) -> NoReturn:
    if _is_the_command():
        print(f"eligo: {error}", file=sys.stderr)
        sys.exit(2)
    raise error


def _choose() -> str:
    cap = os.environ.get("ELIGO_SIMD") or INSTRUCTION_SETS[-1]
    if cap not in INSTRUCTION_SETS:
        _refuse(ValueError(f"ELIGO_SIMD must be one of {', '.join(INSTRUCTION_SETS)}, got {cap!r}"))
    allowed = INSTRUCTION_SETS[: INSTRUCTION_SETS.index(cap) + 1]
    if usable := [s for s in available() if s in allowed]:
        return usable[-1]
    cause = f"ELIGO_SIMD={cap} allows" if available() else "this processor runs"
    _refuse(
        ImportError(
            f"no build of the core that {cause} is installed: "
            "install eligo again without ELIGO_INSTRUCTION_SETS"
        )
    )


instruction_set = _choose()

if TYPE_CHECKING:
    from eligo import _core as core
else:
    core = importlib.import_module(f"eligo._core_{instruction_set}")

__all__ = ["available", "core", "instruction_set", "kernels"]


def kernels(dtype: np.dtype[Any]) -> core.Kernels:
    """The core's classes for one precision."""
    return core.float32 if dtype == np.float32 else core.float64
