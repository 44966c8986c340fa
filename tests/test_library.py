"""The functions on plain arrays, as a notebook uses them."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import librosa
import numpy as np
import pytest

import seldjax
from seldjax import augment, features, losses
from seldjax.geometry import to_cartesian
from tests.support import REPOSITORY, tiny

KEY = jax.random.key(0)
NOISE = np.random.default_rng(0).normal(0, 0.1, (12_000, 1)).astype(np.float32)


def plane_wave(azimuth, elevation):
    x, y, z = to_cartesian(azimuth, elevation)
    return np.float32(NOISE * [1, y, z, x])


def test_the_default_log_mel_is_librosas():
    settings = {"n_fft": 1024, "hop_length": 480, "win_length": 960, "n_mels": 64}
    power = librosa.feature.melspectrogram(y=NOISE[:, 0], sr=24_000, **settings)
    found = features.log_mel(NOISE[:, 0])
    np.testing.assert_allclose(found[..., 0], 10 * np.log10(power.T[:25]), atol=0.01)


def test_the_intensity_points_at_the_source_and_gcc_peaks_at_the_delay():
    intensity = features.intensity_vectors(plane_wave(60, -20)).mean(axis=(0, 1))
    np.testing.assert_allclose(
        intensity / np.linalg.norm(intensity), to_cartesian(60, -20), atol=1e-3
    )
    delayed = np.hstack([np.roll(NOISE, delay) for delay in (0, 3, 0, -2)])
    assert (features.gcc_phat(delayed).mean(axis=0).argmax(axis=0) - 32).tolist() == [
        3,
        0,
        -2,
        -3,
        -5,
        -2,
    ]


@pytest.mark.parametrize(
    "function", [features.log_mel, features.intensity_vectors, features.gcc_phat]
)
def test_features_work_under_jit_vmap_and_grad(function):
    batch = np.stack([plane_wave(0, 10), plane_wave(120, 30)])[:, :2400]
    batch[0, :1500] = 0  # digital silence has a gradient too
    both = jax.jit(jax.vmap(function))(batch)
    np.testing.assert_allclose(both[1], function(batch[1]), atol=1e-3)
    gradient = jax.jit(jax.grad(lambda x: (jax.vmap(function)(x) ** 2).sum()))(batch)
    assert np.isfinite(gradient).all()
    assert abs(gradient).max() > 0


def test_a_log_mel_grows_by_20_over_ln_10_decibels_for_each_unit_of_gain():
    slope = jax.grad(lambda gain: features.log_mel(NOISE * gain).mean())(1.0)
    assert slope == pytest.approx(20 / np.log(10), rel=1e-3)


@pytest.mark.parametrize(
    "audio", [np.zeros((4, 1000)), np.zeros((1000, 2)), np.zeros((2, 1000, 4))]
)
def test_audio_of_another_shape_is_refused_with_both_shapes(audio):
    with pytest.raises(seldjax.UserError, match=r"has shape \(.*\(samples, 4\)"):
        features.intensity_vectors(audio)


def test_swapped_features_point_at_the_swapped_labels():
    audio = plane_wave(30, 20)
    maps = jnp.dstack([features.log_mel(audio), features.intensity_vectors(audio)])
    labels = jnp.tile(to_cartesian(30, 20), (16, 1))
    swapped, moved = jax.jit(augment.swap_channels)(jnp.stack([maps] * 16), labels, jnp.arange(16))
    intensity = swapped[..., 4:].mean(axis=(1, 2))
    np.testing.assert_allclose(
        intensity / np.linalg.norm(intensity, axis=1)[:, None], moved, atol=1e-3
    )
    assert len(np.unique(np.round(moved, 3), axis=0)) == 16


@pytest.mark.parametrize(
    "function", [augment.spec_augment, augment.filter_augment, augment.shift_bins]
)
def test_augmentations_have_defaults_and_gradients(function):
    x = jax.random.normal(KEY, (4, 50, 64, 2))
    changed, gradient = jax.jit(
        lambda x: (function(KEY, x), jax.grad(lambda y: function(KEY, y).sum())(x))
    )(x)
    assert changed.shape == x.shape
    assert np.mean(changed != x) > 0.05
    assert 0.4 < gradient.mean() <= 1


def test_losses_work_under_vmap_and_grad():
    labels = jnp.zeros((2, 1, 1, 1, 1, 3)).at[..., 0].set(1)
    gradient = jax.vmap(jax.grad(losses.accdoa))(0 * labels, labels)
    np.testing.assert_allclose(gradient, -2 / 3 * labels)


@pytest.mark.parametrize("task", ["seld", "sed"])
def test_batches_are_standardised_repeatable_and_cover_the_held_out_recordings(task, datasets):
    config = tiny(task, datasets[task])
    train, test = seldjax.batches(config), seldjax.batches(config, "test")
    inputs = np.concatenate([batch["inputs"] for batch in train])
    assert (len(train), len(inputs), inputs.dtype) == (6, 24, np.float32)
    assert abs(inputs.mean()) < 0.5 < inputs.std() < 2
    np.testing.assert_array_equal(train[3]["inputs"], inputs[12:16])
    labels = np.concatenate([batch["labels"] for batch in test])
    assert len(test.classes) in labels.shape[2:]
    assert labels.any()
    recordings = np.concatenate([batch["recording"] for batch in test])
    assert set(recordings) == set(range({"seld": 3, "sed": 4}[task]))


@pytest.mark.slow
def test_calling_seldjax_changes_no_global_setting(datasets, tmp_path):
    program = f"""
import logging, os, sys
for name in [name for name in os.environ if name.startswith("JAX_") and "CACHE" in name]:
    del os.environ[name]
import jax
import seldjax
from tests.support import tiny
def settings():
    return dict(jax.config.values), sys.unraisablehook, list(logging.getLogger("absl").filters)
before = settings()
config = tiny("sed", {str(datasets["sed"])!r}, {{"train.steps": 1}})
seldjax.train(config, {str(tmp_path)!r}).evaluate()
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=REPOSITORY)
