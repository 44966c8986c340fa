"""Damaged checkpoints and caches, and losses that stop being finite."""

import json
import shutil
import zlib

import jax.numpy as jnp
import numpy as np
import pytest
import soundfile

import seldjax
from seldjax.formats import identity
from seldjax.ops.program_cache import compress_executable, drop_damaged_programs
from seldjax.runs.setup import resolve, set_up
from seldjax.training.config import TrainConfig
from tests.support import tiny

EVERY_STEP = {"train.checkpoint_seconds": 0}


@pytest.fixture(scope="module")
def whole(datasets, tmp_path_factory):
    return seldjax.train(
        tiny("seld", datasets["seld"], EVERY_STEP), tmp_path_factory.mktemp("whole")
    )


def truncate(checkpoint):
    for path in (path for path in checkpoint.rglob("d/*") if path.is_file()):
        path.write_bytes(path.read_bytes()[:20])


def unmark(checkpoint):
    markers = list(checkpoint.rglob("commit_success.txt"))
    assert markers
    for marker in markers:
        marker.unlink()


def copy_in_part(checkpoint):
    unmark(checkpoint)
    shutil.rmtree(checkpoint / "best")
    shutil.rmtree(checkpoint / "state")


@pytest.mark.slow
def test_a_whole_checkpoint_needs_no_commit_marker(whole, datasets, tmp_path, capsys):
    folder = shutil.copytree(whole.workdir, tmp_path / "run")
    unmark(folder / "checkpoints/6")
    assert seldjax.load(folder).evaluate() == whole.metrics["test"]
    seldjax.train(tiny("seld", datasets["seld"], EVERY_STEP | {"train.steps": 7}), folder)
    assert "Resuming at step 6" in capsys.readouterr().out


@pytest.mark.parametrize("damage", [truncate, copy_in_part])
def test_the_checkpoint_before_a_damaged_one_is_used(damage, whole, tmp_path, capsys):
    folder = shutil.copytree(whole.workdir, tmp_path / "run")
    damage(folder / "checkpoints/6")
    assert seldjax.load(folder).evaluate()["seld"] > 0
    assert "that of step 5 is used" in capsys.readouterr().err
    assert seldjax.train(whole.config, folder).metrics == whole.metrics
    assert "Resuming at step 5" in capsys.readouterr().out
    seldjax.load(folder)
    assert "damaged" not in capsys.readouterr().err


def test_an_edited_decoder_outlives_a_longer_run(whole, datasets, tmp_path):
    folder = shutil.copytree(whole.workdir, tmp_path / "run")
    for steps, edit in [(7, None), (8, json.dumps([0.25] * len(whole.classes)))]:
        if edit:
            (folder / "decoder.json").write_text(edit)
        seldjax.train(tiny("seld", datasets["seld"], EVERY_STEP | {"train.steps": steps}), folder)
    assert {path.name: path.read_text() for path in folder.glob("decoder-*")} == {
        "decoder-7.json": edit
    }


def test_a_resume_that_fails_deletes_nothing(whole, datasets, tmp_path):
    folder = shutil.copytree(whole.workdir, tmp_path / "run")
    truncate(folder / "checkpoints")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    with pytest.raises(seldjax.UserError, match="damaged"):
        seldjax.train(tiny("seld", datasets["seld"], EVERY_STEP | {"train.steps": 9}), folder)
    assert {path: path.read_bytes() for path in before} == before


def test_a_run_that_diverges_late_keeps_its_best_weights(datasets, tmp_path, monkeypatch):
    monkeypatch.setattr(TrainConfig, "rate", lambda _, step: jnp.where(step < 4, 1e-3, jnp.inf))
    run = seldjax.train(tiny("seld", datasets["seld"], {"train.steps": 8}), tmp_path)
    assert run.metrics["diverged"] == [0]
    assert run.metrics["step"] <= 4
    assert all(np.isfinite(x).all() for x in run.members[0].models.weights.params.values())


def test_a_note_that_was_cut_short_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(identity.time, "time", lambda: 1e12)  # so that the hash is remembered
    soundfile.write(tmp_path / "a.wav", np.zeros(100), 8000)
    known = identity.content_id(tmp_path / "a.wav", tmp_path / "notes")
    (note,) = (tmp_path / "notes").iterdir()
    note.write_text(known[:5])
    assert identity.content_id(tmp_path / "a.wav", tmp_path / "notes") == known == note.read_text()


def test_a_program_that_was_cut_short_is_dropped(tmp_path):
    program = compress_executable(zlib.compress(bytes(range(256))) * 9)
    for name, content in {"whole": program, "cut": program[:-20], "empty": b""}.items():
        (tmp_path / f"jit_{name}-cache").write_bytes(content)
    drop_damaged_programs(str(tmp_path))
    assert [path.name for path in tmp_path.glob("*-cache")] == ["jit_whole-cache"]


def test_a_lossless_copy_of_a_training_recording_is_not_held_out(command, runs, datasets, tmp_path):
    root = shutil.copytree(datasets["seld"], tmp_path / "data")
    test = next(root.glob("foa_dev/*/fold6*"))
    samples = soundfile.read(next(root.glob("foa_dev/*/fold1*")), dtype="int16")
    soundfile.write(test.with_suffix(".flac"), *samples)
    test.unlink()
    message = command("evaluate", "--workdir", runs["seld"].workdir, "--data", root, code=2)
    assert "trained on 1 of the 3" in message


def test_excerpts_of_one_file_overlap_only_where_their_times_do():
    heard = identity.HeardAudio(["pcm-a@0.0-60.0", "pcm-b"])
    others = ["pcm-a@60.0-90.0", "pcm-a@59.0-90.0", "pcm-a", "pcm-b@5.0-6.0", "pcm-c"]
    assert [heard.overlaps([other]) for other in others] == [False, True, True, True, False]


def test_the_papers_patience_does_not_shrink_with_the_data(datasets):
    config = seldjax.get_config("seld", {"data.root": datasets["seld"]})
    settings = set_up(resolve(config)).train_config
    assert (settings.epoch_steps, settings.plateau_epochs) == (1, 1000)
    config.data.update(val_folds=(), test_folds=())
    setup = set_up(resolve(config))
    assert setup.train_config.rate(jnp.int32(399)) < 1e-5
    assert any("cosine" in note for note in setup.notes)


def test_another_dataset_gets_trains_checks_and_not_the_runs_convention(command, runs, tmp_path):
    folder = shutil.copytree(runs["seld"].workdir, tmp_path / "run")
    saved = json.loads((folder / "config.json").read_text())
    saved["config"]["data"]["ambisonics"] = "fuma"
    (folder / "config.json").write_text(json.dumps(saved))
    seldjax.synthesise(tiny("seld", more={"seed": 5, "synth.test_scenes": 12}), tmp_path / "new")
    flags = ["--data", tmp_path / "new", "--json"]
    expected = command("evaluate", "--workdir", runs["seld"].workdir, *flags)
    assert command("evaluate", "--workdir", folder, *flags) == expected
    for path in (tmp_path / "new").glob("metadata_dev/*/*.csv"):
        rows = np.loadtxt(path, delimiter=",", ndmin=2) * [1, 1, 1, -1, 1]
        np.savetxt(path, rows, "%d", ",")
    assert "clockwise" in command("evaluate", "--workdir", folder, *flags, code=2)
