"""Times every learner and public call on one core, and looks for cliffs. It needs no peer.

The baseline of a learner is Gymnasium's own environment in a bare Python loop that learns nothing,
which no learner written in Python can outrun.
"""

import itertools
import subprocess
import sys
import time
from functools import cache, partial

import eligo
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from harness import best_of, header, main, one_core, row

TASKS = {"Softmax": "CartPole-v1", "Gaussian": "Pendulum-v1"}
FEATURES = [
    eligo.Identity(),
    eligo.Aggregate(6),
    eligo.Polynomial(2),
    eligo.Fourier(2),
    eligo.RBF(3),
    eligo.Tiles(12, 5),
    eligo.MLP(48, 24),
]
ANY_ACTIONS = {
    "Reinforce": eligo.Reinforce,
    "ActorCritic": eligo.ActorCritic,
    "ActorCritic, n-step": partial(eligo.ActorCritic, n_step=8),
    "BatchReinforce": eligo.BatchReinforce,
    "BatchActorCritic": eligo.BatchActorCritic,
    "PPO": eligo.PPO,
    "QProp": eligo.QProp,
}
DISCRETE = {name: getattr(eligo, name) for name in ("AllActions", "Sarsa", "QLearning", "DQN")}


@cache
def bare_loop(env_id, steps=20_000):
    """Steps per second, with actions drawn beforehand."""
    env = gymnasium.make(env_id)
    env.action_space.seed(0), env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(steps)]
    actions = [int(a) for a in actions] if isinstance(env.action_space, Discrete) else actions

    def loop():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return steps / best_of(3, loop)[0]


def speed(agent, seconds=0.05):
    """Steps per second over all runs, from calls that each take at least that long."""
    steps = 8192 if isinstance(agent, eligo.BatchLearner) else 1024
    agent.learn(steps, progress=False)
    while (took := best_of(1, partial(agent.learn, steps, progress=False))[0]) < seconds:
        steps *= 2
    took = min(took, best_of(1, partial(agent.learn, steps, progress=False))[0])
    assert not np.any(agent.history.diverged), agent
    return steps * (agent.runs or 1) / took


@one_core()
def learners(targets, arguments):
    counts, ratios = (1,) if arguments.quick else (1, 24), []
    header("Million steps per second, " + " / ".join(map(str, counts)) + " runs", *FEATURES)
    for policy, env_id in TASKS.items():
        for name, learner in (ANY_ACTIONS | (DISCRETE if policy == "Softmax" else {})).items():
            cells = [
                [speed(learner(env_id, features=f, runs=runs, seed=0), 0.02) for runs in counts]
                for f in FEATURES
            ]
            row(f"{name}, {policy}", *(" / ".join(f"{s / 1e6:.3g}" for s in c) for c in cells))
            ratios += [s / bare_loop(env_id) for cell in cells for s in cell]
    for policy, env_id in TASKS.items():
        row(f"The bare loop, {policy}", f"{bare_loop(env_id) / 1e6:.3g}", *[""] * len(FEATURES[1:]))
    targets.add("The slowest learner and features, against a bare loop", min(ratios), 2)


def noise(inputs, actions, length):
    """A compiled task whose own steps cost next to nothing."""

    def reset(state, rng):
        state[0] = rng.random()

    def step(state, action, rng):
        state[rng.integers(len(state))] = rng.random()
        return state[0] * (action % 2), False

    spaces = {"observation_space": Box(0, 1, (inputs,)), "action_space": Discrete(actions)}
    return eligo.CompiledEnv(reset, step, max_episode_steps=length, **spaces)


@one_core()
def cliffs(targets, arguments):
    """Each case beside an ordinary neighbour, and the ratio that their work alone would give."""
    header(
        "Default actor-critic", "ns a step", "Beside", "Its ns", "Times the work", "Times the time"
    )

    def cost(env="CartPole-v1", learner=eligo.ActorCritic, **settings):
        return 1e9 / speed(learner(env, seed=0, **{"runs": 16} | settings), 0.1)

    def one_at_a_time():
        agent = eligo.ActorCritic("CartPole-v1", seed=0)
        return best_of(3, lambda: [agent.learn(1) for _ in range(5000)])[0] / 5000 * 1e9

    limit = lambda steps: {"env": "Pendulum-v1", "env_kwargs": {"max_episode_steps": steps}}  # noqa: E731
    usual, small, swings = cost(), cost(noise(4, 2, 100)), cost(**limit(200))
    identity, network = {"features": eligo.Identity()}, {"features": eligo.MLP(64, 64)}
    cases = [
        ("2 runs", cost(runs=2), "1 run", cost(runs=1), 1),
        ("17 runs", cost(runs=17), "16 runs", usual, 1),
        ("λ = 1", cost(lam=1), "λ = 0.9", usual, 1),
        ("λ = 0", cost(lam=0), "λ = 0.9", usual, 1),
        ("float64", cost(dtype="float64"), "float32", usual, 2),
        ("50 actions", cost(noise(4, 50, 100)), "2 actions", small, 25),
        (
            "100 inputs, Identity",
            cost(noise(100, 2, 100), **identity),
            "4 inputs",
            cost(noise(4, 2, 100), **identity),
            20,
        ),
        (
            "100 inputs, MLP",
            cost(noise(100, 2, 100), **network),
            "4 inputs",
            cost(noise(4, 2, 100), **network),
            2.3,
        ),
        ("A million tiles", cost(features=eligo.Tiles(16, 15)), "10,000", usual, 1),
        (
            "65,536 Fourier features",
            cost(features=eligo.Fourier(15)),
            "256",
            cost(features=eligo.Fourier(3)),
            256,
        ),
        ("Episodes of 1 step", cost(**limit(1)), "200 steps", swings, 2),
        ("Episodes with no end", cost(**limit(-1)), "200 steps", swings, 1),
        ("`learn(1)` in a loop", one_at_a_time(), "A bare loop", 1e9 / bare_loop("CartPole-v1"), 1),
    ]
    for name, own, beside, theirs, work in cases:
        row(name, f"{own:,.0f}", beside, f"{theirs:,.0f}", work, f"{own / theirs:.1f}")
    worst = min(work * theirs / own for _, own, _, theirs, work in cases)
    targets.add("The worst cliff: speed for its work, against its neighbour", worst, 0.5)


