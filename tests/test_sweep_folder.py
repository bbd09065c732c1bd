import errno
import functools
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import eligo
import gymnasium
import numpy as np
import pytest
from eligo import _fingerprint, _parts
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from toys import random_mdp

USUAL = {
    "learner": eligo.ActorCritic,
    "env": "CartPole-v1",
    "grid": {"lam": [0, 0.5, 0.9]},
    "runs": 4,
    "steps": 500,
    "seed": 0,
    "part_runs": 3,
}


def sweep(**changes):
    return eligo.sweep(**USUAL | changes).to_dict()


@pytest.fixture
def made(monkeypatch):
    """The runs that are made, of the grid's 12 and the 4 fresh ones."""
    runs, run = [], _parts.Part.run
    monkeypatch.setattr(_parts.Part, "run", lambda p, *a: runs.extend(p.numbers) or run(p, *a))
    return runs


def test_only_missing_parts_are_made_again(tmp_path, made):
    expected = sweep()
    assert sweep(path=tmp_path / "a" / "b") == expected
    made.clear()
    assert (sweep(path=tmp_path / "a" / "b"), made) == (expected, [])
    (tmp_path / "a" / "b" / "part-3.json").unlink()
    with ThreadPoolExecutor(2) as executor:
        assert sweep(path=tmp_path / "a" / "b", part_runs=2, executor=executor) == expected
    assert sorted(made) == [0, 1, 3]


def test_a_drawn_seed_is_kept(tmp_path):
    assert sweep(path=tmp_path, seed=None) == sweep(path=tmp_path, seed=None)


@pytest.mark.processes
def test_a_killed_sweep_goes_on_in_another_process(tmp_path, made):
    code = """if True:
        import os, signal, eligo
        renames, replace = [], os.replace
        def die_at_the_third_part(*names):
            renames.append(names)
            if len(renames) == 4:
                os.kill(os.getpid(), signal.SIGKILL)
            replace(*names)
        os.replace = die_at_the_third_part
        eligo.sweep(eligo.ActorCritic, "CartPole-v1", {"lam": [0, 0.5, 0.9]}, runs=4, steps=500,
                    seed=0, part_runs=3, features=eligo.Tiles(2, 3), path=".")
    """
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -signal.SIGKILL
    resumed = sweep(path=tmp_path, features=eligo.Tiles(2, 3))
    assert len(made) == 16 - 6
    assert resumed == sweep(features=eligo.Tiles(2, 3))


def test_a_full_disk_is_an_error_and_spoils_nothing(tmp_path, monkeypatch):
    def fsync(descriptor):
        if len(list(tmp_path.glob("part-*"))) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match="No space"):
            sweep(path=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["part-0.json", "part-3.json", "sweep.json"]
    assert sweep(path=tmp_path) == sweep()


def test_a_parts_error_reaches_the_caller_and_what_finished_is_kept(tmp_path):
    class Fragile(eligo.ActorCritic):
        def learn(self, *limits, **more):
            if "lam=0.5" in repr(self):
                raise ZeroDivisionError("in the second cell")
            return super().learn(*limits, **more)

    with ThreadPoolExecutor(1) as executor, pytest.raises(ZeroDivisionError, match="second cell"):
        sweep(learner=Fragile, path=tmp_path, executor=executor)
    assert (tmp_path / "part-0.json").exists()


def limited(steps):
    return lambda: gymnasium.make("CartPole-v1", max_episode_steps=steps)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({}, {"steps": 501}, "steps was 500 and is now 501"),
        ({}, {"runs": 5}, "runs was 4"),
        ({}, {"seed": 1}, "seed was 0"),
        ({}, {"score": "final"}, "score was area"),
        ({}, {"gamma": 0.9}, "gamma was left out"),
        ({}, {"grid": {"lam": [0.5, 0, 0.9]}}, r"grid\['lam'\] was"),
        ({}, {"env": "Acrobot-v1"}, "env was CartPole-v1 and is now Acrobot-v1"),
        ({"env": limited(10)}, {"env": limited(11)}, "behind env has changed"),
        (
            {"env": eligo.FiniteMDP(*random_mdp(0))},
            {"env": eligo.FiniteMDP(*random_mdp(1))},
            "behind env has changed",
        ),
    ],
)
def test_a_folder_made_with_other_settings_is_refused(tmp_path, first, second, words):
    expected = sweep(path=tmp_path, **first)
    with pytest.raises(ValueError, match=words):
        sweep(path=tmp_path, **second)
    assert sweep(path=tmp_path, **first) == expected


@pytest.mark.parametrize("name", ["sweep.json", "part-3.json"])
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: text[:-9], "cut short"),
        (lambda text: "[1, 2]", "not written by eligo"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "newer format"),
        (lambda text: text.replace("4", "5"), "altered"),
    ],
)
def test_a_spoiled_file_is_named(tmp_path, name, spoil, words):
    sweep(path=tmp_path)
    (tmp_path / name).write_text(spoil((tmp_path / name).read_text()))
    with pytest.raises(ValueError, match=f"{name}.*{words}"):
        sweep(path=tmp_path)


def test_a_part_of_another_sweep_is_refused(tmp_path):
    sweep(path=tmp_path / "ours")
    sweep(path=tmp_path / "theirs", seed=1)
    (tmp_path / "theirs" / "part-3.json").replace(tmp_path / "ours" / "part-3.json")
    with pytest.raises(ValueError, match="another sweep"):
        sweep(path=tmp_path / "ours")
    with pytest.raises(ValueError, match="path must be a folder"):
        sweep(path=tmp_path / "ours" / "sweep.json")


