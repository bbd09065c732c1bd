import os
import tracemalloc

import eligo
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import returns as reference


@pytest.mark.parametrize(
    ("terminated", "truncated", "target"), [(False, True, 6), (True, False, 1), (True, True, 1)]
)
def test_a_time_limit_is_not_terminal(terminated, truncated, target):
    flags = {"gamma": 0.5, "terminated": [terminated], "truncated": [truncated]}
    assert eligo.discounted_returns([1], next_values=[10], **flags) == [target]
    assert eligo.n_step_returns([1], [10], n=3, **flags) == [target]
    assert eligo.lambda_returns([1], [10], lam=0.3, **flags) == [target]
    assert eligo.gae([1], [0], [10], lam=0.3, **flags) == [target]


def test_advantages_do_not_leak_across_a_truncation():
    values, next_values = [2, 2, 50, 50], [2, 4, 50, 50]
    advantages = eligo.gae([0] * 4, values, next_values, gamma=0.5, lam=1, truncated=[0, 1, 0, 0])
    assert list(advantages) == [-1, 0, -37.5, -25]


def test_the_cases_with_known_answers():
    returns = eligo.discounted_returns([1, 2, 4, 8], gamma=0.5, terminated=[0, 1, 0, 1])
    assert list(returns) == [2, 2, 8, 8]
    assert list(eligo.gae([1, 1], [1, 2], [2, 8], gamma=0.5, lam=0.5)) == [1.75, 3]
    assert list(eligo.discounted_returns(np.ones(3, np.int64), gamma=0.5)) == [1.75, 1.5, 1]
    flags = {"truncated": [0, 0, 1, 0], "terminated": [0, 0, 0, 1]}
    returns = eligo.n_step_returns([1, 2, 4, 100], [10, 20, 40, 0], n=2, gamma=0.5, **flags)
    assert list(returns) == [7, 14, 24, 100]


def steps(shape, seed=0, dtype=np.float64, ends=0.1):
    rng = np.random.default_rng(seed)
    return *rng.normal(size=(3, *shape)).astype(dtype), *(rng.random((2, *shape)) < ends)


def everything(
    rewards, values, next_values, terminated, truncated, gamma=0.9, lam=0.8, n=4, axis=0
):
    flags = {"gamma": gamma, "terminated": terminated, "truncated": truncated, "axis": axis}
    return [
        eligo.discounted_returns(rewards, **flags),
        eligo.discounted_returns(rewards, next_values=next_values, **flags),
        eligo.td_errors(rewards, values, next_values, gamma=gamma, terminated=terminated),
        eligo.n_step_returns(rewards, next_values, n=n, **flags),
        eligo.lambda_returns(rewards, next_values, lam=lam, **flags),
        eligo.gae(rewards, values, next_values, lam=lam, **flags),
    ]


