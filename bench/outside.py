"""The default learners on environments that eligo did not write, beside Stable-Baselines3's PPO."""

import statistics
import sys
import time
from functools import partial
from pathlib import Path

import eligo
import gymnasium
import numpy as np
from harness import header, main, row

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from toys import in_units

# The defaults were settled with these in view, and Hopper-v5. The others played no part.
SEEN = ("Blackjack-v1", "Taxi-v4", "LunarLander-v3", "InvertedPendulum-v5")
UNSEEN = ("InvertedDoublePendulum-v5", "Reacher-v5", "HalfCheetah-v5", "Ant-v5")
GOALS = [
    (eligo.ActorCritic, "Blackjack-v1", -0.06),
    (eligo.ActorCritic, "Taxi-v4", 7.5),
    (eligo.PPO, "LunarLander-v3", 200),
    (eligo.PPO, "InvertedPendulum-v5", 950),
]
UNITS = {
    "As it is": {},
    "Rewards × 10⁴": {"reward": 1e4},
    "Rewards × 10⁻⁴": {"reward": 1e-4},
    "Observations × 0.01 + 1,000": {"scale": 0.01, "shift": 1000},
    "Observations × 10⁴": {"scale": 1e4},
}


def episodes(env_id):
    return {"Blackjack-v1": 20_000, "Taxi-v4": 200}.get(env_id, 20)


def ours(learner, env_id, runs, steps):
    """Each run's score, and the processor seconds that a run took to learn."""
    start = time.process_time()
    agent = learner(env_id, masked=env_id == "Taxi-v4", runs=runs, seed=100, threads=1)
    agent.learn(steps, progress=False)
    seconds = (time.process_time() - start) / runs
    return agent.evaluate(episodes(env_id)).mean(axis=1), seconds


def theirs(env_id, runs, steps):
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    torch.set_num_threads(1)
    scores, seconds = [], 0
    for run in range(runs):
        env = Monitor(gymnasium.wrappers.FlattenObservation(gymnasium.make(env_id)))
        start = time.process_time()
        model = PPO("MlpPolicy", env, seed=run).learn(steps)
        seconds += (time.process_time() - start) / runs
        scores.append(evaluate_policy(model, env, episodes(env_id), deterministic=False)[0])
    return scores, seconds


def goals(targets, arguments):
    header("A million steps", "Learner", "Goal", "Median of 5 runs", "Worst", "Seconds a run")
    for learner, env_id, goal in GOALS:
        scores, seconds = ours(learner, env_id, 5, 10**6)
        figures = (f"{x:.4g}" for x in (goal, np.median(scores), scores.min()))
        row(env_id, f"`{learner.__name__}`", *figures, f"{seconds:.2g}")
        ratio = np.median(scores) / goal
        targets.add(f"The score on {env_id}, against its goal", ratio if goal > 0 else 1 / ratio, 1)


def table(targets, arguments):
    """The median score of 3 runs and, in brackets, a run's seconds."""
    runs, steps = 3, 102_400
    header(f"{steps:,} steps", "`ActorCritic`", "`PPO`", "Stable-Baselines3's PPO")
    for env_id in SEEN + UNSEEN:
        results = [ours(each, env_id, runs, steps) for each in (eligo.ActorCritic, eligo.PPO)]
        results.append(theirs(env_id, runs, steps))
        name = env_id + " (unseen)" * (env_id in UNSEEN)
        row(name, *(f"{statistics.median(x):.4g} ({seconds:.2g} s)" for x, seconds in results))


def units(targets, arguments):
    """The mean score of 10 runs in the task's own units, and its standard error."""
    runs, steps = 10, 200_000
    header(f"{steps:,} steps", *UNITS)
    for learner in (eligo.ActorCritic, eligo.PPO):
        for env_id in ("CartPole-v1", "Pendulum-v1"):
            cells = []
            for given in UNITS.values():
                agent = learner(partial(in_units, env_id, **given), runs=runs, seed=100, threads=1)
                agent.learn(steps, progress=False)
                scores = agent.evaluate(20).mean(axis=1) / given.get("reward", 1)
                cells.append(f"{scores.mean():.0f} ± {scores.std(ddof=1) / runs**0.5:.0f}")
            row(f"`{learner.__name__}`, {env_id}", *cells)


if __name__ == "__main__":
    main(__doc__, {"goals": goals, "table": table, "units": units})
