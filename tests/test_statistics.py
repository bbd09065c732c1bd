import json

import eligo
import numpy as np
import pytest
from eligo import _statistics
from eligo._grid import Grid
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from toys import Script

TRIALS = 4000


def coverage(samples, mean):
    low, high = _statistics.interval(samples)
    return np.mean((low <= mean) & (mean <= high))


@pytest.mark.parametrize("runs", [30, 5, 4, 3, 2])
def test_intervals_cover_a_known_mean(runs):
    # Within 3 standard errors. The plain percentile interval covers 0.93 at 30, and 0.5 at 2.
    samples = np.random.default_rng(0).normal(3, 2, (runs, TRIALS))
    assert coverage(samples, 3) == pytest.approx(0.95, abs=0.011)


@pytest.mark.parametrize("sizes", [(2, 2), (3, 3), (2, 4)])
def test_a_few_runs_seldom_tell_equals_apart(sizes):
    rng = np.random.default_rng(0)
    gaps = [_statistics.difference(*(rng.normal(size=n) for n in sizes)) for _ in range(500)]
    assert np.mean([gap.low > 0 or gap.high < 0 for gap in gaps]) < 0.08  # 3 standard errors


def test_they_cover_it_where_some_runs_fail():
    rng = np.random.default_rng(0)
    samples = rng.normal(500, 20, (30, TRIALS)) - 480 * (rng.random((30, TRIALS)) < 0.3)
    assert coverage(samples, 500 - 480 * 0.3) == pytest.approx(0.95, abs=0.011)  # 3 standard errors


@pytest.mark.parametrize(("runs", "shared"), [(30, 0), (30, 3), (45, 0)])
def test_a_differences_interval_covers_it_with_or_without_a_shared_seed(runs, shared):
    rng, hits = np.random.default_rng(1), []
    for _ in range(500):
        luck = shared * rng.normal(size=45)
        first, second = luck[:30] + rng.normal(1, 1, 30), luck[:runs] + rng.normal(0, 2, runs)
        gap = _statistics.difference(first, second)
        hits.append(gap.low <= 1 <= gap.high)
    assert np.mean(hits) == pytest.approx(0.95, abs=0.03)  # 3 standard errors


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=40), st.integers(-99, 99))
def test_an_interval_holds_the_mean_and_moves_with_it(values, shift):
    value, low, high = _statistics.mean(np.array(values, float))
    assert low <= value <= high
    moved = _statistics.mean(np.array(values, float) + shift)
    assert moved == pytest.approx((value + shift, low + shift, high + shift), abs=1e-9)


def test_a_tie_is_a_paired_t_test_whose_level_the_rivals_share():
    scores = np.random.default_rng(0).normal(np.linspace(2, 0, 41)[:, None], 1, (41, 20))
    p_values = [stats.ttest_rel(scores[0], row).pvalue for row in scores[1:]]
    tied = _statistics.tied_with(scores, 0)
    assert tied.tolist() == [True] + [p > 0.05 / 40 for p in p_values]
    assert 5 < tied.sum() < 36


def test_luck_seldom_sets_the_best_of_equal_cells_apart_from_a_neighbour():
    trials = np.random.default_rng(0).normal(size=(1000, 24, 30))
    bests = trials.mean(axis=2).argmax(axis=1)
    apart = [not _statistics.tied_with(s, b)[b - 1] for s, b in zip(trials, bests, strict=True)]
    assert np.mean(apart) < 0.05  # with no correction, it is over 0.2


def test_neighbours_and_edges_go_by_value_and_not_by_place():
    grid = Grid({"lr": [0.1, 0.001, None, 0.01], "kind": ["a", "b", "c"]})
    assert (grid.neighbours(0), grid.edges(0)) == ([6, 9, 1, 2], {"lr": "highest"})
    assert (grid.neighbours(9), grid.edges(9)) == ([0, 3, 6, 10, 11], {})
    assert (grid.edges(3), grid.edges(6)) == ({"lr": "lowest"}, {})


def paying(*rewards, steps=10, runs=3):
    episodes = [[(0, reward), "terminated"] for reward in rewards]
    return eligo.ActorCritic(lambda: Script(1, *episodes), runs=runs).learn(steps)


def test_compare_by_hand():
    result = eligo.compare({"low": paying(1), "<high>": paying(3, 5, runs=2), "same": paying(1)})
    assert result.differences["<high>", "low"] == pytest.approx((3, 3, 3))
    assert result.differences["low", "<high>"] == pytest.approx((-3, -3, -3))
    rows = [line.split() for line in str(result).splitlines()]
    assert ["low", "-", "<high>", "-3", "-3", "to", "-3", "<high>"] in rows
    assert ["low", "-", "same", "0", "0", "to", "0", "cannot", "tell"] in rows
    assert "&lt;high&gt;" in result._repr_html_()
    assert "<high>" not in result._repr_html_()
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert plain["differences"][0]["mean"] == pytest.approx(-3)


