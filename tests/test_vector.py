"""The native environments, in lockstep with Gymnasium's."""

import eligo
import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers
from hypothesis import given
from hypothesis import strategies as st

LAKE = ["SFFH", "FHFS", "FFFG"]
TWINS = [
    ("CartPole-v1", {}),
    ("CartPole-v1", {"sutton_barto_reward": True, "max_episode_steps": 15}),
    ("MountainCar-v0", {}),
    ("MountainCar-v0", {"goal_velocity": 0.02, "max_episode_steps": -1}),
    ("MountainCarContinuous-v0", {}),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.02}),
    ("Acrobot-v1", {"max_episode_steps": 120}),
    ("Pendulum-v1", {}),
    ("Pendulum-v1", {"g": 3.7, "max_episode_steps": 50}),
    ("FrozenLake-v1", {}),
    ("FrozenLake-v1", {"desc": LAKE, "success_rate": 0.7, "reward_schedule": (5, -2, -0.5)}),
    ("FrozenLake8x8-v1", {"is_slippery": False}),
    ("CliffWalking-v1", {"max_episode_steps": 40}),
    ("CliffWalking-v1", {"is_slippery": True}),
    ("Taxi-v4", {}),
    ("Taxi-v4", {"is_rainy": True, "rainy_probability": 0.6, "max_episode_steps": 30}),
    ("eligo/ShortCorridor-v0", {}),
    ("eligo/AccessControl-v0", {"max_episode_steps": 100}),
    ("eligo/RandomWalk-v0", {"states": 19, "jump": 2}),
]


def pair(env_id, count, mode=AutoresetMode.NEXT_STEP, **keywords):
    theirs = gymnasium.make_vec(env_id, count, "sync", {"autoreset_mode": mode}, **keywords)
    return eligo.make_vec(env_id, count, autoreset_mode=mode, **keywords), theirs


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if isinstance(theirs, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype != object:
            tolerance = 1e-6 if theirs.dtype == np.float32 else 1e-7
            assert np.allclose(ours, theirs, rtol=tolerance, atol=tolerance), (ours, theirs)
            return
    if isinstance(theirs, tuple | list | np.ndarray):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    else:
        assert ours == theirs


def swinging(envs, obs, rng):
    """Mostly pushes the way that things are moving, which reaches the walls and the goals."""
    space, count = envs.single_action_space, envs.num_envs
    if isinstance(space, gymnasium.spaces.Box):
        push = np.sign(obs[:, -1:]) * rng.uniform(-0.3, 1.4, (count, 1)) * space.high
        return push.astype(np.float32)
    actions = rng.integers(space.n, size=count)
    if space.n == 3:
        return np.where(rng.random(count) < 0.8, 2 * (obs[:, -1] > 0), actions)
    return actions


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("env_id", "keywords"), TWINS)
def test_the_same_seed_and_actions_give_gymnasiums_episodes(env_id, keywords, mode):
    ours, theirs = pair(env_id, 11, mode, **keywords)
    assert ours.metadata["autoreset_mode"] is mode
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    result = theirs.reset(seed=5)
    assert_same(ours.reset(seed=5), result)
    rng, ends = np.random.default_rng(0), 0
    for _ in range(260):
        actions = swinging(ours, result[0], rng)
        result = theirs.step(actions)
        assert_same(ours.step(actions), result)
        ended = result[2] | result[3]
        ends += ended.sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            result = theirs.reset(options={"reset_mask": ended})
            assert_same(ours.reset(options={"reset_mask": ended}), result)
    assert ends > 0 or env_id == "CliffWalking-v1"


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "MountainCarContinuous-v0"])
def test_float64_actions_are_not_rounded(env_id):
    ours, theirs = pair(env_id, 5)
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    for actions in np.random.default_rng(0).uniform(-2.5, 2.5, (190, 5, 1)):
        assert_same(ours.step(actions), theirs.step(actions))


