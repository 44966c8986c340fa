import json
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr

import seldjax
from seldjax.formats.event_tables import read_events
from seldjax.geometry import angle_between, to_cartesian
from tests.support import tiny

TEST_AUDIO = {"seld": "foa_dev/dev-test", "sed": "audio/validation"}


@pytest.fixture
def clips(datasets, runs):
    """For each task, the first test clip in which its tiny run finds an event."""
    return {
        task: next(
            clip
            for clip in sorted((datasets[task] / path).glob("*.wav"))
            if runs[task].predict(clip).events
        )
        for task, path in TEST_AUDIO.items()
    }


@pytest.fixture
def predict(command, runs, tmp_path):
    def run(task, audio, *flags, code=0):
        places = ["--workdir", runs[task].workdir, "--input", audio, "--output", tmp_path / "out"]
        return command("predict", *places, *flags, code=code)

    return run


@pytest.mark.parametrize(
    ("task", "flag"), [("seld", "--table"), ("seld", "--cartesian"), ("sed", "--scores")]
)
def test_predict_then_score_gives_evaluates_numbers(
    task, flag, predict, command, runs, datasets, tmp_path
):
    root = datasets[task]
    predict(task, root / TEST_AUDIO[task], flag)
    if flag == "--table":
        assert len(read_events(tmp_path / "out/events.csv", directions=True)) == 3
    flags = ["--ref", root / "metadata_dev"]
    if task == "sed":
        flags = ["--ref", root / "metadata/validation/validation.tsv", "--metric", "sed"]
    flags += ["--classes", root / "classes.txt"]
    scored = json.loads(command("score", *flags, "--pred", tmp_path / "out", "--json"))
    evaluated = json.loads(command("evaluate", "--workdir", runs[task].workdir, "--json"))
    assert scored == pytest.approx(evaluated, abs=1e-6)


def assert_same_events(found, expected):
    assert expected
    assert [e.label for e in found] == [e.label for e in expected]
    np.testing.assert_allclose([e[:2] for e in found], [e[:2] for e in expected], atol=0.11)
    if expected[0].azimuth is not None:
        directions = [to_cartesian(*np.transpose([e[3:5] for e in x])) for x in (found, expected)]
        assert angle_between(*directions).max() < 2


def test_one_scene_in_four_forms_gives_the_same_events(runs, clips, tmp_path):
    run, (audio, rate) = runs["seld"], soundfile.read(clips["seld"])
    expected = run.predict(clips["seld"]).events
    soundfile.write(tmp_path / "é 1.FLAC", soxr.resample(audio, rate, 48_000), 48_000, "PCM_24")
    assert_same_events(run.predict(tmp_path / "é 1.FLAC").events, expected)
    fuma = audio[:, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1]
    assert_same_events(run.predict(fuma, rate, ambisonics="fuma").events, expected)
    assert_same_events(run.predict(np.tile(audio, 4), rate).events, expected)


def test_a_stereo_copy_gives_the_mono_clips_events(runs, clips):
    audio, rate = soundfile.read(clips["sed"])
    stereo = soxr.resample(audio, rate, 48_000)[:, None] * [1.5, 0.5]
    assert_same_events(
        runs["sed"].predict(stereo, 48_000).events, runs["sed"].predict(audio, rate).events
    )


