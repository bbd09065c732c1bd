import csv
import json
import os
import re
import signal
import subprocess
import sys
import time

import eligo
import gymnasium
import numpy as np
import pytest
import subjects
from eligo import _options
from eligo.cli import main
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

QUICK = "--steps 600 --runs 2 --seed 0"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def report(capsys):
    def run(line, *more):
        assert main([*line.split(), *more, "--json"]) == 0
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


def test_train_shows_the_curve_the_score_and_the_speed(capsys):
    assert main(["train", "CartPole-v1", "--steps", "6e4", "--seed", "0"]) == 0
    shown = capsys.readouterr().out
    numbers = re.search(r"Score +([\d.]+) +\(95% interval ([\d.]+) to ([\d.]+); 30 runs", shown)
    score, low, high = map(float, numbers.groups())
    assert 400 < low <= score <= high <= 500
    assert re.search(r"Speed +[\d,]+ steps/s +\(1,800,000 steps", shown)
    rows = [line for line in shown.splitlines() if "|" in line]
    assert rows[0].endswith("*")
    assert "|*" in rows[-1]


def test_train_takes_one_run_and_a_flat_curve(capsys):
    arguments = ["MountainCar-v0", "--learner", "reinforce", "--steps", "500", "--runs", "1"]
    assert main(["train", *arguments]) == 0
    assert "Score   -200  (1 run x 100 episodes)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train Cartpole-v1", "CartPole"),
        ("train Taxi-v4 --steps 0", "--steps"),
        ("train", "needs a Gymnasium id"),
        ("train Taxi-v4 --clip 0.1", "actor-critic has no --clip"),
        ("train Taxi-v4 --lam 2", "lam must be between 0 and 1"),
        ("train Taxi-v4 --features open('x','w')", "--features cannot be"),
        ("train Taxi-v4 --features Tiles(8", "--features must be"),
        ("train Taxi-v4 --env-kwarg is_rainy", "NAME=VALUE"),
        ("train Taxi-v4 --steps 1e12 --save missing/a.npz", "--save must be"),
        ("train Taxi-v4 --steps 1e12 --csv .", "--csv must be"),
        ("train Taxi-v4 --steps 1e12 --plot a.doc", "--plot must end in"),
        ("train Taxi-v4 --steps 1e12 --save a --csv ./a", "a file of its own"),
        ("train --resume a.npz --csv a.npz", "a file of its own"),
        ("train --resume a.npz --lam 0", "--lam cannot be given"),
        ("evaluate a.npz", "No such file"),
        ("sweep Taxi-v4 --grid epsilon=0,1", "actor-critic has no --epsilon"),
        ("sweep Taxi-v4 --grid lam=0 --grid lam=1", "lam twice"),
        ("sweep Taxi-v4 --grid lam=0 --steps 1e12 --csv missing/a", "--csv must be"),
    ],
)
def test_a_mistake_is_one_line(capsys, tmp_path, line, message):
    assert main(line.split()) == 2
    (shown,) = capsys.readouterr().err.splitlines()
    assert message in shown
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("key", _options.LEARNERS)
def test_train_and_resume_give_the_learner_that_python_gives(report, key):
    line = f"train CartPole-v1 --learner {key} {QUICK} --gamma 0.9 --features Identity() --save a"
    report(line)
    shown = report("train --resume a --steps 400 --save a")
    agent = _options.LEARNERS[key](
        "CartPole-v1", gamma=0.9, features=eligo.Identity(), runs=2, seed=0
    )
    agent.learn(1000)
    assert subjects.bits(eligo.load("a")) == subjects.bits(agent)
    assert shown["scores"] == agent.evaluate(100).mean(axis=1).tolist()


def test_settings_are_written_as_in_python(report):
    line = f"train Taxi-v4 --learner sarsa {QUICK} --masked --no-expected --lr 2**-3 --lam 0,1"
    more = ["--epsilon", "Schedule.inverse(0.5, 1e3)", "--env-kwarg", "is_rainy=true"]
    shown = report(line, *more, "--max-episode-steps", "10", "--csv", "a.csv", "--plot", "a.png")
    how = {"masked": True, "lr": 0.125, "lam": [0, 1], "epsilon": eligo.Schedule.inverse(0.5, 1000)}
    keywords = {"is_rainy": True, "max_episode_steps": 10}
    agent = eligo.Sarsa("Taxi-v4", env_kwargs=keywords, runs=2, seed=0, **how)
    assert shown["curve"] == agent.learn(600).curve().mean(axis=0).tolist()
    assert shown["learner"] == repr(agent)
    with open("a.csv") as file, Image.open("a.png") as picture:
        assert [float(row["return"]) for row in csv.DictReader(file)] == [
            *np.hstack(agent.history.returns)
        ]
        assert len(picture.getcolors(2**16)) > 100


