"""Scenes encoded by each convention's own formula, and judged together."""

import numpy as np
import pytest

from seldjax.errors import UserError
from seldjax.formats import audio
from seldjax.formats.audio import Samples
from seldjax.formats.channels import check_channels
from seldjax.geometry import to_cartesian
from seldjax.microphones import TETRAHEDRON

RATE = 24_000
HERTZ = np.fft.rfftfreq(RATE // 4, 1 / RATE)[:, None]
CARDIOIDS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 3**0.5
GAINS = {
    "ambix": lambda x, y, z: np.array([1, y, z, x]),
    "fuma": lambda x, y, z: np.array([0.5**0.5, x, y, z]),
    "n3d": lambda x, y, z: np.array([1, *(3**0.5 * np.array([y, z, x]))]),
    "a-format": lambda *u: 0.5 + 0.5 * CARDIOIDS @ u,
    "mic": lambda *u: np.exp(2j * np.pi * HERTZ * (TETRAHEDRON.offsets @ u) / 343),
    # Dipoles with half of W's power at 0 Hz, and five times it from 8 kHz.
    "real": lambda x, y, z: (
        [1, y, z, x] * (0.5 * 10 ** np.minimum(HERTZ / 8000, 1)) ** [0, 0.5, 0.5, 0.5]
    ),
}


def scene(kind, seed):
    """Four noise bursts from random directions, in the microphone's own noise."""
    rng, bursts = np.random.default_rng(seed), []
    for _ in range(4):
        gains = GAINS[kind](*to_cartesian(rng.uniform(-180, 180), rng.uniform(-40, 40)))
        bursts.append(
            np.fft.irfft(np.fft.rfft(rng.normal(0, 0.1, RATE // 4))[:, None] * gains, axis=0)
        )
    return Samples(np.concatenate(bursts) + rng.normal(0, 0.003, (RATE, 4)), RATE)


@pytest.mark.parametrize(
    ("kind", "cause", "others"),
    [
        ("fuma", "FuMa", "N3D"),
        ("n3d", "N3D", "FuMa"),
        ("a-format", "A-format", "FuMa"),
        ("mic", "spaced array", "--ambisonics"),
    ],
)
def test_other_audio_is_refused_with_the_causes_that_fit(kind, cause, others):
    with pytest.raises(UserError, match=cause) as caught:
        check_channels([scene(kind, seed) for seed in range(12)], "foa")
    assert others not in str(caught.value)


@pytest.mark.parametrize("kind", ["fuma", "n3d", "a-format"])
def test_a_stated_convention_gives_the_ambix_scene(kind):
    found = audio.read(scene(kind, 0), sample_rate=RATE, layout="foa", ambisonics=kind)
    np.testing.assert_allclose(found, scene("ambix", 0).values, atol=0.03)


@pytest.mark.parametrize("kind", ["ambix", "real"])
def test_ideal_and_real_microphones_pass(kind):
    check_channels([scene(kind, seed) for seed in range(40)], "foa")


@pytest.mark.parametrize("kind", ["fuma", "n3d"])
def test_one_file_does_not_tell_fuma_from_n3d(kind):
    with pytest.raises(UserError, match=r"FuMa \(fuma\) or N3D"):
        check_channels([scene(kind, 0)], "foa")


def test_one_odd_file_among_many_is_found():
    with pytest.raises(UserError, match=r"FuMa.*files of one kind"):
        check_channels([*(scene("ambix", seed) for seed in range(11)), scene("fuma", 0)], "foa")


def test_no_convention_makes_capsules_ambisonics_nor_the_reverse():
    with pytest.raises(UserError, match="spaced array"):
        check_channels([scene("mic", 0)], "foa", "fuma")
    check_channels([scene("mic", seed) for seed in range(12)], "mic")
    with pytest.raises(UserError, match=r"data\.format=foa"):
        check_channels([scene("ambix", seed) for seed in range(12)], "mic")
