"""Returns and advantages, for arrays with any number of axes.

All scan along `axis`. `next_values[t]` is the value of the state that step t reached, before any
reset. A step with `terminated` set bootstraps from nothing; one with `truncated` set, or at the end
of the array, bootstraps from `next_values` and looks no further. `gamma` and `lam` may be arrays
that broadcast to the shape of `rewards`. The result is float32 if the rewards and values all are,
and otherwise float64.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eligo import _checks, _memory
from eligo._simd import core

Array = NDArray[np.floating[Any]]

# In the order of the core's `Return`.
_DISCOUNTED, _TD_ERROR, _N_STEP, _LAMBDA, _GAE = range(5)
_NAMES = ("rewards", "values", "next_values", "terminated", "truncated", "gamma", "lam")
# For each, the names that it cannot do without.
_NEEDS = ((0,), (0, 1, 2), (0, 2), (0, 2), (0, 1, 2))


def discounted_returns(
    rewards: ArrayLike,
    *,
    gamma: ArrayLike,
    terminated: ArrayLike | None = None,
    truncated: ArrayLike | None = None,
    next_values: ArrayLike | None = None,
    axis: int = 0,
) -> Array:
    """G_t = r_t + γ·G_{t+1}. Without `next_values`, nothing counts after a cut.

    >>> discounted_returns([1, 2, 4, 8], gamma=0.5, terminated=[0, 1, 0, 1])
    array([2., 2., 8., 8.])
    """
    call = (_DISCOUNTED, rewards, None, next_values, terminated, truncated, gamma, 1.0, 1, axis)
    return _scan_checked(*call) if (result := core.scan(*call, False)) is None else result


def td_errors(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    *,
    gamma: ArrayLike,
    terminated: ArrayLike | None = None,
) -> Array:
    """δ_t = r_t + γ·v(S_{t+1}) − v(S_t)

    >>> td_errors([1, 1], [0, 0], [10, 10], gamma=0.5, terminated=[False, True])
    array([6., 1.])
    """
    call = (_TD_ERROR, rewards, values, next_values, terminated, None, gamma, 1.0, 1, 0)
    return _scan_checked(*call) if (result := core.scan(*call, False)) is None else result


def n_step_returns(
    rewards: ArrayLike,
    next_values: ArrayLike,
    *,
    n: int,
    gamma: ArrayLike,
    terminated: ArrayLike | None = None,
    truncated: ArrayLike | None = None,
    axis: int = 0,
) -> Array:
    """The discounted rewards of up to `n` steps, and then the value of the state reached.

    >>> n_step_returns([1, 2, 4], [10, 20, 40], n=2, gamma=0.5)
    array([ 7., 14., 24.])
    """
    n = _checks.integer("n", n)
    call = (_N_STEP, rewards, None, next_values, terminated, truncated, gamma, 1.0, n, axis)
    return _scan_checked(*call) if (result := core.scan(*call, False)) is None else result


def lambda_returns(
    rewards: ArrayLike,
    next_values: ArrayLike,
    *,
    gamma: ArrayLike,
    lam: ArrayLike,
    terminated: ArrayLike | None = None,
    truncated: ArrayLike | None = None,
    axis: int = 0,
) -> Array:
    """G_t = r_t + γ·((1 − λ)·v(S_{t+1}) + λ·G_{t+1})

    >>> lambda_returns([1, 1], [2, 8], gamma=0.5, lam=0.5)
    array([2.75, 5.  ])
    """
    call = (_LAMBDA, rewards, None, next_values, terminated, truncated, gamma, lam, 1, axis)
    return _scan_checked(*call) if (result := core.scan(*call, False)) is None else result


def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    *,
    gamma: ArrayLike,
    lam: ArrayLike,
    terminated: ArrayLike | None = None,
    truncated: ArrayLike | None = None,
    axis: int = 0,
) -> Array:
    """The generalised advantage estimate, A_t = δ_t + γλ·A_{t+1}: the λ-return less v(S_t).

    >>> gae([1, 1], [1, 2], [2, 8], gamma=0.5, lam=0.5)
    array([1.75, 3.  ])
    """
    call = (_GAE, rewards, values, next_values, terminated, truncated, gamma, lam, 1, axis)
    return _scan_checked(*call) if (result := core.scan(*call, False)) is None else result


def _scan_checked(kind: int, *arguments: Any) -> Array:
    """For what the core declined: brings the arguments into form, or says what is wrong."""
    *given, n, axis = arguments
    arrays = {
        name: _readable(_checks.real_array(name, value))
        for i, (name, value) in enumerate(zip(_NAMES, given, strict=True))
        if value is not None or i in _NEEDS[kind] or name in ("gamma", "lam")
    }
    shape = arrays["rewards"].shape
    _memory.require(8 * arrays["rewards"].size, f"a result of shape {shape}")
    for name, array in arrays.items():
        if name in ("gamma", "lam"):
            _checks.within(name, array, 0, 1)
            if array.ndim > len(shape) or any(
                own not in (1, size)
                for own, size in zip(array.shape[::-1], shape[::-1], strict=False)
            ):
                raise ValueError(
                    f"{name} of shape {array.shape} must broadcast to rewards' {shape}"
                )
        elif array.shape != shape:
            raise ValueError(f"{name} must have the shape of rewards, {shape}, got {array.shape}")
        elif name in ("terminated", "truncated"):
            _checks.flags(name, array)
    axes = shape or (1,)
    axis = _checks.integer("axis", axis, -len(axes), len(axes) - 1)
    ready = [_spread(name, arrays.get(name), axes) for name in _NAMES]
    result = core.scan(kind, *ready, n, axis, True)
    if result is not None:
        return result if shape else result[0]
    if "next_values" in arrays and "terminated" in arrays:
        arrays["next_values"] = np.where(arrays["terminated"], 0, arrays["next_values"])
    for name in _NAMES[:3]:
        if name in arrays and not np.isfinite(arrays[name]).all():
            where = tuple(np.argwhere(~np.isfinite(arrays[name]))[0].tolist())
            raise ValueError(f"{name} must be finite, got {arrays[name][where]} at {list(where)}")
    raise ValueError("the result overflows: scale the rewards down, or give them as float64")


def _spread(name: str, array: NDArray[Any] | None, shape: tuple[int, ...]) -> object:
    if array is None or array.shape == shape:
        return array
    return (
        float(array)
        if name in ("gamma", "lam") and not array.ndim
        else np.broadcast_to(array, shape)
    )


def _readable(array: NDArray[Any]) -> NDArray[Any]:
    """In one of the dtypes that the core reads in place."""
    if array.dtype in (np.float32, np.float64, np.int64, np.int32, np.uint8, np.bool_):
        return array
    return array.astype(
        np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64
    )
