import eligo
import gymnasium
import numpy as np
import pytest
from eligo import _chain, _linear
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from toys import random_mdp


def random_policy(mdp, features=None, seed=0, **more):
    spaces = mdp.observation_space, mdp.action_space
    policy = eligo.SoftmaxPolicy(*spaces, features, dtype="float64", **more)
    policy.weights = np.random.default_rng(seed).normal(size=policy.weights.shape)
    return policy


@given(st.integers(0, 999), st.sampled_from([0, 0.9, 1]))
def test_values_and_occupancy_are_their_formulas(seed, gamma):
    p, r, start, terminal = random_mdp(seed)
    mdp = eligo.FiniteMDP(p, r, start, terminal)
    pi = random_policy(mdp, seed=seed).probs(range(4))
    r, p = (p * r).sum(2) * ~terminal[:, None], p * ~terminal * ~terminal[:, None, None]
    matrix = np.eye(4) - gamma * np.einsum("sa,sat->st", pi, p)
    v = np.linalg.solve(matrix, (pi * r).sum(1))
    assert np.allclose(mdp.state_values(pi, gamma), v)
    assert np.allclose(mdp.action_values(pi, gamma), r + gamma * p @ v)
    assert np.allclose(mdp.occupancy(pi, gamma), np.linalg.solve(matrix.T, start))
    assert mdp.performance(pi, gamma) == pytest.approx(start @ v)


@given(st.integers(0, 999), st.sampled_from([0.8, 1, None]), st.booleans(), st.integers(0, 2))
def test_the_gradient_matches_finite_differences(seed, gamma, terminal, basis):
    mdp = eligo.FiniteMDP(*random_mdp(seed, terminal=terminal or gamma == 1))
    table = eligo.Table(np.random.default_rng(seed).normal(size=(4, 3, 2)))
    policy = random_policy(mdp, [eligo.OneHot(), eligo.Fourier(1), table][basis], seed)
    weights, gradient = policy.weights, mdp.gradient(policy, gamma, average_reward=gamma is None)
    for index in np.ndindex(weights.shape):
        scores = []
        for nudge in (1e-6, -1e-6):
            nudged = weights.copy()
            nudged[index] += nudge
            policy.weights = nudged
            scores.append(mdp.performance(policy, gamma) if gamma else mdp.average_reward(policy))
        assert gradient[index] == pytest.approx((scores[0] - scores[1]) / 2e-6, abs=1e-6)


@pytest.mark.parametrize("env_id", ["FrozenLake8x8-v1", "eligo/AccessControl-v0"])
def test_bands_and_dense_products_agree_with_sparse_ones(env_id, monkeypatch):
    def answers():
        mdp = eligo.FiniteMDP.from_gymnasium(env_id)
        policy = random_policy(mdp)
        found = [mdp.action_values(policy, 0.9), mdp.occupancy(policy, 0.9)]
        found += [mdp.average_reward(policy), mdp.gradient(policy, average_reward=True)]
        return mdp._model._pattern.banded, np.concatenate([np.ravel(x) for x in found])

    banded, expected = answers()
    monkeypatch.setattr(_linear, "_WIDEST_BAND", 0)
    monkeypatch.setattr(_chain, "_MOST_CELLS_DENSE", 0)
    still_banded, found = answers()
    assert (banded, still_banded) == (True, False)
    assert found == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("chance", [0.1, 1e-14, 1e-20])
def test_the_average_reward_is_exact_however_long_an_episode_is(chance):
    """A ring of 400 states, of which the first pays 1 and the last may end the episode."""
    p = np.roll(np.eye(401), 1, axis=1)
    p[399, [0, 400]] = 1 - chance, chance
    first = np.eye(401)[0]
    mdp = eligo.FiniteMDP(p[:, None], first[:, None], first, first[::-1])
    assert mdp.average_reward(np.ones((401, 1))) == pytest.approx(1 / 400, rel=1e-10)


def test_value_iteration_stops_at_the_first_sweep_that_settles():
    """Sweep n moves the value by 2^(1 − n), to 2 − 2^(1 − n)."""
    mdp = eligo.FiniteMDP([[[1]]], [[1]], [1])
    for n in (1, 9, 10, 11, 23):
        tolerance = 1.01 / (2**n - 1) if n > 1 else 1
        for sweeps in (n, 100):
            solution = mdp.value_iteration(0.5, tolerance=tolerance, sweeps=sweeps)
            assert solution.values == [2 - 2 ** (1 - n)]
    with pytest.raises(ValueError, match="not settled"):
        mdp.value_iteration(0.5, tolerance=tolerance, sweeps=22)


