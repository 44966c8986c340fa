"""What the channels of a command's audio can be, judged from the sound itself.

The evidence is patches of time and frequency that one source dominates. There, AmbiX's three
dipoles together have the power of W: FuMa's have twice that, and N3D's three times. Spaced
capsules hear nearly the same at low frequencies, and A-format's are all in phase.
"""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from seldjax.display.phrases import some
from seldjax.errors import UserError, require
from seldjax.formats.ambisonics import CONVENTIONS, TO_AMBIX, Convention
from seldjax.formats.audio_sources import Reader, Source, open_audio
from seldjax.microphones import TETRAHEDRON, MicArray

_EXCERPTS = 48
_WINDOWS_PER_EXCERPT = 6
_WINDOW_SECONDS = 0.01  # short, so that a direct sound stands apart from its reflections
_BINS_PER_BAND = 4
_TOP_HZ = 5_000
_IDEAL_BELOW_HZ = 1_600  # above it, a real microphone's dipoles can have 5 times W's power
_MIN_COHERENCE = 0.8
_FEWEST = 12  # patches, to judge by
_FEWEST_TO_TELL = 8  # files; in fewer, a real microphone's FuMa can look like N3D, and the reverse
_COMPACT = 0.1  # metres
_MOST_POOLED = 200  # files
_STATE = "State what your recorder writes, with --ambisonics (data.ambisonics for a dataset)."


