import re

import numpy as np
import pytest
import scipy.signal
import soundfile

from seldjax.datasets import checks, summary
from seldjax.datasets.dataset import Dataset, Recording, Split
from seldjax.errors import UserError
from seldjax.events import Frames, Spans
from seldjax.formats.audio import Channels

RATE = 16000


def dataset(recordings, layout="mic", missing=()):
    splits = {"train": Split(tuple(recordings), missing=missing), "test": Split()}
    metric = "sed" if layout == "mono" else "dcase2021"
    return Dataset("set", ("owl", "bat", "fox"), metric, (layout,), splits)


def table(text):
    rows = (re.split(r"\s{2,}", line) for line in text.splitlines())
    return {row[0]: row[1:] for row in rows}


def test_sed_figures_worked_by_hand():
    spans = Spans.of([(0, 0, 0, 3), (0, 1, 2, 4), (0, 0, 9, 10.5)])
    recordings = [
        Recording("a", {}, 10, spans=spans),
        Recording("b", {}, 1790, spans=Spans.of([(0, 0, 0, 2), (0, 1, 2, 4.5)])),
        Recording("c", {}, 1800, tags=(1,)),
        Recording("d", {}, 1800),
    ]
    data = dataset(recordings, "mono", missing=("e",))
    rows = table(summary.describe(data))
    assert rows["Hours"] == ["1.50", "0.00"]
    assert rows["Unlabeled files"] == rows["Files with missing audio"] == ["1", "0"]
    assert rows["Active time with overlap"] == ["10%", "-"]
    assert rows["Most events at once"] == ["2", "0"]
    assert (rows["owl"], rows["bat"]) == (["3", "0", "0"], ["2", "0", "1"])
    assert checks.check(data, Channels()) == [
        "train: labels run past the end of 1 recording, by up to 0.5 s (in a).",
        "No training example of fox.",
    ]


def test_seld_figures_worked_by_hand():
    # Two owls share track 0 in frames 1 and 2, as in STARSS. The fox is in the last, partial frame.
    rows = [(0, 0), (1, 0), (1, 0), (2, 0), (2, 0), (5, 0), (6, 1), (9, 2)]
    frames = Frames.of([(frame, label, 0, 0, 0, np.nan) for frame, label in rows])
    data = dataset([Recording("a", {}, 0.95, frames), Recording("b", {}, 1, Frames.of())])
    figures = table(summary.describe(data))
    assert [figures[name][0] for name in data.classes] == ["3", "1", "1"]
    assert figures["Active time with overlap"][0] == "33%"
    [note] = checks.check(data, Channels())
    assert note.startswith("2 of 8 training labels")
    late = dataset([Recording("a", {}, 0.9, frames)])
    assert "past the end" in checks.check(late, Channels())[0]