@pytest.mark.parametrize("task", ["seld", "sed"])
def test_any_length_with_no_event_in_silence_or_past_the_end(task, runs, clips):
    run, (audio, rate) = runs[task], soundfile.read(clips[task])
    assert run.predict(0 * audio, rate).events == []
    short = run.predict(audio[: rate // 20], rate)
    assert short.scores.shape == (1, 6)
    assert all(event.offset <= 0.05 for event in short.events)
    padded = np.concatenate([0 * audio, audio, 0 * audio, 0 * audio[:1234]])
    events = run.predict(padded, rate).events
    assert events
    assert all(3.8 <= event.onset < event.offset <= 8.2 for event in events)


def test_an_event_is_not_cut_at_a_windows_edge(runs, monkeypatch):
    run, rate = seldjax.load(runs["sed"].workdir), 16_000
    # A network that finds class 0 wherever there is sound.
    monkeypatch.setattr(
        run.task,
        "forward",
        lambda _, x: (np.float32(np.eye(6)[0, :, None]) * np.ones((len(x), 62, 1, 6, 2)), {}),
    )
    audio = np.zeros(int(17.792 * rate))
    audio[3 * rate : 11 * rate] = np.random.default_rng(0).uniform(-1, 1, 8 * rate)
    (event,) = run.predict(audio, rate).events
    assert event[:2] == pytest.approx((3, 11), abs=0.1)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_audio(runs, clips, tmp_path):
    audio, rate = soundfile.read(clips["seld"], dtype="int16")

    def peak(repeats):
        soundfile.write(tmp_path / "long.wav", np.tile(audio, (repeats, 1)), rate)
        tracemalloc.start()
        runs["seld"].predict(tmp_path / "long.wav")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(300) - peak(40) < 260 * audio.nbytes / 20


def test_a_bad_file_loses_nothing_and_stems_never_collide(predict, clips, tmp_path):
    folder = tmp_path / "in"
    for name in ("a/x.wav", "b/x.wav", "b/X.flac", "events.wav"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / name, *soundfile.read(clips["seld"]))
    soundfile.write(folder / "silent.wav", np.zeros((4800, 4)), 24_000)
    soundfile.write(folder / "stereo.wav", np.zeros((4800, 2)), 24_000)
    (folder / "broken.wav").write_text("not audio")
    (folder / "._x.wav").write_text("hidden")
    message = predict("seld", folder, "--table", code=2)
    assert all(text in message for text in ("broken.wav", "stereo.wav", "2 of 7 files"))
    written = {
        p.relative_to(tmp_path / "out").as_posix() for p in (tmp_path / "out").rglob("*.csv")
    }
    assert written == {
        "a/x.csv",
        "b/x.wav.csv",
        "b/X.flac.csv",
        "events.wav.csv",
        "events.csv",
        "counts.csv",
        "silent.csv",
    }
    assert (tmp_path / "out/silent.csv").read_text() == ""


def test_labels_are_not_overwritten(command, runs, datasets):
    labels = datasets["seld"] / "metadata_dev/dev-test"
    flags = ["--input", datasets["seld"] / TEST_AUDIO["seld"], "--output", labels]
    assert "may hold labels" in command(
        "predict", "--workdir", runs["seld"].workdir, *flags, code=2
    )


def test_pictures_and_label_tracks(predict, clips, tmp_path):
    predict("sed", clips["sed"], "--plot", "--audacity")
    stem = tmp_path / "out" / clips["sed"].stem
    assert stem.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    rows = (tmp_path / "out/events.tsv").read_text().splitlines()
    assert rows[0] == "filename\tonset\toffset\tevent_label"
    assert len(stem.with_suffix(".txt").read_text().splitlines()) == len(rows) - 1 > 0


def test_a_moved_run_of_both_formats_predicts_with_its_dataset_gone(command, datasets, tmp_path):
    root = shutil.copytree(datasets["seld"], tmp_path / "data")
    seldjax.train(tiny("seld", root, {"data.format": "both"}), tmp_path / "run")
    shutil.rmtree(root)
    foa, mic = (datasets["seld"] / f"{name}_dev" for name in ("foa", "mic"))
    flags = [
        "--workdir",
        (tmp_path / "run").rename(tmp_path / "moved"),
        "--output",
        tmp_path / "out",
    ]
    assert "--mic" in command("predict", *flags, "--input", foa, code=2)
    assert "in 3 files" in command("predict", *flags, "--input", foa / "dev-test", "--mic", mic)


def test_features_writes_all_17_maps(command, clips, tmp_path):
    mic = str(clips["seld"]).replace("foa_dev", "mic_dev")
    command(
        "features", "--config=seld", "--input", clips["seld"], "--mic", mic, "--output", tmp_path
    )
    features = np.load(tmp_path / f"{clips['seld'].stem}.npy")
    assert (features.shape, features.dtype) == ((200, 64, 17), np.float32)


def test_score_never_imports_jax(datasets):
    labels = str(datasets["seld"] / "metadata_dev")
    arguments = ["score", "--ref", labels, "--pred", labels, "--json"]
    code = f"import sys, seldjax.main as m; m.main({arguments}); assert 'jax' not in sys.modules"
    assert json.loads(subprocess.check_output([sys.executable, "-c", code]))["er"] == 0
