"""Tables of events, in memory. Classes and clips are indices into lists that the caller holds."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

FRAME_SECONDS = 0.1  # the hop of SELD labels
ANNOTATED = "annotated"  # the label of a span in which every event is labelled; never a class


class _EventFields(NamedTuple):
    onset: float
    offset: float
    label: str
    azimuth: float | None = None
    elevation: float | None = None
    distance: float | None = None


class Event(_EventFields):
    """Describes one sound event, in seconds, degrees and metres. What is not known is None.

    It is a tuple of onset, offset, label, azimuth, elevation and distance. A predicted one also has
    a `confidence` from 0 to 1, which is its mean score and no part of the tuple.
    """

    confidence: float | None = None

    def __new__(cls, *fields: Any, confidence: float | None = None, **named: Any) -> Self:
        event = super().__new__(cls, *fields, **named)
        if confidence is not None:
            event.confidence = confidence
        return event

    def _replace(self, **changes: Any) -> Self:  # type: ignore[misc,override]
        return type(self)(**{**self._asdict(), "confidence": self.confidence, **changes})

    def __repr__(self) -> str:
        more = "" if self.confidence is None else f", confidence={self.confidence}"
        return f"{super().__repr__()[:-1]}{more})"


@dataclasses.dataclass(frozen=True, eq=False)
class _Columns:
    """Holds a table as 1-D arrays of one length. A mask, slice or index array selects rows."""

    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in dataclasses.fields(self)]

    def __len__(self) -> int:
        return len(self._columns()[0])

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(column[rows] for column in self._columns()))

    @classmethod
    def of(cls, rows: Sequence[Sequence[float]] | np.ndarray = ()) -> Self:
        """Builds a table from rows that hold the fields in order. With no rows it is empty."""
        fields = dataclasses.fields(cls)
        columns = np.asarray(rows, np.float64).reshape(-1, len(fields)).T
        return cls(*(c.astype(f.metadata["dtype"]) for f, c in zip(fields, columns, strict=True)))

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """Joins the rows of several tables, in order."""
        parts = (table._columns() for table in [cls.of(), *tables])
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


_INDEX = {"dtype": np.int64}
_REAL = {"dtype": np.float64}


@dataclasses.dataclass(frozen=True, eq=False)
class Frames(_Columns):
    """Holds one recording's SELD labels: a row for each source in each 100 ms frame.

    `label` is a class's index, and angles are in degrees. `distance` is in metres, and NaN where
    it is unknown. Rows keep their file's order, on which the official scores depend.
    """

    frame: np.ndarray = dataclasses.field(metadata=_INDEX)
    label: np.ndarray = dataclasses.field(metadata=_INDEX)
    track: np.ndarray = dataclasses.field(metadata=_INDEX)
    azimuth: np.ndarray = dataclasses.field(metadata=_REAL)
    elevation: np.ndarray = dataclasses.field(metadata=_REAL)
    distance: np.ndarray = dataclasses.field(metadata=_REAL)


@dataclasses.dataclass(frozen=True, eq=False)
class Spans(_Columns):
    """Holds the SED labels of any number of clips: a row for each event.

    `clip` and `label` are indices, and `onset` and `offset` are seconds from the clip's start.
    """

    clip: np.ndarray = dataclasses.field(metadata=_INDEX)
    label: np.ndarray = dataclasses.field(metadata=_INDEX)
    onset: np.ndarray = dataclasses.field(metadata=_REAL)
    offset: np.ndarray = dataclasses.field(metadata=_REAL)

    @classmethod
    def of_clips(cls, tables: Sequence[Self]) -> Self:
        """Joins a table for each clip into one, whose `clip` is that table's index."""
        clips = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        return dataclasses.replace(cls.concatenate(tables), clip=clips)


class FrameScores(NamedTuple):
    """Holds one clip's SED scores, as (frames, classes) `values` and (frames + 1,) `edges`.

    Frame i lasts from `edges[i]` to `edges[i + 1]` seconds.
    """

    edges: np.ndarray
    values: np.ndarray

    def between(self, first: int, end: int) -> "FrameScores":
        """Returns the frames from `first` up to `end`, with their own times."""
        return FrameScores(self.edges[first : end + 1], self.values[first:end])

    def touched(self, onset: Any, offset: Any) -> tuple[Any, Any]:
        """Returns the first frame that a span of seconds touches, and the one after the last.

        That is one frame at least. The times are numbers, or arrays of one shape.
        """
        last = len(self.values) - 1
        first = np.clip(np.searchsorted(self.edges, onset, "right") - 1, 0, last)
        return first, np.clip(np.searchsorted(self.edges, offset), first + 1, last + 1)

    def means(self, spans: Spans) -> np.ndarray:
        """Returns the mean score of each span's class, over the frames that it touches."""
        rows = zip(*self.touched(spans.onset, spans.offset), spans.label, strict=True)
        return np.array([self.values[a:b, label].mean(dtype=float) for a, b, label in rows])


def annotated_spans(events: Iterable[Event]) -> list[tuple[float, float]]:
    """Lists the (onset, offset) seconds that `annotated` labels cover, in order.

    Spans that overlap or touch are joined.
    """
    spans: list[tuple[float, float]] = []
    for onset, offset in sorted(event[:2] for event in events if event.label == ANNOTATED):
        if spans and onset <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(offset, spans[-1][1]))
        elif offset > onset:
            spans.append((onset, offset))
    return spans


def events_within(events: Iterable[Event], start: float, stop: float) -> list[Event]:
    """Cuts the events to the span from `start` to `stop` seconds, and counts times from `start`.

    Events outside the span, and `annotated` labels, are left out.
    """
    return [
        event._replace(
            onset=max(event.onset, start) - start, offset=min(event.offset, stop) - start
        )
        for event in events
        if event.onset < stop and event.offset > start and event.label != ANNOTATED
    ]