@given(st.integers(0, 2**127))
def test_any_seed_gives_numpys_stream(seed):
    expected = [np.random.default_rng(seed + i).uniform(-0.05, 0.05, 4) for i in range(2)]
    obs, _ = eligo.make_vec("CartPole-v1", 2).reset(seed=seed)
    assert np.array_equal(obs, np.float32(expected))


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("CartPole-v1", {"low": -0.2, "high": 0.1}),
        ("MountainCar-v0", {"high": 0.3}),
        ("Acrobot-v1", {"low": -3, "high": 4}),
        ("Pendulum-v1", {"x_init": 7.0, "y_init": 0.1}),
    ],
)
def test_reset_options_and_lists_of_seeds_are_gymnasiums(env_id, options):
    ours, theirs = pair(env_id, 3, max_episode_steps=4)
    for seed in ([9, 2, 7], [None, 4, None], None):
        assert_same(
            ours.reset(seed=seed, options=options), theirs.reset(seed=seed, options=options)
        )
        for _ in range(6):
            actions = np.ones_like(ours.action_space.sample())
            assert_same(ours.step(actions), theirs.step(actions))


def test_cartpole_pushed_right_from_rest():
    envs = eligo.make_vec("CartPole-v1")
    envs.reset(options={"low": 0, "high": 0})
    assert envs.step([1])[0][0] == pytest.approx([0, 0.195122, 0, -0.292683], abs=1e-6)


def test_no_step_count_or_flag_survives_a_reset():
    envs = eligo.make_vec("MountainCar-v0", 2, max_episode_steps=3)
    for taken in (2, 3):
        envs.reset(seed=0)
        for _ in range(taken):
            envs.step([0, 0])
        envs.reset()
        results = [envs.step([0, 0]) for _ in range(3)]
        assert [r[3][0] for r in results] == [False, False, True]
        assert [r[1][0] for r in results] == [-1, -1, -1]


def test_results_are_the_callers():
    envs = eligo.make_vec("Taxi-v4", 3)
    envs.reset(seed=0)
    *arrays, info = envs.step([0, 1, 2])
    arrays += info.values()
    kept = [array.copy() for array in arrays]
    for array in (*(later := envs.step([1, 0, 3]))[:4], *later[4].values()):
        array[...] = 0
    assert_same(arrays, kept)
    assert envs.step([0, 0, 0])[4]["_prob"].all()


def test_threads_and_strides_change_nothing():
    count = 40_001
    one, two = (eligo.make_vec("CartPole-v1", count, threads=n) for n in (1, 2))
    one.reset(seed=1), two.reset(seed=1)
    for actions in np.random.default_rng(0).integers(2, size=(count, 25), dtype=np.int16).T:
        for a, b in zip(one.step(actions)[:4], two.step(actions.astype(int))[:4], strict=True):
            assert np.array_equal(a, b)


@pytest.mark.parametrize(
    ("env_id", "actions", "error", "message"),
    [
        ("CartPole-v1", [0, 2, 0], ValueError, "from 0 to 1, got 2 for environment 1"),
        ("Taxi-v4", [0, 0, -1], ValueError, "from 0 to 5, got -1"),
        ("CartPole-v1", [0, 0.5, 0], ValueError, "whole numbers"),
        ("CartPole-v1", [0, np.nan, 0], ValueError, "nan"),
        ("CartPole-v1", [0, 1], ValueError, r"shape \(3,\), got \(2,\)"),
        ("CartPole-v1", 1, ValueError, r"shape \(3,\), got \(\)"),
        ("CartPole-v1", ["a", "b", "c"], TypeError, "real numbers"),
        ("CartPole-v1", [[0], [0, 1], 1], TypeError, "real numbers"),
        ("Pendulum-v1", [[0], [np.inf], [0]], ValueError, "finite, got inf"),
        ("Pendulum-v1", [0, 0, 0], ValueError, r"shape \(3, 1\), got \(3,\)"),
    ],
)
def test_a_wrong_action_leaves_the_environments_as_they_were(env_id, actions, error, message):
    ours, theirs = pair(env_id, 3)
    ours.reset(seed=0), theirs.reset(seed=0)
    with pytest.raises(error, match=message):
        ours.step(actions)
    sound = np.ones_like(ours.action_space.sample())
    assert_same(ours.step(sound), theirs.step(sound))


