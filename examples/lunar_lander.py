"""Default PPO on Gymnasium's LunarLander. It takes some minutes, unless given fewer steps."""

import sys

import eligo
from matplotlib import pyplot

steps = float(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
agent = eligo.PPO("LunarLander-v3", runs=5, seed=100)
figure, ax = pyplot.subplots(figsize=(6, 4), layout="constrained")
agent.learn(steps).plot(ax, label="PPO, 5 runs")
ax.axhline(200, color="grey", linestyle="--")
figure.savefig("lunar_lander.png", dpi=90)
print("Each run's score:", agent.evaluate(episodes=20).mean(axis=1).round())
