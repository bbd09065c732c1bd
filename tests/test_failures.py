"""Wrong arguments, divergence, interruptions and environments that fail."""

import copy
import os
import signal
import threading
import time

import calls
import eligo
import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from toys import Drift

learners = pytest.mark.parametrize("learner", [eligo.ActorCritic, eligo.Reinforce])
WRONG = (ValueError, TypeError)


@learners
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("env", "NoSuchTask-v0"),
        ("env", 7),
        ("env", lambda: "CartPole-v1"),
        ("env_kwargs", [1]),
        ("features", "tiles"),
        ("features", eligo.Tiles),
        ("features", eligo.OneHot()),
        ("critic_features", 3),
        ("gamma", 1.5),
        ("gamma", np.nan),
        ("gamma", [0.9, 0.9, 0.9]),
        ("gamma", "0.9"),
        ("entropy", -1),
        ("actor_lr", -0.1),
        ("actor_lr", [[0.1], [0.1]]),
        ("actor_lr", eligo.Schedule([1, 2, 3], 0, 10)),
        ("critic_lr", np.inf),
        ("critic_lr", True),
        ("discount_gradient", [True, False]),
        ("runs", 0),
        ("runs", 2.5),
        ("runs", True),
        ("seed", -1),
        ("seed", [1, 2]),
        ("threads", 0),
        ("dtype", "float16"),
        ("dtype", None),
    ],
)
def test_a_wrong_setting_is_named(learner, name, value):
    with pytest.raises(WRONG, match=name):
        learner(**{"env": "CartPole-v1", "runs": 2, name: value})


def cartpole(**settings):
    return eligo.ActorCritic("CartPole-v1", **settings)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cartpole(lam=2), "lam must be between 0 and 1, got 2"),
        (lambda: cartpole(lam=[0.5]), "one per run"),
        (lambda: cartpole(env_kwargs={"gravity": 3}), "gravity"),
        (lambda: cartpole(env_kwargs={"max_episode_steps": 0}), "max_episode_steps"),
        (lambda: eligo.ActorCritic("Pendulum-v1", env_kwargs={"g": np.nan}), "g must be a finite"),
        (lambda: eligo.ActorCritic("FrozenLake-v1", env_kwargs={"success_rate": 2}), "add up to 1"),
        (lambda: eligo.Reinforce("CartPole-v1", baseline="mean"), "baseline must be one of"),
        (lambda: eligo.Reinforce("CartPole-v1", baseline=None, critic_lr=1), "critic_lr needs"),
        (lambda: eligo.ActorCritic(gymnasium.make("CartPole-v1"), runs=2), "pass a function"),
        (lambda: eligo.ActorCritic(Drift(Discrete(2), Box(0, 3, (1,), int))), "action_space"),
        (
            lambda: eligo.ActorCritic(Drift(gymnasium.spaces.Sequence(Discrete(2)), Discrete(2))),
            "observation_space",
        ),
        (lambda: cartpole(features=eligo.Tiles(4, 4, low=[0, 0], high=[1, 1])), "low must be one"),
        (lambda: cartpole(features=eligo.Fourier(1, low=1, high=0)), "low must not be above"),
        (lambda: eligo.ActorCritic("Taxi-v4", features=eligo.Table(np.eye(3))), "500 states"),
        (lambda: eligo.Reinforce("Taxi-v4", features=eligo.Table(np.ones((500, 2, 1)))), "6 act"),
        (lambda: eligo.Tiles(0, 4), "tilings"),
        (lambda: eligo.Tiles(4, 1.5), "bins"),
        (lambda: eligo.Fourier(-1), "order"),
        (lambda: eligo.Fourier(1, low=0), "together"),
        (lambda: eligo.Table([[np.nan]]), "x must be"),
        (lambda: eligo.Schedule(1, 0, 0), "steps"),
        (lambda: eligo.Schedule.inverse(1, 0), "scale"),
        (lambda: cartpole().learn(), "steps, episodes or target"),
        (lambda: cartpole().learn(-1), "steps"),
        (lambda: cartpole().learn(episodes=1.5), "episodes"),
        (lambda: cartpole().learn(1, target=np.nan), "target"),
        (lambda: cartpole().learn(1, callback=3), "callback"),
        (lambda: cartpole().evaluate(0), "episodes"),
        (lambda: cartpole().predict([0, 0]), r"obs must have shape \(4,\).*got \(2,\)"),
        (lambda: cartpole().predict([0, 0, np.nan, 0]), "obs must be finite.*input 2"),
        (lambda: cartpole(runs=2).predict(np.zeros((3, 4)), per_run=True), "2 runs"),
        (lambda: eligo.ActorCritic("Taxi-v4").predict(500), "from 0 to 499, got 500"),
        (lambda: eligo.ActorCritic("Taxi-v4").predict(7 + 1e-9), "whole number"),
        (lambda: setattr(cartpole().actor, "weights", [1, 2, 3]), "weights must broadcast"),
        (lambda: setattr(cartpole().critic, "weights", np.nan), "weights"),
        (lambda: setattr(cartpole().actor, "weights", [[-1e9], [0]]), "may differ by at most 8192"),
        (lambda: cartpole(features=eligo.Fourier(1, low=0, high=1e-40)), "range must be"),
        (lambda: cartpole(lam=0.5, n_step=3), "lam or n_step, never both"),
        (lambda: cartpole(average_reward=True, gamma=0.99), "average_reward or gamma"),
        (lambda: cartpole(reward_lr=0.1), "needs average_reward=True"),
        (lambda: eligo.AllActions("Pendulum-v1"), "needs Discrete actions"),
        (lambda: copy.copy(cartpole()), "cannot be copied"),
        (lambda: cartpole().history.curve(), "learn more first"),
        (lambda: cartpole().learn(9).curve(by="time"), "by must be"),
        (lambda: cartpole()[0], "single learner"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, message):
    with pytest.raises(WRONG, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: cartpole(runs=10**13),
        lambda: cartpole(features=eligo.Fourier(5000)),
        lambda: cartpole(features=eligo.Fourier(60), runs=100_000),
        lambda: cartpole(features=eligo.Tiles(64, 60, max_size=2**30), runs=10_000),
        lambda: eligo.ActorCritic(Drift(Box(0, 1, (500,)), Discrete(2)), features=eligo.Fourier(3)),
        lambda: cartpole().evaluate(10**15),
        lambda: eligo.make_vec("CartPole-v1", 10**13),
    ],
)
def test_a_request_too_large_for_memory_is_refused(call):
    with pytest.raises(MemoryError, match=r"would take .* GiB"):
        call()


