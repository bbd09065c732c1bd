"""Solves (I − M)·x = b for many sparse matrices M that have their entries in the same places."""

from __future__ import annotations

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph, linalg

from eligo._checks import Floats

Indices: TypeAlias = NDArray[np.intp]

# The factors of a larger model may fill in to a dense matrix, so it is solved by iteration.
_MOST_STATES_FACTORED = 3000
# Each round of the iteration gains 13 digits, and these cover all of float64's range.
_MOST_ROUNDS = 50
# A band is quicker than sparse factors while its half is at most so many times an average row.
_WIDEST_BAND = 32
TOO_SLOW = (
    "the policy practically never leaves some states, so rounding would swamp the answer: "
    "use a gamma below 1"
)


def matrix(entries: Floats, rows: Indices, columns: Indices, size: int) -> Any:
    """A square one with no zeros. Entries in the same place add up."""
    kept = entries != 0
    return sparse.csr_array((entries[kept], (rows[kept], columns[kept])), (size, size))


class Pattern:
    """The places of M's entries. If some order of the states brings them all near the diagonal,
    they are solved as a band, which needs no analysis of each matrix."""

    def __init__(self, rows: Indices, columns: Indices, size: int) -> None:
        self.rows, self.columns, self.size, self.banded = rows, columns, size, False
        if size > _MOST_STATES_FACTORED:
            return
        self.order, entries = np.arange(size), len(rows)
        if size > _WIDEST_BAND:
            graph = matrix(np.ones(entries), rows, columns, size)
            self.order, entries = csgraph.reverse_cuthill_mckee(graph).astype(np.intp), graph.nnz
        self.ranks = self.order.argsort()
        offsets = self.ranks[columns] - self.ranks[rows]
        self.width = int(abs(offsets).max(initial=0))
        self.banded = self.width <= _WIDEST_BAND * (1 + entries / size)
        # LAPACK's storage, of the transpose. That needs no pivoting if M is a chain's, so a state
        # that can earn nothing gets a value of exactly 0.
        self.cells = self.ranks[rows] * (3 * self.width + 1) + 2 * self.width + offsets

    def system(self, entries: Floats) -> Banded | Sparse:
        return Banded(self, entries) if self.banded else Sparse(self, entries)


class Banded:
    def __init__(self, pattern: Pattern, entries: Floats) -> None:
        self._pattern, width, height = pattern, pattern.width, 3 * pattern.width + 1
        band = np.bincount(pattern.cells, -entries, pattern.size * height).reshape(-1, height)
        band[:, 2 * width] += 1
        self._factors, self._pivots, singular = lapack.dgbtrf(band.T, width, width, overwrite_ab=1)
        if singular:
            raise ValueError(TOO_SLOW)

    def solve(self, b: Floats, transposed: bool = False) -> Floats:
        pattern, width = self._pattern, self._pattern.width
        x: Floats = lapack.dgbtrs(
            self._factors, width, width, b[pattern.order], self._pivots, not transposed
        )[0]
        return x[pattern.ranks]


class Sparse:
    def __init__(self, pattern: Pattern, entries: Floats) -> None:
        moves = matrix(entries, pattern.rows, pattern.columns, pattern.size)
        self._matrix = sparse.eye_array(pattern.size, format="csr") - moves

    @cached_property
    def _factors(self) -> Any:
        """Of the transpose, which for a chain needs no pivoting. That could mix a state's equation
        with one whose numbers are far larger."""
        try:
            return linalg.splu(self._matrix.T)
        except RuntimeError:
            raise ValueError(TOO_SLOW) from None

    def solve(self, b: Floats, transposed: bool = False) -> Floats:
        if len(b) > _MOST_STATES_FACTORED and "_factors" not in vars(self):
            x = _by_iteration(self._matrix.T if transposed else self._matrix, b)
            if x is not None:
                return x
            # Slow to converge means slow to mix: a chain or a grid, whose factors stay sparse.
        return np.asarray(self._factors.solve(b, "N" if transposed else "T"), np.float64)


def _by_iteration(matrix: Any, b: Floats) -> Floats | None:
    """None if it is slow to converge. One round is exact only beside the largest numbers, so
    further ones correct the rows that are still wrong beside their own."""
    x, wrong, sizes = np.zeros(len(b)), b, abs(matrix)
    least = abs(b[b != 0]).min(initial=np.inf)
    for _ in range(_MOST_ROUNDS):
        if not (scale := abs(wrong).max()):
            return x
        wrong = wrong / scale
        change = linalg.lgmres(matrix, wrong, rtol=1e-14, maxiter=12)[0]
        if not abs(matrix @ change - wrong).max() <= 1e-13 * max(1, abs(change).max()):
            break
        x += scale * change
        wrong = b - matrix @ x
        wrong[abs(wrong) <= 1e-12 * (sizes @ abs(x) + least)] = 0
    return None
