"""A recording's picture, from its stored features and what a task found in it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seldjax.data.store import Column, overview
from seldjax.decoding.detections import Detections
from seldjax.events import Event, Frames, Spans
from seldjax.features.spectral import band_hertz
from seldjax.tasks.base import AudioTask


def picture_of(
    name: str,
    task: AudioTask,
    features: Column,
    found: Detections,
    events: Sequence[Event],
    *,
    truth: Frames | Spans | None = None,
    span: tuple[float, float] | None = None,
) -> Any:
    """Draws the first recording of `features`, or the seconds of `span`."""
    from seldjax import plots

    first, end = found.scores.touched(*span or (0, np.inf))
    return plots.recording(
        name,
        overview(features, end, task.features.mels, first=first),
        found.scores.between(first, end),
        events,
        task.classes,
        frames=found.frames,
        truth=truth,
        hertz=band_hertz(task.features),
    )
