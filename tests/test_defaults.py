"""The learners work untuned, and give the book's results."""

import eligo
import gymnasium
import numpy as np
import pytest
from toys import Sign, in_units

THRESHOLDS = {
    "CartPole-v1": 475,
    "MountainCar-v0": -110,
    "Acrobot-v1": -100,
    "Pendulum-v1": -200,
    "MountainCarContinuous-v0": 90,
}


def play_in_gymnasium(agent, env_id, episodes):
    env, returns = gymnasium.make(env_id), np.zeros(episodes)
    for episode in range(episodes):
        (obs, _), ended = env.reset(seed=episode), False
        while not ended:
            obs, reward, terminated, truncated, _ = env.step(agent.predict(obs))
            returns[episode] += reward
            ended = terminated or truncated
    return returns


@pytest.mark.parametrize("env_id", THRESHOLDS)
def test_actor_critic_solves_classic_control(env_id):
    agent = eligo.ActorCritic(env_id, runs=30, seed=0)
    agent.learn(300_000)
    assert np.sum(agent.evaluate(100).mean(axis=1) >= THRESHOLDS[env_id]) >= 27
    # The same policy scores the same in Gymnasium, within 4 standard errors.
    ours, theirs = agent[0].evaluate(2000), play_in_gymnasium(agent[0], env_id, 40)
    assert abs(ours.mean() - theirs.mean()) <= 4 * ours.std() * np.sqrt(1 / 2000 + 1 / 40)


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (eligo.Reinforce, {}),
        (eligo.ActorCritic, {"n_step": 8}),
        (eligo.AllActions, {}),
        (eligo.BatchReinforce, {}),
        (eligo.BatchActorCritic, {}),
    ],
)
def test_each_learner_solves_cartpole(learner, settings):
    agent = learner("CartPole-v1", runs=30, seed=0, **settings)
    agent.learn(2_000_000)
    assert np.sum(agent.evaluate(100).mean(axis=1) >= 475) >= 27


@pytest.mark.parametrize(
    ("learner", "settings"), [(eligo.ActorCritic, {"n_step": 8}), (eligo.BatchActorCritic, {})]
)
def test_the_median_run_solves_four_of_the_five_tasks(learner, settings):
    solved = 0
    for env_id, threshold in THRESHOLDS.items():
        agent = learner(env_id, runs=5, seed=0, **settings)
        agent.learn(2_000_000)
        solved += np.median(agent.evaluate(100).mean(axis=1)) >= threshold
    assert solved >= 4


def test_average_reward_comes_within_2_percent_of_the_best_access_control():
    agent = eligo.ActorCritic("eligo/AccessControl-v0", average_reward=True, runs=9, seed=0)
    history = agent.learn(1_000_000)
    exact = eligo.FiniteMDP.from_gymnasium("eligo/AccessControl-v0").average_reward(agent.actor)
    assert np.median(exact) > 0.98 * 2.74764
    assert agent.evaluate().mean(axis=1) == pytest.approx(exact, abs=0.02)
    assert history.curve(2)[:, 1] == pytest.approx(exact, abs=0.06)


def test_ranges_come_from_the_observations_that_the_policy_acts_on():
    class Blank(Sign):
        def step(self, action):
            return np.array([0.0, 7]), *super().step(action)[1:]

    agent = eligo.ActorCritic(lambda: Blank(-np.inf, np.inf, 100, 50), seed=0)
    agent.learn(3000)
    assert agent.evaluate(300).mean() > 0.9


@pytest.mark.parametrize("learner", [eligo.ActorCritic, eligo.Reinforce])
@pytest.mark.parametrize("features", [None, eligo.Identity(), eligo.Fourier(1), eligo.Constant()])
@pytest.mark.parametrize("env_id", THRESHOLDS)
def test_the_automatic_step_sizes_do_not_diverge(env_id, features, learner):
    traces = (
        {"lam": [0, 0.5, 0.9, 0.9, 0.95, 0.95, 0.99, 1]} if learner is eligo.ActorCritic else {}
    )
    agent = learner(env_id, features=features, runs=8, seed=0, **traces)
    assert not agent.learn(60_000).diverged.any()
    assert np.abs(agent.critic.weights).max() < 1e4


@pytest.mark.parametrize(
    "task",
    [
        (-np.inf, np.inf, 40, 3),
        (-3.4e38, 3.4e38, 0, 0.01, np.float32),
        (-1000, 1000, 300, 1),
        (0, 1e-9, 5e-10, 5e-10, np.float32),
        (1, 1 + 1e-9, 1 + 5e-10, 5e-10),
        (0, np.inf, 1e9, 1),
    ],
)
def test_default_features_resolve_any_range_and_ignore_a_constant_input(task):
    agent = eligo.ActorCritic(lambda: Sign(*task), seed=0)
    agent.learn(3000)
    assert agent.evaluate(300).mean() > 0.9


