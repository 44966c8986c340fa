"""Joining the events of one short stretch after another into whole events."""

import dataclasses

import numpy as np

from seldjax import geometry
from seldjax.decoding.accdoa import JUMP_DEGREES
from seldjax.events import Event
from seldjax.metrics.arrays import assign

_SAME_TIME = 1e-3  # seconds


@dataclasses.dataclass
class _Open:
    """An event so far: its last piece, and sums over its seconds."""

    onset: float
    last: Event
    sums: np.ndarray  # of 1, confidence, distance, x, y and z

    def add(self, piece: Event) -> None:
        values = [1, piece.confidence or 0, piece.distance or 0, *_direction(piece)]
        self.last, self.sums = piece, self.sums + (piece.offset - piece.onset) * np.array(values)

    def event(self) -> Event:
        _, confidence, distance, *direction = (self.sums / self.sums[0]).tolist()
        event = self.last._replace(onset=self.onset, confidence=round(confidence, 3))
        if event.azimuth is not None:
            azimuth, elevation = (np.round(geometry.to_polar(direction), 1) + 0.0).tolist()
            event = event._replace(azimuth=azimuth, elevation=elevation)
        return event if event.distance is None else event._replace(distance=round(distance, 2))


def _direction(event: Event) -> np.ndarray:
    return geometry.to_cartesian(event.azimuth or 0, event.elevation or 0)


class EventJoiner:
    """A piece carries on the nearest event of its class that reached the last stretch's end."""

    def __init__(self) -> None:
        self._open: list[_Open] = []

    @property
    def labels(self) -> list[str]:
        """Those of the events that are going on."""
        return [each.last.label for each in self._open]

    def add(
        self, pieces: list[Event], start: float, stop: float, origin: float
    ) -> tuple[list[Event], list[Event]]:
        """Takes the events of a stretch, whose times count from `origin`.

        Returns the events that begin in it, as they are so far, and those that have ended.
        """
        first = sorted((p for p in pieces if p.onset < start + _SAME_TIME), key=lambda p: p.label)
        later = [piece for piece in pieces if piece.onset >= start + _SAME_TIME]
        earlier = sorted(self._open, key=lambda each: each.last.label)
        partners = _pair([each.last for each in earlier], first)
        ended = [each.event() for i, each in enumerate(earlier) if i not in partners.values()]
        started, self._open = [], []
        for i, piece in enumerate(first + later):
            goes_on = piece.offset > stop - _SAME_TIME
            onset, offset = (round(origin + time, 4) for time in piece[:2])
            piece = piece._replace(onset=onset, offset=offset)
            own = earlier[partners[i]] if i in partners else _Open(onset, piece, np.zeros(6))
            own.add(piece)
            started += [] if i in partners else [own.event()]
            if goes_on:
                self._open.append(own)
            else:
                ended.append(own.event())
        return started, sorted(ended, key=lambda event: event.offset)

    def close(self) -> list[Event]:
        """Ends the events that are still going on, and returns them."""
        ended, self._open = [each.event() for each in self._open], []
        return ended


def _pair(before: list[Event], after: list[Event]) -> dict[int, int]:
    """The index in `before` of each event of `after` that carries one on. Both are by label."""
    if not before or not after:
        return {}
    keys = np.unique([event.label for event in before + after], return_inverse=True)[1]
    old, new = (np.array([*map(_direction, events)]) for events in (before, after))
    i, j, angle = assign(
        keys[: len(before)],
        keys[len(before) :],
        lambda i, j: geometry.angle_between(old[i], new[j]),
    )
    is_near = angle < JUMP_DEGREES
    return dict(zip(j[is_near].tolist(), i[is_near].tolist(), strict=True))
