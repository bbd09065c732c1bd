"""A multilayer perceptron, and the updates of PPO and DQN. All take flat weights and rows."""

import itertools
from dataclasses import dataclass

import numpy as np


@dataclass
class Network:
    sizes: tuple
    """Of the inputs, each hidden layer, and the outputs."""
    activation: str = "tanh"

    def layers(self, weights):
        shapes = [(before + 1, after) for before, after in itertools.pairwise(self.sizes)]
        parts = np.split(weights, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def units(self, weights, x):
        units = [np.atleast_2d(x)]
        for layer in self.layers(weights):
            if len(units) > 1:
                y = units.pop()
                units.append(np.tanh(y) if self.activation == "tanh" else np.maximum(y, 0))
            units.append(units[-1] @ layer[:-1] + layer[-1])
        return units

    def __call__(self, weights, x):
        return self.units(weights, x)[-1]

    def gradient(self, weights, x, slopes):
        """Of Σ slopes·outputs."""
        error, parts = np.atleast_2d(slopes), []
        for layer, y in zip(
            self.layers(weights)[::-1], self.units(weights, x)[-2::-1], strict=True
        ):
            parts.insert(0, np.vstack([y.T @ error, error.sum(axis=0)]).ravel())
            error = error @ layer[:-1].T * (1 - y**2 if self.activation == "tanh" else y > 0)
        return np.concatenate(parts)


def softmax(h):
    odds = np.exp(h - h.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def ppo_gradient(network, weights, obs, actions, old_log_probs, advantages, clip, entropy):
    pi = softmax(network(weights, obs))
    taken = np.eye(pi.shape[1])[actions]
    ratio = np.sum(pi * taken, axis=1) / np.exp(old_log_probs)
    moving = np.where(advantages > 0, ratio <= 1 + clip, ratio >= 1 - clip)
    slopes = (moving * ratio * advantages)[:, None] * (taken - pi)
    slopes -= entropy * pi * (np.log(pi) - np.sum(pi * np.log(pi), axis=1, keepdims=True))
    return network.gradient(weights, obs, slopes / len(obs))


def value_gradient(network, weights, obs, targets, actions=0):
    """Down half the mean squared error."""
    outputs = network(weights, obs)
    taken = np.eye(outputs.shape[1])[actions]
    errors = targets - np.sum(outputs * taken, axis=1)
    return network.gradient(weights, obs, errors[:, None] * taken / len(obs))


def dqn_gradient(network, weights, target, obs, actions, rewards, discounts, next_obs, double):
    ahead = network(target, next_obs)
    best = network(weights if double else target, next_obs).argmax(axis=1)
    targets = rewards + discounts * ahead[np.arange(len(best)), best]
    return value_gradient(network, weights, obs, targets, actions)
