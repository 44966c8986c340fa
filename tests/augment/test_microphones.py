"""Microphones and rooms imposed on features, against the features of audio that passed them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal

from seldjax import features
from seldjax.augment import microphones
from seldjax.features.spectral import band_hertz
from seldjax.geometry import to_cartesian
from seldjax.microphones import AMBIX, PRESETS
from seldjax.ops.backend import Backend
from tests.support import plane_wave

FOA, KEY = features.FeatureSpec(average=5), jax.random.key(0)
ARRAY = features.FeatureSpec(
    ("mic",), average=5, array=PRESETS["respeaker-usb"], parts=("log_mel", "spatial", "salsa_lite")
)
WAVE = plane_wave(AMBIX, to_cartesian(50, 20), 24_000)


@jax.jit
def maps(foa):
    return jnp.dstack([features.log_mel(foa, FOA), features.intensity_vectors(foa, FOA)])[None]


def test_a_matrix_on_features_is_that_matrix_on_a_plane_waves_channels():
    matrix = np.eye(4) + 0.3 * np.random.default_rng(0).standard_normal((4, 4, 2)) @ [1, 1j]
    heard = (scipy.signal.hilbert(WAVE, axis=0) @ matrix.T).real
    found = microphones.through_matrix(maps(WAVE), matrix[..., None, None, None], FOA, Backend())
    inner = np.s_[0, 1:-1, 2:-1]
    np.testing.assert_allclose(found[inner][..., :4], maps(heard)[inner][..., :4], atol=0.1)
    np.testing.assert_allclose(found[inner][..., 4:], maps(heard)[inner][..., 4:], atol=5e-4)


@pytest.mark.parametrize("spec", [FOA, ARRAY], ids=["foa", "array"])
def test_errors_grow_from_none_and_last_through_a_row(spec):
    rng = np.random.default_rng(0)
    x = np.where(spec.maps_of("mel"), 10, 0.01) * rng.standard_normal((64, 1, 64, spec.maps))
    x = jnp.float32(x.repeat(3, axis=1))
    change = jax.jit(lambda s: microphones.imperfect_microphones(KEY, x, spec, Backend(), size=s))
    np.testing.assert_allclose(change(0.0), x, atol=1e-3)
    errors = np.asarray(change(1.0) - x)
    np.testing.assert_allclose(errors[:, 0], errors[:, 2], atol=1e-4)
    assert 0.4 < np.median(abs(errors[::2, ..., spec.maps_of("mel")])) < 4
    assert errors[..., spec.maps_of("intensity", "phase")].std() > 1e-3


def test_a_tail_is_diffuse_and_dies_away_at_a_rooms_rate():
    burst = maps(WAVE * np.where(np.arange(24_000) // 2400 == 1, 1, 1e-4)[:, None])
    x = np.asarray(microphones.reverberate(KEY, burst.repeat(64, 0), FOA, Backend(), chance=1.0))
    np.testing.assert_allclose(x[:, 3, :, 1:4] - x[:, 3, :, :1], -4.77, atol=0.3)
    assert abs(x[:, 3, :, 4:]).max() < 0.05 * abs(burst[0, 1, :, 4:]).max()
    seconds = 6 / (x[:, 3, 20, 0] - x[:, 4, 20, 0])
    assert 0.39 < seconds.min() < 0.5 < 3 < seconds.max() < 4.1


def test_lost_treble_is_as_in_a_recording_at_a_lower_rate():
    x = np.asarray(microphones.lose_treble(KEY, maps(WAVE).repeat(200, 0), FOA, chance=0.5))
    is_lost = (x[:, 0] == FOA.silence()).all(axis=-1)
    assert is_lost[:, -1].mean() == pytest.approx(0.5, abs=0.1)
    assert 6000 < band_hertz(FOA)[is_lost.any(axis=0)].min() < 6500
    assert (np.diff(is_lost.astype(int)) >= 0).all()
