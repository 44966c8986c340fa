"""What a decoder finds in one recording, in either task."""

from typing import NamedTuple

import numpy as np

from seldjax.events import Frames, FrameScores


class Detections(NamedTuple):
    """What was found in one recording."""

    scores: FrameScores
    frames: Frames | None = None  # SELD alone
    tags: np.ndarray | None = None  # SED alone: the classes that the clip as a whole holds
    activity: np.ndarray | None = None  # SELD alone: that of each row of `frames`

    def between(self, first: int, end: int) -> "Detections":
        """Returns what was found from frame `first` up to `end`, with its own times."""
        part = self._replace(scores=self.scores.between(first, end))
        if self.frames is None or self.activity is None:
            return part
        rows = (self.frames.frame >= first) & (self.frames.frame < end)
        return part._replace(frames=self.frames[rows], activity=self.activity[rows])
