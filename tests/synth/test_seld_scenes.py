import os

import numpy as np
import pytest
import soundfile

from seldjax.errors import UserError
from seldjax.formats import audio
from seldjax.microphones import AMBIX, TETRAHEDRON
from seldjax.synth import seld
from seldjax.synth.banks import ProceduralBank, Sound
from seldjax.synth.scenes import make_scene

BOTH = {"foa": AMBIX, "mic": TETRAHEDRON}
TINY = seld.SceneSettings(5, 1, 1, seconds=1)
CLEAN = {"polyphony": 1, "gap_seconds": 0.2, "snr_db": (60, 60), "reverb_seconds": (0, 0)}


class Noise:
    classes, sample_rate = ("noise",), 24_000

    def sound(self, rng, label):
        return Sound(rng.standard_normal(24_000, np.float32))


def contents(root):
    return {p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*.*")}


def unit(azimuth, elevation):
    a, e = np.radians([azimuth, elevation])
    return np.stack([np.cos(a) * np.cos(e), np.sin(a) * np.cos(e), np.sin(e)], axis=-1)


def test_layout_is_that_of_tau_nigens_2021(tmp_path):
    calls = []
    seld.write_dataset(tmp_path, TINY, bank=None, seed=0, progress=lambda *a: calls.append(a))
    names = [f"dev-train/fold{fold}_room1_mix001" for fold in (1, 2, 3, 4)]
    names += ["dev-train/fold1_room1_mix002", "dev-val/fold5_room1_mix001"]
    names += ["dev-test/fold6_room1_mix001"]
    patterns = ("foa_dev/{}.wav", "mic_dev/{}.wav", "metadata_dev/{}.csv")
    found = contents(tmp_path)
    assert set(found) == {"classes.txt"} | {p.format(n) for p in patterns for n in names}
    assert len(set(found.values())) == len(found)
    assert found["classes.txt"].split() == b"alarm bird engine hiss rattle siren".split()
    assert audio.info(tmp_path / f"mic_dev/{names[0]}.wav") == (24_000, 4, 24_000)
    assert calls == [(done, 7) for done in range(1, 8)]


def test_files_depend_on_the_seed_and_not_on_the_threads(tmp_path, monkeypatch):
    for name, cores, seed in [("a", 1, 0), ("b", 4, 0), ("c", 4, 1)]:
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        seld.write_dataset(tmp_path / name, TINY, bank=None, seed=seed)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")


def test_moving_sources_are_heard_when_and_where_their_labels_say(tmp_path):
    settings = seld.SceneSettings(0, 0, 1, seconds=15, moving_share=1, distance=True, **CLEAN)
    seld.write_dataset(tmp_path, settings, bank=None, seed=0)
    rows = np.loadtxt(next(tmp_path.rglob("*.csv")), int, delimiter=",")
    foa = soundfile.read(next(tmp_path.glob("foa_dev/*/*")))[0].reshape(150, 2400, 4)
    w, y, z, x = foa[rows[:, 0]].transpose(2, 0, 1)
    heard = np.stack([(w * v).sum(axis=1) / (w * w).sum(axis=1) for v in (x, y, z)], axis=-1)
    np.testing.assert_allclose(heard, unit(rows[:, 3], rows[:, 4]), atol=0.05)
    assert len(set(rows[:, 3])) > 50
    assert 100 <= rows[:, 5].min() < rows[:, 5].max() <= 500
    loud_share = (np.abs(foa[..., 0]) > 5e-4).mean(axis=1)
    assert np.delete(loud_share, rows[:, 0]).max() <= 0.5


def test_capsules_lead_as_their_labels_say():
    settings = seld.SceneSettings(seconds=10, format="mic", moving_share=0, **CLEAN)
    scene = make_scene(np.random.default_rng(0), Noise(), settings, BOTH)
    mic, frames = scene.audio["mic"], scene.frames
    spectra = np.fft.rfft(
        mic.reshape(100, 2400, 4)[frames.frame] * np.hanning(2400)[:, None], axis=1
    )
    phases = np.angle((spectra * spectra[..., :1].conj())[:, 20:60].sum(axis=1))
    capsules = unit([45, -45, 135, -135], [35, -35, -35, 35])
    heard = phases @ np.linalg.pinv(capsules - capsules[0]).T
    heard /= np.linalg.norm(heard, axis=1, keepdims=True)
    cosines = (heard * unit(frames.azimuth, frames.elevation)).sum(axis=1)
    assert cosines.min() > np.cos(np.radians(5))


def test_distance_is_heard_in_level_and_in_direct_to_reverberant_ratio():
    fields = CLEAN | {"reverb_seconds": (0.3, 0.3), "moving_share": 0, "distance": True}
    settings = seld.SceneSettings(seconds=30, format="foa", **fields)
    scene = make_scene(np.random.default_rng(0), Noise(), settings, BOTH)
    foa, frames = scene.audio["foa"].reshape(300, 2400, 4), scene.frames
    direct, diffuse = [], []
    for metres in (distances := np.unique(frames.distance)):
        rows = frames[frames.distance == metres]
        _, across, _, along = np.linalg.eigvalsh(np.cov(foa[rows.frame].reshape(-1, 4).T))
        x, y, z = unit(rows.azimuth[0], rows.elevation[0])
        direct.append(np.mean(foa[rows.frame, :, 0] * (foa[rows.frame, :, 1:] @ [y, z, x])))
        diffuse.append(across / along)
    assert np.polyfit(np.log(distances), np.log(direct), 1)[0] == pytest.approx(-2, abs=0.25)
    assert np.corrcoef(distances, diffuse)[0, 1] > 0.9


def test_snr_is_that_of_the_direct_sound_over_the_noise():
    settings = seld.SceneSettings(seconds=20, format="foa", **CLEAN | {"snr_db": (15, 15)})
    scene = make_scene(np.random.default_rng(0), Noise(), settings, BOTH)
    power = np.square(scene.audio["foa"][:, 0]).reshape(200, -1).mean(axis=1)
    ratio = np.median(power[scene.frames.frame]) / np.median(np.delete(power, scene.frames.frame))
    assert 10 * np.log10(ratio - 1) == pytest.approx(15, abs=0.7)


def test_scenes_pass_as_ambix_and_never_clip():
    bank, ratios = ProceduralBank(24_000), []
    for seed, snr in enumerate([(6, 30)] * 10 + [(-20, -20)]):
        settings = seld.SceneSettings(seconds=4, format="foa", snr_db=snr)
        foa = make_scene(np.random.default_rng(seed), bank, settings, BOTH).audio["foa"]
        audio.read(audio.Samples(foa, 24_000), sample_rate=24_000, layout="foa")
        assert np.abs(foa).max() < 1
        ratios.append(np.square(foa[:, 1:]).sum() / np.square(foa[:, 0]).sum())
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)  # as SN3D has it; N3D gives 3, and FuMa 2


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for output in (tmp_path, tmp_path / "notes.txt", tmp_path / "notes.txt" / "below"):
        with pytest.raises(UserError, match="--output"):
            seld.write_dataset(output, TINY, bank=None, seed=0)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("notes.txt", "mine")]


