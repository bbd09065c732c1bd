"""The batch estimators and learners. An episode is a list of `Step`s."""

import numpy as np

from reference import returns


def episode_terms(
    psi,
    rewards,
    ratios,
    gamma,
    causal=True,
    baseline=None,
    importance=None,
    discounted=False,
    slip=None,
):
    """Each episode's term of the gradient. psi[e] is [steps, weights]; `slip` names a mistake.

    A `baseline` that is not a name is a list with an array for each episode.
    """
    causal = causal and importance != "trajectory"
    plain, corrected, scores = [], [], []
    for p, r, rho in zip(psi, rewards, ratios, strict=True):
        t = np.arange(len(r))
        first = t if causal else 0 * t
        ahead = [gamma ** np.arange(len(r) - k) * r[k:] for k in first]
        plain.append(np.array([each.sum() for each in ahead]))
        weight = gamma**t if causal and discounted else np.ones(len(r))
        if importance == "per-decision":
            inner = [np.cumprod(rho[k:] if slip == "twice" else [1, *rho[k + 1 :]]) for k in t]
            corrected.append(np.array([a @ b for a, b in zip(ahead, inner, strict=True)]))
            weight = weight * np.cumprod(rho)
        else:
            corrected.append(plain[-1])
            weight = weight * (np.prod(rho) if importance else 1)
        scores.append(weight[:, None] * p)
    terms = []
    for e, g in enumerate(scores):
        others = [k for k in range(len(scores)) if k != e or slip == "itself"]
        b = np.zeros(g.shape)
        if isinstance(baseline, list):
            b += baseline[e][:, None]
        elif baseline == "mean" and others:
            for t in range(len(g)):
                at = t if causal else 0
                b[t] = np.mean([plain[k][at] if at < len(plain[k]) else 0 for k in others])
        elif baseline == "optimal" and others:
            each = [scores[k] if causal else scores[k].sum(0, keepdims=True) for k in others]
            gains = np.concatenate([corrected[k] if causal else corrected[k][:1] for k in others])
            squares = np.concatenate(each) ** 2
            b += np.divide(gains @ squares, squares.sum(0), out=0 * g[0], where=squares.sum(0) > 0)
        terms.append(
            g.sum(0) + corrected[e][0]
            if slip == "sum"
            else (g * (corrected[e][:, None] - b)).sum(0)
        )
    return np.array(terms)


class Optimizer:
    def __init__(self, name, lr, max_norm=np.inf):
        self.name, self.lr, self.max_norm, self.m, self.v, self.t = name, lr, max_norm, 0, 0, 0

    def step(self, gradient):
        gradient = gradient * min(1, self.max_norm / np.linalg.norm(gradient))
        if self.name == "sgd":
            return self.lr * gradient
        self.t += 1
        self.m, self.v = 0.9 * self.m + 0.1 * gradient, 0.999 * self.v + 0.001 * gradient**2
        return self.lr * self.m / (1 - 0.9**self.t) / (np.sqrt(self.v / (1 - 0.999**self.t)) + 1e-8)


def fit(a, obs, targets):
    y = np.array([a.critic_features(o) for o in obs])
    a.w = a.w + a.critic_lr.step((targets - y @ a.w) @ y / len(y))


def batch_reinforce(a, episodes, causal, baseline):
    """One update of a `reference.online.Learner` whose step sizes are `Optimizer`s."""
    psi = [
        np.array([a.policy.eligibility(a.theta, a.features(s.obs), s.action).ravel() for s in e])
        for e in episodes
    ]
    rewards, steps = (
        [np.array([s.reward for s in e]) for e in episodes],
        [s for e in episodes for s in e],
    )
    if baseline == "value":
        baseline = [np.array([a.w @ a.critic_features(s.obs) for s in e]) for e in episodes]
    terms = episode_terms(
        psi, rewards, rewards, a.gamma, causal, baseline, None, a.discount_gradient
    )
    bonus = sum(a.direct_terms(a.features(s.obs), 1) for s in steps) / len(episodes)
    a.theta = a.theta + a.actor_lr.step(terms.mean(0).reshape(a.theta.shape) + bonus)
    if a.w is not None:
        targets = [a.gamma ** np.arange(len(r) - t) @ r[t:] for r in rewards for t in range(len(r))]
        fit(a, [s.obs for s in steps], np.array(targets))


def batch_actor_critic(a, batch, times, lam=None, n_step=None, critic_first=False, normalize=True):
    """One update on one run's arrays of [T, N], where `times` has the t of each step."""
    obs, next_obs, actions, rewards, *flags = batch
    flat_obs, flat_next, flat_actions = (
        x.reshape(-1, *x.shape[2:]) for x in (obs, next_obs, actions)
    )
    gamma = np.full(rewards.shape, a.gamma)

    def estimate():
        v, ahead = (
            np.reshape([a.w @ a.critic_features(o) for o in each], rewards.shape)
            for each in (flat_obs, flat_next)
        )
        if n_step:
            return v, returns.n_step(rewards, ahead, n_step, gamma, *flags) - v
        return v, returns.gae(rewards, v, ahead, gamma, lam, *flags)

    values, advantages = estimate()
    fit(a, flat_obs, (values + advantages).ravel())
    advantages = estimate()[1] if critic_first else advantages
    advantages = advantages * (a.gamma**times if a.discount_gradient else 1)
    if normalize:
        advantages = (advantages - advantages.mean()) / advantages.std()
    terms = [
        gain * a.policy.eligibility(a.theta, a.features(o), action)
        + a.direct_terms(a.features(o), 1)
        for o, action, gain in zip(flat_obs, flat_actions, advantages.ravel(), strict=True)
    ]
    a.theta = a.theta + a.actor_lr.step(np.mean(terms, axis=0))
