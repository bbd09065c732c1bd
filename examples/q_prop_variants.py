"""The bias and the variance of Q-Prop's variants on FrozenLake, with exact v and q to help them."""

import eligo
import numpy as np
from matplotlib import pyplot

GAMMA, RUNS, EPISODES = 0.9, 400, 100
mdp = eligo.FiniteMDP.from_gymnasium("FrozenLake-v1")
policy = eligo.SoftmaxPolicy(mdp.observation_space, mdp.action_space, runs=RUNS, dtype="float64")
policy.weights = 2 * mdp.value_iteration(GAMMA).policy.T
pi, exact = policy.probs(range(16))[0], mdp.gradient(policy, GAMMA)[0]
v, q = mdp.state_values(pi, GAMMA), mdp.action_values(pi, GAMMA)

batch = eligo.Collector(mdp, policy, seed=0).collect(episodes=EPISODES)
obs, weight = batch.obs, batch.valid * GAMMA**batch.episode_steps / EPISODES
returns = eligo.discounted_returns(batch.rewards, gamma=GAMMA, terminated=batch.terminated, axis=1)
advantages, control = returns - v[obs], q[obs, batch.actions] - v[obs]
variance = np.sum(pi * (q - v[:, None]) ** 2, axis=1)[obs]
steps = {"axis": (1, 2), "where": batch.valid, "keepdims": True}
etas = {
    "no control variate": 0,
    "standard": 1,
    "adaptive": np.sum(advantages * control, **steps) / np.sum(variance, **steps),
    "conservative": 1 * (advantages * control > 0),
    "aggressive": np.sign(advantages * control),
}

errors = {}
for name, eta in etas.items():
    estimates = policy.gradient(
        obs, batch.actions, weight * (advantages - eta * control), per_run=True
    )
    for a in range(4):
        scale = weight * eta * pi[obs, a] * q[obs, a]
        estimates += policy.gradient(obs, np.full_like(obs, a), scale, per_run=True)
    noise = estimates.var(axis=0, ddof=1).sum()
    bias = np.sqrt(max(0, np.sum((estimates.mean(axis=0) - exact) ** 2) - noise / RUNS))
    errors[name] = np.array([bias, np.sqrt(noise)]) / np.linalg.norm(exact)
    print("{:<20}bias {:.2f}, standard deviation {:.2f}".format(name, *errors[name]))

figure, ax = pyplot.subplots(figsize=(6, 3.5), layout="constrained")
for k, label in enumerate(("Bias", "Standard deviation")):
    ax.barh(np.arange(5) + 0.4 * k - 0.2, [each[k] for each in errors.values()], 0.4, label=label)
ax.set_yticks(range(5), errors)
ax.invert_yaxis()
ax.set_xlabel(f"Error from {EPISODES} episodes, in lengths of the true gradient")
ax.legend()
figure.savefig("q_prop_variants.png", dpi=90)
