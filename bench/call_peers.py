"""What a user would write in NumPy or SciPy in place of the calls that calls.py times.

Their inputs are already in the form that suits them, and they check no argument.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

rng = np.random.default_rng(0)


def with_bias(obs):
    x = np.empty((len(obs), obs.shape[1] + 1), obs.dtype)
    x[:, :-1], x[:, -1] = obs, 1
    return x


def linear(w, obs):
    """[outputs, B]: NumPy reduces over a short first axis far faster than over a short last one."""
    return w[:, :-1] @ obs.T + w[:, -1:]


def linear_gradient(slopes, obs):
    return np.column_stack([slopes @ obs, slopes.sum(axis=1)])


def log_softmax(w, obs):
    h = linear(w, obs)
    h -= h.max(axis=0)
    return h - np.log(np.exp(h).sum(axis=0))


def softmax(w, obs):
    h = linear(w, obs)
    odds = np.exp(h - h.max(axis=0))
    return odds / odds.sum(axis=0)


def log_prob(w, obs, actions):
    return log_softmax(w, obs)[actions, np.arange(len(obs))]


def entropy(w, obs):
    logs = log_softmax(w, obs)
    return -(np.exp(logs) * logs).sum(axis=0)


def scores(w, obs, actions):
    return (actions == np.arange(len(w))[:, None]) - softmax(w, obs)


def eligibility(w, obs, actions):
    return np.einsum("ab,bd->bad", scores(w, obs, actions), with_bias(obs))


def gaussian_log_prob(w, obs, actions):
    mean, log_std = linear(w, obs)
    return -0.5 * ((actions - mean) * np.exp(-log_std)) ** 2 - log_std - 0.9189385


def ascend(w, obs, actions, advantages, lr):
    return w + lr / len(obs) * linear_gradient(scores(w, obs, actions) * advantages, obs)


def fit(w, obs, targets, lr):
    errors = targets - (obs @ w[:-1] + w[-1])
    return w + lr / len(obs) * np.append(errors @ obs, errors.sum())


def least_squares(obs, targets):
    return np.linalg.lstsq(with_bias(obs), targets)[0]


def fitted_q(w, obs, actions, rewards, next_obs, terminated, gamma):
    targets = rewards + gamma * ~terminated * linear(w, next_obs).max(axis=0)
    taken = (np.flatnonzero(actions == action) for action in range(len(w)))
    return np.array([least_squares(obs.take(i, axis=0), targets[i]) for i in taken])


def layers(weights, obs):
    found = [obs]
    for w, b in weights[:-1]:
        found.append(np.tanh(found[-1] @ w + b))
    return found


def network(weights, obs):
    return layers(weights, obs)[-1] @ weights[-1][0] + weights[-1][1]


def network_gradient(weights, obs, actions):
    slopes, parts = np.eye(len(weights[-1][1]), dtype=obs.dtype).take(actions, axis=0), []
    for (w, _), x in zip(weights[::-1], layers(weights, obs)[::-1], strict=True):
        parts += [slopes.sum(axis=0), x.T @ slopes]
        if x is not obs:
            slopes = slopes @ w.T * (1 - x * x)
    return parts


def act(w, obs):
    """One of two actions, and its probability."""
    right = 1 / (1 + np.exp(obs @ (w[0, :-1] - w[1, :-1]) + (w[0, -1] - w[1, -1])))
    actions = rng.random(len(obs)) < right
    return actions.astype(int), np.where(actions, right, 1 - right)


def collect_steps(envs, w, steps):
    obs, rows = envs.reset()[0], []
    for _ in range(steps):
        actions, probs = act(w, obs)
        rows.append((obs, actions, probs, *envs.step(actions)[:4]))
        obs = rows[-1][3]
    obs, actions, probs, *rest = map(np.array, zip(*rows, strict=True))
    return obs, actions, np.log(probs), *rest


def play(envs, w):
    """The steps of one episode in each environment, after which of them are still in it."""
    obs, live = envs.reset()[0], np.ones(envs.num_envs, bool)
    while live.any():
        actions, probs = act(w, obs)
        step = envs.step(actions)[:4]
        yield live, obs, actions, probs, *step
        obs, live = step[0], live & ~(step[2] | step[3])


def collect_episodes(envs, w):
    live, *columns = map(np.array, zip(*play(envs, w), strict=True))
    env, t = np.nonzero(live.T)
    obs, actions, probs, *rest = (column[t, env] for column in columns)
    return obs, actions, np.log(probs), *rest


def evaluate(envs, w):
    return sum(live * rewards for live, *_, rewards, _, _ in play(envs, w))


def returns_to_go(rewards, ends):
    """With γ = 1."""
    last = np.flatnonzero(ends)
    sums = np.cumsum(rewards)
    return np.repeat(sums[last], np.diff(last, prepend=-1)) - sums + rewards


def mean_and_interval(values):
    """A bootstrap interval or, of thousands of values, the normal one."""
    mean, count = values.mean(), len(values)
    if count > 5000:
        return mean, mean + np.array([-1.96, 1.96]) * values.std() / count**0.5
    means = values[rng.integers(count, size=(2000, count))].mean(axis=1)
    return mean, np.quantile(means, [0.025, 0.975])


def off_policy_value(w, obs, actions, rewards, log_probs, ends):
    """Per decision, with γ = 1."""
    last = np.flatnonzero(ends)
    lengths = np.diff(last, prepend=-1)
    logs = np.cumsum(log_prob(w, obs, actions) - log_probs, dtype=float)
    logs -= np.repeat(np.append(0, logs[last[:-1]]), lengths)
    return mean_and_interval(np.add.reduceat(np.exp(logs) * rewards, last + 1 - lengths))


def checked_copies(*columns):
    assert all(np.isfinite(column).all() for column in columns if column.dtype.kind == "f")
    return [column.copy() for column in columns]


class Replay:
    def __init__(self, capacity, columns):
        self.columns = [np.zeros((capacity, *c.shape[1:]), c.dtype) for c in columns]
        self.capacity, self.added = capacity, 0

    def add(self, columns):
        start, count = self.added % self.capacity, len(columns[0])
        fits = min(count, self.capacity - start)
        for kept, new in zip(self.columns, columns, strict=True):
            kept[start : start + fits] = new[:fits]
            if fits < count:
                kept[: count - fits] = new[fits:]
        self.added += count

    def sample(self, steps):
        rows = rng.integers(min(self.added, self.capacity), size=steps)
        return [column.take(rows, axis=0) for column in self.columns]


def curve(returns, lengths, steps, points=100):
    edges, areas = np.linspace(0, steps, points + 1), []
    for g, n in zip(returns, lengths, strict=True):
        n = np.concatenate([[0], n, [steps - n.sum()]])
        g = np.concatenate([[0], g, g[-1:]])
        areas.append(np.interp(edges, n.cumsum(), (g * n).cumsum()))
    return np.diff(areas) * (points / steps)


def to_csv(path, returns, lengths):
    with open(path, "w", newline="") as file:
        file.write("run,episode,length,return\r\n")
        for run, (g, n) in enumerate(zip(returns, lengths, strict=True)):
            rows = enumerate(zip(n.tolist(), g.tolist(), strict=True))
            file.write("".join([f"{run},{i},{n},{g!r}\r\n" for i, (n, g) in rows]))


def compare(first, second):
    """Each is the arguments of `curve`."""
    a, b = (curve(*history).mean(axis=1) for history in (first, second))
    return [mean_and_interval(scores) for scores in (a, b, a - b)]


def toy_text_arrays(env):
    """The moves that end nothing, [S, A, S]; the expected rewards; the start."""
    states, actions = env.observation_space.n, env.action_space.n
    p, r = np.zeros((states, actions, states)), np.zeros((states, actions))
    for s in range(states):
        for a in range(actions):
            for chance, reached, reward, ended in env.P[s][a]:
                p[s, a, reached] += chance * (not ended)
                r[s, a] += chance * reward
    return p, r, env.initial_state_distrib


def checked_model(p, r, start):
    assert p.min() >= 0
    assert abs(p.sum(axis=2) - 1).max() < 1e-6
    return checked_copies(r, start), p.copy()


class DenseModel:
    """Action values are [A, S] within it, for the reason that `linear` gives."""

    solve = staticmethod(np.linalg.solve)

    def __init__(self, p, r, start):
        self.p, self.r, self.start, self.eye = p, r, start, np.eye(len(r))
        self.moves, self.rewards = np.concatenate(p.swapaxes(0, 1)), r.T.copy()

    def under(self, pi):
        return (pi[:, None] @ self.p)[:, 0]

    def backup(self, v, gamma):
        return self.rewards + gamma * (self.moves @ v).reshape(self.rewards.shape)

    def state_values(self, pi, gamma):
        return self.solve(self.eye - gamma * self.under(pi), (pi * self.r).sum(axis=1))

    def action_values(self, pi, gamma):
        return self.backup(self.state_values(pi, gamma), gamma).T

    def performance(self, pi, gamma):
        return self.start @ self.state_values(pi, gamma)

    def occupancy(self, pi, gamma):
        return self.solve((self.eye - gamma * self.under(pi)).T, self.start)

    def average_reward(self, pi):
        """Where every episode ends: its reward over its length."""
        visits = self.occupancy(pi, 1)
        return visits @ (pi * self.r).sum(axis=1) / visits.sum()

    def greedy(self, v, gamma):
        return np.eye(len(self.rewards))[self.backup(v, gamma).argmax(axis=0)]

    def value_iteration(self, gamma):
        v = np.zeros(len(self.r))
        while True:
            v, before = self.backup(v, gamma).max(axis=0), v
            if abs(v - before).max() <= 1e-12 * abs(v).max():
                return v, self.greedy(v, gamma)

    def policy_iteration(self, gamma):
        v = self.state_values(np.full(self.r.shape, 1 / len(self.rewards)), gamma)
        while True:
            pi = self.greedy(v, gamma)
            v, before = self.state_values(pi, gamma), v
            if (v - before).max() <= 1e-11 * abs(v).max():
                return v, pi

    def fitted_value_iteration(self, cells, gamma, iterations):
        """With one weight for each state's cell."""
        v, counts, changes = np.zeros(len(cells)), np.bincount(cells), []
        for _ in range(iterations):
            weights = np.bincount(cells, self.backup(v, gamma).max(axis=0)) / counts
            v, before = weights[cells], v
            changes.append(abs(v - before).max())
        return v, self.greedy(v, gamma), weights, changes


class SparseModel(DenseModel):
    solve = staticmethod(spsolve)

    def __init__(self, p, r, start):
        super().__init__(p, r, start)
        self.moves, self.eye = sparse.csr_array(self.moves), sparse.csr_array(self.eye)
        self.where = p.nonzero()
        self.chances = p[self.where]

    def under(self, pi):
        s, a, reached = self.where
        return sparse.csr_array((pi[s, a] * self.chances, (s, reached)), self.eye.shape)
