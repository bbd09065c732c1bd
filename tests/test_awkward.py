"""Calls everything public with one awkward argument at a time, in a call that is otherwise valid.

Each argument gets a seeded sample of the awkward values. ELIGO_AWKWARD=all tries every one.
"""

import inspect
import os
import random
import re
import resource
import signal
import traceback
from pathlib import Path

import calls
import eligo
import matplotlib
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from matplotlib import pyplot

CALLS = {name: (make, valid) for name, make, valid in calls.calls()}
PACKAGE = Path(eligo.__file__).parent
SAMPLE = 1000 if os.environ.get("ELIGO_AWKWARD") == "all" else 12

NEVER_RIGHT = {
    "nan": np.nan,
    "complex": 1 + 2j,
    "text": "text",
    "bytes": b"\xff",
    "ragged": [[1.0], [1.0, 2.0]],
    "object": object(),
    "function": lambda *arguments: None,
}
AWKWARD = NEVER_RIGHT | {
    "None": None,
    "inf": np.inf,
    "-inf": -np.inf,
    "negative": -3,
    "zero": 0,
    "fraction": 0.5,
    "tiny": 5e-324,
    "large": 2**40,
    "largest": 2**62,
    "huge": 10**400,
    "huge float": 1e308,
    "null character": "a\0b",
    "True": True,
    "empty text": "",
    "empty": [],
    "empty dict": {},
    "dict": {1: 2},
    "0-d": np.array(1.0),
    "matrix": np.ones((2, 5)),
    "vast": np.broadcast_to(0.5, (2**40,)),
    "space": Discrete(2),
}
# A large count of these is a valid request for long work.
LONG = re.compile(
    r"\w+\.(learn|evaluate) steps|\w+\.learn episodes|sweep steps"
    r"|\S+ (epochs|critic_epochs)"
)
# Where some of those are right after all: names, a function, an unused value and a log's text.
LENIENT = re.compile(
    r"\S+ (path|label|name|\w+_names|callback)=.*|\w+ (next_values|log_probs)=one nan"
    r"|Batch.from_rows (episode=.*|\w+=text array)"
)
# Records and bases, which only eligo makes, and classes that take no argument.
NOT_CALLED = {
    *("Comparison", "Estimate", "FittedSolution", "History", "Iterations", "Solution"),
    *("SweepResult", "VectorEnv", "DivergenceWarning", "Features", "Learner", "Optimizer"),
}
OTHER_ERRORS = {"path": OSError, "run": IndexError}


@pytest.fixture(autouse=True)
def _confined(tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_AS)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**31, limits[1]))
    handler = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("it hangs"))
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, handler)
    resource.setrlimit(resource.RLIMIT_AS, limits)
    pyplot.close("all")
    calls.axes.cache_clear()


def parameters(name):
    make, valid = CALLS[name]
    given = inspect.signature(function := make()).parameters.values()
    names = [p.name for p in given if p.kind != p.VAR_KEYWORD]
    if inspect.isclass(function) and issubclass(function, eligo.BatchLearner):
        names += eligo.batch_learner.Settings.__annotations__
    if name.startswith("plot_"):
        names += inspect.get_annotations(eligo.pictures.Where)
    return list(dict.fromkeys([*names, *valid]))


def use(made):
    """The numbers that a result gives, so that a fault put off until its first use shows too."""
    match made:
        case eligo.Learner():
            return use(made.learn(20)) + use(made.actor.weights)
        case eligo.Table():
            return use(eligo.ValueFunction(Discrete(3), made).features(0))
        case eligo.Features():
            return use(eligo.ValueFunction(calls.PLANE, made, seed=0).features(calls.OBS))
        case eligo.Optimizer():
            (value := calls.value()).fit(calls.batch(), calls.ONES[:, None], made)
            return use(value.weights)
        case eligo.Collector():
            return use(made.collect(2))
        case eligo.Batch():
            return use([made.obs, made.actions, made.rewards, made.next_obs])
        case eligo.Schedule():
            return use(made(3))
        case eligo.FiniteMDP():
            return use(made.value_iteration(0.5))
        case eligo.VectorEnv() | eligo.CompiledEnv():
            return use(made.reset(seed=0))
        case eligo.SweepResult():
            return use(made.scores)
        case eligo.History():
            return use(made.curve(2))
        case list() | tuple():
            return [array for part in made for array in use(part)]
        case np.ndarray() | np.number() | float():
            return [np.asarray(made, float)]
    return []


def call(name, **changed):
    make, valid = CALLS[name]
    arguments = {k: v() if isinstance(v, calls.Made) else v for k, v in (valid | changed).items()}
    sizes = [arguments.pop("sizes")] if name == "MLP" else []
    signal.alarm(120)
    result = (function := make())(*sizes, **arguments)
    owner = getattr(function, "__self__", None)
    return use([result, getattr(owner, "weights", None)])


def spoiled(array):
    """Awkward values that are close to a valid array."""
    near = {"short": array[:-1], "none of it": array[:0], "extra axis": array[..., None]}
    near |= {"complex array": array + 1j, "text array": array.astype(str)}
    for label, number in {"nan": np.nan, "inf": np.inf, "huge": 1e308, "negative": -7}.items():
        near[f"one {label}"] = array.astype(float)
        near[f"one {label}"].flat[0] = number
    return near


