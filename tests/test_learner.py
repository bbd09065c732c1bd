"""The members that every learner has."""

import copy
import itertools

import eligo
import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from toys import Drift, Recorder, Script

learners = pytest.mark.parametrize("learner", [eligo.ActorCritic, eligo.Reinforce])


@learners
def test_runs_adds_an_axis_to_everything(learner):
    for runs, first in ((None, ()), (1, (1,)), (3, (3,))):
        agent = learner("CartPole-v1", features=eligo.Identity(), runs=runs)
        history = agent.learn(200)
        assert history is agent.history
        assert agent.actor.weights.shape == (*first, 2, 5)
        assert agent.critic.weights.shape == (*first, 5)
        assert history.steps.shape == history.episodes.shape == history.diverged.shape == first
        assert history.curve(7).shape == (*first, 7)
        assert agent.evaluate(4).shape == (*first, 4)
        assert agent.evaluate(steps=4).shape == agent.predict(np.zeros(4)).shape == first
        assert agent.predict(np.zeros((6, 0, 4))).shape == (*first, 6, 0)


@learners
def test_each_run_stops_at_the_first_of_its_limits(learner):
    agent = learner("CartPole-v1", runs=20, seed=0)
    assert (agent.learn(episodes=7).episodes == 7).all()
    start = agent.history.steps
    assert [lengths.sum() for lengths in agent.history.lengths] == list(start)
    history = agent.learn(130, episodes=4)
    by_steps, by_episodes = history.steps - start == 130, history.episodes == 11
    assert (by_steps | by_episodes).all()
    assert not by_steps.all()
    assert not by_episodes.all()


def test_a_run_stops_as_soon_as_its_last_100_episodes_average_the_target():
    agent = eligo.ActorCritic("CartPole-v1", runs=5, seed=0)
    steps = agent.learn(10**9, target=400).steps
    for returns in agent.history.returns:
        means = np.convolve(returns, np.ones(100), "valid") / 100
        assert means[-1] >= 400 > means[:-1].max(initial=0)
    assert (agent.learn(target=400).steps == steps).all()
    assert (agent.learn(10).steps == steps + 10).all()


def test_the_callback_sees_the_learner_at_fixed_steps_and_can_stop_it():
    agent, seen = eligo.ActorCritic("CartPole-v1", runs=2, seed=0), []
    agent.learn(250, callback=lambda a: seen.append(a.history.steps[1]), callback_every=100)
    assert seen == [100, 200, 250]
    agent.learn(10_000, callback=lambda a: a.history.steps[0] < 500)
    assert list(agent.history.steps) == [550, 550]
    seen, start = [], agent.history.episodes[0]
    agent.learn(episodes=5, callback=lambda a: seen.append(a.history.episodes[0]), callback_every=2)
    assert seen == [start + 2, start + 4, start + 5]
    with pytest.raises(RuntimeError, match="already learning"):
        agent.learn(10, callback=lambda a: a.learn(1))
    assert agent.learn(target=450, callback=lambda a: a.evaluate(1)).returns[0][-100:].mean() >= 450


