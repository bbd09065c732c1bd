import eligo
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import features as reference

SCALED = {
    "fourier": lambda n, **bounds: eligo.Fourier(n, **bounds),
    "polynomial": lambda n, **bounds: eligo.Polynomial(n, **bounds),
    "rbf": lambda n, **bounds: eligo.RBF(n, **bounds),
    "aggregate": lambda n, **bounds: eligo.Aggregate(n, **bounds),
}


def features_of(basis, space, obs, dtype="float64"):
    return eligo.ValueFunction(space, basis, dtype=dtype).features(obs)


@settings(max_examples=100)
@given(
    name=st.sampled_from([*SCALED, "tiles"]),
    inputs=st.integers(1, 5),
    size=st.integers(1, 5),
    tilings=st.integers(1, 20),
    declared=st.booleans(),
    dtype=st.sampled_from(["float32", "float64"]),
    seed=st.integers(0, 99),
)
def test_each_basis_is_its_formula(name, inputs, size, tilings, declared, dtype, seed):
    rng = np.random.default_rng(seed)
    low, high = rng.uniform(-3, 0, inputs), rng.uniform(1, 5, inputs)
    space = Box(low, high, dtype=np.float64) if declared else Box(-np.inf, np.inf, (inputs,))
    bounds = {} if declared else {"low": low, "high": high}
    if name == "tiles":
        basis, x = eligo.Tiles(tilings, size, **bounds), reference.tiles(tilings, size, low, high)
    else:
        basis, x = SCALED[name](size, **bounds), getattr(reference, name)(size, low, high)
    obs = rng.uniform(-4, 6, (19, inputs))
    ours = features_of(basis, space, obs, dtype)
    assert np.allclose(
        ours, [x(o) for o in obs], rtol=0, atol=2e-5 if dtype == "float32" else 1e-13
    )


def test_bins_may_differ_by_input():
    space, obs = Box(0, 1, (2,)), np.random.default_rng(0).random((9, 2))
    for basis, x in ((eligo.RBF, reference.rbf), (eligo.Aggregate, reference.aggregate)):
        expected = [x((7, 3), [0, 0], [1, 1])(o) for o in obs]
        assert np.allclose(features_of(basis((7, 3)), space, obs), expected)


@pytest.mark.parametrize(("states", "groups"), [(1000, 10), (6, 3), (7, 7)])
def test_aggregation_makes_equal_groups_of_discrete_states(states, groups):
    x = features_of(eligo.Aggregate(groups), Discrete(states, start=5), np.arange(states) + 5)
    assert np.array_equal(x, np.repeat(np.eye(groups), states // groups, axis=0))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_input_on_the_edge_of_a_cell_is_inside_it(dtype):
    for n in range(1, 70):
        space, states = Box(0, n, (1,)), np.arange(n)[:, None]
        for basis in (eligo.Aggregate(n), eligo.Tiles(1, n)):
            assert list(features_of(basis, space, states, dtype).argmax(axis=1)) == list(range(n))


def test_the_top_of_the_finest_tiles_stays_in_its_own_tiling():
    x = features_of(eligo.Tiles(16, 2**16, max_size=2**21), Box(0, 1, (1,)), [1.0], "float32")
    assert list(x.reshape(16, -1).sum(axis=1)) == [1] * 16
    with pytest.raises(ValueError, match="tilings × bins"):
        eligo.Tiles(256, 2**16)


def test_identity_and_per_action_give_the_observation_back():
    space = Box(-9, 9, (3, 19), np.float64)
    obs = np.random.default_rng(0).normal(size=(2, 5, 3, 19))
    x = features_of(eligo.Identity(), space, obs)
    assert np.array_equal(x, np.concatenate([obs.reshape(2, 5, 57), np.ones((2, 5, 1))], axis=-1))
    policy = eligo.SoftmaxPolicy(space, Discrete(3), eligo.PerAction(), dtype="float64")
    assert np.array_equal(policy.features(obs), obs)


def test_tiles_stay_bounded_with_many_inputs_and_still_tell_states_apart():
    value = eligo.ValueFunction(Box(0, 1, (40,)), eligo.Tiles(8, 4))
    assert value.weights.size <= 2**20
    obs = np.random.default_rng(0).random((200, 40))
    targets = np.arange(200.0)
    value.weights = value.gradient(obs, targets) / 8
    assert np.median(np.abs(value(obs) - targets)) < 1e-3
    assert np.median(np.abs(value(obs + 1e-4) - targets)) < 1e-3


def test_tilings_over_some_inputs_cover_all_of_them_equally():
    basis, space = eligo.Tiles(10, 1, inputs=3), Box(0, 1, (15,))
    x = features_of(basis, space, np.vstack([np.zeros(15), np.eye(15)]))
    assert x.shape == (16, 10 * 2**3)
    assert list(np.abs(x[1:] - x[0]).sum(axis=1)) == [2 * 2] * 15


def test_an_unbounded_space_needs_bounds():
    with pytest.raises(ValueError, match="need low= and high="):
        eligo.ValueFunction(Box(-3.4e38, 3.4e38, (2,)), eligo.Fourier(2))


def test_an_input_with_no_range_is_ignored():
    basis = eligo.Tiles(4, 4, low=[0, 1], high=[1, 1])
    x = features_of(basis, Box(-9, 9, (2,)), [[0.3, 1], [0.3, 5], [0.6, 1]])
    assert np.array_equal(x[0], x[1])
    assert not np.array_equal(x[0], x[2])
