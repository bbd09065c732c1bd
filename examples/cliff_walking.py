"""Example 6.6 of Sutton and Barto: Q-learning finds the best path, but falls as it explores."""

import eligo
import numpy as np
from matplotlib import pyplot

common = {"gamma": 1, "lam": 0, "lr": 0.5, "epsilon": 0.1, "runs": 100, "seed": 0}
agents = {
    "Expected Sarsa": eligo.Sarsa("CliffWalking-v1", expected=True, **common),
    "Sarsa": eligo.Sarsa("CliffWalking-v1", **common),
    "Q-learning": eligo.QLearning("CliffWalking-v1", **common),
}

figure, ax = pyplot.subplots(figsize=(6, 4), layout="constrained")
for name, agent in agents.items():
    history = agent.learn(episodes=1000)
    history.plot(ax, by="episodes", label=name)
    print(f"{name:<16}while exploring: {np.array(history.returns)[:, 500:].mean():.1f}")
print("Q-learning's greedy path:", agents["Q-learning"].evaluate(1, deterministic=True).mean())
ax.set_ylim(-100, 0)
figure.savefig("cliff_walking.png", dpi=90)
