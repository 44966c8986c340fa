import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
SHORT = {
    "train.steps": 2,
    "train.batch_size": 4,
    "train.window": 10,
    "features.mels": 16,
    "model.channels": [4],
    "model.bin_pools": [16],
    "model.temporal": "gru",
    "model.width": 8,
    "model.layers": 1,
    "synth.seconds": 4.0,
    "synth.gap_seconds": 1.0,
}
SHORT_SELD = {"model.time_pools": [1]} | {f"synth.{s}_scenes": 2 for s in ("train", "val", "test")}
SHORT_SED = {"model.time_pools": [2], "data.held_out": 0.3} | {
    f"synth.{kind}_clips": 8 for kind in ("strong", "weak", "unlabeled", "validation")
}
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_is_committed_without_outputs(path):
    for cell in nbformat.read(path, 4).cells:
        assert not cell.get("outputs")
        assert cell.get("execution_count") is None


@each_notebook
def test_runs_and_shows_a_table_and_a_picture(path, tmp_path, monkeypatch):
    overrides = SHORT | (SHORT_SED if path.stem.startswith("sed") else SHORT_SELD)
    overrides["data.cache_dir"] = str(tmp_path / "cache")
    monkeypatch.setenv("SELDJAX_NOTEBOOK_OVERRIDES", json.dumps(overrides))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any("<table>" in data.get("text/html", "") for data in shown)
    assert any("image/png" in data for data in shown)
