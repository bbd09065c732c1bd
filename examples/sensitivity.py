"""How actor-critic on MountainCar depends on its step size and on λ."""

import eligo
import numpy as np
from matplotlib import pyplot

result = eligo.sweep(
    eligo.ActorCritic,
    "MountainCar-v0",
    grid={"actor_lr": 2.0 ** np.arange(-8, 0), "lam": [0, 0.8, 0.95]},
    runs=30,
    steps=40_000,
    seed=0,
)
print(result)

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
result.plot(left)
result.plot_heatmap(right)
figure.savefig("sensitivity.png", dpi=90)
