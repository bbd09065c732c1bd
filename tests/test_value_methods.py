"""Sarsa, Q-learning, fitted iteration and DQN."""

import copy

import eligo
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st
from reference import features as ref
from reference import online
from reference.batch import Optimizer
from reference.network import Network, dqn_gradient
from toys import Drift, Recorder, draw, random_mdp

BOX, EXACT = Box(-2, 2, (2,), np.float64), {"seed": 3, "dtype": "float64"}
LINEAR = {
    "identity": (eligo.Identity(), ref.identity()),
    "fourier": (eligo.Fourier(4, low=-1, high=1), ref.fourier(4, -np.ones(2), np.ones(2))),
    "tiles": (eligo.Tiles(8, 5, low=-1, high=1), ref.tiles(8, 5, -np.ones(2), np.ones(2))),
}
FORMS = {
    "sampled": (eligo.Sarsa, {}),
    "expected": (eligo.Sarsa, {"expected": True}),
    "greatest": (eligo.QLearning, {}),
}


def model(name, actions):
    """The features, and the reference's q and slope."""
    one_hot = np.eye(actions)
    if name == "network":
        net = Network((2, 9, actions))
        features = eligo.MLP(9, low=-1, high=1)
        return features, lambda w, s: net(w, s)[0], lambda w, s, a: net.gradient(w, s, one_hot[a])
    features, x = LINEAR[name]
    return features, lambda w, s: w @ x(s), lambda w, s, a: np.outer(one_hot[a], x(s))


@pytest.mark.parametrize("exploration", [{"epsilon": 0.3}, {"temperature": 0.5}], ids=str)
@pytest.mark.parametrize(("actions", "lam"), [(2, 0), (3, 0.8), (6, 0.9)])
@pytest.mark.parametrize("basis", [*LINEAR, "network"])
@pytest.mark.parametrize("backup", FORMS)
def test_the_updates_are_the_books(backup, basis, actions, lam, exploration):
    env = Recorder(Drift(BOX, Discrete(actions), 10**6 if backup == "sampled" else 90))
    (features, q, slope), (learner, form) = model(basis, actions), FORMS[backup]
    rates = {"lr": 0.002, "gamma": 0.95, "lam": lam, **exploration}
    agent = learner(env, features=features, **form, **rates, **EXACT)
    agent.critic.weights = first = np.random.default_rng(0).normal(
        0, 0.1, agent.critic.weights.shape
    )
    learned = agent.learn(400) and agent.critic.weights
    agent.learn(1)
    expected = online.control(q, slope, first, env.steps, backup, **rates)
    assert np.abs(expected - first).max() > 0.01
    assert np.allclose(learned, expected, rtol=0, atol=1e-9)


def test_differential_sarsa_makes_the_books_updates():
    env, (features, q, slope) = Recorder(Drift(BOX, Discrete(3), 10**6)), model("tiles", 3)
    rates = {"lr": 0.01, "lam": 0.5, "reward_lr": 0.05}
    agent = eligo.Sarsa(env, features=features, average_reward=True, **rates, **EXACT)
    first = agent.critic.weights
    learned = agent.learn(400) and agent.critic.weights
    agent.learn(1)
    # A termination leads on to the first state of the next episode.
    steps = [
        step._replace(next_obs=following.obs, terminated=False)
        for step, following in zip(env.steps, env.steps[1:] + env.steps[:1], strict=True)
    ]
    expected = online.control(q, slope, first, steps, "sampled", gamma=1, **rates)
    assert np.allclose(learned, expected, rtol=0, atol=1e-9)


def test_sarsa_bootstraps_at_a_time_limit():
    mdp = eligo.FiniteMDP(np.ones((1, 1, 1)), [[1]], [1])
    agent = eligo.Sarsa(mdp, env_kwargs={"max_episode_steps": 1}, gamma=0.5, lr=1)
    agent.critic.weights = 10
    agent.learn(1)
    assert agent.critic(0) == 6


