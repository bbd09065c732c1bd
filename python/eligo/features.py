"""Features: how an observation becomes the vector x that the weights multiply."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eligo import _checks, _memory, _ranges
from eligo._checks import Floats
from eligo._ranges import Ranges
from eligo._simd import core
from eligo._spaces import Observations

MOST_FEATURES = 2**31 - 1


@dataclass(frozen=True)
class _Setting:
    """What a basis is built for."""

    kernels: core.Kernels
    observations: Observations
    origin: Floats
    ranges: Ranges | None

    def scaler(self) -> Floats:
        assert self.ranges is not None
        return self.ranges.for_core(self.origin)


@dataclass(frozen=True, repr=False, eq=False)
class Features(ABC):
    """The base of all features. They are descriptions: one object can serve many learners."""

    def __repr__(self) -> str:
        positional, keywords = self._arguments()
        parts = [*map(_show, positional), *(f"{k}={_show(v)}" for k, v in keywords.items())]
        return f"{type(self).__name__}({', '.join(parts)})"

    def _arguments(self) -> tuple[list[object], dict[str, object]]:
        """What makes these features, less the keywords that have their defaults."""
        given = [(f, getattr(self, f.name)) for f in fields(self)]
        return [value for f, value in given if not f.kw_only], {
            f.name: value
            for f, value in given
            if f.kw_only and not np.array_equal(value, f.default)  # type: ignore[arg-type]
        }

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(getattr(self, f.name), getattr(other, f.name)) for f in fields(self)
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def _set(self, **checked: object) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @abstractmethod
    def _size(self, observations: Observations) -> int:
        """The number of features. It raises if the basis does not suit the observations."""

    @abstractmethod
    def _build(self, setting: _Setting) -> core.Basis: ...

    def _actions(self, observations: Observations) -> int:
        """For x(s, a), the number of actions that it is for. For x(s), 0."""
        return 0

    def _shape(self, observations: Observations, outputs: int) -> tuple[int, ...]:
        """That of the weights for so many outputs, if each has a row."""
        size = self._size(observations)
        return (size,) if self._actions(observations) else (outputs, size)

    def _reach(self, observations: Observations) -> Floats | None:
        """For features in the user's units, the size that each can have, or 0 if it is unknown."""
        return None

    def _declared_ranges(self, observations: Observations) -> Ranges:
        """The ranges of the inputs where no learner finds them."""
        return _ranges.declared(observations)

    def _states(self, observations: Observations) -> int:
        if not observations.states:
            raise ValueError(
                f"features={self!r} needs a Discrete observation space, got "
                f"{observations.space!r}; for a Box, use Tiles, Fourier or Identity"
            )
        return observations.states


def _show(value: object) -> str:
    if isinstance(value, np.ndarray):
        return str(value.tolist()) if value.ndim < 2 and value.size <= 8 else f"<{value.shape}>"
    return repr(value)


@dataclass(frozen=True, repr=False, eq=False)
class Constant(Features):
    """A single feature, always 1: the observation is ignored."""

    def _size(self, observations: Observations) -> int:
        return 1

    def _build(self, setting: _Setting) -> core.Basis:
        return setting.kernels.identity(np.empty(0))


@dataclass(frozen=True, repr=False, eq=False)
class Identity(Features):
    """The observation as Gymnasium flattens it, and then a 1 for the bias.

    A `Discrete` observation stays one number; as a part of another, it is a 1 among zeros.
    """

    def _size(self, observations: Observations) -> int:
        return 2 if observations.states else int(np.maximum(observations.categories, 1).sum()) + 1

    def _reach(self, observations: Observations) -> Floats:
        reach, counts = _ranges.reach(observations), observations.categories
        if not observations.states:
            reach = np.where(counts, 1, reach).repeat(np.maximum(counts, 1))
        return np.append(reach, 1)

    def _build(self, setting: _Setting) -> core.Basis:
        origin, observations = setting.origin, setting.observations
        if observations.states or not observations.categories.any():
            return setting.kernels.identity(origin)
        inputs = np.stack([-origin, np.ones_like(origin), np.zeros_like(origin)], axis=1)
        return setting.kernels.flattened(inputs, observations.categories, (), False)