class Corridor(gymnasium.Env):
    """Its second input is 0 until 14 steps in a row go the right way. Then it says which pays."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, unit, bound):
        self.unit, self.observation_space = unit, gymnasium.spaces.Box(-bound, bound, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.sign = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        if self.sign:
            return np.zeros(2, np.float32), 20.0 * (action == (self.sign == 3)), True, False, {}
        right = action == (4 <= self.x < 9)
        self.x += 1
        self.sign = self.np_random.choice([1, 3]) if self.x == 14 and right else 0
        return np.float32([self.x, self.sign * self.unit]), float(right), not right, False, {}


@pytest.mark.parametrize(("unit", "bound"), [(1, 1e6), (1e-4, np.inf), (1e4, np.inf)])
def test_an_input_that_only_a_good_policy_moves_may_have_any_units(unit, bound):
    agent = eligo.ActorCritic(lambda: Corridor(unit, bound), seed=0)
    assert not agent._encoding.found.high[1]
    agent.learn(200_000)
    assert agent.evaluate(200).mean() > 30
    network = eligo.ActorCritic(lambda: Corridor(unit, bound), features=eligo.MLP(8), seed=0).critic
    hidden = network.features([[0, 0], [0, unit], [0, 3 * unit]])
    assert (np.abs(np.diff(hidden, axis=0)).max(axis=1) > 0.02).all()


def test_values_beyond_the_found_range_can_be_told_apart():
    env = Sign(-np.inf, np.inf, 0, 1)
    agent = eligo.ActorCritic(env, seed=0)
    env.middle, env.radius = 1.5, 0.45
    agent.learn(4000)
    assert agent.evaluate(300).mean() > 0.8


@pytest.mark.parametrize(
    ("learner", "env_id", "steps", "settings"),
    [
        (eligo.PPO, "CartPole-v1", 60_000, {}),
        (eligo.PPO, "Acrobot-v1", 100_000, {}),
        (eligo.PPO, "Pendulum-v1", 200_000, {}),
        (eligo.QProp, "CartPole-v1", 60_000, {}),
        (eligo.QProp, "Pendulum-v1", 250_000, {}),
        (eligo.DQN, "CartPole-v1", 150_000, {}),
        (eligo.DQN, "Acrobot-v1", 400_000, {}),
        (eligo.Sarsa, "MountainCar-v0", 500_000, {}),
        (eligo.ActorCritic, "CartPole-v1", 500_000, {"features": eligo.MLP(64, 64)}),
        (eligo.ActorCritic, "Taxi-v4", 1_000_000, {"masked": True}),
    ],
)
def test_the_median_run_reaches_the_threshold(learner, env_id, steps, settings):
    # Rounding differs between instruction sets, so the steps are those by which nearly every seed
    # has arrived, and not just these.
    agent = learner(env_id, runs=7, seed=0, **settings)
    agent.learn(steps)
    assert np.median(agent.evaluate(500).mean(axis=1)) >= THRESHOLDS.get(env_id, 7.5)


@pytest.mark.parametrize(
    ("learner", "env_id", "settings"),
    [
        (eligo.ActorCritic, "CartPole-v1", {}),
        (eligo.ActorCritic, "Pendulum-v1", {}),
        (eligo.ActorCritic, "CartPole-v1", {"features": eligo.MLP(16, 16)}),
        (eligo.Reinforce, "CartPole-v1", {}),
        (eligo.AllActions, "CartPole-v1", {}),
        (eligo.Sarsa, "CartPole-v1", {}),
        (eligo.QLearning, "CartPole-v1", {"features": eligo.MLP(16, 16)}),
        (eligo.BatchReinforce, "CartPole-v1", {"batch_steps": 200}),
        (eligo.BatchActorCritic, "CartPole-v1", {"batch_steps": 200}),
        (eligo.PPO, "Pendulum-v1", {"batch_steps": 200, "epochs": 2}),
        (eligo.QProp, "Pendulum-v1", {"batch_steps": 200, "epochs": 2}),
        (eligo.DQN, "CartPole-v1", {"warmup": 100, "target_every": 100}),
    ],
)
def test_units_do_not_change_what_is_learned(learner, env_id, settings):
    def learned(**units):
        agent = learner(in_units(env_id, **units), seed=0, dtype="float64", **settings)
        agent.learn(700)
        env = in_units(env_id, **units)
        return agent.critic([env.reset(seed=k)[0] for k in range(20)]) / units.get("reward", 1)

    plain = learned()
    assert np.ptp(plain) > 1e-3
    for units in ({"reward": 1e4, "shift": 1000, "scale": 0.01}, {"reward": 1e-4, "scale": 1e4}):
        assert np.allclose(learned(**units), plain, rtol=1e-4)


def corridor(**settings):
    limit = {"max_episode_steps": 1000}
    given = {"env_kwargs": limit, "features": eligo.Constant(), "gamma": 1, "runs": 100, "seed": 0}
    agent = eligo.Reinforce("eligo/ShortCorridor-v0", **given, **settings)
    agent.actor.weights = np.log([[0.95], [0.05]])
    return np.array(agent.learn(episodes=1000).returns)


@pytest.mark.parametrize(("power", "expected"), [(-12, -11.7), (-13, -12.4), (-14, -14.9)])
def test_figure_13_1(power, expected):
    returns = corridor(baseline=None, actor_lr=2.0**power)
    assert np.median(returns[:, -100:].mean(axis=1)) == pytest.approx(expected, abs=0.6)


def test_figure_13_2():
    returns = corridor(actor_lr=2.0**-9, critic_lr=2.0**-6)
    assert np.median(returns[:, 90:140].mean(axis=1)) == pytest.approx(-12, abs=0.8)


@pytest.mark.parametrize("p", [0.05, 2 - np.sqrt(2), 0.95])
def test_the_corridor_has_the_books_returns_within_4_standard_errors(p):
    agent = eligo.Reinforce("eligo/ShortCorridor-v0", features=eligo.Constant(), seed=0)
    agent.actor.weights = np.log([[1 - p], [p]])
    returns = agent.evaluate(50_000)
    assert abs(returns.mean() + 2 * (2 - p) / (p * (1 - p))) < 4 * returns.std() / np.sqrt(50_000)