class Patches(NamedTuple):
    """Holds the frequency and channel covariance of each patch that one source dominates."""

    hertz: np.ndarray
    covariance: np.ndarray  # (patches, 4, 4), with a trace of 1

    @classmethod
    def of(cls, reader: Reader) -> Self:
        """Finds the patches in about 3 s of excerpts, spread over the audio."""
        frames, _, rate = reader.info
        size = 2 ** round(np.log2(rate * _WINDOW_SECONDS))
        length = min(_WINDOWS_PER_EXCERPT, frames // size) * size
        bands = int(size * min(_TOP_HZ / rate, 0.5)) // _BINS_PER_BAND
        if not length or not bands:
            return cls(np.zeros(0), np.zeros((0, 4, 4)))
        starts = np.linspace(0, frames - length, min(_EXCERPTS, frames // length), dtype=int)
        audio = np.concatenate([reader.read(start, length)[:, :4] for start in starts.tolist()])
        taper = np.float32(np.hanning(size) / max(np.abs(audio).max(), 1e-30))
        spectra = np.fft.rfft(np.ascontiguousarray(audio.T).reshape(4, -1, size) * taper)
        parts = spectra[..., 1 : 1 + bands * _BINS_PER_BAND].view(np.float32)
        parts = parts.reshape(4, -1, bands, 2 * _BINS_PER_BAND).transpose(1, 2, 0, 3)
        covariance = parts @ parts.mT
        power = np.trace(covariance, axis1=2, axis2=3)
        covariance /= np.maximum(power, 1e-30)[..., None, None]
        one_source = (covariance**2).sum(axis=(2, 3)) > _MIN_COHERENCE
        kept = one_source & (power > 1e-4 * power.max(axis=1, keepdims=True))  # above the leakage
        centres = (np.nonzero(kept)[1] + 0.6) * _BINS_PER_BAND * rate / size
        return cls(centres, covariance[kept])

    def where(self, keep: np.ndarray) -> "Patches":
        """Selects patches with a (patches,) boolean mask."""
        return Patches(self.hertz[keep], self.covariance[keep])

    def ratio(self, convention: str = "ambix") -> np.ndarray:
        """Returns each patch's dipole power over W's, taking the audio to be in `convention`."""
        matrix = TO_AMBIX[convention]
        power = ((matrix @ self.covariance) * matrix).sum(axis=2) + 1e-9
        return power[:, 1:].sum(axis=1) / power[:, 0]

    def misfit(self, convention: str) -> float:
        """Returns the median of |log(ratio)|, which is near 0 if the audio is in `convention`."""
        return float(np.median(abs(np.log(self.ratio(convention)))))

    def by_band(self, values: np.ndarray) -> list[float]:
        """Returns the median of (patches,) `values` in each 400 Hz band, joining sparse ones."""
        band, medians, start = (self.hertz // 400).astype(int), [], 0
        for end in np.unique(band) + 1:
            if len(inside := values[(band >= start) & (band < end)]) >= _FEWEST:
                medians.append(float(np.median(inside)))
                start = end
        return medians


def check_channels(
    sources: Sequence[Source],
    layout: str,
    convention: Convention | None = None,
    array: MicArray = TETRAHEDRON,
) -> None:
    """Refuses a command's audio if it is not what `layout` and `convention` take it for.

    The files are judged together, and then each alone, since one may differ from the rest. With
    no `convention`, FOA must be AmbiX. Files that cannot be read are left to their reader.
    """
    require(
        convention in (None, *CONVENTIONS),
        f"--ambisonics (data.ambisonics) is {convention!r}. Use {', '.join(CONVENTIONS)}.",
    )
    # Wider arrays differ at low frequencies, as ambisonics does.
    if layout == "mono" or (layout == "mic" and (len(array) != 4 or array.aperture > _COMPACT)):
        return
    pooled: list[tuple[str, Patches]] = []
    odd: dict[str, str] = {}
    for index, source in enumerate(sources):
        with contextlib.suppress(UserError), open_audio(source) as reader:
            if reader.info.channels < 4 or (layout == "mic" and reader.info.channels > 4):
                continue
            patches = Patches.of(reader)
            if index % (len(sources) // _MOST_POOLED + 1) == 0:
                pooled.append((reader.name, patches))
            if layout == "foa" and convention is None and reader.declares_fuma:
                odd[reader.name] = f"FuMa, as the header or suffix says (fuma). {_STATE}"
            elif finding := _finding(patches, layout, convention):
                odd[reader.name] = finding
    if len(pooled) > 1:
        names, each = zip(*pooled, strict=True)
        together = Patches(*map(np.concatenate, zip(*each, strict=True)))
        if finding := _finding(together, layout, convention, len(pooled)):
            raise UserError(f"{some(names, 1)}: the audio seems to be {finding}")
    if odd:
        apart = " Run files of one kind together." * (len(odd) < len(pooled))
        raise UserError(f"{some(odd)}: the audio seems to be {next(iter(odd.values()))}{apart}")


def _finding(
    patches: Patches, layout: str, convention: Convention | None, files: int = 1
) -> str | None:
    """What the audio is instead, with the evidence and the remedy, if that is clear."""
    if layout == "mic":
        if _is_b_format(patches):
            return (
                "ambisonics, not the capsules of an array: its channels are in phase or antiphase "
                "at all frequencies, and differ at low ones. Use a model with data.format=foa."
            )
    elif convention not in ("n3d", "a-format") and _is_capsules(patches, convention):
        return (
            "the capsules of a spaced array (MIC), or copies of one channel, not B-format: all "
            "four hear the same at low frequencies. Convert it, or state its data.array."
        )
    elif convention is None and _is_a_format(patches):
        return (
            f"A-format (a-format), not AmbiX: its channels are in phase as cardioids are. {_STATE}"
        )
    elif convention is None and (ratio := _excess_ratio(patches)):
        is_unsure = files < _FEWEST_TO_TELL
        fits = {
            "FuMa (fuma)": is_unsure or min(patches.by_band(patches.ratio())) < 2.4,
            "N3D (n3d)": is_unsure or 2.2 < ratio < 6,
        }
        causes = " or ".join(name for name, fit in fits.items() if fit) or "other than B-format"
        return (
            f"{causes}: its dipoles have {ratio:.1f} times W's power, and AmbiX's have 1. {_STATE}"
        )
    return None


def _mostly(holds: np.ndarray, share: float = 0.5) -> bool:
    """Whether clearly more than `share` of enough patches agree."""
    count = len(holds)
    return count >= _FEWEST and holds.mean() > share + 2 * np.sqrt(share * (1 - share) / count)


def _likeness(patches: Patches) -> np.ndarray:
    """1 where the four channels are the same, and 0.75 for A-format."""
    return patches.covariance.sum(axis=(1, 2)) / 4


def _is_capsules(patches: Patches, convention: Convention | None) -> bool:
    low = patches.where(patches.hertz < 800)
    # A source ahead, left and above also makes B-format's channels alike, but with a ratio under 3.
    least = 2.6 if convention == "fuma" else 2.3
    return _mostly(_likeness(low) > 0.86) and np.median(low.ratio()) > least


def _is_b_format(patches: Patches) -> bool:
    low, ratios = patches.where(patches.hertz < 400), patches.by_band(patches.ratio())
    return _mostly(_likeness(low) < 0.6) and sum(0.4 < ratio < 3.5 for ratio in ratios) >= 8


def _is_a_format(patches: Patches) -> bool:
    in_phase = patches.covariance.min(axis=(1, 2)) > -0.05
    return (
        _mostly(in_phase, 0.75)
        and len(patches.by_band(in_phase)) > 1
        and patches.misfit("a-format") < min(patches.misfit("ambix") - 0.1, 0.7)
    )


def _excess_ratio(patches: Patches) -> float | None:
    """The dipoles' power over W's, if it is too high for AmbiX in every band."""
    ratio, low = patches.ratio(), patches.hertz < _IDEAL_BELOW_HZ
    judged = ratio[low] if low.sum() >= 2 * _FEWEST else ratio
    # A steady tone in a room can have any ratio, so several bands must agree.
    bands = patches.by_band(ratio)
    if _mostly(judged > 1.45) and len(bands) >= 3 and min(bands) > 1.25:
        return float(np.median(judged))
    return None
