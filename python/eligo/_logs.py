"""Arranges the rows of a log into whole episodes, end to end: the work of `Batch.from_rows`."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Space

from eligo import _checks, _columns
from eligo._columns import Array, Rows
from eligo._spaces import Observations


def fields(
    episode: Any,
    obs: Any,
    actions: Any,
    rewards: Any,
    probs: Any,
    log_probs: Any,
    step: Any,
    next_obs: Any,
    terminated: Any,
    truncated: Any,
    masks: Any,
    next_masks: Any,
    drop_last: bool,
) -> dict[str, Any]:
    """Those of a `Batch`."""
    _checks.either(probs=probs, log_probs=log_probs)
    drop_last = _checks.switch("drop_last", drop_last)
    if next_masks is not None and (masks is None or next_obs is None):
        raise ValueError("next_masks goes with both masks and next_obs")
    next_obs, next_masks = _in_order_of(obs, next_obs), _in_order_of(masks, next_masks)
    order, last = _order(_columns.first_rows("episode", episode), step)
    count = len(order)
    actions = _columns.numbers("actions", actions, count)
    given = {
        "obs": _columns.numbers("obs", obs, count),
        "actions": actions,
        "rewards": _column("rewards", rewards, count),
        "log_probs": _log_probs(probs, log_probs, actions),
        "masks": None,
    }
    if masks is not None:
        unread = np.zeros(count, bool)
        given["masks"] = _masks("masks", _columns.numbers("masks", masks, count, unread), unread)
    steps: dict[str, Any] = {k: None if v is None else v.take(order, 0) for k, v in given.items()}
    whole = _end(steps, terminated, truncated, order, last)
    # The last rows of the episodes that went on beyond the log.
    cut = last[~steps["terminated"][last]]
    if next_obs is not None and masks is not None and next_masks is None and len(cut):
        raise ValueError(
            f"next_masks is needed too: row {order[cut[0]]} ends an episode without terminating "
            "it, so no row has the mask of its next_obs"
        )
    for name, value in (("obs", next_obs), ("masks", next_masks)):
        steps[f"next_{name}"] = _next(name, steps, value, order, last)
    if next_obs is None and len(cut):
        if drop_last:
            steps, whole = _without(steps, cut), False
        else:
            steps["next_obs"] = steps["next_masks"] = None
    steps["valid"] = np.ones(len(steps["rewards"]), bool)
    batch = {name: None if array is None else array[:, None] for name, array in steps.items()}
    return {**batch, "start_steps": np.zeros((1, 1), np.int64), "whole_episodes": whole}


def as_rows(name: str, obs: Any, space: Space[Any]) -> Any:
    """Nested observations as rows of inputs, in the space's own order."""
    observations = Observations(space)
    if obs is None or not observations.nested:
        return obs
    if not _columns.is_frame(obs):
        return [observations.flatten(each) for each in _columns.cells(name, obs)]
    if not isinstance(space, Dict):
        return obs
    if set(obs.columns) != set(space.keys()) or observations.size != len(space):
        raise ValueError(
            f"{name} must have one column for each key of {space!r}, each of which is one number, "
            f"got the columns {list(obs.columns)}; or give a column of dicts"
        )
    return obs[list(space.keys())]


def _in_order_of(now: Any, ahead: Any) -> Any:
    """Two frames that have the same columns are matched by name."""
    both = _columns.is_frame(now) and _columns.is_frame(ahead)
    return ahead[list(now.columns)] if both and set(now.columns) == set(ahead.columns) else ahead


def _order(first: Rows, step: Any) -> tuple[Rows, Rows]:
    """The rows by episode and then by step, and where among them each episode has its last."""
    count = len(first)
    times = None if step is None else _columns.sortable("step", step, count)
    by_time = None if times is None else np.argsort(times)
    # With the position in its low bits, a key needs only a plain sort, which is far the quickest.
    bits = count.bit_length()
    keys = first if by_time is None else first.take(by_time)
    keys <<= bits
    keys |= np.arange(count)
    keys.sort()
    order = keys & ((1 << bits) - 1)
    keys >>= bits
    ends = np.append(keys[1:] != keys[:-1], True)
    if times is not None and by_time is not None:
        order = by_time.take(order)
        times = times.take(order)
        if (twice := (times[1:] == times[:-1]) & ~ends[:-1]).any():
            i = twice.argmax()
            raise ValueError(
                f"step must differ between the rows of an episode, got {times[i]} "
                f"in rows {order[i : i + 2].min()} and {order[i : i + 2].max()}"
            )
    return order, np.flatnonzero(ends)