def test_a_part_is_as_the_manual_describes(tmp_path):
    scores = [score for cell in sweep(path=tmp_path)["cells"] for score in cell["scores"]]
    part = json.loads((tmp_path / "part-3.json").read_text())
    assert (part["format"], part["indices"]) == (1, [3, 4, 5])
    assert [run[0] for run in part["runs"]] == scores[3:6]


PROGRAM = """
import eligo, functools, gymnasium, numpy
GRAVITY = {"g": 9.8, "tags": {"a", "b", "c"}}
steps = object(), id(GRAVITY)
def make(limit=200):
    return gymnasium.make("Pendulum-v1", max_episode_steps=limit, g=GRAVITY["g"])
class Mine(eligo.BatchLearner):
    table = numpy.arange(5000)
    @property
    def rate(self):
        return 0.25
    def update(self, batch):
        return {"steps": self.history.steps, "env": functools.partial(make, 50), "me": Mine}
"""


def digest_of(program):
    names = {"__name__": "a_notebook"}
    exec(program, names)
    return _fingerprint.of(names["Mine"])


@pytest.mark.parametrize(
    ("old", "new"),
    [("9.8", "9.9"), ("200", "201"), ("50)", "51)"), ("5000", "5001"), ("0.25", "0.5")],
)
def test_a_users_class_is_known_by_its_code_and_what_that_reads(old, new):
    assert digest_of(PROGRAM) == digest_of("\n# Moved down.\n" + PROGRAM)
    assert digest_of(PROGRAM) != digest_of(PROGRAM.replace(old, new))


@pytest.mark.processes
def test_it_is_known_by_the_same_digest_in_another_process():
    code = PROGRAM + "print(eligo._fingerprint.of(Mine))"
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True) == digest_of(code) + "\n"
    )


def test_a_stated_fingerprint_is_all_that_counts():
    first, second = limited(1), limited(2)
    first.fingerprint = second.fingerprint = "maze 1"
    assert _fingerprint.of(first) == _fingerprint.of(second)
    second.fingerprint = "maze 2"
    assert _fingerprint.of(first) != _fingerprint.of(second)


def test_using_a_setting_does_not_change_its_digest():
    mdp, space = eligo.FiniteMDP(*random_mdp(0)), gymnasium.spaces.Box(0, 1)
    everything = functools.partial(print, mdp, space, threading.Lock(), np.float32(0.5))
    before = _fingerprint.of(everything)
    mdp.value_iteration(0.9), space.sample()
    assert _fingerprint.of(everything) == before


DATA = st.recursive(
    st.none() | st.integers(2, 4) | st.sampled_from([0.5, "", "2", "None"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@given(st.lists(DATA, min_size=2, max_size=8))
def test_data_has_the_same_digest_only_if_it_is_equal(values):
    digests = [_fingerprint.of(value) for value in values]
    assert [digests.index(each) for each in digests] == [values.index(each) for each in values]


MODULE = """
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv
class Heavy(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.gravity = 20
gymnasium.register("Heavy-v0", entry_point="heavy:Heavy")
"""


@pytest.mark.filterwarnings("ignore:.*latest versioned")
@pytest.mark.parametrize(
    "env", ["Heavy-v0", "heavy:Heavy-v0", "heavy:Heavy", lambda: gymnasium.make("Heavy-v0")]
)
def test_an_edit_to_a_registered_environment_is_noticed(tmp_path, monkeypatch, env):
    def with_module(text):
        (tmp_path / "heavy.py").write_text(text)
        try:
            if ":" not in str(env):
                __import__("heavy")
            return sweep(env=env, path=tmp_path / "kept", steps=20)
        finally:
            del sys.modules["heavy"], gymnasium.registry["Heavy-v0"]

    (tmp_path / "heavy.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert with_module(MODULE) == with_module("# Moved down." + MODULE)
    with pytest.raises(ValueError, match="behind env has changed"):
        with_module(MODULE.replace("20", "5"))


def test_what_is_read_from_a_users_module_counts():
    costs = type(sys)("costs")
    costs.fixed = costs.unread = 1

    def price():
        return costs.fixed

    before, costs.unread = _fingerprint.of(price), 2
    assert _fingerprint.of(price) == before
    costs.fixed = 2
    assert _fingerprint.of(price) != before


DECORATED = """
import functools, gymnasium
def cost(price):
    def decorate(step):
        @functools.wraps(step)
        def charged(*arguments):
            return step(*arguments) - price
        return charged
    return decorate
class Scaled:
    def __init__(self, function, factor):
        functools.update_wrapper(self, function)
        self.factor = factor
    def __call__(self):
        return self.factor * self.__wrapped__()
class Mine:
    make = cost(11)(gymnasium.make)
    pay = Scaled(lambda: 22, 33)
    @cost(44)
    def step(self):
        return 55
    @staticmethod
    @functools.cache
    def table():
        return 66
"""


@pytest.mark.parametrize("old", ["11", "22", "33", "44", "55", "66", "- price"])
def test_a_decorator_and_its_arguments_count(old):
    assert digest_of(DECORATED) == digest_of("\n" + DECORATED)
    assert digest_of(DECORATED) != digest_of(DECORATED.replace(old, f"{old} + 1"))


def test_a_scipy_distribution_counts_by_its_parameters():
    before = _fingerprint.of(stats.poisson(3))
    stats.poisson(3).rvs()
    assert _fingerprint.of(stats.poisson(3)) == before != _fingerprint.of(stats.poisson(4))
