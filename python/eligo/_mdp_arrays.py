"""Reads the arrays that define a finite model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from eligo import _checks
from eligo._checks import Floats
from eligo._finite import Outcomes

_TOLERANCE = 1e-6


def outcomes(
    transitions: Any, rewards: Any, start: ArrayLike, terminal: ArrayLike | None
) -> tuple[Outcomes, NDArray[np.bool_]]:
    """The model's outcomes, and its terminal states. Those lead nowhere, and pay nothing."""
    moves = _by_state_and_action("transitions", transitions)
    pairs, states = moves.shape
    actions = pairs // states
    ends = np.zeros(states, bool) if terminal is None else _checks.real_array("terminal", terminal)
    first = _checks.reals("start", start, 0)
    for name, array in (("start", first), ("terminal", ends)):
        if array.shape != (states,):
            raise ValueError(
                f"{name} must have shape ({states},), like the states, got {array.shape}"
            )
    ends = _checks.flags("terminal", ends).astype(bool)
    if abs(first.sum() - 1) > _TOLERANCE:
        raise ValueError(f"start must sum to 1, got {first.sum():.9g}")
    if first[ends].any():
        raise ValueError(f"start must not be a terminal state, got state {np.argmax(first * ends)}")

    idle, (cells, chances) = ends.repeat(actions), _entries(moves)
    if ends.any():
        kept, loops = ~idle[cells // states], np.flatnonzero(idle)
        cells = np.concatenate([cells[kept], loops * states + loops // actions])
        order = cells.argsort(kind="stable")
        cells, chances = cells[order], np.append(chances[kept], np.ones(len(loops)))[order]
    _checks.within("transitions", chances, 0, 1 + _TOLERANCE)
    rows, reached = np.divmod(cells, states)
    starts, sums = rows.searchsorted(np.arange(pairs + 1)), np.zeros(pairs)
    filled = starts[1:] > starts[:-1]
    sums[filled] = np.add.reduceat(chances, starts[:-1][filled])
    if abs(sums[worst := int(np.argmax(abs(sums - 1)))] - 1) > _TOLERANCE:
        raise ValueError(
            f"each row of transitions must sum to 1, but that of state {worst // actions} and "
            f"action {worst % actions} sums to {sums[worst]:.9g}"
        )
    paid = np.where(idle[rows], 0, _rewards(rewards, states, actions, rows, reached))
    _checks.within("rewards", paid, -1e30, 1e30)
    probabilities = chances / sums[rows]
    return Outcomes(
        actions, starts, probabilities, reached, paid, ends[reached], first / first.sum()
    ), ends


def _is_sparse(value: object) -> bool:
    each_action = (
        isinstance(value, Sequence) and len(value) > 0 and all(map(sparse.issparse, value))
    )
    return bool(each_action or sparse.issparse(value))


def _by_state_and_action(name: str, given: Any) -> Any:
    """As [S·A, S], sparse if it was."""
    if not _is_sparse(given):
        given = _checks.real_array(name, given)
    elif isinstance(given, Sequence):
        if len({matrix.shape for matrix in given}) > 1 or given[0].shape[0] != given[0].shape[-1]:
            raise ValueError(
                f"{name} must be an [S, S] matrix per action, got {[m.shape for m in given]}"
            )
        given = sparse.hstack(given).tocoo().reshape((-1, given[0].shape[1]))
    shape = given.shape
    cube = len(shape) == 3 and shape[0] == shape[2]
    stacked = len(shape) == 2 and sparse.issparse(given) and shape[1] and shape[0] % shape[1] == 0
    if 0 in shape or not (cube or stacked):
        raise ValueError(f"{name} must be [S, A, S], or a sparse [S·A, S], got shape {shape}")
    given = given.reshape((-1, shape[-1]))
    if not sparse.issparse(given):
        return given
    given = sparse.csr_array(given)
    _checks.real_array(name, given.data)
    return given.astype(np.float64, copy=False)


def _entries(matrix: Any) -> tuple[NDArray[np.intp], Floats]:
    """The flat index of each entry that is not 0, in order, and its value."""
    if not sparse.issparse(matrix):
        cells = np.flatnonzero(matrix != 0)
        return cells, matrix.take(cells).astype(np.float64)
    matrix = matrix.copy()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    firsts = matrix.shape[1] * np.arange(matrix.shape[0])
    return firsts.repeat(np.diff(matrix.indptr)) + matrix.indices, matrix.data


def _rewards(
    given: Any, states: int, actions: int, rows: NDArray[Any], reached: NDArray[Any]
) -> Floats:
    array: Any = given if _is_sparse(given) else _checks.real_array("rewards", given)
    if not isinstance(array, Sequence) and array.shape == (states, actions):
        flat = array.toarray() if sparse.issparse(array) else array
        return np.asarray(flat.ravel()[rows], np.float64)
    if _is_sparse(array) or array.shape == (states, actions, states):
        matrix = _by_state_and_action("rewards", array)
        if matrix.shape == (states * actions, states):
            return np.asarray(matrix[rows, reached], np.float64)
    raise ValueError(
        f"rewards must have shape {states, actions} or {states, actions, states}, "
        f"got {np.shape(array)}"
    )
