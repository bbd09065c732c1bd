"""CompiledEnv: beside its own plain functions, in every learner, and as a value."""

import collections
import copy
import math
import pickle
import subprocess
import sys
import types

import eligo
import numpy as np
import pytest
from eligo import _jit
from gymnasium.spaces import Box, Discrete
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st
from simulators import (
    ENVS,
    LEARNERS,
    LINE,
    WALK,
    look_up,
    of_step,
    start_at_zero,
    within,
)


@pytest.mark.parametrize("name", ENVS)
@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_it_is_an_ordinary_gymnasium_environment(name):
    check_env(copy.deepcopy(ENVS[name]), skip_render_check=True)


@pytest.mark.parametrize("name", ENVS)
@given(st.sampled_from(AutoresetMode), st.integers(1, 19), st.integers(0, 2**40))
def test_make_vec_gives_the_episodes_of_the_plain_functions(name, mode, count, seed):
    ours = eligo.make_vec(ENVS[name], count, autoreset_mode=mode)
    theirs = SyncVectorEnv([ENVS[name].replace] * count, autoreset_mode=mode)
    assert data_equivalence(ours.reset(seed=seed), theirs.reset(seed=seed), exact=True)
    ours.action_space.seed(seed)
    for _ in range(14):
        actions = ours.action_space.sample()
        actions = 2 * actions if name == "box" else actions
        result = ours.step(actions)
        assert data_equivalence(result, theirs.step(actions), exact=True)
        if mode == AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
            both = [envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs)]
            assert data_equivalence(*both, exact=True)


def test_rng_gives_numpys_numbers():
    def step(state, action, rng):
        state[0], state[1], state[2] = rng.random(), rng.uniform(2, 5), rng.normal(1, scale=2.0)
        state[3], state[4], state[5] = rng.integers(-3, 4), rng.integers(2**40), rng.poisson(3)
        state[6], state[7], state[8] = rng.poisson(40.5), rng.exponential(2), rng.gamma(0.5, 2)
        state[9], state[10], state[11] = rng.beta(2, 3), rng.lognormal(), rng.standard_normal()
        return rng.integers(9, size=3)[2] + rng.normal(size=(2, 2))[1, 0], False

    env = of_step(step, observation_space=Box(-np.inf, np.inf, (12,), np.float64))
    envs = eligo.make_vec(env, max_episode_steps=-1)
    envs.reset(seed=7)
    rng, state = np.random.default_rng(7), np.zeros(12)
    for _ in range(200):
        obs, rewards, *_ = envs.step([0])
        assert (rewards[0], obs[0].tolist()) == (step(state, 0, rng)[0], state.tolist())


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_learns_it_with_the_same_bits_however_it_is_run(name):
    learner, settings = LEARNERS[name]
    whole = learner(WALK, masked=True, runs=19, seed=0, threads=2, **settings)
    cut = learner(WALK, masked=True, runs=3, seed=0, threads=1, **settings)
    before = whole.evaluate().mean()
    whole.learn(6000), cut.learn(1337)
    single = cut[2]
    single.learn(4663)
    assert whole.native
    assert whole.evaluate().mean() > before + 1
    assert np.array_equal(single.actor.weights, whole.actor.weights[2])
    assert np.array_equal(single.history.returns, whole.history.returns[2])


@pytest.mark.parametrize("name", ["box", "multi-discrete", "multi-binary"])
def test_other_action_spaces_are_learned(name):
    agent = eligo.ActorCritic(ENVS[name], seed=0)
    before = agent.evaluate().mean()
    agent.learn(20_000)
    assert agent.evaluate().mean() > before + 2


def test_a_collector_gets_its_masks_and_parameters():
    policy = eligo.SoftmaxPolicy(WALK.observation_space, WALK.action_space)
    changes = {"starts": 1, "max_episode_steps": 3}
    batch = eligo.Collector(WALK, policy, env_kwargs=changes, masked=True).collect(episodes=200)
    at = batch.obs.ravel() - 10
    assert np.array_equal(batch.masks[:, 0], np.stack([at > 0, at % 2 == 1, at >= 0], 1))
    assert batch.masks[np.arange(len(at)), 0, batch.actions.ravel() + 1].all()
    assert not at[batch.episode_steps.ravel() == 0].any()
    assert batch.episode_steps.max() == 2


