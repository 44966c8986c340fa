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


@pytest.mark.parametrize("task", ["seld", "sed"])
def test_an_ablation_is_saved_with_the_results_of_one_whole_run(task):
    (path,) = (path for path in NOTEBOOKS if path.stem == f"{task}_ablation")
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert_a_table_and_a_picture(cells)


def assert_a_table_and_a_picture(cells):
    shown = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    assert any("<table>" in data.get("text/html", "") for data in shown)
    assert any("image/png" in data for data in shown)


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_runs_and_shows_a_table_and_a_picture(path, tmp_path, monkeypatch):
    overrides = SHORT | (SHORT_SED if path.stem.startswith("sed") else SHORT_SELD)
    overrides["data.cache_dir"] = str(tmp_path / "cache")
    monkeypatch.setenv("SELDJAX_NOTEBOOK_OVERRIDES", json.dumps(overrides))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert_a_table_and_a_picture(notebook.cells)
