"""Networks give the reference's outputs and gradients, in every function and learner."""

import copy

import eligo
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from reference.batch import Optimizer
from reference.network import Network, ppo_gradient, softmax, value_gradient
from toys import Drift, Recorder, draw

BOX = Box(-1, 1, (3,), np.float64)
EXACT = {"seed": 0, "dtype": "float64"}
SIZES = st.lists(st.sampled_from([1, 2, 7, 8, 16, 17, 33, 64, 70]), min_size=1, max_size=3)
ACTIVATIONS = st.sampled_from(["tanh", "relu"])


def shaken(function, seed=0, spread=0.2):
    function.weights = function.weights + np.random.default_rng(seed).normal(
        0, spread, function.weights.shape
    )
    return function


@given(SIZES, ACTIVATIONS, st.sampled_from([2, 3, 9, 21]), st.integers(1, 150), st.booleans())
def test_outputs_and_gradients_are_the_references(sizes, activation, actions, rows, single):
    dtype, tolerance = ("float32", 2e-4) if single else ("float64", 1e-10)
    features = eligo.MLP(*sizes, activation=activation)
    q = shaken(eligo.ActionValues(BOX, Discrete(actions), features, seed=0, dtype=dtype))
    rng, network = np.random.default_rng(rows), Network((3, *sizes, actions), activation)
    obs, taken, scale = (
        rng.normal(size=(rows, 3)),
        rng.integers(actions, size=rows),
        rng.random(rows),
    )
    weights = q.weights.astype(np.float64)
    assert np.allclose(q(obs), network(weights, obs), atol=tolerance)
    assert np.allclose(q.features(obs), network.units(weights, obs)[-2], atol=tolerance)
    expected = network.gradient(weights, obs, np.eye(actions)[taken] * scale[:, None])
    assert np.allclose(q.gradient(obs, taken, scale), expected, atol=tolerance * rows)
    assert q(obs[0]).tobytes() == q(obs)[0].tobytes()


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("actions", [Discrete(3), Box(-2, 3, (2,))])
def test_gradients_match_finite_differences(actions, activation):
    kind = eligo.SoftmaxPolicy if isinstance(actions, Discrete) else eligo.GaussianPolicy
    policy = shaken(kind(BOX, actions, eligo.MLP(9, 5, activation=activation), **EXACT))
    obs = np.random.default_rng(1).normal(size=(20, 3))
    taken, weights = policy.sample(obs), policy.weights

    def log_probs(change):
        policy.weights = weights + change
        return policy.log_prob(obs, taken)

    slopes = np.array([(log_probs(d) - log_probs(-d)) / 2e-6 for d in 1e-6 * np.eye(len(weights))])
    policy.weights = weights
    assert np.allclose(policy.eligibility(obs, taken), slopes.T, atol=1e-7)
    assert np.allclose(policy.gradient(obs, taken, 1), slopes.sum(axis=1), atol=1e-6)


def test_tanh_in_float32_is_within_a_millionth():
    value = eligo.ValueFunction(Box(-1, 1, (1,)), eligo.MLP(1))
    value.weights = [1, 0, 1, 0]
    x = np.append(np.linspace(-12, 12, 100_001, dtype=np.float32), [-1e30, 1e30])
    assert np.abs(value(x[:, None]) - np.tanh(x)).max() < 1e-6


def test_hidden_layers_start_orthogonal_and_the_last_at_zero():
    values = eligo.ValueFunction(BOX, eligo.MLP(40, 40, 10), runs=2, **EXACT)
    *hidden, last = Network((3, 40, 40, 10, 1)).layers(values.weights[0])
    for layer in hidden:
        assert np.allclose(np.linalg.svd(layer[:-1], compute_uv=False), np.sqrt(2))
        assert not layer[-1].any()
    assert not last.any()
    assert not np.allclose(*values.weights)
    agent = eligo.PPO("CartPole-v1", seed=0)
    assert not np.allclose(agent.actor.weights[:256], agent.critic.weights[:256])


