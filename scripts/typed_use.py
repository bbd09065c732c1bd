"""A user's script, for strict mypy to check against an installed wheel.

Strict mypy reports an `ignore` that is not needed, so each one here is a mistake that it must find.
"""

from typing import assert_type

import eligo
import numpy as np
from numpy.typing import NDArray


class OneStep(eligo.BatchLearner):
    def update(self, batch: eligo.Batch) -> None:
        values = self.critic(batch.obs, per_run=True)
        ahead = self.critic(batch.next_obs, per_run=True)
        deltas = eligo.td_errors(batch.rewards, values, ahead, gamma=self.gamma)
        self.critic.fit(batch, values + deltas, self.critic_optimizer)
        self.actor.ascend(batch, deltas, self.actor_optimizer)


def train() -> None:
    falling = eligo.Schedule(0.01, 0.001, 50_000)
    agent = eligo.ActorCritic("CartPole-v1", features=eligo.Fourier(3), critic_lr=falling, runs=4)
    assert_type(agent.learn(steps=1000), eligo.History)
    assert_type(agent.evaluate(episodes=5), NDArray[np.float64])
    assert_type(agent[0], eligo.ActorCritic)
    assert_type(eligo.make_vec("CartPole-v1", 8), eligo.VectorEnv)
    eligo.PPO("CartPole-v1", features=eligo.MLP(64, 64), gamma=0.98, seed=0).learn(1000)
    eligo.Sarsa("MountainCar-v0", features=eligo.Tiles(8, [8, 4], low=-1, high=1, inputs=1))
    result = eligo.sweep(OneStep, "CartPole-v1", {"gamma": [0.9, 0.99]}, steps=1000)
    assert_type(result, eligo.SweepResult)


def mistakes() -> None:
    eligo.ActorCritic("CartPole-v1", lamda=0.9)  # type: ignore[call-arg]
    eligo.PPO("CartPole-v1", gama=0.9)  # type: ignore[call-arg]
    eligo.QProp("CartPole-v1", optimizer="rmsprop")  # type: ignore[arg-type]
    eligo.BatchReinforce("CartPole-v1", lam=0.9)  # type: ignore[call-arg]
    eligo.BatchActorCritic("CartPole-v1", num_envs="8")  # type: ignore[arg-type]
    eligo.Tiles(8, 8, lo=0, high=1)  # type: ignore[call-arg]
    eligo.Reinforce("CartPole-v1", baseline="values")  # type: ignore[arg-type]
    eligo.ActorCritic("CartPole-v1").learn(steps="many")  # type: ignore[arg-type]
    eligo.Fourier(order=2.5)  # type: ignore[arg-type]
    eligo.ActorCritik("CartPole-v1")  # type: ignore[attr-defined]