def test_differential_sarsa_nearly_solves_access_control():
    agent = eligo.Sarsa("eligo/AccessControl-v0", average_reward=True, runs=10, seed=0)
    agent.learn(2_000_000)
    rates = eligo.FiniteMDP.from_gymnasium("eligo/AccessControl-v0").average_reward(agent.actor)
    assert np.median(rates) > 0.97 * 2.74764


@pytest.mark.parametrize(("backup", "exploring"), [("greatest", -51), ("expected", -21)])
def test_cliff_walking_gives_the_books_returns(backup, exploring):
    learner, form = FORMS[backup]
    settings = {"gamma": 1, "lam": 0, "lr": 0.5, "epsilon": 0.1, "runs": 50, "seed": 0}
    agent = learner("CliffWalking-v1", **form, **settings)
    assert np.array(agent.learn(episodes=1500).returns)[:, 500:].mean() == pytest.approx(
        exploring, abs=1.5
    )
    greedy = agent.evaluate(1, deterministic=True)
    assert (greedy == -13).all() if backup == "greatest" else (greedy < -13).all()


@given(
    st.lists(st.integers(-2, 2), min_size=1, max_size=9),
    st.sampled_from([{"epsilon": 0}, {"epsilon": 0.25}, {"epsilon": 1}, {"temperature": 0.7}]),
    st.integers(0, 99),
)
def test_a_greedy_policy_shares_ties_and_keeps_to_its_mask(values, exploration, seed):
    q = eligo.ActionValues(Discrete(1), Discrete(len(values)), seed=seed, dtype="float64")
    policy, mask = (
        eligo.GreedyPolicy(q, **exploration),
        np.random.default_rng(seed).random(len(values)) < 0.7,
    )
    q.weights, mask[seed % len(values)] = np.array(values)[:, None], True
    expected = np.zeros(len(values))
    expected[mask] = online.greedy_probs(np.array(values)[mask], **exploration)
    assert np.allclose(policy.probs(0, mask=mask), expected)
    assert np.allclose(
        np.exp(policy.log_prob([0] * len(values), range(len(values)), mask=mask)), expected
    )
    assert np.isclose(policy.entropy(0, mask=mask), -expected @ np.log(expected + (expected == 0)))
    shares = np.bincount(policy.sample([0] * 4000, mask=mask), minlength=len(values)) / 4000
    assert (
        np.abs(shares - expected) <= 5 * np.sqrt(expected * (1 - expected) / 4000) + 1e-12
    ).all()


@pytest.mark.parametrize("learner", [eligo.Sarsa, eligo.DQN])
def test_the_actor_explores_as_the_schedule_says(learner):
    agent = learner("CartPole-v1", epsilon=eligo.Schedule([1, 0.5], 0, 2000), runs=2, seed=0)
    agent.learn(1500)
    assert agent.actor.exploration.tolist() == [0.25, 0.125]
    assert np.allclose(agent.actor.probs([0, 0, 0, 0]).min(axis=1), [0.125, 0.0625])
    assert agent[1].actor.exploration == 0.125
    snapshot = copy.copy(agent.actor)
    agent.learn(1500)
    assert snapshot.exploration.tolist() == [0.25, 0.125]
    assert not np.array_equal(snapshot.weights, agent.actor.weights)


