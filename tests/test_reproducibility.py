"""Same seed, same bits."""

import multiprocessing
import os
import subprocess
import sys
from copy import deepcopy

import eligo
import gymnasium
import numpy as np
import pytest
from eligo import _simd
from hypothesis import given
from hypothesis import strategies as st

PER_ACTION = eligo.Table(np.random.default_rng(0).normal(size=(16, 4, 5)))
NETWORK = eligo.MLP(20, 9)
CASES = [
    (eligo.ActorCritic, "CartPole-v1", {}),
    (eligo.ActorCritic, "CartPole-v1", {"features": eligo.Fourier(4), "entropy": 0.01}),
    (eligo.ActorCritic, "CartPole-v1", {"features": eligo.Identity(), "lam": 0}),
    (eligo.ActorCritic, "Acrobot-v1", {"features": eligo.Fourier(1), "dtype": "float64"}),
    (eligo.ActorCritic, "Pendulum-v1", {"critic_features": eligo.Fourier(2)}),
    (eligo.ActorCritic, "FrozenLake-v1", {"features": PER_ACTION, "entropy": 0.1}),
    (eligo.ActorCritic, "Taxi-v4", {"critic_lr": eligo.Schedule(0.1, 0.01, 500)}),
    (eligo.Reinforce, "CartPole-v1", {"discount_gradient": True}),
    (eligo.Reinforce, "Pendulum-v1", {"features": eligo.Fourier(2)}),
    (eligo.Reinforce, "eligo/ShortCorridor-v0", {"features": eligo.Constant(), "baseline": None}),
    (eligo.ActorCritic, "CartPole-v1", {"n_step": 6}),
    (eligo.ActorCritic, "Pendulum-v1", {"n_step": 70, "features": eligo.Identity()}),
    (eligo.ActorCritic, "eligo/AccessControl-v0", {"average_reward": True}),
    (eligo.ActorCritic, "FrozenLake-v1", {"average_reward": True, "n_step": 3}),
    (eligo.ActorCritic, "FrozenLake-v1", {"n_step": 3, "actor_lr": 0.5, "entropy": 0.1}),
    (eligo.ActorCritic, "CartPole-v1", {"n_step": 3, "features": eligo.Aggregate(3)}),
    (eligo.AllActions, "CartPole-v1", {}),
    (eligo.AllActions, "Taxi-v4", {"entropy": 0.01}),
    (eligo.BatchReinforce, "CartPole-v1", {"batch_episodes": 7}),
    (eligo.BatchReinforce, "CartPole-v1", {"batch_steps": 150, "baseline": "optimal"}),
    (eligo.BatchReinforce, "Pendulum-v1", {"batch_steps": 250, "baseline": "mean"}),
    (eligo.BatchActorCritic, "CartPole-v1", {"num_envs": 19, "batch_steps": 7}),
    (eligo.BatchActorCritic, "Pendulum-v1", {"num_envs": 3, "batch_steps": 40, "n_step": 5}),
    (eligo.ActorCritic, "CartPole-v1", {"features": NETWORK, "entropy": 0.01}),
    (eligo.ActorCritic, "Pendulum-v1", {"features": NETWORK, "n_step": 3}),
    (eligo.Reinforce, "CartPole-v1", {"features": NETWORK}),
    (eligo.Reinforce, "Taxi-v4", {"masked": True}),
    (eligo.AllActions, "CartPole-v1", {"features": NETWORK}),
    (eligo.BatchReinforce, "CartPole-v1", {"features": NETWORK, "batch_steps": 150}),
    (eligo.Sarsa, "CartPole-v1", {}),
    (eligo.Sarsa, "Taxi-v4", {"expected": True, "temperature": 1, "masked": True}),
    (eligo.Sarsa, "eligo/AccessControl-v0", {"average_reward": True}),
    (eligo.QLearning, "CartPole-v1", {"features": NETWORK}),
    (
        eligo.PPO,
        "CartPole-v1",
        {"features": NETWORK, "num_envs": 5, "batch_steps": 30, "epochs": 2},
    ),
    (
        eligo.QProp,
        "Pendulum-v1",
        {"features": NETWORK, "batch_steps": 30, "epochs": 2, "buffer": 700},
    ),
    (eligo.QProp, "Taxi-v4", {"features": eligo.OneHot(), "batch_steps": 30, "masked": True}),
    (
        eligo.QProp,
        "CartPole-v1",
        {"features": eligo.Identity(), "variant": "adaptive", "batch_episodes": 9, "epochs": 1},
    ),
    (eligo.DQN, "CartPole-v1", {"features": NETWORK, "buffer": 300, "warmup": 50}),
]
cases = pytest.mark.parametrize(("learner", "env", "settings"), CASES)


