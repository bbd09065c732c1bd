"""One learner used from two threads, from its own callback, and from a forked child."""

import contextlib
import copy
import multiprocessing
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import eligo
import gymnasium
import numpy as np
import pytest
import subjects
from subjects import bits, learn_more, make, trained

NAMES = ["actor-critic", "sarsa", "dqn", "batch-reinforce", "q-prop", "mine"]
names = pytest.mark.parametrize("name", NAMES)


def at_step(agent, steps):
    agent.learn(steps - int(agent.history.steps.max()))
    return bits(agent)


@names
def test_what_another_thread_takes_during_learning_is_a_moment_of_that_run(name, tmp_path):
    agent, done, taken = make(name, runs=None), threading.Event(), []
    obs = agent.observation_space.sample()
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(
            agent.learn, 10**9, callback=lambda _: not done.is_set(), callback_every=300
        )
        try:
            while not agent.history.steps and not learning.done():
                agent.predict(obs)
            agent.save(tmp_path / "agent")
            taken += [subjects.load(name, tmp_path / "agent"), copy.deepcopy(agent)]
            taken.append(pickle.loads(pickle.dumps(agent)))
            agent.evaluate(steps=10)
            with pytest.raises(RuntimeError, match="already learning"):
                agent.learn(1)
        finally:
            done.set()
        learning.result()
    end = int(agent.history.steps) + 300
    assert [at_step(each, end) for each in (*taken, agent)] == [at_step(make(name, None), end)] * 4


def test_another_thread_sees_the_exploration_of_the_moment():
    stop = threading.Event()

    def reward(given):
        if stop.is_set():
            raise InterruptedError
        return given

    def env():
        return gymnasium.wrappers.TransformReward(subjects.Sampled(), reward)

    agent = eligo.Sarsa(env, epsilon=eligo.Schedule(1, 0, 10), seed=0)
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(agent.learn, 10**9)
        while agent.history.steps < 10 and not learning.done():
            stop.wait(0.001)
        seen = agent.actor.exploration
        stop.set()
    assert isinstance(learning.exception(), InterruptedError)
    assert seen == 0


def test_two_threads_that_evaluate_and_predict_get_the_results_of_one():
    shared, alone, obs = trained("reinforce"), trained("reinforce"), np.zeros((5000, 4))
    for call in (lambda agent: agent.evaluate(30), lambda agent: agent.predict(obs)):
        with ThreadPoolExecutor(2) as pool:
            together = [each.tobytes() for each in pool.map(call, [shared] * 12)]
        assert sorted(together) == sorted(call(alone).tobytes() for _ in range(12))


@names
def test_a_callback_can_save_copy_and_use_its_own_learner(name, tmp_path):
    def callback(agent):
        if not (tmp_path / "agent").exists():
            agent.save(tmp_path / "agent")
        agent.evaluate(steps=3), agent.predict(agent.observation_space.sample())
        agent[1].learn(10), pickle.dumps(agent)
        with pytest.raises(RuntimeError, match="already learning"):
            agent.learn(1)

    watched, plain = make(name), make(name)
    watched.learn(1000, callback=callback, callback_every=337)
    plain.learn(1000)
    assert bits(learn_more(subjects.load(name, tmp_path / "agent"))) == bits(watched) == bits(plain)


def test_saving_in_the_middle_of_an_update_or_a_step_is_refused(tmp_path):
    class Eager(eligo.BatchLearner):
        def update(self, batch):
            self.save(tmp_path / "agent")

    def env():
        return gymnasium.wrappers.TransformReward(
            subjects.Sampled(), lambda _: copy.deepcopy(agent)
        )

    for agent in (Eager("CartPole-v1", **subjects.SMALL), eligo.Sarsa(env)):
        with pytest.raises(RuntimeError, match="do that in a callback"):
            agent.learn(100)
        assert not (tmp_path / "agent").exists()
    agent.save(tmp_path / "agent")


def forks(test):
    return pytest.mark.processes(
        pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")(test)
    )


def in_a_child(job):
    child = multiprocessing.get_context("fork").Process(target=job, daemon=True)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@forks
@pytest.mark.parametrize("name", ["actor-critic", "dqn", "ppo"])
def test_a_forked_child_goes_on_with_its_parents_learner(name, tmp_path):
    learner, env, settings = subjects.LEARNERS[name]
    agent = learner(env, runs=32, threads=2, seed=0, **settings)
    agent.learn(2000)
    in_a_child(lambda: learn_more(agent).save(tmp_path / "agent"))
    assert bits(eligo.load(tmp_path / "agent")) == bits(learn_more(agent))


class Gate:
    """Stops another thread at `wait`, for as long as the test needs it there."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()
        self.opened.set()

    def wait(self, passed=None):
        self.reached.set()
        self.opened.wait()
        return passed

    def __array__(self, dtype=None, copy=None):
        return self.wait(np.zeros((), int))

    @contextlib.contextmanager
    def holding(self, job):
        self.reached.clear(), self.opened.clear()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(job)
            try:
                assert self.reached.wait(60)
                yield
            finally:
                self.opened.set()
            running.result()


def assert_all_refused(*jobs):
    for job in jobs:
        with pytest.raises(RuntimeError, match="when the process forked"):
            job()


@forks
@pytest.mark.parametrize("learner", [eligo.ActorCritic, eligo.DQN, eligo.PPO])
@pytest.mark.parametrize("call", ["learn", "callback", "evaluate", "predict", "save"])
def test_a_child_is_refused_the_learner_that_another_thread_was_using(
    learner, call, tmp_path, monkeypatch
):
    gate, path, sync = Gate(), tmp_path / "agent", os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: gate.wait(sync(file)))

    def env():
        return gymnasium.wrappers.TransformReward(
            subjects.Sampled(), lambda reward: reward if call == "callback" else gate.wait(reward)
        )

    agent, idle = learner(env, seed=0), make("sarsa")
    jobs = {
        "learn": lambda: agent.learn(32),
        "callback": lambda: agent.learn(32, callback=gate.wait),
        "evaluate": lambda: agent.evaluate(1),
        "predict": lambda: agent.predict(gate),
        "save": lambda: agent.save(path),
    }

    def child():
        assert_all_refused(
            *jobs.values(),
            lambda: copy.deepcopy(agent),
            lambda: agent.actor.weights,
            lambda: agent.critic(0),
            lambda: agent.history.steps,
        )
        assert bits(learn_more(idle)) == bits(learn_more(make("sarsa")))

    with gate.holding(jobs[call]):
        in_a_child(child)
    in_a_child(lambda: agent.learn(32))
    before = agent.history.steps
    assert agent.learn(32).steps == before + 32


@forks
def test_a_child_is_refused_the_function_that_another_thread_was_using():
    gate, value = Gate(), eligo.ValueFunction(gymnasium.spaces.Discrete(3))
    with gate.holding(lambda: value(gate)):
        in_a_child(lambda: assert_all_refused(lambda: value(0)))


@forks
def test_a_child_forked_by_a_callback_has_the_learner_of_that_moment(tmp_path):
    def callback(agent):
        in_a_child(lambda: agent.save(tmp_path / "agent"))
        return False

    make("dqn").learn(1000, callback=callback, callback_every=337)
    assert bits(eligo.load(tmp_path / "agent")) == bits(trained("dqn"))
