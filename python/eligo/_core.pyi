"""The compiled core. Each `_core_<instruction set>` module has this interface."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Array: TypeAlias = NDArray[Any]
_Floats: TypeAlias = NDArray[np.float64]

compiler: str
float32: Kernels
float64: Kernels

def usable_cores() -> int: ...
def scan(kind: int, *operands_n_axis_checked: object) -> _Array | None: ...

class Inputs:
    def __init__(self, origin: ArrayLike, states: int, /) -> None: ...

class FiniteModel:
    def __init__(
        self,
        states: int,
        actions: int,
        starts: _Array,
        probabilities: _Array,
        next: _Array,
        rewards: _Array,
        terminated: _Array,
        /,
    ) -> None: ...

class Arguments:
    def __init__(self, values: Mapping[str, float], model: FiniteModel | None, /) -> None: ...

class Vector:
    def __init__(
        self,
        dynamics: str,
        arguments: Arguments,
        count: int,
        choices: int,
        discrete: bool,
        time_limit: int | None,
        autoreset: int,
        threads: int,
        /,
    ) -> None: ...
    def seed(self, high: int, low: int, envs: _Array, first: int, /) -> None: ...
    def reset(self, chosen: _Array | None, options: Arguments, /) -> _Array: ...
    def step(
        self, actions: ArrayLike, with_probabilities: bool, /
    ) -> tuple[_Array, _Array, _Array, _Array, _Array, tuple[_Array, _Array] | None]: ...
    def ended(self, env: int, /) -> bool: ...
    def state(self, env: int, /) -> list[float]: ...

class Environment: ...
class Basis: ...

class Policy:
    outputs: int

class Function:
    def __init__(self, basis: Basis, outputs: int, runs: int, /) -> None: ...
    def get_weights(self) -> _Array: ...
    def set_weights(self, weights: _Array, /) -> None: ...

class Applier:
    calls: int
    def __init__(
        self,
        function: Function,
        policy: Policy | None,
        inputs: Inputs,
        action_inputs: Inputs,
        runs: int | None,
        observation: Sequence[int],
        weights: Sequence[int],
        low: _Array,
        high: _Array,
        key: int,
        first_run: int,
        threads: int,
        /,
    ) -> None: ...
    def act(
        self, obs: object, mask: object, per_run: bool, deterministic: bool, clipped: bool, /
    ) -> Any: ...
    def features(self, obs: object, per_run: bool, /) -> _Array: ...
    def values(self, obs: object, actions: object, mask: object, per_run: bool, /) -> _Array: ...
    def parameters(self, obs: object, mask: object, per_run: bool, /) -> _Array: ...
    def log_prob(self, obs: object, actions: object, mask: object, per_run: bool, /) -> _Array: ...
    def entropy(self, obs: object, mask: object, per_run: bool, /) -> _Array: ...
    def eligibility(
        self, obs: object, actions: object, mask: object, per_run: bool, /
    ) -> _Array: ...
    def gradient(
        self, obs: object, actions: object, scale: object, mask: object, per_run: bool, /
    ) -> _Array: ...

class Evaluation:
    def __init__(
        self,
        task: Environment,
        actor: Function,
        policy: Policy,
        steps: int | None,
        deterministic: bool,
        key: int,
        first_run: int,
        threads: int,
        totals: _Floats,
        /,
    ) -> None: ...
    def work(self, ticks: int, threads: int, /) -> bool: ...

class Learner:
    def __init__(
        self,
        algorithm: str,
        environment: Environment,
        policy: Policy,
        actor_basis: Basis,
        critic_basis: Basis | None,
        gamma: _Floats,
        lam: _Floats,
        entropy: _Floats,
        actor_lr: _Floats,
        automatic_actor: bool,
        critic_lr: _Floats,
        automatic_critic: bool,
        discount_gradient: bool,
        key: int,
        threads: int,
        /,
    ) -> None: ...
    def actor(self) -> Function: ...
    def critic(self) -> Function: ...
    def start(self) -> None: ...
    def work(
        self,
        steps: int | None,
        episodes: int | None,
        target: float | None,
        ticks: int,
        threads: int,
        /,
    ) -> bool: ...
    def steps(self) -> NDArray[np.int64]: ...
    def steps_at_start(self) -> NDArray[np.int64]: ...
    def episodes(self) -> NDArray[np.int64]: ...
    def diverged(self) -> NDArray[np.bool_]: ...
    def recent_returns(self) -> _Floats: ...
    def returns_so_far(self) -> _Floats: ...
    def log(self, run: int, /) -> dict[str, _Array]: ...
    def get_state(self, run: int, /) -> dict[str, _Array]: ...
    def set_state(self, run: int, state: dict[str, _Array], /) -> None: ...

_Function = Function
_Learner = Learner
_Applier = Applier
_Evaluation = Evaluation

class Kernels:
    """A submodule: all that depends on the precision."""

    lanes: int
    Function: type[_Function]
    Applier: type[_Applier]
    Evaluation: type[_Evaluation]
    Learner: type[_Learner]
    def native_environment(
        self, dynamics: str, arguments: Arguments, time_limit: int | None, /
    ) -> Environment: ...
    def python_environment(
        self,
        make: Callable[[], object],
        inputs: Inputs,
        shape: Sequence[int],
        first_action: int | None,
        low: _Array,
        high: _Array,
        has_time_limit: bool,
        /,
    ) -> Environment: ...
    def explore(
        self,
        task: Environment,
        low: _Floats,
        high: _Floats,
        discrete: bool,
        walks: int,
        steps: int,
        /,
    ) -> _Floats: ...
    def identity(self, origin: _Floats, /) -> Basis: ...
    def one_hot(self, states: int, /) -> Basis: ...
    def table(self, x: _Array, /) -> Basis: ...
    def per_action(self, origin: _Floats, /) -> Basis: ...
    def fourier(self, order: int, ranges: _Floats, /) -> Basis: ...
    def aggregate(self, bins: Sequence[int], cells: int, ranges: _Floats, /) -> Basis: ...
    def polynomial(self, counts: Sequence[int], ranges: _Floats, /) -> Basis: ...
    def rbf(self, counts: Sequence[int], ranges: _Floats, /) -> Basis: ...
    def tiles(
        self,
        tiles_each: int,
        bins: _Floats,
        offsets: _Floats,
        strides: _Array,
        hash_bits: int,
        ranges: _Floats,
        /,
    ) -> Basis: ...
    def softmax(self, actions: int, centred: bool, /) -> Policy: ...
    def gaussian(self, ranges: _Floats, /) -> Policy: ...
    def function_bytes(self, basis: Basis, outputs: int, /) -> float: ...
    def run_bytes(
        self,
        environment: Environment,
        policy: Policy,
        actor: Basis,
        critic: Basis | None,
        traced: bool,
        /,
    ) -> float: ...
