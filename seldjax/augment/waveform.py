"""Time stretch and pitch shift of one mono clip, whose length stays the same."""

import functools
import math

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from seldjax.features.spectral import hann, power_of, stft
from seldjax.ops import fft
from seldjax.ops.backend import Backend

FFT_SIZE, HOP = 2048, 512  # as librosa's
OVERSAMPLING = 2  # of the vocoder's output, so that a short kernel can resample it
TAPS = range(-2, 4)
FRACTION = 2048  # resampling positions are counted in whole parts of this, to stay exact


def _running_product(x: jax.Array, backend: Backend) -> jax.Array:
    if backend.wide:
        return lax.associative_scan(jnp.multiply, x)
    return lax.scan(lambda product, row: (product * row,) * 2, jnp.ones_like(x[0]), x)[1]


def _vocode(audio: jax.Array, rate: jax.Array, frames: int, backend: Backend) -> jax.Array:
    """The first `frames` STFT frames of `audio` played `rate` times as fast at the same pitch."""
    padded = jnp.pad(audio, (FFT_SIZE // 2, FFT_SIZE + HOP))  # so that the last frame is silent
    spectrum = stft(padded, hann(FFT_SIZE), HOP)
    magnitude = backend.barrier(jnp.sqrt(power_of(spectrum)))
    # Phases are unit numbers that multiply, so no angle is ever taken or unwrapped.
    inverse, heard = 1 / magnitude, magnitude > 0
    real, imaginary = spectrum.real * inverse, spectrum.imag * inverse
    phase = backend.barrier(lax.complex(jnp.where(heard, real, 1), jnp.where(heard, imaginary, 0)))
    position = jnp.arange(frames) * rate
    lower, share = position.astype(jnp.int32), (position % 1)[:, None]

    def at(x: jax.Array, offset: int) -> jax.Array:
        return jnp.take(x, lower + offset, axis=0, mode="clip")

    turns = at(phase, 1) * at(phase, 0).conj()
    level = (1 - share) * at(magnitude, 0) + share * at(magnitude, 1)
    phases = _running_product(turns, backend) * turns.conj() * phase[0]  # each before its own turn
    return lax.complex(level * phases.real, level * phases.imag)


def _oversampled_istft(spectrum: jax.Array) -> jax.Array:
    size, overlap = FFT_SIZE * OVERSAMPLING, FFT_SIZE // HOP
    window = hann(size)
    frames = (fft.irfft(spectrum, size) * window).reshape(len(spectrum), overlap, -1)
    shifted = (jnp.pad(frames[:, i], [(i, overlap - 1 - i), (0, 0)]) for i in range(overlap))
    added = functools.reduce(jnp.add, shifted)
    return added.ravel() * (OVERSAMPLING * size / overlap / np.sum(window**2))


def _interpolate(audio: jax.Array, step: jax.Array, most_step: int, count: int) -> jax.Array:
    """Lagrange interpolation at `i * step / FRACTION` samples after the taps' margin.

    The fractions repeat every `FRACTION` outputs. So it gathers rows that hold a sample of each
    such period, as gathering single samples is slow on a TPU.
    """
    periods, width = -(-count // FRACTION), most_step + len(TAPS)
    audio = jnp.pad(audio, (0, max(periods * most_step + width - len(audio), 0)))
    cut = functools.partial(lax.dynamic_slice_in_dim, audio, slice_size=width)
    rows = jax.vmap(cut, out_axes=1)(jnp.arange(periods) * step)
    whole, part = jnp.divmod(jnp.arange(FRACTION) * step, FRACTION)
    fraction = part[:, None] / FRACTION
    taps = (
        jnp.take(rows, whole + tap - TAPS[0], axis=0, mode="clip")
        * math.prod((fraction - other) * (1 / (tap - other)) for other in TAPS if other != tap)
        for tap in TAPS
    )
    return functools.reduce(jnp.add, taps).T.ravel()[:count]


def stretch_and_shift(
    audio: jax.Array,
    rate: jax.Array,
    semitones: jax.Array,
    backend: Backend,
    *,
    most_semitones: float,
) -> jax.Array:
    """Plays (samples,) `rate` times as fast and `semitones` higher, cut or padded to its length.

    A pitch shift is a stretch and a resampling, so one pass of the phase vocoder does both.
    """
    chex.assert_rank([audio, rate, semitones], [1, 0, 0])
    step = jnp.round(2 ** (semitones / 12) * OVERSAMPLING * FRACTION).astype(jnp.int32)
    pitch = step / (OVERSAMPLING * FRACTION)
    highest = 2 ** (most_semitones / 12)
    frames = math.ceil((len(audio) * highest + FFT_SIZE) / HOP)
    spectrum = _vocode(audio, rate / pitch, frames, backend)
    below_nyquist = jnp.arange(FFT_SIZE // 2 + 1) * pitch <= FFT_SIZE // 2
    stretched = _oversampled_istft(backend.barrier(jnp.where(below_nyquist, spectrum, 0)))
    stretched = backend.barrier(stretched[FFT_SIZE // 2 * OVERSAMPLING + TAPS[0] :])
    return _interpolate(stretched, step, math.ceil(highest * OVERSAMPLING * FRACTION), len(audio))
