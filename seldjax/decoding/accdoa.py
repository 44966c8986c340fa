"""ACCDOA outputs to SELD label rows, and those to and from events in seconds."""

import collections
import functools
from collections.abc import Sequence

import numpy as np

from seldjax import geometry
from seldjax.decoding import tuning
from seldjax.errors import UserError
from seldjax.events import FRAME_SECONDS, Event, Frames
from seldjax.metrics import seld
from seldjax.metrics.arrays import assign, ranges, ranks

DEFAULT_THRESHOLD = 0.5
MAX_TRACKS = 3
MERGE_DEGREES = 15  # Tracks closer than this are one source.
JUMP_DEGREES = 60  # A source cannot move this far between two frames.
_FRAMES_PER_SECOND = round(1 / FRAME_SECONDS)
_THRESHOLDS = np.arange(4, 17) / 20
# Over the root of the number of examples. Each class is another chance to fit noise.
_POOLED_GAIN, _CLASS_GAIN = 0.1, 0.3


def with_hysteresis(outputs: np.ndarray, low: float) -> np.ndarray:
    """Lengthens each unbroken run of vectors longer than `low` to its longest.

    A threshold then keeps or drops whole runs, which is double thresholding. `outputs` is as in
    `to_frames`, and a `low` of 0 changes nothing.
    """
    if not low:
        return outputs
    lengths = np.linalg.norm(outputs[..., :3], axis=-1).T  # so that each sequence is in one piece
    is_above = lengths > low
    is_first = np.diff(is_above, prepend=False)[is_above]
    inside, gains = lengths[is_above], np.ones_like(lengths)
    peaks = np.maximum.reduceat(inside, np.flatnonzero(is_first))
    gains[is_above] = peaks[np.cumsum(is_first) - 1] / inside
    return np.concatenate([outputs[..., :3] * gains.T[..., None], outputs[..., 3:]], axis=-1)


def to_frames(
    outputs: np.ndarray,
    thresholds: np.ndarray | float = DEFAULT_THRESHOLD,
    *,
    merge_degrees: float = MERGE_DEGREES,
) -> Frames:
    """Decodes (frames, 1 to 3 tracks, classes, 3 or 4) ACCDOA outputs into label rows.

    A track is active where its x, y, z is longer than the threshold: one number, or one a class.
    A fourth value is the distance in metres. Active tracks of a class that are less than
    `merge_degrees` apart become their mean. Rows are rounded to whole degrees and centimetres, as
    files hold them, so that both score the same.
    """
    return to_rows(outputs, thresholds, merge_degrees)[0]


def to_rows(
    outputs: np.ndarray, thresholds: np.ndarray | float, merge_degrees: float = MERGE_DEGREES
) -> tuple[Frames, np.ndarray]:
    """Does as `to_frames` does, and also returns each row's activity: its length, up to 1."""
    outputs = np.asarray(outputs, np.float64)
    if outputs.ndim != 4 or outputs.shape[1] > MAX_TRACKS or outputs.shape[3] not in (3, 4):
        raise ValueError(f"Expected (frames, 1 to 3 tracks, classes, 3 or 4), not {outputs.shape}.")
    xyz = outputs[..., :3]
    active = np.sqrt(np.einsum("...i,...i", xyz, xyz)) > thresholds
    frame, label = np.nonzero(active.any(axis=1))
    sources, active = outputs[frame, :, label], active[frame, :, label]
    sources[..., 3:] = np.maximum(sources[..., 3:], 0)
    if outputs.shape[1] > 1:
        sources, active = _merge_tracks(sources, active, merge_degrees)
    row, _ = np.nonzero(active)
    sources = sources[active]
    azimuth, elevation = np.rint(geometry.to_polar(sources[:, :3])) + 0.0  # No negative zero.
    distance = sources[:, 3].round(2) if outputs.shape[3] == 4 else np.full(len(row), np.nan)
    activity = np.minimum(np.linalg.norm(sources[:, :3], axis=1), 1)
    return Frames(frame[row], label[row], ranks(row), azimuth, elevation, distance), activity


def _merge_tracks(
    sources: np.ndarray, active: np.ndarray, degrees: float
) -> tuple[np.ndarray, np.ndarray]:
    """Replaces the tracks that are near another with their mean, which comes last."""
    merged = np.zeros_like(active)
    for a, b in zip(*np.triu_indices(active.shape[1], 1), strict=True):
        near = geometry.angle_between(sources[:, a, :3], sources[:, b, :3]) < degrees
        merged[:, [a, b]] |= (near & active[:, a] & active[:, b])[:, None]
    members = merged.sum(axis=1, keepdims=True)
    mean = np.where(merged[..., None], sources, 0).sum(axis=1) / np.maximum(members, 1)
    return np.hstack([sources, mean[:, None]]), np.hstack([active & ~merged, members > 0])


