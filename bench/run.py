"""Runs the benchmarks whose peers are installed, and lists each ratio beside its target."""

import argparse
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

from harness import TARGETS_HEADER

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "performance.md"
JAX, GYMNAX, SB3 = "numba jax", "numba gymnax optax", "numba stable_baselines3"
# Each part of each script, and the packages that it needs.
PARTS = {
    "online actor-critic": JAX,
    "online corridor": "numba",
    "online solve": SB3,
    "family online": GYMNAX,
    "family batch": GYMNAX,
    "family python-share": GYMNAX,
    "family estimator": GYMNAX,
    "family exact": GYMNAX,
    "networks sb3": SB3,
    "networks rejax": "numba rejax",
    "networks rltools": "numba rltools",
    "networks dqn": SB3 + " rejax",
    "networks sarsa": "numba",
    "allocations allocations": "",
    "survey learners": "",
    "survey cliffs": "numba",
    "survey growth": "",
    "survey python_environments": "",
    "survey start_up": "",
    "survey threads": "",
    "own_problems compiled": "numba",
    "own_problems logs": "numba pandas polars",
    "sweeps speed": JAX,
    "sweeps dask": "distributed",
    "sweeps memory": "",
    "saving saving": "",
    "environments step": "envpool gymnax",
    "returns returns": JAX,
    "functions blocks": "jax",
    "functions predict": "jax",
    "calls calls": "",
}
QUICK = ["online corridor", "networks sarsa", "functions predict", "saving saving", "calls calls"]
QUICK += ["survey learners", "survey cliffs", "survey python_environments", "survey start_up"]


def run(part, options):
    """The part's tables, and its rows for the table of targets."""
    script, name = part.split()
    command = [sys.executable, FOLDER / f"{script}.py", name, *options]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    if TARGETS_HEADER not in printed:
        sys.exit(f"{printed}\n{part} failed")
    tables, rows = printed.split(TARGETS_HEADER)
    # The other lines name the machine, or are a peer's chatter.
    tables = re.sub(r"(?m)^[^|\n].*\n", "", tables).strip()
    return tables, [f"| `{part}` {r}" for r in rows.strip().splitlines()]


def block(name):
    return re.compile(rf"(?<=<!-- {name} -->).+?(?=<!-- end -->)", re.DOTALL)


def summary(rows):
    rows = sorted(rows, key=lambda row: list(PARTS).index(row.split("`")[1]))
    return "\n".join(["| Part " + TARGETS_HEADER.replace("\n", "\n| --- "), *rows])


def write(part, tables, rows):
    """Replaces that part's tables and rows in the page, and leaves the others'."""
    page = PAGE.read_text("utf-8")
    others = re.findall(rf"^\| `(?!{part}`).*", block("targets").search(page)[0], re.MULTILINE)
    page = block("targets").sub(lambda _: f"\n\n{summary(others + rows)}\n\n", page)
    PAGE.write_text(block(part).sub(lambda _: f"\n\n{tables}\n\n", page), "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="such as networks, or 'networks dqn'")
    parser.add_argument("--no-jax", action="store_true", help="leave it out where Numba is faster")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--quick", action="store_true", help="some of them, in under two minutes")
    form.add_argument("--write", action="store_true", help="put the figures in docs/performance.md")
    arguments, all_rows = parser.parse_args(), []
    offered = QUICK if arguments.quick else list(PARTS)
    chosen = [p for p in offered if p.startswith(tuple(arguments.parts) or "")]
    if not chosen:
        parser.error(f"choose from {offered}")
    for part in chosen:
        if missing := [n for n in PARTS[part].split() if not importlib.util.find_spec(n)]:
            print(f"## {part}: left out, as it needs {', '.join(missing)}\n", flush=True)
            continue
        no_jax = arguments.no_jax and part.startswith(("online", "sweeps"))
        tables, rows = run(part, ["--quick"] * arguments.quick + ["--no-jax"] * no_jax)
        print(f"## {part}\n\n{tables}\n", flush=True)
        all_rows += rows
        if arguments.write:
            write(part, tables, rows)
    print(summary(all_rows))
    return any("SHORT" in row for row in all_rows)


if __name__ == "__main__":
    sys.exit(main())
