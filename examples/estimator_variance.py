"""Every estimator has the exact gradient as its mean. They differ in their variance."""

import eligo
import numpy as np
from matplotlib import pyplot

mdp = eligo.FiniteMDP.from_gymnasium("eligo/ShortCorridor-v0")
# Each run makes one estimate, from 20 episodes.
policy = eligo.SoftmaxPolicy(mdp.observation_space, mdp.action_space, eligo.Constant(), runs=5000)
policy.weights = np.log([[0.7], [0.3]])
single = eligo.SoftmaxPolicy(mdp.observation_space, mdp.action_space, eligo.Constant())
single.weights = policy.weights[0]
values = eligo.ValueFunction(mdp.observation_space)
values.weights = mdp.state_values(single, gamma=1)

batch = eligo.Collector(mdp, policy, seed=0).collect(episodes=20)
estimators = {
    "plain": {"causal": False},
    "plain, mean baseline": {"causal": False, "baseline": "mean"},
    "causal": {},
    "causal, mean baseline": {"baseline": "mean"},
    "causal, optimal baseline": {"baseline": "optimal"},
    "causal, value baseline": {"baseline": values},
}
estimates = [
    eligo.policy_gradient(policy, batch, gamma=1, **how)[:, 1, 0] for how in estimators.values()
]
exact = mdp.gradient(single, gamma=1)[1, 0]

figure, ax = pyplot.subplots(figsize=(8, 3.6), layout="constrained")
for row, (name, each) in enumerate(zip(estimators, estimates, strict=True)):
    print(f"{name:<26}mean {each.mean():6.2f} (exact {exact:.2f}), variance {each.var():6.1f}")
    ax.hlines(row, *np.percentile(each, [5, 95]), color="C0", linewidth=3)
    ax.plot(each.mean(), row, "o", color="C1")
ax.axvline(exact, color="grey", linestyle="--", label="the exact gradient")
labels = [
    f"{name} (variance {each.var():.0f})" for name, each in zip(estimators, estimates, strict=True)
]
ax.set(yticks=range(len(labels)), yticklabels=labels, title="Estimates from 20 episodes")
ax.set_xlabel("Slope of J in the preference for going right: mean, and 5% to 95%")
ax.invert_yaxis()
ax.legend(loc="lower left")
figure.savefig("estimator_variance.png", dpi=90)
