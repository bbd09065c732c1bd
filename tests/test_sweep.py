import csv
import functools
import itertools
import json
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import eligo
import gymnasium
import numpy as np
import pytest
import subjects
from eligo import _parts
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from toys import Script, random_mdp

GRID = {"actor_lr": [0.001, 0.01], "lam": [0, 0.5, 0.9]}
SMALL = {"runs": 3, "steps": 1500, "seed": 5}


def alone(learner, env, runs, steps, seed, **chosen):
    with warnings.catch_warnings(action="ignore", category=eligo.DivergenceWarning):
        return learner(env, runs=runs, seed=seed, **chosen).learn(steps)


def assert_cells_are_their_learners(learner, env, grid, part_runs=None, **shared):
    result = eligo.sweep(learner, env, grid, part_runs=part_runs, **shared)
    for place in np.ndindex(result.scores.shape[:-1]):
        cell = {name: grid[name][at] for name, at in zip(grid, place, strict=True)}
        history = alone(learner, env, **shared, **cell)
        assert result.scores[place].tolist() == history.curve().mean(axis=1).tolist()
        assert result.diverged[place].tolist() == history.diverged.tolist()
    return result


@pytest.fixture
def parts(monkeypatch):
    """The number of runs in each part that is run."""
    sizes, run = [], _parts.Part.run
    monkeypatch.setattr(
        _parts.Part, "run", lambda part, *a: sizes.append(len(part.numbers)) or run(part, *a)
    )
    return sizes


def some(*values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=3, unique_by=repr)


@settings(max_examples=25)
@given(
    learner=st.sampled_from([eligo.ActorCritic, eligo.AllActions, eligo.Reinforce]),
    env=st.sampled_from(["CartPole-v1", "MountainCar-v0", "FrozenLake-v1"]),
    rates=some(None, 0, 0.01, 5, eligo.Schedule(0.1, 0, 500)),
    other=st.sampled_from(["gamma", "entropy"]),
    values=some(0, 0.5, 1),
    runs=st.integers(1, 5),
    part_runs=st.none() | st.integers(1, 20),
)
def test_a_cell_is_its_learner_called_alone(learner, env, rates, other, values, runs, part_runs):
    grid = {"critic_lr": rates, other: values}
    assert_cells_are_their_learners(learner, env, grid, part_runs, runs=runs, steps=700, seed=1)


@pytest.mark.parametrize(
    ("learner", "env", "grid", "shared"),
    [
        (eligo.ActorCritic, "MountainCar-v0", GRID, {"dtype": "float64"}),
        (eligo.ActorCritic, "Pendulum-v1", {"n_step": [1, 4], "gamma": [0.9, 1]}, {}),
        (eligo.ActorCritic, "CartPole-v1", {"features": [eligo.Fourier(1), eligo.RBF(2)]}, {}),
        (eligo.ActorCritic, "CartPole-v1", GRID, {"gamma": [0.5, 0.9, 1]}),
        (eligo.ActorCritic, "CartPole-v1", {"lam": [[0, 0.5, 1], 0.3]}, {}),
        (eligo.ActorCritic, "CartPole-v1", {"env_kwargs": [{}, {"max_episode_steps": 9}]}, {}),
        (eligo.ActorCritic, lambda: gymnasium.make("CartPole-v1"), {"lam": [0, 0.9]}, {}),
        (eligo.ActorCritic, eligo.FiniteMDP(*random_mdp(0)), GRID, {}),
        (
            eligo.ActorCritic,
            "eligo/AccessControl-v0",
            {"reward_lr": [0.1, 0.01]},
            {"average_reward": True},
        ),
        (
            eligo.BatchActorCritic,
            "CartPole-v1",
            {"gamma": [0.5, 0.97, 1], "lam": [0, 1], "max_grad_norm": [None, 0.1, 1]},
            {"batch_steps": 16, "discount_gradient": True},
        ),
        (
            eligo.BatchReinforce,
            "CartPole-v1",
            {"baseline": [None, "optimal", "value"], "gamma": [0.9, 1], "entropy": [0, 0.1]},
            {"batch_episodes": 5, "discount_gradient": True},
        ),
    ],
)
def test_so_is_a_cell_of_any_kind(learner, env, grid, shared):
    assert_cells_are_their_learners(learner, env, grid, part_runs=5, **SMALL, **shared)


def test_cells_that_differ_in_real_numbers_share_a_learner(parts):
    eligo.sweep(eligo.ActorCritic, "CartPole-v1", GRID, **SMALL)
    assert parts == [18, 3]
    grid = {"critic_epochs": [1, 2], "actor_lr": [None, 0.1, 1]}
    eligo.sweep(eligo.BatchActorCritic, "CartPole-v1", grid, **SMALL)
    assert parts[2:] == [3, 6, 3, 6, 3]


