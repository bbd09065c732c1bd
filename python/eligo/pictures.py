"""Pictures of what was learned: the policy and the values, over a grid or any two inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Sized
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eligo import _checks, _drawing, _plane, _stateful, _tables
from eligo._function import Function, Obs
from eligo._plane import Plane
from eligo.learner import Learner
from eligo.policies import Policy
from eligo.values import ActionValues, ValueFunction

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

_ARROWS = {"FrozenLakeEnv": "←↓→↑", "CliffWalkingEnv": "↑→↓←"}
_MOST_WRITTEN, _MOST_NAMED = 150, 20


class Where(TypedDict, total=False):
    """The keywords that choose what to draw over."""

    grid: ArrayLike
    inputs: Sequence[int]
    at: Obs
    low: ArrayLike
    high: ArrayLike
    points: int
    input_names: Sequence[str]
    mask: ArrayLike | Callable[[Any], ArrayLike]


def plot_policy(
    policy: Learner | Function,
    ax: Axes | None = None,
    *,
    run: int = 0,
    action: int | None = None,
    part: int | None = None,
    action_names: Sequence[str] | None = None,
    **where: Unpack[Where],
) -> Axes:
    """Draws a policy, or a learner's: its likeliest action, or a Gaussian's mean.

    Args:
        run: Which run to draw.
        action: Draws this action's probability instead. For a Gaussian, which part of the action.
        part: Which part of a `MultiDiscrete` action, or of a Gaussian's. The default is the first.
        action_names: One for each action.
        grid: For `Discrete` observations, `(rows, columns)` or a matrix of states. A learner on
            FrozenLake or CliffWalking knows its own. Otherwise, the states lie along a line.
        inputs: Otherwise, one or two indices into the flat observation. The default is (0, 1).
        at: An observation, which gives the other inputs. The default is the middle of each range.
        low, high: The ends of the inputs drawn. The default is the range that the features cover.
        points: How many values of each input. The default is 100.
        input_names: The labels of the axes.
        mask: The allowed actions, or a function from an observation (flat, if it is nested) to
            them. A masked learner needs it, unless its task is native, as Taxi is.

    >>> import eligo
    >>> agent = eligo.ActorCritic("MountainCar-v0", seed=0)
    >>> plot_policy(agent, input_names=["Position", "Velocity"]).get_ylabel()
    'Velocity'
    """
    actor = policy.actor if isinstance(policy, Learner) else policy
    if not isinstance(actor, Policy):
        raise TypeError(f"policy must be a learner or a policy, got {_checks.show(policy)}")
    view = _View(policy, "actor", run, where)
    actions = view.actions
    if not actions.choices:
        _checks.either(action=action, part=part)
        name, given = ("part", part) if action is None else ("action", action)
        part = _checks.integer(name, 0 if given is None else given, 0, actions.size - 1)
        means = view.apply(view.function.mean)[..., part]
        means = np.clip(means, actions.low[part], actions.high[part])
        return view.draw(ax, means, "Mean action" + f", part {part}" * (actions.size > 1))
    part = _checks.integer("part", 0 if part is None else part, 0, actions.size - 1)
    names, which = view.action_names(action_names, part), f", part {part}" * (actions.size > 1)
    probs = view.parts(view.apply(view.function.probs, mask=view.masks()))[part]
    if action is not None:
        index = view.action_index(action, part)
        label = f"Probability of action {names[index]}{which}"
        return view.draw(ax, probs[..., index], label, vmin=0, vmax=1)
    return view.draw_choices(ax, probs, names, which)


def plot_values(
    values: Learner | ValueFunction | ActionValues,
    ax: Axes | None = None,
    *,
    run: int = 0,
    action: ArrayLike | None = None,
    **where: Unpack[Where],
) -> Axes:
    """Draws a value function, or a learner's critic. Of action values it draws the highest, or
    those of `action`, which `Box` actions need. The other arguments are as for `plot_policy`.

    >>> import eligo
    >>> plot_values(eligo.ActorCritic("FrozenLake-v1", seed=0)).images[0].get_array().shape
    (4, 4)
    """
    critic = values.critic if isinstance(values, Learner) else values
    if not isinstance(critic, ValueFunction | ActionValues):
        raise TypeError(
            "values must be a value function or a learner with a critic, "
            f"got {_checks.show(values)}"
        )
    if isinstance(critic, ValueFunction) and action is not None:
        raise ValueError(f"action={action!r} needs action values, and these are of states")
    view = _View(values, "critic", run, where)
    if isinstance(critic, ValueFunction):
        return view.draw(ax, view.apply(view.function)[..., 0], "Value")
    if action is not None:
        return view.draw(ax, view.values_of(action), f"Value of action {action}")
    if not view.actions.choices:
        raise ValueError(f"values of {view.actions.space!r} need action=, the one to draw")
    # The value of a MultiDiscrete action is the sum of those of its parts.
    parts = view.parts(view.apply(view.function, mask=view.masks()))
    best = np.sum([each.max(axis=-1) for each in parts], axis=0)
    return view.draw(ax, best, "Value of the best action")


class _View:
    """One run of a function, over a plane."""

    def __init__(self, source: Any, role: str, run: int, where: Where) -> None:
        run = _checks.integer("run", run, 0, (source.runs or 1) - 1)
        self._title = f"Run {run}" if source.runs else ""
        self._arrows, self._task, shape = None, None, None
        if isinstance(source, Learner):
            self._task = task = source._task
            env: Any = task.observations.states and task.example and task.first.unwrapped
            if arrows := _ARROWS.get(type(env).__name__):
                self._arrows = list(arrows)
                shape = env.desc.shape if hasattr(env, "desc") else env.shape
            if np.atleast_1d(source.history.diverged)[run]:
                self._title = f"{self._title} (diverged)" if source.runs else "Diverged"
            source = getattr(source, role)
        # One run is less work than all, and another run's divergence cannot spoil it.
        self.function = _stateful.of_run(source, run) if source.runs else source
        self.actions, self._mask = source._actions, where.pop("mask", None)
        if self._mask is not None and not (self.actions and self.actions.choices):
            raise ValueError(f"mask needs discrete actions, and {source!r} has none")
        self._plane = _choose_plane(source, shape, dict(where))

    def apply(self, method: Any, *more: Any, **keywords: Any) -> NDArray[Any]:
        """`[rows, columns, outputs]`, or `[columns, outputs]` along a line."""
        results = method(self._plane.observations, *more, **keywords)
        return np.reshape(results, (*self._plane.shape, -1))

    def masks(self) -> Any:
        """For each observation, or one for all, or None."""
        observations, shape, task = self._plane.observations, self._plane.shape, self._task
        mask: Any = self._mask
        if callable(mask):
            each: list[Any] = [np.hstack(mask(observations[at])) for at in np.ndindex(shape)]
            return np.reshape(each, (*shape, -1))
        if mask is not None:
            mask = _checks.real_array("mask", mask)
            return mask if mask.ndim else np.full(self.actions.choices, mask)
        if task and task.masked and task._masks is None:
            raise ValueError(
                "this learner has masked=True, so its picture needs mask=: a function from an "
                "observation to the allowed actions, or True for all of them"
            )
        return task._masks[observations] if task and task._masks is not None else None

    def parts(self, outputs: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(outputs, np.cumsum(self.actions.counts)[:-1], axis=-1)

    def values_of(self, action: Any) -> NDArray[Any]:
        """NaN where a known mask rules it out."""
        actions, given = self.actions, _checks.reals("action", action)
        if given.size != actions.size:
            raise ValueError(f"action must have shape {actions.shape}, got {given.shape}")
        if not actions.choices:
            same = np.broadcast_to(given.reshape(actions.shape), self._plane.shape + actions.shape)
            return self.apply(self.function, same)[..., 0]
        parts = self.parts(self.apply(self.function, mask=self.masks()))
        indices = map(self.action_index, given.flat, range(actions.size))
        total = sum(each[..., index] for each, index in zip(parts, indices, strict=True))
        return np.where(total == -np.inf, np.nan, total)

    def action_index(self, action: Any, part: int) -> int:
        first, last = int(self.actions.low[part]), int(self.actions.high[part])
        return _checks.integer("action", action, first, last) - first

    def action_names(self, given: Sequence[str] | None, part: int) -> list[str]:
        first, count = int(self.actions.low[part]), int(self.actions.counts[part])
        if given is None:
            return self._arrows or [str(first + index) for index in range(count)]
        return _names("action_names", given, count)

    def draw(self, ax: Axes | None, values: NDArray[Any], label: str, **limits: float) -> Axes:
        ax = self._axes(ax)
        if values.ndim == 1:
            ax.plot(self._plane.axes[0], values, **_drawing.style(len(ax.lines)))
            ax.set_ylabel(label)
        else:
            image = self._image(ax, values, cmap=_drawing.SHADES, **limits)
            ax.figure.colorbar(image, ax=ax, label=label)
            self._write(
                ax, image, np.where(np.isnan(values), "", np.char.mod("%.3g", values)), "x-small"
            )
        return ax

    def draw_choices(
        self, ax: Axes | None, probs: NDArray[Any], names: list[str], which: str
    ) -> Axes:
        ax = self._axes(ax)
        if probs.ndim == 2:
            for index, name in enumerate(names):
                ax.plot(self._plane.axes[0], probs[:, index], label=name, **_drawing.style(index))
            ax.set(ylabel="Probability", ylim=(-0.02, 1.02))
            ax.legend(title=f"Action{which}")
            return ax
        from matplotlib import colormaps, colors

        count = len(names)
        shades = list(_drawing.COLOURS[:count])
        if count > len(shades):
            shades = list(colormaps[_drawing.SHADES](np.linspace(0, 1, count)))
        # Where nothing has been learned, the first action must not seem to have been chosen.
        tied = (probs == probs.max(axis=-1, keepdims=True)).sum(axis=-1) > 1
        if tied.any():
            names, shades = [*names, "tie"], [*shades, "#E8E8E8"]
        chosen = np.where(tied, count, probs.argmax(axis=-1))
        palette = colors.ListedColormap(shades)
        image = self._image(ax, chosen, cmap=palette, vmin=-0.5, vmax=len(names) - 0.5)
        bar = ax.figure.colorbar(image, ax=ax, label=f"Likeliest action{which}")
        ticks = range(len(names) - 1, -1, len(names) // -_MOST_NAMED)
        bar.set_ticks(ticks, labels=[names[index] for index in ticks])
        self._write(ax, image, np.where(tied, "", np.array(names)[chosen]), "large")
        return ax

    def _axes(self, ax: Axes | None) -> Axes:
        ax = _drawing.axes(ax, fresh=True)
        ax.set(**dict(zip(("xlabel", "ylabel"), self._plane.names, strict=False)))
        for name, axis in zip(("x", "y"), self._plane.axes, strict=False):
            if axis.dtype.kind == "i":
                ax.locator_params(name, integer=True, min_n_ticks=1)  # type: ignore[arg-type]
        if self._title:
            ax.set_title(self._title)
        return ax

    def _image(self, ax: Axes, values: NDArray[Any], **how: Any) -> AxesImage:
        if not self._plane.is_grid:
            # Each sample is at the middle of its square.
            halves = [(axis, (axis[1] - axis[0]) / 2) for axis in self._plane.axes]
            extent = [end for axis, half in halves for end in (axis[0] - half, axis[-1] + half)]
            how |= {"origin": "lower", "extent": extent}
        return ax.imshow(values, aspect="auto", interpolation="nearest", **how)

    def _write(self, ax: Axes, image: AxesImage, texts: NDArray[Any], size: str) -> None:
        if self._plane.is_grid and texts.size <= _MOST_WRITTEN:
            for (row, column), text in np.ndenumerate(texts):
                _drawing.write(ax, image, row, column, str(text), fontsize=size)


def _choose_plane(function: Function, shape: ArrayLike | None, where: dict[str, Any]) -> Plane:
    encoding = function._home.encoding
    names, space = where.pop("input_names", None), encoding.observations
    of_box = {"inputs": None, "at": None, "low": None, "high": None, "points": 100}
    allowed: dict[str, Any] = {"grid": shape} if space.states else of_box
    if wrong := [name for name in where if name not in allowed]:
        raise TypeError(
            f"a picture over {space.space!r} takes {', '.join(allowed)} and input_names, "
            f"got {', '.join(wrong)}"
        )
    if space.states:
        plane = _plane.of_states(space, **allowed | where)
    else:
        ranges = encoding.ranges.get(function._features) or next(
            iter(encoding.ranges.values()), None
        )
        plane = _plane.of_inputs(space, ranges, **allowed | where)
    if names is None:
        return plane
    return replace(plane, names=_names("input_names", names, len(plane.names)))


def _names(argument: str, given: Sequence[str], count: int) -> list[str]:
    is_sized = isinstance(given, Sized) and getattr(given, "ndim", None) != 0
    if not is_sized or len(given) != count:
        raise ValueError(f"{argument} must be {count} names, got {_checks.show(given)}")
    return [_tables.label(name) for name in given]
