"""One learner used from two threads, from its own callback, and from a forked child."""

import copy
import multiprocessing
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


@pytest.mark.processes
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("name", ["actor-critic", "dqn", "ppo"])
def test_a_forked_child_goes_on_with_its_parents_learner(name, tmp_path):
    learner, env, settings = subjects.LEARNERS[name]
    agent = learner(env, runs=32, threads=2, seed=0, **settings)
    agent.learn(2000)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: learn_more(agent).save(tmp_path / "agent"), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert bits(eligo.load(tmp_path / "agent")) == bits(learn_more(agent))