@dataclass(frozen=True, repr=False, eq=False)
class OneHot(Features):
    """One feature for each state of a discrete observation: the tabular case.

    Where it has several parts, a state is a value of each, with the last varying fastest.
    """

    def _size(self, observations: Observations) -> int:
        return (
            _product(observations.counts) if observations.discrete else self._states(observations)
        )

    def _build(self, setting: _Setting) -> core.Basis:
        observations = setting.observations
        if observations.states:
            return setting.kernels.one_hot(observations.states)
        cells = _cells_of_states(observations).for_core(setting.origin)
        return setting.kernels.aggregate(
            observations.counts.tolist(), self._size(observations), cells
        )


def _cells_of_states(observations: Observations) -> Ranges:
    """Ranges in which cells hold equally many values of discrete inputs."""
    soft = np.zeros(observations.size, bool)
    return Ranges(observations.low - 0.5, observations.high + 0.5, soft)


@dataclass(frozen=True, repr=False, eq=False)
class Table(Features):
    """Your own features for a `Discrete` observation.

    `x` is `[states, D]` for x(s), or `[states, actions, D]` for x(s, a), whose `D` weights the
    actions share.

    >>> Table([[1, 0], [1, 0], [0, 1], [0, 0]])
    Table(<(4, 2)>)
    """

    x: ArrayLike

    def __post_init__(self) -> None:
        x = _checks.reals("x", self.x, -1e18, 1e18)
        if x.ndim not in (2, 3) or x.size == 0:
            raise ValueError(f"x must be [states, D] or [states, actions, D], got shape {x.shape}")
        x.flags.writeable = False
        self._set(x=x)

    def _size(self, observations: Observations) -> int:
        shape = np.shape(self.x)
        if shape[0] != self._states(observations):
            raise ValueError(
                f"Table's x must have a row for each of the {observations.states} states, "
                f"got shape {shape}"
            )
        return int(shape[-1])

    def _actions(self, observations: Observations) -> int:
        return np.shape(self.x)[1] if np.ndim(self.x) == 3 else 0

    def _reach(self, observations: Observations) -> Floats:
        reach: Floats = np.abs(self.x).reshape(-1, self._size(observations)).max(axis=0)
        return reach

    def _build(self, setting: _Setting) -> core.Basis:
        return setting.kernels.table(np.asarray(self.x))


@dataclass(frozen=True, repr=False, eq=False)
class PerAction(Features):
    """For an observation that is an `[actions, D]` matrix: x(s, a) is its row a."""

    def _size(self, observations: Observations) -> int:
        if len(observations.shape) != 2:
            raise ValueError(
                "features=PerAction() needs observations of shape [actions, D], "
                f"got {observations.space!r}"
            )
        return observations.shape[1]

    def _actions(self, observations: Observations) -> int:
        return observations.shape[0]

    def _reach(self, observations: Observations) -> Floats:
        reach: Floats = _ranges.reach(observations).reshape(observations.shape).max(axis=0)
        return reach

    def _build(self, setting: _Setting) -> core.Basis:
        return setting.kernels.per_action(setting.origin.reshape(setting.observations.shape))


@dataclass(frozen=True, repr=False, eq=False)
class _Scaled(Features):
    """Features of the inputs scaled to [0, 1]."""

    _: KW_ONLY
    low: ArrayLike | None = None
    high: ArrayLike | None = None

    def __post_init__(self) -> None:
        if (self.low is None) != (self.high is None):
            raise ValueError(
                f"low and high must be given together, got low={self.low}, high={self.high}"
            )
        if self.low is not None:
            self._set(low=_checks.reals("low", self.low), high=_checks.reals("high", self.high))

    def _given_ranges(self, observations: Observations) -> Ranges | None:
        if self.low is None:
            return _ranges.declared(observations) if observations.discrete else None
        low, high = (
            _per_input("low", self.low, observations),
            _per_input("high", self.high, observations),
        )
        if (low > high).any():
            raise ValueError(f"low must not be above high, got low={self.low}, high={self.high}")
        return Ranges(low, high, np.zeros(observations.size, bool))


