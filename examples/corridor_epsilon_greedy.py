"""Example 13.1 of Sutton and Barto: where ε-greedy cannot reach what the policy gradient does."""

import eligo
import numpy as np
from matplotlib import pyplot

TASK = "eligo/ShortCorridor-v0"
mdp = eligo.FiniteMDP.from_gymnasium(TASK)
common = {"features": eligo.Constant(), "gamma": 1, "runs": 30, "seed": 0}
common["env_kwargs"] = {"max_episode_steps": 1000}
agents = {
    "Sarsa, ε = 0.1": eligo.Sarsa(TASK, epsilon=0.1, lam=0, lr=0.01, **common),
    "REINFORCE": eligo.Reinforce(TASK, actor_lr=2**-12, critic_lr=2**-6, **common),
}

figure, ax = pyplot.subplots(figsize=(6, 4), layout="constrained")
right = np.linspace(0.04, 0.96, 93)
ax.plot(right, [mdp.performance([[1 - p, p]] * 4, gamma=1) for p in right], color="grey")
for (name, agent), marker in zip(agents.items(), "so", strict=True):
    agent.learn(episodes=3000)
    values = mdp.performance(agent.actor, gamma=1)
    ax.plot(agent.actor.probs(0)[:, 1], values, marker, label=f"{name}, 30 runs")
    print(f"{name:<16}the best run's policy has a value of {values.max():.2f}")
ax.set(xlabel="Probability of going right", ylabel="Value of the start")
ax.legend()
figure.savefig("corridor_epsilon_greedy.png", dpi=90)
