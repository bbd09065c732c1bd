"""Scores each learner with nothing given but the task, and draws its curves into docs/images.

Arguments, if any, name the pictures to make.
"""

import sys
from pathlib import Path

import eligo
import numpy as np
from harness import header, row
from matplotlib import pyplot

THRESHOLDS = {
    "CartPole-v1": 475,
    "MountainCar-v0": -110,
    "Acrobot-v1": -100,
    "Pendulum-v1": -200,
    "MountainCarContinuous-v0": 90,
}
# For each picture: the learner, its settings and its steps.
LEARNERS = {
    "actor_critic": (eligo.ActorCritic, {}, 300_000),
    "n_step": (eligo.ActorCritic, {"n_step": 8}, 2_000_000),
    "reinforce": (eligo.Reinforce, {}, 2_000_000),
    "all_actions": (eligo.AllActions, {}, 2_000_000),
    "batch_reinforce": (eligo.BatchReinforce, {}, 2_000_000),
    "batch_actor_critic": (eligo.BatchActorCritic, {}, 2_000_000),
    "ppo": (eligo.PPO, {}, 500_000),
    "q_prop": (eligo.QProp, {}, 500_000),
    "network": (eligo.ActorCritic, {"features": eligo.MLP(64, 64)}, 500_000),
    "sarsa": (eligo.Sarsa, {}, 500_000),
    "q_learning": (eligo.QLearning, {}, 500_000),
    "dqn": (eligo.DQN, {}, 500_000),
}
DISCRETE_ONLY = (eligo.AllActions, eligo.Sarsa, eligo.QLearning, eligo.DQN)
NETWORKS = ("ppo", "q_prop", "network", "dqn")

header(
    "Learner", "Runs", "Steps", *(f"{name[:-3]} ({score})" for name, score in THRESHOLDS.items())
)
for picture in sys.argv[1:] or LEARNERS:
    learner, settings, steps = LEARNERS[picture]
    tasks = list(THRESHOLDS)[: 3 if learner in DISCRETE_ONLY else 5]
    figure, axes = pyplot.subplots(
        1, len(tasks), figsize=(2.4 * len(tasks), 2.6), layout="constrained"
    )
    cells, runs = [], 10 if picture in NETWORKS else 30
    for env_id, ax in zip(tasks, axes, strict=True):
        agent = learner(env_id, runs=runs, seed=1, **settings)
        agent.learn(steps, progress=False).plot(ax)
        ax.axhline(THRESHOLDS[env_id], color="grey", linestyle="--")
        ax.set_title(env_id[:-3], fontsize="medium")
        ax.ticklabel_format(axis="x", scilimits=(0, 0))
        scores = agent.evaluate(100).mean(axis=1)
        cells.append(f"{np.median(scores):z.0f} ({np.sum(scores >= THRESHOLDS[env_id])})")
    name = ", ".join([learner.__name__, *(f"{key}={value}" for key, value in settings.items())])
    row(f"`{name}`", runs, f"{steps:,}", *cells, *[""] * (5 - len(tasks)))
    figure.savefig(Path(__file__).parent.parent / "docs" / "images" / f"{picture}.png", dpi=75)
