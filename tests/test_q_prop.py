"""Q-Prop, and its blocks: replay, values of continuous actions, and steps through the policy."""

import copy
import itertools
import tracemalloc

import eligo
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from toys import Bowl, random_mdp

ONE, TORQUES = Discrete(1), Box(np.float32([-1, 0]), np.float32([3, 10]))


def numbered(first, count, runs=()):
    rewards = np.broadcast_to(
        np.arange(first, first + count, dtype=np.float32)[:, None], (*runs, count, 1)
    )
    return eligo.Batch(rewards, rewards, rewards, next_obs=rewards + 1)


@given(st.integers(1, 20), st.lists(st.integers(1, 30), min_size=1, max_size=5))
def test_a_buffer_keeps_its_latest_steps_whole(capacity, counts):
    replay, total = eligo.ReplayBuffer(capacity, seed=0), 0
    for count in counts:
        replay.add(numbered(total, count))
        total += count
    steps = replay.sample(600)
    assert replay.size == min(capacity, total)
    assert set(steps.rewards.ravel()) == set(range(max(0, total - capacity), total))
    assert np.array_equal(steps.next_obs, steps.obs + 1)


def test_a_runs_samples_do_not_depend_on_the_others():
    many, alone = eligo.ReplayBuffer(50, runs=3, seed=1), eligo.ReplayBuffer(50, seed=1)
    many.add(numbered(0, 40, [3])), alone.add(numbered(0, 40))
    assert many.sample(9, only=[False, True, True]).valid.any(axis=(1, 2)).tolist() == [0, 1, 1]
    assert np.array_equal(many.sample(9).rewards[0], alone.sample(9).rewards)


