"""The examples, on tiny data, and the names that they and the notebooks use."""

import ast
import json
import re
import runpy

import pytest

from tests.support import REPOSITORY, tiny

EXAMPLES = REPOSITORY / "examples"


@pytest.fixture
def example(datasets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, task, fields=None, **arguments):
        main = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]
        return main(tiny(task, datasets[task], fields), **arguments)

    return run


def first_losses(ablation):
    return {run.history[0]["loss"] for run in ablation.runs.values()}


@pytest.mark.slow
def test_the_baseline_is_ablated_against_ours(example):
    ablation = example("dcase2024_baseline", "seld", {"train.steps": 2}, seeds=1)
    assert "DCASE 2024" in repr(ablation)
    assert len(first_losses(ablation)) == 2


def test_the_baseline_has_its_published_size():
    from flax import nnx

    from seldjax.models.network import weights_of

    baseline = runpy.run_path(str(EXAMPLES / "dcase2024_baseline.py"))["Baseline"]
    sizes = [x.size for x in weights_of(baseline(64, 7, 5, nnx.Rngs(0))).params.values()]
    assert sum(sizes) + 129 * 128 + 129 * 156 == 742_172  # with its two linear layers


@pytest.mark.slow
def test_a_new_loss_and_a_new_augmentation_each_change_training(example):
    assert (
        len(first_losses(example("loss_and_augmentation", "sed", {"train.steps": 2}, seeds=1))) == 3
    )


@pytest.mark.slow
def test_a_plain_loop_learns_directions(example, scenes):
    fields = {"data.root": str(scenes), "train.steps": 1000, "train.batch_size": 8}
    scores = example("own_loop", "seld", fields)
    assert scores["le"] < 20  # chance is 90 degrees
    assert scores["f"] > 0.4


@pytest.mark.slow
def test_the_pretrained_encoder_is_cached_and_heard(example, datasets):
    pytest.importorskip("transformers")
    few = {"train.steps": 2, "train.shares": (1, 0, 0)}
    ablation = example("pretrained_encoder", "sed", few, seeds=1)
    assert len(first_losses(ablation)) == 2
    run = ablation.runs["with encoder"]
    assert run.task.features.maps == 1 + 384 // 16
    assert run.predict(next(datasets["sed"].rglob("*.wav"))).scores.shape == (63, len(run.classes))


def sources():
    yield from (path.read_text() for path in EXAMPLES.glob("*.py"))
    for path in REPOSITORY.glob("notebooks/*.ipynb"):
        cells = json.loads(path.read_text())["cells"]
        yield "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


def test_examples_and_notebooks_use_only_documented_names():
    pages = [page for page in REPOSITORY.glob("docs/*.md") if page.name != "architecture.md"]
    documented = set(re.findall(r"\w+", " ".join(page.read_text() for page in pages)))
    for source in sources():
        nodes, ours = list(ast.walk(ast.parse(source))), {"seldjax"}
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("seldjax"):
                assert node.module in ("seldjax", "seldjax.formats")
                ours |= {alias.name for alias in node.names}
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        used = {node.attr for node in attributes if getattr(node.value, "id", None) in ours}
        assert (ours | used) - documented == set()