@settings(max_examples=120)
@given(
    length=st.integers(1, 20),
    others=st.sampled_from([(), (1,), (2,), (3,), (5,), (8,), (13,), (17,), (2, 3), (3, 1, 6)]),
    axis=st.integers(0, 3),
    n=st.integers(1, 22),
    dtype=st.sampled_from([np.float32, np.float64]),
    ends=st.sampled_from([0, 0.1, 0.6]),
    arrays=st.booleans(),
    seed=st.integers(0, 999),
)
def test_returns_are_the_sums_of_their_definitions(
    length, others, axis, n, dtype, ends, arrays, seed
):
    shape = (length, *others)
    r, v, next_v, *flags = steps(shape, seed, dtype, ends)
    gamma, lam = np.random.default_rng(seed).random((2, *shape) if arrays else 2)
    g, l = np.broadcast_to(gamma, shape), np.broadcast_to(lam, shape)  # noqa: E741
    expected = [
        reference.n_step(r, 0 * r, length, g, *flags),
        reference.n_step(r, next_v, length, g, *flags),
        reference.n_step(r, next_v, 1, g, *flags) - v,
        reference.n_step(r, next_v, n, g, *flags),
        reference.lambda_return(r, next_v, g, l, *flags),
        reference.gae(r, v, next_v, g, l, *flags),
    ]
    axis %= len(shape)
    moved = [
        np.moveaxis(a, 0, axis) if np.ndim(a) else a for a in (r, v, next_v, *flags, gamma, lam)
    ]
    for ours, theirs in zip(everything(*moved, n, axis - len(shape)), expected, strict=True):
        assert ours.dtype == dtype
        tolerance = 1e-5 if dtype == np.float32 else 1e-12
        assert np.allclose(np.moveaxis(ours, axis, 0), theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("n", [1, 7, 40, 10**9])
@pytest.mark.parametrize("shape", [(5003,), (1501, 3), (300, 21), (70, 1030), (45, 2500)])
def test_long_and_wide_arrays(shape, n):
    r, v, next_v, terminated, truncated = steps(shape, ends=0.01)
    cut, ahead = terminated | truncated, np.where(terminated, 0, 0.9 * next_v)
    cut[-1] = True
    advantages, n_step = r + ahead - v, r + ahead
    for t in reversed(range(len(r) - 1)):
        advantages[t] += np.where(cut[t], 0, 0.9 * 0.8 * advantages[t + 1])
    for _ in range(min(n, len(r)) - 1):
        n_step = r + np.where(cut, ahead, 0.9 * np.roll(n_step, -1, axis=0))
    ours = everything(r, v, next_v, terminated, truncated, n=n)
    assert np.allclose(ours[3], n_step, rtol=0, atol=1e-12)
    assert np.allclose(ours[5], advantages, rtol=0, atol=1e-12)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(
    "view",
    [np.transpose, np.flip, lambda a: a[1::2, :, 3:], lambda a: np.broadcast_to(a[:1], a.shape)],
)
def test_strides_change_no_bits(view, axis):
    views = [view(array) for array in steps((50, 3, 41), dtype=np.float32)]
    copies = [array.copy() for array in views]
    for a, b in zip(everything(*views, axis=axis), everything(*copies, axis=axis), strict=True):
        assert np.array_equal(a, b)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
@pytest.mark.parametrize("axis", [0, 1])
def test_threads_change_no_bits(axis):
    arrays, cores = steps((700, 1001), dtype=np.float32), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        alone = everything(*arrays, axis=axis)
    finally:
        os.sched_setaffinity(0, cores)
    assert all(map(np.array_equal, alone, everything(*arrays, axis=axis)))


class Tensor:
    """Like a tensor of PyTorch or JAX, it offers its memory through `__array__`."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def test_nothing_is_allocated_but_the_result():
    r, v, next_v, terminated, _ = steps((2000, 500), dtype=np.float32)
    done, gamma = terminated.astype(np.float32), np.full(2000, 0.9)
    tracemalloc.start()
    result = eligo.gae(Tensor(r.T), Tensor(v.T), next_v.T, gamma=gamma, lam=1, terminated=done.T)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * result.nbytes


def test_empty_arrays_and_single_numbers():
    assert eligo.discounted_returns(np.zeros((0, 3)), gamma=1).shape == (0, 3)
    assert eligo.td_errors(1, 2, 10, gamma=0.5) == 4


def test_the_value_after_a_termination_is_never_used():
    assert eligo.gae([1], [0], [np.nan], gamma=1, lam=1, terminated=[True]) == [1]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (
            {"values": np.zeros((8, 1))},
            r"values must have the shape of rewards, \(8,\), got \(8, 1\)",
        ),
        ({"values": None}, "values must be real numbers"),
        ({"next_values": None}, "next_values must be real numbers"),
        ({"rewards": np.array([0, 0, np.nan, 0] * 2)}, r"rewards must be finite, got nan at \[2\]"),
        ({"rewards": np.full(8, 1e308)}, "overflows"),
        ({"rewards": np.zeros(8, complex)}, "rewards must be real"),
        ({"gamma": 1.01}, "gamma must be between 0 and 1"),
        ({"lam": np.nan}, "lam must be between 0 and 1"),
        ({"lam": np.ones((8, 1))}, "lam of shape"),
        ({"terminated": np.full(8, 0.5)}, "terminated must be True or False"),
        ({"truncated": np.zeros(7, bool)}, "truncated must have the shape"),
        ({"axis": 1}, "axis"),
    ],
)
def test_a_wrong_argument_is_named(wrong, message):
    sound = dict.fromkeys(["rewards", "values", "next_values"], np.zeros(8))
    with pytest.raises((ValueError, TypeError), match=message):
        eligo.gae(**{**sound, "gamma": 1.0, "lam": 1.0, **wrong})
