"""Batch.from_rows."""

import datetime
import decimal
import re
import uuid
from pathlib import Path

import eligo
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given
from hypothesis import strategies as st

from_rows = eligo.Batch.from_rows
LOG = {
    "episode": [7, 3, 7, 3, 7],
    "obs": [10, 20, 11, 21, 12],
    "actions": [0, 1, 1, 0, 1],
    "rewards": [1.0, 2.0, 3.0, 4.0, 5.0],
    "probs": [0.5, 0.25, 0.5, 0.75, 1.0],
}
MASKS = [[1, 0], [0, 1], [1, 1], [1, 0], [0, 1]]
DAY = datetime.datetime(2020, 1, 1)
IDS = {
    "integers": np.array,
    "small integers": lambda ids: (40 * np.array(ids) - 120).astype(np.int8),
    "hashes": lambda ids: np.array([2**64 - 1 - i * 2**40 for i in ids], np.uint64),
    "large neighbours": lambda ids: pl.Series([2**64 - 1 - i for i in ids], dtype=pl.UInt64),
    "floats": lambda ids: np.array(ids) / 7,
    "text": lambda ids: np.array([f"u{i}" for i in ids]),
    "mixed": lambda ids: [str(i // 2) if i % 2 else i // 2 for i in ids],
    "tuples": lambda ids: [(i % 2, str(i // 2)) for i in ids],
    "uuids": lambda ids: pd.Series([uuid.UUID(int=i) for i in ids]),
    "dates": lambda ids: np.array(ids, "M8[D]"),
    "categories": lambda ids: pd.Series(map(str, ids), dtype="category"),
    "polars text": lambda ids: pl.Series([str(i) for i in ids]),
    "two columns": lambda ids: pd.DataFrame([(2**60 + i // 2, i % 2 / 2) for i in ids]),
}


def flat(batch, *names):
    return [getattr(batch, name)[:, 0].tolist() for name in names]


@pytest.mark.parametrize("kind", IDS)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=30), st.booleans(), st.randoms())
def test_rows_are_grouped_as_a_dict_of_lists_groups_them(kind, ids, timed, random):
    rows = list(range(len(ids)))
    times = random.sample(rows, len(rows)) if timed else rows
    groups = {each: [] for each in ids}
    for row in sorted(rows, key=times.__getitem__):
        groups[ids[row]].append(row)
    step = times if timed else None
    batch = from_rows(episode=IDS[kind](ids), obs=rows, actions=rows, rewards=rows, step=step)
    expected = [row for group in groups.values() for row in group]
    assert flat(batch, "obs", "actions", "rewards") == [expected] * 3
    assert flat(batch, "next_obs", "terminated") == [
        [row for group in groups.values() for row in group[1:] + group[-1:]],
        [row == group[-1] for group in groups.values() for row in group],
    ]


@pytest.mark.parametrize(
    "frame",
    [pd.DataFrame, pl.DataFrame, lambda d: pd.DataFrame(d, index=[4, 4, 2, 1, 0]).convert_dtypes()],
)
def test_frames_and_their_columns_are_taken_as_they_are(frame):
    flags, pairs = [True, False, True, True, False], [[i, -i] for i in range(5)]
    log = frame(LOG | {"flag": flags, "yes": [True] * 5, "pair": pairs})
    columns = {name: log[name] for name in LOG} | {"rewards": log[["rewards"]]}
    batch = from_rows(**columns | {"obs": log[["obs", "flag"]]}, masks=log[["flag", "yes"]])
    assert flat(batch, "obs")[0] == [[10, 1], [11, 1], [12, 0], [20, 0], [21, 1]]
    assert flat(batch, "rewards")[0] == [1, 3, 5, 2, 4]
    assert batch.next_masks[:, 0, 0].tolist() == [True, False, False, True, True]
    assert np.exp(batch.log_probs[:, 0]) == pytest.approx([0.5, 0.5, 1, 0.25, 0.75])
    assert from_rows(**columns | {"obs": log["pair"]}).obs[:, 0, 1].tolist() == [0, -2, -4, -1, -3]


@pytest.mark.parametrize(
    "step",
    [
        ["10", "2", "9", "1", "8"],
        [decimal.Decimal(n) for n in (10, 2, 9, 1, 8)],
        pl.Series([DAY + datetime.timedelta(n) for n in (10, 2, 9, 1, 8)]),
        pd.Series(pd.to_datetime([10, 2, 9, 1, 8], unit="D", utc=True)),
    ],
)
def test_steps_may_be_numbers_or_times(step):
    assert flat(from_rows(**LOG, step=step), "obs")[0] == [12, 11, 10, 21, 20]


def test_a_shuffled_log_gives_the_estimates_of_its_batch():
    mdp = eligo.FiniteMDP.from_gymnasium("eligo/ShortCorridor-v0")
    policy = eligo.SoftmaxPolicy(mdp.observation_space, mdp.action_space, dtype="float64")
    batch = eligo.Collector(mdp, policy, seed=0).collect(episodes=300)
    columns = {name: getattr(batch, name) for name in ("obs", "actions", "rewards", "log_probs")}
    columns |= {"step": batch.episode_steps, "episode": np.cumsum(batch.episode_steps == 0)}
    order = np.random.default_rng(0).permutation(len(batch.obs))
    log = from_rows(**{name: column.ravel()[order] for name, column in columns.items()})
    policy.weights = [[0.0], [0.2]]
    values = [eligo.off_policy_value(policy, each, gamma=0.9).value for each in (log, batch)]
    how = {"gamma": 0.9, "importance": "per-decision", "baseline": "mean"}
    assert values[0] == pytest.approx(values[1])
    np.testing.assert_allclose(*(eligo.policy_gradient(policy, b, **how) for b in (log, batch)))


def test_a_next_observation_is_never_made_up():
    ends = {"terminated": [0, 0, 0, 1, 0], "masks": MASKS}
    batch = from_rows(**LOG, **ends)
    assert flat(batch, "terminated", "truncated") == [[0, 0, 0, 0, 1], [0, 0, 1, 0, 0]]
    assert (batch.next_obs, batch.next_masks, batch.whole_episodes) == (None, None, True)

    batch = from_rows(**LOG, **ends, drop_last=True)
    assert flat(batch, "obs", "next_obs") == [[10, 11, 20, 21], [11, 12, 21, 21]]
    assert flat(batch, "terminated", "truncated") == [[0, 0, 0, 1], [0, 1, 0, 0]]
    assert flat(batch, "next_masks")[0][:3] == [[1, 1], [0, 1], [1, 0]]
    assert not batch.whole_episodes

    with pytest.raises(ValueError, match="next_masks is needed too: row 4"):
        from_rows(**LOG, **ends, next_obs=[11, 21, 12, 22, 13])
    batch = from_rows(**LOG, truncated=[0, 0, 0, 0, 1], next_obs=[11, 21, 12, None, 13])
    assert flat(batch, "next_obs", "terminated") == [[11, 12, 13, 21, 21], [0, 0, 0, 0, 1]]


def test_an_episode_that_neither_flag_ends_is_not_whole():
    batch = from_rows(**LOG, terminated=[0, 0, 0, 1, 0], truncated=False)
    with pytest.raises(ValueError, match="cut off"):
        eligo.off_policy_value(eligo.SoftmaxPolicy(Discrete(30), Discrete(2)), batch, gamma=1)


@pytest.mark.parametrize("name", [*LOG, "step", "terminated", "next_obs"])
@pytest.mark.parametrize(
    "column",
    [
        [1, 1, np.nan, 1, 1],
        [1, 1, None, 1, 1],
        [1, 1, pd.NA, 1, 1],
        ["1", "1", " ", "1", "1"],
        np.ma.array([1] * 5, mask=[0, 0, 1, 0, 0]),
        pd.Series([1, 1, None, 1, 1], dtype="Int64"),
        pd.Series([True, True, None, True, True], dtype="boolean"),
        pd.Series(["1", "1", None, "1", "1"]),
        pl.Series([1, 1, None, 1, 1]),
        pl.Series([True, True, None, True, True]),
    ],
)
def test_a_missing_value_is_an_error_that_names_its_row(name, column):
    with pytest.raises(ValueError, match=f"^{name} has a missing value in row 2"):
        from_rows(**LOG | {name: column})


DATES = [DAY, DAY, None, DAY, DAY]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"episode": pd.Series(DATES, name="day")}, ValueError, r"\(column 'day'\) .* row 2"),
        ({"episode": ["a", "b", np.nan, "a", "b"]}, ValueError, "missing value in row 2"),
        ({"episode": [(1, 2), (1, None)] * 2 + [0]}, ValueError, "missing value in row 1"),
        ({"episode": [[1]] * 5}, TypeError, "episode must be ids"),
        ({"episode": []}, ValueError, "episode must not be empty"),
        ({"step": pl.Series(DATES)}, ValueError, "step has a missing value in row 2"),
        ({"step": [0, 0, 1, 1, 1]}, ValueError, "step must differ .* rows 2 and 4"),
        ({"obs": pl.DataFrame({"a": [1] * 5, "b": [1] * 4 + [None]})}, ValueError, "'b'.* row 4"),
        ({"obs": pd.Series([[1, 2]] * 4 + [None])}, ValueError, "missing value in row 4"),
        ({"obs": pd.Series([[1, 2]] * 4 + [[1]])}, ValueError, r"got \(1,\) in row 4"),
        ({"obs": [1, 2]}, ValueError, "obs must have 5 rows"),
        ({"obs": "age"}, TypeError, "obs must be a column"),
        ({"rewards": ["1", "2", "3", "#N/A", "5"]}, TypeError, "got '#N/A' in row 3"),
        ({"rewards": [1, np.inf, 1, 1, 1]}, ValueError, "finite, got inf in row 1"),
        ({"rewards": MASKS}, ValueError, "rewards must be one column"),
        ({"probs": [1, 1, 0, 1, 1]}, ValueError, "above 0.* row 2"),
        ({"probs": [50] * 5}, ValueError, "at most 1.* row 0"),
        ({"log_probs": [0] * 5}, ValueError, "never both"),
        ({"terminated": [0, 1, 0, 1, 1]}, ValueError, "row 1 has more after it"),
        ({"truncated": [0, 0, 0, 2, 0]}, ValueError, "True or False.* row 3"),
        ({"masks": [*MASKS[:4], [0, 0]]}, ValueError, "masks is empty in row 4"),
        ({"next_obs": MASKS}, ValueError, "next_obs must have the shape of obs"),
    ],
)
def test_a_wrong_column_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        from_rows(**LOG | changes)


def test_a_run_with_no_valid_step_has_no_gradient_and_no_value():
    policy = eligo.SoftmaxPolicy(Discrete(1), Discrete(2), runs=2)
    zeros, ones = np.zeros((2, 1, 1)), np.ones((2, 1, 1))
    valid = [[[True]], [[False]]]
    batch = eligo.Batch(
        zeros, zeros, ones, terminated=ones, log_probs=-np.log(2 * ones), valid=valid
    )
    estimate = eligo.off_policy_value(policy, batch, gamma=1)
    assert eligo.policy_gradient(policy, batch, gamma=1).ravel().tolist() == [0.5, -0.5, 0, 0]
    np.testing.assert_allclose([estimate.value, estimate.ess], [[1, np.nan], [1, 0]], rtol=1e-6)


def test_the_csv_example_gives_the_same_for_the_file_as_a_spreadsheet_saves_it(
    tmp_path, monkeypatch, capsys
):
    page = Path(__file__).parent.parent / "docs" / "examples" / "logged-decisions.md"
    simulate, *analyse = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(simulate, names)

    def result():
        exec("\n".join(analyse), names)
        return capsys.readouterr().out, names["policy"].weights.tolist()

    expected = result()
    log = pd.read_csv("decisions.csv", dtype=str)
    log["customer"] = "Kunde, Nr. " + log["customer"].str.zfill(6)
    log["offer"] = log["offer"].str.upper()
    log["notes"] = ""
    for separator in ",;":
        text = log[log.columns[::-1]].to_csv(index=False, sep=separator, lineterminator="\r\n")
        text = re.sub(r"(\d)\.0\b", r"\1", text) + (separator * (log.shape[1] - 1) + "\r\n") * 3
        text = re.sub(r"(\d)\.(\d)", r"\1,\2", text) if separator == ";" else text
        Path("decisions.csv").write_bytes((text + "\r\n").encode("utf-8-sig"))
        assert result() == expected


@pytest.mark.parametrize("column", [list, pd.Series, pl.Series])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("episode", [[0, 0, 1], [0, 1, 2]])
def test_a_whole_next_observation_may_be_missing_where_it_terminates(column, nested, episode):
    rows = [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]]
    obs = [{"x": row} for row in rows] if nested else rows
    space = {"observation_space": Dict(x=Box(0, 9, (2,)))} if nested else {}
    goes_on = episode[1] == 0
    ahead = column([obs[1] if goes_on else None, None, None])
    log = {"episode": episode, "actions": [0] * 3, "rewards": [0] * 3}
    batch = from_rows(**log, obs=column(obs), next_obs=ahead, **space)
    assert batch.next_obs[:, 0].tolist() == [rows[goes_on], *rows[1:]]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_next_observations_with_the_same_columns_are_matched_by_name(frame):
    obs, ahead = frame({"x": [1], "y": [2]}), frame({"y": [4], "x": [3]})
    batch = from_rows(episode=[0], actions=[0], rewards=[0], obs=obs, next_obs=ahead)
    assert batch.next_obs.ravel().tolist() == [3, 4]


def test_flags_may_be_words():
    words = [["TRUE" if flag else "False" for flag in row] for row in MASKS]
    assert np.array_equal(from_rows(**LOG, masks=words).masks, from_rows(**LOG, masks=MASKS).masks)