@pytest.mark.parametrize(
    ("double", "n", "buffer"), [(False, 1, 1000), (True, 1, 50), (True, 4, 50)]
)
def test_dqn_makes_the_references_updates(double, n, buffer):
    env, network = Recorder(Drift(BOX, Discrete(3), 30)), Network((2, 12, 12, 3), "relu")
    features = eligo.MLP(12, 12, activation="relu", low=-1, high=1)
    sizes = {"minibatch": 21, "warmup": 10, "train_every": 3, "gradient_steps": 2}
    sizes |= {"target_every": 20, "double": double, "n_step": n, "buffer": buffer}
    agent = eligo.DQN(env, features=features, gamma=0.9, lr=0.01, **sizes, **EXACT)
    agent.critic.weights = agent.critic.weights + np.random.default_rng(0).normal(0, 0.1, 231)
    weights = target = agent.critic.weights
    agent.learn(200)
    steps, adam = env.steps, Optimizer("adam", 0.01)
    assert {(s.terminated, s.truncated) for s in steps} >= {(True, False), (False, True)}

    def transition(row, t):
        first = last = max(i for i in range(t) if i % buffer == row)
        while last < min(first + n, t) - 1 and not (
            steps[last].terminated or steps[last].truncated
        ):
            last += 1
        rewards = sum(0.9**k * s.reward for k, s in enumerate(steps[first : last + 1]))
        discount = 0 if steps[last].terminated else 0.9 ** (last + 1 - first)
        return steps[first].obs, steps[first].action, rewards, discount, steps[last].next_obs

    for t in range(1, 201):
        for i in range(2 if t >= 10 and t % 3 == 0 else 0):
            rows = [draw(3, 0, [0, 2, t, i, j], min(t, buffer)) for j in range(21)]
            columns = map(np.array, zip(*(transition(row, t) for row in rows), strict=True))
            weights = weights + adam.step(dqn_gradient(network, weights, target, *columns, double))
        target = weights if t % 20 == 0 else target
    assert np.allclose(agent.critic.weights, weights, rtol=0, atol=1e-8)


def lake_steps(runs=None):
    """A model with no chance in it, and every step that it has."""
    mdp = eligo.FiniteMDP.from_gymnasium("FrozenLake-v1", is_slippery=False)
    spaces = mdp.observation_space, mdp.action_space
    uniform = eligo.SoftmaxPolicy(*spaces, runs=runs)
    return mdp, spaces, eligo.Collector(mdp, uniform, num_envs=16, seed=0).collect(2000)


@pytest.mark.parametrize("runs", [None, 2])
def test_fitted_q_iteration_on_a_table_is_value_iteration(runs):
    mdp, spaces, batch = lake_steps(runs)
    q = eligo.ActionValues(*spaces, runs=runs, dtype="float64")
    result = eligo.fitted_q_iteration(q, batch, gamma=0.9, iterations=10)
    assert np.allclose(q(range(16)).max(axis=-1), mdp.value_iteration(0.9).values)
    assert np.allclose(result.changes[..., :3], [1, 0.9, 0.81])
    assert not result.diverged.any()

    policy = eligo.SoftmaxPolicy(*spaces, dtype="float64")
    policy.weights = np.random.default_rng(0).normal(size=(4, 16))
    eligo.fitted_q_iteration(q, batch, gamma=0.9, iterations=150, policy=policy)
    assert np.allclose(q(range(16)), mdp.action_values(policy, 0.9), atol=1e-6)


def test_fitted_q_iteration_takes_a_network():
    mdp, spaces, batch = lake_steps()
    q = eligo.ActionValues(*spaces, eligo.MLP(32), seed=0)
    eligo.fitted_q_iteration(q, batch, gamma=0.9, iterations=20)
    assert mdp.performance(eligo.GreedyPolicy(q), 0.9) == pytest.approx(0.9**5)


@pytest.mark.parametrize("runs", [None, 2])
def test_fitted_q_iteration_on_tiles_balances_a_pole_from_random_steps(runs):
    agent = eligo.Sarsa("CartPole-v1", epsilon=0, runs=runs, seed=0)
    uniform = eligo.SoftmaxPolicy(agent.observation_space, agent.action_space, eligo.Constant())
    batch = eligo.Collector("CartPole-v1", uniform, num_envs=20, seed=0).collect(1000)
    eligo.fitted_q_iteration(agent.critic, batch, gamma=0.99, iterations=50)
    assert agent.evaluate(50).mean() > 200


def test_a_masked_action_is_left_out_of_the_maximum():
    q = eligo.ActionValues(Discrete(2), Discrete(2))
    masks = {"masks": np.ones((3, 1, 2)), "next_masks": [[[1, 0]], [[0, 0]], [[0, 0]]]}
    column = np.array([[0, 1, 1], [0, 0, 1], [0, 2, 9], [1, 0, 0], [0, 1, 1]])[..., None]
    eligo.fitted_q_iteration(q, eligo.Batch(*column, **masks), gamma=1, iterations=2)
    assert q(0, 0) == 2


