"""The settings of augmentation: `config.augment`."""

import dataclasses
from typing import Any

from seldjax.settings import NAMES, OPTIONS, SHARE, between, setting

SIZE = between(0, 1000)


@dataclasses.dataclass(frozen=True)
class AugmentSpec:
    """The defaults turn each augmentation off."""

    parts: tuple[str, ...] = setting(
        (), NAMES, "Registered augmentations, which follow those below"
    )
    options: dict[str, Any] = setting({}, OPTIONS, "The options of each, by its name")
    bin_masks: int = setting(0, SIZE, "The number of frequency masks")
    bin_mask: int = setting(0, SIZE, "The widest frequency mask, in bins", sweep=True)
    time_masks: int = setting(0, SIZE, "The number of time masks", task="seld")
    time_mask: int = setting(
        0,
        SIZE,
        "The widest time mask: in feature frames for SELD, and in label frames for SED",
        sweep=True,
    )
    bin_shift: int = setting(0, SIZE, "The largest frequency shift, in bins", sweep=True)
    level_db: float = setting(0.0, SIZE, "The largest change of level", sweep=True)
    band_gain_db: float = setting(0.0, SIZE, "The largest gain of linear FilterAugment", sweep=True)
    mix: float = setting(
        0.0,
        SHARE,
        "The share of rows that sound together with another, keeping the events of both. SELD "
        "mixes only where each source still gets a track, and SED only clips of one kind",
        sweep=True,
    )
    microphone: float = setting(
        0.0,
        between(0, 4),
        "The size of each channel's errors of gain and phase, and of FOA's leakage. At 1 the worst "
        "rows are those of an uncalibrated microphone",
        task="seld",
        sweep=True,
    )
    lowpass: float = setting(
        0.0, SHARE, "The share of rows that lose up to their top octave", task="seld", sweep=True
    )
    reverb: float = setting(
        0.0, SHARE, "The share of rows that get a diffuse tail", task="seld", sweep=True
    )
    swap: float = setting(
        0.0, SHARE, "The share of rows with audio channel swapping (ACS)", task="seld", sweep=True
    )
    speed: float = setting(
        0.0, between(0, 0.9), "The largest change of speed, as a share", task="seld", sweep=True
    )
    slowest: float = setting(
        1.0,
        between(0.25, 4),
        "The lowest rate at which weak clips' waveforms are stretched",
        task="sed",
        sweep=True,
    )
    fastest: float = setting(1.0, between(0.25, 4), "The highest such rate", task="sed", sweep=True)
    semitones: float = setting(
        0.0, between(0, 12), "Their largest pitch shift", task="sed", sweep=True
    )
    time_shift: float = setting(
        0.0, SHARE, "Their largest circular shift, as a share", task="sed", sweep=True
    )
    frame_shift: int = setting(
        0, SIZE, "The largest circular shift of any row, in label frames", task="sed", sweep=True
    )
    mixup: float = setting(
        0.0,
        SHARE,
        "The share of rows blended with another of their kind, labels included",
        task="sed",
        sweep=True,
    )
    teacher_snr_db: float = setting(
        0.0,
        SIZE,
        "The level of the signal over noise that only the teacher hears. 0 is no noise",
        task="sed",
        sweep=True,
    )