def test_the_progress_bar_shows_only_when_it_should(capsys):
    agent = eligo.ActorCritic("CartPole-v1")
    agent.learn(1000), agent.learn(1000, progress=False)
    assert capsys.readouterr().err == ""
    agent.learn(1000, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("env_id", ["MountainCar-v0", "Pendulum-v1"])
def test_weights_are_a_read_only_copy_and_assignment_broadcasts(env_id, dtype):
    agent = eligo.ActorCritic(env_id, runs=3, seed=0, dtype=dtype)
    agent.learn(50)
    for function in (agent.actor, agent.critic):
        with pytest.raises(ValueError, match="read-only"):
            function.weights[0] = 1
        weights = np.random.default_rng(0).normal(size=function.weights.shape[1:]).astype(dtype)
        function.weights = weights
        assert function.weights.dtype == dtype
        assert (function.weights == weights).all()
    assert (agent[1].actor.weights == agent.actor.weights[1]).all()


@pytest.mark.parametrize(
    ("learner", "name"),
    [
        *itertools.product([eligo.ActorCritic, eligo.Sarsa, eligo.DQN], ["actor", "critic"]),
        (eligo.PPO, "actor"),
    ],
)
def test_a_function_that_the_core_holds_cannot_be_replaced(learner, name):
    agent, other = learner("CartPole-v1"), learner("CartPole-v1")
    own = getattr(agent, name)
    with pytest.raises(AttributeError, match=f"assign agent.{name}.weights"):
        setattr(agent, name, getattr(other, name))
    assert getattr(agent, name) is own


def test_predict_samples_the_softmax_without_overflow():
    agent = eligo.ActorCritic("CartPole-v1", features=eligo.Constant(), seed=0)
    agent.actor.weights = [[1000], [1001]]
    share = agent.predict(np.zeros((100_000, 4))).mean()
    assert abs(share - 0.731059) < 4 * np.sqrt(0.27 * 0.73 / 100_000)
    assert agent.predict(np.zeros(4), deterministic=True) == 1
    assert len({agent.predict(np.zeros(4)) for _ in range(60)}) == 2


def test_predict_samples_the_gaussian_in_the_units_of_the_action_space():
    space = Box(np.array([10.0, -np.inf]), np.array([30.0, np.inf]), dtype=np.float64)
    agent = eligo.ActorCritic(Drift(Discrete(2), space), features=eligo.Constant(), seed=0)
    agent.actor.weights = [[0.5], [7], [np.log(0.1)], [np.log(2)]]
    actions = agent.predict(np.zeros(40_000, int))
    noise = (actions - [25, 7]) / [1, 2]
    assert np.abs(noise.mean(axis=0)).max() < 4 / np.sqrt(40_000)
    assert np.abs(np.cov(noise.T) - np.eye(2)).max() < 4 * np.sqrt(2 / 40_000)
    agent.actor.weights = 5
    assert agent.predict(0) in space
    assert list(agent.predict(0, deterministic=True)) == [30, 5]


def test_predict_takes_an_observation_for_each_run_only_if_told():
    agent = eligo.ActorCritic("CartPole-v1", features=eligo.Identity(), runs=2)
    agent.actor.weights = [[0, 0, 0, 0, 0], [1, 0, 0, 0, 0]]
    obs = np.array([[1, 0, 0, 0], [-1, 0, 0, 0]])
    assert agent.predict(obs, deterministic=True).tolist() == [[1, 0], [1, 0]]
    assert agent.predict(obs, deterministic=True, per_run=True).tolist() == [1, 0]
    assert agent.predict(obs[::-1].astype(np.float16), deterministic=True)[0].tolist() == [0, 1]


def test_evaluation_does_not_favour_short_episodes():
    agent = eligo.Reinforce("eligo/ShortCorridor-v0", runs=2000, seed=0)
    returns = agent.evaluate(17)
    assert abs(returns.mean() + 12) < 4 * returns.std() / np.sqrt(returns.size)


def test_evaluation_by_steps_gives_the_reward_per_step():
    agent = eligo.ActorCritic(lambda: Script(2, [(0, 1), (1, 5), "terminated"]))
    assert agent.evaluate(steps=5) == pytest.approx(13 / 5)
    assert list(agent.evaluate(2)) == [6, 6]


def test_evaluation_is_seeded_and_new_at_each_call():
    agent = eligo.ActorCritic("Pendulum-v1", seed=0)
    assert (agent.evaluate(5, seed=1) == agent.evaluate(600, seed=1)[:5]).all()
    assert len(set(np.concatenate([agent.evaluate(5), agent.evaluate(5)]))) == 10


def test_evaluation_leaves_a_given_environment_alone():
    env = Recorder(gymnasium.make("CartPole-v1"))
    agent = eligo.ActorCritic(env, features=eligo.Identity(), seed=0)
    agent.learn(3), agent.evaluate(2), agent.learn(1)
    assert len(env.steps) == 4
    assert (env.steps[3].obs == env.steps[2].next_obs).all()


def test_only_true_twins_run_natively():
    entry_point = gymnasium.spec("CartPole-v1").entry_point
    registered = gymnasium.envs.registration.EnvSpec
    assert eligo.ActorCritic("CartPole-v1", env_kwargs={"max_episode_steps": 7}).native
    assert eligo.ActorCritic(registered("Mine-v0", entry_point)).native
    assert not eligo.ActorCritic(registered("CartPole-v1", lambda: Script(1, []))).native
    assert not eligo.ActorCritic(lambda: gymnasium.make("CartPole-v1")).native
    assert not eligo.ActorCritic("Taxi-v4", env_kwargs={"fickle_passenger": True}).native


def test_the_environments_arguments_are_followed():
    keywords = {"sutton_barto_reward": True, "max_episode_steps": 14}
    history = eligo.ActorCritic("CartPole-v1", env_kwargs=keywords, seed=0).learn(episodes=50)
    assert history.lengths.max() == 14
    assert set(history.returns[history.lengths < 14]) == {-1}


def test_close_closes_the_environments_that_the_learner_made():
    made, closed = [], []

    def make():
        made.append(env := Drift(Discrete(2), Discrete(2)))
        env.close = lambda: closed.append(env)
        return env

    agent = eligo.ActorCritic(make, runs=2)
    agent.learn(1), agent.evaluate(1), agent.close()
    assert len(made) == len(closed) == len(set(closed)) == 3


def test_repr_says_what_was_chosen():
    agent = eligo.ActorCritic("MountainCar-v0", actor_lr=eligo.Schedule(1, 0, 9), runs=2, seed=1)
    assert repr(agent) == (
        "ActorCritic('MountainCar-v0', features=Tiles(16, 8), gamma=0.99, lam=0.9, "
        "actor_lr=Schedule(1, 0, 9), runs=2, seed=1)"
    )


@pytest.mark.parametrize(
    ("learner", "name"),
    [
        (eligo.ActorCritic, "gamma"),
        (eligo.Sarsa, "epsilon"),
        (eligo.DQN, "lr"),
        (eligo.PPO, "actor_lr"),
    ],
)
def test_assigning_a_setting_that_would_be_ignored_is_refused(learner, name):
    agent = learner("CartPole-v1")
    with pytest.raises(AttributeError, match=f"{name} is fixed"):
        setattr(agent, name, 0.1)
    agent.remark = "mine"
    assert copy.deepcopy(agent).remark == "mine"


def test_a_vector_environment_is_refused_with_what_would_work():
    with pytest.raises(TypeError, match=r"not a VectorEnv.*num_envs="):
        eligo.PPO(eligo.make_vec("CartPole-v1", 2))