def scene(path, *, relabel=lambda a, e: (a, e), mix=None, reverb=0.5, spread=(180, 45), seed=0):
    """Twelve noise bursts in a diffuse field, encoded by the AmbiX formulas."""
    rng = np.random.default_rng(seed)
    blocks, rows = [], []
    for i in range(12):
        azimuth, elevation = rng.uniform(-1, 1, 2) * spread
        a, e = np.radians([azimuth, elevation])
        gains = [1, np.sin(a) * np.cos(e), np.sin(e), np.cos(a) * np.cos(e)]
        diffuse = rng.standard_normal((RATE // 2, 4)) * np.sqrt([1, 1 / 3, 1 / 3, 1 / 3])
        blocks.append(rng.standard_normal((RATE // 2, 1)) * gains + reverb * diffuse)
        rows += [(5 * i + j, i % 3, 0, *relabel(azimuth, elevation), np.nan) for j in range(5)]
    audio = np.concatenate(blocks) * 0.03
    soundfile.write(path, mix(audio) if mix else audio, RATE)
    return Recording(path.name, {"foa": path}, 6, Frames.of(rows))


def check(*recordings, ambisonics=None):
    return checks.check(dataset(recordings, "foa"), Channels(ambisonics))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"relabel": lambda a, e: (-a, e)}, "clockwise"),
        ({"relabel": lambda a, e: (-a, e), "spread": (60, 0)}, "is counted clockwise"),
        ({"relabel": lambda a, e: (a, -e)}, "elevation is flipped"),
        ({"relabel": lambda a, e: (90 - a, e)}, "90 - azimuth"),
        ({"relabel": lambda a, e: (a - 90, e)}, "Add 90"),
        ({"relabel": lambda a, e: (a + 90, e)}, "Subtract 90"),
        ({"relabel": lambda a, e: (180 - a, e)}, "front and back"),
        ({"mix": lambda audio: audio[:, [0, 3, 1, 2]]}, "data.ambisonics=fuma"),
        ({"mix": lambda audio: audio[:, [0, 2, 1, 3]]}, "channels are swapped"),
    ],
)
def test_wrong_axes_are_named(tmp_path, settings, cause):
    with pytest.raises(UserError, match=cause):
        check(scene(tmp_path / "a.wav", **settings), ambisonics="ambix")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "settings",
    [
        {"reverb": 3},
        {"spread": (10, 0)},
        {"relabel": lambda a, e: (a + 12, e + 15)},
        {"mix": np.zeros_like},
    ],
)
def test_right_or_roughly_right_labels_pass(tmp_path, settings, seed):
    assert check(scene(tmp_path / "a.wav", seed=seed, **settings)) == []


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "settings",
    [
        {"mix": lambda audio: np.random.default_rng(0).normal(0, 0.1, audio.shape)},
    ],
)
def test_audio_with_no_directions_gets_at_most_a_note(tmp_path, settings, seed):
    assert len(check(scene(tmp_path / "a.wav", seed=seed, **settings), ambisonics="ambix")) <= 1


def test_copies_of_one_channel_are_refused_whatever_is_stated(tmp_path):
    copies = scene(tmp_path / "a.wav", mix=lambda audio: audio[:, [0, 0, 0, 0]])
    with pytest.raises(UserError, match="copies of one channel"):
        check(copies, ambisonics="ambix")


def test_fuma_passes_once_it_is_stated(tmp_path):
    fuma = scene(tmp_path / "a.wav", mix=lambda x: x[:, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1])
    assert check(fuma, ambisonics="fuma") == []
    with pytest.raises(UserError, match="FuMa"):
        check(fuma)


def test_a_small_extra_root_is_checked_by_itself(tmp_path):
    wrong = scene(tmp_path / "b.wav", relabel=lambda a, e: (-a, e))
    extra = Recording("extra1/b", wrong.audio, 6, wrong.frames, source="extra1/fold1")
    with pytest.raises(UserError, match=r"b.wav .*clockwise"):
        check(*[scene(tmp_path / "a.wav")] * 20, extra)


def test_a_real_room_passes_and_still_shows_a_clockwise_azimuth(shared_data, tmp_path):
    response, rate = soundfile.read(shared_data / "ambisonics/room_1_bf.wav")
    peak = np.abs(response[:, 0]).argmax()
    direct = response[max(peak - 20, 0) : peak + 20]
    x, y, z = direct[:, 0] @ direct[:, 1:]
    azimuth, elevation = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    right, clockwise = [], []
    for i, sound in enumerate(sorted(shared_data.glob("esc10/*/1-*-A.ogg"))[::6]):
        wet = scipy.signal.fftconvolve(soundfile.read(sound, rate)[0][:, None], response, axes=0)
        turned = (wet[:, 1] + 1j * wet[:, 2]) * np.exp(1j * np.radians(40 * i))
        wet[:, 1], wet[:, 2] = turned.real, turned.imag
        path = tmp_path / f"{i}.wav"
        soundfile.write(path, wet[:rate], rate, "FLOAT")
        for recordings, sign in ((right, 1), (clockwise, -1)):
            rows = [(j, i % 3, 0, sign * (azimuth + 40 * i), elevation, np.nan) for j in range(10)]
            recordings.append(Recording(path.name, {"foa": path}, 1, Frames.of(rows)))
    assert check(*right, ambisonics="fuma") == []
    with pytest.raises(UserError, match="clockwise"):
        check(*clockwise, ambisonics="fuma")
