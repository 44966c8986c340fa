import numpy as np
import pytest

from seldjax.errors import UserError
from seldjax.formats.audio import write_wav
from seldjax.synth import banks, sed

RATE = 16_000


def save_tone(path, hertz=440, seconds=0.5, silence=0.0, rate=RATE):
    tone = 0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)
    write_wav(path, np.pad(tone, round(silence * rate)), rate)


def pitch(audio):
    return round(np.abs(np.fft.rfft(audio)).argmax() * RATE / len(audio), -2)


def test_sounds_are_trimmed_and_resampled_and_silent_files_left_out(tmp_path):
    save_tone(tmp_path / "dog" / "a.wav", 1_000, seconds=0.6, silence=2, rate=44_100)
    save_tone(tmp_path / "dog" / "mute.wav", 0)
    sounds, (note,) = banks.load(tmp_path, RATE, ["train"])
    assert "mute.wav" in note
    audio = sounds["train"].sound(np.random.default_rng(0), 0).audio
    assert len(audio) / RATE == pytest.approx(0.6, abs=0.04)
    assert pitch(audio) == 1_000


def test_splits_share_no_file_unless_there_are_too_few(tmp_path):
    for hertz in range(100, 800, 100):
        save_tone(tmp_path / "many" / f"{hertz}.wav", hertz)
    save_tone(tmp_path / "one" / "a.wav")
    sounds, (note,) = banks.load(tmp_path, RATE, ["train", "val", "test"])
    assert "source files of one," in note
    rng = np.random.default_rng(0)
    heard = [{pitch(bank.sound(rng, 0).audio) for _ in range(40)} for bank in sounds.values()]
    assert heard == [{100, 200, 300, 400, 500}, {600}, {700}]


def test_desed_bank_gives_backgrounds_and_edge_events(tmp_path):
    root = tmp_path / "audio" / "train" / "soundbank"
    for folder in ("Blender_nOn", "Dog", "Dog_nOn", "Frying_nOn_nOff", "Water_nOff"):
        save_tone(root / "foreground" / folder / "a.wav")
    save_tone(root / "background" / "sins" / "a.wav", 3_000)
    bank = banks.load(tmp_path, RATE, ["train"])[0]["train"]
    assert bank.classes == ("Blender", "Dog", "Frying", "Water")
    settings = sed.SoundscapeSettings(seconds=3, sample_rate=RATE, snr_db=(-9, -9), gap_seconds=1)
    clips = [sed.make_soundscape(np.random.default_rng(i), bank, settings) for i in range(20)]
    assert {pitch(clip.audio) for clip in clips} == {3_000}
    events = [event for clip in clips for event in clip.events]
    assert {e[:2] for e in events if e.label == "Blender"} == {(0, 0.5)}
    assert {e[:2] for e in events if e.label == "Frying"} == {(0, 3)}
    assert {e.offset for e in events if e.label == "Water"} == {3}


def test_bad_banks_are_named(tmp_path):
    def refused(folder, message):
        with pytest.raises(UserError, match=message):
            banks.load(folder, RATE, ["train"])

    refused(tmp_path / "missing", "missing is not a folder")
    save_tone(tmp_path / "loose.wav")
    refused(tmp_path, "no class folders")
    save_tone(tmp_path / "mute" / "a.wav", 0)
    refused(tmp_path, "mute is silent")
    (tmp_path / "mute" / "b.wav").write_text("not audio")
    refused(tmp_path, r"b\.wav cannot be read")
