"""Learners and their settings, as they are written on a command line."""

from __future__ import annotations

import argparse
import ast
import math
from collections.abc import Callable
from typing import Any

import eligo
from eligo import _parts

LEARNERS: dict[str, type[eligo.Learner]] = {
    "actor-critic": eligo.ActorCritic,
    "reinforce": eligo.Reinforce,
    "all-actions": eligo.AllActions,
    "batch-actor-critic": eligo.BatchActorCritic,
    "batch-reinforce": eligo.BatchReinforce,
    "ppo": eligo.PPO,
    "q-prop": eligo.QProp,
    "sarsa": eligo.Sarsa,
    "q-learning": eligo.QLearning,
    "dqn": eligo.DQN,
}
_NOT_SETTINGS = {"self", "env", "env_kwargs", "runs", "seed", "threads", "settings", "critic"}
_CALLS: dict[str, Callable[..., Any]] = {
    name: member
    for name, member in vars(eligo).items()
    if isinstance(member, type) and eligo.Features in member.__mro__[1:]
} | {"Schedule": eligo.Schedule, "Schedule.inverse": eligo.Schedule.inverse}
_WORDS = {"none": None, "true": True, "false": False}


def settings_of(learner: type[eligo.Learner]) -> dict[str, str]:
    """With their annotations."""
    return {k: v for k, v in _parts.keywords(learner).items() if k not in _NOT_SETTINGS}


SETTINGS = {k: v for learner in LEARNERS.values() for k, v in settings_of(learner).items()}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "the learner's settings",
        "As in Python: --lam 0.8, --actor-lr '2**-8', --features 'Tiles(8, 8)', --baseline none. "
        "Beside each are the learners that take it.",
    )
    for name, annotation in sorted(SETTINGS.items()):
        takers = [key for key, learner in LEARNERS.items() if name in settings_of(learner)]
        how: dict[str, Any] = {"metavar": "VALUE"}
        if annotation == "bool":
            how = {"action": argparse.BooleanOptionalAction}
        shown = "all" if len(takers) == len(LEARNERS) else ", ".join(takers)
        group.add_argument(flag(name), default=argparse.SUPPRESS, help=shown, **how)


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    given = ((name, text) for name, text in vars(arguments).items() if name in SETTINGS)
    return {k: text if isinstance(text, bool) else value(flag(k), text) for k, text in given}


def learner(arguments: argparse.Namespace, *names: str) -> type[eligo.Learner]:
    """The chosen class, which must have settings of these names."""
    key = arguments.learner or "actor-critic"
    known = settings_of(LEARNERS[key])
    for name in names:
        if name not in known:
            raise ValueError(f"{key} has no {flag(name)}; it has {', '.join(map(flag, known))}")
    return LEARNERS[key]


def env_kwargs(arguments: argparse.Namespace) -> dict[str, Any]:
    pairs = (_pair("--env-kwarg", text) for text in arguments.env_kwarg)
    given = {name: value(f"--env-kwarg {name}", text) for name, text in pairs}
    if arguments.max_episode_steps is not None:
        given["max_episode_steps"] = arguments.max_episode_steps
    return given


def grid(arguments: argparse.Namespace) -> dict[str, Any]:
    axes: dict[str, Any] = {}
    for name, text in (_pair("--grid", text) for text in arguments.grid):
        if name in axes:
            raise ValueError(f"--grid must have each setting once, got {name} twice")
        axes[name] = value(f"--grid {name}", f"[{text}]")
    return axes


def value(name: str, text: str) -> Any:
    """Numbers, powers, lists, features and schedules, with no `eval`. Other words are text."""
    try:
        return _evaluate(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError:
        if not set(text) & set("()[]"):
            return text
        raise ValueError(f"{name} must be a value as Python writes it, got {text!r}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{name} cannot be {text!r}: {error}") from None


def _pair(option: str, text: str) -> tuple[str, str]:
    name, equals, rest = text.partition("=")
    if not (name and equals):
        raise ValueError(f"{option} must be NAME=VALUE, got {text!r}")
    return name.strip().replace("-", "_"), rest


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Name(word):
            return _WORDS.get(word.lower(), word)
        case ast.List(items) | ast.Tuple(items):
            return [*map(_evaluate, items)]
        case ast.BinOp(base, ast.Pow(), exponent):
            return math.pow(_evaluate(base), _evaluate(exponent))
        case ast.Call(function, positional, keywords):
            if not (make := _CALLS.get(ast.unparse(function).removeprefix("eligo."))):
                raise ValueError(f"only {', '.join(_CALLS)} can be called")
            named = {str(keyword.arg): _evaluate(keyword.value) for keyword in keywords}
            return make(*map(_evaluate, positional), **named)
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError("it is not a number, a power or a list; put text in quotes") from None
