"""Linear policies. Each method takes the weights and one observation's features."""

import numpy as np


class Softmax:
    """With x of shape [D], theta is [actions, D]. With x of [actions, D], theta is [D]."""

    def probs(self, theta, x):
        h = x @ theta if x.ndim == 2 else theta @ x
        odds = np.exp(h - h.max())
        return odds / odds.sum()

    def to_weights(self, per_action, x):
        return per_action @ x if x.ndim == 2 else np.outer(per_action, x)

    def eligibility(self, theta, x, action):
        pi = self.probs(theta, x)
        return self.to_weights(np.eye(len(pi))[action] - pi, x)

    def entropy_gradient(self, theta, x):
        pi = self.probs(theta, x)
        log_pi = np.log(np.maximum(pi, 1e-300))
        return self.to_weights(-pi * (log_pi - pi @ log_pi), x)

    def pull(self, theta, x):
        return 0


class Gaussian:
    """theta is [2n, D]: means, then ln σ. `guided` is the form that the automatic step takes."""

    def __init__(self, guided=False, most_mean=np.inf):
        self.guided, self.most_mean = guided, most_mean

    def eligibility(self, theta, x, action):
        mean, log_sigma = np.split(theta @ x, 2)
        sigma = np.exp(log_sigma)
        noise = (np.ravel(action) - mean) / sigma
        if self.guided:
            noise = np.clip(noise, -5, 5)
            return np.outer(np.append(0.5 * sigma * noise, 0.05 * (noise**2 - 1)), x)
        return np.outer(np.append(noise / sigma, noise**2 - 1), x)

    def entropy_gradient(self, theta, x):
        return np.outer(np.repeat([0, 0.05 if self.guided else 1], len(theta) // 2), x)

    def pull(self, theta, x):
        if not self.guided:
            return 0
        outputs, parts = theta @ x, len(theta) // 2
        low = np.repeat([-self.most_mean, np.log(0.2)], parts)
        high = np.repeat([self.most_mean, np.log(1.2)], parts)
        return np.outer(np.clip(outputs, low, high) - outputs, x)