def test_a_step_needs_a_reset():
    envs = eligo.make_vec("MountainCar-v0", 2, autoreset_mode="Disabled", max_episode_steps=1)
    with pytest.raises(gymnasium.error.ResetNeeded, match="reset before step"):
        envs.step([0, 0])
    with pytest.raises(ValueError, match="first reset"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset()
    envs.step([0, 0])
    with pytest.raises(ValueError, match="environment 0 has ended"):
        envs.step([0, 0])


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        ("Blackjack-v1", {}),
        ("Taxi-v4", {"fickle_passenger": True}),
        ("FrozenLake-v1", {"map_name": None}),
        ("CartPole-v1", {"render_mode": "rgb_array_list"}),
    ],
)
def test_nothing_runs_as_a_lookalike(env_id, keywords):
    with pytest.raises(ValueError, match="no native twin"):
        eligo.make_vec(env_id, 2, **keywords)


def test_it_works_by_a_registered_id_and_under_gymnasiums_wrappers():
    def wrapped(envs):
        envs = wrappers.RecordEpisodeStatistics(envs)
        return wrappers.NormalizeReward(wrappers.NormalizeObservation(envs))

    ours = gymnasium.make_vec("eligo:eligo/CartPole-v1", num_envs=4, max_episode_steps=9)
    assert isinstance(ours, eligo.VectorEnv)
    assert "eligo/CartPole-v1" in ours.spec.to_json()
    ours, theirs = wrapped(ours), wrapped(pair("CartPole-v1", 4, max_episode_steps=9)[1])
    assert_same(ours.reset(seed=3), theirs.reset(seed=3))
    for actions in np.random.default_rng(0).integers(2, size=(40, 4)):
        assert_same(ours.step(actions)[:4], theirs.step(actions)[:4])
    assert list(ours.env.env.return_queue) == list(theirs.env.env.return_queue) != []


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("env_id", "render_mode"),
    [
        *[(env_id, "ansi") for env_id in ("Taxi-v4", "FrozenLake-v1")],
        *[(env_id, "rgb_array") for env_id in ("Taxi-v4", "CliffWalking-v1", "Pendulum-v1")],
    ],
)
def test_it_renders_what_gymnasium_does(env_id, render_mode, mode, monkeypatch):
    if render_mode == "rgb_array":
        (
            monkeypatch.setenv("SDL_VIDEODRIVER", "dummy"),
            monkeypatch.setenv("SDL_AUDIODRIVER", "dummy"),
        )
        pytest.importorskip("pygame")
    both = ours, theirs = pair(env_id, 3, mode, render_mode=render_mode, max_episode_steps=3)
    ours.reset(seed=4), theirs.reset(seed=4), ours.action_space.seed(0)
    for step in range(8):
        assert np.array_equal(ours.render(), theirs.render())
        actions = ours.action_space.sample() * (2 if env_id == "Pendulum-v1" else 1)
        for envs in both:
            ended = np.logical_or(*envs.step(actions)[2:4])
            chosen = (ended & (mode == AutoresetMode.DISABLED)) | [step == 1, False, False]
            if chosen.any():
                envs.reset(options={"reset_mask": chosen})


@pytest.mark.parametrize(
    "env_id", [f"eligo/{n}-v0" for n in ("ShortCorridor", "AccessControl", "RandomWalk")]
)
def test_the_books_tasks_pass_gymnasiums_checker(env_id):
    env = gymnasium.make(env_id).unwrapped
    check_env(env)
    with pytest.raises(ValueError, match="action must be in"):
        env.step(7)
