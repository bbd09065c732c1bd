"""As two policies part, importance sampling leans on ever fewer episodes."""

import eligo
import numpy as np
from matplotlib import pyplot

mdp = eligo.FiniteMDP.from_gymnasium("eligo/ShortCorridor-v0")
spaces = mdp.observation_space, mdp.action_space
behaviour = eligo.SoftmaxPolicy(*spaces, eligo.Constant())
batch = eligo.Collector(mdp, behaviour, seed=0).collect(episodes=2000)

right = np.linspace(0.5, 0.85, 15)
policy = eligo.SoftmaxPolicy(*spaces, eligo.Constant(), runs=len(right))
policy.weights = np.log([1 - right, right]).T[..., None]
estimate = eligo.off_policy_value(policy, batch, gamma=1, importance="weighted")

figure, (size, value) = pyplot.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
size.semilogy(right, estimate.ess)
size.set_ylabel("Effective sample size, of 2,000")
value.plot(right, estimate.value, label="weighted importance sampling")
value.fill_between(right, *estimate.interval.T, alpha=0.2, label="its 95% interval")
value.plot(right, mdp.performance(policy, gamma=1), "--", color="grey", label="exact")
value.set_ylabel("Expected return")
value.legend()
figure.supxlabel("Probability of going right (the episodes had 0.5)", fontsize="medium")
figure.savefig("effective_sample_size.png", dpi=90)
