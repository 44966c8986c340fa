"""Every release must open the committed runs of each format, and predict from them as it did.

They were trained with `tests.support.tiny`, and are never to be regenerated.
"""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import xxhash

import seldjax
from seldjax.configs.fields import flatten, override
from seldjax.configs.recipes import OUR_ADDITIONS
from seldjax.runs.folder import RunFolder
from seldjax.runs.planning import plan_of_saved_run
from seldjax.runs.provenance import hash_of
from seldjax.runs.workspace import find_dataset
from tests.support import in_float32

FIXTURES = Path(__file__).with_name("format1")


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr("seldjax.runs.run.default_backend", in_float32)


@pytest.mark.parametrize("name", ["seld", "sed", "ensemble"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_saved_run_predicts_as_it_did(version, name):
    folder = FIXTURES.with_name(f"format{version}")
    runpy.run_path(str(FIXTURES.with_name("format2") / "own_network.py"))
    run, expected = (
        seldjax.load(folder / name),
        json.loads((folder / "expected.json").read_text())[name],
    )
    events, scores = run.predict(FIXTURES / f"{run.config.task}.flac")
    assert [event.label for event in events] == expected["labels"] != []
    np.testing.assert_allclose([event[:2] for event in events], expected["times"])
    np.testing.assert_allclose(scores, expected["scores"], atol=5e-3)
    if "directions" in expected:
        np.testing.assert_allclose([event[3:5] for event in events], expected["directions"], atol=1)
    assert "overall" in repr(run)
    assert bool(run.history) == (name != "ensemble")


def test_a_format_1_run_resumes_as_it_was_and_refuses_what_it_trained_on(tmp_path, capsys):
    folder = shutil.copytree(FIXTURES / "sed", tmp_path / "run")
    saved = override(seldjax.load(folder).config, {"data.root": tmp_path / "data"})
    seldjax.synthesise(saved, tmp_path / "data")
    # Synthesis may round otherwise on this processor, so the audio's hashes are made again.
    record = json.loads((folder / "data.json").read_text())
    dataset = find_dataset(saved)
    for name, split in dataset.splits.items():
        assert [r.name for r in split.recordings] == list(record["splits"][name])
        ids = {r: xxhash.xxh3_128_hexdigest(r.audio["mono"].read_bytes()) for r in split.recordings}
        record["splits"][name] = {r.name: hash_of(r, [own]) for r, own in ids.items()}
        record["trained_on"] += list(ids.values()) * (name == "train")
    (folder / "data.json").write_text(json.dumps(record))

    # The command as it was typed: the recipe, and the fields that differed from it.
    then, recipe = flatten(saved), flatten(seldjax.get_config("sed:demo"))
    given = {f: v for f, v in then.items() if v != recipe[f] and f not in OUR_ADDITIONS}
    run = seldjax.train(seldjax.get_config("sed:demo", given | {"train.steps": 502}), folder)
    assert "Resuming at step 500" in capsys.readouterr().out
    assert not any(flatten(run.config)[field] for field in OUR_ADDITIONS)
    assert run.evaluate() == run.metrics["test"]
    with pytest.raises(seldjax.UserError, match="trained on"):
        run.evaluate(split="all")


@pytest.mark.parametrize("version", [1, 2])
def test_a_saved_run_keeps_its_decoding_when_the_recipes_changes(version, tmp_path):
    folder = shutil.copytree(FIXTURES.with_name(f"format{version}") / "seld", tmp_path / "run")
    recipe = seldjax.get_config("seld:medium")
    assert (recipe.predict.low_threshold, recipe.predict.swaps) == (0.3, True)
    planned = plan_of_saved_run(recipe, RunFolder.at(folder)).config.predict
    assert (planned.low_threshold, planned.swaps) == (0, False)


def test_a_run_of_seld_medium_with_adam_goes_on_under_the_same_command(tmp_path):
    adam = {"optimiser": "adam", "learning_rate": 2e-3, "weight_decay": 0.05, "batch_size": 8}
    then = {f"train.{name}": value for name, value in (adam | {"epochs": 11}).items()}
    then |= {"model.dropout": 0.0, "augment.mix": 0.25, "augment.speed": 0.0}
    folder, recipe = RunFolder.at(tmp_path), seldjax.get_config("seld:medium")
    folder.write_config(seldjax.get_config("seld:medium", then), [])
    folder.write_json("plan.json", {})
    assert flatten(plan_of_saved_run(recipe, folder).config) == flatten(recipe) | then
    # A rate of the user's own is not filled in, so a resume without it is refused.
    folder.write_config(seldjax.get_config("seld:medium", then | {"train.learning_rate": 1}), [])
    assert plan_of_saved_run(recipe, folder).config.train.learning_rate == 0.01


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: edit(run, '"format_version": 1', '"format_version": 99'), "Upgrade seldjax"),
        (
            lambda run: edit(run, '"task": "seld"', '"task": "os"'),
            "config.json is missing or damaged",
        ),
        (lambda run: edit(run, '"expansion": 2', '"expansion": 3'), "does not match"),
        (lambda run: (run / "data.json").write_text("{"), "data.json is missing or damaged"),
        (lambda run: shutil.rmtree(run / "checkpoints/1500/best/d"), "1500 is damaged"),
        (lambda run: shutil.rmtree(run / "checkpoints"), "no checkpoint yet"),
        (lambda run: (run / "config.json").unlink(), "is not a run"),
    ],
)
def test_a_newer_or_damaged_folder_is_refused(damage, message, tmp_path):
    damage(shutil.copytree(FIXTURES / "seld", tmp_path / "run"))
    with pytest.raises(seldjax.UserError, match=message):
        seldjax.load(tmp_path / "run")


def edit(run, old, new):
    path = run / "config.json"
    path.write_text(path.read_text().replace(old, new))
