"""Example 11.1 of Sutton and Barto, after Tsitsiklis and Van Roy: least squares that diverges.

No step pays anything, so the true values are 0, and w = 0 would give them. But the two states have
the values w and 2w, and the first leads to the second: fitting one pushes the other away.
"""

import warnings

import eligo
import numpy as np
from matplotlib import pyplot

transitions = [[[0, 1, 0]], [[0, 0.99, 0.01]], [[0, 0, 1]]]
mdp = eligo.FiniteMDP(transitions, np.zeros((3, 1)), [1, 0, 0], terminal=[False, False, True])
line = eligo.Table([[1], [2], [0]])

figure, ax = pyplot.subplots(figsize=(6, 4), layout="constrained")
for name, features, gamma in (
    ("w and 2w", line, 0.9),
    ("w and 2w", line, 0.8),
    ("A table", eligo.OneHot(), 0.9),
):
    with warnings.catch_warnings(action="ignore", category=eligo.DivergenceWarning):
        result = mdp.fitted_value_iteration(features, gamma, iterations=500, weights=1)
    ax.semilogy(result.changes, label=f"{name}, γ = {gamma}")
    print(f"{name}, γ = {gamma}: {'diverged' if result.diverged else 'settled'}")
ax.set(xlabel="Iteration", ylabel="Largest change of a value", ylim=(1e-12, 1e12))
ax.legend()
figure.savefig("fitted_divergence.png", dpi=90)