def test_no_learner_is_larger_for_a_larger_grid(parts, monkeypatch):
    made, make = [], _parts.Part.make
    monkeypatch.setattr(_parts.Part, "make", lambda p: made.append(len(p.numbers)) or make(p))
    grid = {"lam": np.linspace(0, 1, 100)}
    eligo.sweep(eligo.ActorCritic, "CartPole-v1", grid, steps=10, threads=1)
    assert (max(made), sum(parts)) == (32, 3030)


def test_a_subclass_that_mixes_its_runs_still_gets_its_own_numbers():
    class Mixer(eligo.BatchLearner):
        def __init__(self, env, *, scale=1.0, **others):
            super().__init__(env, batch_steps=8, **others)
            self.scale = float(scale)

        def update(self, batch):
            returns = eligo.discounted_returns(
                batch.rewards, gamma=float(self.gamma), terminated=batch.terminated, axis=-2
            )
            self.actor.ascend(batch, returns - self.scale * returns.mean(), self.actor_optimizer)

    grid = {"scale": [0.5, 1.0], "gamma": [0.5, 0.9]}
    assert_cells_are_their_learners(Mixer, "CartPole-v1", grid, part_runs=2, **SMALL)


def test_a_diverged_run_scores_the_same_in_any_company():
    # 16 environments do not go into these steps, so survivors stop short of them.
    shared = {"runs": 3, "steps": 5007, "seed": 0, "optimizer": "sgd", "batch_steps": 4}
    grid = {"critic_lr": [0.01, 1000]}
    apart, together = (
        eligo.sweep(eligo.BatchActorCritic, "CartPole-v1", grid, part_runs=size, **shared)
        for size in (1, 6)
    )
    assert apart.diverged.tolist() == [[False] * 3, [True] * 3]
    assert apart.scores.tolist() == together.scores.tolist()


def test_threads_change_nothing():
    sweep = functools.partial(eligo.sweep, eligo.ActorCritic, "CartPole-v1", GRID, **SMALL)
    expected = sweep(threads=1).to_dict()
    with ThreadPoolExecutor(3) as executor:
        assert sweep(executor=executor, part_runs=2).to_dict() == expected
    assert sweep(threads=3).to_dict() == expected


def test_the_scores_by_hand():
    def env():
        return Script(1, [(0, 2), "terminated"], [(0, 1), (0, 1), (0, 4), "truncated"])

    # By steps, the curve is 2, 6, 6, 6, over and over.
    sweep = functools.partial(eligo.sweep, eligo.ActorCritic, env, {"lam": [0]}, runs=2, steps=20)
    assert sweep().scores == pytest.approx(np.full((1, 2), 5))
    assert sweep(score="final").scores == pytest.approx(np.full((1, 2), 6))


def test_the_winner_is_scored_again_on_other_runs():
    result = eligo.sweep(eligo.ActorCritic, "CartPole-v1", GRID, **SMALL)
    row, column = np.unravel_index(result.scores.mean(axis=-1).argmax(), (2, 3))
    assert result.best == {"actor_lr": GRID["actor_lr"][row], "lam": GRID["lam"][column]}
    again = alone(eligo.ActorCritic, "CartPole-v1", 3, 1500, result.fresh_seed, **result.best)
    assert result.fresh_scores.tolist() == again.curve().mean(axis=1).tolist()
    assert not np.isin(result.fresh_scores, result.scores).any()
    assert f"On fresh seeds it scores {result.fresh_scores.mean():.5g}" in str(result)


def test_it_says_when_the_best_is_at_an_edge_or_tied():
    def sweep(grid):
        return eligo.sweep(eligo.ActorCritic, "CartPole-v1", grid, steps=5000, seed=0)

    rising = sweep({"actor_lr": [1e-5, 1e-2, 1e-4]})
    assert (rising.edges, rising.tied.tolist()) == ({"actor_lr": "highest"}, [False, True, False])
    assert "the highest actor_lr" in str(rising)
    assert "cannot be told" not in str(rising)
    peaked = sweep({"actor_lr": [1e-5, 1e-2, 1.0001e-2, 100]})
    assert (peaked.edges, peaked.tied.tolist()) == ({}, [False, True, True, False])
    assert "edge" not in str(peaked)
    assert "cannot be told from 1 of its neighbours" in str(peaked)


def test_a_run_that_diverges_at_once_does_not_win_where_steps_cost():
    grid = {"critic_lr": [0.01, 1e30]}
    result = assert_cells_are_their_learners(eligo.ActorCritic, "MountainCar-v0", grid, **SMALL)
    assert result.scores[1].min() > result.scores[0].max()
    assert (result.best, result.means[1]) == ({"critic_lr": 0.01}, result.scores.min())
    assert "3 of 6 runs diverged" in str(result)
    assert "3 of 6 runs finished no episode" in str(result)