@given(st.lists(st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text()))
def test_a_value_is_read_back_from_its_repr(values):
    assert _options.value("--x", repr(values)) == values


def test_evaluate_scores_a_file_or_one_of_its_runs(report):
    agent = subjects.trained("reinforce")
    agent.save("a")
    expected = agent.evaluate(7, deterministic=True, seed=3).mean(axis=1).tolist()
    line = "evaluate a --episodes 7 --deterministic --seed 3"
    assert report(line)["scores"] == expected
    assert report(f"{line} --run 2")["scores"] == expected[2:]
    assert report("evaluate a --max-episode-steps 3")["score"] == 3


def test_evaluate_records_an_episode(report, capsys):
    subjects.trained("masked").save("taxi")
    shown = report("evaluate taxi --episodes 1 --gif a.gif --gif-steps 6")
    # With its mask, the taxi never pays the 10 of a wrong pick-up.
    assert shown["gif"] == {"steps": 6, "return": -6}
    env = gymnasium.make("Taxi-v4", render_mode="rgb_array")
    env.reset(seed=7)
    with Image.open("a.gif") as gif:
        assert gif.n_frames == 7
        assert np.abs(np.asarray(gif.convert("RGB"), int) - env.render()).mean() < 3
    subjects.trained("no-critic").save("corridor")
    assert main(["evaluate", "corridor", "--gif", "b.gif"]) == 2
    assert "needs an environment that draws" in capsys.readouterr().err


@pytest.mark.parametrize("more", ["", pytest.param("--processes 1", marks=pytest.mark.processes)])
def test_sweep_gives_what_python_gives(report, tmp_path, more):
    line = f"sweep CartPole-v1 --learner q-learning {QUICK} --lam 0.5 --path kept --csv a {more}"
    shown = report(
        line, "--plot=a.svg", "--grid", "lr=none,2**-4", "--grid", "features=Tiles(2,2),RBF(2)"
    )
    grid = {"lr": [None, 1 / 16], "features": [eligo.Tiles(2, 2), eligo.RBF(2)]}
    result = eligo.sweep(eligo.QLearning, "CartPole-v1", grid, lam=0.5, steps=600, runs=2, seed=0)
    assert shown == result.to_dict()
    assert {path.name for path in tmp_path.iterdir()} == {"kept", "a", "a.svg"}


SIGNALS = [(signal.SIGINT, "eligo: interrupted"), (signal.SIGTERM, "eligo: terminated")]


@pytest.mark.processes
@pytest.mark.parametrize(("number", "words"), SIGNALS)
def test_a_signal_stops_a_sweep_and_its_workers(tmp_path, number, words):
    line = "sweep CartPole-v1 --grid lam=0,0.5,1 --steps 1e12 --processes 1 --path kept"
    command = [sys.executable, "-m", "eligo", *line.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        try:
            while child.poll() is None and not (tmp_path / "kept" / "sweep.json").exists():
                time.sleep(0.05)
            time.sleep(2)
            child.send_signal(number)
            # The pipe stays open while any worker lives.
            shown = child.communicate(timeout=60)[1]
        finally:
            child.kill()
    assert (child.returncode, shown) == (128 + number, f"{words}\n")


@pytest.mark.processes
@pytest.mark.parametrize(("number", "words"), SIGNALS)
def test_a_signal_saves_what_was_learned(number, words):
    line = "train CartPole-v1 --steps 1e12 --runs 1 --seed 0 --save a"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "eligo", *line.split()], **pipes) as child:
        child.stdout.readline()
        time.sleep(0.3)
        child.send_signal(number)
        saved, last = child.stderr.read().splitlines()
    agent, uncut = eligo.load("a"), eligo.ActorCritic("CartPole-v1", runs=1, seed=0)
    (steps,) = agent.history.steps
    assert (child.returncode, saved, last) == (
        128 + number,
        f"Saved {steps:,} steps to a",
        words,
    )
    agent.learn(100), uncut.learn(steps + 100)
    assert subjects.bits(agent) == subjects.bits(uncut)