def _per_input(name: str, value: ArrayLike | None, observations: Observations) -> Floats:
    array = np.asarray(value, np.float64)
    if array.shape not in ((), observations.shape, (observations.size,)):
        raise ValueError(
            f"{name} must be one number or one for each of the {observations.size} inputs, "
            f"got shape {array.shape}"
        )
    return np.broadcast_to(array.ravel(), observations.size)


def _bins(bins: ArrayLike) -> int | tuple[int, ...]:
    array = _checks.any_array("bins", bins)
    counts = tuple(_checks.integer("bins", b, 1, 2**16) for b in array.ravel().tolist())
    if not counts:
        raise ValueError(f"bins must be one number or one for each input, got {_checks.show(bins)}")
    return counts if array.ndim else counts[0]


def _product(counts: NDArray[Any]) -> int:
    """Their product, or some number far past every limit."""
    return math.prod(int(count) for count in counts[counts > 1][:128])


def _strides(sides: Floats) -> NDArray[np.uint64]:
    """Along the first axis, for grids with these sides in C order."""
    strides: NDArray[np.uint64] = (np.cumprod(sides[::-1], axis=0)[::-1] / sides).astype(np.uint64)
    return strides


@dataclass(frozen=True, repr=False, eq=False)
class Fourier(_Scaled):
    """cos(π c·s) for each c in {0, ..., order}^inputs, with the last input varying fastest.

    There are `(order + 1) ** inputs` features. The inputs s are scaled to [0, 1] from `low` and
    `high`, and clipped; without those, a learner finds their ranges.

    >>> Fourier(3, low=[-1.2, -0.07], high=[0.6, 0.07])
    Fourier(3, low=[-1.2, -0.07], high=[0.6, 0.07])
    """

    order: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(order=_checks.integer("order", self.order, 0, 2**16))

    def _size(self, observations: Observations) -> int:
        return _product(np.full(observations.size, self.order + 1.0))

    def _build(self, setting: _Setting) -> core.Basis:
        return setting.kernels.fourier(self.order, setting.scaler())


@dataclass(frozen=True, repr=False, eq=False)
class Polynomial(_Scaled):
    """Π s_i^c_i for each c in {0, ..., degree}^inputs. The rest is as for `Fourier`."""

    degree: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(degree=_checks.integer("degree", self.degree, 0, 2**16))

    def _size(self, observations: Observations) -> int:
        return _product(np.full(observations.size, self.degree + 1.0))

    def _build(self, setting: _Setting) -> core.Basis:
        counts = [self.degree + 1] * setting.observations.size
        return setting.kernels.polynomial(counts, setting.scaler())


@dataclass(frozen=True, repr=False, eq=False)
class _Grid(_Scaled):
    """One feature for each cell of a grid, with the last input varying fastest."""

    bins: ArrayLike

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(bins=_bins(self.bins))

    def _size(self, observations: Observations) -> int:
        return _product(_per_input("bins", self.bins, observations))

    def _counts(self, observations: Observations) -> list[int]:
        return [int(count) for count in _per_input("bins", self.bins, observations)]

    def _given_ranges(self, observations: Observations) -> Ranges | None:
        if self.low is None and observations.discrete:
            return _cells_of_states(observations)
        return super()._given_ranges(observations)


@dataclass(frozen=True, repr=False, eq=False)
class Aggregate(_Grid):
    """State aggregation: 1 for the cell of a grid that the observation is in.

    `bins` is the number of cells across each input, or one number per input. `low` and `high` are
    as for `Fourier`.
    """

    def _build(self, setting: _Setting) -> core.Basis:
        size = self._size(setting.observations)
        return setting.kernels.aggregate(self._counts(setting.observations), size, setting.scaler())


@dataclass(frozen=True, repr=False, eq=False)
class RBF(_Grid):
    """A Gaussian of height 1 at the middle of each cell of `Aggregate(bins)`, with σ one cell."""

    def _build(self, setting: _Setting) -> core.Basis:
        return setting.kernels.rbf(self._counts(setting.observations), setting.scaler())


