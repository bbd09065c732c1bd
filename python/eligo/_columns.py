"""Reads columns from NumPy, pandas, Polars or plain lists, through `numpy.asarray` alone."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from eligo import _checks

Array = NDArray[Any]
Rows = NDArray[np.int64]
_FLAGS = {"true": 1, "false": 0}


def numbers(name: str, value: Any, count: int, unread: Array | None = None) -> Array:
    """`[count, ...]` finite numbers, not copied if they are that already.

    Values may be missing in the rows that are `unread`.
    """
    if unread is not None and isinstance(value, list | tuple) and any(map(_is_missing, value)):
        value = np.fromiter(value, object, len(value))  # A missing row has another shape.
    parts = [
        _numbers(label, _array(label, part, count), unread) for label, part in _of(name, value)
    ]
    return np.stack(parts, axis=1) if is_frame(value) else parts[0]


def cells(name: str, value: Any) -> list[Any]:
    """The objects in a column."""
    if not isinstance(value, Iterable) or isinstance(value, Mapping | str):
        raise TypeError(f"{name} must be a column, with a value a row, got {_checks.show(value)}")
    return list(value)


def single(name: str, array: Array) -> Array:
    """One value a row, which a frame of one column also has."""
    if array.size != len(array):
        raise ValueError(f"{name} must be one column, got shape {array.shape}")
    return array.reshape(-1)


def flags(name: str, array: Array) -> NDArray[np.bool_]:
    if array.dtype != bool:
        require(name, array, (array == 0) | (array == 1), "True or False, or 1 or 0")
    return array.astype(bool, copy=False)


def sortable(name: str, value: Any, count: int) -> Array:
    """One column of numbers or times. Text is read as numbers, since "10" sorts before "9"."""
    label = next(_of(name, value))[0]
    array = single(label, _array(label, value, count))
    if array.dtype.kind not in "OMm" or isinstance(array[0], str):
        return _numbers(label, array, None)
    _require_present(label, array)
    return array


def first_rows(name: str, value: Any) -> Rows:
    """For each row, the first row with the same id. Several columns together make one id."""
    if isinstance(value, list | tuple):
        # numpy.asarray would make text of a NaN among strings.
        value = np.fromiter(value, object, len(value))
    first = None
    for label, part in _of(name, value):
        array = _array(label, part, None)
        for ids in array.reshape(len(array), -1).T:
            own = _first_rows(label, ids)
            first = own if first is None else _first_rows(label, first * len(own) + own)
    assert first is not None
    return first


def require(name: str, array: Array, fine: Array, wanted: str) -> None:
    """Raises for the first row that is not `fine`."""
    if not fine.all():
        where = np.unravel_index(fine.argmin(), fine.shape)
        raise ValueError(f"{name} must be {wanted}, got {array[where]!s} in row {where[0]}")


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "columns") and 0 < len(set(value.columns)) == len(value.columns)


def _of(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A frame's columns, or else the value itself, each with what an error is to call it."""
    for part in (value[key] for key in value.columns) if is_frame(value) else [value]:
        title = getattr(part, "name", None)
        yield (f"{name} (column {title!r})" if isinstance(title, str) and title else name), part


def _array(name: str, value: Any, count: int | None) -> Array:
    array = _checks.any_array(name, value, "have the same shape in every row")
    if not array.ndim:
        raise TypeError(f"{name} must be a column, with a value a row, got {_checks.show(value)}")
    if count not in (None, len(array)):
        raise ValueError(f"{name} must have {count:,} rows, as episode has, got {len(array):,}")
    if not array.size:
        raise ValueError(f"{name} must not be empty, got shape {array.shape}")
    if isinstance(value, np.ma.MaskedArray) and np.ma.getmaskarray(value).any():
        return np.where(value.mask, np.array(None), array)
    return array


