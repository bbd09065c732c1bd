"""Linear algebra on a Markov chain, whose matrix stays sparse."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph, linalg

from eligo._checks import Floats

Flags = NDArray[np.bool_]

# The factors of a larger model may fill in to a dense matrix, so it is solved by iteration.
_MOST_STATES_FACTORED = 3000
TOO_SLOW = (
    "the policy practically never leaves some states, so rounding would swamp the answer: "
    "use a gamma below 1"
)


def reached(moves: Any, sources: Flags) -> Flags:
    """The states that some path of `moves`, a sparse matrix with no zeros, reaches from sources."""
    if sources.all() or not sources.any():
        return sources
    distances = csgraph.dijkstra(
        moves, indices=np.flatnonzero(sources), unweighted=True, min_only=True
    )
    flags: Flags = np.isfinite(distances)
    return flags


class System:
    """Solves A·x = b, or the transposed system."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix

    @cached_property
    def _factors(self) -> Any:
        try:
            return linalg.splu(self._matrix.tocsc())
        except RuntimeError:
            raise ValueError(TOO_SLOW) from None

    def solve(self, b: Floats, transposed: bool = False) -> Floats:
        if len(b) > _MOST_STATES_FACTORED and "_factors" not in vars(self):
            matrix = self._matrix.T if transposed else self._matrix
            x: Floats = linalg.lgmres(matrix, b, rtol=1e-14, maxiter=12)[0]
            if np.abs(matrix @ x - b).max() <= 1e-13 * max(np.abs(b).max(), np.abs(x).max()):
                return x
            # Slow to converge means slow to mix: a chain or a grid, whose factors stay sparse.
        return np.asarray(self._factors.solve(b, "T" if transposed else "N"), np.float64)


def discounted(moves: Any, gamma: float) -> System:
    """I − γP"""
    return System(sparse.eye_array(moves.shape[0], format="csr") - gamma * moves)


def long_run(
    moves: Any, ends: Floats, start: Floats, rewards: Floats
) -> tuple[float, Floats, Floats]:
    """The reward per step, differential values and stationary distribution of a chain in which an
    end leads back to the start. One more state, which takes no time, stands for that return."""
    size = len(start)
    column, row = sparse.csr_array(ends[:, None]), sparse.csr_array(start[None])
    whole = sparse.block_array([[moves, column], [row, None]], format="csr")
    count, labels = csgraph.connected_components(whole, connection="strong")
    edges = whole.tocoo()
    leaky = np.unique(labels[edges.row[labels[edges.row] != labels[edges.col]]])
    if count - len(leaky) > 1:
        raise ValueError(
            "the policy can settle in several sets of states that it never leaves, so it has no "
            "single average reward"
        )
    # Its value is set at 0, and the reward per step takes that place among the unknowns.
    matrix = (sparse.eye_array(size + 1) - whole).tocsc()[:, :size]
    durations = sparse.csc_array(np.append(np.ones(size), 0)[:, None])
    system = System(sparse.hstack([matrix, durations], format="csr"))
    solution = system.solve(np.append(rewards, 0))
    shares = system.solve(np.append(np.zeros(size), 1), transposed=True)
    return float(solution[-1]), solution[:-1], shares[:-1]
