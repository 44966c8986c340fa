"""Small pieces of signal processing that the synthesisers share. All are float32."""

import numpy as np
import scipy.fft

_FADE_SECONDS = 0.005


def white_spectrum(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Complex Gaussian noise. Drawing a spectrum directly saves a transform."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def frequencies(size: int, sample_rate: int) -> np.ndarray:
    return np.arange(size // 2 + 1, dtype=np.float32) * (sample_rate / size)


def ambient_slope(rng: np.random.Generator, hertz: np.ndarray) -> np.ndarray:
    """The gains of a background noise that falls by 2 to 5 dB an octave."""
    return (1 + hertz / 150) ** -rng.uniform(0.3, 0.8) * (hertz > 30)


def fast_size(length: int) -> int:
    """A transform size of at least `length`, from few enough that their plans stay cached."""
    size = 2 ** max(length - 1, 3).bit_length()
    return size * 3 // 4 if size * 3 // 4 >= length else size


def band_noise(
    rng: np.random.Generator, length: int, sample_rate: int, low: float, high: float
) -> np.ndarray:
    """Unit-RMS noise between two frequencies, with soft edges."""
    size = fast_size(length)
    hertz = frequencies(size, sample_rate) + 1
    gains = 1 / ((1 + (low / hertz) ** 4) * (1 + (hertz / high) ** 4))
    return unit_rms(scipy.fft.irfft(white_spectrum(rng, len(hertz)) * gains, size)[:length])


def rms(audio: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(audio))))


def unit_rms(audio: np.ndarray) -> np.ndarray:
    return audio / max(rms(audio), 1e-12)


def faded(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """A copy whose ends do not click."""
    count = min(round(_FADE_SECONDS * sample_rate), len(audio) // 2)
    ramp = np.sin(np.linspace(0, np.pi / 2, count + 1, dtype=np.float32)[1:])
    audio = audio.copy()
    audio[:count] *= ramp
    audio[len(audio) - count :] *= ramp[::-1]
    return audio


def amplitude(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def headroom_gain(*mixtures: np.ndarray) -> float:
    """The one gain, at most 1, under which none of `mixtures` clips."""
    peak = max(max(float(audio.max()), -float(audio.min())) for audio in mixtures)
    return 0.99 / max(peak, 0.99)