def test_a_narrow_range_far_from_zero_survives_float32():
    def reset(state, rng):
        state[0] = 1e6 + rng.uniform(-1e-3, 1e-3)

    def step(state, action, rng):
        return action == (state[0] > 1e6), True

    space = Box(1e6 - 1e-3, 1e6 + 1e-3, (1,), np.float64)
    env = eligo.CompiledEnv(reset, step, observation_space=space, action_space=Discrete(2))
    agent = eligo.ActorCritic(env, seed=0)
    agent.learn(5000)
    assert agent.evaluate(500, deterministic=True).mean() > 0.95


def test_a_subclass_with_its_own_step_runs_in_python():
    class Generous(eligo.CompiledEnv):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, 7.0, *rest

    spaces = {"observation_space": LINE, "action_space": Discrete(2)}
    agent = eligo.ActorCritic(Generous(start_at_zero, lambda s, a, r: (0, True), **spaces))
    assert not agent.native
    assert agent.evaluate(3).tolist() == [7, 7, 7]


def priced(price=1.0, table=(1, 2), rate=0.5, **changes):
    settings = types.ModuleType("settings")
    settings.rate, settings.unread = rate, object()
    costs = collections.namedtuple("Costs", "fixed table")(price, np.array(table))

    def cost(n):
        return costs.fixed + costs.table[1] * settings.rate if n == 0 else cost(n - 1)

    return of_step(lambda state, action, rng: (cost(2), True), **changes), costs, settings


def test_the_fingerprint_tells_apart_all_that_matters():
    others = [{"price": 2.0}, {"table": (1, 3)}, {"rate": 0.25}, {"max_episode_steps": 11}]
    others += [{"params": {"a": a}} for a in (1, 2, 1.0, [1])]
    others += [{"action_space": Discrete(2, start=1)}, {"observation_space": Box(-50, 51, (1,))}]
    prints = [priced(**changes)[0].fingerprint for changes in [{}, *others]]
    assert len(set(prints)) == len(prints)
    assert priced()[0].fingerprint == prints[0]
    one, other = of_step(lambda s, a, r: (a + 1, True)), of_step(lambda s, a, r: (a - 1, True))
    assert one.fingerprint != other.fingerprint


def test_what_the_functions_read_is_fixed_when_it_is_made():
    env, costs, settings = priced()
    costs.table[1], settings.rate = 100, 100
    env.reset()
    assert env.step(0)[1] == eligo.ActorCritic(env).evaluate(1)[0] == 2


def test_copies_and_new_parameters_compile_nothing_again(monkeypatch):
    WALK.compile()
    monkeypatch.setattr(_jit, "_compile", None)
    env = pickle.loads(pickle.dumps(WALK)).replace(pay=np.ones(7), max_episode_steps=1)
    assert eligo.ActorCritic(env).evaluate().mean() == pytest.approx(1, abs=0.01)


def test_it_reaches_another_process_by_value():
    code = """
import pickle, sys, eligo
env = pickle.load(sys.stdin.buffer)
env.reset()
print(env.step(0)[1], env.fingerprint, "numba" in sys.modules)
"""
    spaces = {"params": {"pay": [1.0, 2.0]}}
    env = of_step(lambda s, a, r, p: (look_up(within(5, 2)) + p.pay[1] + math.e, True), **spaces)
    for sent, reward in ((env, 4 + math.e), (priced()[0], 2.0)):
        result = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(sent))
        assert result.decode().split() == [str(reward), sent.fingerprint, "False"]


def test_arrays_that_overlap_are_read_before_they_are_written():
    def reset(state, rng):
        state[0] = 1

    def step(state, action, rng):
        state[1:] += state[:-1]
        np.add(state[:-1], 0.0, state[1:])
        state[1:] = state[:-1]
        return 2.0**-action * (-1) ** (action - 3), False

    env = eligo.CompiledEnv(
        reset, step, observation_space=Box(0, 9, (6,)), action_space=Discrete(2)
    )
    envs = eligo.make_vec(env, 1)
    envs.reset(seed=0)
    obs, rewards, *_ = envs.step([1])
    assert (obs.tolist(), rewards) == ([[1, 1, 1, 1, 0, 0]], 0.5)