def test_a_model_in_which_every_step_ends_has_its_rewards_as_values():
    mdp = eligo.FiniteMDP([[[0, 1]] * 2] * 2, [[0.5, 2], [0, 0]], [1, 0], [False, True])
    assert mdp.state_values([[0.5, 0.5]] * 2, 0.9).tolist() == [1.25, 0]
    assert mdp.policy_iteration(1).values.tolist() == [2, 0]


def test_every_form_of_the_arrays_gives_the_same_model():
    p, r, *rest = random_mdp(0)
    pi = np.full((4, 3), 1 / 3)
    expected = eligo.FiniteMDP(p, r, *rest).action_values(pi, 0.9)
    forms = [sparse.coo_array, lambda a: sparse.csr_matrix(a.reshape(12, 4))]
    forms.append(lambda a: [sparse.csr_array(a[:, k]) for k in range(3)])
    for form in forms:
        for rewards in (form(r), (p * r).sum(2)):
            assert np.allclose(
                eligo.FiniteMDP(form(p), rewards, *rest).action_values(pi, 0.9), expected
            )


def test_a_policy_with_runs_gives_an_answer_for_each():
    mdp = eligo.FiniteMDP(*random_mdp(1))
    many, one = random_policy(mdp, runs=3), random_policy(mdp)
    one.weights = many.weights[2]
    assert mdp.performance(many, 1)[2] == mdp.performance(one, 1)
    assert np.array_equal(mdp.gradient(many, 1)[2], mdp.gradient(one, 1))


@pytest.mark.parametrize("method", ["value_iteration", "policy_iteration"])
@pytest.mark.parametrize(
    ("env_id", "keywords", "best"),
    [
        ("Taxi-v4", {}, 7.93),
        ("CliffWalking-v1", {}, -13),
        ("FrozenLake-v1", {}, 14 / 17),
        ("FrozenLake-v1", {"is_slippery": False}, 1),
        ("eligo/ShortCorridor-v0", {}, -3),
    ],
)
def test_the_best_returns_are_the_known_ones(env_id, keywords, best, method):
    mdp = eligo.FiniteMDP.from_gymnasium(env_id, **keywords)
    values, policy = getattr(mdp, method)(gamma=1)
    assert mdp.performance(policy, 1) == pytest.approx(best)
    assert np.allclose(mdp.state_values(policy, 1), values)


@pytest.mark.parametrize(
    ("right", "expected"), [(2 - np.sqrt(2), -11.656854), (0.95, -44.21), (0.05, -82.11)]
)
def test_the_corridor_has_the_known_returns_of_the_best_and_the_greedy_policies(right, expected):
    mdp = eligo.FiniteMDP.from_gymnasium("eligo/ShortCorridor-v0")
    assert mdp.performance([[1 - right, right]] * 4, 1) == pytest.approx(expected, abs=0.005)


def test_access_control_has_the_known_optimum():
    mdp = eligo.FiniteMDP.from_gymnasium("eligo/AccessControl-v0")
    best = mdp.policy_iteration(0.99999).policy
    assert mdp.average_reward(best) == pytest.approx(2.74764, abs=1e-5)


def test_the_random_walk_has_the_known_error_in_ten_groups():
    mdp = eligo.FiniteMDP.from_gymnasium("eligo/RandomWalk-v0")
    policy = eligo.SoftmaxPolicy(mdp.observation_space, mdp.action_space)
    truth, visits = mdp.state_values(policy, 1), mdp.occupancy(policy, 1)
    batch = eligo.Collector("eligo/RandomWalk-v0", policy, seed=0).collect(episodes=20_000)
    value = eligo.ValueFunction(mdp.observation_space, eligo.Aggregate(10))

    def error():
        return np.sqrt(np.average((value(np.arange(1000)) - truth) ** 2, weights=visits))

    value.weights = np.average(truth.reshape(10, 100), 1, visits.reshape(10, 100))
    assert error() == pytest.approx(0.0544, abs=1e-4)
    value.weights = 0
    value.fit(batch, eligo.discounted_returns(batch.rewards, gamma=1, terminated=batch.terminated))
    assert error() == pytest.approx(0.0544, abs=0.005)
    for _ in range(25):
        value.fit(batch, batch.rewards + ~batch.terminated * value(batch.next_obs))
    assert error() > 0.08


