"""Whole runs on a user's own recordings, with only the network made tiny."""

import json
import shutil

import numpy as np
import pytest
import soundfile

import seldjax
from benchmarks.make_calls import recording, sweep, write_dataset
from seldjax.formats.audio import write_wav

CALLS = {"chirp": sweep(0.07, 3_000, 4_000), "whistle": sweep(0.3, 13_500, 14_500)}
SOUND = {"rate": 32_000, "calls": CALLS, "every": 2.0}
NARROW = {
    "features.mels": 16,
    "model.channels": (8, 8, 8),
    "model.bin_pools": (2, 1, 1),
    "model.width": 16,
    "model.layers": 1,
    "train.batch_size": 8,
    "train.steps": 500,
    "train.learning_rate": 0.01,
    "train.ema_decay": 0.98,
}


def flags(root, more=None, name="sed:medium"):
    fields = NARROW | {"data.root": root} | (more or {})
    return [f"--config={name}", *(f"--config.{k}={v}" for k, v in fields.items())]


def config_of(root, more=None):
    return seldjax.get_config("sed:medium", NARROW | {"data.root": root} | (more or {}))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    write_dataset(folder / "set", 2, 150, annotated=100, **SOUND)
    write_dataset(folder / "new", 1, 60, seed=1, **SOUND)
    return folder / "set"


@pytest.fixture(scope="module")
def run(root):
    return seldjax.train(config_of(root), root.with_name("run"))


def test_short_and_high_calls_are_found_in_a_new_recording_at_any_gain(run, root, tmp_path):
    assert "warning" not in run.metrics
    assert "blocks of time" in run.metrics["title"]
    assert run.evaluate() == run.metrics["test"]
    new = shutil.copytree(root.with_name("new"), tmp_path / "new")
    samples, rate = soundfile.read(new / "take0.wav")
    scores = []
    for decibels in (0, -30, 20):
        soundfile.write(new / "take0.wav", samples * 10 ** (decibels / 20), rate, "FLOAT")
        scores.append(run.evaluate(new, "all")["event_f1"])
    assert min(scores) > 0.9
    assert np.ptp(scores) <= 0.03


def test_predict_then_score_gives_evaluates_numbers(run, root, tmp_path):
    new = root.with_name("new")
    seldjax.predict_files(run, new, tmp_path, scores=True)
    assert seldjax.score(new, tmp_path).overall == pytest.approx(run.evaluate(new, "all"))


def test_what_was_trained_on_is_refused_as_a_whole_file_too(run, root, tmp_path):
    shutil.copy(root / "take0.wav", tmp_path)
    (tmp_path / "events.csv").write_text("file,onset,offset,label,split\ntake0.wav,1,2,chirp,test")
    with pytest.raises(seldjax.UserError, match="not held out"):
        run.evaluate(tmp_path)


def test_inspect_shows_the_plan_that_the_run_saved(command, run, root):
    shown, saved = (
        command("inspect", *flags(root)),
        json.loads((run.workdir / "plan.json").read_text()),
    )
    assert run.config.features.sample_rate == saved["features.sample_rate"]["value"] == 32_000
    assert all(text in shown for text in ("features.sample_rate=32000", "chirp lasts"))


def test_a_resume_keeps_the_plan_and_refuses_another(command, run, root, tmp_path, monkeypatch):
    folder = shutil.copytree(run.workdir, tmp_path / "run")
    monkeypatch.setattr("seldjax.runs.planning.fingerprint", None)
    assert "Resuming at step 500" in command(
        *flags(root, {"train.steps": 502}), "--workdir", folder
    )
    more = {"train.steps": 502, "features.hop": 352}
    assert "features.hop was 640" in command(*flags(root, more), "--workdir", folder, code=2)


@pytest.mark.slow
def test_a_child_takes_its_parents_plan_and_an_ensemble_names_what_differs(run, root, tmp_path):
    write_dataset(
        tmp_path / "low", 1, 100, rate=16_000, calls={"hoot": sweep(1, 300, 400)}, every=4
    )
    more = {"train.steps": 1, "train.init_from": run.workdir}
    child = seldjax.train(config_of(tmp_path / "low", more), tmp_path / "child")
    assert child.config.features == run.config.features
    more = {"train.steps": 1, "features.sample_rate": 48_000}
    other = seldjax.train(config_of(root, more), tmp_path / "other")
    with pytest.raises(seldjax.UserError, match=r"features\.sample_rate is 48000, not 32000"):
        seldjax.fit_ensemble([run, other], tmp_path / "both")


def test_a_threshold_that_the_user_sets_is_not_tuned_away(command, root):
    assert "predict.tune=false" in command("inspect", *flags(root, {"predict.threshold": 0.3}))


def test_a_paper_variant_stops_and_names_the_fields(command, root, tmp_path):
    message = command(
        "--config=sed", f"--config.data.root={root}", "--workdir", tmp_path / "run", code=2
    )
    assert all(text in message for text in ("features.sample_rate", "predict.median_seconds"))
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_run_that_learnt_nothing_says_so_and_is_scored(command, root, tmp_path):
    data = shutil.copytree(root, tmp_path / "data")
    for index in range(2):
        noise = np.random.default_rng(index).normal(0, 0.01, 150 * 32_000)
        write_wav(data / f"take{index}.wav", noise, 32_000)
    output = command(*flags(data, {"train.steps": 50}), "--workdir", tmp_path / "run")
    assert "learnt nothing" in output
    assert "Likely cause: No class stands out" in output
    assert "event_f1" in seldjax.load(tmp_path / "run").metrics["test"]


@pytest.mark.slow
def test_folders_of_clips_of_any_length_are_scored_by_clip(tmp_path):
    rng = np.random.default_rng(0)
    for name, call in CALLS.items():
        for index in range(24):
            seconds = rng.uniform(1, 3)
            audio, _ = recording(rng, seconds, 32_000, {name: call}, every=seconds)
            write_wav(tmp_path / "clips" / name / f"{index}.wav", audio, 32_000)
    run = seldjax.train(config_of(tmp_path / "clips", {"data.held_out": 0.2}), tmp_path / "run")
    assert list(run.metrics["test"]) == ["clip_f1"]
    assert run.metrics["test"]["clip_f1"] > 0.9
    assert "Clip Recall" in repr(run)
    assert "Event F1" not in repr(run)


def test_an_unknown_array_gets_no_swaps(command, datasets, tmp_path):
    rows = ["file,onset,offset,label,azimuth,elevation"]
    for path in datasets["seld"].glob("mic_dev/*/*.wav"):
        shutil.copy(path, tmp_path / path.name[4:])
        rows.append(f"{path.name[4:]},0,1,owl,0,0")
    (tmp_path / "events.csv").write_text("\n".join(rows))
    own = ["inspect", f"--config.data.root={tmp_path}", "--config.data.format=mic"]
    assert "augment.swap=0" in command(*own, "--config=seld:small")
    assert "set data.array" in command(*own, "--config=seld", code=2)
    assert "augment.swap" not in command(
        *own, "--config=seld:small", "--config.data.array=tetrahedron"
    )
