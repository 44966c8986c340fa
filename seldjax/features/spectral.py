"""The short-time Fourier transform and the log-mel spectrogram. Time is the last axis of audio."""

import contextlib
import functools
from typing import Any, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
from platformdirs import user_cache_path

from seldjax.features.spec import SILENCE_DB, FeatureSpec
from seldjax.formats.files import replacing
from seldjax.formats.identity import digest
from seldjax.ops import fft
from seldjax.ops.framing import windowed_frames

DYNAMIC_RANGE_DB = 80.0
_BANDS_AT_ONCE = 16
Array = TypeVar("Array", jax.Array, np.ndarray)


def exact_matmul(a: jax.Array, b: jax.Array | np.ndarray) -> jax.Array:
    """Multiplies (..., n) by (n, m) in full float32, which accelerators would otherwise round."""
    rows = jnp.matmul(a.reshape(-1, a.shape[-1]), b, precision="highest")
    return rows.reshape(*a.shape[:-1], -1)


def hann(length: int) -> np.ndarray:
    """Returns the periodic Hann window."""
    return np.hanning(length + 1)[:-1].astype(np.float32)


def window_of(spec: FeatureSpec) -> np.ndarray:
    """Returns the STFT window, centred in `spec.fft_size` samples."""
    window = {"hann": hann, "hamming": np.hamming}[spec.window](spec.window_length)
    spare = spec.fft_size - spec.window_length
    return np.pad(window, (spare // 2, spare - spare // 2)).astype(np.float32)


@functools.cache
def mel_bank(spec: FeatureSpec) -> np.ndarray:
    """Returns librosa's mel bank, (FFT bins, mels). It is kept on disk, as librosa loads slowly."""
    norm: Any = "slaney" if spec.equal_area else None
    options = {"sr": spec.sample_rate, "n_fft": spec.fft_size, "n_mels": spec.mels, "norm": norm}
    options |= {"fmin": spec.min_hz, "fmax": spec.top_hz}
    path = user_cache_path("seldjax") / f"mel-{digest(options)}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        return np.load(path)
    from librosa.filters import mel

    bank = mel(**options).T
    with contextlib.suppress(OSError), replacing(path) as partial:
        np.save(partial, bank)
    return bank


def band_hertz(spec: FeatureSpec) -> np.ndarray:
    """Returns the frequency at the middle of each mel band."""
    bank = mel_bank(spec) + 1e-20  # a band may be too narrow to hold an FFT bin
    return np.fft.rfftfreq(spec.fft_size, 1 / spec.sample_rate) @ bank / bank.sum(axis=0)


def in_bands(x: jax.Array, bank: np.ndarray) -> jax.Array:
    """Multiplies (..., FFT bins) by a (FFT bins, bands) bank, but for its blocks of zeros."""
    products = []
    for group in np.split(bank, range(_BANDS_AT_ONCE, bank.shape[1], _BANDS_AT_ONCE), axis=1):
        used = np.flatnonzero(group.any(axis=1))
        bins = slice(used[0], used[-1] + 1) if len(used) else slice(1)
        products.append(exact_matmul(x[..., bins], group[bins]))
    return jnp.concatenate(products, axis=-1)


def stft(audio: jax.Array, window: np.ndarray, hop: int) -> jax.Array:
    """Maps (..., samples) to a complex (..., frames, len(window) / 2 + 1), with no padding."""
    return fft.rfft(windowed_frames(audio, window, hop))


def power_of(spectrum: jax.Array) -> jax.Array:
    """Returns the squared magnitude of each value."""
    return spectrum.real**2 + spectrum.imag**2


def average_frames(x: jax.Array, count: int) -> jax.Array:
    """Returns the means of each `count` frames of (..., frames, bins)."""
    return sum((x[..., i::count, :] for i in range(1, count)), x[..., ::count, :]) / count


def to_decibels(mel: jax.Array, spec: FeatureSpec) -> jax.Array:
    """Converts linear mels to decibels, with a floor at -100."""
    return jnp.maximum(20 / spec.power * jnp.log10(mel + 1e-30), SILENCE_DB)


def from_decibels(decibels: jax.Array, spec: FeatureSpec) -> jax.Array:
    """Converts decibels to linear mels: power or magnitude, as `spec.power` says."""
    return jnp.exp(decibels * (np.log(10) * spec.power / 20))


def downmix(spectrum: jax.Array) -> jax.Array:
    """Maps (channels, frames, bins) to one channel's magnitudes, in which no sound cancels.

    Two channels give their mean, or in the bins where they are out of phase half their difference.
    More give the root of their mean power, which in ambisonics is the same from any direction.
    """
    if len(spectrum) == 1:
        return spectrum
    if len(spectrum) > 2:
        return jnp.sqrt(power_of(spectrum).mean(axis=0, keepdims=True))
    left, right = spectrum[:1], spectrum[1:]
    return jnp.sqrt(jnp.maximum(power_of(left + right), power_of(left - right))) / 2


def log_mel(spectrum: jax.Array, spec: FeatureSpec) -> jax.Array:
    """Maps (..., STFT frames, FFT bins) to (..., frames, mels), in decibels."""
    chex.assert_axis_dimension(spectrum, -1, spec.fft_size // 2 + 1)
    level = power_of(spectrum) if spec.power == 2 else jnp.sqrt(power_of(spectrum) + 1e-30)
    return to_decibels(in_bands(average_frames(level, spec.average), mel_bank(spec)), spec)


def apply_floor(features: Array, spec: FeatureSpec) -> Array:
    """Raises each log-mel map of (..., frames, mels, maps) to 80 dB under its own peak."""
    chex.assert_shape(features, (..., None, spec.mels, spec.maps))
    xp = features.__array_namespace__()
    depth = np.where(spec.maps_of("mel"), DYNAMIC_RANGE_DB, np.inf).astype(np.float32)
    peak = features.max(axis=-3, keepdims=True).max(axis=-2, keepdims=True)
    return xp.maximum(features, peak - depth)
