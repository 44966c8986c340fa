"""What an array hears of a plane wave, a diffuse noise and a room. Audio is (channels, samples)."""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy  # whose modules load on first use

from seldjax import geometry
from seldjax.microphones import MicArray
from seldjax.synth import signals

SAMPLE_RATE = 24_000
BLOCK = 192  # a moving source holds each direction for 8 ms
_ANGLES = 721  # a microphone's filters are tabled every quarter of a degree
_NOISE_LOOP = 2**18  # 11 s; longer than any model's window
_FIRST_REFLECTION_SECONDS = 0.008
# 0.057 sqrt(Q V), for a source of directivity 2 in a room of 300 cubic metres.
_CRITICAL_METRES_AT_ONE_SECOND = 1.4
_OCTAVES = np.array([1000, 2000, 4000, 8000])


class Decay(NamedTuple):
    """How long a room's sound takes to fall by 60 dB: its RT60."""

    seconds: float  # up to 1 kHz
    treble: float = 1.0  # the share of that at 8 kHz

    def at(self, hertz: np.ndarray) -> np.ndarray:
        """Returns the seconds at each frequency."""
        return self.seconds * self.treble ** (np.log2(np.clip(hertz / 1000, 1, 8)) / 3)


def rigid_sphere(cosines: np.ndarray, hertz: np.ndarray, radius: float) -> np.ndarray:
    """Computes the complex response of a capsule on a rigid sphere to a plane wave.

    `cosines` are of the angle g between capsule and source, and the result is (cosines, hertz):
    H = sum over n = 0..30 of i^(n-1) (2n + 1) P_n(cos g) / (u^2 h_n'(u)), with u = 2 pi f R / c,
    the Legendre polynomial P_n, and the spherical Hankel function of the second kind h_n.
    """
    u = 2 * np.pi * np.maximum(hertz, 1) * radius / geometry.SPEED_OF_SOUND
    n = np.arange(31)[:, None]
    bessel = scipy.special.spherical_jn(n, u, derivative=True)
    neumann = scipy.special.spherical_yn(n, u, derivative=True)
    modes = 1j ** (n - 1) * (2 * n + 1) / (u**2 * (bessel - 1j * neumann))
    return np.polynomial.legendre.legvander(cosines, 30) @ modes


def impulse_responses(directions: np.ndarray, microphone: MicArray) -> np.ndarray:
    """Returns each channel's response to waves from (n, 3) `directions`, as (channels, n, taps).

    The middle tap is when a wave passes the array's centre.
    """
    patterns = np.array(microphone.patterns, np.float32)
    gains = (patterns[:, :1] + patterns[:, 1:] @ directions.T.astype(np.float32))[..., None]
    if not microphone.aperture:
        return gains
    angles = geometry.angle_between(microphone.offsets[:, None], directions)
    rows = np.rint(angles / 180 * (_ANGLES - 1)).astype(int)
    return gains * _filters(microphone)[np.arange(len(microphone))[:, None], rows]


