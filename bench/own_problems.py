"""Times compiled copies of native tasks beside the originals, and Batch.from_rows beside a sort.

Usage: python bench/own_problems.py [compiled] [logs]
"""

import math
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import eligo
import gymnasium
import numpy as np
from harness import best_of, header, main, one_core, row


def cart_pole_reset(state, rng):
    for i in range(4):
        state[i] = rng.uniform(-0.05, 0.05)


def cart_pole_step(state, action, rng):
    sin, cos = math.sin(state[2]), math.cos(state[2])
    drive = ((10.0 if action == 1 else -10.0) + 0.05 * state[3] ** 2 * sin) / 1.1
    angular = (9.8 * sin - cos * drive) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    state[0] += 0.02 * state[1]
    state[1] += 0.02 * (drive - 0.05 * angular * cos / 1.1)
    state[2] += 0.02 * state[3]
    state[3] += 0.02 * angular
    return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > math.radians(12)


def mountain_car_reset(state, rng):
    state[0] = rng.uniform(-0.6, -0.4)


def mountain_car_step(state, action, rng):
    push = 0.001 * (action - 1) - 0.0025 * math.cos(3 * state[0])
    state[1] = min(max(state[1] + push, -0.07), 0.07)
    state[0] = min(max(state[0] + state[1], -1.2), 0.6)
    if state[0] == -1.2 and state[1] < 0:
        state[1] = 0
    return -1.0, state[0] >= 0.5 and state[1] >= 0


def pendulum_reset(state, rng):
    state[0] = rng.uniform(-math.pi, math.pi)
    state[1] = rng.uniform(-1.0, 1.0)


def pendulum_step(state, action, rng):
    angle = (state[0] + math.pi) % (2 * math.pi) - math.pi
    cost = angle**2 + 0.1 * state[1] ** 2 + 0.001 * action[0] ** 2
    state[1] = min(max(state[1] + 0.05 * (15 * math.sin(state[0]) + 3 * action[0]), -8.0), 8.0)
    state[0] += 0.05 * state[1]
    return -cost, False


def pendulum_observe(state, out):
    out[0], out[1], out[2] = math.cos(state[0]), math.sin(state[0]), state[1]


COPIES = {
    "CartPole-v1": {"reset": cart_pole_reset, "step": cart_pole_step},
    "MountainCar-v0": {"reset": mountain_car_reset, "step": mountain_car_step},
    "Pendulum-v1": {
        "reset": pendulum_reset,
        "step": pendulum_step,
        "observe": pendulum_observe,
        "state_size": 2,
    },
}


def copy_of(env_id):
    model = gymnasium.make(env_id)
    return eligo.CompiledEnv(
        **COPIES[env_id],
        observation_space=model.observation_space,
        action_space=model.action_space,
        max_episode_steps=model.spec.max_episode_steps,
    )


def require_the_same_steps(env_id):
    pair = [eligo.make_vec(env, 16) for env in (env_id, copy_of(env_id))]
    for envs in pair:
        envs.reset(seed=0)
    pair[0].action_space.seed(0)
    for _ in range(40):
        actions = pair[0].action_space.sample()
        for one, other in zip(*(envs.step(actions)[:4] for envs in pair), strict=True):
            np.testing.assert_allclose(one, other, atol=1e-4)


def seconds_to_compile(env_id):
    """In a new process, with the import of Numba."""
    code = (
        f"import own_problems as p; env = p.copy_of({env_id!r}); "
        "print(p.best_of(1, env.compile)[0])"
    )
    return float(subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent))


def steps_per_second(env, runs):
    steps = 400_000 if runs == 1 else 40_000
    agents = [eligo.ActorCritic(env, runs=runs, seed=0, threads=1) for _ in range(3)]
    return runs * steps / best_of(3, lambda: agents.pop().learn(steps, progress=False))[0]


def compiled(targets, _):
    header("Task", "Runs", "Native, M steps/s", "CompiledEnv", "Ratio", "Compiled in, s")
    for env_id in COPIES:
        require_the_same_steps(env_id)
        with one_core():
            seconds = seconds_to_compile(env_id)
            for runs in (1, 32):
                native, own = (steps_per_second(env, runs) for env in (env_id, copy_of(env_id)))
                speeds = f"{native / 1e6:.1f}", f"{own / 1e6:.1f}", f"{own / native:.2f}×"
                row(env_id, runs, *speeds, f"{seconds:.2f}")
                targets.add(f"{env_id}, {runs} runs, against native", own / native, 0.5)
        targets.add(f"{env_id}, 2 s against its compilation", 2 / seconds, 1)


def log_of(rows, ids):
    """Episodes of about 20 steps, shuffled together."""
    rng = np.random.default_rng(0)
    return {
        "episode": ids(rng.integers(rows // 20, size=rows)),
        "obs": rng.normal(size=(rows, 4)),
        "actions": rng.integers(3, size=rows),
        "rewards": rng.normal(size=rows),
        "probs": rng.uniform(0.1, 1, rows),
    }


def peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def logs(targets, _):
    kinds = {
        "integers": lambda ids: ids,
        "integers, in order of arrival": lambda ids: np.arange(len(ids)) // 20 + ids % 1000,
        "64-bit hashes": lambda ids: ids * 0x1E3779B97F4A7C15,
        "NumPy strings": lambda ids: np.char.add("user-", ids.astype("U6")),
        "Python strings": lambda ids: np.array([f"user-{i}" for i in ids.tolist()], object),
    }
    header("Ids of 10⁶ rows", "Stable sort, ms", "from_rows, ms", "Bytes a row", "The same at 10⁵")
    for name, ids in kinds.items():
        columns = log_of(10**6, ids)
        build = partial(eligo.Batch.from_rows, **columns)
        with one_core():
            sort = best_of(3, partial(np.argsort, columns["episode"], kind="stable"))[0]
            own = best_of(3, build)[0]
        large = peak_bytes(build) / 10**6
        small = peak_bytes(partial(eligo.Batch.from_rows, **log_of(10**5, ids))) / 10**5
        row(name, f"{sort * 1e3:.0f}", f"{own * 1e3:.0f}", f"{large:.0f}", f"{small:.0f}")
        targets.add(f"from_rows on {name}, against a stable sort", sort / own, 0.5)
        targets.add(f"from_rows on {name}, bytes a row at 10⁵ against 10⁶", small / large, 0.9)


if __name__ == "__main__":
    main(__doc__, {"compiled": compiled, "logs": logs})
