"""Arrays other than the challenge's, and the stereo challenge, through the commands."""

import json
import shutil

import numpy as np
import pytest
import soundfile

import seldjax
from seldjax.datasets.dataset import Dataset
from seldjax.formats.positions import read_array
from seldjax.runs.planning import plan_new_run
from tests.support import tiny, tiny_flags


@pytest.fixture(scope="module")
def respeaker(tmp_path_factory):
    root = tmp_path_factory.mktemp("respeaker")
    seldjax.synthesise(tiny("seld", more={"data.array": "respeaker-usb"}), root)
    return root


def rewritten(root, copy, change):
    for path in shutil.copytree(root, copy).rglob("*.wav"):
        audio, rate = soundfile.read(path)
        soundfile.write(path, change(audio), rate)
    return copy


def test_inspect_holds_the_channels_against_the_positions(respeaker, datasets, tmp_path, command):
    def inspect(root, *flags, code=2):
        return command("inspect", *tiny_flags("seld", root), *flags, code=code)

    turned = rewritten(respeaker, tmp_path / "turned", lambda audio: audio[:, [1, 0, 2, 3]])
    assert "channels in the order 2,1,3,4" in inspect(turned)
    assert "folded to above it" in inspect(turned, "--channels=2,1,3,4", code=0)
    assert "one channel for each of the array's 4" in inspect(turned, "--channels=1,2")
    assert "but data.array is respeaker-4" in inspect(respeaker, "--config.data.array=respeaker-4")
    assert "another array" in inspect(respeaker, f"--config.data.extra_roots={datasets['seld']}")
    (turned / "array.csv").write_text("x,y,z\n0,0,0\n0.1,0,0\n0,0.1,0\n")
    assert "has 4 channels, but the array (data.array) has 3" in inspect(turned)


def test_a_devices_own_files_give_the_features_of_its_microphones(respeaker, tmp_path, command):
    def with_others(audio):
        return np.c_[audio.mean(axis=1), audio, 0 * audio[:, 0]]

    found = []
    for root in (respeaker, rewritten(respeaker, tmp_path / "six", with_others)):
        flags = [*tiny_flags("seld"), "--config.data.array=respeaker-usb", "--input"]
        command(
            "features", *flags, root / "mic_dev/dev-val", "--output", tmp_path / root.name / "f"
        )
        found.append(np.load(tmp_path / root.name / "f/fold5_room1_mix001.npy"))
    np.testing.assert_array_equal(*found)


def test_the_stereo_challenge_from_its_layout_to_its_scores(tmp_path, command):
    made, root, run = tmp_path / "made", tmp_path / "stereo", tmp_path / "run"
    fields = {"data.array": "stereo", "synth.distance": True, "synth.train_scenes": 30}
    seldjax.synthesise(tiny("seld", more=fields), made)
    for i, audio in enumerate(sorted(made.rglob("*.wav"))):
        split, fold = ("test", 4) if i < 6 else ("train", 3)
        name = f"dev-{split}-tau/fold{fold}_room{i // 3}_mix001_deg{i:03d}_start00{i:02d}"
        labels = next(made.glob(f"metadata_dev/*/{audio.stem}.csv"))
        for path, place in [
            (audio, f"stereo_dev/{name}.wav"),
            (labels, f"metadata_dev/{name}.csv"),
        ]:
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / place)
    low = {"predict.threshold": 0.02}  # so that a few steps find something
    assert "the stereo challenge scores it" in command(
        *tiny_flags("seld", root, low), "--workdir", run
    )

    splits = json.loads((run / "data.json").read_text())["splits"]
    train, val = ({name.partition("_deg")[0] for name in splits[s]} for s in ("train", "val"))
    assert val
    assert not train & val
    command(
        "predict",
        "--workdir",
        run,
        "--input",
        root / "stereo_dev/dev-test-tau",
        "--output",
        made / "p",
    )
    header, *rows = next(made.glob("p/*.csv")).read_text().split()
    assert header == "frame,class,source,azimuth,distance,onscreen"
    assert max(abs(int(row.split(",")[3])) for row in rows) <= 90
    scored = command("score", "--ref", root / "metadata_dev", "--pred", made / "p", "--json")
    evaluated = json.loads(command("evaluate", "--workdir", run, "--json"))
    assert list(evaluated) == ["f", "le", "rde"]
    assert json.loads(scored) == pytest.approx(evaluated)


@pytest.mark.parametrize(
    ("array", "part"),
    [
        ("tetrahedron", "salsa_lite"),
        ("respeaker-6", "spatial"),
        ("0,0.05,0; 0,-0.05,0", "spatial"),
        ("; ".join(f"{i // 3 / 20},{i % 3 / 20},0" for i in range(9)), "salsa_lite"),
    ],
)
def test_the_recipes_choose_the_features_that_suit_an_array(array, part):
    dataset = Dataset("", ("a",), "dcase2021", ("mic",), {}, array=read_array(array))
    plan = plan_new_run(seldjax.get_config("seld:small"), dataset)
    assert plan.config.features.parts == ("log_mel", part)
