"""What the DCASE SELD scorers count, for many files at once.

A cell is one class in one segment of one file. Segments are 1 s, or from 2024 one frame.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seldjax.errors import UserError
from seldjax.events import Frames
from seldjax.metrics.arrays import assign, ranks, runs


class Rules(NamedTuple):
    """How one year's scorer differs from the others."""

    pools_classes: bool = False  # rather than averaging their scores
    ends_at_reference: bool = False  # whose last frame is taken as a file's length
    distance: bool = False  # it scores distance, and single frames rather than segments


METRICS = {
    "dcase2020": Rules(pools_classes=True),
    "dcase2021": Rules(pools_classes=True),
    "dcase2022": Rules(ends_at_reference=True),
    "dcase2024": Rules(ends_at_reference=True, distance=True),
    "dcase2025": Rules(ends_at_reference=True, distance=True),
}
EPS = np.finfo(np.float64).eps
MAX_ANGLE = 20
MAX_RELATIVE_DISTANCE = 1

Pairs = Sequence[tuple[Frames, Frames]]  # each file's reference and prediction
Counts = dict[str, np.ndarray]


def count_by_file(pairs: Pairs, *, metric: str, classes: int) -> Counts:
    """Pairs reference and predicted sources at the least total angle, and counts the outcomes.

    Returns arrays of (files, classes), except for `errors`, which is (files,). `references` and
    `predictions` are sources. `matched` ones are `hits` or misplaced, and add to `angle` (degrees)
    and `distance` (relative error). The rest are `missed` or `extra`. `errors` is the numerator of
    ER, and `class_errors` what it would be for each class alone.
    """
    if metric not in METRICS:
        raise UserError(f"The SELD metric {metric!r} is unknown. Use {', '.join(METRICS)}.")
    unit = 1 if METRICS[metric].distance else 10
    ref, ref_file = _stack([pair[0] for pair in pairs], classes, metric, "reference")
    pred, pred_file = _stack([pair[1] for pair in pairs], classes, metric, "prediction")
    segments = max(ref.frame.max(initial=0), pred.frame.max(initial=0)) // unit + 1
    end = np.full(len(pairs), segments * unit)
    if METRICS[metric].ends_at_reference:
        end[:] = 0
        np.maximum.at(end, ref_file, -(-ref.frame // unit) * unit)

    def by_cell(rows: Frames, file: np.ndarray) -> tuple[Frames, np.ndarray]:
        segment, within = np.divmod(rows.frame, unit)
        key = ((file * segments + segment) * classes + rows.label) * unit + within
        order = np.argsort(key, kind="stable")
        order = order[(rows.frame < end[file])[order]]
        return rows[order], key[order]

    cells, counts = _count_cells(*by_cell(ref, ref_file), *by_cell(pred, pred_file), metric, unit)

    misplaced = counts["matched"] - counts["hits"]
    false = counts["extra"] + (0 if metric == "dcase2020" else misplaced)
    absent = counts["missed"] + (misplaced if metric == "dcase2020" else 0)
    counts["class_errors"] = np.maximum(false, absent)
    segment, label = np.divmod(cells, classes)
    file = segment // segments
    slot = file * classes + label
    totals = {
        name: np.bincount(slot, values, len(pairs) * classes).reshape(len(pairs), classes)
        for name, values in counts.items()
    }
    # Substitutions, deletions and insertions add up to the larger of a segment's two tallies.
    first, _ = runs(segment)
    errors = np.maximum(np.add.reduceat(false, first), np.add.reduceat(absent, first))
    totals["errors"] = np.bincount(file[first], errors, len(pairs))
    return {name: values.astype(np.float64) for name, values in totals.items()}


def _stack(files: list[Frames], classes: int, metric: str, side: str) -> tuple[Frames, np.ndarray]:
    rows = Frames.concatenate(files)
    unknown = rows.label[(rows.label < 0) | (rows.label >= classes)]
    if len(unknown):
        raise UserError(
            f"A {side} has class {unknown[0]}, but the classes are 0 to {classes - 1}. "
            "Give the dataset's own classes."
        )
    if METRICS[metric].distance and np.isnan(rows.distance).any():
        raise UserError(f"{metric} scores distance, which a {side} lacks. Use dcase2022.")
    return rows, np.repeat(np.arange(len(files)), np.array([len(f) for f in files], int))


def _count_cells(
    ref: Frames, ref_key: np.ndarray, pred: Frames, pred_key: np.ndarray, metric: str, unit: int
) -> tuple[np.ndarray, Counts]:
    """Returns the cells that hold anything, and their counts. A key is cell * unit + frame."""
    ref_cell, pred_cell = ref_key // unit, pred_key // unit
    cells = np.sort(np.concatenate([ref_cell, pred_cell]), kind="stable")
    cells = cells[runs(cells)[0]]
    ref_cell, pred_cell = np.searchsorted(cells, ref_cell), np.searchsorted(cells, pred_cell)
    position = ranks(ref_key)
    references, predictions = np.zeros((2, len(cells)), np.int64)
    np.maximum.at(references, ref_cell, position + 1)
    np.maximum.at(predictions, pred_cell, ranks(pred_key) + 1)

    by_year = {"dcase2024": _cartesian_angles, "dcase2025": _folded_azimuths}
    angles = by_year.get(metric, _polar_angles)
    i, j, angle = assign(ref_key, pred_key, functools.partial(angles, ref, pred))
    if metric == "dcase2020":  # A cell is one track, and a frame's angles are added up.
        references, predictions = np.sign(references), np.sign(predictions)
        first, _ = runs(ref_key[i])
        angle = np.bincount(np.cumsum(ranks(ref_key[i]) == 0) - 1, angle)
        i = i[first]
        position = np.zeros_like(position)

    # A track is a place in the order of a frame's reference rows, whatever their track column.
    track = (np.cumsum(references) - references)[ref_cell[i]] + position[i]
    frames = np.bincount(track)
    tracks = np.flatnonzero(frames)
    angle = np.bincount(track, angle)[tracks] / frames[tracks]
    distance = np.zeros(len(tracks))
    if METRICS[metric].distance:  # Here a track is a single pair.
        distance = np.abs(ref.distance[i] - pred.distance[j]) / (ref.distance[i] + EPS)
    track_cell = np.repeat(np.arange(len(cells)), references)[tracks]
    per_cell = functools.partial(np.bincount, track_cell, minlength=len(cells))
    matched = per_cell()

    # Where the two sides share no frame, it is the predictions that count as missed.
    apart = (matched == 0) & (references > 0) & (predictions > 0)
    return cells, {
        "references": references,
        "predictions": predictions,
        "matched": matched,
        "hits": per_cell((angle <= MAX_ANGLE) & (distance <= MAX_RELATIVE_DISTANCE)),
        "angle": per_cell(angle),
        "distance": per_cell(distance),
        "missed": np.where(apart, predictions, np.maximum(references - predictions, 0)),
        "extra": np.where(apart, 0, np.maximum(predictions - references, 0)),
    }


# Whole-degree labels often lie exactly 20 degrees apart, where rounding decides a hit. So these
# keep the official order of operations, and do not use the more accurate `geometry`.


def _radians(rows: Frames, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return rows.azimuth[index] * np.pi / 180, rows.elevation[index] * np.pi / 180


def _degrees(cosine: np.ndarray) -> np.ndarray:
    return np.arccos(np.clip(cosine, -1, 1)) * 180 / np.pi


def _polar_angles(ref: Frames, pred: Frames, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    (a1, e1), (a2, e2) = _radians(ref, i), _radians(pred, j)
    return _degrees(np.sin(e1) * np.sin(e2) + np.cos(e1) * np.cos(e2) * np.cos(np.abs(a1 - a2)))


def _cartesian_angles(ref: Frames, pred: Frames, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    def unit(azimuth: np.ndarray, elevation: np.ndarray) -> np.ndarray:
        level = np.cos(elevation)
        vector = np.array([np.cos(azimuth) * level, np.sin(azimuth) * level, np.sin(elevation)])
        return vector / np.sqrt(sum(vector**2) + 1e-10)

    x, y, z = unit(*_radians(ref, i)) * unit(*_radians(pred, j))
    return _degrees(x + y + z)


def _folded_azimuths(ref: Frames, pred: Frames, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    def fold(azimuth: np.ndarray) -> np.ndarray:
        azimuth = (azimuth + 180) % 360 - 180
        return np.where(abs(azimuth) > 90, np.copysign(180, azimuth) - azimuth, azimuth)

    return abs(fold(ref.azimuth[i]) - fold(pred.azimuth[j]))
