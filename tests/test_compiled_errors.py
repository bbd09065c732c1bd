"""CompiledEnv when it goes wrong: as it steps, as it compiles, and in its arguments."""

import math
import traceback

import eligo
import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from simulators import (
    ENVS,
    LEARNERS,
    LINE,
    SPACES,
    TABLE,
    WALK,
    look_up,
    of_step,
    push,
    start_at_zero,
    walk_mask,
    walk_step,
)


def explanation(caught):
    return "".join(traceback.format_exception(caught.value))


def faulty_step(state, action, rng, params):
    state[0] += 1
    reward, fault = 1.0, params.fault if state[0] == 4 and rng.random() < params.chance else 0
    if fault == 1:
        state[fault] = 1
    elif fault == 2:
        reward = look_up(fault + 1)
    elif fault == 3:
        raise KeyError("no such shelf", state[0])
    elif fault == 4:
        reward = 1 / (state[0] - 4)
    elif fault == 5:
        reward = rng.poisson(-1.0)
    elif fault == 6:
        reward = math.nan
    elif fault == 7:
        state[0] = 8.5
    elif fault == 8:
        state[0] = 11
    elif fault == 9:
        state[0] = 9
    elif fault == 10:
        reward = 1e300
    elif fault == 12:
        state += TABLE
    elif fault == 13:
        np.add(TABLE[:2], 1.0, np.empty(3))
    if fault != 11:
        bonus = 0.0
    return reward + bonus, state[0] == 6


def faulty_mask(state, out):
    out[action_of(state)] = state[0] != 9


def action_of(state):
    return int(state[0]) % 2


FAULTY = of_step(
    faulty_step,
    observation_space=Discrete(10),
    mask=faulty_mask,
    params={"fault": 0, "chance": 1.0},
)
FAULTS = [
    (1, IndexError, "state[fault] = 1"),
    (2, IndexError, "return TABLE[i]"),
    (3, KeyError, "no such shelf"),
    (4, FloatingPointError, "divide by zero"),
    (5, ValueError, "lam < 0"),
    (6, ValueError, "reward must be finite in float"),
    (7, ValueError, "observation must be a whole number from 0 to 9, got 8.5"),
    (8, ValueError, "observation must be a whole number from 0 to 9, got 11"),
    (9, ValueError, "mask is empty"),
    (11, UnboundLocalError, "bonus"),
    (12, ValueError, "non-broadcastable"),
    (13, ValueError, "could not be broadcast"),
]


@pytest.mark.parametrize(("fault", "error", "cause"), FAULTS)
def test_a_fault_is_an_error_that_names_its_cause_and_step(fault, error, cause):
    env = FAULTY.replace(fault=fault)
    envs = eligo.make_vec(env, 3)
    envs.reset(), env.reset()
    for job in (
        lambda: eligo.ActorCritic(env, masked=True, runs=20, threads=2).learn(100),
        lambda: eligo.BatchReinforce(env, masked=True).evaluate(),
        lambda: [envs.step([0, 0, 0]) for _ in range(4)],
        lambda: [env.step(0) for _ in range(4)],
    ):
        with np.errstate(divide="raise"), pytest.raises(error) as caught:
            job()
        assert cause in explanation(caught)
        assert "at step 4 of an episode" in explanation(caught)


def test_numbers_too_large_for_the_learner_are_errors():
    with pytest.raises(
        ValueError, match=r"reward must be finite in float32, got 1e\+300 at step 4"
    ):
        eligo.ActorCritic(FAULTY.replace(fault=10)).learn(100)

    def step(state, action, rng, params):
        state[0] = params.value
        return 0, False

    for value in (math.nan, math.inf, 1e39):
        with pytest.raises(ValueError, match=r"observation must be finite .* input 0 at step 1"):
            eligo.ActorCritic(of_step(step, params={"value": value})).learn(100)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_failure_costs_only_the_episode_that_failed(name):
    learner, settings = LEARNERS[name]
    # Failures on two threads at once are raised as one, and would be counted as one.
    agent = learner(FAULTY.replace(fault=3, chance=0.02), runs=5, seed=0, threads=1, **settings)
    failures = 0
    while agent.history.steps.min() < 2000:
        try:
            agent.learn(100)
        except KeyError:
            failures += 1
    assert failures > 10
    assert not agent.history.diverged.any()
    assert set(np.concatenate(agent.history.returns)) == {6}
    assert set(np.concatenate(agent.history.lengths)) == {6}
    # A failed episode had taken 3 steps, and one under way has taken 5 at most.
    unaccounted = agent.history.steps.sum() - 6 * agent.history.episodes.sum()
    assert unaccounted <= 3 * failures + 5 * 5 * agent._copies


def test_what_was_learned_before_a_failure_is_kept():
    failing, sound = (eligo.ActorCritic(FAULTY.replace(fault=f), seed=0) for f in (6, 0))
    with pytest.raises(ValueError, match="reward"):
        failing.learn(100)
    sound.learn(3)
    assert failing.actor.weights.any()
    assert np.array_equal(failing.actor.weights, sound.actor.weights)


def test_a_batch_cuts_the_episode_that_failed():
    policy = eligo.SoftmaxPolicy(FAULTY.observation_space, FAULTY.action_space)
    collector = eligo.Collector(FAULTY.replace(fault=3, chance=0.2), policy, num_envs=5, seed=0)
    batch, failures = None, 0
    while batch is None:
        try:
            batch = collector.collect(steps=60)
        except KeyError:
            failures += 1
    going_on = ~(batch.terminated | batch.truncated)[:-1]
    assert np.array_equal(batch.next_obs[:-1][going_on], batch.obs[1:][going_on])
    assert batch.truncated.sum() == failures > 0


