"""REINFORCE on CartPole, written from eligo's building blocks."""

import eligo
import numpy as np

envs = eligo.make_vec("CartPole-v1", num_envs=64, autoreset_mode="SameStep")
spaces = envs.single_observation_space, envs.single_action_space
policy = eligo.SoftmaxPolicy(*spaces, eligo.Identity(), seed=0)

for update in range(40):
    obs, steps = envs.reset(seed=64 * update)[0], []
    for _ in range(500):
        actions = policy.sample(obs)
        next_obs, rewards, terminated, truncated, _ = envs.step(actions)
        steps.append((obs, actions, rewards, terminated | truncated))
        obs = next_obs
    obs, actions, rewards, ended = map(np.array, zip(*steps, strict=True))
    returns = eligo.discounted_returns(rewards, gamma=0.99, terminated=ended)
    advantages = returns - returns.mean(axis=1, keepdims=True)
    policy.weights = policy.weights + 5e-5 * policy.gradient(obs, actions, advantages)
    print(f"update {update:2}: {rewards.sum() / ended.sum():.0f} steps per episode")