def test_a_buffer_takes_the_bytes_of_its_steps():
    batch = eligo.Collector("CartPole-v1", eligo.PPO("CartPole-v1").actor).collect(100)
    tracemalloc.start()
    replay = eligo.ReplayBuffer(100_000)
    replay.add(batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.02 * 100_000 * (2 * 16 + 8 + 4 + 1)


@pytest.mark.parametrize("features", [eligo.OneHot(), eligo.MLP(5)], ids=repr)
def test_the_gradient_in_the_action_matches_finite_differences(features):
    q = eligo.ActionValues(Discrete(4), TORQUES, features, dtype="float64")
    q.weights = np.random.default_rng(0).normal(size=q.weights.shape)
    obs, actions = np.arange(4), np.array([[0, 1], [2.5, 7], [4, 5], [-0.5, -3]])
    slopes = [(q(obs, actions + d) - q(obs, actions - d)) / 2e-6 for d in 1e-6 * np.eye(2)]
    assert np.allclose(q.action_gradient(obs, actions), np.transpose(slopes), atol=1e-7)


def test_values_of_continuous_actions_fit_a_quadratic():
    actions = np.random.default_rng(0).uniform(TORQUES.low, TORQUES.high, (50, 1, 2))
    rewards = 3 - (actions[..., 0] - 1) ** 2 + 0.5 * actions[..., 1]
    q = eligo.ActionValues(ONE, TORQUES, dtype="float64")
    q.fit(eligo.Batch(np.zeros((50, 1)), actions, rewards), rewards)
    assert np.isclose(q(0, [2, 4]), 4)
    assert np.allclose(q.action_gradient(0, [2, 4]), [-2, 0.5])


@pytest.mark.parametrize("actions", [Discrete(3), TORQUES])
def test_a_step_through_the_policy_follows_the_chain_rule(actions):
    discrete, rng = isinstance(actions, Discrete), np.random.default_rng(0)
    kind = eligo.SoftmaxPolicy if discrete else eligo.GaussianPolicy
    policy = kind(Discrete(4), actions, eligo.MLP(3), seed=0, dtype="float64")
    policy.weights = weights = rng.normal(size=policy.weights.shape)
    obs, slopes = rng.integers(4, size=(30, 1)), rng.normal(size=(30, 1, 3 if discrete else 2))

    def objective(change):
        policy.weights = weights + change
        return np.sum(slopes * (policy.probs(obs) if discrete else policy.mean(obs))) / 30

    expected = [(objective(d) - objective(-d)) / 2e-6 for d in 1e-6 * np.eye(len(weights))]
    policy.weights = weights
    policy.ascend(eligo.Batch(obs, policy.sample(obs), obs), 0, eligo.SGD(1), through=slopes)
    assert np.allclose(policy.weights - weights, expected, atol=1e-7)


class Summed(eligo.QProp):
    """Leaves Σ over its batch's steps, per episode, of the gradient that it stepped along."""

    def update(self, batch):
        before = copy.copy(self.actor).weights
        super().update(batch)
        steps = batch.valid.sum(axis=(-2, -1))[:, None, None]
        self.gradient = (self.actor.weights - before) * steps / self.batch_episodes


def estimates(env, variant, runs=400):
    """Each run's estimate from Monte Carlo advantages, with a q that is wrong but fixed."""
    plain = {"epochs": 1, "minibatch": 10**6, "clip": None, "normalize_advantages": False}
    plain |= {"optimizer": "sgd", "actor_lr": 1, "critic_lr": 0, "lam": 1, "gamma": 0.9}
    sizes = {"batch_episodes": 200, "buffer": 10, "replay_ratio": 1, "runs": runs, "seed": 0}
    agent = Summed(
        env,
        features=eligo.OneHot(),
        variant=variant,
        discount_gradient=True,
        **plain,
        **sizes,
        dtype="float64",
    )
    rng = np.random.default_rng(0)
    agent.actor.weights = rng.normal(0, 0.3, agent.actor.weights.shape[1:])
    agent.q.weights = rng.normal(0, 2, agent.q.weights.shape[1:])
    policy = agent[0].actor
    agent.learn(episodes=200)
    return policy, agent.gradient


def standard_errors(gradients, exact):
    spread = gradients.std(axis=0) / np.sqrt(len(gradients))
    return np.max(np.abs(gradients.mean(axis=0) - exact)[spread > 0] / spread[spread > 0])


@pytest.mark.parametrize("variant", ["standard", "adaptive", "conservative", "aggressive"])
def test_only_an_eta_that_follows_the_steps_own_action_is_biased(variant):
    mdp = eligo.FiniteMDP(*random_mdp(1))
    policy, gradients = estimates(mdp, variant)
    errors = standard_errors(gradients, mdp.gradient(policy, 0.9))
    assert errors < 4 if variant in ("standard", "adaptive") else errors > 8


@pytest.mark.parametrize("variant", ["standard", "adaptive", "conservative", "aggressive"])
def test_every_variant_learns(variant):
    agent = eligo.QProp("CartPole-v1", variant=variant, runs=3, seed=0)
    agent.learn(40_000)
    assert np.median(agent.evaluate(20).mean(axis=1)) > 400


def test_it_is_unbiased_for_a_gaussian():
    policy, gradients = estimates(Bowl, "standard", runs=100)
    # J = −(μ − 1)² − σ²
    mean, std = policy.mean(0)[0], policy.std(0)[0]
    assert standard_errors(gradients, [[-2 * (mean - 1)], [-2 * std**2]]) < 4


def test_q_learns_the_policys_values():
    mdp = eligo.FiniteMDP(*random_mdp(2))
    agent = eligo.QProp(mdp, features=eligo.OneHot(), actor_lr=0, gamma=0.8, seed=0)
    agent.learn(100_000)
    assert np.allclose(agent.q(range(3)), mdp.action_values(agent.actor, 0.8)[:3], atol=0.3)


def test_q_keeps_time_with_the_critics_schedule():
    falling = eligo.Schedule(1e-3, 0, 512)
    agent = eligo.QProp("CartPole-v1", batch_steps=8, critic_lr=falling, seed=0)
    q = [agent.learn(128) and agent.q.weights for _ in range(5)]
    assert [np.array_equal(a, b) for a, b in itertools.pairwise(q)] == [False] * 3 + [True]