def test_it_is_a_native_environment_whose_returns_are_its_performance():
    mdp = eligo.FiniteMDP(*random_mdp(2))
    agent = eligo.ActorCritic(mdp, seed=0)
    agent.learn(300)
    returns = agent.evaluate(40_000)
    assert agent.native
    assert abs(returns.mean() - mdp.performance(agent.actor, 1)) < 4 * returns.std() / 200
    assert agent.evaluate(steps=10**6) == pytest.approx(mdp.average_reward(agent.actor), abs=0.01)
    envs = eligo.make_vec(mdp, 50, max_episode_steps=1)
    envs.reset(seed=0)
    assert envs.step(np.zeros(50, int))[3].all()


@pytest.mark.parametrize("reach", [2, 20_000], ids=["chain", "tangle"])
def test_a_large_model_stays_sparse(reach):
    states, rng = 20_000, np.random.default_rng(0)
    rows = np.repeat(np.arange(2 * states), 3)
    columns = (rows // 2 + rng.integers(-reach, reach + 1, len(rows))) % states
    p = sparse.csr_array((np.full(len(rows), 1 / 3), (rows, columns)), (2 * states, states))
    r = rng.normal(size=(states, 2))
    mdp = eligo.FiniteMDP(p, r, np.full(states, 1 / states))
    v = mdp.state_values(np.full((states, 2), 0.5), 0.9999)
    assert np.allclose(v, (r + 0.9999 * (p @ v).reshape(states, 2)).mean(axis=1), rtol=0, atol=1e-8)


LOOP = np.eye(2)[:, None]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: eligo.FiniteMDP(LOOP * [[[1]], [[0.9]]], [[0], [0]], [1, 0]),
            "state 1 and action 0 sums to 0.9",
        ),
        (lambda: eligo.FiniteMDP(LOOP * np.nan, [[0], [0]], [1, 0]), "transitions"),
        (
            lambda: eligo.FiniteMDP([[[2, -1]], [[0, 1]]], [[0], [0]], [1, 0]),
            "transitions must be between",
        ),
        (lambda: eligo.FiniteMDP(np.eye(2), [[0], [0]], [1, 0]), r"\[S, A, S\]"),
        (lambda: eligo.FiniteMDP(LOOP, [0, 0], [1, 0]), "rewards must have shape"),
        (lambda: eligo.FiniteMDP(LOOP, [[np.nan], [0]], [1, 0]), "rewards must be"),
        (lambda: eligo.FiniteMDP(LOOP, [[0], [0]], [1, 1]), "start must sum to 1"),
        (lambda: eligo.FiniteMDP(LOOP, [[0], [0]], [1, 0], [True, False]), "terminal state"),
        (
            lambda: eligo.FiniteMDP(LOOP, [[1], [0]], [1, 0]).performance([[1], [1]], 1),
            "never does",
        ),
        (lambda: eligo.FiniteMDP(LOOP, [[1], [0]], [1, 0]).value_iteration(1), "never does"),
        (lambda: eligo.FiniteMDP(LOOP, [[1], [0]], [1, 0]).performance([[1], [0.5]], 0), "state 1"),
        (
            lambda: eligo.FiniteMDP(LOOP, [[1], [0]], [0.5, 0.5]).average_reward([[1], [1]]),
            "several",
        ),
        (lambda: eligo.FiniteMDP.from_gymnasium("CartPole-v1"), "whole model"),
    ],
)
def test_a_wrong_model_is_told_why(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_collapsed_policy_gets_an_error_and_not_rounding_noise():
    mdp = eligo.FiniteMDP.from_gymnasium("eligo/ShortCorridor-v0")
    assert mdp.performance([[1e-9, 1 - 1e-9]] * 4, 1) == pytest.approx(-2e9, rel=1e-5)
    for left in (1e-15, 1e-18, 1e-40):
        with pytest.raises(ValueError, match="practically never"):
            mdp.performance([[left, 1 - left]] * 4, 1)


def test_a_wrapper_that_could_change_the_model_is_refused():
    env = gymnasium.make("FrozenLake-v1")
    assert eligo.FiniteMDP.from_gymnasium(env).observation_space.n == 16
    with pytest.raises(ValueError, match="no wrapper"):
        eligo.FiniteMDP.from_gymnasium(gymnasium.wrappers.TransformReward(env, abs))
    with pytest.raises(ValueError, match="keywords go with"):
        eligo.FiniteMDP.from_gymnasium(env, is_slippery=False)


@pytest.mark.parametrize("method", ["value_iteration", "policy_iteration"])
def test_a_reward_without_end_is_an_error(method):
    mdp = eligo.FiniteMDP([np.eye(2)] * 2, [[1, 0], [0, 0]], [1, 0], [False, True])
    with pytest.raises(ValueError, match="gamma=1"):
        getattr(mdp, method)(1)


@pytest.mark.parametrize("method", ["value_iteration", "policy_iteration"])
@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("penalty", [-1e6, -1e12, -1e30])
@pytest.mark.parametrize("seed", range(4))
def test_huge_penalties_that_can_be_avoided_change_no_optimum(method, gamma, penalty, seed):
    rng = np.random.default_rng(seed)
    # Action 2 is forbidden, and leads to the last state, from which no way out is cheap.
    moves, rewards = np.zeros((13, 3, 13)), np.full((13, 3), penalty)
    moves[:12, :2, :12] = rng.dirichlet(np.full(12, 0.2), (12, 2))
    moves[:12, 2, 12] = moves[12, :, 0] = 1
    rewards[:12, :2] = rng.normal(size=(12, 2)) - 1
    start, terminal = np.eye(13)[1], np.arange(13) == 0
    plain = eligo.FiniteMDP(moves[:12, :2, :12], rewards[:12, :2], start[:12], terminal[:12])
    expected = plain.policy_iteration(gamma)
    values, policy = getattr(eligo.FiniteMDP(moves, rewards, start, terminal), method)(gamma)
    assert values[:12] == pytest.approx(expected.values, rel=1e-8, abs=1e-8)
    assert np.array_equal(policy[1:12, :2], expected.policy[1:])


@pytest.mark.parametrize("method", ["value_iteration", "policy_iteration"])
def test_a_lock_that_random_actions_practically_never_open_is_solved(method):
    moves = np.zeros((45, 2, 45))
    moves[:, 0, 0], moves[:, 1] = 1, np.eye(45, k=1)
    mdp = eligo.FiniteMDP(moves, -np.ones((45, 2)), np.eye(45)[0], np.arange(45) == 44)
    assert getattr(mdp, method)(1).values == pytest.approx(np.arange(-44, 1))


@pytest.mark.parametrize("states", [30, 700, 3001])
@pytest.mark.parametrize("penalty", [-1e12, -1e30])
@pytest.mark.parametrize("stays", [0, 0.99])
def test_doomed_states_change_no_value_of_the_others_at_any_size(states, penalty, stays):
    rng = np.random.default_rng(0)
    # Only the last fifth are costly. They lead anywhere, and only action 1 leads to them.
    safe = states * 4 // 5
    targets = rng.integers(states, size=(states, 2, 3))
    targets[:safe, 0] %= safe
    targets[:safe, :, 0], targets[:safe, 1, 1] = np.arange(safe)[:, None], states - 1
    chances = np.full(targets.shape, 1 / 3)
    chances[:safe] = stays, (1 - stays) / 2, (1 - stays) / 2
    rows = np.arange(2 * states).repeat(3)
    moves = sparse.csr_array((chances.ravel(), (rows, targets.ravel())), (2 * states, states))
    rewards = rng.random((states, 2))
    rewards[safe:] = penalty
    expected = np.zeros(safe)
    own = moves[: 2 * safe : 2, :safe]
    for _ in range(400):
        expected = rewards[:safe, 0] + 0.9 * own @ expected
    mdp = eligo.FiniteMDP(moves, rewards, np.eye(1, states)[0])
    values, policy = mdp.policy_iteration(0.9)
    assert policy[:safe, 0].all()
    assert values[:safe] == pytest.approx(expected, rel=1e-9)
    assert mdp.performance(policy, 0.9) == pytest.approx(expected[0], rel=1e-9)
