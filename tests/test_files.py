"""A file is data: whatever is in it, `load` gives a learner or a ValueError."""

import copy
import functools
import io
import json
import math
import operator
import random
import sys
import tracemalloc
import warnings
import zipfile

import eligo
import numpy as np
import pytest
import subjects
from eligo import _archive, _files, _tree
from hypothesis import given, settings
from hypothesis import strategies as st

NAMES = [*subjects.LEARNERS, *subjects.VARIANTS]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "agent.npz"


@functools.cache
def trained(name):
    if name == "nested":
        return eligo.Sarsa(lambda: subjects.Sampled(subjects.NESTED), features=subjects.NET, seed=0)
    return subjects.trained(name)


def saved(name, path):
    trained(name).save(path)
    return path.read_bytes()


def parts(name):
    """A file's header and its arrays by type, to be changed at will."""
    agent = trained(name)
    packer = _tree.Packer(agent)
    header = {"learner": _files._name(type(agent)), "state": packer.pack(agent.__getstate__())}
    return header, copy.deepcopy(dict(packer.arrays))


def with_core(name, path, field, change):
    """Writes a file whose checksums are right, and in which one field of the core is changed."""
    agent = trained(name)
    state, packer = agent.__getstate__(), _tree.Packer(agent)
    state["core"][field] = np.asarray(change(state["core"][field]), state["core"][field].dtype)
    header = {"learner": _files._name(type(agent)), "state": packer.pack(state)}
    _archive.write(path, header, packer.arrays)


@pytest.mark.parametrize("size", [0, 3, 2**20 + 1])
def test_a_member_has_the_bytes_that_numpy_writes(size, path):
    array, expected = np.arange(size, dtype=np.float32), io.BytesIO()
    np.save(expected, array)
    _archive.write(path, None, {"float32": [array]})
    with zipfile.ZipFile(path) as archive:
        assert archive.read("float32.npy") == expected.getvalue()


def test_numpy_opens_a_file_without_pickle(path):
    saved("ppo", path)
    with np.load(path, allow_pickle=False) as file:
        contents = dict(file)
    assert contents["eligo_format"].tolist() == [1]
    assert json.loads(contents["header"].tobytes())["learner"] == "eligo.PPO"
    np.savez(path, **contents)
    assert subjects.bits(eligo.load(path)) == subjects.bits(trained("ppo"))


@given(st.floats(0, 1, exclude_max=True))
def test_a_cut_file_says_so(path, share):
    whole = saved("dqn", path)
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ValueError, match=r"agent\.npz' is cut short"):
        eligo.load(path)


@settings(max_examples=80)
@given(st.integers(-700, 20_000), st.integers(0, 7))
def test_a_flipped_bit_is_refused_unless_it_is_in_zips_own_notes(path, place, bit):
    whole = bytearray(saved("reinforce", path))
    whole[place % len(whole)] ^= 1 << bit
    path.write_bytes(whole)
    try:
        outcome = subjects.bits(eligo.load(path))
    except ValueError as error:
        outcome = "altered" in str(error) or "damaged" in str(error)
    assert outcome in (True, subjects.bits(trained("reinforce")))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.update(float32=file["float32"] * 2), "altered: its checksums"),
        (lambda file: file.update(extra=np.zeros(1)), "altered: its checksums"),
        (lambda file: file.pop("int64"), "altered: its checksums"),
        (lambda file: file.pop("checksums"), "altered"),
        (lambda file: file.update(checksums=np.array([print])), "altered"),
        (lambda file: file.update(eligo_format=[2]), "newer format 2.*upgrade eligo"),
        (lambda file: file.pop("eligo_format"), "not written by eligo"),
    ],
)
def test_an_edited_foreign_or_newer_file_says_which(path, change, message):
    with np.load(io.BytesIO(saved("sarsa", path))) as file:
        contents = dict(file)
    change(contents)
    np.savez(path, **contents)
    with pytest.raises(ValueError, match=message):
        eligo.load(path)