def test_a_failed_step_of_make_vec_moves_no_environment():
    def step(state, action, rng):
        state[0] += rng.random() + TABLE[3 * action]
        return 0, False

    failed, sound = (eligo.make_vec(of_step(step), 20, max_episode_steps=2) for _ in range(2))
    failed.reset(seed=0), sound.reset(seed=0)
    with pytest.raises(IndexError, match="environment 19"):
        failed.step([0] * 19 + [1])
    for _ in range(4):
        assert data_equivalence(failed.step([0] * 20), sound.step([0] * 20), exact=True)


def test_an_exception_in_reset_is_raised_from_the_same_stream():
    def reset(state, rng):
        drawn = rng.integers(1000)
        if drawn > 900:
            raise OverflowError(drawn)

    env = eligo.CompiledEnv(reset, faulty_step, **SPACES, params=FAULTY.params._asdict())
    first = next(n for s in range(99) if (n := np.random.default_rng(s).integers(1000)) > 900)
    with pytest.raises(OverflowError, match="from reset") as caught:
        eligo.make_vec(env, 99).reset(seed=0)
    assert caught.value.args == (first,)


@given(st.floats(), st.lists(st.integers(-(2**63), 2**63 - 1), min_size=5, max_size=5))
def test_any_loaded_state_is_played_or_is_an_error(position, stream):
    def step(state, action, rng):
        return TABLE[int(state[0])] + rng.integers(3), False

    agent = eligo.ActorCritic(of_step(step), seed=0)
    agent.learn(1)
    state = agent._core.get_state(0)
    state["rollout.environment.state"][0] = position
    state["rollout.environment.random"][:] = stream
    agent._core.set_state(0, state)
    if -4 < position < 3:
        assert agent.learn(20).steps == 21
    else:
        with pytest.raises((IndexError, ValueError, OverflowError)):
            agent.learn(20)
    state["rollout.environment.state"] = np.zeros(2)
    with pytest.raises(ValueError, match="does not fit"):
        agent._core.set_state(0, state)


PRICES = {"tea": 1.0}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda state, action, rng: (PRICES["tea"], False), "(?s)compile env's step.*PRICES"),
        (lambda state, action, rng: (rng.zipf(2.0), False), "(?s)rng has random, .*zipf"),
        (lambda state, action, rng: (state.flat[3], False), r"use \.ravel"),
        (lambda state, action, rng: (np.exp(np.eye(1), state)[0], False), "too many axes"),
        (lambda state, action, rng: 1.0, r"must return \(reward, terminated\)"),
        (lambda state, action, rng: (False, 1.0), r"must return \(reward, terminated\)"),
        (lambda state, action, rng: (state, 1.0, False, 0), r"must return \(reward, term"),
    ],
)
def test_a_function_that_cannot_be_compiled_says_why(step, message):
    with pytest.raises(TypeError, match=message):
        eligo.ActorCritic(of_step(step))


def test_a_function_that_returns_what_it_should_fill_in_is_refused():
    env = eligo.CompiledEnv(lambda state, rng: state + 1, push, **SPACES)
    for job in (env.reset, env.compile):
        with pytest.raises(TypeError, match="reset must fill its array and return nothing"):
            job()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"step": 3}, TypeError, r"step must be a Python function of \(state, action, rng\)"),
        ({"step": walk_step}, TypeError, "constants go in params="),
        ({"step": lambda s, a, r: (np.random.rand(), 0)}, ValueError, "np.random, which"),  # noqa: NPY002
        ({"state_size": 2}, ValueError, "needs observe="),
        ({"observation_space": Dict(a=LINE)}, TypeError, "observation_space must be Box"),
        ({"action_space": LINE, "mask": walk_mask}, ValueError, "mask needs discrete"),
        ({"max_episode_steps": 0}, ValueError, "max_episode_steps"),
        ({"params": [1]}, TypeError, "params must be a dict"),
        ({"params": {"n": 2**63}}, ValueError, r"params\['n'\] must fit in int64"),
        ({"params": {"a b": 1}}, ValueError, "'a b'"),
        ({"params": {"name": "tea"}}, TypeError, r"params\['name'\] must be real"),
    ],
)
def test_a_wrong_argument_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        eligo.CompiledEnv(**{"reset": start_at_zero, "step": push, **SPACES, **changes})


def test_wrong_use_is_refused():
    env = WALK.replace()
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset()
    for action in (2, 0.5, [0], math.nan):
        with pytest.raises(ValueError, match="action must"):
            env.step(action)
    with pytest.raises(TypeError, match=r"\['starts', 'pay'\], got \['start'\]"):
        eligo.ActorCritic(WALK, env_kwargs={"start": 1})
    with pytest.raises(ValueError, match="masked=True needs action masks"):
        eligo.ActorCritic(ENVS["multi-binary"], masked=True)
    envs = eligo.make_vec(ENVS["multi-discrete"], 2)
    envs.reset()
    with pytest.raises(ValueError, match="from -2 to 0, got 1 for environment 1"):
        envs.step([[0, 0], [1, 1]])


@pytest.mark.parametrize(
    "step",
    [
        lambda state, action, rng: (2**-action, True),
        lambda state, action, rng: (pow(2, -action), True),
        lambda state, action, rng: (1 if action == 0 else (action + 1) ** -1, True),
    ],
)
def test_an_integer_to_a_negative_power_is_never_a_silent_zero(step):
    envs = eligo.make_vec(of_step(step), 1, autoreset_mode="SameStep")
    envs.reset(seed=0)
    assert envs.step([0])[1] == 1
    with pytest.raises(RuntimeError, match="integer to a negative power"):
        envs.step([1])
