"""Small pieces of signal processing that the synthesisers share. All are float32."""

import numpy as np
import scipy  # whose modules load on first use

_FADE_SECONDS = 0.005


def white_spectrum(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Draws complex Gaussian noise of this shape: a spectrum of white noise, with no FFT."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def frequencies(size: int, sample_rate: int) -> np.ndarray:
    """Returns the frequency in Hz of each of the size // 2 + 1 bins of a real FFT."""
    return np.arange(size // 2 + 1, dtype=np.float32) * (sample_rate / size)


def ambient_slope(rng: np.random.Generator, hertz: np.ndarray) -> np.ndarray:
    """Draws a background's gain at each frequency. It falls by 2 to 5 dB an octave."""
    return (1 + hertz / 150) ** -rng.uniform(0.3, 0.8) * (hertz > 30)


def fast_size(length: int) -> int:
    """Rounds `length` up to an FFT size, 2^k or 3 * 2^k. So few sizes keep FFT plans cached."""
    size = 2 ** max(length - 1, 3).bit_length()
    return size * 3 // 4 if size * 3 // 4 >= length else size


def band_noise(
    rng: np.random.Generator, length: int, sample_rate: int, low: float, high: float
) -> np.ndarray:
    """Makes `length` samples of unit-RMS noise from `low` to `high` Hz, with soft band edges."""
    size = fast_size(length)
    hertz = frequencies(size, sample_rate) + 1
    gains = 1 / ((1 + (low / hertz) ** 4) * (1 + (hertz / high) ** 4))
    return unit_rms(scipy.fft.irfft(white_spectrum(rng, len(hertz)) * gains, size)[:length])


def rms(audio: np.ndarray) -> float:
    """Computes the root mean square of all the samples."""
    return float(np.sqrt(np.mean(np.square(audio))))


def unit_rms(audio: np.ndarray) -> np.ndarray:
    """Scales audio to a root mean square of 1. Silence stays silent."""
    return audio / max(rms(audio), 1e-12)


def faded(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """Returns a copy of mono audio that fades in and out over 5 ms, so its ends do not click."""
    count = min(round(_FADE_SECONDS * sample_rate), len(audio) // 2)
    ramp = np.sin(np.linspace(0, np.pi / 2, count + 1, dtype=np.float32)[1:])
    audio = audio.copy()
    audio[:count] *= ramp
    audio[len(audio) - count :] *= ramp[::-1]
    return audio


def amplitude(decibels: float) -> float:
    """Converts decibels to a ratio of amplitudes: 10^(dB / 20)."""
    return float(10 ** (decibels / 20))


def headroom_gain(*mixtures: np.ndarray) -> float:
    """Finds the largest gain, at most 1, that keeps every sample of `mixtures` within ±0.99."""
    peak = max(max(float(audio.max()), -float(audio.min())) for audio in mixtures)
    return 0.99 / max(peak, 0.99)
