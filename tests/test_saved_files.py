"""The files of every format so far open, on every instruction set."""

import json
import os
import subprocess
import sys
from pathlib import Path

import eligo
import numpy as np
import pytest
import subjects
from eligo import _archive, _simd

FOLDER = Path(__file__).parent / "saved"
FILES = sorted(FOLDER.glob("v*/*.npz"))


def test_the_current_format_has_a_file_of_each_learner():
    names = {path.stem for path in (FOLDER / f"v{_archive.FORMAT}").glob("*.npz")}
    assert names == set(subjects.LEARNERS)
    public = {c for c in vars(eligo).values() if isinstance(c, type) and eligo.Learner in c.__mro__}
    left_out = public - {learner for learner, _, _ in subjects.LEARNERS.values()}
    assert left_out == {eligo.Learner, eligo.BatchLearner}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_file_predicts_what_it_did_and_goes_on_learning(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    agent, obs = subjects.load(path.stem, path), expected["obs"]
    policy = agent.actor.probs if hasattr(agent.actor, "probs") else agent.actor.mean
    np.testing.assert_allclose(policy(obs), expected["policy"], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(agent.critic(obs), expected["values"], rtol=1e-4, atol=1e-5)
    before = agent.actor.weights
    history = agent.learn(57 * 20)
    assert history.steps.tolist() == [steps + 57 * 20 for steps in expected["steps"]]
    assert not history.diverged.any()
    assert (agent.actor.weights != before).any()


@pytest.mark.processes
@pytest.mark.parametrize("cap", _simd.available())
def test_they_open_on_each_instruction_set(cap):
    code = (
        "import test_saved_files as t\n"
        "for path in t.FILES: t.test_a_file_predicts_what_it_did_and_goes_on_learning(path)\n"
        "print(t._simd.instruction_set)"
    )
    environment = {**os.environ, "ELIGO_SIMD": cap, "PYTHONPATH": os.pathsep.join(sys.path)}
    shown = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert shown.strip() == cap