@dataclass(frozen=True, repr=False, eq=False)
class Tiles(_Scaled):
    """Tile coding: `tilings` grids, each with `bins` tiles across every input and one active tile.

    `bins` is one number or one per input. Tiling k is shifted along input i by
    (2i + 1)·k / tilings of a tile, so it has `bins + 1` tiles along each. `low` and `high` are as
    for `Fourier`.

    With `inputs=n`, each tiling covers only n of the inputs, a different choice for each. If there
    would be more than `max_size` features, each tiling's tiles are hashed into its share of them.

    >>> Tiles(8, 8)
    Tiles(8, 8)
    """

    tilings: int
    bins: ArrayLike
    _: KW_ONLY
    inputs: int | None = None
    max_size: int = 2**20

    def __post_init__(self) -> None:
        super().__post_init__()
        tilings = _checks.integer("tilings", self.tilings, 1, 2**16)
        self._set(
            tilings=tilings,
            bins=_bins(self.bins),
            inputs=_checks.optional_integer("inputs", self.inputs),
            max_size=_checks.integer("max_size", self.max_size, 2 * tilings, MOST_FEATURES),
        )

        # Beyond this, float32 could not tell the tilings apart.
        if tilings * np.max(self.bins) > 2**20:
            raise ValueError(f"tilings × bins must be at most 2**20, got {tilings} × {self.bins!r}")

    def _tiles_each(self, observations: Observations) -> tuple[int, bool]:
        """The features of one tiling, and whether its tiles are hashed into them."""
        sides = np.sort(_per_input("bins", self.bins, observations) + 1)[::-1][: self.inputs]
        tiles = _product(sides)
        share = self.max_size // self.tilings
        return (tiles, False) if tiles <= share else (1 << (share.bit_length() - 1), True)

    def _size(self, observations: Observations) -> int:
        return self.tilings * self._tiles_each(observations)[0]

    def _covered(self, inputs: int) -> Floats:
        """[inputs, tilings]: 1 where a tiling covers an input. All are covered equally often."""
        if self.inputs is None or self.inputs >= inputs:
            return np.ones((inputs, self.tilings))
        covered = np.zeros((inputs, self.tilings))
        for k, ties in enumerate(_scrambled(self.tilings, inputs)):
            covered[np.lexsort((ties, covered.sum(axis=1)))[: self.inputs], k] = 1
        return covered

    def _build(self, setting: _Setting) -> core.Basis:
        inputs = setting.observations.size
        _memory.require(64 * inputs * self.tilings, f"{self!r} on {inputs:,} inputs")
        tiles_each, hashed = self._tiles_each(setting.observations)
        bins = _per_input("bins", self.bins, setting.observations)
        covered = self._covered(inputs)
        offsets = np.outer(2 * np.arange(inputs) + 1, np.arange(self.tilings)) % self.tilings
        if hashed:
            strides = _scrambled(inputs, self.tilings) >> np.uint64(32) | np.uint64(1)
        else:
            strides = _strides(1 + bins[:, None] * covered)
        strides[covered == 0] = 0
        hash_bits = tiles_each.bit_length() - 1 if hashed else 0
        return setting.kernels.tiles(
            tiles_each, bins, offsets / self.tilings, strides, hash_bits, setting.scaler()
        )


def _scrambled(rows: int, columns: int) -> NDArray[np.uint64]:
    """Random-looking words that are the same in every version of NumPy."""
    return np.random.PCG64(0).random_raw((rows, columns))


def default_features(observations: Observations) -> Features:
    """A choice that follows from the observation space alone."""
    if observations.states or (observations.discrete and _product(observations.counts) <= 4096):
        return OneHot()
    inputs = observations.size
    if inputs <= 6:
        return Tiles(16, {1: 8, 2: 8, 3: 6, 4: 4, 5: 3, 6: 3}[inputs])
    if inputs <= 512:
        return Tiles(16 * math.ceil(inputs / 8), 4, inputs=4)
    return Identity()
