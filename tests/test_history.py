import copy
import csv
import pickle

import eligo
import numpy as np
import pytest
from matplotlib.figure import Figure
from toys import Script

EPISODES = [(0, 2), "terminated"], [(0, 1), (0, 1), (0, 4), "truncated"], [(0, 3)] * 9 + ["both"]


def scripted(steps):
    return eligo.ActorCritic(Script(1, *EPISODES)).learn(steps)


def test_it_lists_the_finished_episodes():
    history = scripted(6)
    assert (list(history.returns), list(history.lengths)) == ([2, 6], [1, 3])
    assert repr(history) == "<History: 6 steps, 2 episodes, recent return 4>"


def test_each_step_counts_as_the_return_of_its_episode_or_of_the_last():
    assert scripted(6).curve(6) == pytest.approx([2, 6, 6, 6, 6, 6])
    assert scripted(6).curve(3) == pytest.approx([4, 6, 6])
    assert scripted(13).curve(3, by="episodes") == pytest.approx([2, 6, 27])
    assert eligo.ActorCritic("MountainCar-v0").learn(30).curve(2) == pytest.approx([-30, -30])


def test_a_run_that_stopped_at_its_target_counts_as_its_last_episode():
    history = eligo.ActorCritic("MountainCar-v0", runs=4, seed=0).learn(10**6, target=-150)
    first = history.steps.argmin()
    assert history.curve(1000)[first, -1] == pytest.approx(history.returns[first][-1])


@pytest.mark.parametrize("runs", [1, 2])
def test_a_diverged_run_counts_as_its_worst(runs):
    agent = eligo.ActorCritic("CartPole-v1", critic_lr=[0.3, 0.01][:runs], runs=runs, seed=0)
    with pytest.warns(eligo.DivergenceWarning):
        history = agent.learn(50_000)
    assert history.curve()[0, -1] == pytest.approx(history.returns[0].min())
    assert "1 diverged" in repr(history)


def test_the_latest_million_episodes_are_kept_and_the_curve_covers_all():
    agent = eligo.ActorCritic("eligo/ShortCorridor-v0", actor_lr=0, seed=0)
    agent.actor.weights = [[0, 9, 0, 0], [9, 0, 9, 0]]
    early = agent.learn(episodes=20_000).returns
    agent.actor.weights = 0
    history = agent.learn(episodes=1_000_000)
    assert (history.episodes, len(history.returns)) == (1_020_000, 1_000_000)
    everything = np.append(early, history.returns)
    assert history.curve(51, by="episodes") == pytest.approx(everything.reshape(51, -1).mean(1))
    assert history.curve(1) == pytest.approx([np.average(everything, weights=-everything)])
    before, twin = history.returns, copy.deepcopy(agent)
    assert np.array_equal(agent.learn(episodes=50).returns[:-50], before[50:])
    assert np.array_equal(twin.learn(episodes=50).returns, history.returns)


def test_the_plot_has_the_mean_and_an_interval_around_it():
    history = eligo.ActorCritic("CartPole-v1", runs=30, seed=0).learn(5000)
    ax = history.plot(Figure().subplots(), label="traces")
    curves = history.curve()
    assert ax.lines[0].get_ydata() == pytest.approx(curves.mean(axis=0))
    band = ax.collections[0].get_paths()[0].vertices
    ends = band[band[:, 0] == band[:, 0].max(), 1]
    assert np.ptp(ends) == pytest.approx(3.92 * curves[:, -1].std() / np.sqrt(30), rel=0.1)
    assert (ax.get_xlabel(), ax.get_legend().texts[0].get_text()) == ("Steps", "traces")


def test_the_csv_has_a_row_per_episode(tmp_path):
    scripted(6).to_csv(tmp_path / "history.csv")
    with open(tmp_path / "history.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["run", "episode", "length", "return"]
    assert rows == [["0", "0", "1", "2.0"], ["0", "1", "3", "6.0"]]


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
@pytest.mark.parametrize("runs", [None, 2])
def test_a_pickle_or_a_copy_is_frozen(twin, runs):
    def seen(history):
        metrics = history.metrics["entropy"].tolist()
        return repr(history), history.curve().tolist(), np.hstack(history.returns).tolist(), metrics

    agent = eligo.BatchActorCritic("CartPole-v1", num_envs=2, batch_steps=50, runs=runs, seed=0)
    expected, frozen = seen(agent.learn(500)), twin(agent.history)
    agent.learn(500)
    frozen.returns[0] *= 0
    assert seen(frozen) == seen(twin(frozen)) == expected


@pytest.mark.parametrize("by", ["steps", "episodes"])
def test_a_huge_early_return_does_not_swamp_the_rest_of_a_curve(by):
    env = Script(1, [(0, -1e30), "terminated"], *[[(0, -2.5), "terminated"]] * 99)
    curve = eligo.ActorCritic(env, actor_lr=0, critic_lr=0).learn(100).curve(7, by)
    assert curve[1:] == pytest.approx(np.full(6, -2.5))


@pytest.mark.parametrize(("reward", "counted"), [(-1, -99), (1, 2)])
def test_a_stuck_episode_counts_as_no_more_than_its_return_so_far(reward, counted):
    env = Script(1, [(0, 2), "terminated"], [(0, reward)] * 500 + ["terminated"])
    assert eligo.ActorCritic(env).learn(100).curve(4)[1:] == pytest.approx([counted] * 3)


@pytest.mark.parametrize("budget", [{"episodes": 30}, {"steps": 2000}, {"steps": 20_000}])
def test_an_environment_that_has_just_been_reset_does_not_sink_a_curve(budget):
    history = eligo.BatchActorCritic("CartPole-v1", num_envs=16, runs=30, seed=1).learn(**budget)
    last = [returns[-1] for returns in history.returns]
    assert history.curve(10_000)[:, -1] == pytest.approx(last)


@pytest.mark.parametrize("stuck", [0, 2])
def test_each_environment_counts_for_its_own_unfinished_steps(stuck):
    healthy = [[(0, 2)] * 30 + ["terminated"]] * 9
    scripts = [healthy] * 3
    scripts[stuck] = [[(0, -1)] * 500 + ["terminated"]]
    made = iter(scripts)
    agent = eligo.BatchActorCritic(lambda: Script(1, *next(made)), num_envs=3, batch_steps=10)
    # After 100 steps each, two are 10 steps into an episode, and their last one returned 60.
    expected = (100 * -100 + 2 * 10 * 60) / 120
    assert agent.learn(300).curve(5)[3:] == pytest.approx([expected] * 2)