def _column(name: str, value: Any, count: int) -> Array:
    return _columns.single(name, _columns.numbers(name, value, count))


def _log_probs(probs: Any, log_probs: Any, actions: Array) -> Array | None:
    if probs is None:
        return None if log_probs is None else _column("log_probs", log_probs, len(actions))
    probs = _column("probs", probs, len(actions))
    _columns.require("probs", probs, probs > 0, "above 0, since the action was taken")
    # Only the density of a continuous action can exceed 1, beyond rounding.
    if not (fine := probs <= 1 + 1e-6).all() and (actions % 1 == 0).all():
        _columns.require("probs", probs, fine, "at most 1, and not a percentage")
    logarithms: Array = np.log(probs, dtype=np.float64)
    return logarithms


def _masks(name: str, array: Array, unread: Array) -> Array:
    if array.ndim != 2:
        raise ValueError(f"{name} must have a column for each action, got shape {array.shape}")
    masks = _columns.flags(name, np.where(unread[:, None], True, array) if unread.any() else array)
    if not (some := masks.any(axis=1)).all():
        raise ValueError(f"{name} is empty in row {some.argmin()}: it must allow some action")
    return masks


def _end(steps: dict[str, Any], terminated: Any, truncated: Any, order: Rows, last: Rows) -> bool:
    """Adds both flags to `steps`, and says whether every episode is whole."""
    terminal = _of_last_rows("terminated", terminated, order, last)
    limited = _of_last_rows("truncated", truncated, order, last)
    if terminal is None:
        terminal = np.ones(len(last), bool) if limited is None else ~limited
    for name in ("terminated", "truncated"):
        steps[name] = np.zeros(len(order), bool)
    steps["terminated"][last] = terminal
    steps["truncated"][last] = ~terminal if limited is None else limited | ~terminal
    return limited is None or bool((terminal | limited).all())


def _of_last_rows(name: str, value: Any, order: Rows, last: Rows) -> Array | None:
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return np.full(len(last), value)
    flags = _columns.flags(name, _column(name, value, len(order)))
    own: Array = flags[order[last]]
    if np.count_nonzero(own) < np.count_nonzero(flags):
        row = np.setdiff1d(np.flatnonzero(flags), order[last])[0]
        raise ValueError(
            f"{name} must be true only in an episode's last row, but row {row} has more after it: "
            "give each episode an id of its own, or put the rows in order with step="
        )
    return own


def _next(name: str, steps: dict[str, Any], value: Any, order: Rows, last: Rows) -> Array | None:
    """As given, or else the following row's. A terminal row, where it goes unread, has its own."""
    if (now := steps[name]) is None:
        return None
    if value is None:
        ahead: Array = np.roll(now, -1, axis=0)
        ahead[last] = now[last]
        return ahead
    label, terminal, unread = f"next_{name}", steps["terminated"], np.zeros(len(order), bool)
    unread[order[terminal]] = True
    ahead = _columns.numbers(label, value, len(order), unread)
    if unread.all() and np.isnan(ahead).all():
        return np.array(now)
    if name == "masks":
        ahead = _masks(label, ahead, unread)
    if ahead.shape != now.shape:
        raise ValueError(f"{label} must have the shape of {name}, {now.shape}, got {ahead.shape}")
    ahead = ahead.take(order, 0)
    ahead[terminal] = np.where(np.isfinite(ahead[terminal]), ahead[terminal], now[terminal])
    return ahead


def _without(steps: dict[str, Any], cut: Rows) -> dict[str, Any]:
    """Leaves out these last rows. The row before each becomes the last, unless there is none."""
    if len(cut) == len(steps["rewards"]):
        raise ValueError("drop_last=True leaves no row, as each episode has only one")
    before = cut[cut > 0] - 1
    steps["truncated"][before] |= ~steps["terminated"][before]
    return {k: None if array is None else np.delete(array, cut, 0) for k, array in steps.items()}