@pytest.mark.parametrize("name", ["new", "."])
def test_an_interrupted_run_leaves_nothing(tmp_path, name):
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        seld.write_dataset(tmp_path / name, TINY, bank=None, seed=0, progress=interrupt)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("train_scenes", -1),
        ("val_scenes", 1.5),
        ("seconds", float("nan")),
        ("format", "stereo"),
        ("polyphony", 0),
        ("moving_share", 50),
        ("snr_db", (30, 6)),
        ("reverb_seconds", 0.3),
        ("distance", "yes"),
        ("distance_metres", (0, 5)),
    ],
)
def test_bad_settings_are_named(field, value):
    with pytest.raises(UserError, match=rf"synth\.{field} is"):
        seld.SceneSettings(**{field: value})


def test_interferers_sound_but_have_no_labels(tmp_path):
    for name, interferers in [("all", ()), ("some", ("alarm", "hiss"))]:
        settings = seld.SceneSettings(1, 0, 0, 20, "foa", reflections=0, interferers=interferers)
        seld.write_dataset(tmp_path / name, settings, bank=None, seed=0)
    every, some = contents(tmp_path / "all"), contents(tmp_path / "some")
    wav, csv = (f"{kind}/dev-train/fold1_room1_mix001" for kind in ("foa_dev", "metadata_dev"))
    assert every[f"{wav}.wav"] == some[f"{wav}.wav"]

    def named(files):
        rows = [row.split(b",") for row in files[f"{csv}.csv"].split()]
        return [(files["classes.txt"].split()[int(row[1])], row[0], row[3]) for row in rows]

    assert named(some) == [row for row in named(every) if row[0] not in (b"alarm", b"hiss")]
    assert 0 < len(named(some)) < len(named(every))
