"""Registers each native environment with Gymnasium as `eligo/<name>`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import gymnasium

from eligo._twins import KINDS
from eligo.vector import VectorEnv, make_vec

_BOOK = {
    f"{name}-v0": f"eligo.book:{name}" for name in ("AccessControl", "RandomWalk", "ShortCorridor")
}


def register() -> None:
    theirs = [s for s in gymnasium.registry.values() if s.entry_point in KINDS and not s.namespace]
    specs: dict[str, dict[str, Any]] = {name: {"entry_point": at} for name, at in _BOOK.items()}
    for spec in theirs:
        copied = ("entry_point", "kwargs", "max_episode_steps", "reward_threshold")
        specs[spec.id] = {name: getattr(spec, name) for name in copied}
    for name, spec_fields in specs.items():
        vector = f"{__name__}:{name}"
        gymnasium.register(f"eligo/{name}", vector_entry_point=vector, **spec_fields)


def __getattr__(name: str) -> Callable[..., VectorEnv]:
    """The vector entry points. They are named by strings, so that a spec can be saved as JSON."""
    if f"eligo/{name}" not in gymnasium.registry:
        raise AttributeError(name)
    return functools.partial(make_vec, f"eligo/{name}")
