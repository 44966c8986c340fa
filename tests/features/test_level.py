import jax.numpy as jnp
import numpy as np
import pytest

from seldjax.commands.features import compute_features
from seldjax.features.level import normalise_level
from seldjax.formats.audio import Samples
from seldjax.geometry import to_cartesian
from tests.support import paper_features

MONO = paper_features("sed", "mono")
NOISE = np.random.default_rng(0).normal(0, 0.05, (22_050, 1))


def features(audio, spec=MONO):
    return compute_features({spec.layouts[0]: Samples(audio, 22_050)}, spec, "ambix")


def test_the_level_is_the_median_frames_and_leaves_out_digital_silence():
    x = np.float32([-100, -100, -100, -30, -20, 5])[None, :, None, None] * np.ones(
        (1, 1, 128, 1), "f"
    )
    for array in (x, jnp.asarray(x)):
        assert normalise_level(array, MONO)[0, :, 0, 0].tolist() == [-55, -55, -55, -10, 0, 25]
    assert not normalise_level(np.full_like(x, -100), MONO).any()


@pytest.mark.parametrize("decibels", [-30, 20])
@pytest.mark.parametrize("spec", [MONO, paper_features("seld", "foa")], ids=["sed", "seld"])
def test_gain_changes_nothing(spec, decibels):
    audio = np.r_[NOISE, NOISE, 0 * NOISE[:5000], 4 * NOISE]
    audio = audio if spec is MONO else audio * [1, 0.6, 0.1, 0.8]
    plain, louder = (
        normalise_level(features(audio * gain, spec)[None], spec)
        for gain in (1, 10 ** (decibels / 20))
    )
    assert np.quantile(abs(plain - louder), 0.99) < 0.1  # decibels


def test_an_inverted_channel_cancels_nothing():
    for gains in ([1, 1], [1, -1], [1.5, -0.5]):
        np.testing.assert_allclose(features(NOISE * gains), features(NOISE), atol=0.01)


@pytest.mark.parametrize("azimuth", [0, -90, 180, 37])
def test_ambisonics_is_as_loud_from_any_direction(azimuth):
    gains = np.r_[1, to_cartesian(azimuth, 0)[[1, 2, 0]]]
    np.testing.assert_allclose(features(NOISE * gains), features(NOISE) - 3.01, atol=0.01)