def test_one_run_has_no_interval():
    result = eligo.sweep(eligo.ActorCritic, "CartPole-v1", GRID, runs=1, steps=100)
    assert np.isnan(result.intervals).all()
    assert result.tied.all()
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert plain["fresh"]["interval"] == [None, None]


def test_a_long_table_starts_with_the_best():
    grid = {"lam": np.linspace(0, 1, 70)}
    lines = str(eligo.sweep(eligo.ActorCritic, "CartPole-v1", grid, **SMALL)).splitlines()
    assert lines[0].endswith("the best 60 of 70 cells")
    assert lines[3].endswith("best")


def test_the_csv_and_the_dict_have_every_run(tmp_path):
    result = eligo.sweep(eligo.ActorCritic, "CartPole-v1", GRID, **SMALL)
    result.to_csv(tmp_path / "sweep.csv")
    with open(tmp_path / "sweep.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["actor_lr", "lam", "run", "score", "diverged", "episodes", "stuck", "counted"]
    places = list(itertools.product(*GRID.values(), range(3)))
    assert [tuple(map(float, row[:3])) for row in rows] == places
    assert [float(row[3]) for row in rows] == result.scores.ravel().tolist()
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert [cell["scores"] for cell in plain["cells"]] == result.scores.reshape(6, 3).tolist()
    assert (plain["best"], plain["grid"]) == (result.best, GRID)


def test_a_users_text_stays_text(tmp_path):
    class Tagged(eligo.ActorCritic):
        def __init__(self, env, *, tag, **others):
            super().__init__(env, **others)

    tags = ["=1+1", " @A1", "<b>&", "a\nb", -1]
    result = eligo.sweep(Tagged, "CartPole-v1", {"tag": tags}, runs=1, steps=10)
    result.to_csv(tmp_path / "sweep.csv")
    with open(tmp_path / "sweep.csv", newline="") as file:
        assert [row[0] for row in csv.reader(file)][1:] == ["'=1+1", "' @A1", "<b>&", r"a\nb", "-1"]
    assert "<td>&lt;b&gt;&amp;</td>" in result._repr_html_()
    assert "<b>" not in result._repr_html_()


def test_the_bar_counts_every_run_and_changes_nothing(capsys):
    sweep = functools.partial(eligo.sweep, eligo.ActorCritic, "CartPole-v1", GRID, runs=3, seed=0)
    quiet = sweep(steps=25_000)
    assert capsys.readouterr().err == ""
    assert sweep(steps=25_000, progress=True).to_dict() == quiet.to_dict()
    assert "21/21" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("wrong", "error", "words"),
    [
        ({"learner": "ActorCritic"}, TypeError, "learner must be a class"),
        ({"env": Script(1)}, ValueError, "pass a function"),
        ({"env": "Nothing-v0"}, ValueError, "env must be a registered"),
        ({"grid": [0.1]}, TypeError, "grid must be a dict"),
        ({"grid": {}}, ValueError, "grid must have a setting"),
        ({"grid": {"lam": 0.5}}, TypeError, r"grid\['lam'\] must be a list"),
        ({"grid": {"dtype": "float32"}}, TypeError, r"grid\['dtype'\] must be a list"),
        ({"grid": {"lam": []}}, ValueError, "at least one"),
        ({"grid": {"lam": [0, 0.0]}}, ValueError, "each value once"),
        ({"grid": {"seed": [0, 1]}}, ValueError, "cannot vary seed"),
        ({"grid": {"lambda": [0, 1]}}, TypeError, "lambda"),
        ({"grid": {"gamma": [0.9, 1], "lam": [0, 2, 1]}}, ValueError, "lam must be between"),
        ({"grid": {"lam": [0.5, True]}}, TypeError, "lam must be a number"),
        ({"grid": {"n_step": [1, 2.5]}}, ValueError, "n_step must be a whole number"),
        ({"grid": {name: range(1000) for name in "abcdefg"}}, MemoryError, "a grid of"),
        ({"lam": 0.5}, ValueError, "in both"),
        ({"runs": 0}, ValueError, "runs must be"),
        ({"steps": 0}, ValueError, "steps must be"),
        ({"learner": eligo.BatchActorCritic, "steps": 5}, ValueError, "at least num_envs=16"),
        ({"score": "best"}, ValueError, "score must be one of"),
        ({"executor": 4}, TypeError, "get_executor"),
        ({"path": 3}, TypeError, "path must be"),
        ({"part_runs": 0}, ValueError, "part_runs must be"),
    ],
)
def test_a_wrong_argument_is_refused_before_any_work(wrong, error, words, parts, tmp_path):
    right = {"learner": eligo.ActorCritic, "env": "CartPole-v1", "grid": GRID, **SMALL}
    with pytest.raises(error, match=words):
        eligo.sweep(**{**right, "path": tmp_path / "kept", **wrong})
    assert parts == []
    assert not (tmp_path / "kept").exists()


