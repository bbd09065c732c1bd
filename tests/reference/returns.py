"""Returns as sums from their definitions, along the first axis. Every argument is an array."""

import numpy as np


def n_step(rewards, next_values, n, gamma, terminated, truncated):
    out = np.zeros(rewards.shape)
    for t, *rest in np.ndindex(rewards.shape):
        discount = 1
        for k in range(t, len(rewards)):
            at = (k, *rest)
            out[t, *rest] += discount * rewards[at]
            discount *= gamma[at]
            if terminated[at]:
                break
            if truncated[at] or k == len(rewards) - 1 or k == t + n - 1:
                out[t, *rest] += discount * next_values[at]
                break
    return out


def lambda_return(rewards, next_values, gamma, lam, terminated, truncated):
    """The mixture of all n-step returns."""
    out, left = np.zeros(rewards.shape), np.ones(rewards.shape)
    for n in range(1, len(rewards) + 1):
        onward = np.concatenate([lam[n - 1 : -1], np.zeros((n, *lam.shape[1:]))])
        out += left * (1 - onward) * n_step(rewards, next_values, n, gamma, terminated, truncated)
        left *= onward
    return out


def gae(rewards, values, next_values, gamma, lam, terminated, truncated):
    """The discounted sum of TD errors."""
    deltas = rewards + np.where(terminated, 0, gamma * next_values) - values
    return n_step(deltas, 0 * deltas, len(deltas), gamma * lam, terminated, truncated)