def test_inputs_are_scaled_to_their_ranges_and_states_are_one_hot():
    space, network = Box(np.array([10, -np.inf]), np.array([14, np.inf]), None, float), (2, 4, 1)
    value = shaken(eligo.ValueFunction(space, eligo.MLP(4), **EXACT))
    assert np.isclose(value([15, 3]), Network(network)(value.weights, [1.5, 3]))
    value = shaken(eligo.ValueFunction(Discrete(5, start=2), eligo.MLP(4), **EXACT))
    assert np.allclose(value(np.arange(2, 7)), Network((5, 4, 1))(value.weights, np.eye(5))[:, 0])


@pytest.mark.parametrize("features", [eligo.MLP(4), eligo.Identity()], ids=repr)
def test_a_refused_call_leaves_nothing_in_the_next(features):
    value = shaken(eligo.ValueFunction(BOX, features))
    before = value.gradient(np.ones((2, 3)), 1)
    with pytest.raises(ValueError, match="finite"):
        value.gradient([[0, 0, 0]] * 3 + [[np.nan] * 3], 1)
    assert np.array_equal(value.gradient(np.ones((2, 3)), 1), before)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize(("learner", "lam"), [("traces", 0.8), ("traces", 0), ("n-step", 0)])
def test_online_actor_critic_makes_the_books_updates(learner, lam, activation):
    env, features = (
        Recorder(Drift(BOX, Discrete(3))),
        eligo.MLP(19, 8, activation=activation, low=-1, high=1),
    )
    form = {"lam": lam} if learner == "traces" else {"n_step": 1}
    rates = {"actor_lr": 0.003, "critic_lr": 0.002, "gamma": 0.9, "entropy": 0.1}
    agent = eligo.ActorCritic(env, features=features, **form, **rates, **EXACT)
    actor, critic = Network((3, 19, 8, 3), activation), Network((3, 19, 8, 1), activation)
    theta, w, z_theta, z_w = shaken(agent.actor).weights, shaken(agent.critic).weights, 0, 0
    agent.learn(400)
    for s in env.steps:
        delta = (s.reward + 0.9 * (not s.terminated) * critic(w, s.next_obs) - critic(w, s.obs))[0]
        pi = softmax(actor(theta, s.obs))[0]
        z_w = 0.9 * lam * z_w + critic.gradient(w, s.obs, [1])
        z_theta = 0.9 * lam * z_theta + actor.gradient(theta, s.obs, np.eye(3)[s.action] - pi)
        bonus = actor.gradient(theta, s.obs, -0.1 * pi * (np.log(pi) - pi @ np.log(pi)))
        w, theta = w + 0.002 * delta * z_w, theta + 0.003 * (delta * z_theta + bonus)
        if s.terminated or s.truncated:
            z_theta = z_w = 0
    assert np.allclose(agent.actor.weights, theta, rtol=0, atol=1e-9)
    assert np.allclose(agent.critic.weights, w, rtol=0, atol=1e-9)


class Watched(eligo.PPO):
    def update(self, batch):
        self.seen = batch
        super().update(batch)


@pytest.mark.parametrize("minibatch", [150, 50])
def test_one_update_of_ppo_is_the_references(minibatch):
    features, rates = eligo.MLP(20, 20, low=-1, high=1), {"actor_lr": 0.01, "critic_lr": 0.02}
    sizes = {"num_envs": 3, "batch_steps": 50, "epochs": 6, "minibatch": minibatch}
    agent = Watched("CartPole-v1", features=features, entropy=0.05, **sizes, **rates, **EXACT)
    actor, critic = Network((4, 20, 20, 2)), Network((4, 20, 20, 1))
    theta, w = shaken(agent.actor).weights, shaken(agent.critic).weights
    old = copy.copy(agent.actor)
    batch = agent.learn(150) and agent.seen
    obs, actions, log_probs = (
        batch.obs.reshape(-1, 4),
        batch.actions.ravel(),
        batch.log_probs.ravel(),
    )
    values, ahead = (critic(w, x.reshape(-1, 4)).reshape(50, 3) for x in (obs, batch.next_obs))
    ends = {"terminated": batch.terminated, "truncated": batch.truncated}
    advantages = eligo.gae(batch.rewards, values, ahead, gamma=0.99, lam=0.95, **ends).ravel()
    targets = advantages + values.ravel()
    advantages = (advantages - advantages.mean()) / advantages.std()
    up, down = Optimizer("adam", 0.01), Optimizer("adam", 0.02)
    for epoch in range(6):
        order = np.arange(150)
        for i in range(150, 1, -1):
            j = draw(0, 1, [0, 2**64 - 1, epoch, i], i)
            order[[i - 1, j]] = order[[j, i - 1]]
        for rows in order.reshape(-1, minibatch):
            steps = obs[rows], actions[rows], log_probs[rows], advantages[rows]
            theta = theta + up.step(ppo_gradient(actor, theta, *steps, 0.2, 0.05))
            w = w + down.step(value_gradient(critic, w, obs[rows], targets[rows]))
    ratios = np.exp(agent.actor.log_prob(obs, actions) - old.log_prob(obs, actions))
    assert np.abs(ratios - 1).max() > 0.2
    assert np.allclose(agent.actor.weights, theta, rtol=0, atol=1e-8)
    assert np.allclose(agent.critic.weights, w, rtol=0, atol=1e-8)


