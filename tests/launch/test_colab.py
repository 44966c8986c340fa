"""The notebooks' first cell, with real git and a stand-in for pip."""

import json
import shutil
import subprocess
import sys
import types
from importlib import metadata
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def first_cell(notebook):
    cells = json.loads(notebook.read_text())["cells"]
    return next("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


CELL = first_cell(CHECKOUT / "notebooks/tour.ipynb")


def run_cell(source):
    lines = CELL.splitlines()
    exec("\n".join(f"SOURCE = {source!r}" if x.startswith("SOURCE") else x for x in lines), {})


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    clone = tmp_path_factory.mktemp("a clone")
    (clone / "launch").mkdir()
    shutil.copy(CHECKOUT / "launch/colab.py", clone / "launch")
    git = ["git", "-C", clone, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "a", "--no-gpg-sign"]):
        subprocess.run([*git, *command], check=True)
    return str(clone)


@pytest.fixture
def colab(monkeypatch):
    """Colab's packages, what pip will change in them, and what it was asked to install."""
    colab, run = types.SimpleNamespace(packages={}, changes={}, asked=[], code=0), subprocess.run

    def pip_or_run(command, **options):
        if "pip" not in command:
            return run(command, **options)
        colab.asked.append(command[-1])
        colab.packages |= colab.changes
        return subprocess.CompletedProcess(command, colab.code, "", "No matching distribution")

    def distributions():
        return [types.SimpleNamespace(name=n, version=v) for n, v in colab.packages.items()]

    monkeypatch.setattr(subprocess, "run", pip_or_run)
    monkeypatch.setattr(metadata, "distributions", distributions)
    monkeypatch.setitem(sys.modules, "google.colab", types.ModuleType("google.colab"))
    return colab


def test_every_notebook_opens_with_the_same_cell():
    assert {first_cell(path) for path in CHECKOUT.glob("notebooks/*.ipynb")} == {CELL}


def test_outside_colab_it_does_nothing(colab, source):
    del sys.modules["google.colab"]
    run_cell("")
    run_cell(source)
    assert not colab.asked


@pytest.mark.parametrize(
    ("plugin", "extra"),
    [
        ("jax-cuda12-plugin", "cuda12]"),
        ("jax_cuda13_plugin", "cuda13]"),
        ("libtpu", "tpu]"),
        ("jaxlib", ""),
    ],
)
def test_the_plugin_that_colab_has_is_upgraded_with_jax(colab, source, plugin, extra):
    colab.packages = {"jax": "0.7.2", plugin: "0.7.2"}
    run_cell(source)
    assert [package.partition("[")[2] for package in colab.asked] == [extra]


def test_a_restart_is_asked_for_only_if_an_imported_package_changed(colab, source):
    colab.packages, colab.changes = {"pytest": "1", "ruff": "1"}, {"ruff": "2"}
    run_cell(source)
    colab.changes = {"pytest": "2"}
    with pytest.raises(RuntimeError, match=r"imported pytest\. Choose Runtime > Restart"):
        run_cell(source)


def test_failures_are_shown(colab, source):
    with pytest.raises(AssertionError, match="Set SOURCE"):
        run_cell("")
    colab.code = 1
    with pytest.raises(RuntimeError, match="No matching distribution"):
        run_cell(source)
