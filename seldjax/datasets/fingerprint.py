"""The small summary of a training split from which the settings are planned."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seldjax.datasets.bands import Band, class_bands
from seldjax.datasets.dataset import Recording
from seldjax.datasets.labels import events_of, tags_of
from seldjax.metrics.intersection import merge_overlaps


class ClassPrint(NamedTuple):
    """Summarises one class. Times are in seconds, and what the labels do not show is None."""

    name: str
    length: float | None = None  # the median of its events'
    gap: float | None = None  # the lower quartile of those between its events
    band: Band | None = None  # where it stands out


class Fingerprint(NamedTuple):
    """Summarises a training split: all that the plan knows of the data."""

    classes: tuple[ClassPrint, ...]  # those that have a training example
    sample_rate: int  # the highest of the labelled recordings'
    recording_seconds: float  # the median length of the labelled recordings
    clip_seconds: float | None = None  # the 90th percentile of the weakly labelled ones' lengths
    activity: float | None = None  # the share of the time in which the mean class sounds
    events: int = 0  # with times, and if there are any, also the labels of whole clips


def fingerprint(
    recordings: Sequence[Recording], classes: Sequence[str], channel: int | None = None
) -> Fingerprint:
    """Summarises training recordings. It reads at most a few thousand short stretches of audio."""
    labelled = [recording for recording in recordings if recording.labelled]
    events, tagged = merge_overlaps(events_of(labelled)), set(tags_of(labelled).tolist())
    prints = []
    for label, band in enumerate(class_bands(labelled, len(classes), channel)):
        own = events[events.label == label]
        gaps = (own.onset[1:] - own.offset[:-1])[own.clip[1:] == own.clip[:-1]]
        if len(own) or label in tagged:
            length = _quantile(own.offset - own.onset, 0.5)
            prints.append(ClassPrint(classes[label], length, _quantile(gaps, 0.25), band))
    timed = sum(recording.seconds for recording in labelled if recording.tags is None)
    active = float(np.sum(events.offset - events.onset))
    return Fingerprint(
        tuple(prints),
        max(recording.sample_rate for recording in labelled),
        float(np.median([recording.seconds for recording in labelled])),
        _quantile([r.seconds for r in labelled if r.tags is not None], 0.9),
        active / timed / len(prints) if active else None,
        len(events) and len(events) + len(tags_of(labelled)),
    )


def _quantile(values: Sequence[float] | np.ndarray, share: float) -> float | None:
    return round(float(np.quantile(values, share)), 6) if len(values) else None