def _numbers(name: str, array: Array, unread: Array | None) -> Array:
    if array.dtype.kind in "OUST":
        array = _parsed(name, array)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be real numbers, got dtype {array.dtype}")
    if array.dtype.kind == "f" and not (fine := np.isfinite(array)).all():
        if unread is not None:
            fine[unread] = True
        _require_present(name, np.where(fine, 0, array))
        require(name, array, fine, "finite")
    if array.itemsize > 8:
        require(name, array, ~_checks.beyond_float64(array), "within the range of float64")
    return array


@np.errstate(over="ignore")  # a long double becomes infinite, and is refused as that
def _parsed(name: str, array: Array) -> Array:
    """Objects as numbers, with NaN for those that are missing. A cell may hold an array."""
    cells = array.ravel().tolist()
    try:
        parsed = np.array(cells)
        parsed = parsed if parsed.dtype.kind in "fiub" else np.array(cells, np.float64)
    except (TypeError, ValueError):
        each = array.size // len(array)
        read = [_cell(name, cell, i // each) for i, cell in enumerate(cells)]
        shape = max((cell.shape for cell in read), key=len)
        for i, cell in enumerate(read):
            if cell.shape != shape and (cell.ndim or not np.isnan(cell)):
                raise ValueError(
                    f"{name} must have shape {shape} in every row, "
                    f"got {cell.shape} in row {i // each}"
                ) from None
        parsed = np.array([np.broadcast_to(cell, shape) for cell in read])
    return parsed.reshape(array.shape + parsed.shape[1:])


def _cell(name: str, cell: object, row: int) -> Array:
    cell = _FLAGS.get(cell.strip().lower(), cell) if isinstance(cell, str) else cell
    try:
        return np.array(np.nan if _is_missing(cell) else cell, np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be numbers, got {_checks.show(cell)} in row {row}") from None


def _first_rows(name: str, ids: Array) -> Rows:
    count = len(ids)
    if ids.dtype.kind not in "fiubMm":
        return _first_rows_by_hash(name, ids)
    _require_present(name, ids)
    if ids.dtype.kind in "iu" and int(ids.max()) - int(least := ids.min()) < 2 * count:
        slots = np.subtract(ids, least, dtype=np.int64, casting="unsafe")
        table: Rows = np.full(slots.max() + 1, count)
        np.minimum.at(table, slots, np.arange(count))
        firsts: Rows = table.take(slots)
        return firsts
    order = np.argsort(ids.view(np.int64) if ids.dtype.kind in "Mm" else ids)
    ordered = ids.take(order)
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    first = np.empty(count, np.int64)
    first[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=count))
    return first


def _first_rows_by_hash(name: str, ids: Array) -> Rows:
    seen: dict[object, int] = {}
    try:
        rows = map(seen.setdefault, ids.tolist(), itertools.count())
        first = np.fromiter(rows, np.int64, len(ids))
    except TypeError as error:
        raise TypeError(f"{name} must be ids such as numbers, text or tuples: {error}") from None
    for each, row in seen.items():
        if _is_missing(each):
            _refuse_missing(name, row)
    return first


def _is_missing(cell: object) -> bool:
    if isinstance(cell, str | bytes):
        return not cell.strip()
    if isinstance(cell, tuple):
        return any(map(_is_missing, cell))
    if isinstance(cell, np.ndarray):
        return False
    # NaN and NaT differ from themselves, and pandas.NA gives itself as the answer.
    same: object = cell == cell
    return cell is None or not (isinstance(same, bool | np.bool_) and same)


def _require_present(name: str, array: Array) -> None:
    if array.dtype.kind in "fMmO":
        test = np.vectorize(_is_missing, [bool]) if array.dtype == object else np.isnan
        if (missing := test(array)).any():
            _refuse_missing(name, int(np.nonzero(missing)[0][0]))


def _refuse_missing(name: str, row: int) -> NoReturn:
    raise ValueError(
        f"{name} has a missing value in row {row}, counting from 0: fill it in, or drop its episode"
    )