def test_what_is_no_archive_is_foreign(path):
    path.write_text("weights: [1, 2, 3]")
    with pytest.raises(ValueError, match="not written by eligo"):
        eligo.load(path)


def refused_within(path, most_bytes, message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            eligo.load(path)
        return tracemalloc.get_traced_memory()[1] < most_bytes
    finally:
        tracemalloc.stop()


def test_compressed_or_overstated_arrays_are_never_unpacked(path):
    np.savez_compressed(path, eligo_format=np.zeros(2**21, np.int64))
    assert refused_within(path, 2**20, "it is compressed")
    with zipfile.ZipFile(path, "w") as archive, archive.open("eligo_format.npy", "w") as member:
        header = {"descr": "<i8", "fortran_order": False, "shape": (2**27,)}
        np.lib.format.write_array_header_1_0(member, header)
    assert refused_within(path, 2**20, "not what it says")


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("dqn", ("arguments", "buffer"), 10**8),
        ("ppo", ("arguments", "batch_steps"), 10**7),
        ("sarsa", ("runs",), 10**6),
        ("sarsa", ("task", 1, "observation_space"), ["MultiBinary", 10**9]),
        ("sarsa", ("task", 1, "observation_space"), ["Text", 10**9, 1, "ab"]),
        ("compiled", ("task", 1, "twin", "state_size"), 10**8),
    ],
)
def test_a_small_file_cannot_ask_for_much_memory(path, name, place, value):
    header, arrays = parts(name)
    functools.reduce(operator.getitem, place[:-1], header["state"])[place[-1]] = value
    _archive.write(path, header, arrays)
    assert refused_within(path, 2**22, "more memory than max_bytes=2,1")


def test_references_cannot_unfold_without_limit(path):
    doubling = [["list", 0], *(["list", ["same", k], ["same", k]] for k in range(1, 60))]
    _archive.write(path, {"learner": "eligo.PPO", "state": ["list", *doubling]}, {})
    assert refused_within(path, 2**20, "more memory than max_bytes")


def test_a_reference_to_the_unfinished_learner_is_refused_like_any_wrong_value(path):
    _archive.write(path, {"learner": "eligo.PPO", "state": ["dtype", ["same", 0]]}, {})
    with pytest.raises(ValueError, match="has been altered"):
        eligo.load(path)


def test_the_limit_can_be_moved(path):
    eligo.DQN("CartPole-v1", buffer=10**6).save(path)
    with pytest.raises(ValueError, match="max_bytes=10,000,000"):
        eligo.load(path, max_bytes=10**7)
    assert eligo.load(path, max_bytes=10**8).learn(5).steps == 5


def test_a_file_imports_nothing_that_it_names(path, tmp_path, monkeypatch):
    (tmp_path / "named_by_a_file.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    for place, value in [
        (("state", "task", 1, "id"), "named_by_a_file:Env-v0"),
        (("learner",), "named_by_a_file.Learner"),
        (("state", "attributes", "note"), ["named_by_a_file.Thing"]),
    ]:
        header, arrays = parts("nested")
        functools.reduce(operator.getitem, place[:-1], header)[place[-1]] = value
        _archive.write(path, header, arrays)
        with pytest.raises(ValueError, match="named_by_a_file"):
            eligo.load(path).learn(1)
    assert "named_by_a_file" not in sys.modules


@pytest.mark.parametrize("attribute", ["_core", "_task", "_saved", "__class__"])
def test_a_file_cannot_replace_a_learners_own_parts(path, attribute):
    header, arrays = parts("ppo")
    header["state"]["attributes"][attribute] = 1
    _archive.write(path, header, arrays)
    with pytest.raises(ValueError, match=f"altered.*{attribute}"):
        eligo.load(path)