@learners
@pytest.mark.parametrize("features", [eligo.Identity(), eligo.Fourier(1), eligo.Tiles(8, 2)])
@pytest.mark.parametrize(
    ("env_id", "name"), [("CartPole-v1", "critic_lr"), ("Pendulum-v1", "actor_lr")]
)
def test_a_diverged_run_is_stopped_and_reported_and_the_others_go_on(
    learner, features, env_id, name
):
    def trained(middle):
        agent = learner(env_id, features=features, runs=3, seed=0, **{name: [1e-8, middle, 1e-8]})
        agent.learn(5000)
        return agent

    with pytest.warns(eligo.DivergenceWarning, match=r"1 of 3 runs, \[1\]"):
        agent = trained(1000)
    assert list(agent.history.diverged) == [False, True, False]
    assert np.array_equal(agent.actor.weights[::2], trained(1e-8).actor.weights[::2])
    assert np.isfinite(agent.history.curve()).all()
    assert np.isfinite(agent.evaluate(2)[::2]).all()
    stopped = agent.history.steps[1]
    assert list(agent.learn(10).steps) == [5010, stopped, 5010]


@learners
@pytest.mark.parametrize("work", ["learn", "evaluate"])
def test_ctrl_c_interrupts_and_the_learner_goes_on_with_the_same_bits(learner, work, tmp_path):
    agent = learner("Pendulum-v1", runs=20, seed=0)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.perf_counter()
    with pytest.raises(KeyboardInterrupt):
        getattr(agent, work)(steps=10**8)
    assert time.perf_counter() - start < 30
    agent.save(tmp_path / "interrupted.npz")
    agent = eligo.load(tmp_path / "interrupted.npz")
    agent.learn(100)
    uncut = learner("Pendulum-v1", seed=0)
    uncut.learn(agent.history.steps[0])
    assert np.array_equal(agent.actor.weights[0], uncut.actor.weights)


