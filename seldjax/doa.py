"""The direction of arrival (DOA) of a lone sound by signal processing, to check stated ones."""

import itertools
from typing import NamedTuple

import numpy as np

from seldjax import geometry
from seldjax.microphones import AMBIX, MicArray

WINDOW_SECONDS = 0.025
GOOD_FIT = 25  # degrees
_BAND = (200, 4000)  # Hz: above rumble, and below where real ambisonics alias
_CLEAR_SIDE = 0.4  # the sine of the least angle whose side a stereo pair surely tells

# The 48 ways to relabel and flip the axes, simplest first, by names such as "x,-y,z".
MIXUPS = {
    ",".join("-" * (sign < 0) + "xyz"[axis] for sign, axis in zip(signs, axes, strict=True)): (
        np.diag(signs) @ np.eye(3)[list(axes)]
    )
    for axes in itertools.permutations(range(3))
    for signs in itertools.product([1, -1], repeat=3)
}
# By where the sound comes from, as the stated axes.
_CAUSES = {
    "x, -y, z": "azimuth is counted clockwise. Negate it: +90 is to the left",
    "x, y, -z": "elevation is flipped. Negate it: +90 is straight up",
    "x, -y, -z": "azimuth is clockwise and elevation flipped, or the microphone was upside down. "
    "Negate both",
    "-x, y, z": "front and back are swapped. Replace azimuth by 180 - azimuth",
    "-x, -y, z": "the microphone faced backwards. Add 180 to azimuth",
    "y, x, z": "the x and y axes are swapped. Replace azimuth by 90 - azimuth",
    "-y, x, z": "the x and y axes are swapped by a quarter turn. Add 90 to azimuth",
    "y, -x, z": "the x and y axes are swapped by a quarter turn. Subtract 90 from azimuth",
}
_AMBISONIC_CAUSES = {
    "z, x, y": "the channels are in FuMa's order, W, X, Y, Z. Set data.ambisonics=fuma",
    "y, z, x": "AmbiX audio is read as FuMa. Set data.ambisonics=ambix",
}
_OTHER_CAUSE = "axes or channels are swapped. x is ahead, y left and z up, and AmbiX is W, Y, Z, X"


def cues_of(audio: np.ndarray, rate: int, microphone: MicArray) -> np.ndarray:
    """Measures how each channel of (samples, channels) leans towards the sound, as (channels,).

    Of spaced microphones, that is how many metres sooner than their centre each hears it. Of
    coincident ones, it is each one's active intensity. Loud bins weigh more, but not all.
    """
    size = round(rate * WINDOW_SECONDS)
    windows = audio[: len(audio) // size * size].reshape(-1, size, len(microphone))
    hertz = np.fft.rfftfreq(size, 1 / rate)
    inside = (hertz >= _BAND[0]) & (hertz <= _BAND[1])
    spectra = np.fft.rfft(windows * np.hanning(size)[:, None], axis=1)[:, inside]
    spectra /= np.sqrt(np.maximum(np.linalg.norm(spectra, axis=-1, keepdims=True), 1e-20))
    covariance = spectra.transpose(1, 2, 0) @ spectra.conj().transpose(1, 0, 2)
    if not microphone.aperture:
        return covariance.real.sum(axis=0) @ microphone.omni
    metres = np.linspace(-1.6, 1.6, 161) * microphone.aperture  # a baffle lengthens delays
    steering = np.exp(-2j * np.pi * np.outer(hertz[inside], metres) / geometry.SPEED_OF_SOUND)
    leads = metres[(covariance.transpose(1, 2, 0) @ steering).real.argmax(axis=-1)]
    return (leads - leads.T).mean(axis=1) / 2


def errors_of(cues: np.ndarray, stated: np.ndarray, microphone: MicArray) -> np.ndarray:
    """Returns the degrees between what (n, channels) cues say and (..., n, 3) unit directions.

    Only what the microphone can tell counts. Of a stereo pair of any build, that is the side, so
    the error is 0 or 180, and NaN for a direction near the middle.
    """
    heard = cues @ np.linalg.pinv(microphone.landmarks, 1e-2).T
    if len(microphone.axes) == 1 and not microphone.aperture:
        across, true = (vectors @ microphone.axes[0] for vectors in (heard, stated))
        return np.where(abs(true) > _CLEAR_SIDE, 180.0 * (across * true < 0), np.nan)
    rest = np.sqrt(np.maximum(1 - np.vecdot(heard, heard), 0))
    return geometry.angle_between(heard + rest[:, None] * microphone.side, microphone.fold(stated))


class Fit(NamedTuple):
    """How well stated directions fit the sound."""

    degrees: float  # the median error
    mistake: str = ""  # if one fits far better: the evidence, the causes and their remedies
    axes: str = ""  # the name in `MIXUPS` that then fits best, if any does


def fit(cues: np.ndarray, stated: np.ndarray, microphone: MicArray) -> Fit:
    """Compares (n, 3) directions with their cues, and looks for mixed-up axes or channels."""
    errors = errors_of(cues, stated @ np.array([*MIXUPS.values()]).mT, microphone)
    errors = np.nan_to_num(errors[:, np.isfinite(errors[0])], nan=180)
    if not errors.size:
        return Fit(0.0)
    # Where directions leave an axis unused, several mix-ups tie: take the simplest.
    best = int(np.argmax(errors.mean(axis=1) <= errors.mean(axis=1).min() + 1))
    given, mended = np.median(errors[[0, best]], axis=1)
    axes = list(MIXUPS)[best].replace(",", ", ")
    causes = _CAUSES | (_AMBISONIC_CAUSES if microphone == AMBIX else {})
    mistakes = {f"their axes taken as ({axes})": (mended, causes.get(axes, _OTHER_CAUSE))}
    if microphone != AMBIX:
        order = _best_order(cues, stated, microphone)
        named = ",".join(map(str, order + 1))
        mistakes[f"the array's channels in the order {named}"] = (
            np.nanmedian(errors_of(cues[:, order], stated, microphone)),
            "the channels are not in the order of the positions. Correct data.array, or "
            "data.channels",
        )
    # Identical channels seem to come from one direction, which some mix-up may fit by chance.
    aims = cues @ microphone.landmarks
    aims /= np.maximum(np.linalg.norm(aims, axis=1, keepdims=True), 1e-20)
    varies = np.linalg.norm(aims.mean(axis=0)) < 0.98
    fitting = {
        how: (error, cause)
        for how, (error, cause) in mistakes.items()
        if varies and error < GOOD_FIT and given > 2 * error + 10
    }
    if not fitting:
        return Fit(given)
    fits_axes = next(iter(mistakes)) in fitting
    evidence = " and ".join(f"{error:.0f} with {how}" for how, (error, _) in fitting.items())
    remedies = ". Or else ".join(cause for _, cause in fitting.values())
    return Fit(given, f"but {evidence}. Likely cause: {remedies}.", list(MIXUPS)[best] * fits_axes)


def _best_order(cues: np.ndarray, stated: np.ndarray, microphone: MicArray) -> np.ndarray:
    """For each of the microphone's channels, the one whose cues are most like those it expects."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(microphone.landmarks @ stated.T @ cues, maximize=True)[1]
