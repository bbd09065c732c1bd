"""The base of the learners that collect a batch and then update on it."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Literal, Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from eligo import _checks, _fitting, _interrupts, _stateful, _task, collector, replay, schedule
from eligo._function import Function, Home
from eligo._simd import core
from eligo._stateful import State
from eligo._task import EnvLike
from eligo.batch import Array, Batch
from eligo.features import Features
from eligo.learner import Learner
from eligo.optimizers import SGD, Adam, Optimizer
from eligo.policies import GaussianPolicy, SoftmaxPolicy
from eligo.replay import ReplayBuffer
from eligo.returns import gae
from eligo.schedule import Schedule, StepSize
from eligo.values import ActionValues, ValueFunction

_NUM_ENVS, _BATCH_SIZE = 16, 4096
# Monte Carlo gradients are noisier, and need more.
_BATCH_SIZE_OF_EPISODES = 8192
# isinstance is slow for an abstract class, and every update asks it of every attribute.
_is_function = partial(type.__instancecheck__, Function)


class Settings(TypedDict, total=False):
    """The arguments that every batch learner passes on to `BatchLearner`."""

    env_kwargs: Mapping[str, Any] | None
    features: Features | None
    critic_features: Features | None
    gamma: ArrayLike
    batch_steps: int | None
    batch_episodes: int | None
    actor_lr: StepSize | None
    critic_lr: StepSize | None
    optimizer: Literal["adam", "sgd"]
    entropy: ArrayLike
    max_grad_norm: ArrayLike | None
    discount_gradient: bool
    masked: bool
    runs: int | None
    seed: int | None
    threads: int | None
    dtype: DTypeLike


class StepSettings(Settings, total=False):
    """The same for one whose batches need not be whole episodes."""

    num_envs: int | None


class BatchLearner(Learner):
    """Subclass it and write `update(batch)`. It supplies all that the other learners have.

    A batch is `batch_steps` steps of each of `num_envs` environments. If `batch_episodes` is given,
    or the subclass sets `whole_episodes`, it is whole episodes end to end: that many, or as many as
    reach `batch_steps`.

    Inside `update`, pass `per_run=True` wherever the batch's arrays are inputs. `gamma`, `lam` and
    `entropy` are floats, or else `[R, 1, 1]`, so that they broadcast over a batch. `setting` gives
    a subclass's own arguments that form.

    Args:
        actor_lr, critic_lr: The rates of `actor_optimizer` and `critic_optimizer`.
        optimizer: "adam" or "sgd".
        max_grad_norm: Both optimisers shorten a gradient that is longer.
        critic: Whether there is one.

    The other arguments are kept for `update` to use, or are as for `ActorCritic`.

    >>> import eligo
    >>> class OneStep(BatchLearner):
    ...     def update(self, batch):
    ...         values, ahead = (self.critic(o, per_run=True) for o in (batch.obs, batch.next_obs))
    ...         how = {"gamma": self.gamma, "terminated": batch.terminated}
    ...         deltas = eligo.td_errors(batch.rewards, values, ahead, **how)
    ...         self.critic.fit(batch, values + deltas, self.critic_optimizer)
    ...         self.actor.ascend(batch, deltas, self.actor_optimizer)
    >>> OneStep("CartPole-v1", runs=2, seed=0).learn(steps=10_000).metrics["entropy"].shape
    (2, 2)
    """

    whole_episodes: ClassVar[bool] = False
    default_features: ClassVar[Features | None] = None
    """Left at None, they suit the observation space."""
    default_batch_size: ClassVar[int | None] = None
    """The steps of all environments together, where `batch_steps` is left out."""

    actor: SoftmaxPolicy | GaussianPolicy
    critic: ValueFunction
    _core: core.Collector
    _remakes = (
        "num_envs",
        "batch_steps",
        "batch_episodes",
        "_by_episodes",
        "_copies",
        "_interrupts",
        "_shaped",
    )

    def __init__(
        self,
        env: EnvLike,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        features: Features | None = None,
        critic_features: Features | None = None,
        critic: bool = True,
        gamma: ArrayLike = 0.99,
        lam: ArrayLike = 0.9,
        num_envs: int | None = None,
        batch_steps: int | None = None,
        batch_episodes: int | None = None,
        actor_lr: StepSize | None = None,
        critic_lr: StepSize | None = None,
        optimizer: Literal["adam", "sgd"] = "adam",
        entropy: ArrayLike = 0.0,
        normalize_advantages: bool = True,
        max_grad_norm: ArrayLike | None = None,
        discount_gradient: bool = False,
        masked: bool = False,
        runs: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        self._runs = runs = self._checked_runs(runs)
        self._shaped: list[Any] = []
        self._settings = {}
        self.gamma = self.setting("gamma", gamma, 0, 1)
        self.lam = self.setting("lam", lam, 0, 1)
        self.entropy = self.setting("entropy", entropy)
        self.normalize_advantages = _checks.switch("normalize_advantages", normalize_advantages)
        self.discount_gradient = _checks.switch("discount_gradient", discount_gradient)
        self._take_sizes(env, num_envs, batch_steps, batch_episodes)
        for name, rate in (("actor_lr", actor_lr), ("critic_lr", critic_lr)):
            if rate is not None:
                schedule.table(name, rate, runs)
        if max_grad_norm is not None:
            _checks.per_run("max_grad_norm", max_grad_norm, runs)
        kind = Adam if _checks.choice("optimizer", optimizer, ("adam", "sgd")) == "adam" else SGD
        self.actor_optimizer: Optimizer = kind(actor_lr, max_grad_norm=max_grad_norm)
        self.critic_optimizer: Optimizer = kind(critic_lr, max_grad_norm=max_grad_norm)
        super().__init__(
            env,
            env_kwargs=env_kwargs,
            features=self.default_features if features is None else features,
            critic_features=critic_features,
            critic="values" if _checks.switch("critic", critic) else None,
            critic_lr=critic_lr,
            masked=masked,
            runs=runs,
            seed=seed,
            threads=threads,
            dtype=dtype,
        )

    @abstractmethod
    def update(self, batch: Batch) -> Mapping[str, ArrayLike] | None:
        """Learns from one batch. It may return metrics of its own: by name, a number per run."""

    def setting(self, name: str, value: ArrayLike, least: float = 0, most: float = math.inf) -> Any:
        """Checks a real-valued argument. Gives a float or, if the runs differ, `[R, 1, 1]`.

        Keep the result in an attribute, so that `agent[k]` gets its own run's value.
        """
        least, most = _checks.bound("least", least), _checks.bound("most", most)
        values = _checks.per_run(name, value, self._runs, least, most)
        if (values == values[0]).all():
            return float(values[0])
        self._shaped.append(values.reshape(-1, 1, 1))
        return self._shaped[-1]

    def schedule(self, name: str, value: StepSize) -> Schedule:
        """The same for an argument that may be a `Schedule`, such as a `clip`."""
        return schedule.of_table(schedule.table(name, value, self._runs))

    def minibatch_size(self, given: int | None, default: int) -> int:
        """Checks a `minibatch` against the batch. Left out, it is `default` or a smaller batch."""
        default = _checks.integer("default", default)
        size = self.num_envs * self.batch_steps if self.batch_steps else math.inf
        if given is None:
            return int(min(default, size))
        if (given := _checks.integer("minibatch", given)) > size:
            raise ValueError(
                f"minibatch must be at most a batch, of num_envs × batch_steps = {size:,} steps, "
                f"got {given:,}"
            )
        return given

    def advantages(self, batch: Batch) -> tuple[Array, Array]:
        """The critic's values of the batch's steps, and the advantages that GAE makes of them."""
        _fitting.require_batch(batch)
        if self.critic is None:
            raise ValueError(
                "advantages need a critic, but this learner was made with critic=False"
            )
        values = self.critic(batch.obs, per_run=True)
        return values, gae(
            batch.rewards,
            values,
            self.critic(batch.next_obs, per_run=True),
            gamma=self.gamma,
            lam=self.lam,
            terminated=batch.terminated,
            truncated=batch.truncated,
            axis=-2,
        )

    def make_action_values(self) -> ActionValues:
        """New action values for each run, on the critic's features and the learner's ranges."""
        features = self._critic_features or self._features
        return ActionValues._at(self.actor._home, features, self._task.actions)

    def make_replay_buffer(self, capacity: int) -> ReplayBuffer:
        """A new buffer for each run. One that the steps could not fit in is refused at once."""
        capacity, actions = _checks.integer("buffer", capacity), self._task.actions
        numbers = 2 * self._task.observations.size + actions.size + 1
        replay.require_room(capacity, self._runs, numbers * self._encoding.dtype.itemsize)
        seed = _checks.NumberedSeed(self._seed, self._numbers)
        return ReplayBuffer(capacity, runs=self._runs, seed=seed)

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("num_envs", "batch_steps", "batch_episodes") and name in vars(self):
            raise AttributeError(f"a learner's {name} is fixed when it is made")
        super().__setattr__(name, value)

    def _take_sizes(
        self, env: EnvLike, num_envs: int | None, steps: int | None, episodes: int | None
    ) -> None:
        num_envs = _checks.optional_integer("num_envs", num_envs)
        steps = _checks.optional_integer("batch_steps", steps)
        self.batch_episodes = _checks.optional_integer("batch_episodes", episodes)
        whole = self._saved["parts"]["whole_episodes"] if self._saved else self.whole_episodes
        self._by_episodes = bool(whole) or episodes is not None
        _checks.either(batch_episodes=episodes, batch_steps=steps)
        if self._by_episodes and num_envs not in (None, 1):
            raise ValueError(
                f"whole episodes lie end to end, so num_envs must be 1, got {num_envs}"
            )
        single = self._by_episodes or _task.is_one_env(env)
        self.num_envs = self._copies = num_envs or (1 if single else _NUM_ENVS)
        size = self.default_batch_size or (
            _BATCH_SIZE_OF_EPISODES if self._by_episodes else _BATCH_SIZE
        )
        self.batch_steps = None if episodes else steps or max(1, size // self.num_envs)

    def _build(self, home: Home) -> None:
        task, key = self._task, _checks.key(self._seed, 0)
        if self._saved:
            self._adopt(home, self._saved["parts"], self._saved["attributes"])
        else:
            self.actor = self._policy_class()._at(home, self._features, task.actions)
            self.critic = None  # type: ignore[assignment]
            if self._critic_features is not None:
                self.critic = ValueFunction._at(home, self._critic_features, None)
        rows = (self.batch_steps or 2 * (self.batch_episodes or 0)) * self.num_envs
        collector.require_room(self.actor, self.num_envs, rows)
        if self._by_episodes:
            task.require_an_end(type(self).__name__)
            self._core = episodes = collector.by_episodes(task, self._supply, self.actor, key)
            episodes.resize(
                self.batch_episodes or collector.NO_LIMIT, self.batch_steps or collector.NO_LIMIT
            )
        else:
            self._core = steps = collector.by_steps(
                task, self._supply, self.actor, key, self.num_envs
            )
            steps.resize(rows // self.num_envs)

    def _adopt(self, home: Home, parts: State, attributes: State) -> None:
        """Takes over copied functions, as the copied optimisers know them."""

        def belongs(value: object) -> bool:
            if not isinstance(value, Function):
                return False
            return value._home.encoding is home.encoding and value.runs == home.runs

        actor = parts["actor"]
        _stateful.require(isinstance(actor, self._policy_class()) and belongs(actor), "actor")
        _stateful.require(actor._actions.space == self._task.actions.space, "actor")
        self.actor, self.critic = actor, parts["critic"]
        for function in filter(belongs, (actor, self.critic, *attributes.values())):
            function._join(home)

    def _advance(
        self, limits: tuple[int | None, int | None, float | None], ticks: int, threads: int
    ) -> bool:
        if self._core.work(*limits, ticks, threads):
            return True
        with self._interrupts:
            if (batch := collector.take(self._core, self.actor, self.num_envs)) is not None:
                self._learn_from(batch)
        return batch is not None

    def _work(self, *limits: Any, **more: Any) -> None:
        with _interrupts.deferrable() as self._interrupts:
            super()._work(*limits, **more)

    def _learn_from(self, batch: Batch) -> None:
        own = self.update(batch)
        if own is not None and not isinstance(own, Mapping):
            raise TypeError(
                f"update must return None or a dict of metrics, got {_checks.show(own)}"
            )
        metrics: dict[str, Any] = {}
        names = {
            self.actor: ("actor_loss", "entropy"),
            self.critic: ("critic_loss", "explained_variance"),
        }
        for function in filter(_is_function, vars(self).values()):
            if (report := function._report) is not None:
                function._report = None
                metrics.update(zip(names.get(function, ()), report, strict=False))
                for run in report[2].nonzero()[0].tolist():
                    self._core.stop(run)
        for name, value in (own or {}).items():
            values = (
                _checks.real_array(f"update's metric {name!r}", value).astype(np.float64).ravel()
            )
            if values.size not in (1, self._runs):
                raise ValueError(
                    f"update's metric {name!r} must be a number per run, got {np.shape(value)}"
                )
            metrics[name] = np.broadcast_to(values, self._runs or 1)
        self.history._add_metrics(batch.valid[..., 0, 0].ravel(), metrics)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        if (run := memo.get("run")) is not None and self._runs:
            memo |= {id(shaped): float(shaped[run, 0, 0]) for shaped in self._shaped}
        return super().__deepcopy__(memo)

    def _arguments(self, runs: slice) -> dict[str, Any]:
        """The rest are attributes."""
        sizes = {name: vars(self)[name] for name in ("num_envs", "batch_steps", "batch_episodes")}
        return {"critic": self._critic_features is not None, **sizes}

    def _parts(self, runs: slice) -> State:
        own = {"whole_episodes": self._by_episodes, "settings_per_run": self._shaped}
        return {"actor": self.actor, "critic": self.critic, **own}

    def _take_parts(self, parts: State) -> None:
        self._shaped = parts["settings_per_run"] if self._runs else []

    def _describe_settings(self) -> list[str]:
        shown: dict[str, object] = {
            "gamma": self.gamma if isinstance(self.gamma, float) else "<per run>"
        }
        shown |= {"batch_episodes": self.batch_episodes, "batch_steps": self.batch_steps}
        shown["num_envs"] = None if self._by_episodes else self.num_envs
        return [f"{name}={value}" for name, value in shown.items() if value is not None]
