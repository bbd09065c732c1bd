"""Times the n-step, all-actions, average-reward and batch learners, and the exact methods.

Everything runs on one core, in float32 but for the exact methods.
"""

import contextlib
import itertools
import os
import subprocess
import sys
import time
from unittest import mock

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import batch_peers
import eligo
import gymnasium
import numpy as np
from baselines import CART_HIGH, coefficients
from harness import best_of, compare, header, main, one_core, row

BOUNDS = {"low": -CART_HIGH, "high": CART_HIGH}


@one_core()
def online(targets, arguments):
    """Against actor-critic(λ) on the same features, in million steps per second."""
    forms = {
        "n-step": (eligo.ActorCritic, {"n_step": 8}),
        "All-actions": (eligo.AllActions, {}),
        "Average reward": (eligo.ActorCritic, {"average_reward": True}),
    }
    tasks = [
        ("CartPole-v1", eligo.Fourier(1)),
        ("CartPole-v1", eligo.Fourier(3)),
        ("MountainCar-v0", eligo.Tiles(16, 8)),
    ]
    header("Task", "Runs", "Actor-critic(λ)", *forms)
    ratios = {name: [] for name in forms}

    def speed(learner, env_id, runs, **settings):
        steps = 3_000_000 // (runs + 7)
        agents = [learner(env_id, runs=runs, seed=0, threads=1, **settings) for _ in range(3)]
        return runs * steps / best_of(3, lambda: agents.pop().learn(steps, progress=False))[0] / 1e6

    for (env_id, features), runs in itertools.product(tasks, (1, 32)):
        base, cells = speed(eligo.ActorCritic, env_id, runs, features=features), []
        for name, (learner, settings) in forms.items():
            own = speed(learner, env_id, runs, features=features, **settings)
            ratios[name].append(own / base)
            cells.append(f"{own:.3g} ({own / base:.2f}×)")
        row(f"{env_id}, {features}", runs, f"{base:.3g}", *cells)
    for name, each in ratios.items():
        targets.add(f"{name}, worst cell", min(each), 0.5)


@one_core()
def batch(targets, arguments):
    """Million steps per second and, in brackets, the mean length of the last batch's episodes."""
    header("CartPole", "Runs", "eligo", "JAX", "Ratio")
    ratios = []
    for (name, order), runs in itertools.product(
        itertools.product(batch_peers.PEERS, (1, 3)), (1, 32)
    ):
        updates, size = 60, (order + 1) ** 4
        rates = {"actor_lr": 0.6 / size, "critic_lr": 16 / size}
        settings = {"features": eligo.Fourier(order, **BOUNDS), "runs": runs, "seed": 0, **rates}

        def ours(name=name, settings=settings, updates=updates):
            if name == "BatchReinforce":
                agent = eligo.BatchReinforce(
                    "CartPole-v1", batch_episodes=16, threads=1, **settings
                )
                history = agent.learn(episodes=16 * updates, progress=False)
            else:
                agent = eligo.BatchActorCritic("CartPole-v1", threads=1, **settings)
                history = agent.learn(4096 * updates, progress=False)
            return history.steps.sum(), np.mean([each[-16:] for each in history.lengths])

        peer = batch_peers.PEERS[name](order, runs, updates, **rates)
        sides = [best_of(3, ours), best_of(1 if runs > 1 else 3, peer)]
        speeds = [steps / seconds / 1e6 for seconds, (steps, _) in sides]
        if min(length for _, (_, length) in sides) < 100:
            sys.exit(f"{name}: one side has not learned: {sides}")
        ratios.append(speeds[0] / speeds[1])
        cells = [
            f"{speed:.3g} ({side[1][1]:.0f})" for speed, side in zip(speeds, sides, strict=True)
        ]
        row(f"{name}, {size} Fourier features", runs, *cells, f"{ratios[-1]:.1f}×")
    targets.add("Batch learners, worst cell", min(ratios), 3)


@contextlib.contextmanager
def timing_the_core():
    """Gives a list, which gets the seconds of each call of the core that a batch learner makes."""
    core, inside = eligo._simd.core, []
    kernels = core.float32

    def timed(function):
        def call(*arguments):
            start = time.perf_counter()
            result = function(*arguments)
            inside.append(time.perf_counter() - start)
            return result

        return call

    calls = [(core, "scan"), (core.Runs, "work"), (kernels.Collector, "take")]
    calls += [(kernels.Applier, "values"), (kernels, "fit"), (kernels, "advantages")]
    with contextlib.ExitStack() as stack:
        for owner, name in calls:
            stack.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        yield inside


@one_core()
def python_share(targets, arguments):
    """The share of a default learner's time spent outside the core, the timers' own included."""
    header("CartPole, default settings", "Runs", "Million steps per second", "Time in Python")
    shares = []
    for learner, runs in itertools.product((eligo.BatchReinforce, eligo.BatchActorCritic), (1, 32)):
        agent, steps = (
            learner("CartPole-v1", runs=runs, seed=0, threads=1),
            16_000_000 // (runs + 3),
        )
        with timing_the_core() as inside:
            seconds = best_of(1, lambda: agent.learn(steps, progress=False))[0]  # noqa: B023
        shares.append(1 - sum(inside) / seconds)
        speed = runs * steps / seconds / 1e6
        row(learner.__name__, runs, f"{speed:.3g}", f"{shares[-1]:.1%}")
    targets.add("Time in the core, worst cell", 1 - max(shares), 0.9)


