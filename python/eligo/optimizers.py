"""The optimisers that `ascend` and `fit` step with."""

from __future__ import annotations

import copy
import math
import weakref
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from eligo import _checks, _memory, _stateful, schedule
from eligo._simd import core
from eligo._stateful import State, Stateful
from eligo.network import MLP
from eligo.schedule import StepSize

if TYPE_CHECKING:
    from eligo._function import Function

_RELATIVE_EPSILON = 1e-4
# Each is saved, in this shape, so that a learner goes on with the defaults that it began with.
_CONSTANTS = {
    "shares": [3],
    "network_shares": [3],
    "betas": [2],
    "epsilon": [],
    "relative_epsilon": [],
}


class Optimizer(Stateful):
    """The base of both optimisers. Each keeps a separate state for each function that it steps."""

    _adam: ClassVar[bool]
    # Where the rate is left out: about how far a step moves a softmax's preferences, how far it
    # moves a Gaussian's outputs, and what share of a value's error it corrects.
    _shares: tuple[float, ...]
    _network_shares: tuple[float, ...]
    _betas, _epsilon = (0.0, 0.0), 0.0

    def __init__(
        self, lr: StepSize | None = None, *, max_grad_norm: ArrayLike | None = None
    ) -> None:
        self._relative_epsilon = _RELATIVE_EPSILON
        if lr is not None:
            schedule.table("lr", lr, schedule.count(lr) or None)
        if max_grad_norm is not None:
            _checks.reals("max_grad_norm", max_grad_norm, 1e-300)
        # They are read again at the first step, and by each save.
        self.lr, self.max_grad_norm = copy.copy(lr), copy.copy(max_grad_norm)
        self._states: weakref.WeakKeyDictionary[Function, core.Optimizer] = (
            weakref.WeakKeyDictionary()
        )

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("lr", "max_grad_norm") and name in vars(self):
            raise AttributeError(f"an optimiser's {name} is fixed; a Schedule makes a rate change")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'' if self.lr is None else _checks.show(self.lr)})"

    def _state(self, function: Function) -> core.Optimizer:
        if (state := self._states.get(function)) is None:
            state = self._states[function] = self._new_state(function)
        return state

    def _new_state(self, function: Function, part: StepSize = 1.0) -> core.Optimizer:
        """An automatic rate is multiplied by `part`."""
        runs = function.runs
        softmax = function._actions and function._actions.choices
        shares = self._network_shares if isinstance(function._features, MLP) else self._shares
        share = shares[2 if function._kind is None else 0 if softmax else 1]
        rate = schedule.table("lr", part if self.lr is None else self.lr, runs)
        if self.lr is None:
            rate = rate * [share, share, 1, 1]
        most = np.full(runs or 1, math.inf)
        if self.max_grad_norm is not None:
            most = _checks.per_run("max_grad_norm", self.max_grad_norm, runs)
        weights = math.prod(function._each)
        _memory.require(32 * weights * (function.runs or 1), f"{self!r} for {function!r}")
        epsilon = self._epsilon or (self._relative_epsilon if self.lr is None else 1e-8)
        return function._home.encoding.kernels.Optimizer(
            self._adam,
            rate,
            self.lr is None,
            most,
            *self._betas,
            epsilon,
            weights,
        )

    def _state_of(self, run: int | None) -> State:
        """With the functions that it steps, so that a copy steps their copies."""
        stepped = []
        for function, state in list(self._states.items()):
            runs, which = _stateful.chosen(function.runs, run)
            with function._lock:
                stepped.append([function, state.get_state(which.start, runs or 1)])
        given = {"lr": self.lr, "max_grad_norm": self.max_grad_norm}
        return {
            **{name: v if run is None else schedule.of_run(v, run) for name, v in given.items()},
            **{name: np.array(getattr(self, f"_{name}"), np.float64) for name in _CONSTANTS},
            "stepped": stepped,
        }

    def __setstate__(self, state: State) -> None:
        Optimizer.__init__(self, state["lr"], max_grad_norm=state["max_grad_norm"])
        for name, shape in _CONSTANTS.items():
            value = _checks.reals(name, _stateful.array(state, name, np.float64, *shape), 0)
            setattr(self, f"_{name}", value.tolist())
        for function, fields in state["stepped"]:
            self._state(function).set_state(0, fields, function.runs or 1)


class SGD(Optimizer):
    """weights += lr·gradient.

    `lr` is a number, a `Schedule` or one of those per run. Left out, the step has a set length.
    `max_grad_norm` shortens a gradient that is longer.
    """

    _adam, _shares = False, (0.3, 0.1, 0.3)
    _network_shares = (0.3, 0.1, 0.3)


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015). `lr` and `max_grad_norm` are as for `SGD`.

    Left out, `lr` suits the features and the size of the errors, and `epsilon` is relative to the
    length of the gradient. With a given `lr`, `epsilon` defaults to 1e-8.
    """

    _adam, _shares = True, (0.15, 0.02, 0.17)
    _network_shares = (0.1, 0.1, 0.3)

    def __init__(
        self,
        lr: StepSize | None = None,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float | None = None,
        max_grad_norm: ArrayLike | None = None,
    ) -> None:
        super().__init__(lr, max_grad_norm=max_grad_norm)
        pair = _checks.reals("betas", betas, 0, 1 - 1e-7)
        if pair.shape != (2,):
            raise ValueError(f"betas must be two numbers, got {_checks.show(betas)}")
        self._betas = (pair[0], pair[1])
        if epsilon is not None:
            self._epsilon = _checks.real("epsilon", epsilon, 1e-300)
