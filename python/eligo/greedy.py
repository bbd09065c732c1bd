"""The policy of a value method."""

from __future__ import annotations

import copy
from typing import Any, Self

from numpy.typing import ArrayLike

from eligo import _checks, _stateful
from eligo._stateful import State
from eligo.policies import DiscretePolicy
from eligo.values import ActionValues


class GreedyPolicy(DiscretePolicy):
    """Acts on the live `values`: ε-greedily, or by a softmax of q / `temperature`.

    Ties share their probability equally. With neither argument it is greedy. Its `weights` are
    those of `values`, and it has no gradient.

    >>> import eligo, gymnasium
    >>> q = eligo.ActionValues(*[gymnasium.spaces.Discrete(4)] * 2, eligo.Constant())
    >>> q.weights = [[0], [1], [1], [0]]
    >>> GreedyPolicy(q, epsilon=0.5).probs(0)
    array([0.125, 0.375, 0.375, 0.125], dtype=float32)
    """

    def __init__(
        self,
        values: ActionValues,
        *,
        epsilon: ArrayLike | None = None,
        temperature: ArrayLike | None = None,
    ) -> None:
        if not (isinstance(values, ActionValues) and values._actions and values._actions.single):
            raise TypeError(
                f"values must be ActionValues of Discrete actions, got {_checks.show(values)}"
            )
        _checks.either(epsilon=epsilon, temperature=temperature)
        kernels, soft = values._home.encoding.kernels, temperature is not None
        self._adopt(values, kernels.greedy(values._actions.single, soft, values.runs or 1), soft)
        amount = temperature if soft else epsilon
        self.exploration = 0.0 if amount is None else amount

    @classmethod
    def _over(cls, values: ActionValues, kind: Any, soft: bool) -> Self:
        self = object.__new__(cls)
        self._adopt(values, kind, soft)
        return self

    def _adopt(self, values: ActionValues, kind: Any, soft: bool) -> None:
        self.values, self._soft = values, soft
        self._settle(values._home, values._features, values._actions, values._function, kind)

    @property
    def exploration(self) -> Any:
        """The ε or the temperature: `[R]`. A learner sets it from its own schedule as it learns."""
        with self._lock:
            amounts = self._kind.exploration
        return amounts if self.runs else amounts[0]

    @exploration.setter
    def exploration(self, value: ArrayLike) -> None:
        name, most = ("temperature", 1e30) if self._soft else ("epsilon", 1)
        with self._lock:
            self._kind.exploration = _checks.per_run(name, value, self.runs, 0, most)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def _state_of(self, run: int | None) -> State:
        memory = self._memory_of(_stateful.chosen(self.runs, run)[1])
        return {"values": self.values, "soft": self._soft, **memory}

    def __setstate__(self, state: State) -> None:
        how = {"temperature" if state["soft"] else "epsilon": 0.0}
        GreedyPolicy.__init__(self, state["values"], **how)
        self._recall(state)

    def _memory_of(self, runs: slice) -> State:
        with self._lock:
            return super()._memory_of(runs) | {"exploration": self._kind.exploration[runs]}

    def _recall(self, memory: State) -> None:
        super()._recall(memory)
        amounts = _stateful.array(memory, "exploration", float, self.runs or 1)
        self.exploration = amounts if self.runs else amounts[0]