def numpy_policy_gradient(features, theta, batch, gamma):
    """The causal estimator, vectorised over episodes that are padded to one length."""
    ends = np.flatnonzero(batch.terminated | batch.truncated) + 1
    lengths = np.diff(ends, prepend=0)
    used = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros(used.shape[::-1], np.float32)
    padded.T[used] = batch.rewards[:, 0]
    for t in reversed(range(len(padded) - 1)):
        padded[t] += gamma * padded[t + 1]
    x = features(batch.obs[:, 0])
    h = x @ theta.T
    odds = np.exp(h - h.max(axis=1, keepdims=True))
    slopes = (batch.actions == np.arange(2)) - odds / odds.sum(axis=1, keepdims=True)
    return (slopes * padded.T[used][:, None]).T @ x / len(ends)


@one_core()
def estimator(targets, arguments):
    header("`policy_gradient`", "Microseconds")
    waves, ratios = np.float32(np.pi) * coefficients(2).T, []
    for basis, features in (
        (eligo.Identity(), lambda obs: np.column_stack([obs, np.ones_like(obs[:, 0])])),
        (
            eligo.Fourier(2, **BOUNDS),
            lambda obs: np.cos((obs / CART_HIGH / 2 + 0.5).clip(0, 1) @ waves),
        ),
    ):
        env = gymnasium.make("CartPole-v1")
        policy = eligo.SoftmaxPolicy(env.observation_space, env.action_space, basis, threads=1)
        steps = eligo.Collector("CartPole-v1", policy, seed=0).collect(episodes=45_000)
        ours = lambda: eligo.policy_gradient(policy, steps, gamma=0.99)  # noqa: B023, E731
        peer = lambda: numpy_policy_gradient(features, policy.weights, steps, 0.99)  # noqa: B023, E731
        np.testing.assert_allclose(ours(), peer(), atol=0.02)
        ratio, cell = compare(ours, {"NumPy": peer})
        row(f"`{type(basis).__name__}`, {steps.valid.sum():,} steps", cell)
        ratios.append(ratio)
    targets.add("policy_gradient, worst cell", min(ratios), 10)


LARGE = """
import time, numpy as np, scipy.sparse, eligo
states, rng, reach = 100_000, np.random.default_rng(0), {reach}
rows = np.repeat(np.arange(4 * states), 5)
columns = (rows // 4 + rng.choice(reach, len(rows))) % states
p = scipy.sparse.csr_array((np.full(len(rows), 0.2), (rows, columns)), (4 * states, states))
start = time.perf_counter()
mdp = eligo.FiniteMDP(p, rng.normal(size=(states, 4)), np.full(states, 1 / states))
mdp.gradient(eligo.SoftmaxPolicy(mdp.observation_space, mdp.action_space), 0.99)
mdp.policy_iteration(0.99)
status = open("/proc/self/status").read().split("VmHWM:")[1]
print(time.perf_counter() - start, int(status.split()[0]) / 2**20)
"""


@one_core()
def exact(targets, arguments):
    header("`mdp.gradient`", "Microseconds")
    model, mdp = gymnasium.make("Taxi-v4").unwrapped, eligo.FiniteMDP.from_gymnasium("Taxi-v4")
    policy = eligo.SoftmaxPolicy(mdp.observation_space, mdp.action_space, dtype="float64")
    p, r, theta = np.zeros((500, 6, 500)), np.zeros((500, 6)), policy.weights
    for s, a in np.ndindex(500, 6):
        ((_, reached, r[s, a], ended),) = model.P[s][a]
        p[s, a, reached] = not ended

    def dense():
        pi = np.exp(theta.T) / np.exp(theta.T).sum(axis=1, keepdims=True)
        matrix = np.eye(500) - 0.99 * (pi[:, None] @ p)[:, 0]
        v = np.linalg.solve(matrix, (pi * r).sum(axis=1))
        visits = np.linalg.solve(matrix.T, model.initial_state_distrib)
        return (
            visits[:, None]
            * pi
            * (r + 0.99 * (p.reshape(-1, 500) @ v).reshape(500, 6) - v[:, None])
        ).T

    np.testing.assert_allclose(mdp.gradient(policy, 0.99), dense(), atol=1e-9)
    ratio, cell = compare(lambda: mdp.gradient(policy, 0.99), {"NumPy": dense})
    row("Taxi", cell)
    targets.add("mdp.gradient on Taxi", ratio, 2)
    print()
    header("100,000 states: a gradient and policy iteration", "Seconds", "Peak memory, GiB")
    for name, reach in (("Random moves", 100_000), ("A grid", [-316, -1, 1, 316])):
        shown = subprocess.check_output([sys.executable, "-c", LARGE.format(reach=reach)])
        seconds, memory = map(float, shown.split())
        row(name, f"{seconds:.1f}", f"{memory:.2f}")
        targets.add(f"{name}, 1 GB over peak memory", 0.93 / memory, 1)


if __name__ == "__main__":
    main(
        __doc__,
        {f.__name__.replace("_", "-"): f for f in (online, batch, python_share, estimator, exact)},
    )
