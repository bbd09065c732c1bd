"""With an imperfect critic, GAE trades the bias of λ = 0 for the variance of λ = 1."""

import eligo
import numpy as np
from matplotlib import pyplot

GAMMA, EPISODES = 0.9, 100
mdp = eligo.FiniteMDP.from_gymnasium("eligo/ShortCorridor-v0")
spaces = mdp.observation_space, mdp.action_space
single, policy = (eligo.SoftmaxPolicy(*spaces, runs=runs) for runs in (None, 1000))
exact = mdp.gradient(single, GAMMA)
critic = eligo.ValueFunction(mdp.observation_space)
critic.weights = mdp.state_values(single, GAMMA) + np.array([0.3, -0.3, 0.3, 0])

batch = eligo.Collector(mdp, policy, seed=0).collect(episodes=EPISODES)
values, next_values = critic(batch.obs), critic(batch.next_obs)
weights = batch.valid * GAMMA**batch.episode_steps / EPISODES
lams, biases, variances = np.linspace(0, 1, 11), [], []
for lam in lams:
    advantages = eligo.gae(
        batch.rewards,
        values,
        next_values,
        gamma=GAMMA,
        lam=lam,
        terminated=batch.terminated,
        axis=1,
    )
    estimates = policy.gradient(batch.obs, batch.actions, weights * advantages, per_run=True)
    biases.append(np.sum((estimates.mean(axis=0) - exact) ** 2))
    variances.append(estimates.var(axis=0).sum())

figure, ax = pyplot.subplots(figsize=(6, 3.6), layout="constrained")
ax.plot(lams, biases, "o-", label="squared bias")
ax.plot(lams, variances, "s-", label="variance")
ax.plot(lams, np.add(biases, variances), "--", color="grey", label="mean squared error")
ax.set(
    xlabel="λ", ylabel="Error of the gradient", title=f"GAE from {EPISODES} episodes", yscale="log"
)
ax.set_ylim(bottom=min(variances) / 3)
ax.legend()
figure.savefig("bias_and_variance.png", dpi=90)
