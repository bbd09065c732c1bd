"""What every learner can do."""

from __future__ import annotations

import copy
import operator
import os
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NoReturn, Self

from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from numpy.typing import ArrayLike, DTypeLike

from eligo import (
    _checks,
    _encoding,
    _evaluation,
    _learner_state,
    _learning,
    _memory,
    _stateful,
    schedule,
)
from eligo._checks import Floats
from eligo._function import Home, Obs, held
from eligo._learning import Limits
from eligo._locks import Lock
from eligo._progress import Progress
from eligo._simd import core
from eligo._spaces import Observations
from eligo._stateful import State, Stateful
from eligo._task import EnvLike, Supply, Task
from eligo.features import Features, default_features
from eligo.history import History
from eligo.policies import GaussianPolicy, Policy, SoftmaxPolicy
from eligo.values import ActionValues, ValueFunction

# An upper bound on what a run takes up besides its weights, in bytes.
_RUN_OVERHEAD = 4096


class Learner(Stateful):
    """The base of all learners: one run, or `runs` independent ones, on one environment.

    Attributes:
        actor: The live policy.
        critic: The live value function, or None if the learner has none.
        history: The record of all learning so far.
        seed: The seed that was given or drawn.
    """

    actor: Policy = held()
    critic: ValueFunction | ActionValues | None
    history: History
    not_saved: ClassVar[Sequence[str]] = ()
    """A subclass's attributes that files, pickles and copies leave out. They come back as None."""

    _held_actor: Policy
    _core: core.Runs
    _copies = 1
    """The environments that one run steps together."""
    _continuing = False
    """Whether it maximises the reward per step."""
    _only_discrete = False
    _settings: dict[str, Floats]
    """The core's real-valued settings, with a number or a row of a schedule for each run."""
    _automatic: Sequence[str] = ()
    """Those of them that are shares in an automatic rule."""
    _saved: Mapping[str, Any] = {}
    """While a constructor makes it again, the state from which."""
    _remakes: ClassVar[Sequence[str]]
    """Set by each class whose constructor takes `_arguments`: the attributes that it makes again,
    besides those of every learner."""
    _in_chunk = False

    def __init__(
        self,
        env: EnvLike,
        *,
        env_kwargs: Mapping[str, Any] | None,
        features: Features | None,
        critic_features: Features | None = None,
        critic: Literal["values", "action values"] | None = None,
        critic_lr: object = None,
        masked: bool,
        runs: int | None,
        seed: int | None,
        threads: int | None,
        dtype: DTypeLike,
    ) -> None:
        for name, value in (("critic_features", critic_features), ("critic_lr", critic_lr)):
            if critic is None and value is not None:
                raise ValueError(f"{name} needs a critic, and with these settings there is none")
        self._runs = runs
        self._seed = _checks.seed(seed)
        self._threads = _checks.threads(threads)
        self._given_threads = None if threads is None else self._threads
        precision = _checks.precision(dtype)
        task = self._saved.get("task") or Task(env, env_kwargs, (runs or 1) * self._copies, masked)
        self._task: Task = task
        if self._only_discrete and not task.actions.single:
            raise TypeError(
                f"{type(self).__name__} needs Discrete actions, as it compares the values of "
                f"all of them, got {task.actions.space!r}; ActorCritic and PPO take these"
            )
        observations = task.observations
        self._features = features = _encoding.checked(
            "features",
            self._default_features(observations) if features is None else features,
            observations,
            task.actions.single,
        )
        choices = task.actions.single if critic == "action values" else 0
        if critic and critic_features is None:
            unsuited = features._actions(observations) and not choices
            critic_features = default_features(observations) if unsuited else features
        if critic_features is not None:
            _encoding.checked("critic_features", critic_features, observations, choices)
        self._critic_features = critic_features
        used = [features] if critic_features is None else [features, critic_features]
        self._encoding: _encoding.Encoding = self._saved.get("encoding") or _encoding.Encoding(
            observations, used, precision, task.find_ranges, recentre=task.recentres
        )
        self._numbers, self._evaluations = _checks.run_numbers(seed, runs), 0
        self._assemble()

    @staticmethod
    def _checked_runs(runs: int | None) -> int | None:
        runs = _checks.optional_integer("runs", runs)
        _memory.require((runs or 1) * _RUN_OVERHEAD, f"runs={runs}")
        return runs

    @property
    def runs(self) -> int | None:
        """The number of runs, or None for a single learner with no axis of runs."""
        return self._runs

    @property
    def seed(self) -> int:
        """The seed that was given, or the one drawn in its place."""
        return self._seed

    @property
    def native(self) -> bool:
        """Whether the environment runs without Python."""
        return self._task.twin is not None

    @property
    def observation_space(self) -> Space[Any]:
        """That of one environment."""
        return self._task.observations.space

    @property
    def action_space(self) -> Space[Any]:
        """That of one environment."""
        return self._task.actions.space

    @property
    def env_spec(self) -> EnvSpec | None:
        """How Gymnasium describes the environment, if it was made from an id."""
        env = self._task.example
        return env.spec if env else None

    def learn(
        self,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        target: float | None = None,
        callback: Callable[[Self], object] | None = None,
        callback_every: int | None = None,
        progress: bool | None = None,
    ) -> History:
        """Goes on from where the last call stopped, until each run meets the first of its limits.

        Args:
            steps: How many more steps each run takes.
            episodes: How many more episodes each run finishes.
            target: A run stops once its last 100 episodes average this return.
            callback: Called with the learner. Returning False stops all runs.
            callback_every: The steps between calls, or the episodes if only `episodes` is given.
                The default is a hundredth of the whole, or 10,000 steps with only a `target`.
            progress: Whether to show a bar. By default, a long call shows one on a terminal or in
                a notebook.

        >>> import eligo
        >>> agent = eligo.ActorCritic("CartPole-v1", seed=0)
        >>> int(agent.learn(1000).steps), int(agent.learn(500).steps)
        (1000, 1500)
        """
        _learning.learn(self, steps, episodes, target, callback, callback_every, progress)
        return self.history

    def evaluate(
        self,
        episodes: int = 100,
        *,
        steps: int | None = None,
        deterministic: bool = False,
        seed: int | None = None,
    ) -> Floats:
        """Plays the policy without learning, on copies of the environment.

        Returns the undiscounted returns `[R, episodes]` of whole episodes or, with `steps`, the
        reward per step `[R]`. They are NaN where a diverged policy gives no action. Without a
        `seed`, each call plays new episodes, which follow from the learner's seed.

        >>> import eligo
        >>> eligo.ActorCritic("CartPole-v1", runs=3, seed=0).evaluate(episodes=20).shape
        (3, 20)
        """
        return _evaluation.evaluate(self, episodes, steps, deterministic, seed)

    def predict(
        self,
        obs: Obs,
        *,
        deterministic: bool = False,
        mask: ArrayLike | None = None,
        per_run: bool = False,
    ) -> Any:
        """For one observation, an action that `env.step` takes; for a batch, a batch.

        With `runs=R` the result starts with an axis of R, and with `per_run=True` so does `obs`.
        `mask` is True for the actions that are allowed. It draws from a stream of its own, so
        learning is not disturbed.

        >>> import eligo
        >>> agent = eligo.ActorCritic("Pendulum-v1", seed=0)
        >>> agent.predict([1.0, 0.0, 0.0], deterministic=True)
        array([0.], dtype=float32)
        """
        if mask is None and self._task.masked:
            raise ValueError("this learner has masked=True, so predict needs mask=")
        with self._lock:
            return self._held_actor._applier.act(obs, mask, per_run, deterministic, True)

    def __getitem__(self, run: int) -> Self:
        """A copy of one run, as a single learner. It goes on exactly as that run would."""
        if self._runs is None:
            raise TypeError("this is a single learner; only one made with runs= can be indexed")
        try:
            run = operator.index(run)
        except TypeError:
            raise TypeError(
                f"a run's index must be a whole number, got {_checks.show(run)}"
            ) from None
        if not -self._runs <= run < self._runs:
            raise IndexError(f"run {_checks.show(run)} is out of range for runs={self._runs}")
        single: Self = _stateful.of_run(self, run % self._runs)
        return single

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the whole state to one .npz file, which takes the place of any old one at once.

        >>> import eligo
        >>> agent = eligo.ActorCritic("CartPole-v1", seed=0)
        >>> _ = agent.learn(337)
        >>> agent.save("pole.npz")
        >>> int(eligo.load("pole.npz").learn(663).steps)
        1000
        """
        from eligo import _files

        _files.save(self, path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        env: EnvLike | None = None,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        threads: int | None = None,
        max_bytes: int | None = None,
    ) -> Self:
        """Reads a file from `save`. A subclass of your own is read by its own `load`.

        Args:
            env: For learning on an environment that a file cannot name, or on another one with the
                same spaces. `predict` needs none.
            env_kwargs: They override those that were saved.
            threads: In place of the number that was saved, if one was.
            max_bytes: A file that would take more memory is refused. The default is 2 GiB, plus 16
                times the file's size.
        """
        from eligo import _files

        agent: Self = _files.load(cls, path, env, env_kwargs, threads, max_bytes)
        return agent

    def __setattr__(self, name: str, value: object) -> None:
        if name[0] != "_" and name not in vars(self) and _learner_state.is_fixed(self, name):
            raise AttributeError(
                f"a learner's {name} is fixed when it is made, so assigning it would do nothing: "
                "pass it to a new learner, as a Schedule if it is a rate that should change"
            )
        super().__setattr__(name, value)

    def __copy__(self) -> NoReturn:
        raise TypeError("a learner cannot be copied in part: use copy.deepcopy, or agent[k]")

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        with self._lock:
            return super().__deepcopy__(memo)

    def __getstate__(self) -> State:
        """A snapshot, as pickle goes through it after the lock is released."""
        with self._lock:
            return copy.deepcopy(self._state_of(None), {id(self): self})

    def __setstate__(self, state: State) -> None:
        _learner_state.restore(self, state, same_env=True)

    def close(self) -> None:
        """Closes the environments that the learner has made."""
        self._supply.close()

    def __repr__(self) -> str:
        parts = [repr(self._task.name), f"features={self._features!r}"]
        if self._critic_features not in (None, self._features):
            parts.append(f"critic_features={self._critic_features!r}")
        parts += self._describe_settings()
        parts += ["masked=True"] * self._task.masked
        if self._runs:
            parts.append(f"runs={self._runs}")
        made = f"{type(self).__name__}({', '.join(parts)}, seed={self._seed})"
        return f"<run {self._numbers[0]} of {made}>" if self._numbers[0] else made

    @abstractmethod
    def _build(self, home: Home) -> None:
        """Sets `_core`, `actor` and `critic`."""

    def _describe_settings(self) -> list[str]:
        parts = ["average_reward=True"] * self._continuing
        for name, values in self._settings.items():
            if name in self._automatic or (name == "gamma" and self._continuing):
                continue
            if (values != values[0]).any():
                parts.append(f"{name}=<per run>")
            elif values.ndim == 2:
                parts.append(f"{name}={schedule.describe(values[0])}")
            elif name != "entropy" or values[0]:
                parts.append(f"{name}={values[0]:g}")
        return parts

    @abstractmethod
    def _arguments(self, runs: slice) -> dict[str, Any]:
        """Its own arguments for those runs, with nothing left to a default."""

    def _parts(self, runs: slice) -> State:
        """What it keeps outside the core, and no argument can give."""
        return {"actor": self.actor._memory_of(runs)}

    def _take_parts(self, parts: State) -> None:
        self.actor._recall(parts["actor"])

    def _argument(self, name: str, runs: slice) -> Any:
        """One of `_settings`, as a constructor takes it."""
        values = self._settings[name][runs]
        if values.ndim == 2:
            return schedule.of_table(values)
        return float(values[0]) if (values == values[0]).all() else values

    def _state_of(self, run: int | None) -> State:
        return _learner_state.describe(self, run)

    def _default_features(self, observations: Observations) -> Features:
        return default_features(observations)

    def _policy_class(self) -> type[SoftmaxPolicy] | type[GaussianPolicy]:
        return SoftmaxPolicy if self._task.actions.choices else GaussianPolicy

    def _assemble(self) -> None:
        """Makes everything that changes as the learner learns."""
        self._supply, self._reported = Supply(self._task), 0
        self._lock = Lock()
        runs = self._runs, self._seed, self._numbers
        self._build(Home(self._encoding, *runs, self._threads, self._lock, of_learner=True))
        unit = "Reward per step" if self._continuing else "Return"
        self.history = History(self._core, self._runs, self._lock, unit, self._task.label)

    def _advance(self, limits: Limits, ticks: int, threads: int) -> bool:
        """One chunk of learning, under the lock. Gives whether there is more to do."""
        return self._core.work(*limits, ticks, threads)

    def _work(self, limits: Limits, bar: Progress | None) -> None:
        """All the chunks from one callback to the next."""
        _learning.work(self, limits, bar)


load = Learner.load
