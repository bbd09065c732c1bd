"""Counts a process's allocations while it learns, to show that a step makes none."""

import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import eligo
from harness import header, main, row

STEPS = 204_800
NETWORK = eligo.MLP(64, 64)
LEARNERS = [
    (eligo.ActorCritic, {}),
    (eligo.ActorCritic, {"features": NETWORK}),
    (eligo.Reinforce, {}),
    (eligo.Sarsa, {}),
    (eligo.DQN, {}),
    (eligo.PPO, {}),
    (eligo.PPO, {"minibatch": 16}),
    (eligo.QProp, {}),
]


def count():
    """Runs in a process that has the counter."""
    made = ctypes.c_long.in_dll(ctypes.CDLL(None), "allocations")
    for learner, settings in LEARNERS:
        agent = learner("CartPole-v1", seed=0, threads=1, **settings)
        agent.learn(50_000, progress=False)
        before = made.value
        agent.learn(STEPS, progress=False)
        print(made.value - before)


def allocations(targets, arguments):
    folder = Path(__file__).parent
    with tempfile.TemporaryDirectory() as built:
        library = f"{built}/counter.so"
        source = folder / "count_allocations.cpp"
        subprocess.run(["c++", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        command = [sys.executable, "-c", "import allocations; allocations.count()"]
        printed = subprocess.check_output(
            command, cwd=folder, env=os.environ | {"LD_PRELOAD": library}
        )
    header(f"{STEPS:,} steps of CartPole", "Allocations")
    for (learner, settings), made in zip(LEARNERS, printed.split(), strict=True):
        given = ", ".join(f"{name}={value}" for name, value in settings.items())
        row(f"`{learner.__name__}({given})`", f"{int(made):,}")


if __name__ == "__main__":
    main(__doc__, {"allocations": allocations})