@pytest.mark.parametrize(
    ("name", "field", "change"),
    [
        ("actor-critic", "rollout.steps", lambda x: -x),
        ("actor-critic", "rollout.episode_start", lambda x: x + 1000),
        ("actor-critic", "random", lambda x: 0 * x),
        ("actor-critic", "random", lambda x: x + 2**32),
        ("actor-critic", "log.count", lambda x: x + 1),
        ("actor-critic", "log.lengths", lambda x: 0 * x),
        ("actor-critic", "log.returns.size", lambda x: x + 2**40),
        ("actor-critic", "model.base", lambda x: x[1:]),
        ("actor-critic", "model.base", lambda x: np.append(x, 0)),
        ("n-step", "owed", lambda x: x + 1),
        ("sarsa", "action", lambda x: x + 2),
        ("sarsa", "average_reward.steps", lambda x: x + 0.5),
        ("ppo", "rows", lambda x: x + 600),
        ("ppo", "spare", lambda x: x + 2**40),
        ("ppo", "terminated", lambda x: x + 2),
        ("batch-reinforce", "episode_endings", lambda x: x + 4000),
        ("dqn", "steps", lambda x: x + 2**40),
        ("dqn", "optimizer.updates", lambda x: -x),
    ],
)
def test_the_core_refuses_what_its_indices_and_loops_could_not_bear(path, name, field, change):
    with_core(name, path, field, change)
    with pytest.raises(ValueError, match=r"altered.*does not fit"):
        eligo.load(path)


def places(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from places(node[key], (*path, key))


WHOLE = [0, 1, 2, 3, 5, 17, 255, 2**16, 2**31, 2**46, 2**63 - 1, -1, -(2**63)]
REAL = [0, 1, -1, 0.5, 7, 1e-40, 1e9, 3e38, -3e38, math.inf, -math.inf, math.nan]
ODD = [None, True, False, "", "Finite", "Compiled", "Acrobot", "float64", {}, ["list"], ["same", 0]]


def forge(name, rng, path):
    """Changes a few values in the header or the arrays, and writes the right checksums."""
    header, arrays = parts(name)
    for _ in range(rng.choice([1, 1, 2, 4])):
        if rng.random() < 0.5:
            array = rng.choice([each for kind in arrays.values() for each in kind if each.size])
            value = np.array(rng.choice(REAL if array.dtype.kind == "f" else WHOLE))
            array.flat[rng.choice([rng.randrange(array.size), slice(None)])] = value.astype(
                array.dtype
            )
            continue
        every = list(places(header))[1:]
        *above, key = rng.choice(every)
        parent = functools.reduce(operator.getitem, above, header)
        other = copy.deepcopy(functools.reduce(operator.getitem, rng.choice(every), header))
        if rng.random() < 0.1:
            del parent[key]
        elif type(parent[key]) is int and rng.random() < 0.8:
            parent[key] = rng.choice([*WHOLE, parent[key] + 1, parent[key] - 1])
        else:
            parent[key] = rng.choice([rng.choice(REAL), copy.deepcopy(rng.choice(ODD)), other])
    _archive.write(path, header, arrays)


def load_and_use(name, path):
    """Says how far it got. Wrong settings can come to light late, but only as exceptions."""
    with warnings.catch_warnings(action="ignore"):
        try:
            agent = (
                eligo.load(path) if name == "nested" else subjects.load(name, path, max_bytes=2**27)
            )
        except ValueError:
            return "refused"
        try:
            # As a user may, a file may ask for any amount of work. Ctrl-C stops it.
            if getattr(agent, "epochs", 1) in WHOLE[6:] or "gradient_steps=65536" in repr(agent):
                return "slow"
            agent.history.curve(), agent.history.metrics, agent.save(path)
            agent.learn(130), agent.evaluate(steps=3), agent[1].learn(20)
        except Exception:
            return "raised"
    return "learned"


def test_forged_files_crash_nothing(path):
    """A crash or a hang here is a failure too."""
    rng, outcomes = random.Random(0), []
    for name in [*NAMES, "nested"] * 15:
        forge(name, rng, path)
        outcomes.append(load_and_use(name, path))
    assert min(outcomes.count("refused"), outcomes.count("learned")) > 30