def to_events(
    frames: Frames, classes: Sequence[str], seconds: float, activity: np.ndarray | None = None
) -> list[Event]:
    """Joins label rows into events, in order of onset, for audio that lasts `seconds`.

    An event is one source's unbroken run of frames, with its mean direction and distance. A source
    goes on as the nearest of its class in the next frame, whatever the track column, if that is
    less than `JUMP_DEGREES` away. Its confidence is the mean of its rows' `activity`.
    """
    key = frames.label * (frames.frame.max(initial=0) + 2) + frames.frame
    order = np.argsort(key, kind="stable")
    order = order[frames.frame[order] / _FRAMES_PER_SECOND < seconds]
    frames, key = frames[order], key[order]
    activity = np.full(len(frames), np.nan) if activity is None else activity[order]
    xyz = geometry.to_cartesian(frames.azimuth, frames.elevation)
    before, after, angle = assign(key + 1, key, lambda i, j: geometry.angle_between(xyz[i], xyz[j]))
    origin = np.arange(len(frames))
    origin[after[angle < JUMP_DEGREES]] = before[angle < JUMP_DEGREES]
    while not np.array_equal(origin, further := origin[origin]):
        origin = further

    first, event, length = np.unique(origin, return_inverse=True, return_counts=True)
    means = (np.bincount(event, x) / length for x in (*xyz.T, frames.distance, activity))
    *direction, distance, confidence = means
    azimuth, elevation = np.round(geometry.to_polar(np.transpose(direction)), 1) + 0.0
    onset = frames.frame[first] / _FRAMES_PER_SECOND
    offset = np.minimum((frames.frame[first] + length) / _FRAMES_PER_SECOND, seconds)
    columns = [onset, offset, frames.label[first], azimuth, elevation]
    columns += [distance.round(2), confidence.round(3)]
    rows = np.transpose(columns)[np.argsort(onset, kind="stable")].tolist()
    return [
        Event(on, off, classes[int(label)], az, el, _known(metres), confidence=_known(sure))
        for on, off, label, az, el, metres, sure in rows
    ]


def _known(value: float) -> float | None:
    return None if np.isnan(value) else value


def events_to_frames(events: Sequence[Event], classes: Sequence[str]) -> Frames:
    """Turns events into a label row for each 100 ms frame, with the event's fixed direction.

    Times go to the nearest frame edge, but every event keeps at least one frame. Overlapping events
    of one class get different tracks.
    """
    labels = {name: index for index, name in enumerate(classes)}
    busy_until: dict[str, list[int]] = collections.defaultdict(list)  # each class's tracks
    rows, stops = [], []
    for event in sorted(events, key=lambda event: event.onset):
        where = f"The event {event.label!r} at {event.onset:g} s"
        if event.label not in labels:
            raise UserError(f"{where} is of an unknown class. Add it to the list of classes.")
        if event.azimuth is None or event.elevation is None:
            raise UserError(f"{where} has no direction. SELD needs its azimuth and elevation.")
        start = round(event.onset * _FRAMES_PER_SECOND)
        stop = max(round(event.offset * _FRAMES_PER_SECOND), start + 1)
        tracks = busy_until[event.label]
        track = next((t for t, until in enumerate(tracks) if until <= start), len(tracks))
        tracks[track : track + 1] = [stop]
        distance = np.nan if event.distance is None else event.distance
        rows.append((start, labels[event.label], track, event.azimuth, event.elevation, distance))
        stops.append(stop)
    firsts = Frames.of(rows)
    owner, frame = ranges(firsts.frame, np.array(stops, np.int64))
    frames = firsts[owner]
    frames.frame[:] = frame
    return frames[np.lexsort((frames.track, frames.label, frames.frame))]


def tune_thresholds(
    outputs: Sequence[np.ndarray],
    references: Sequence[Frames],
    metric: str,
    default: float = DEFAULT_THRESHOLD,
    *,
    for_f1: bool = False,
) -> np.ndarray:
    """Chooses each class's threshold, from 0.2 to 0.8, for its best SELD score or F on these data.

    `outputs` has a (frames, tracks, classes, values) array for each recording, and the result is
    (classes,). All classes first share one threshold, and a class with enough events may then have
    its own. Each step from the `default` is taken only if it gains more than `tuning.clear_gain`.
    """
    classes = outputs[0].shape[2]

    def objective(threshold: float) -> np.ndarray:
        pairs = list(zip(references, (to_frames(o, threshold) for o in outputs), strict=True))
        counts = seld.count(pairs, metric=metric, classes=classes)
        alone = {name: values[..., None] for name, values in counts.items()}
        scores = seld.overall_scores(alone | {"errors": counts["class_errors"]}, metric)
        return scores["f"] if for_f1 else -seld.ranking_error(scores)

    examples = np.zeros(classes)
    for reference in references:  # An event starts where its class was silent the frame before.
        cells = np.unique(reference.frame * classes + reference.label)
        np.add.at(examples, cells[~np.isin(cells - classes, cells)] % classes, 1)
    objectives = np.transpose([objective(threshold) for threshold in _THRESHOLDS])

    @functools.cache
    def around(threshold: float) -> np.ndarray:
        return np.transpose([objective(threshold + step) for step in tuning.NEIGHBOURS])

    def better(labels: np.ndarray, old: float, scale: float) -> float:
        curve = objectives[labels].mean(axis=0)
        best = tuning.middle_of_best(tuning.smooth(curve))
        new = np.pad(curve, 1, mode="edge")[best : best + 3]
        gain = tuning.gain(new, around(old)[labels].mean(axis=0))
        return _THRESHOLDS[best] if gain > tuning.clear_gain(examples[labels].sum(), scale) else old

    pooled = better(np.flatnonzero(examples), default, _POOLED_GAIN) if examples.any() else default
    thresholds = np.full(classes, pooled)
    for label in np.flatnonzero(examples >= tuning.MIN_EXAMPLES):
        thresholds[label] = better(np.array([label]), pooled, _CLASS_GAIN)
    return thresholds
