"""The labels of recordings as events in seconds, whichever task they are of."""

from collections.abc import Sequence

import numpy as np

from seldjax.datasets.dataset import Recording
from seldjax.events import FRAME_SECONDS, Spans

_SLACK = 1e-3  # seconds, by which tables round


def spans_of(recording: Recording) -> Spans:
    """Returns a recording's events in seconds. In SELD, one is a run of one class and track."""
    if not recording.frames:
        return recording.spans or Spans.of()
    f = recording.frames
    f = f[np.lexsort((f.frame, f.track, f.label))]
    # STARSS gives several sources the same track. The nth row of a frame continues the nth.
    repeats = np.r_[False, ~np.diff([f.frame, f.track, f.label]).any(axis=0)]
    rows = np.arange(len(f))
    nth = rows - np.maximum.accumulate(np.where(repeats, 0, rows))
    order = np.lexsort((f.frame, nth, f.track, f.label))
    f, nth = f[order], nth[order]
    starts = np.r_[True, np.diff([f.frame - rows, nth, f.track, f.label]).any(axis=0)]
    onset, offset = f.frame[starts], f.frame[np.roll(starts, -1)] + 1
    return Spans(
        np.zeros_like(onset), f.label[starts], onset * FRAME_SECONDS, offset * FRAME_SECONDS
    )


def events_of(recordings: Sequence[Recording]) -> Spans:
    """Joins the recordings' events in one table, whose `clip` is each one's index in the list."""
    return Spans.of_clips([*map(spans_of, recordings)])


def tags_of(recordings: Sequence[Recording]) -> np.ndarray:
    """Joins the recordings' weak labels in one array of class indices."""
    return np.array([tag for r in recordings for tag in r.tags or ()], np.int64)


def late_labels(recordings: Sequence[Recording]) -> dict[str, float]:
    """Returns, by name, the seconds by which labels outlast the audio by more than rounding."""
    late = {}
    for r in recordings:
        if r.frames and (last := r.frames.frame.max() * FRAME_SECONDS) > r.seconds - _SLACK:
            late[r.name] = last + FRAME_SECONDS - r.seconds
        elif r.spans and (end := r.spans.offset.max()) > r.seconds + _SLACK:
            late[r.name] = end - r.seconds
    return late