@pytest.mark.parametrize("seed", range(3))
def test_fitted_value_iteration_is_exact_where_the_features_can_be(seed):
    mdp = eligo.FiniteMDP(*random_mdp(seed))
    best = mdp.value_iteration(0.9)
    for features in (eligo.OneHot(), eligo.Polynomial(2)):
        fitted = mdp.fitted_value_iteration(features, 0.9, iterations=200)
        assert np.allclose(fitted.values, best.values)
        assert np.array_equal(fitted.policy, best.policy)
    near = mdp.fitted_value_iteration(eligo.MLP(16), 0.9, iterations=40)
    assert np.allclose(near.values, best.values, rtol=0.1)


def test_fitted_value_iteration_diverges_on_tsitsiklis_and_van_roys_example():
    """Sutton and Barto, example 11.1: each iteration multiplies w by γ·(6 − 4ε) / 5."""
    transitions = np.array([[[0, 1, 0]], [[0, 0.99, 0.01]], [[0, 0, 1]]])
    mdp = eligo.FiniteMDP(transitions, np.zeros((3, 1)), [1, 0, 0], [False, False, True])
    features = eligo.Table([[1], [2], [0]])
    short = mdp.fitted_value_iteration(features, 0.9, iterations=5, weights=[1])
    assert np.allclose(short.weights, (0.9 * 5.96 / 5) ** 5)
    with pytest.warns(eligo.DivergenceWarning):
        assert mdp.fitted_value_iteration(features, 0.9, weights=[1]).diverged
    assert not mdp.fitted_value_iteration(features, 0.8, weights=[1]).diverged


@pytest.mark.parametrize("learner", [eligo.Sarsa, eligo.QLearning, eligo.DQN])
@pytest.mark.parametrize("actions", [Box(-1, 1, (1,)), MultiDiscrete([2, 2])])
def test_a_value_method_needs_discrete_actions(learner, actions):
    with pytest.raises(TypeError, match=f"{learner.__name__} needs Discrete actions"):
        learner(Drift(BOX, actions))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: eligo.DQN("CartPole-v1", buffer=10**13), MemoryError, "buffer=10,000,000,000,000"),
        (lambda: eligo.DQN("CartPole-v1", buffer=10), ValueError, "minibatch must be at most"),
        (lambda: eligo.DQN("CartPole-v1", epsilon=eligo.Schedule(0, 2, 9)), ValueError, "epsilon"),
        (lambda: eligo.Sarsa("CartPole-v1", epsilon=0.1, temperature=1), ValueError, "never both"),
        (lambda: eligo.Sarsa("CartPole-v1", average_reward=True, gamma=1), ValueError, "gamma"),
        (lambda: eligo.GreedyPolicy(eligo.ActionValues(BOX, BOX)), TypeError, "Discrete"),
        (
            lambda: eligo.fitted_q_iteration(
                eligo.ActionValues(BOX, BOX), None, gamma=1, iterations=1
            ),
            TypeError,
            "discrete",
        ),
        (
            lambda: eligo.policy_gradient(
                eligo.Sarsa("CartPole-v1").actor, lake_steps()[2], gamma=1
            ),
            TypeError,
            "gradient",
        ),
    ],
)
def test_a_wrong_argument_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "actions", [Discrete(3), MultiDiscrete([2, 2]), Box(-np.inf, np.inf, (1,))]
)
def test_fitted_values_stay_near_what_the_rewards_could_add_up_to(actions):
    rng, space = np.random.default_rng(0), Box(-1, 1, (4,))
    actions.seed(0)
    obs, taken = rng.uniform(-1, 1, (2, 2000, 1, 4)), [[actions.sample()] for _ in range(2000)]
    batch = eligo.Batch(obs[0], taken, rng.random((2000, 1)), obs[1])
    q = eligo.ActionValues(space, actions)
    policy = eligo.GaussianPolicy(space, actions) if isinstance(actions, Box) else None
    eligo.fitted_q_iteration(q, batch, gamma=0.9, iterations=200, policy=policy)
    assert 1 < np.median(q(obs[0], taken)) < 10.5


