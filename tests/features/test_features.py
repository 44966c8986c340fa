import dataclasses

import chex
import jax
import librosa
import numpy as np
import pytest

from benchmarks import with_librosa
from seldjax.commands.features import compute_features
from seldjax.features import extract
from seldjax.features.scaler import Scaler
from seldjax.features.spectral import apply_floor
from seldjax.formats.audio import Samples
from seldjax.geometry import to_cartesian
from seldjax.threads import in_threads
from tests.support import paper_features

BOTH = paper_features("seld", "foa", "mic")


def features(spec, **audio):
    sources = {name: Samples(x, spec.sample_rate) for name, x in audio.items()}
    return compute_features(sources, spec, "ambix")


def noise(samples, channels=4, seed=0):
    return np.int16(3000 * np.random.default_rng(seed).standard_normal((samples, channels)))


def assert_close(ours, theirs, spec):
    is_mel = spec.maps_of("mel")
    np.testing.assert_allclose(ours[..., is_mel], theirs[..., is_mel], atol=0.01)
    np.testing.assert_allclose(ours[..., ~is_mel], theirs[..., ~is_mel], atol=1e-4)


def test_the_17_maps_are_the_official_extractors(shared_data):
    folder = shared_data / "golden-features"
    ours = compute_features({name: folder / f"{name}.wav" for name in BOTH.layouts}, BOTH)
    assert ours.dtype == np.float32
    assert_close(ours, np.load(folder / "official-2021.npy"), BOTH)


@pytest.mark.parametrize("samples", [1200, 47_999, 48_000, 49_024, 150_001])
def test_seld_features_of_any_length_match_librosa(samples):
    audio = {"foa": noise(samples), "mic": noise(samples, seed=1)}
    ours = features(BOTH, **audio)
    assert ours.shape == (samples // 480, 64, 17)
    assert_close(ours, with_librosa.seld_features(audio, BOTH), BOTH)


@pytest.mark.parametrize(("samples", "frames"), [(220_500, 864), (2_500, 9)])
def test_sed_features_match_librosa(samples, frames):
    audio = noise(samples, 1) / 32768
    spectrum = librosa.stft(
        audio[:, 0], n_fft=2048, hop_length=255, window=np.hamming(2048), pad_mode="reflect"
    )
    mel = librosa.feature.melspectrogram(S=abs(spectrum), sr=22_050, n_mels=128, norm=None)
    ours = features(paper_features("sed", "mono"), mono=audio)
    assert ours.shape == (frames, 128, 1)
    np.testing.assert_allclose(ours[..., 0], librosa.amplitude_to_db(mel).T[:frames], atol=0.01)


def test_each_format_alone_gives_its_own_maps():
    foa, mic = noise(9600), noise(9600, seed=1)
    both = features(BOTH, foa=foa, mic=mic)
    alone = [features(paper_features("seld", n), **{n: x}) for n, x in [("foa", foa), ("mic", mic)]]
    assert [x.shape[2] for x in alone] == [7, 10]
    assert_close(np.concatenate(alone, axis=2), both, BOTH)


def test_intensity_points_at_the_source_and_gcc_peaks_at_the_delay():
    signal, direction = noise(9603, 1)[:, 0] / 32768, to_cartesian(60, -20)
    foa = signal[3:, None] * np.r_[1, direction[[1, 2, 0]]]
    mic = np.stack([signal[3:], signal[:-3], signal[3:], signal[3:]], axis=1)
    maps = features(BOTH, foa=foa, mic=mic)
    intensity = maps[..., 4:7].sum(axis=(0, 1))
    np.testing.assert_allclose(intensity / np.linalg.norm(intensity), direction, atol=1e-4)
    assert maps[10, :, 11:].argmax(axis=0).tolist() == [35, 32, 32, 29, 29, 32]


def test_padding_is_what_digital_silence_gives():
    zeros = np.zeros((4800, 4), np.int16)
    found = features(BOTH, foa=zeros, mic=zeros)
    np.testing.assert_allclose(found, np.tile(BOTH.silence()[:64], (10, 1, 1)), atol=1e-5)


def test_averaged_frames_hold_the_mean_power():
    fine, coarse = (
        features(paper_features("seld", "foa", average=n), foa=noise(72_000)) for n in (1, 5)
    )
    fine = fine.reshape(30, 5, 64, 7)
    expected = 10 * np.log10(np.mean(10 ** (fine[..., :4] / 10), axis=1))
    np.testing.assert_allclose(coarse[..., :4], expected, atol=1e-3)
    np.testing.assert_allclose(coarse[..., 4:], fine[..., 4:].mean(axis=1), atol=1e-6)


def test_a_new_length_compiles_nothing(monkeypatch):
    chex.clear_trace_counter()
    monkeypatch.setattr(extract, "compute", chex.assert_max_traces(extract.compute, n=1))
    spec = dataclasses.replace(BOTH, layouts=("foa",), mels=24)  # compiled by no other test
    lengths = [len(features(spec, foa=noise(n))) for n in (500, 24_000, 77_777, 200_000)]
    assert lengths == [1, 50, 162, 416]


def test_many_threads_extract_at_once():
    audio = {"foa": noise(100_000), "mic": noise(100_000, seed=1)}
    first, *others = in_threads(lambda _: features(BOTH, **audio), range(32), threads=8)
    assert all(np.array_equal(first, other) for other in others)


def test_the_floor_is_per_window_and_per_log_mel():
    spec = paper_features("seld", "foa")
    x = np.full((2, 3, 64, 7), -100, np.float32)
    x[0, 0, 0, 1], x[..., 4] = 10, np.linspace(-90, 90, 64)
    floored = apply_floor(x, spec)
    assert floored[:, 2, 5, :3].tolist() == [[-100, -70, -100], [-100, -100, -100]]
    np.testing.assert_array_equal(floored[..., 4], x[..., 4])


def test_accelerators_keep_full_precision():
    audio = dict.fromkeys(BOTH.layouts, np.zeros((4000, 4), np.float32))
    traced = jax.jit(lambda x: extract.compute(x, BOTH)).trace(audio)
    for platform in ("tpu", "cuda"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        products = [line for line in text.splitlines() if "dot_general" in line]
        assert products
        assert all("HIGHEST" in line for line in products)
        assert "bf16" not in text


def test_a_constant_bin_is_only_centred():
    scaler = Scaler.of(np.array([3.0, -100.0]), np.array([13.0, 10_000.0]))
    np.testing.assert_allclose(scaler(np.array([7.0, -99.0])), [2, 1])