@pytest.mark.processes
@pytest.mark.parametrize("how", [["-m", "eligo"], ["-meligo"], ["bin/eligo"], ["bin/script"]])
def test_a_wrong_eligo_simd_is_one_line_for_the_command_and_an_exception_otherwise(tmp_path, how):
    (tmp_path / "bin").mkdir()
    for name in ("eligo", "script"):
        (tmp_path / "bin" / name).write_text("from eligo.cli import main\nmain()")
    environment = {**os.environ, "ELIGO_SIMD": "bad"}
    done = subprocess.run(
        [sys.executable, *how, "info"], env=environment, capture_output=True, text=True
    )
    message = "ELIGO_SIMD must be one of baseline, avx2, avx512, got 'bad'\n"
    if how == ["bin/script"]:
        assert done.stderr.endswith(f"ValueError: {message}")
    else:
        assert (done.returncode, done.stderr) == (2, f"eligo: {message}")


def test_info_shows_the_version(capsys):
    assert main(["info"]) == 0
    assert eligo.__version__ in capsys.readouterr().out


def test_a_run_that_diverges_at_once_counts_as_the_lowest_or_gives_no_score(report, capsys):
    line = f"train MountainCar-v0 {QUICK} --critic-lr"
    shown = report(line, "0,1e30")
    assert [shown["score"], *shown["curve"]] == pytest.approx([-200] * 101)
    assert report(line, "1e30")["score"] is None
    assert main([*line.split(), "1e30"]) == 0
    assert re.search("No curve.*Score +no score", capsys.readouterr().out, re.DOTALL)


@pytest.mark.processes
@pytest.mark.parametrize("line", ["sweep CartPole-v1 --grid lam=0,1", "train CartPole-v1"])
def test_files_are_written_though_nothing_reads_the_output(tmp_path, line):
    command = [sys.executable, "-m", "eligo", *f"{line} {QUICK} --csv a".split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        child.stdout.close()
    assert child.returncode == 0
    assert len((tmp_path / "a").read_text().splitlines()) > 4


@pytest.mark.parametrize("line", ["sweep CartPole-v1 --grid lam=0,1", "train CartPole-v1"])
@pytest.mark.parametrize("option", ["--csv", "--plot"])
def test_a_full_disk_leaves_the_old_output(tmp_path, monkeypatch, line, option):
    def fsync(descriptor):
        raise OSError("No space left on device")

    (tmp_path / "a.svg").write_text("old")
    monkeypatch.setattr(os, "fsync", fsync)
    assert main(f"{line} {QUICK} {option} a.svg".split()) == 2
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_sweeps_outputs_may_go_in_the_folder_that_it_makes(report, tmp_path):
    line = f"sweep CartPole-v1 --grid lam=0 {QUICK} --path a/b --csv"
    assert main([*line.split(), "a/b"]) == 2
    assert not (tmp_path / "a").exists()
    report(line, "a/b/r.csv")
    assert len((tmp_path / "a/b/r.csv").read_text().splitlines()) == 3


def test_an_id_that_is_not_registered_names_the_option_to_give(capsys, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Mine-v0", lambda: gymnasium.make("CartPole-v1"))
    with monkeypatch.context() as patch:
        patch.setitem(gymnasium.registry, spec.id, spec)
        eligo.ActorCritic(spec.id).save("a")
    assert main(["evaluate", "a"]) == 2
    assert "--env MODULE:ID" in capsys.readouterr().err


def test_a_task_with_no_end_is_refused_before_it_is_trained(capsys, tmp_path):
    assert main(["train", "eligo/AccessControl-v0", "--steps", "100", "--save", "a.npz"]) != 0
    assert "--average-reward" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


LOUD = """
import ctypes, sys, gymnasium
def make():
    print("from Python")
    print("from the first stream", file=sys.__stdout__)
    ctypes.CDLL(None).puts(b"from C")
    return gymnasium.make("CartPole-v1")
gymnasium.register("Loud-v0", make)
"""


@pytest.mark.processes
def test_what_an_environment_prints_stays_out_of_the_json(tmp_path, monkeypatch):
    (tmp_path / "loud.py").write_text(LOUD)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [sys.executable, "-m", "eligo", "train", "loud:Loud-v0", *QUICK.split(), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["runs"] == 2
    assert {"from Python", "from the first stream", "from C"} <= set(done.stderr.splitlines())
