"""First-order ambisonics: FuMa to AmbiX, and telling the two apart from the sound."""

from collections.abc import Callable
from typing import Literal

import numpy as np

Convention = Literal["ambix", "fuma"]
CONVENTIONS = ("ambix", "fuma")

_EXCERPTS = 48
_WINDOWS_PER_EXCERPT = 6
_WINDOW_SECONDS = 0.01  # short, so that a direct sound stands apart from its reflections
_BINS_PER_BAND = 4
_TOP_HZ = 5_000  # above this, real microphones stray from the ideal patterns
_MIN_COHERENCE = 0.8
_MIN_BAND_MAJORITY = 6  # of about 13


def to_ambix(audio: np.ndarray, convention: Convention | None) -> np.ndarray:
    """The first order of float32 (samples, channels) audio, as AmbiX."""
    if convention != "fuma":
        return audio[:, :4]
    # FuMa is W, X, Y, Z with W 3 dB down.
    return audio[:, [0, 2, 3, 1]] * np.array([np.sqrt(2), 1, 1, 1], np.float32)


def sounds_like_fuma(read: Callable[[int, int], np.ndarray], frames: int, sample_rate: int) -> bool:
    """Whether excerpts spread over the audio, each from `read(start, count)`, are clearly FuMa.

    Where one source dominates, the three dipoles together carry the power of W in AmbiX, and twice
    that in FuMa. Each such patch of time and frequency casts a vote.
    """
    window = 2 ** round(np.log2(sample_rate * _WINDOW_SECONDS))
    length = min(_WINDOWS_PER_EXCERPT, frames // window) * window
    if not length:
        return False
    starts = np.linspace(0, frames - length, min(_EXCERPTS, frames // length), dtype=int)
    audio = np.concatenate([read(start, length)[:, :4] for start in starts.tolist()])
    votes = _votes(np.ascontiguousarray(audio.T).reshape(4, -1, window), sample_rate)
    is_clear = votes.sum() > 2 * np.sqrt(np.count_nonzero(votes))
    # A steady tone in a room has any ratio, the same in every window, so many bands must agree.
    return bool(is_clear and np.sign(votes.sum(axis=0)).sum() >= _MIN_BAND_MAJORITY)


def _votes(windows: np.ndarray, sample_rate: int) -> np.ndarray:
    """(windows, bands) of 1 for FuMa, -1 for AmbiX, and 0 where no one source dominates."""
    _, count, size = windows.shape
    bands = int(size * min(_TOP_HZ / sample_rate, 0.5)) // _BINS_PER_BAND
    taper = np.hanning(size) / max(np.abs(windows).max(), 1e-30)
    spectra = np.fft.rfft(windows * taper.astype(np.float32))[..., 1 : 1 + bands * _BINS_PER_BAND]
    parts = spectra.view(np.float32).reshape(4, count, bands, 2 * _BINS_PER_BAND)
    power = np.einsum("cwbk,cwbk->cwb", parts, parts)
    intensity = np.einsum("wbk,cwbk->cwb", parts[0], parts[1:])
    omni, dipoles = power[0], power[1:].sum(axis=0)
    # The intensity reaches this bound only for a plane wave, whatever the gain of W.
    one_source = (intensity**2).sum(axis=0) > _MIN_COHERENCE * omni * dipoles
    above_leakage = omni > 1e-4 * omni.max(axis=1, keepdims=True)
    # The line lies between AmbiX's 1 and FuMa's 2, though real microphones reach 1.6 in AmbiX. It
    # rises with the last channel's share: ahead in AmbiX, but overhead, and so rare, in FuMa.
    line = 1.5 + 0.4 * power[3] / np.maximum(dipoles, 1e-30)
    plausible = dipoles < 2.9 * omni  # four copies of one channel give 3, which is neither
    return np.sign(dipoles - line * omni) * (one_source & above_leakage & plausible)