def fault(name, parameter, label, value):
    """What is wrong with the answer to one awkward call, if anything."""
    try:
        results = call(name, **{parameter: value})
    except (MemoryError, eligo.DivergenceWarning, OTHER_ERRORS.get(parameter, MemoryError)):
        return None
    except (ValueError, TypeError) as error:
        source, message = traceback.extract_tb(error.__traceback__)[-1], str(error)
        own = Path(source.filename).parent == PACKAGE and source.line.startswith("raise")
        clear = (
            own or parameter in message or re.search(" must |too large", message)
        ) and "incompatible" not in message
        return None if clear else f"unclear: {error!r}"
    except Exception as error:
        return repr(error)
    if not all(np.isfinite(result).all() for result in results):
        return "a result that is not finite"
    is_wrong = label in (*NEVER_RIGHT, "one nan", "complex array", "text array")
    return "accepted" if is_wrong and not LENIENT.fullmatch(f"{name} {parameter}={label}") else None


@pytest.mark.parametrize("name", CALLS)
def test_an_awkward_argument_gives_a_result_or_a_clear_error(name):
    assert all(np.isfinite(result).all() for result in call(name))
    faults = []
    for parameter in parameters(name):
        where, valid = f"{name} {parameter}", CALLS[name][1].get(parameter)
        values = AWKWARD | (spoiled(valid) if isinstance(valid, np.ndarray) else {})
        labels = [k for k in values if not (LONG.fullmatch(where) and k.startswith("large"))]
        for label in random.Random(where).sample(labels, min(SAMPLE, len(labels))):
            if wrong := fault(name, parameter, label, values[label]):
                faults.append(f"{where}={label}: {wrong}")
    assert not faults, "\n".join(faults)


LONGEST = np.finfo(np.longdouble).max


@pytest.mark.skipif(np.finfo(np.longdouble).maxexp <= 1024, reason="a long double is a double")
@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        *[("gae", each) for each in ("rewards", "values", "next_values", "terminated", "gamma")],
        *[("Batch.from_rows", each) for each in ("obs", "actions", "rewards", "next_obs")],
        *[("FiniteMDP", each) for each in ("transitions", "rewards", "start")],
        ("Batch", "log_probs"),
        ("SoftmaxPolicy.probs", "obs"),
        ("SoftmaxPolicy.ascend", "advantages"),
        ("ValueFunction.fit", "targets"),
        ("ValueFunction.weights", "value"),
    ],
)
def test_a_long_double_is_taken_within_the_range_of_float64_and_refused_beyond(name, parameter):
    value = np.array(CALLS[name][1][parameter], np.longdouble)
    np.testing.assert_allclose(
        *(
            np.hstack([result.ravel() for result in results])
            for results in (call(name, **{parameter: value}), call(name))
        )
    )
    value.flat[0] = LONGEST
    with pytest.raises(ValueError, match=r"within the range of float64, got 1\.18\d*e\+4932"):
        call(name, **{parameter: value})


def test_the_largest_long_double_is_no_bound_of_a_space():
    bound = np.full(2, LONGEST)
    with pytest.raises(ValueError, match="need low= and high="):
        eligo.ValueFunction(Box(-bound, bound, dtype=np.longdouble), eligo.Fourier(1))


def other_forms(value):
    """The same value, as a caller might also give it."""
    if isinstance(value, np.ndarray):
        strided = np.repeat(value, 2, axis=0)[::2]
        strided.flags.writeable = False
        swapped = value.astype(value.dtype.newbyteorder())
        return [
            value.tolist(),
            strided,
            value[::-1].copy()[::-1],
            np.asfortranarray(value),
            swapped,
        ]
    if type(value) is float:
        return [np.float32(value), np.array(value)]
    return [np.uint8(value), np.int64(value)] if type(value) is int else []


@pytest.mark.parametrize("name", [name for name in CALLS if "plot" not in name])
def test_another_form_of_an_argument_gives_the_same_result(name):
    expected = call(name)
    for parameter, value in CALLS[name][1].items():
        for form in other_forms(value):
            np.testing.assert_equal(
                call(name, **{parameter: form}), expected, f"{parameter}={form!r}"
            )


def takes_arguments(function, besides=0):
    return len(inspect.signature(function).parameters) > besides


def test_nothing_public_is_left_out():
    def member(owner, name):
        found = inspect.getattr_static(owner, name)
        return found.fset if isinstance(found, property) else getattr(found, "__func__", found)

    dotted = (name.split(".") for name in CALLS if "." in name)
    called = {member(getattr(eligo, owner), name) for owner, name in dotted}
    missing = []
    for name in eligo.__all__:
        public = getattr(eligo, name)
        if name not in {*CALLS, *NOT_CALLED} and takes_arguments(public):
            missing.append(name)
        for attribute in dir(public) if inspect.isclass(public) else ():
            if attribute.startswith("_") and attribute not in ("__call__", "__getitem__"):
                continue
            found = member(public, attribute)
            if (
                inspect.isfunction(found)
                and found.__module__.startswith("eligo")
                and not getattr(found, "__isabstractmethod__", False)
                and takes_arguments(found, besides=1)
                and found not in called
            ):
                missing.append(found.__qualname__)
    assert missing == ["VectorEnv.close_extras"]  # Gymnasium's hook, which ignores its keywords
