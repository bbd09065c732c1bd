"""Checks the tests' NumPy reference of PPO and DQN against Stable-Baselines3, in float32."""

import sys
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import DQN, PPO

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from reference.batch import Optimizer
from reference.network import Network, dqn_gradient, ppo_gradient, value_gradient


def flat(*modules):
    layers = [m for module in modules for m in module.modules() if isinstance(m, torch.nn.Linear)]
    parts = [torch.vstack([layer.weight.T, layer.bias]).ravel() for layer in layers]
    return torch.cat(parts).detach().double().numpy()


def report(name, start, ours, theirs):
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs - start)
    print(f"{name}: the updates differ by {error:.1e} of their length")
    return error < 1e-3


def ppo():
    settings = {"ent_coef": 0.02, "normalize_advantage": False, "max_grad_norm": 1e9}
    settings["policy_kwargs"] = {"optimizer_kwargs": {"eps": 1e-8}}
    model = PPO("MlpPolicy", "CartPole-v1", 3e-3, 256, 256, 10, seed=0, **settings)
    policy, steps = model.policy, model.rollout_buffer
    actor = policy.mlp_extractor.policy_net, policy.action_net
    critic = policy.mlp_extractor.value_net, policy.value_net
    theta, w = first = flat(*actor), flat(*critic)
    model.learn(256)
    obs, actions = steps.observations.reshape(-1, 4), steps.actions.ravel().astype(int)
    old, advantages = steps.log_probs.ravel(), steps.advantages.ravel()
    optimizers = Optimizer("adam", 3e-3), Optimizer("adam", 3e-3)
    for _ in range(10):
        up = ppo_gradient(Network((4, 64, 64, 2)), theta, obs, actions, old, advantages, 0.2, 0.02)
        down = value_gradient(Network((4, 64, 64, 1)), w, obs, steps.returns.ravel())
        theta, w = theta + optimizers[0].step(up), w + optimizers[1].step(down)
    assert model.logger.name_to_value["train/clip_fraction"] > 0
    return [
        report("PPO's actor", first[0], theta, flat(*actor)),
        report("PPO's critic", first[1], w, flat(*critic)),
    ]


def dqn():
    model = DQN("MlpPolicy", "CartPole-v1", 1e-3, learning_starts=10**6, max_grad_norm=1e9, seed=0)
    model.learn(500)
    steps = model.replay_buffer.sample(128)
    # Its loss is Huber's, which is half the square for errors within ±1.
    steps.rewards.mul_(0.1)
    model.replay_buffer.sample = lambda *_, **__: steps
    weights = target = flat(model.q_net)
    model.train(gradient_steps=5, batch_size=128)
    arrays = steps.observations, steps.actions.ravel(), steps.rewards.ravel()
    arrays += 0.99 * (1 - steps.dones.ravel()), steps.next_observations
    network, optimizer = Network((4, 64, 64, 2), "relu"), Optimizer("adam", 1e-3)
    for _ in range(5):
        down = dqn_gradient(network, weights, target, *(a.numpy() for a in arrays), double=False)
        weights = weights + optimizer.step(down)
    return [report("DQN", target, weights, flat(model.q_net))]


sys.exit(not all(ppo() + dqn()))
