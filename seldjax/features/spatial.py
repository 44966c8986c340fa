"""The maps that tell direction. Each takes a spectrum of (channels, STFT frames, FFT bins)."""

import chex
import jax
import jax.numpy as jnp
import numpy as np

from seldjax.features.spec import FeatureSpec
from seldjax.features.spectral import (
    average_frames,
    band_hertz,
    exact_matmul,
    in_bands,
    mel_bank,
    power_of,
)
from seldjax.geometry import SPEED_OF_SOUND

_LOWEST_PHASE_HZ = 50
_LEAD_STEP = 0.004  # metres: a seventh of a wave of 12 kHz
_LONGEST_LEAD = 1.3  # of a pair's spacing, as sound must go round a baffle
_EMPTY = 1e-8  # of the peak's power: what resampling leaves above a recording's own top
_SHARPNESS = 20  # by which a correlation's peak outweighs its side peaks, which are a third lower


def intensity_vectors(spectrum: jax.Array, spec: FeatureSpec) -> jax.Array:
    """Returns FOA's intensity along x, y and z as DCASE 2021 defines it, as (3, frames, mels)."""
    chex.assert_shape(spectrum, (4, None, spec.fft_size // 2 + 1))
    w, y, z, x = spectrum
    share = 1 / (1e-8 + sum(map(power_of, spectrum)) / 2)
    intensity = jnp.stack([(w.real * d.real + w.imag * d.imag) * share for d in (x, y, z)])
    return in_bands(average_frames(intensity, spec.average), mel_bank(spec))


def _whitened_pairs(
    spectrum: jax.Array, spec: FeatureSpec, floor: float = 0.0
) -> tuple[jax.Array, ...]:
    """The real and imaginary (pairs, frames, FFT bins) of conj(first) x second, at unit size.

    Bins with less than `floor` times their frame's greatest power stay small.
    """
    chex.assert_shape(spectrum, (len(spec.array), None, spec.fft_size // 2 + 1))
    power, pairs = power_of(spectrum), spec.array.pairs
    if floor:
        power += floor * power.max(axis=-1, keepdims=True)
    gain = jnp.where(power > 0, jax.lax.rsqrt(jnp.where(power > 0, power, 1)), 0)
    x, y = spectrum.real * gain, spectrum.imag * gain
    # A bin with no energy counts as phase 0, so silence correlates at lag 0.
    real = [jnp.where(gain[m] * gain[n] > 0, x[m] * x[n] + y[m] * y[n], 1) for m, n in pairs]
    imaginary = [x[m] * y[n] - y[m] * x[n] for m, n in pairs]
    return tuple(average_frames(jnp.stack(part), spec.average) for part in (real, imaginary))


def gcc_phat(spectrum: jax.Array, spec: FeatureSpec) -> jax.Array:
    """Returns an array's correlations, as (pairs, frames, lags from -mels/2 to mels/2 steps)."""
    real, imaginary = _whitened_pairs(spectrum, spec)
    transform = spec.lag_transform().astype(np.complex64)
    middle, even = jnp.split(exact_matmul(real, transform.real), [1], axis=-1)
    odd = exact_matmul(imaginary, transform.imag[:, 1:])
    return jnp.concatenate([(even + odd)[..., ::-1], middle, even - odd], axis=-1)


def _leads_by_phase(spectrum: jax.Array, spec: FeatureSpec, limit: float) -> jax.Array:
    """Each channel's (frames, mels) lead in metres, from its phases below `limit` hertz."""
    hertz = np.fft.rfftfreq(spec.fft_size, 1 / spec.sample_rate)[:, None]
    hertz = hertz[hertz[:, 0] < limit]
    bank = mel_bank(spec)[: len(hertz)] * (hertz >= _LOWEST_PHASE_HZ)
    radians_per_metre = (2 * np.pi * hertz / SPEED_OF_SOUND * bank).sum(axis=0)
    low = spectrum[..., : len(bank)]
    relative = low * low.sum(axis=0).conj()
    is_heard = power_of(relative) > 0  # or the angle has no gradient
    phases = average_frames(jnp.angle(jnp.where(is_heard, relative, 1)), spec.average)
    bank = (bank / np.maximum(radians_per_metre, 1e-20)).astype(np.float32)
    return in_bands(phases - phases.mean(axis=0), bank)


def _leads_by_correlation(spectrum: jax.Array, spec: FeatureSpec, limit: float) -> jax.Array:
    """The same, from the peaks of the pairs' correlations in octaves, a third of one apart."""
    array, (real, imaginary) = spec.array, _whitened_pairs(spectrum, spec, _EMPTY)
    hertz = np.fft.rfftfreq(spec.fft_size, 1 / spec.sample_rate)
    reach = _LONGEST_LEAD * array.spacings[:, None, None]
    metres = np.arange(-(steps := np.ceil(reach.max() / _LEAD_STEP)), steps + 1) * _LEAD_STEP
    too_long = np.float32(np.maximum(abs(metres) - reach, 0) / _LEAD_STEP)
    centres, peaks = np.arange(np.log2(limit), np.log2(spec.top_hz), 1 / 3), []
    for centre in centres:
        weights = (1 - 2 * abs(np.log2(np.maximum(hertz, 1)) - centre)) * (hertz <= spec.top_hz)
        bins = slice(*np.flatnonzero(weights > 0)[[0, -1]] + [0, 1])
        turns = np.exp(2j * np.pi * np.outer(hertz[bins], metres) / SPEED_OF_SOUND)
        turns = (turns * weights[bins, None] / weights[bins].sum()).astype(np.complex64)
        fit = exact_matmul(real[..., bins], turns.real)
        fit += exact_matmul(imaginary[..., bins], turns.imag)
        belief = jax.nn.softmax(_SHARPNESS * fit - too_long)
        peaks.append((belief * np.float32(metres)).sum(axis=-1))  # near 0 if no delay stands out
    first, second = np.eye(len(array), dtype=np.float32)[np.transpose(array.pairs)]
    leads = exact_matmul(jnp.stack(peaks).mT, (second - first) / len(array)).transpose(2, 1, 0)
    places = np.log2(np.maximum(band_hertz(spec), 1))
    spread = [np.interp(places, centres, row) for row in np.eye(len(centres))]
    return exact_matmul(leads, np.asarray(spread, np.float32))


def salsa_lite(spectrum: jax.Array, spec: FeatureSpec) -> jax.Array:
    """Returns how many metres sooner than the array's centre each channel hears each mel band.

    The result is (channels, frames, mels). Where no phase can wrap, it is SALSA-Lite (Nguyen et al.
    2022), whose maps are these less the first. Phases are taken against the sum of the channels
    rather than the first, so that a channel swap stays exact after they are averaged. In higher
    bands, where SALSA-Lite has zeros, the neighbouring frequencies settle the wrapping.
    """
    chex.assert_shape(spectrum, (len(spec.array), None, spec.fft_size // 2 + 1))
    limit = SPEED_OF_SOUND / (2 * spec.array.aperture)
    leads = _leads_by_phase(spectrum, spec, limit)
    if not (wraps := band_hertz(spec) >= limit).any():
        return leads
    return jnp.where(wraps, _leads_by_correlation(spectrum, spec, limit), leads)


SPATIAL = {"intensity": intensity_vectors, "gcc": gcc_phat, "phase": salsa_lite}