def bits(agent):
    """All that a single learner shows."""
    arrays = [
        agent.actor.weights,
        agent.history.returns,
        agent.history.lengths,
        agent.history.steps,
    ]
    arrays += agent.history.metrics.values()
    arrays += [] if agent.critic is None else [agent.critic.weights]
    return [array.tobytes() for array in arrays]


def trained(learner, env, settings, *cuts, **more):
    agent = learner(env, seed=7, **settings, **more)
    for steps in cuts:
        agent.learn(steps)
    return agent


@cases
def test_a_run_does_not_depend_on_the_other_runs_or_the_threads(learner, env, settings):
    many = trained(learner, env, settings, 3000, runs=32, threads=1)  # every lane is in use
    assert bits(trained(learner, env, settings, 3000)) == bits(many[0])
    assert bits(many[0]) != bits(many[1])
    for runs, threads in ((2, 1), (5, 2), (19, 3)):
        few = trained(learner, env, settings, 3000, runs=runs, threads=threads)
        assert all(bits(few[k]) == bits(many[k]) for k in range(runs))
        assert np.array_equal(few.evaluate(3, seed=1), many.evaluate(3, seed=1)[:runs])


@given(st.sampled_from(CASES), st.lists(st.integers(0, 400), min_size=2, max_size=6))
def test_cuts_and_reads_between_calls_change_nothing(case, cuts):
    whole, cut = trained(*case, sum(cuts), runs=3), trained(*case, runs=3)
    for steps in cuts:
        cut.learn(steps)
        cut.evaluate(steps=5), cut.actor.weights
        mask = [True] * cut.action_space.n if "masked" in case[2] else None
        cut.predict(cut.observation_space.sample(), mask=mask)
    assert all(bits(whole[k]) == bits(cut[k]) for k in range(3))


@cases
def test_a_copy_of_a_run_goes_on_as_that_run_does(learner, env, settings):
    agent = trained(learner, env, settings, 337, runs=20)
    copy, before = agent[-2], bits(agent[18])
    copy.learn(663)
    assert bits(agent[18]) == before
    agent.learn(663)
    assert bits(copy) == bits(agent[18])
    assert np.array_equal(copy.evaluate(4), agent.evaluate(4)[18])


@pytest.mark.parametrize("learner", [eligo.ActorCritic, eligo.Sarsa, eligo.QLearning])
@pytest.mark.parametrize("env", ["MountainCar-v0", "Taxi-v4"])
def test_scanning_for_the_tiles_with_traces_gives_the_bits_of_listing_them(learner, env):
    # A learner begins with a list, and gives it up for a small table only after many steps.
    whole = trained(learner, env, {"lam": 0.8}, 20_000, runs=2)[1]
    fresh = trained(learner, env, {"lam": 0.8}, 200, runs=2)[1]
    for _ in range(99):
        fresh = deepcopy(fresh)
        fresh.learn(200)
    assert bits(fresh) == bits(whole)


