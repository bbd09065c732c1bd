"""The online learners, replaying a list of steps."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Step(NamedTuple):
    obs: object
    action: object
    reward: float
    next_obs: object
    terminated: bool
    truncated: bool


class Given:
    """A step size that is a number or a function of the updates so far."""

    def __init__(self, value):
        self.value = value

    def size(self, t, x, reach):
        return self.value(t) if callable(self.value) else self.value

    def error(self, t, delta):
        return delta


class Automatic(Given):
    """The rule of docs/defaults.md. `norm` replaces ‖x‖² for a basis where it hardly varies."""

    def __init__(self, share, norm=None):
        self.value, self.norm, self.mean_norm, self.mean_square = share, norm, 0, 0

    def size(self, t, x, reach):
        norm = self.norm or np.mean(np.sum(x**2, axis=-1))
        self.mean_norm += (norm - self.mean_norm) / min(t + 1, 1000)
        return super().size(t, x, reach) / max(self.mean_norm, norm) / max(1, reach / 10)

    def error(self, t, delta):
        self.mean_square += (delta**2 - self.mean_square) / min(t + 1, 1000)
        return np.clip(delta / np.sqrt(self.mean_square), -20, 20) if delta else 0


@dataclass
class Learner:
    policy: object
    features: object
    critic_features: object
    theta: np.ndarray
    w: np.ndarray | None
    actor_lr: Given
    critic_lr: Given
    gamma: float
    entropy: float = 0
    discount_gradient: bool = False

    def direct_terms(self, x, importance):
        bonus = self.entropy * importance * self.policy.entropy_gradient(self.theta, x)
        return bonus + self.policy.pull(self.theta, x)


def actor_critic(a: Learner, steps, lam, reward_lr=0):
    """With `reward_lr`, the continuing form."""
    rate = 0
    z_w, z_theta, importance, reach, longest = 0, 0, 1, 0, 0
    for t, step in enumerate(steps):
        x, y = a.features(step.obs), a.critic_features(step.obs)
        next_value = 0 if step.terminated else a.w @ a.critic_features(step.next_obs)
        delta = step.reward - rate + a.gamma * next_value - a.w @ y
        rate += reward_lr * delta
        z_w = a.gamma * lam * z_w + y
        z_theta = a.gamma * lam * z_theta + importance * a.policy.eligibility(
            a.theta, x, step.action
        )
        reach = a.gamma * lam * reach + 1
        longest = max(longest, reach)
        a.w = a.w + a.critic_lr.size(t, y, longest) * delta * z_w
        change = a.actor_lr.error(t, delta) * z_theta + a.direct_terms(x, importance)
        a.theta = a.theta + a.actor_lr.size(t, x, longest) * change
        importance *= a.gamma if a.discount_gradient else 1
        if step.terminated or step.truncated:
            z_w, z_theta, importance, reach = 0, 0, 1, 0


def reinforce(a: Learner, steps):
    start = 0
    for end in (i + 1 for i, step in enumerate(steps) if step.terminated or step.truncated):
        for t in range(start, end):
            x = a.features(steps[t].obs)
            delta = sum(a.gamma ** (k - t) * steps[k].reward for k in range(t, end))
            if a.w is not None:
                y = a.critic_features(steps[t].obs)
                delta -= a.w @ y
                a.w = a.w + a.critic_lr.size(t, y, 1) * delta * y
            importance = a.gamma ** (t - start) if a.discount_gradient else 1
            psi = a.policy.eligibility(a.theta, x, steps[t].action)
            change = importance * a.actor_lr.error(t, delta) * psi + a.direct_terms(x, importance)
            a.theta = a.theta + a.actor_lr.size(t, x, 1) * change
        start = end


def n_step_actor_critic(a: Learner, steps, n, reward_lr=None):
    """With `reward_lr`, the continuing form. The updates still owed at the end are not made."""
    start, rate = 0, 0
    for last, step in enumerate(steps):
        ended = step.terminated or step.truncated
        for t in range(max(start, last - n + 1), last + 1 if ended else last - n + 2):
            x, y = a.features(steps[t].obs), a.critic_features(steps[t].obs)
            target = sum(a.gamma ** (k - t) * (steps[k].reward - rate) for k in range(t, last + 1))
            if not step.terminated:
                target += a.gamma ** (last + 1 - t) * a.w @ a.critic_features(step.next_obs)
            delta, importance = (
                target - a.w @ y,
                a.gamma ** (t - start) if a.discount_gradient else 1,
            )
            rate += (reward_lr or 0) * delta
            a.w = a.w + a.critic_lr.size(t, y, 1) * delta * y
            psi = a.policy.eligibility(a.theta, x, steps[t].action)
            change = importance * a.actor_lr.error(t, delta) * psi + a.direct_terms(x, importance)
            a.theta = a.theta + a.actor_lr.size(t, x, 1) * change
        start = last + 1 if ended else start


def all_actions(a: Learner, steps):
    importance = 1

    def values(obs):
        y = a.critic_features(obs)
        return y @ a.w if y.ndim == 2 else a.w @ y

    for t, step in enumerate(steps):
        x, y, q = a.features(step.obs), a.critic_features(step.obs), values(step.obs)
        ahead = a.policy.probs(a.theta, a.features(step.next_obs)) @ values(step.next_obs)
        delta = step.reward + (0 if step.terminated else a.gamma * ahead) - q[step.action]
        slope = a.policy.to_weights(np.eye(len(q))[step.action], y)
        a.w = a.w + a.critic_lr.size(t, y, 1) * delta * slope
        pi = a.policy.probs(a.theta, x)
        total = sum(q[b] * pi[b] * a.policy.eligibility(a.theta, x, b) for b in range(len(q)))
        change = importance * total + a.direct_terms(x, importance)
        a.theta = a.theta + a.actor_lr.size(t, x, 1) * change
        importance *= a.gamma if a.discount_gradient else 1
        importance = 1 if step.terminated or step.truncated else importance


def greedy_probs(q, epsilon=None, temperature=None):
    if temperature is not None:
        odds = np.exp((q - q.max()) / temperature)
        return odds / odds.sum()
    best = q == q.max()
    return epsilon / len(q) + (1 - epsilon) * best / best.sum()


def control(q, slope, w, steps, backup, lr, gamma, lam, reward_lr=0, **exploration):
    """Sarsa, Expected Sarsa or Watkins's Q(λ), where q(w, obs) gives the values of all actions and
    slope(w, obs, action) the gradient of one. The last step is only looked ahead to."""
    z, rate = 0, 0
    for step, following in itertools.pairwise(steps):
        now, ahead = q(w, step.obs), q(w, step.next_obs)
        if backup == "greatest":
            z = z if now[step.action] == now.max() else 0
            next_value = ahead.max()
        elif backup == "expected":
            next_value = greedy_probs(ahead, **exploration) @ ahead
        else:
            assert not step.truncated, "the action drawn after a time limit is never seen"
            next_value = ahead[following.action]
        delta = (
            step.reward - rate + (0 if step.terminated else gamma * next_value) - now[step.action]
        )
        rate += reward_lr * delta
        z = gamma * lam * z + slope(w, step.obs, step.action)
        w = w + lr * delta * z
        z = 0 if step.terminated or step.truncated else z
    return w
