"""The compiled core. Each `_core_<instruction set>` module has this interface."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Array: TypeAlias = NDArray[Any]
_Floats: TypeAlias = NDArray[np.float64]
_Streams: TypeAlias = tuple[int, _Array]

compiler: str
float32: Kernels
float64: Kernels

def usable_cores() -> int: ...
def scan(kind: int, *operands_n_axis_checked: object) -> _Array | None: ...

class Inputs:
    def __init__(self, origin: ArrayLike, counts: ArrayLike, /) -> None: ...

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

class CompiledTask:
    def __init__(
        self,
        addresses: Sequence[int],
        parameters: _Array,
        state_size: int,
        least: _Floats,
        most: _Floats,
        whole_inputs: bool,
        largest_reward: float,
        low: _Floats,
        high: _Floats,
        discrete: bool,
        masks: ArrayLike,
        time_limit: int | None,
        explain: Callable[..., BaseException],
        /,
    ) -> None: ...

class VectorSettings:
    def __init__(
        self,
        count: int,
        actions: Inputs,
        action_shape: Sequence[int],
        form: int,
        time_limit: int | None,
        autoreset: int,
        threads: int,
        /,
    ) -> None: ...

class Vector:
    @overload
    def __init__(self, task: CompiledTask, settings: VectorSettings, /) -> None: ...
    @overload
    def __init__(
        self, dynamics: str, arguments: Arguments, settings: VectorSettings, /
    ) -> None: ...
    def seed(self, high: int, low: int, envs: _Array, first: int, /) -> None: ...
    def reset(
        self, chosen: _Array | None, options: Arguments, with_detail: bool, /
    ) -> tuple[_Array, _Array]: ...
    def step(
        self, actions: ArrayLike, with_detail: bool, /
    ) -> tuple[_Array, _Array, _Array, _Array, _Array, tuple[_Array, _Array] | None]: ...
    def ended(self, env: int, /) -> bool: ...
    def state(self, env: int, /) -> list[float]: ...

class Environment:
    observation_size: int

class Basis: ...

class Policy:
    outputs: int
    exploration: _Floats

class Function:
    def __init__(self, basis: Basis, outputs: int, runs: int, /) -> None: ...
    def initialise(self, streams: _Streams, /) -> None: ...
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
        flatten: Callable[[Any], object] | None,
        weights: Sequence[int],
        low: _Array,
        high: _Array,
        ranges: _Floats,
        streams: _Streams,
        threads: int,
        /,
    ) -> None: ...
    def act(
        self, obs: object, mask: object, per_run: bool, deterministic: bool, clipped: bool, /
    ) -> Any: ...
    def features(self, obs: object, per_run: bool, /) -> _Array: ...
    def values(self, obs: object, actions: object, mask: object, per_run: bool, /) -> _Array: ...
    def action_gradient(self, obs: object, actions: object, per_run: bool, /) -> _Array: ...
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
        streams: _Streams,
        threads: int,
        totals: _Floats,
        /,
    ) -> None: ...
    def endless_run(self) -> int: ...
    def work(self, ticks: int, threads: int, /) -> bool: ...

class Runs:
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
    def endless(self) -> NDArray[np.bool_]: ...
    def recent_returns(self) -> _Floats: ...
    def unfinished(self, run: int) -> _Floats: ...
    def log(self, run: int, /) -> dict[str, _Array]: ...
    def get_state(self, first: int, runs: int = 1) -> dict[str, _Array]: ...
    def set_state(self, first: int, arrays: dict[str, _Array], runs: int = 1) -> None: ...

class Learner(Runs):
    def __init__(
        self,
        algorithm: str,
        environment: Environment,
        policy: Policy,
        actor_basis: Basis,
        critic_basis: Basis | None,
        settings: Mapping[str, object],
        streams: _Streams,
        threads: int,
        require_memory: Callable[[float], None],
        /,
    ) -> None: ...
    def actor(self) -> Function: ...
    def critic(self) -> Function: ...

class Collector(Runs):
    def take(self) -> tuple[Any, ...] | None: ...
    def stop(self, run: int, /) -> None: ...

class StepCollector(Collector):
    def __init__(
        self, policy: Applier, task: Environment, streams: _Streams, environments: int, /
    ) -> None: ...
    def resize(self, steps: int, /) -> None: ...

class EpisodeCollector(Collector):
    def __init__(self, policy: Applier, task: Environment, streams: _Streams, /) -> None: ...
    def resize(self, episodes: int, steps: int, /) -> None: ...

class Optimizer:
    def __init__(
        self,
        adam: bool,
        rate: _Floats,
        automatic: bool,
        most_norm: _Floats,
        beta1: float,
        beta2: float,
        epsilon: float,
        weights: int,
        /,
    ) -> None: ...
    def report(self) -> _Floats: ...
    def get_state(self, first: int, runs: int = 1) -> dict[str, _Array]: ...
    def set_state(self, first: int, arrays: dict[str, _Array], runs: int = 1) -> None: ...

_Function = Function
_Learner = Learner
_Applier = Applier
_Evaluation = Evaluation
_StepCollector = StepCollector
_EpisodeCollector = EpisodeCollector
_Optimizer = Optimizer
_Views: TypeAlias = tuple[_Array | None, ...]

class Kernels:
    """A submodule: all that depends on the precision."""

    lanes: int
    Function: type[_Function]
    Applier: type[_Applier]
    Evaluation: type[_Evaluation]
    Learner: type[_Learner]
    StepCollector: type[_StepCollector]
    EpisodeCollector: type[_EpisodeCollector]
    Optimizer: type[_Optimizer]
    def native_environment(
        self, dynamics: str, arguments: Arguments, time_limit: int | None, /
    ) -> Environment: ...
    def compiled_environment(self, task: CompiledTask, inputs: Inputs, /) -> Environment: ...
    def masked(self, inner: Environment, table: _Array, /) -> Environment: ...
    def python_environment(
        self,
        make: Callable[[], object],
        inputs: Inputs,
        leaves: list[Any],
        low: _Array,
        high: _Array,
        masked: bool,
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
    def flattened(
        self, inputs: _Floats, counts: _Array, hidden: Sequence[int], relu: bool, /
    ) -> Basis: ...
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
    def factored(self, counts: _Array, /) -> Policy: ...
    def greedy(self, actions: int, soft: bool, runs: int, /) -> Policy: ...
    def gaussian(self, ranges: _Floats, /) -> Policy: ...
    def replay_bytes(self, capacity: int, size: int, /) -> float: ...
    def dqn(
        self,
        actor: _Applier,
        target: _Function,
        optimizer: _Optimizer,
        task: Environment,
        streams: _Streams,
        settings: Mapping[str, object],
        /,
    ) -> Runs: ...
    def function_bytes(self, basis: Basis, outputs: int, runs: int, /) -> float: ...
    def fit(
        self,
        function: _Applier,
        optimizer: _Optimizer,
        batch: _Views,
        targets: _Array,
        first_epoch: int,
        last_epoch: int,
        epochs: int,
        minibatch: int,
        ascent: Mapping[str, object],
        /,
    ) -> None: ...
    def advantages(self, batch: _Views, estimator: tuple[object, ...], runs: int, /) -> _Array: ...
    def policy_gradient(
        self, policy: _Applier, batch: _Views, estimator: tuple[object, ...], most_episodes: int, /
    ) -> _Array: ...
    def weigh_episodes(
        self, policy: _Applier, batch: _Views, gamma: _Floats, /
    ) -> list[_Floats]: ...
