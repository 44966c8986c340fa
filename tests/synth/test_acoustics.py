import numpy as np
import pytest
import scipy.signal
from scipy.special import eval_legendre, spherical_jn, spherical_yn

from seldjax.microphones import AMBIX, STEREO, TETRAHEDRON, MicArray
from seldjax.synth import acoustics
from seldjax.synth.acoustics import Decay
from seldjax.synth.shoebox import Shoebox

RATE = 24_000
CAPSULES = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) * [24.328, 24.328, 24.09]


def impulse_response(direction, microphone, at=190):
    impulse = np.zeros(4 * acoustics.BLOCK, np.float32)
    impulse[at] = 1
    heard = acoustics.plane_wave(impulse, np.tile(direction, (4, 1)), microphone)
    return np.roll(heard, -at, axis=1)


def test_source_on_the_left_is_in_y_and_reaches_capsules_0_and_2_first():
    np.testing.assert_allclose(impulse_response([0, 1, 0], AMBIX)[:, 0], [1, 1, 0, 0])
    arrival = np.roll(impulse_response([0, 1, 0], TETRAHEDRON), 20, axis=1).argmax(axis=1)
    assert arrival[0] == arrival[2] < 20 < arrival[1] == arrival[3]


def test_capsules_follow_the_long_wave_limit_of_a_rigid_sphere():
    # Rayleigh: the sphere leaves the level alone and makes the free-field delay 1.5 times as long.
    direction = np.array([2, -3, 6]) / 7
    spectrum = np.fft.rfft(impulse_response(direction, TETRAHEDRON))[:, 4]
    lead = np.angle(spectrum) / (2 * np.pi * 125)
    np.testing.assert_allclose(lead, 1.5 * CAPSULES @ direction / 343e3, atol=2e-6)
    np.testing.assert_allclose(np.abs(spectrum), 1, atol=0.01)


def test_short_waves_double_in_pressure_facing_the_source():
    assert abs(acoustics.rigid_sphere(np.ones(1), np.array([12_000]), 0.042)) == pytest.approx(
        2, abs=0.1
    )


def pressure_on_sphere(cosines, hertz):
    """A plane wave plus the outgoing wave that cancels its radial velocity on the surface."""
    u, n = 2 * np.pi * hertz * 0.042 / 343, np.arange(25)[:, None]
    hankel, slope = (spherical_jn(n, u, d) - 1j * spherical_yn(n, u, d) for d in (False, True))
    scattered = -(2 * n + 1) * 1j**n * spherical_jn(n, u, True) / slope * hankel
    return np.exp(1j * np.outer(cosines, u)) + eval_legendre(n, cosines).T @ scattered


def test_capsules_hear_the_incident_and_scattered_waves_up_to_9_khz():
    direction = np.array([-6, 2, 3]) / 7
    cosines, hertz = CAPSULES @ direction / 42, np.arange(1, 289) * 31.25
    exact = pressure_on_sphere(cosines, hertz)
    np.testing.assert_allclose(acoustics.rigid_sphere(cosines, hertz, 0.042), exact, atol=1e-6)
    spectrum = np.fft.rfft(impulse_response(direction, TETRAHEDRON))[:, 1:289]
    np.testing.assert_allclose(spectrum, exact, atol=0.02)


def test_ambience_is_diffuse():
    foa = acoustics.ambience(np.random.default_rng(0), 12 * RATE, AMBIX)
    assert foa.shape == (4, 12 * RATE)
    np.testing.assert_allclose(np.cov(foa), np.diag([1, 1 / 3, 1 / 3, 1 / 3]), atol=0.04)
    mic = acoustics.ambience(np.random.default_rng(0), 4 * RATE, TETRAHEDRON)
    hertz, coherence = scipy.signal.coherence(mic[0], mic[3], RATE)
    assert coherence[1] > 0.95
    assert coherence[hertz > 3_000].mean() < 0.05


def test_reverberation_decays_at_the_stated_rate():
    impulse = np.zeros(5 * RATE, np.float32)
    impulse[34_000] = 1  # its tail crosses from one block into the next
    tail = acoustics.reverberation(np.random.default_rng(0), impulse, Decay(0.5), AMBIX)[0]
    assert np.abs(tail[:34_000]).max() < 1e-6
    left = 10 * np.log10(np.cumsum(tail[::-1].astype(float) ** 2)[::-1][[35_000, 41_000]])
    assert left[0] - left[1] == pytest.approx(30, abs=1)


def test_treble_dies_away_sooner():
    impulse = np.r_[1, np.zeros(RATE)].astype(np.float32)
    tail = acoustics.reverberation(np.random.default_rng(0), impulse, Decay(0.8, 0.5), AMBIX)
    hertz, times, power = scipy.signal.spectrogram(tail, RATE, "hann")
    for band, seconds in [(hertz < 1000, 0.8), (hertz > 8000, 0.4)]:
        level = 10 * np.log10(power[:, band].mean(axis=(0, 1))[2:28])
        assert -60 / np.polyfit(times[2:28], level, 1)[0] == pytest.approx(seconds, rel=0.1)


@pytest.mark.parametrize("size", [0.05, 0.6])
def test_an_open_array_hears_each_microphones_own_delay(size):
    rng, direction = np.random.default_rng(0), np.array([2, -3, 6]) / 7
    array = MicArray.of(rng.uniform(0, size, (5, 3)))
    spectrum = np.fft.rfft(impulse_response(direction, array))[:, 1:289]
    seconds = (array.positions - np.mean(array.positions, axis=0)) @ direction / 343
    expected = np.exp(2j * np.pi * np.outer(seconds, np.arange(1, 289) * 31.25))
    np.testing.assert_allclose(spectrum, expected, atol=0.3 * size + 0.01)  # angles are tabled


def test_noise_between_open_microphones_has_the_coherence_of_a_diffuse_field():
    pair = MicArray.of([[0, 0, 0], [0.1, 0, 0]])
    noise = acoustics.ambience(np.random.default_rng(0), 10 * RATE, pair)
    hertz, coherence = scipy.signal.coherence(*noise, RATE, nperseg=512)
    np.testing.assert_allclose(coherence[3:], np.sinc(2 * hertz[3:] * 0.1 / 343) ** 2, atol=0.08)


def test_the_stereo_pair_is_w_plus_and_minus_y():
    np.testing.assert_allclose(impulse_response([0.8, 0.6, 0], STEREO)[:, 0], [1.6, 0.4], 1e-6)


def test_the_floor_reflects_from_below_after_the_longer_way():
    box = Shoebox(np.array([30.0, 30, 30]), np.array([15.0, 15, 2]))
    (response,) = box.reflections(np.array([[3.0, 0, 0]]), 1, Decay(5.0), AMBIX)
    first = np.flatnonzero(abs(response[0]) > 1e-3)[0]
    assert first == round((5 - 3) / 343 * RATE)  # the image is 3 m ahead and 4 m down
    np.testing.assert_allclose(
        response[:, first] / response[0, first], [1, 0, -0.8, 0.6], atol=1e-4
    )
    assert 0.35 < response[0, first] < 3 / 5
