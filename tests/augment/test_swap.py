"""Channel swaps against physics: a plane wave, swapped as audio, is heard at the swapped label."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from seldjax.augment.swap import swaps_of
from seldjax.features.extract import compute
from seldjax.geometry import to_cartesian, to_polar
from seldjax.microphones import PRESETS, TETRAHEDRON, MicArray
from seldjax.ops.backend import Backend
from tests.support import paper_features

BOTH = paper_features("seld", "foa", "mic")
CAPSULES = 0.042 * to_cartesian([45, -45, 135, -135], [35, -35, -35, 35])
SOURCE = to_cartesian(20, 10)


def capsule_order(symmetry):
    swap = TETRAHEDRON.channel_swap(np.float64(symmetry))
    return None if swap is None else swap.argmax(axis=1)


def plane_wave(direction):
    signal = np.random.default_rng(0).standard_normal(4096)
    lead = CAPSULES @ direction / 343 * 24_000
    shifted = np.fft.rfft(signal) * np.exp(2j * np.pi * np.fft.rfftfreq(4096) * lead[:, None])
    return {"foa": signal[:, None] * np.r_[1, direction[[1, 2, 0]]], "mic": np.fft.irfft(shifted).T}


def swap_audio(audio, symmetry):
    x, y, z = symmetry @ audio["foa"][:, [3, 1, 2]].T
    order = capsule_order(symmetry)
    mic = None if order is None else audio["mic"][:, order]
    return {"foa": np.stack([audio["foa"][:, 0], y, z, x], axis=1), "mic": mic}


@pytest.mark.parametrize("which", range(8))
def test_swapped_audio_is_the_wave_from_the_swapped_label(which):
    swaps = swaps_of(BOTH)
    label = np.asarray(swaps.vectors(jnp.asarray(SOURCE[None]), jnp.array([which]))[0], float)
    swapped = swap_audio(plane_wave(SOURCE), swaps.directions[which])
    for name, expected in plane_wave(label).items():
        np.testing.assert_allclose(swapped[name], expected, atol=1e-4)


def test_the_two_rows_that_published_tables_exchange():
    heard = {
        tuple(capsule_order(s)): tuple(np.round(to_polar(s @ SOURCE)))
        for s in swaps_of(BOTH).directions
    }
    assert (heard[1, 3, 0, 2], heard[2, 0, 3, 1], len(heard)) == ((110, -10), (-70, -10), 8)


@pytest.mark.parametrize(
    ("layouts", "gather"), list(itertools.product([("foa",), ("mic",), ("foa", "mic")], [0, 1]))
)
def test_swapping_features_equals_extracting_swapped_audio(layouts, gather):
    spec, rng = paper_features("seld", *layouts), np.random.default_rng(1)
    swaps = swaps_of(spec)
    assert len(swaps) == (8 if "mic" in layouts else 16)
    audio = {name: rng.standard_normal((3000, 4)) * [1, 2, 3, 4] for name in ("foa", "mic")}

    def extract(audio):
        return compute({name: jnp.float32(audio[name]) for name in layouts}, spec)

    batch, which = jnp.stack([extract(audio)] * len(swaps)), jnp.arange(len(swaps))
    expected = np.stack([extract(swap_audio(audio, s))[:, :64] for s in swaps.directions])
    swapped = swaps.features(batch, which, Backend(swap_by_gather=gather))
    np.testing.assert_allclose(swapped, expected, atol=1e-4)
    stored = np.float64(batch[0])
    mean, square = swaps.average_moments(stored.mean(axis=0), (stored**2).mean(axis=0))
    np.testing.assert_allclose(mean, expected.mean(axis=(0, 1)), atol=1e-4)
    np.testing.assert_allclose(square, (expected**2).mean(axis=(0, 1)), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("array", [PRESETS["respeaker-6"], MicArray.of([[0, 0, 0], [0, 0.2, 0]])])
def test_an_arrays_swapped_phases_and_lags_are_those_of_swapped_audio(array):
    """Noise has random phases, where differences of SALSA-Lite's maps would wrap."""
    parts = ("log_mel", "spatial", "salsa_lite")
    spec = paper_features("seld", "mic", array=array, parts=parts, average=2)
    audio = np.random.default_rng(1).standard_normal((2600, len(array)), np.float32)
    swaps, extract = swaps_of(spec), jax.jit(lambda audio: compute({"mic": audio}, spec))
    orders = [array.channel_swap(s).argmax(axis=1) for s in array.symmetries]
    expected = np.stack([extract(audio[:, order])[:, :64] for order in orders])
    batch = jnp.stack([extract(audio)] * len(swaps))
    swapped = swaps.features(batch, jnp.arange(len(swaps)), Backend(swap_by_gather=True))
    np.testing.assert_allclose(swapped, expected, atol=1e-4)


def test_undoing_restores_the_direction_and_distance_never_moves():
    swaps, which = swaps_of(paper_features("seld", "foa")), jnp.arange(16)
    labels = jnp.tile(jnp.r_[SOURCE, 2.5], (16, 1))
    moved = swaps.vectors(labels, which)
    assert len(np.unique(moved, axis=0)) == 16
    assert (moved[:, 3] == 2.5).all()
    np.testing.assert_allclose(swaps.vectors(moved, which, undo=True), labels, atol=1e-6)


def test_features_without_the_extra_lag_are_refused():
    with pytest.raises(ValueError, match="needs the 65 bins"):
        swaps_of(BOTH).features(jnp.zeros((1, 5, 64, 17)), jnp.array([3]), Backend())
