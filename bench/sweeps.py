"""Times a sweep of 24 cells × 30 runs, and measures its memory and how often intervals are right.

Usage: python bench/sweeps.py [speed] [dask] [memory] [coverage] [--no-jax]

A sweep's time includes scoring each run, and running the best cell again. Those steps are not
counted as work. The peers' times leave out compilation.
"""

import itertools
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ["NUMBA_NUM_THREADS"] = "1"

import eligo
import numpy as np
from eligo import _statistics
from harness import best_of, header, main, one_core, row

RUNS, STEPS = 30, 200_000
GRID = {"actor_lr": 2.0 ** np.arange(-14, -6), "lam": [0, 0.8, 0.9]}
CELLS = list(itertools.product(*GRID.values()))
MOUNTAIN = {
    "env": "MountainCar-v0",
    "env_kwargs": {"max_episode_steps": 1000},
    "features": eligo.Tiles(8, 8, low=[-1.2, -0.07], high=[0.6, 0.07]),
    "gamma": 1,
    "critic_lr": 0.1 / 8,
}


def sweep(task, **how):
    how = {"grid": GRID, "runs": RUNS, "steps": STEPS, "seed": 0, "progress": False, **how}
    result = eligo.sweep(eligo.ActorCritic, **task, **how)
    if result.diverged.any():
        sys.exit(f"{task['env']}: runs diverged, and so did less work")
    return result


def one_learner(task, cells=CELLS, steps=STEPS):
    rates, lams = np.repeat(cells, RUNS, axis=0).T
    agent = eligo.ActorCritic(**task, actor_lr=rates, lam=lams, runs=len(rates), seed=0, threads=1)
    agent.learn(steps, progress=False)


@one_core()
def speed(targets, arguments):
    """Million steps per second."""
    import baselines

    f32, high = np.float32, baselines.CART_HIGH
    cartpole = {"env": "CartPole-v1", "critic_lr": 0.08 / 81}
    cartpole["features"] = eligo.Fourier(2, low=-high, high=high)

    def numba_cartpole(steps, rate, lam):
        baselines._numba_cartpole(2, RUNS, steps, f32(rate), f32(0.08 / 81), f32(0.99), f32(lam))

    def numba_mountain(steps, rate, lam):
        baselines._numba_mountain(8, 8, RUNS, steps, f32(rate), f32(0.1 / 8), f32(lam), True)

    # JAX's arithmetic is the same whatever the settings, so all its runs have one cell's. It takes
    # fewer steps, since it draws all their noise at once.
    everyone, jax_steps = len(CELLS) * RUNS, 5000
    tasks = {
        "CartPole, 81 Fourier features": (cartpole, numba_cartpole, baselines.jax_cartpole, [2]),
        "MountainCar, 8 tilings": (MOUNTAIN, numba_mountain, baselines.jax_mountain, [8, 8]),
    }

    def measure(task, numba, make_jax, sizes):
        numba(1, *CELLS[0])
        seconds = [
            best_of(3, lambda: sweep(task, threads=1))[0],
            best_of(3, lambda: one_learner(task))[0],
            best_of(1, lambda: [numba(STEPS, *cell) for cell in CELLS])[0],
        ]
        if not arguments.no_jax:
            seconds.append(best_of(1, make_jax(*sizes, everyone, jax_steps))[0] * STEPS / jax_steps)
        return [everyone * STEPS / each / 1e6 for each in seconds]

    header("Million steps per second", "Sweep", "One learner of 720 runs", "Numba", "JAX")
    for name, sides in tasks.items():
        ours, learner, *peers = rates = measure(*sides)
        row(name, *(f"{rate:.3g}" for rate in rates), *["not run"] * arguments.no_jax)
        targets.add(f"{name}: a sweep against one learner", ours / learner, 0.9)
        targets.add(f"{name}: a sweep against the faster peer", ours / max(peers), 5)


def dask(targets, arguments):
    """The clusters' start is left out."""
    from distributed import Client, LocalCluster

    def seconds(workers):
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        )
        with cluster, Client(cluster) as client:
            executor = client.get_executor(pure=False)
            return best_of(3, lambda: sweep(MOUNTAIN, executor=executor))[0]

    one, two = seconds(1), seconds(2)
    header("Seconds", "One Dask worker", "Two")
    row("MountainCar, 8 tilings", f"{one:.2f}", f"{two:.2f}")
    targets.add("Two Dask workers against one", one / two, 1.7)


def peak_megabytes(cells, as_a_sweep):
    task, rates = MOUNTAIN | {"features": eligo.Tiles(16, 16)}, np.geomspace(1e-5, 1e-3, cells)
    if as_a_sweep:
        sweep(task, grid={"actor_lr": rates}, steps=1000, threads=1)
    else:
        one_learner(task, [(rate, 0.9) for rate in rates], 1000)
    # Unlike getrusage's figure, this one is not inherited from the parent.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def memory(targets, arguments):
    sizes = 24, 240, 2400
    header("Peak memory of the process, MiB", *(f"{cells:,} cells" for cells in sizes))
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        swept = list(fresh.map(peak_megabytes, sizes, [True] * 3))
        whole = list(fresh.map(peak_megabytes, sizes[:2], [False] * 2))
    row("A sweep", *(f"{peak:.0f}" for peak in swept))
    row("One learner with every run", *(f"{peak:.0f}" for peak in whole), "not run")
    targets.add("Peak memory at 24 cells against 2,400", swept[0] / swept[-1], 0.9)


def coverage(targets, arguments):
    """The share of 20,000 samples whose 95% interval holds the true mean."""
    rng = np.random.default_rng(0)
    real = eligo.sweep(
        eligo.ActorCritic, "CartPole-v1", {"lam": [0.9]}, runs=4000, steps=10_000, seed=0
    ).scores[0]

    def failing(share):
        return lambda size: rng.normal(0, 0.05, size) - (rng.random(size) < share), -share

    kinds = {
        "Normal": (lambda size: rng.normal(size=size), 0),
        "Actor-critic on CartPole": (lambda size: rng.choice(real, size), real.mean()),
        "Three runs in ten fail": failing(0.3),
        "One run in ten fails": failing(0.1),
        "Exponential": (lambda size: rng.exponential(size=size), 1),
    }
    header("Scores", "30 runs", "10 runs", "5 runs", "3 runs", "2 runs")
    for name, (draw, mean) in kinds.items():
        shares = []
        for runs in (30, 10, 5, 3, 2):
            low, high = np.hstack([_statistics.interval(draw((runs, 2000))) for _ in range(10)])
            shares.append(np.mean((low <= mean) & (mean <= high)))
        row(name, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    parts = {"speed": speed, "dask": dask, "memory": memory, "coverage": coverage}
    main(__doc__, parts, no_jax="leave out JAX")
