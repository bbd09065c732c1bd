"""The one description of an object that copies, pickles, files and `agent[k]` are all made from."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

State: TypeAlias = dict[str, Any]


class Stateful(ABC):
    """A deep copy whose memo has a "run" is narrowed to that run, in all that it holds."""

    @abstractmethod
    def _state_of(self, run: int | None) -> State:
        """All that makes it again or, if it has runs and `run` is given, that one alone."""

    @abstractmethod
    def __setstate__(self, state: State) -> None:
        """The state may come from a file, so all that the core relies on must be checked."""

    def __getstate__(self) -> State:
        return self._state_of(None)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self._state_of(memo.get("run")), memo))
        return twin


def of_run(value: Any, run: int) -> Any:
    """A deep copy of one run of it."""
    memo: dict[Any, Any] = {"run": run}
    return copy.deepcopy(value, memo)


def chosen(runs: int | None, run: int | None) -> tuple[int | None, slice]:
    """The `runs` of a copy, and which of the original's those are."""
    return (runs, slice(0, runs or 1)) if run is None or not runs else (None, slice(run, run + 1))


def array(state: Mapping[str, Any], name: str, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    """An array of a state, which must have this type and shape. A size of −1 stands for any."""
    value = state[name]
    require(isinstance(value, np.ndarray) and value.dtype == dtype, name)
    require(len(shape) == value.ndim, name)
    require(all(size in (-1, own) for size, own in zip(shape, value.shape, strict=True)), name)
    return np.asarray(value)


def require(holds: object, name: str) -> None:
    if not holds:
        raise ValueError(f"the state's {name} does not fit this learner")
