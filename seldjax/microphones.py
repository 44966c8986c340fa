"""Microphones as values: where each channel is, how it hears, and what follows from that."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from seldjax import geometry, limits
from seldjax.errors import UserError, require
from seldjax.events import Frames

Rows = tuple[tuple[float, ...], ...]

_TOLERANCE = 1e-3  # metres: nearer than this, two places are one
_UP, _AHEAD, _LEFT = np.eye(3)[[2, 0, 1]]


def _rows(values: ArrayLike) -> Rows:
    return tuple(map(tuple, (np.asarray(values, float).round(9) + 0.0).tolist()))


@dataclasses.dataclass(frozen=True)
class MicArray:
    """The channels of a recorder. `of` makes one from positions alone.

    A channel at r hears a plane wave from the unit direction u as early as (r . u) / c, and with
    the gain `pattern @ (1, *u)`.
    """

    positions: Rows  # (channels, 3), in metres
    patterns: Rows  # (channels, 4)
    on_sphere: bool = False  # a rigid one about the origin, which shades its far side
    name: str = dataclasses.field(default="", compare=False, repr=False)  # of a preset
    # The channels of a device's own files, where they hold others too. They count from 1.
    wiring: tuple[int, ...] = dataclasses.field(default=(), compare=False, repr=False)
    file_channels: int = dataclasses.field(default=0, compare=False, repr=False)

    @classmethod
    def of(cls, positions: ArrayLike, source: object = "The array") -> Self:
        """Makes an open array of omnidirectional microphones, from (channels, 3) metres.

        It refuses positions that no array has, in a message that names their `source`.
        """
        points = np.asarray(positions, float)
        require(
            points.ndim == 2 and points.shape[1] == 3 and len(points) > 1,
            f"{source} needs x, y and z for each of two or more microphones.",
        )
        require(bool(np.isfinite(points).all()), f"{source} has a position that is no number.")
        limits.check(len(points), limits.MAX_MICROPHONES, f"{source}: the number of microphones")
        array = cls(_rows(points), _rows([(1, 0, 0, 0)] * len(points)))
        if array.aperture > limits.MAX_APERTURE:
            raise UserError(
                f"{source} has microphones {array.aperture:g} m apart, past the limit of "
                f"{limits.MAX_APERTURE} m. Its positions seem to be in centimetres or millimetres. "
                "Give them in metres."
            )
        if (spacings := array.spacings).min() < _TOLERANCE:
            first, second = np.add(array.pairs[spacings.argmin()], 1)
            raise UserError(
                f"{source} has microphones {first} and {second} in one place. Give each its own "
                "position, in metres, and leave out channels that are no microphones."
            )
        return array

    def __len__(self) -> int:
        return len(self.positions)

    def __str__(self) -> str:
        """Its value as `data.array`: a preset's name, or "x,y,z; x,y,z; ..."."""
        return self.name or "; ".join(",".join(map(repr, row)) for row in self.positions)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Every two channels, counted from 0."""
        return list(itertools.combinations(range(len(self)), 2))

    @property
    def offsets(self) -> np.ndarray:
        """The (channels, 3) positions, from their own centre."""
        return np.array(self.positions) - np.mean(self.positions, axis=0)

    @property
    def spacings(self) -> np.ndarray:
        """The metres between the microphones of each pair."""
        first, second = np.transpose(self.pairs)
        return np.linalg.norm(self.offsets[first] - self.offsets[second], axis=1)

    @functools.cached_property
    def aperture(self) -> float:
        """The widest spacing. It is 0 for a coincident array, which hears directions by level."""
        return float(self.spacings.max())

    @property
    def landmarks(self) -> np.ndarray:
        """What tells the channels apart, as (channels, 3): their offsets, or else their aims."""
        return self.offsets if self.aperture else np.array(self.patterns)[:, 1:]

    @functools.cached_property
    def omni(self) -> np.ndarray:
        """The (channels,) weights that mix a coincident array to one omnidirectional signal."""
        return np.linalg.pinv(self.patterns)[0]

    @property
    def diffuse_covariance(self) -> np.ndarray:
        """The (channels, channels) covariance in a diffuse field, if all were in one place."""
        patterns = np.array(self.patterns)
        return patterns * [1, 1 / 3, 1 / 3, 1 / 3] @ patterns.T

    @functools.cached_property
    def axes(self) -> np.ndarray:
        """The orthonormal (1 to 3, 3) axes along which it can tell a direction's component."""
        _, _, axes = np.linalg.svd(self.landmarks)
        extents = np.ptp(self.landmarks @ axes.T, axis=0)
        return axes[extents > max(_TOLERANCE, 0.02 * extents.max())]

    @functools.cached_property
    def side(self) -> np.ndarray:
        """The unit vector towards which `fold` turns what the array cannot tell, or zeros.

        That is up for a level array, and otherwise as nearly ahead as can be, or to the left.
        """
        if len(self.axes) == 3:
            return np.zeros(3)
        choices = np.array([_AHEAD, _LEFT] if len(self.axes) == 1 else [_UP, _AHEAD, _LEFT])
        across = choices - choices @ self.axes.T @ self.axes
        first = across[np.argmax(np.linalg.norm(across, axis=1) > 0.5)]
        return first / np.linalg.norm(first)

    def fold(self, vectors: np.ndarray) -> np.ndarray:
        """Replaces (..., 3) directions by the one on its `side` that it hears alike.

        A flat array hears a source and its mirror image alike, and a line hears a whole cone alike.
        """
        if len(self.axes) == 3:
            return vectors
        along = vectors @ self.axes.T @ self.axes
        return along + np.linalg.norm(vectors - along, axis=-1, keepdims=True) * self.side

    def fold_frames(self, frames: Frames) -> Frames:
        """Does as `fold` does, to label rows."""
        if len(self.axes) == 3:
            return frames
        folded = self.fold(geometry.to_cartesian(frames.azimuth, frames.elevation))
        azimuth, elevation = np.round(geometry.to_polar(folded), 6) + 0.0
        return dataclasses.replace(frames, azimuth=azimuth, elevation=elevation)

    @property
    def folding(self) -> tuple[str, ...]:
        """A note that says how directions are folded, if they are."""
        if len(self.axes) == 3:
            return ()
        side = "{:.0f} and elevation {:.0f}".format(*np.round(geometry.to_polar(self.side)) + 0.0)
        side = "above it" if self.side[2] > 0.999 else f"the side of azimuth {side}"
        why = "tells only the angle to its axis" if len(self.axes) == 1 else "is flat"
        return (f"The array {why}, so all directions are folded to {side}.",)

    def channel_swap(self, symmetry: np.ndarray) -> np.ndarray | None:
        """Finds the swap of channels that turns or mirrors a scene by the (3, 3) `symmetry`.

        With this (channels, channels) matrix, `audio @ swap.T` sounds as if each source at v were
        at `symmetry @ v`. A row has one entry, 1 or -1. Returns None if there is no such swap.
        """
        patterns = np.array(self.patterns)
        # Channel i now hears what the channel that `symmetry` carries onto it heard.
        gaps = np.linalg.norm(self.offsets[:, None] - self.offsets @ symmetry.T, axis=-1)
        moved = np.c_[patterns[:, :1], patterns[:, 1:] @ symmetry.T]
        same, opposite = (np.isclose(patterns[:, None], s * moved).all(axis=-1) for s in (1, -1))
        swap = (gaps < _TOLERANCE) * (1.0 * same - opposite)
        return swap if (abs(swap).sum(axis=1) == 1).all() else None

    @functools.cached_property
    def symmetries(self) -> np.ndarray:
        """The turns and mirrorings that a swap of channels can make: (n, 3, 3), identity first.

        They keep the vertical axis, or for a flat array or a line its `side`.
        """
        if len(self.axes) == 1:
            candidates = [np.eye(3), np.eye(3) - 2 * self.axes.T @ self.axes]
        elif len(self.axes) == 2:
            candidates = _turns_about(self.side, self.landmarks)
        else:
            level = _turns_about(_UP, self.landmarks)
            candidates = level + [np.diag([1, 1, -1]) @ turn for turn in level]
        found = {
            swap.astype(np.int8).tobytes(): matrix.round(12) + 0.0
            for matrix in candidates
            if (swap := self.channel_swap(matrix)) is not None
        }
        return np.array(sorted(found.values(), key=_simplest_first))


