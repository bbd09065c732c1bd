"""Average-reward actor-critic on the access-control queue (Sutton and Barto, example 10.2)."""

import eligo
import numpy as np
from matplotlib import pyplot

mdp = eligo.FiniteMDP.from_gymnasium("eligo/AccessControl-v0")
best = mdp.average_reward(mdp.policy_iteration(gamma=0.99999).policy)
agent = eligo.ActorCritic("eligo/AccessControl-v0", average_reward=True, runs=30, seed=0)
history = agent.learn(steps=500_000)
print(f"reward per step {np.median(mdp.average_reward(agent.actor)):.4f}, best {best:.4f}")

figure, (curve, choices) = pyplot.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
history.plot(curve, label="actor-critic, 30 runs")
curve.axhline(best, color="grey", linestyle="--", label="the best policy")
curve.legend(loc="lower right")
accept = agent.actor.probs(np.arange(4, 44).reshape(10, 4))[..., 1].mean(axis=0)
image = choices.imshow(
    accept.T, origin="lower", aspect="auto", extent=(0.5, 10.5, -0.5, 3.5), vmin=0, vmax=1
)
choices.set(xlabel="Free servers", ylabel="Priority", yticks=range(4), yticklabels=[1, 2, 4, 8])
figure.colorbar(image, label="Probability of accepting")
figure.savefig("access_control.png", dpi=90)