def plane_wave(sound: np.ndarray, directions: np.ndarray, microphone: MicArray) -> np.ndarray:
    """Renders mono `sound` as an array hears it, as (channels, samples) at 24 kHz.

    `directions` is (blocks, 3): a unit vector towards the source for each `BLOCK` of samples.
    """
    taps = impulse_responses(directions, microphone)
    return _filter_blocks(_in_blocks(sound, BLOCK), taps)[:, taps.shape[-1] // 2 :][:, : len(sound)]


def convolve(sound: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Passes mono `sound` through a (channels, taps) response, and keeps all of the tail."""
    taps = response.shape[1]
    hop = signals.fast_size(4 * taps) - taps
    return _filter_blocks(_in_blocks(sound, hop), response[:, None])[:, : len(sound) + taps]


def ambience(rng: np.random.Generator, length: int, microphone: MicArray) -> np.ndarray:
    """Makes (channels, length) noise from all directions, of unit RMS at the array's centre."""
    size = min(signals.fast_size(length), _NOISE_LOOP)
    slope = signals.ambient_slope(rng, signals.frequencies(size, SAMPLE_RATE))
    loop = scipy.fft.irfft(_diffuse(rng, slope, microphone))
    return np.concatenate([loop[:, : length - start] for start in range(0, length, size)], axis=1)


def reverberation(
    rng: np.random.Generator, sources: np.ndarray, decay: Decay, microphone: MicArray
) -> np.ndarray:
    """Renders a room's diffuse tail, (channels, samples), for mono `sources` as they sound at 1 m.

    The tail is noise that dies away. It is as loud everywhere in the room, so against it the direct
    sound tells the distance.
    """
    taps = math.ceil(decay.seconds * SAMPLE_RATE)
    size = signals.fast_size(taps)
    noise = _diffuse(rng, np.ones(size // 2 + 1, np.float32), microphone)
    envelope = np.logspace(0, -3, taps, dtype=np.float32)
    level = math.sqrt(decay.seconds / np.square(envelope).sum()) / _CRITICAL_METRES_AT_ONE_SECOND
    tail = scipy.fft.irfft(noise)[:, :taps] * (envelope * level)
    for octave in _OCTAVES[1:]:  # each loses what its own decay is short of that
        band = np.interp(signals.frequencies(size, SAMPLE_RATE), _OCTAVES, octave == _OCTAVES)
        own = envelope ** np.float32(decay.seconds / decay.at(octave))
        tail -= scipy.fft.irfft(noise * np.float32(band))[:, :taps] * ((envelope - own) * level)
    delay = round(_FIRST_REFLECTION_SECONDS * SAMPLE_RATE)
    return convolve(sources, np.pad(tail, ((0, 0), (delay, 0))))[:, : len(sources)]


def _in_blocks(sound: np.ndarray, size: int) -> np.ndarray:
    return np.pad(sound, (0, -len(sound) % size)).reshape(-1, size)


def _filter_blocks(blocks: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Overlap-adds (blocks, samples) through the filters `taps`, (channels, blocks or 1, taps)."""
    (count, hop), (channels, _, width) = blocks.shape, taps.shape
    if width == 1:
        return (taps * blocks).reshape(channels, -1)
    size = signals.fast_size(hop + width - 1)
    filtered = scipy.fft.irfft(scipy.fft.rfft(blocks, size) * scipy.fft.rfft(taps, size), size)
    joined = np.zeros((channels, count + size // hop, hop), np.float32)
    for shift, start in enumerate(range(0, size, hop)):
        part = filtered[..., start : start + hop]
        joined[:, shift : shift + count, : part.shape[-1]] += part
    return joined.reshape(channels, -1)


def _transfer(microphone: MicArray, cosines: np.ndarray, hertz: np.ndarray) -> np.ndarray:
    """The (channels, angles, hertz) responses, by the (channels, angles) cosines to the source."""
    radii = np.linalg.norm(microphone.offsets, axis=1)
    if microphone.on_sphere:
        return np.stack([rigid_sphere(c, hertz, r) for c, r in zip(cosines, radii, strict=True)])
    metres = (radii[:, None] * cosines)[..., None]
    return np.exp(2j * np.pi * hertz * metres / geometry.SPEED_OF_SOUND)


@functools.cache
def _filters(microphone: MicArray) -> np.ndarray:
    """Tables (channels, angles, taps) responses, cut to a few samples around time 0."""
    longest = np.linalg.norm(microphone.offsets, axis=1).max() / geometry.SPEED_OF_SOUND
    reach = 32 * math.ceil((2 * longest * SAMPLE_RATE + 24) / 32)
    cosines = np.tile(np.cos(np.linspace(0, np.pi, _ANGLES)), (len(microphone), 1))
    hertz = np.fft.rfftfreq(8 * reach, 1 / SAMPLE_RATE)
    responses = scipy.fft.irfft(_transfer(microphone, cosines, hertz))
    taper = np.sin(np.pi * np.minimum(0.5, np.bartlett(2 * reach + 1))) ** 2  # flat in the middle
    return (np.roll(responses, reach, axis=-1)[..., : 2 * reach + 1] * taper).astype(np.float32)


@functools.cache
def _mixing(microphone: MicArray) -> np.ndarray:
    """Builds (channels, channels, bins) matrices that give noises a diffuse field's coherence."""
    hertz, offsets = np.fft.rfftfreq(512, 1 / SAMPLE_RATE), microphone.offsets
    if microphone.on_sphere:
        height = np.linspace(-1, 1, 1_001)[1::2]  # 500 directions, evenly spread on a spiral
        directions = geometry.to_cartesian(137.508 * np.arange(500), np.degrees(np.arcsin(height)))
        cosines = offsets @ directions.T / np.linalg.norm(offsets, axis=1, keepdims=True)
        heard = _transfer(microphone, cosines, hertz)
        covariance = np.einsum("idf,jdf->fij", heard, heard.conj()).real / len(directions)
    else:
        apart = np.linalg.norm(offsets[:, None] - offsets, axis=-1) / geometry.SPEED_OF_SOUND
        covariance = microphone.diffuse_covariance * np.sinc(2 * hertz[:, None, None] * apart)
    factors = np.linalg.cholesky(covariance + 1e-9 * np.eye(len(microphone)))
    return factors.transpose(1, 2, 0).astype(np.float32)


def _diffuse(rng: np.random.Generator, gains: np.ndarray, microphone: MicArray) -> np.ndarray:
    """Makes the spectra of diffuse noise, shaped by `gains`, of unit RMS at the centre."""
    spectra = signals.white_spectrum(rng, len(microphone), len(gains))
    spectra *= gains * ((len(gains) - 1) / math.sqrt(np.square(gains).sum()))
    mixing = _mixing(microphone)
    nearest = np.linspace(0, mixing.shape[-1] - 1, len(gains)).round().astype(int)
    return np.stack([(row.take(nearest, axis=-1) * spectra).sum(axis=0) for row in mixing])
