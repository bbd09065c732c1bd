"""Saving a learner, beside numpy.savez of the arrays in its file.

`save` waits until the file is on the disk, and numpy.savez does not. So savez is timed both ways.
The files go in the folder for temporary files, which TMPDIR sets.
"""

import os
import tempfile
from pathlib import Path

import eligo
import harness
import numpy as np

CASES = [
    (eligo.ActorCritic, "MountainCar-v0", {}, 2000),
    (eligo.ActorCritic, "CartPole-v1", {"runs": 30}, 100_000),
    (eligo.ActorCritic, "CartPole-v1", {"runs": 720, "features": eligo.Fourier(3)}, 5000),
    (eligo.Reinforce, "Acrobot-v1", {"runs": 30}, 10_000),
    (eligo.QLearning, "Taxi-v4", {"runs": 30}, 300_000),
    (eligo.PPO, "CartPole-v1", {}, 5000),
    (eligo.PPO, "CartPole-v1", {"runs": 30}, 5000),
    (eligo.QProp, "Pendulum-v1", {"runs": 8}, 10_000),
    (eligo.DQN, "CartPole-v1", {"runs": 8, "train_every": 256}, 100_000),
]


def savez(path, arrays, wait):
    with open(path, "wb") as file:
        np.savez(file, **arrays)
        if wait:
            file.flush()
            os.fsync(file.fileno())


def measure(agent, folder):
    ours, theirs = folder / "ours.npz", folder / "theirs.npz"
    agent.save(ours)
    with np.load(ours) as file:
        arrays = dict(file)
    jobs = (
        lambda: agent.save(ours),
        lambda: savez(theirs, arrays, False),
        lambda: savez(theirs, arrays, True),
        lambda: eligo.load(ours),
    )
    return ours.stat().st_size, *(harness.best_of(9, job)[0] for job in jobs)


def saving(targets, arguments):
    times = ("save, ms", "savez, ms", "savez and fsync, ms", "load, ms")
    harness.header("Learner", "Task", "Runs", "MB", *times)
    plain, waiting = [], []
    with tempfile.TemporaryDirectory() as folder:
        for learner, env, settings, steps in CASES:
            agent = learner(env, seed=0, **settings)
            agent.learn(steps, progress=False)
            size, *seconds = measure(agent, Path(folder))
            shown = (f"{1000 * each:.1f}" for each in seconds)
            harness.row(learner.__name__, env, agent.runs or 1, f"{size / 1e6:.2f}", *shown)
            plain.append(seconds[1] / seconds[0])
            waiting.append(seconds[2] / seconds[0])
    targets.add_cells("Speed of save against savez", plain, 0.5, 0.5)
    targets.add_cells("Speed of save against savez and fsync", waiting, 0.5, 0.5)


if __name__ == "__main__":
    harness.main(__doc__, {"saving": saving})