def test_a_runs_fitted_network_does_not_depend_on_the_others():
    def fitted(runs):
        spaces = Box(-np.inf, np.inf, (4,)), Discrete(2)
        policy = eligo.SoftmaxPolicy(*spaces, eligo.Constant(), runs=runs)
        batch = eligo.Collector("CartPole-v1", policy, seed=0).collect(episodes=20)
        q = eligo.ActionValues(*spaces, eligo.MLP(16), runs=runs, seed=0)
        eligo.fitted_q_iteration(q, batch, gamma=0.9, iterations=3)
        return q.weights[0]

    assert np.array_equal(fitted(1), fitted(8))


def test_a_network_is_not_fitted_to_raw_units():
    q = eligo.ActionValues(Box(0, np.inf, (1,)), Discrete(1), eligo.MLP(4))
    obs = [[[49_000]], [[51_000]]]
    with pytest.raises(ValueError, match=r"input 0 .* 49000 to 51000.*low= and high="):
        eligo.fitted_q_iteration(
            q, eligo.Batch(obs, [[0]] * 2, [[1]] * 2, obs), gamma=0, iterations=1
        )


def test_what_follows_a_termination_is_not_read():
    q = eligo.ActionValues(Discrete(2), Discrete(1))
    batch = eligo.Batch([[1]], [[0]], [[3]], [[-1]], terminated=[[True]])
    eligo.fitted_q_iteration(q, batch, gamma=0.9, iterations=2)
    assert q(1, 0) == 3


@pytest.mark.parametrize("features", [None, eligo.Fourier(3), eligo.MLP(8)], ids=repr)
def test_features_are_not_fitted_to_a_sliver_of_their_range(features):
    obs = np.linspace(0, 300, 50).reshape(-1, 1, 1)
    batch = eligo.Batch(obs, np.zeros((50, 1), int), obs[..., 0], obs)
    q = eligo.ActionValues(Box(0, 1e6, (1,)), Discrete(2), features)
    with pytest.raises(ValueError, match=r"bounds 0 and 1e\+06, and runs from 0 to 300.*low="):
        eligo.fitted_q_iteration(q, batch, gamma=0.9, iterations=1)


@pytest.mark.parametrize("parts", [1, 6])
@pytest.mark.parametrize("runs", [None, 2])
def test_tiles_evaluate_a_policy_whose_action_has_many_parts(parts, runs):
    spaces = Box(-1, 1, (1,)), Box(-1, 1, (parts,))
    obs, next_obs = np.random.default_rng(0).uniform(-1, 1, (2, 4000, 1, 1))
    actions = eligo.GaussianPolicy(*spaces, seed=0).sample(obs).clip(-1, 1)
    batch = eligo.Batch(obs, actions, -1 - np.mean((actions - 0.5) ** 2, axis=-1), next_obs)
    policy, q = eligo.GaussianPolicy(*spaces, runs=runs), eligo.ActionValues(*spaces, runs=runs)
    eligo.fitted_q_iteration(q, batch, gamma=0.9, iterations=100, policy=policy)
    # At the policy's mean of 0, each step pays −1.25.
    assert np.allclose(q.under(policy, obs), -12.5, rtol=0.01)


def test_inputs_that_hardly_move_within_ordinary_bounds_are_fitted():
    moving = np.linspace(0, 1, 200)
    obs = np.stack([moving, 1e-4 * moving, np.resize([0.3, 0.1 + 0.2], 200)], axis=-1)[:, None]
    batch = eligo.Batch(obs, np.zeros((200, 1), int), moving[:, None], obs)
    q = eligo.ActionValues(Box(0, np.array([1, 1, 1e6]), dtype=np.float64), Discrete(2))
    eligo.fitted_q_iteration(q, batch, gamma=0, iterations=20)
    assert q(obs)[:, 0, 0] == pytest.approx(moving, abs=0.05)