def test_clip_follows_its_schedule():
    def weights(clip):
        agent = eligo.PPO("CartPole-v1", batch_steps=8, clip=clip, actor_lr=0.01, seed=0)
        return [agent.learn(128) and agent.actor.weights for _ in range(2)]

    falling, steady = weights(eligo.Schedule(0.2, 0.01, 128)), weights(0.2)
    assert np.array_equal(falling[0], steady[0])
    assert not np.array_equal(falling[1], steady[1])


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (eligo.Reinforce, {}),
        (eligo.ActorCritic, {"n_step": 8}),
        (eligo.AllActions, {}),
        (eligo.Sarsa, {}),
        (eligo.QLearning, {}),
        (eligo.BatchReinforce, {"batch_steps": 1000}),
        (eligo.BatchReinforce, {"batch_steps": 1000, "baseline": "optimal"}),
        (eligo.BatchActorCritic, {"batch_steps": 32}),
    ],
)
@pytest.mark.slow
def test_every_learner_learns_with_a_network(learner, settings):
    agent = learner("CartPole-v1", features=eligo.MLP(32, 16), runs=5, seed=0, **settings)
    assert np.median(agent.learn(60_000).curve(5).max(axis=1)) > 100


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (eligo.ActorCritic, {"critic_lr": [1e-4, 1e3]}),
        (eligo.Sarsa, {"lr": [1e-4, 1e3]}),
        (eligo.PPO, {"critic_lr": [1e-4, 1e3], "optimizer": "sgd"}),
        (eligo.QProp, {"critic_lr": [1e-4, 1e3], "optimizer": "sgd"}),
        (eligo.PPO, {"actor_lr": [1e-3, 1e30]}),
        (eligo.DQN, {"lr": [1e-3, 1e17]}),
    ],
)
def test_a_network_that_diverges_is_stopped_and_leaves_the_others(learner, settings):
    common = {"features": eligo.MLP(16, 16, activation="relu"), "seed": 0}
    agent = learner("CartPole-v1", runs=2, **settings, **common)
    with pytest.warns(eligo.DivergenceWarning):
        history = agent.learn(10_000)
    assert history.diverged.tolist() == [False, True]
    first = {name: v[0] if isinstance(v, list) else v for name, v in settings.items()}
    alone = learner("CartPole-v1", **first, **common)
    alone.learn(10_000)
    assert np.array_equal(alone.actor.weights, agent.actor.weights[0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: eligo.MLP(), ValueError, "hidden layers"),
        (lambda: eligo.MLP([64, 64]), TypeError, "size must be a whole number"),
        (lambda: eligo.MLP(0), ValueError, "at least 1"),
        (lambda: eligo.MLP(8, activation="elu"), ValueError, "activation"),
        (lambda: eligo.PPO("CartPole-v1", features=eligo.MLP(*[2**16] * 9)), MemoryError, "MLP"),
        (lambda: eligo.PPO("CartPole-v1", batch_steps=2, minibatch=64), ValueError, "32 steps"),
        (lambda: eligo.QProp("CartPole-v1", buffer=10**13), MemoryError, "buffer"),
        (lambda: eligo.QProp("CartPole-v1", variant="bold"), ValueError, "variant"),
        (
            lambda: eligo.ValueFunction(Discrete(2), eligo.MLP(2)).fit(
                eligo.Batch(*[[[0]]] * 3), 0
            ),
            ValueError,
            "needs optimizer",
        ),
    ],
)
def test_a_wrong_argument_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
