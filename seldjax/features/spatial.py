"""The maps that tell direction. Each takes a spectrum of (channels, STFT frames, FFT bins)."""

import chex
import jax
import jax.numpy as jnp
import numpy as np

from seldjax.features.spec import FeatureSpec
from seldjax.features.spectral import average_frames, exact_matmul, in_bands, mel_bank, power_of
from seldjax.geometry import SPEED_OF_SOUND

_LOWEST_PHASE_HZ = 50


def intensity_vectors(spectrum: jax.Array, spec: FeatureSpec) -> jax.Array:
    """Returns FOA's intensity along x, y and z as DCASE 2021 defines it, as (3, frames, mels)."""
    chex.assert_shape(spectrum, (4, None, spec.fft_size // 2 + 1))
    w, y, z, x = spectrum
    share = 1 / (1e-8 + sum(map(power_of, spectrum)) / 2)
    intensity = jnp.stack([(w.real * d.real + w.imag * d.imag) * share for d in (x, y, z)])
    return in_bands(average_frames(intensity, spec.average), mel_bank(spec))


def gcc_phat(spectrum: jax.Array, spec: FeatureSpec) -> jax.Array:
    """Returns an array's correlations, as (pairs, frames, lags from -mels/2 to mels/2 steps)."""
    chex.assert_shape(spectrum, (len(spec.array), None, spec.fft_size // 2 + 1))
    power, pairs = power_of(spectrum), spec.array.pairs
    gain = jnp.where(power > 0, jax.lax.rsqrt(jnp.where(power > 0, power, 1)), 0)
    x, y = spectrum.real * gain, spectrum.imag * gain
    # A bin with no energy counts as phase 0, so silence correlates at lag 0.
    reals = [jnp.where(gain[m] * gain[n] > 0, x[m] * x[n] + y[m] * y[n], 1) for m, n in pairs]
    imaginaries = [x[m] * y[n] - y[m] * x[n] for m, n in pairs]
    real, imaginary = (
        average_frames(jnp.stack(part), spec.average) for part in (reals, imaginaries)
    )
    # Lag 0 is a plain sum, and without it the products' width suits the vector units.
    transform = spec.lag_transform().astype(np.complex64)
    middle = (real * transform.real[:, 0]).sum(axis=-1, keepdims=True)
    even = exact_matmul(real, transform.real[:, 1:])
    odd = exact_matmul(imaginary, transform.imag[:, 1:])
    return jnp.concatenate([(even + odd)[..., ::-1], middle, even - odd], axis=-1)


def _phase_bank(spec: FeatureSpec) -> np.ndarray:
    """From the phase in each FFT bin that cannot wrap, to each mel band's mean in metres."""
    hertz = np.fft.rfftfreq(spec.fft_size, 1 / spec.sample_rate)[:, None]
    hertz = hertz[hertz[:, 0] < SPEED_OF_SOUND / (2 * spec.array.aperture)]
    bank = mel_bank(spec)[: len(hertz)] * (hertz >= _LOWEST_PHASE_HZ)
    radians_per_metre = (2 * np.pi * hertz / SPEED_OF_SOUND * bank).sum(axis=0)
    return (bank / np.maximum(radians_per_metre, 1e-20)).astype(np.float32)


def salsa_lite(spectrum: jax.Array, spec: FeatureSpec) -> jax.Array:
    """Returns how many metres sooner than the array's centre each channel hears each mel band.

    The result is (channels, frames, mels), and 0 in the bands where a phase could wrap. This is
    SALSA-Lite (Nguyen et al. 2022), whose maps are these less the first. Phases are taken against
    the sum of the channels rather than against the first, so that a channel swap stays exact after
    they are averaged over bands and frames.
    """
    chex.assert_shape(spectrum, (len(spec.array), None, spec.fft_size // 2 + 1))
    bank = _phase_bank(spec)
    low = spectrum[..., : len(bank)]
    relative = low * low.sum(axis=0).conj()
    is_heard = power_of(relative) > 0  # or the angle has no gradient
    phases = average_frames(jnp.angle(jnp.where(is_heard, relative, 1)), spec.average)
    return in_bands(phases - phases.mean(axis=0), bank)


SPATIAL = {"intensity": intensity_vectors, "gcc": gcc_phat, "phase": salsa_lite}