def _turns_about(axis: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
    """The turns and mirrorings about `axis` that put the outermost point in line with another."""
    flat = points - np.outer(points @ axis, axis)
    radii = np.linalg.norm(flat, axis=1)
    aims = flat[radii > radii.max() / 2] / radii[radii > radii.max() / 2, None]

    def frame(aim: np.ndarray, hand: int) -> np.ndarray:
        return np.array([aim, hand * np.cross(axis, aim), axis])

    start = frame(flat[radii.argmax()] / radii.max(), 1)
    return [frame(aim, hand).T @ start for aim in (*aims, *-aims) for hand in (1, -1)]


def _simplest_first(matrix: np.ndarray) -> tuple:
    is_other = not np.allclose(matrix, np.eye(3))
    return is_other, *np.round([abs(matrix[0, 1]), *-matrix.sum(axis=1)], 6)


def _coincident(name: str, *patterns: tuple[int, ...]) -> MicArray:
    return MicArray(_rows(np.zeros((len(patterns), 3))), _rows(patterns), name=name)


def _preset(
    name: str, radius: float, azimuths: list, elevations: ArrayLike = 0, **more: Any
) -> MicArray:
    array = MicArray.of(radius * geometry.to_cartesian(azimuths, elevations))
    return dataclasses.replace(array, name=name, **more)


AMBIX = _coincident("ambix", (1, 0, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1), (0, 1, 0, 0))  # W, Y, Z, X
STEREO = _coincident("stereo", (1, 0, 1, 0), (1, 0, -1, 0))  # DCASE 2025's W + Y and W - Y
TETRAHEDRON = _preset(
    "tetrahedron", 0.042, [45, -45, 135, -135], [35, -35, -35, 35], on_sphere=True
)
# The ReSpeakers' axes and wiring are those of ODAS's configurations.
PRESETS = {
    array.name: array
    for array in (
        TETRAHEDRON,
        STEREO,
        _preset("respeaker-usb", 0.032, [180, 270, 0, 90], wiring=(2, 3, 4, 5), file_channels=6),
        _preset("respeaker-4", 0.0405, [180, 90, 0, 270]),
        _preset(
            "respeaker-6",
            0.0463,
            [120, 180, 240, 300, 0, 60],
            wiring=(1, 2, 3, 4, 5, 6),
            file_channels=8,
        ),
    )
}


def by_layout(layouts: Sequence[str], array: MicArray) -> dict[str, MicArray]:
    """Returns what recorded each of those `layouts` that have directions."""
    known = {"foa": AMBIX, "mic": array}
    return {layout: known[layout] for layout in layouts if layout in known}
