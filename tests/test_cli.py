import re

import eligo
import pytest
from eligo.cli import main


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
    ("arguments", "message"),
    [(["Cartpole-v1"], "CartPole"), (["Taxi-v4", "--steps", "0"], "--steps")],
)
def test_a_mistake_is_one_line(capsys, arguments, message):
    assert main(["train", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_info_shows_the_version(capsys):
    assert main(["info"]) == 0
    assert eligo.__version__ in capsys.readouterr().out