@pytest.mark.processes
def test_importing_eligo_loads_no_extras():
    code = "import eligo, sys; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "dask", "distributed", "scipy", "tqdm"} & set(loaded)


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("ppo", {"clip": [0.1, subjects.FALLING], "gamma": [0.9, 0.99], "actor_lr": [None, 0.01]}),
        ("q-prop", {"target_rate": [0.1, 0.7], "gamma": [0.9, 0.99], "clip": [None, 0.1]}),
        ("dqn", {"lr": [None, 0.01, 0.1], "epsilon": [0.1, subjects.FALLING], "n_step": [1, 3]}),
        ("masked", {"epsilon": [0, 0.5], "lr": [0.1, 0.3], "expected": [False, True]}),
        ("q-learning", {"temperature": [0.1, 1], "features": [eligo.OneHot(), eligo.MLP(4)]}),
        ("compiled", {"lr": [0.01, 0.1], "max_grad_norm": [0.1, 1]}),
    ],
)
def test_each_cell_of_every_kind_of_learner_is_that_learner_alone(name, grid):
    learner, env, settings = (subjects.LEARNERS | subjects.VARIANTS)[name]
    shared = {key: value for key, value in settings.items() if key not in grid} | {
        "runs": 2,
        "seed": 1,
    }
    result = eligo.sweep(learner, env, grid, steps=600, **shared)
    for place in np.ndindex(result.means.shape):
        cell = {key: values[at] for (key, values), at in zip(grid.items(), place, strict=True)}
        curves = learner(env, **shared, **cell).learn(600).curve()
        assert result.scores[place].tolist() == curves.mean(axis=1).tolist()


def test_a_sweep_takes_nested_observations_and_actions_of_several_parts():
    def env():
        return subjects.Sampled(subjects.NESTED, gymnasium.spaces.MultiDiscrete([2, 3]))

    shared = {"features": subjects.NET, "runs": 2, "seed": 0}
    result = eligo.sweep(eligo.ActorCritic, env, {"lam": [0, 1]}, steps=60, **shared)
    alone = eligo.ActorCritic(env, lam=1, **shared).learn(60)
    assert result.scores[1].tolist() == alone.curve().mean(axis=1).tolist()


def test_the_csv_has_the_score_that_is_counted(tmp_path):
    result = eligo.sweep(eligo.ActorCritic, "MountainCar-v0", {"critic_lr": [0, 1e30]}, **SMALL)
    result.to_csv(tmp_path / "sweep.csv")
    with open(tmp_path / "sweep.csv", newline="") as file:
        assert [float(row["counted"]) for row in csv.DictReader(file)] == pytest.approx([-200] * 6)


def test_there_is_no_score_where_every_run_diverges_at_once():
    grid = {"critic_lr": [1e6, 1e30], "lam": [0, 0.5]}
    result = eligo.sweep(eligo.ActorCritic, "MountainCar-v0", grid, **SMALL)
    assert np.isnan([*result.means.ravel(), result.fresh.value]).all()
    assert "There is no score" in str(result)
    assert "best" not in str(result).lower()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["fresh"]["mean"] is None
    for draw in (result.plot, result.plot_heatmap):
        ax = draw(Figure().subplots())
        ax.figure.draw_without_rendering()
        assert "no score" in ax.texts[0].get_text()


@pytest.mark.parametrize(("length", "noted"), [(500, True), (2, False)])
def test_a_run_that_is_stuck_in_an_episode_is_noted(length, noted):
    def env():
        return Script(1, [(0, 2), "terminated"], [(0, -1)] * length + ["terminated"])

    result = eligo.sweep(eligo.ActorCritic, env, {"lam": [0]}, runs=2, steps=100, score="final")
    history = eligo.ActorCritic(env).learn(100)
    for notes in (result.notes, eligo.compare({"a": history, "b": history}).notes):
        assert any("2 of 2 runs spent over a tenth" in note for note in notes) == noted


def test_values_that_look_alike_are_shown_with_their_place(tmp_path):
    grid = {"features": [eligo.Table(np.full((16, 2), x)) for x in (1, 2)]}
    result = eligo.sweep(eligo.ActorCritic, "FrozenLake-v1", grid, steps=100, runs=2, seed=0)
    result.to_csv(tmp_path / "runs.csv")
    ticks = " ".join(text.get_text() for text in result.plot(Figure().subplots()).get_xticklabels())
    for text in (str(result), (tmp_path / "runs.csv").read_text(), ticks):
        assert all(f"Table(<(16, 2)>) #{at}" in text for at in (0, 1))
    assert any(result.best["features"] is table for table in grid["features"])
