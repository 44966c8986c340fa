"""Random labels, about as dense as the challenges' own."""

import numpy as np

from seldjax.events import Frames, Spans


def random_frames(rng: np.random.Generator, classes: int, frames: int = 600) -> Frames:
    """Three tracks of static 2 s events, each sounding half of the time."""
    rows = [
        (frame, label, track, azimuth, elevation, np.nan)
        for start in range(0, frames, 20)
        for track in np.flatnonzero(rng.random(3) < 0.5)
        for label, azimuth, elevation in [rng.integers([0, -180, -45], [classes, 180, 45])]
        for frame in range(start, start + 20)
    ]
    return Frames.of(np.array(sorted(rows)))


def random_spans(rng: np.random.Generator, classes: int, clips: int) -> Spans:
    """Four events in each 10 s clip."""
    clip = np.arange(clips).repeat(4)
    onset, length = rng.uniform([0, 0.3], [7, 3], (len(clip), 2)).T
    return Spans(clip, rng.integers(classes, size=len(clip)), onset, onset + length)