@pytest.mark.slow
@pytest.mark.parametrize("work", ["learn", "evaluate"])
@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("name", calls.LEARNERS)
def test_an_interrupt_is_raised_within_a_fifth_of_a_second(name, native, work):
    """Of processor time, which a busy machine does not stretch."""
    env = "CartPole-v1" if native else lambda: gymnasium.make("CartPole-v1")
    agent, sent = getattr(eligo, name)(env, seed=0, threads=1), []

    def interrupt():
        sent.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.15, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        getattr(agent, work)(steps=10**10)
    assert time.process_time() - sent[0] < 0.2


class Failing(Drift):
    def __init__(self, method, fault):
        super().__init__(Box(-2, 2, (2,)), Discrete(2), length=20)
        self.method, self.fault, self.calls = method, fault, 0

    def reset(self, **keywords):
        return self.pass_on("reset", 4, super().reset(**keywords))

    def step(self, action):
        return self.pass_on("step", 65, super().step(action))

    def pass_on(self, method, when, result):
        self.calls += method == self.method
        return self.fault(result) if method == self.method and self.calls == when else result


@learners
@pytest.mark.parametrize("method", ["reset", "step"])
@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), KeyboardInterrupt(), StopIteration()])
def test_an_environments_exception_reaches_the_caller_and_learning_is_kept(learner, method, error):
    def fail(result):
        raise error

    agent = learner(Failing(method, fail), features=eligo.Identity(), seed=0)
    with pytest.raises(type(error)) as caught:
        agent.learn(1000)
    assert caught.value is error
    steps = agent.history.steps
    sound = learner(Failing(None, None), features=eligo.Identity(), seed=0)
    sound.learn(steps)
    agent.learn(0)
    assert np.array_equal(agent.actor.weights, sound.actor.weights)
    assert agent.actor.weights.any()
    assert agent.learn(100).steps == steps + 100
    assert agent.history.lengths.max() == 20


@pytest.mark.parametrize(
    ("method", "fault", "message"),
    [
        ("step", lambda r: (r[0], np.nan, *r[2:]), "reward must be one finite number, got nan at"),
        ("step", lambda r: (r[0], None, *r[2:]), "reward must be one finite number, got None"),
        ("step", lambda r: (np.zeros(3), *r[1:]), r"shape \(2,\).* at step \d+"),
        ("step", lambda r: ([0, np.inf], *r[1:]), "observation must be finite"),
        ("step", lambda r: r[:4], "terminated, truncated, info"),
        ("reset", lambda r: r[0], r"\(observation, info\)"),
    ],
)
def test_an_environment_that_breaks_its_contract_is_told_how(method, fault, message):
    agent = eligo.ActorCritic(Failing(method, fault), features=eligo.Identity(), seed=0)
    with pytest.raises(ValueError, match=message):
        agent.learn(1000)
    assert np.isfinite(agent.critic.weights).all()


def test_a_function_that_gives_the_same_environment_twice_is_refused():
    env = gymnasium.make("CartPole-v1")
    with pytest.raises(ValueError, match="new environment each time"):
        eligo.ActorCritic(lambda: env, runs=2).learn(10)


def test_a_task_that_cannot_end_is_refused_at_once_where_whole_episodes_are_needed():
    agent = eligo.ActorCritic("eligo/AccessControl-v0")
    assert agent.learn(1_100_000).episodes == 0
    for call in (
        lambda: agent.evaluate(1),
        lambda: agent.learn(episodes=1),
        lambda: eligo.Reinforce("eligo/AccessControl-v0"),
        lambda: eligo.BatchReinforce("Pendulum-v1", env_kwargs={"max_episode_steps": -1}),
        lambda: eligo.Collector("eligo/AccessControl-v0", agent.actor).collect(episodes=1),
    ):
        with pytest.raises(ValueError, match=r"never end.*max_episode_steps"):
            call()


@pytest.mark.parametrize("learner", [eligo.Reinforce, eligo.BatchReinforce, eligo.ActorCritic])
def test_a_run_stuck_in_an_episode_is_named_and_holds_up_no_other(learner):
    agent = learner("eligo/ShortCorridor-v0", features=eligo.Constant(), actor_lr=0, runs=3, seed=0)
    agent.actor.weights = [[[0], [0]], [[99], [0]], [[0], [0]]]
    for episodes in (400_000, 400_010):
        with pytest.raises(ValueError, match=r"runs \[1\].*max_episode_steps"):
            agent.learn(episodes=episodes - agent.history.episodes[0])
        assert list(agent.history.episodes) == [episodes, 0, episodes]
    with pytest.raises(ValueError, match=r"runs \[1\]"):
        agent.evaluate(1)
