"""Scenes from measured responses, which these tests make from the formula of a plane wave."""

import h5py
import numpy as np
import pytest
import soundfile

import seldjax
from seldjax.formats.seld_labels import read_frames
from seldjax.geometry import angle_between, to_cartesian

ANGLES = np.array([(a, e) for a in range(-150, 181, 60) for e in (-20, 30)])
PLACES = 2 * to_cartesian(*ANGLES.T)


def response(place):
    """AmbiX at 48 kHz: silence, the direct sound, and a reflection from the other side."""
    x, y, z = place / np.linalg.norm(place)
    audio = np.zeros((2000, 4))
    audio[300], audio[1500] = [1, y, z, x], 0.1 * np.array([1, -y, -z, -x])
    return audio / 2


def write_sofa(path, responses=None, kind="cartesian", **variables):
    responses = [response(place).T for place in PLACES] if responses is None else responses
    with h5py.File(path, "w") as file:
        file["Data.IR"], file["Data.SamplingRate"] = responses, [48_000.0]
        for name, values in ({"SourcePosition": PLACES} | variables).items():
            file[name.replace("_", ".")] = values
        file["SourcePosition"].attrs["Type"] = np.bytes_(kind)


def write_wavs(folder, angles=ANGLES):
    for i, place in enumerate(PLACES):
        soundfile.write(folder / f"ls{i}.wav", response(place), 48_000)
    rows = "".join(f"LS{i}.WAV;{a};{e}\n" for i, (a, e) in enumerate(angles))
    (folder / "places.csv").write_text(f"File;Azimuth;Elevation\n{rows}")


def synthesise(folder, **more):
    fields = {"train_scenes": 2, "val_scenes": 0, "test_scenes": 0, "seconds": 8.0, "polyphony": 1}
    fields |= {"gap_seconds": 0.1, "snr_db": (50, 50), "responses": folder}
    fields = {f"synth.{name}": value for name, value in fields.items()} | more
    seldjax.synthesise(seldjax.get_config("seld", fields), output := folder.parent / "scenes")
    for table in sorted(output.glob("metadata_dev/*/*.csv")):
        (audio,) = output.glob(f"*/*/{table.stem}.wav")
        yield soundfile.read(audio)[0].reshape(80, 2400, -1), read_frames(table, centimetres=True)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "responses").mkdir()
    return tmp_path / "responses"


WRITERS = {
    "wav": write_wavs,
    "spherical": lambda folder: write_sofa(
        folder / "a.sofa",
        kind="spherical",
        SourcePosition=np.c_[ANGLES[:, 0] % 360, ANGLES[:, 1], [2] * 12],
    ),
    "a listener who faces left": lambda folder: write_sofa(
        folder / "a.sofa",
        SourcePosition=PLACES[:, [1, 0, 2]] * [-1, 1, 1] + [3, 4, 1],
        ListenerPosition=[[3, 4, 1]],
        ListenerView=[[0, 1, 0]],
    ),
    "SpatialScaper's": lambda folder: (
        write_sofa(folder / "gym_foa.sofa", ListenerPosition=[[3, 4, 1]]),
        write_sofa(folder / "gym_mic.sofa", np.ones((12, 4, 99))),
    ),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_sound_comes_from_where_the_labels_say(folder, write):
    write(folder)
    for audio, frames in synthesise(folder):
        intensity = (audio[..., :1] * audio[..., [3, 1, 2]]).sum(axis=1)[frames.frame]
        errors = angle_between(intensity, to_cartesian(frames.azimuth, frames.elevation))
        assert np.median(errors) < 2
        assert {*zip(frames.azimuth, frames.elevation, strict=True)} <= {*map(tuple, ANGLES)}


def test_stated_axes_correct_a_file(folder):
    write_sofa(folder / "a.sofa", SourcePosition=PLACES[:, [1, 0, 2]] * [-1, 1, 1])
    with pytest.raises(seldjax.UserError, match="response_axes=y,-x,z "):
        list(synthesise(folder, **{"synth.response_axes": "x,-y,z"}))
    _, frames = next(synthesise(folder, **{"synth.response_axes": "y,-x,z"}))
    assert {*zip(frames.azimuth, frames.elevation, strict=True)} <= {*map(tuple, ANGLES)}


def test_binaural_responses_give_the_stereo_challenges_files(folder):
    ears = np.zeros((12, 2, 200))
    ears[:, :, 20] = 1 + 0.3 * PLACES[:, 1:2] * [1, -1]
    write_sofa(folder / "head.sofa", ears, Data_Delay=np.rint(8 * (2 - PLACES[:, 1:2] * [1, -1])))
    for audio, frames in synthesise(folder, **{"synth.distance": True}):
        left, right = np.square(audio).sum(axis=1)[frames.frame].T
        assert np.mean((left > right) == (frames.azimuth > 0)) > 0.95
        assert (abs(frames.azimuth).max() <= 90) & (frames.distance == 2).all()
    assert (folder.parent / "scenes/stereo_dev").is_dir()


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (
            lambda f: write_sofa(f / "a.sofa", SourcePosition=PLACES * [1, -1, 1]),
            "clockw.*axes=x,-y,z",
        ),
        (lambda f: write_wavs(f, np.r_[[(30, 0)], ANGLES[1:]]), "ls0.wav cannot be placed. In 1 "),
        (lambda f: write_wavs(f, ANGLES[:-1]), "ls11.wav cannot be placed. List"),
        (lambda f: write_wavs(f, np.r_[ANGLES, ANGLES]), "LS12.WAV.*no such audio"),
        (lambda f: (f / "a.sofa").write_text("text"), "a.sofa is no SOFA file"),
        (lambda f: write_sofa(f / "a.sofa", np.zeros((12, 4, 9))), "silent"),
        (lambda f: write_sofa(f / "a.sofa", np.ones((12, 5, 9))), "5 channels.*data.array"),
        (lambda f: None, "has no responses"),
    ],
)
def test_a_response_that_cannot_be_placed_is_refused(folder, write, cause):
    write(folder)
    with pytest.raises(seldjax.UserError, match=cause):
        list(synthesise(folder))
    assert not (folder.parent / "scenes").exists()
