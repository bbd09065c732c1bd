"""Runs the examples of the docstrings, the manual and examples/."""

import doctest
import importlib
import pkgutil
import re
import runpy
import statistics
from pathlib import Path

import eligo
import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MODULES = [m.name for m in pkgutil.iter_modules(eligo.__path__) if not m.name.startswith("_")]


def code(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def require_packages(file):
    if file.stem.startswith("lunar"):
        pytest.importorskip("Box2D")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    assert doctest.testmod(importlib.import_module(f"eligo.{name}")).failed == 0


@pytest.mark.parametrize("page", [p for p in PAGES if code(p)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page):
    require_packages(page)
    names = {}
    for block in code(page):
        exec(compile(block, str(page), "exec"), names)
    assert "eligo" in names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda s: s.name)
def test_an_example_runs_and_draws_its_picture(script, capsys, monkeypatch):
    require_packages(script)
    monkeypatch.setattr("sys.argv", [script.name, "2048"])  # the steps of one that takes long
    runpy.run_path(str(script))
    shown = capsys.readouterr().out
    if script.stem == "reinforce_from_parts":
        # A single update may dip. Chance is 22.
        assert statistics.median(int(line.split()[-4]) for line in shown.splitlines()[-10:]) >= 400
    else:
        assert Path(f"{script.stem}.png").stat().st_size > 10_000
