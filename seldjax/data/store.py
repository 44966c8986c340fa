"""Named, frame-major arrays of many recordings. Positions count label frames."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from seldjax.data.cache import read_entry


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """One array for each recording. `read(recording, start, stop)` gives its frames that exist."""

    read: Callable[[int, int, int], np.ndarray]
    fill: np.ndarray  # the frame that stands past a recording's end
    rate: int = 1  # its frames in each label frame

    @classmethod
    def of_files(cls, paths: Sequence[Path], fill: np.ndarray, rate: int) -> "Column":
        """Makes a column of entries of the cache."""
        return cls(lambda i, start, stop: read_entry(paths[i], fill, start, stop), fill, rate)

    def repeating(self, lengths: np.ndarray) -> "Column":
        """Returns a column in which a recording of `lengths` label frames repeats, unpadded."""

        def read(recording: int, start: int, stop: int) -> np.ndarray:
            end = min(stop, lengths[recording] * self.rate)
            found = self.read(recording, start, end)
            for size in (end - start, stop - start):  # first to whole label frames
                if 0 < len(found) < size:
                    found = np.resize(found, (size, *self.fill.shape))
            return found

        return dataclasses.replace(self, read=read)

    def cut(self, recordings: np.ndarray, starts: np.ndarray, span: int) -> np.ndarray:
        """Reads `span` label frames from each start, as (rows, span x rate, ...)."""
        rows = np.empty((len(starts), span * self.rate, *self.fill.shape), self.fill.dtype)
        for row, recording, start in zip(rows, recordings, starts, strict=True):
            self.read_into(row, recording, start)
        return rows

    def read_into(self, frames: np.ndarray, recording: int, start: int) -> None:
        """Fills `frames` from a recording's label frame `start` on."""
        found = self.read(recording, start * self.rate, start * self.rate + len(frames))
        frames[: len(found)], frames[len(found) :] = found, self.fill


@dataclasses.dataclass(frozen=True, eq=False)
class Store:
    """Recordings to be read `span` frames at a time."""

    lengths: np.ndarray
    columns: dict[str, Column]
    span: int

    @functools.cached_property
    def offsets(self) -> np.ndarray:
        """Where each recording starts in `packed`, and where the last ends."""
        return np.r_[0, np.maximum(self.lengths, self.span).cumsum()]

    @property
    def nbytes(self) -> int:
        """The size of all columns, when packed."""
        return int(self.offsets[-1]) * sum(c.rate * c.fill.nbytes for c in self.columns.values())

    def read(self, recording: int, start: int) -> dict[str, np.ndarray]:
        """Reads one span of every column."""
        row = np.array([recording]), np.array([start])
        return {name: column.cut(*row, self.span)[0] for name, column in self.columns.items()}

    def packed(self, name: str) -> np.ndarray:
        """Reads a whole column as (label frames, values). Short recordings are padded to a span."""
        column = self.columns[name]
        frames = np.empty((self.offsets[-1] * column.rate, *column.fill.shape), column.fill.dtype)
        for recording, part in enumerate(np.split(frames, self.offsets[1:-1] * column.rate)):
            column.read_into(part, recording, 0)
        return frames.reshape(self.offsets[-1], -1)

    def tile(self, hop: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the recording and start of spans, `hop` apart, that cover every recording."""
        last = np.maximum(self.lengths - self.span, 0)
        counts = -(-last // hop) + 1
        recordings = np.repeat(np.arange(len(counts)), counts)
        index = np.arange(len(recordings)) - (counts.cumsum() - counts)[recordings]
        return recordings, np.minimum(index * hop, last[recordings])


def label_frames(seconds: float, frame_seconds: float) -> int:
    """Returns how many label frames a recording has, to the nearest and at least one."""
    return max(1, math.floor(seconds / frame_seconds + 0.5))


def overview(
    features: Column, end: int, mels: int, *, first: int = 0, columns: int = 2000
) -> np.ndarray:
    """Shrinks the first recording's first log-mel to at most about (`columns`, mels), to draw.

    It covers the label frames from `first` up to `end`.
    """
    frames = end * features.rate
    group = -(-(end - first) * features.rate // columns)
    parts = []
    for start in range(first * features.rate, frames, 64 * group):
        piece = features.read(0, start, min(start + 64 * group, frames))[:, :mels, 0]
        if len(piece):
            parts.append(np.maximum.reduceat(np.float32(piece), np.arange(0, len(piece), group)))
    return np.concatenate(parts or [features.fill[None, :mels, 0].astype(np.float32)])