@pytest.mark.parametrize("learner", [eligo.ActorCritic, eligo.Sarsa, eligo.QLearning])
@pytest.mark.parametrize("actions", [2, 4, 5, 6, 13])
@pytest.mark.parametrize(("runs", "lam", "limit"), [(3, 0.9, 20), (13, 0.99, 7), (7, 0.3, 50)])
def test_runs_whose_episodes_end_together_keep_their_own_traces(learner, actions, runs, lam, limit):
    rng = np.random.default_rng(0)
    moves, rewards = rng.dirichlet(np.ones(10), (10, actions)), rng.normal(size=(10, actions))
    mdp = eligo.FiniteMDP(moves, rewards, np.full(10, 0.1))
    settings = {"lam": lam, "env_kwargs": {"max_episode_steps": limit}}
    agent = trained(learner, mdp, settings, runs=runs, threads=1)
    alone = [agent[k] for k in range(runs)]
    for each in (agent, *alone):
        each.learn(2000)
    assert all(bits(alone[k]) == bits(agent[k]) for k in range(runs))


@cases
def test_a_run_that_has_stopped_is_frozen_while_the_others_go_on(learner, env, settings):
    agent = trained(learner, env, settings, runs=9)
    agent.learn(episodes=3)
    agent.learn(100)
    for k in (0, 8):
        alone = trained(learner, env, settings, agent.history.steps[k], runs=k + 1)
        assert bits(agent[k]) == bits(alone[k])


def test_a_value_per_run_gives_the_runs_of_separate_learners():
    settings = {"lam": [0, 0.9, 1], "entropy": [0, 0.1, 0]}
    settings["actor_lr"] = [0.01, eligo.Schedule.inverse(0.01, 100), 0.001]
    mixed = trained(eligo.ActorCritic, "CartPole-v1", settings, 2000, runs=3)
    for k in range(3):
        own = {name: values[k] for name, values in settings.items()}
        assert bits(mixed[k]) == bits(
            trained(eligo.ActorCritic, "CartPole-v1", own, 2000, runs=3)[k]
        )


def test_an_environment_in_python_is_seeded_too():
    def make():
        return gymnasium.make("CartPole-v1")

    one = trained(eligo.ActorCritic, make, {}, 500)
    three = trained(eligo.ActorCritic, make, {}, 123, 377, runs=3)
    assert bits(one) == bits(three[0]) != bits(three[1])


def test_seeds_do_not_overlap():
    lengths = [
        tuple(each)
        for seed in range(8)
        for each in eligo.Reinforce("CartPole-v1", runs=8, seed=seed).learn(episodes=8).lengths
    ]
    assert len(set(lengths)) == 64


def test_a_drawn_seed_is_recorded():
    first, second = eligo.ActorCritic("CartPole-v1"), eligo.ActorCritic("CartPole-v1")
    again = eligo.ActorCritic("CartPole-v1", seed=first.seed)
    for agent in (first, second, again):
        agent.learn(500)
    assert bits(first) == bits(again) != bits(second)


def train_and_exit():
    sys.exit(int(trained(*CASES[0], 20_000, runs=32, threads=2).history.steps.min() != 20_000))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_train():
    trained(*CASES[0], 20_000, runs=32, threads=2)
    child = multiprocessing.get_context("fork").Process(target=train_and_exit, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_callers_floating_point_mode_is_kept():
    tiny, halves = np.float32(1e-38), []

    def make():
        env = gymnasium.make("CartPole-v1")
        return gymnasium.wrappers.TransformReward(env, lambda r: halves.append(tiny / 2) or r)

    trained(eligo.ActorCritic, make, {}, 10)
    trained(*CASES[0], 10)
    assert all(half.tobytes() != bytes(4) for half in [*halves, tiny / 2])


@pytest.mark.parametrize("cap", _simd.available())
def test_eligo_simd_caps_the_instruction_set(cap):
    command = [sys.executable, "-m", "eligo", "info"]
    shown = subprocess.check_output(command, env={**os.environ, "ELIGO_SIMD": cap}, text=True)
    assert f"Instruction set  {cap} " in shown


@pytest.mark.parametrize(("usable", "cause"), [(["avx512"], "ELIGO_SIMD=avx2"), ([], "processor")])
def test_a_missing_build_is_refused_with_its_cause(usable, cause, monkeypatch):
    monkeypatch.setenv("ELIGO_SIMD", "avx2")
    monkeypatch.setattr(_simd, "available", lambda: usable)
    with pytest.raises(ImportError, match=cause):
        _simd._choose()
