"""The policy and the values that actor-critic learns, over two inputs and over a grid."""

import eligo
from matplotlib import pyplot

car = eligo.ActorCritic("MountainCar-v0", seed=0)
car.learn(300_000)
lake = eligo.ActorCritic("FrozenLake-v1", seed=0)
lake.learn(300_000)

figure, (top, bottom) = pyplot.subplots(2, 2, figsize=(10, 7), layout="constrained")
names = ["Position", "Velocity"]
eligo.plot_policy(car, top[0], input_names=names, action_names=["left", "coast", "right"])
eligo.plot_values(car, top[1], input_names=names)
eligo.plot_policy(lake, bottom[0])
eligo.plot_values(lake, bottom[1])
figure.savefig("what_was_learned.png", dpi=90)