GROWTH = """
import resource, time, eligo
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
start = time.perf_counter()
agent = eligo.ActorCritic({task!r}, features=eligo.{features}, runs={runs}, threads=1, **{more})
history = agent.learn({steps})
seconds, kilobytes = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
assert history.curve().shape == ({runs}, 100) and history.steps[0] == {steps}
print(seconds, (kilobytes - before) / 1024)
"""


@one_core()
def growth(targets, arguments):
    header("Actor-critic", "Seconds", "Added memory, MiB")
    usual = {
        "task": "CartPole-v1",
        "features": "Tiles(16, 4)",
        "runs": 32,
        "steps": 300_000,
        "more": {"seed": 0},
    }
    short = {
        "runs": 1,
        "features": "Constant()",
        "more": {"seed": 0, "env_kwargs": {"max_episode_steps": 5}},
    }
    cases = {
        "32 runs of 300,000 steps, 16 tilings": {},
        "10 times the runs": {"runs": 320},
        "10 times the steps": {"steps": 3_000_000},
        "10 times the tilings": {"features": "Tiles(160, 4)"},
        "One run of 10⁷ steps in episodes of 5": short | {"steps": 10**7},
        "The same, of 10⁹ steps": short | {"steps": 10**9},
    }
    figures = []
    for name, changes in itertools.islice(cases.items(), 4 if arguments.quick else None):
        printed = subprocess.check_output([sys.executable, "-c", GROWTH.format(**usual | changes)])
        figures.append([float(word) for word in printed.split()])
        row(name, f"{figures[-1][0]:.2f}", f"{figures[-1][1]:.0f}")
    slowest = max(seconds for seconds, _ in figures[1:4])
    targets.add("Speed at 10 times the size, against the usual", 10 * figures[0][0] / slowest, 0.8)


@one_core()
def python_environments(targets, arguments):
    header("Default actor-critic, in Python", "Steps per second", "The bare loop", "Share")
    for env_id in ("CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "Blackjack-v1"):
        own = speed(eligo.ActorCritic(partial(gymnasium.make, env_id), seed=0), 0.2)
        row(env_id, f"{own:,.0f}", f"{bare_loop(env_id):,.0f}", f"{own / bare_loop(env_id):.0%}")
        targets.add(f"{env_id} in Python, against a bare loop", own / bare_loop(env_id), 0.8)


def start_up(targets, arguments):
    def seconds(*words):
        call = partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
        return best_of(2 if arguments.quick else 5, call)[0]

    timer = "import numpy, gymnasium, time; t = time.perf_counter(); "
    timer += "import eligo; print(time.perf_counter() - t)"
    added = min(float(subprocess.check_output([sys.executable, "-c", timer])) for _ in range(5))
    header("Command", "Seconds")
    row("Python, importing NumPy and Gymnasium", f"{seconds('-c', 'import numpy, gymnasium'):.2f}")
    row("What `import eligo` adds", f"{added:.3f}")
    for command in (
        "info",
        "train CartPole-v1 --runs 1 --steps 1000",
        "train CartPole-v1",
        "train Acrobot-v1 --learner ppo --runs 2 --steps 100000",
    ):
        row(f"`eligo {command}`", f"{seconds('-m', 'eligo', *command.split()):.2f}")
    targets.add("50 ms, against what `import eligo` adds", 0.05 / added, 1)


def threads(targets, arguments):
    """Uses every core."""
    counts = [n for n in (1, 2, 4, 8, 16, 32) if n <= eligo._checks.threads()]
    header("Threads", *counts)
    for name, learner, runs, steps in (
        ("ActorCritic, 256 runs", eligo.ActorCritic, 256, 100_000),
        ("ActorCritic, 30 runs", eligo.ActorCritic, 30, 500_000),
        ("BatchActorCritic, 32 runs", eligo.BatchActorCritic, 32, 400_000),
        ("PPO, 16 runs", eligo.PPO, 16, 20_480),
        ("DQN, 16 runs", eligo.DQN, 16, 30_000),
    ):
        seconds = []
        for count in counts:
            agent, start = (
                learner("CartPole-v1", runs=runs, threads=count, seed=0),
                time.perf_counter(),
            )
            agent.learn(steps, progress=False)
            seconds.append(time.perf_counter() - start)
        row(name, *(f"{seconds[0] / s:.1f}×" for s in seconds))
        if name == "ActorCritic, 256 runs" and len(counts) > 1:
            targets.add(f"{name}, on two threads", seconds[0] / seconds[1], 1.8)


if __name__ == "__main__":
    parts = (learners, cliffs, growth, python_environments, start_up, threads)
    main(__doc__, {part.__name__: part for part in parts})
