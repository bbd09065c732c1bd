"""Sweeps on other processes. Dask's scheduler and workers are started here, on loopback."""

import json
import multiprocessing
import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor

import distributed
import eligo
import gymnasium
import numpy as np
import pytest
from subjects import bits, learn_more, walk

pytestmark = pytest.mark.processes


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Even with no dashboard, the scheduler has an HTTP server.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path_factory.mktemp("dask"),
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(params=["pool", "client"])
def executor(request):
    made = request.getfixturevalue(request.param)
    return made if request.param == "pool" else made.get_executor()


def assert_same_as_here(executor, *subject, **shared):
    shared = {"runs": 5, "steps": 1000, "seed": 0, **shared}
    there = eligo.sweep(*subject, executor=executor, **shared)
    assert there.to_dict() == eligo.sweep(*subject, **shared).to_dict()
    return there


def test_the_numbers_are_the_same_as_on_threads(executor):
    grid = {"critic_lr": [None, 0.01, 10], "lam": [0, 0.9], "dtype": ["float32", "float64"]}
    assert assert_same_as_here(executor, eligo.ActorCritic, "CartPole-v1", grid).diverged.any()


def test_a_model_travels(executor):
    mdp = eligo.FiniteMDP.from_gymnasium("FrozenLake-v1")
    assert_same_as_here(executor, eligo.Reinforce, mdp, {"gamma": [0.9, 1]})


@pytest.mark.parametrize("learner", [eligo.QLearning, eligo.PPO])
def test_a_compiled_environment_travels(executor, learner):
    grid = {"gamma": [0.5, 0.9], "env_kwargs": [{"goal": 3}, {"goal": 5}]}
    small = {"batch_steps": 8, "epochs": 1} if learner is eligo.PPO else {}
    result = assert_same_as_here(executor, learner, walk(), grid, masked=True, steps=300, **small)
    assert (result.means[:, 0] > result.means[:, 1]).all()


def test_a_learner_goes_on_in_another_process(executor):
    agent = eligo.Sarsa(walk(), masked=True, runs=2, seed=0)
    agent.learn(337)
    there = executor.submit(learn_more, agent).result()
    assert bits(there) == bits(learn_more(agent))


def test_a_lambda_and_a_local_class_travel(executor):
    class Mine(eligo.BatchActorCritic):
        def update(self, batch):
            super().update(batch)
            super().update(batch)

    def subject(limit):
        return Mine, lambda: gymnasium.make("CartPole-v1", max_episode_steps=limit)

    small = {"runs": 2, "steps": 300, "num_envs": 2, "batch_steps": 20}
    assert_same_as_here(executor, *subject(20), {"lam": [0, 1]}, **small)


@pytest.mark.parametrize("env", ["Brief", "Brief-v0", lambda: gymnasium.make("Brief-v0")])
def test_an_id_that_only_this_process_has_registered_travels(executor, env, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec(
        "Brief-v0", gymnasium.spec("CartPole-v1").entry_point, max_episode_steps=5
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    result = assert_same_as_here(executor, eligo.ActorCritic, env, {"lam": [0, 1]})
    assert result.scores == pytest.approx(np.full((2, 5), 5))


def test_a_workers_error_reaches_the_caller(executor):
    class Broken(eligo.BatchLearner):
        def update(self, batch):
            raise ZeroDivisionError("in update")

    with pytest.raises(ZeroDivisionError, match="in update"):
        eligo.sweep(Broken, "CartPole-v1", {"lam": [0]}, runs=1, steps=5000, executor=executor)


def test_a_killed_dask_worker_costs_only_its_unfinished_part(client, tmp_path):
    log, folder, here = tmp_path / "log", tmp_path / "kept", os.getpid()

    class Doomed(eligo.ActorCritic):
        def __init__(self, env, *, lam, **others):
            super().__init__(env, lam=lam, **others)
            self.name = f"{self.seed}:{lam}"

        def learn(self, *limits, **more):
            if os.getpid() != here:
                with open(log, "a") as file:
                    print(self.name, file=file)
                if self.name == "0:0.3" and log.read_text().split().count(self.name) == 1:
                    deadline = time.monotonic() + 20
                    while len(list(folder.glob("part-*"))) < 2 and time.monotonic() < deadline:
                        time.sleep(0.01)
                    kept = [json.loads(f.read_text())["indices"][0] for f in folder.glob("part-*")]
                    (tmp_path / "before").write_text(json.dumps(kept))
                    time.sleep(1)  # for the scheduler to hear that those are no longer wanted
                    os.kill(os.getpid(), signal.SIGKILL)
            return super().learn(*limits, **more)

    lams = [k / 10 for k in range(8)]
    subject, shared = (Doomed, "CartPole-v1", {"lam": lams}), {"runs": 2, "steps": 999, "seed": 0}
    result = eligo.sweep(*subject, executor=client.get_executor(), path=folder, **shared)
    assert result.to_dict() == eligo.sweep(*subject, **shared).to_dict()
    started, kept = log.read_text().split(), json.loads((tmp_path / "before").read_text())
    assert started.count("0:0.3") == 2
    assert len(kept) >= 2
    assert {started.count(f"0:{lams[index // 2]}") for index in kept} == {1}
