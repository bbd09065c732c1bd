"""The cells of a sweep, numbered in C order."""

from __future__ import annotations

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from eligo import _checks, _tables


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Grid:
    """For each setting, the values to try."""

    def __init__(self, grid: Mapping[str, Any]) -> None:
        if not isinstance(grid, Mapping) or not all(isinstance(name, str) for name in grid):
            raise TypeError(
                f"grid must be a dict such as {{'lam': [0, 0.9]}}, got {_checks.show(grid)}"
            )
        if not grid:
            raise ValueError("grid must have a setting, such as {'lam': [0, 0.9]}, got {}")
        self.values = {name: _listed(name, values) for name, values in grid.items()}
        self.names = list(grid)
        self.shape = tuple(map(len, self.values.values()))
        self.size = math.prod(self.shape)

    def place(self, cell: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(cell, self.shape)))

    def settings(self, cell: int) -> dict[str, Any]:
        places = zip(self.values.items(), self.place(cell), strict=True)
        return {name: values[at] for (name, values), at in places}

    @cached_property
    def shown(self) -> Grid:
        """For display: values that look alike, as two tables may, are text with their place."""
        twin = copy.copy(self)
        twin.values = {name: _told_apart(values) for name, values in self.values.items()}
        return twin

    def describe(self, cell: int, *left_out: str) -> str:
        shown = (item for item in self.shown.settings(cell).items() if item[0] not in left_out)
        return ", ".join(f"{_tables.label(name)}={_tables.label(value)}" for name, value in shown)

    def ascending(self, name: str) -> list[int]:
        """The places of a setting's numbers, from the least to the greatest."""
        values = self.values[name]
        numbers = (at for at, value in enumerate(values) if is_number(value))
        return sorted(numbers, key=values.__getitem__)

    def edges(self, cell: int) -> dict[str, str]:
        """The settings in which a cell has the lowest or the highest of several numbers."""
        found = {}
        for name, at in zip(self.names, self.place(cell), strict=True):
            order = self.ascending(name)
            if len(order) > 1 and at in (order[0], order[-1]):
                found[name] = "lowest" if at == order[0] else "highest"
        return found

    def neighbours(self, cell: int) -> list[int]:
        """The cells that differ in one setting: by the next number, or by any other choice."""
        found = []
        for axis, (name, at) in enumerate(zip(self.names, self.place(cell), strict=True)):
            rank = {place: k for k, place in enumerate(self.ascending(name))}
            for other in range(self.shape[axis]):
                far = at in rank and other in rank and abs(rank[at] - rank[other]) > 1
                if other != at and not far:
                    found.append(cell + (other - at) * math.prod(self.shape[axis + 1 :]))
        return found


def _told_apart(values: list[Any]) -> list[Any]:
    labels = [_tables.label(value) for value in values]
    counts = Counter(labels)
    return [
        f"{label} #{at}" if counts[label] > 1 and not is_number(value) else value
        for at, (value, label) in enumerate(zip(values, labels, strict=True))
    ]


def _listed(name: str, values: object) -> list[Any]:
    is_array = hasattr(values, "__array__") and np.ndim(values) > 0
    if isinstance(values, str | bytes) or not (is_array or isinstance(values, Sequence)):
        raise TypeError(
            f"grid[{name!r}] must be a list of the values to try, got {_checks.show(values)}"
        )
    given: Any = np.asarray(values) if is_array else values
    listed = [value.item() if isinstance(value, np.generic) else value for value in given]
    if not listed:
        raise ValueError(f"grid[{name!r}] must have at least one value, got none")
    plain = [value for value in listed if value is None or isinstance(value, int | float | str)]
    if len(set(plain)) < len(plain):
        raise ValueError(f"grid[{name!r}] must have each value once, got {_checks.show(listed)}")
    return listed