def test_a_longer_history_has_no_advantage():
    rising = range(20)
    result = eligo.compare({"short": paying(*rising), "long": paying(*rising, steps=20)})
    assert result.scores["long"] == pytest.approx([4.5] * 3)
    assert "Only the first 10 steps" in str(result)
    final = eligo.compare({"a": paying(*rising), "b": paying(0, runs=None)}, score="final")
    assert final.differences["a", "b"] == pytest.approx((9, np.nan, np.nan), nan_ok=True)


def test_compare_counts_diverged_runs_and_does_not_reward_them():
    def learn(rate):
        return eligo.ActorCritic("MountainCar-v0", critic_lr=rate, runs=3, seed=0).learn(1000)

    with pytest.warns(eligo.DivergenceWarning):
        result = eligo.compare({"sound": learn(0.01), "broken": learn(1e30)})
    assert result.diverged["broken"].all()
    assert result.differences["sound", "broken"].value >= 0
    assert "3 of 6 runs diverged" in str(result)


def test_compare_refuses_what_it_cannot_compare():
    endless = eligo.ActorCritic("eligo/AccessControl-v0", average_reward=True)
    for histories, error, words in [
        ([paying(1), paying(2)], TypeError, "must be a dict"),
        ({"a": paying(1)}, ValueError, "at least two"),
        ({"a": paying(1), "b": endless}, TypeError, r"histories\['b'\] must be"),
        ({"a": paying(1), "b": paying(1, steps=0)}, ValueError, "no steps"),
        ({"a": paying(1), "b": endless.learn(10)}, ValueError, "the same thing"),
    ]:
        with pytest.raises(error, match=words):
            eligo.compare(histories)


def test_a_cell_with_a_heavy_tail_of_failures_is_not_tied():
    scores = np.random.default_rng(0).normal(-300, 30, (4, 30))
    scores[1, :15] = -np.geomspace(1e3, 1e5, 15)
    scores[1, 0] = -4e6
    assert stats.ttest_rel(scores[0], scores[1]).pvalue > 0.2
    assert _statistics.tied_with(scores, 0).tolist() == [True, False, True, True]


def test_compare_notes_runs_that_stopped_early_and_tasks_that_differ():
    def learn(env="CartPole-v1", target=None, **keywords):
        agent = eligo.ActorCritic(env, env_kwargs=keywords, actor_lr=0, runs=3, seed=0)
        return agent.learn(5000, target=target)

    def notes(other):
        return " ".join(eligo.compare({"usual": learn(), "other": other}).notes)

    same = notes(learn("eligo/CartPole-v1"))
    assert "stopped" not in same
    assert "tasks differ" not in same
    assert "2 of 6 runs stopped before" in notes(learn(target=1))
    assert "CartPole-v1, Acrobot-v1" in notes(learn("Acrobot-v1"))
    assert "CartPole-v1(max_episode_steps=9)" in notes(learn(max_episode_steps=9))


def test_finishing_no_episode_does_not_win():
    grid = {"num_envs": [256, 4]}
    result = eligo.sweep(eligo.BatchActorCritic, "MountainCar-v0", grid, steps=5120, runs=2, seed=0)
    assert result.scores == pytest.approx(np.array([[-20, -20], [-200, -200]]))
    assert result.means == pytest.approx([-200, -200])
    assert result.best == {"num_envs": 4}
    assert any("2 of 4 runs finished no episode" in note for note in result.notes)


def test_an_endless_costly_episode_is_not_raised_to_the_score_of_the_rest():
    def learn(*episode):
        return eligo.ActorCritic(Script(1, episode)).learn(100)

    endless, brief = learn(*[(0, -1)] * 200, "terminated"), learn((0, -1), "terminated")
    means = eligo.compare({"endless": endless, "brief": brief}).means
    assert (means["endless"].value, means["brief"].value) == pytest.approx((-100, -1))
    assert "No run finished" in eligo.compare({"a": endless, "b": endless}).notes[0]


@pytest.mark.parametrize(("step", "fall", "expected"), [(1, 1, 100), (0, -1, 0)])
def test_a_run_that_never_falls_keeps_its_score(step, fall, expected):
    steady = eligo.ActorCritic(Script(1, [(0, step)] * 200 + ["terminated"])).learn(100)
    falling = eligo.ActorCritic(Script(1, [(0, fall), "terminated"])).learn(100)
    means = eligo.compare({"steady": steady, "falling": falling}).means
    assert (means["steady"].value, means["falling"].value) == pytest.approx((expected, fall))
