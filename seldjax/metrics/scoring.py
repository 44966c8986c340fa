"""Scores of plain arrays and lists of events, for a training loop of one's own."""

import dataclasses
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seldjax import limits
from seldjax.decoding import accdoa
from seldjax.decoding import sed as sed_decoding
from seldjax.display.phrases import counted, some
from seldjax.errors import UserError, require
from seldjax.events import ANNOTATED, Event, Frames, FrameScores, Spans
from seldjax.formats.event_tables import to_spans
from seldjax.metrics import sed, seld
from seldjax.metrics.report import Scores

_WITH_DISTANCE = [name for name, rules in seld.METRICS.items() if rules.distance]
_FEWEST_BATCH_FRAMES = 10  # A shorter second axis of four could as well be too many tracks.
_SELD_SHAPES = (
    "Give (frames, classes, 3 or 4) or (frames, 1 to 3 tracks, classes, 3 or 4), or a list or "
    "batch of those, with the same frames and classes on both sides."
)
_SED_SHAPES = (
    "Give (frames, classes) or a list of (onset, offset, label), or a list or batch of those. "
    "Two arrays need the same frames and classes."
)


def score_seld(
    reference: Any,
    prediction: Any,
    *,
    metric: str | None = None,
    classes: Sequence[str] | None = None,
    threshold: ArrayLike = accdoa.DEFAULT_THRESHOLD,
    intervals: bool = False,
) -> Scores:
    """Scores ACCDOA arrays with a DCASE SELD metric. `docs/metrics.md` defines the scores.

    A recording is (frames, classes, values) or (frames, 1 to 3 tracks, classes, values), in frames
    of 100 ms. The values are x, y, z and perhaps a distance in metres. Several recordings are a
    list, or a batch with a leading axis. Of four axes, the second is frames if it has 10 or more.

    Args:
        reference: a unit vector for each active source, and zeros elsewhere. A track that exactly
            repeats another is the same source.
        prediction: the network's outputs, which are decoded as a run's are.
        metric: one of `seld.METRICS`. By default "dcase2024" if both sides have distances, and
            otherwise "dcase2021".
        classes: the classes' names, by default "0", "1" and so on.
        threshold: a predicted vector longer than this is active. One number, or one a class.
        intervals: adds 95 % jackknife bounds over recordings, such as `seld_low` and `seld_high`.

    Returns:
        `er`, `f`, `le` (degrees), `lr` and `seld`, and with "dcase2024" also `rde`. "dcase2025" has
        `f`, `le` and `rde`.
    """

    def is_batch(shape: tuple[int, ...]) -> bool:
        return len(shape) == 5 or (len(shape) == 4 and shape[1] >= _FEWEST_BATCH_FRAMES)

    def fits(shape: tuple[int, ...]) -> bool:
        has_tracks = len(shape) == 4 and shape[1] <= accdoa.MAX_TRACKS
        return (len(shape) == 3 or has_tracks) and shape[-1] in (3, 4)

    truths, outputs = _paired(reference, prediction, is_batch, fits, -2, _SELD_SHAPES)
    if not all(isinstance(each, np.ndarray) for each in (*truths, *outputs)):
        raise UserError(f"score_seld takes arrays, not lists of events. {_SELD_SHAPES}")
    names = _class_names(classes, {each.shape[-2] for each in truths})
    thresholds = _thresholds(threshold, len(names))
    if metric is None:
        has_distance = all(each.shape[-1] == 4 for each in (*truths, *outputs))
        metric = "dcase2024" if has_distance else "dcase2021"
    pairs = [
        (_true_frames(_with_tracks(truth)), accdoa.to_frames(_with_tracks(output), thresholds))
        for truth, output in zip(truths, outputs, strict=True)
    ]
    require(
        not any((truth.distance == 0).any() for truth, _ in pairs if metric in _WITH_DISTANCE),
        "The reference has a source at 0 m or less. Give distances in metres, or use dcase2022.",
    )
    report = seld.report(pairs, metric=metric, classes=names, with_intervals=intervals)
    title = f"{metric}, {counted(len(pairs), 'recording')}"
    return Scores(dataclasses.replace(report, title=title))


def score_sed(
    reference: Any,
    prediction: Any,
    *,
    frame_seconds: float | None = None,
    classes: Sequence[str] | None = None,
    threshold: ArrayLike = sed_decoding.DEFAULT_THRESHOLD,
) -> Scores:
    """Scores frame probabilities or events with the DCASE SED metrics of `docs/metrics.md`.

    On either side, a recording is a (frames, classes) array, or a list of `Event` or of
    (onset, offset, label) tuples. Times are in seconds, and a label is a class's name or index.
    Several recordings are a list, or a (recordings, frames, classes) batch.

    Args:
        reference: events, or an array with 1 where a class is active and 0 elsewhere.
        prediction: events, or an array of probabilities. No filter is applied to them.
        frame_seconds: the time from one frame to the next. Arrays need it.
        classes: the classes' names, in the order of an array's columns. By default they are "0",
            "1" and so on, or with no array, the labels that the events have.
        threshold: for the F-scores, a probability above this is active. One number, or one a class.

    Returns:
        `event_f1`, `segment_f1` and `intersection_f1`. Predicted probabilities also give the
        threshold-free `psds1`, and for clips of up to 20 s `psds2`.
    """
    truths, outputs = _paired(
        reference, prediction, lambda s: len(s) == 3, lambda s: len(s) == 2, -1, _SED_SHAPES
    )
    widths = {each.shape[-1] for each in (*truths, *outputs) if isinstance(each, np.ndarray)}
    if classes is None and not widths:
        classes = _labels_in([*truths, *outputs])
    names = _class_names(classes, widths)
    thresholds = _thresholds(threshold, len(names))

    if isinstance(truths[0], np.ndarray):
        require(
            all(((truth == 0) | (truth == 1)).all() for truth in truths),
            "The reference has values other than 0 and 1. It comes first, before the prediction.",
        )
        true = sed_decoding.threshold(_frame_scores(truths, frame_seconds))
    else:
        true = _spans(truths, names, "reference")

    if isinstance(outputs[0], np.ndarray):
        require(
            all(output.min() >= 0 and output.max() <= 1 for output in outputs),
            "The prediction has values outside 0 to 1. If they are logits, apply a sigmoid.",
        )
        scores = _frame_scores(outputs, frame_seconds)
        durations = np.array([each.edges[-1] for each in scores])
        found = sed_decoding.threshold(scores, thresholds)
        report = sed.report(true, found, names, durations=durations, scores=scores)
        if late := np.count_nonzero(true.onset >= durations[true.clip]):
            note = f"Reference events after the last predicted frame: {late}. Check frame_seconds."
            report = dataclasses.replace(report, notes=(*report.notes, note))
    else:
        report = sed.report(true, _spans(outputs, names, "prediction"), names)
    return Scores(dataclasses.replace(report, title=f"sed, {counted(len(truths), 'recording')}"))


def _is_event(item: Any) -> bool:
    """Tells an event from a frame's list of numbers, and from a list of events."""
    if not isinstance(item, tuple | list) or len(item) < 3:
        return False
    return isinstance(item[2], str) or (isinstance(item, tuple) and isinstance(item[2], Integral))


def _is_events(data: Any) -> bool:
    return isinstance(data, tuple | list) and all(map(_is_event, data))


def _recordings(data: Any, side: str, is_batch: Callable, advice: str) -> list:
    """Splits one side into recordings: all float64 arrays, or all lists of events."""
    if _is_events(data):
        return [data]
    is_list = isinstance(data, tuple | list)
    if is_list and all(map(_is_events, data)):
        return list(data)
    recordings: list[np.ndarray] = []
    for part in data if is_list and all(getattr(x, "ndim", 0) for x in data) else [data]:
        try:
            array = np.asarray(part, np.float64)
        except (TypeError, ValueError) as error:
            raise UserError(f"The {side} cannot be read as an array. {advice}") from error
        require(np.isfinite(array).all().item(), f"The {side} has values that are NaN or infinite.")
        recordings += list(array) if is_batch(array.shape) else [array]
    return recordings


def _paired(
    reference: Any,
    prediction: Any,
    is_batch: Callable[[tuple[int, ...]], bool],
    fits: Callable[[tuple[int, ...]], bool],
    class_axis: int,
    advice: str,
) -> tuple[list, list]:
    """Splits both sides into recordings, and refuses shapes that are wrong or that disagree."""
    truths = _recordings(reference, "reference", is_batch, advice)
    outputs = _recordings(prediction, "prediction", is_batch, advice)

    def refuse(truth: Any, output: Any, where: str = "") -> UserError:
        shapes = f"The reference is {_shape(truth)} and the prediction is {_shape(output)}{where}."
        return UserError(f"{shapes} {advice}")

    if len(truths) != len(outputs) or not truths:
        raise refuse(reference, prediction, f": {len(truths)} and {len(outputs)} recordings")
    for index, pair in enumerate(zip(truths, outputs, strict=True)):
        shapes = [each.shape for each in pair if isinstance(each, np.ndarray)]
        valid = all(fits(shape) and 0 not in shape for shape in shapes)
        if not valid or len({(shape[0], shape[class_axis]) for shape in shapes}) > 1:
            if isinstance(reference, tuple | list) and len(truths) > 1:
                raise refuse(*pair, where=f" in recording {index}")
            raise refuse(reference, prediction)
    return truths, outputs


def _shape(data: Any) -> str:
    if _is_events(data):
        return f"a list of {counted(len(data), 'event')}"
    if isinstance(data, tuple | list) and not np.isscalar(data[0]):
        return f"a list of {len(data)}, of which the first is {_shape(data[0])}"
    return str(np.shape(data))


def _class_names(classes: Sequence[str] | None, widths: set[int]) -> list[str]:
    """Checks the names against `widths`, the numbers of classes in the arrays."""
    require(len(widths) < 2, f"The recordings have {some(sorted(widths))} classes, and must agree.")
    require(
        not isinstance(classes, str | Integral), f"classes is {classes!r}. Give a list of names."
    )
    names = list(map(str, range(max(widths)) if classes is None else classes))
    limits.check(len(names), limits.MAX_CLASSES, "The number of classes")
    if widths - {len(names)}:
        raise UserError(
            f"classes has {counted(len(names), 'name')}, but the arrays' axis of classes has "
            f"{max(widths)}. Check the order of the axes."
        )
    require(len(set(names)) == len(names), "classes has a name twice. Give each class its own.")
    require(
        ANNOTATED not in names,
        f"{ANNOTATED!r} is no class. Cut out each such span with seldjax.events.events_within.",
    )
    return names


def _labels_in(recordings: Sequence[Sequence]) -> list[str]:
    """Names the classes of lists of events: "0" up to the highest index, then the named ones."""
    labels = {event[2] for events in recordings for event in events}
    named = {label for label in labels if isinstance(label, str)}
    count = max(labels - named, default=-1) + 1
    limits.check(count, limits.MAX_CLASSES, "The number of classes")
    return list(dict.fromkeys([*map(str, range(count)), *sorted(named)]))


def _thresholds(threshold: ArrayLike, classes: int) -> np.ndarray:
    values = np.asarray(threshold)
    require(
        values.dtype.kind in "fiu"
        and values.shape in ((), (classes,))
        and bool(np.all(values >= 0)),
        f"threshold is {threshold!r}. Give a number from 0 up, or a list with one for each class.",
    )
    return values


def _with_tracks(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, None] if vectors.ndim == 3 else vectors


def _true_frames(vectors: np.ndarray) -> Frames:
    """Lists a reference's sources. Near ones stay apart, but an exact repeat is padding."""
    repeats = np.zeros(vectors.shape[:3], bool)
    for first, second in zip(*np.triu_indices(vectors.shape[1], 1), strict=True):
        repeats[:, second] |= (vectors[:, first] == vectors[:, second]).all(axis=-1)
    return accdoa.to_frames(np.where(repeats[..., None], 0, vectors), merge_degrees=0)


def _frame_scores(arrays: Sequence[np.ndarray], frame_seconds: float | None) -> list[FrameScores]:
    if not isinstance(frame_seconds, Real) or not 0 < frame_seconds < np.inf:
        raise UserError(
            f"frame_seconds is {frame_seconds!r}. Give the seconds from one frame to the next."
        )
    # Unrounded, 100 frames of 0.07 s end just after 7 s, and so touch one more segment.
    edges = (np.round(np.arange(len(values) + 1) * frame_seconds, 9) for values in arrays)
    return list(map(FrameScores, edges, arrays))


def _spans(recordings: Sequence[Sequence], names: Sequence[str], side: str) -> Spans:
    by_label = dict(enumerate(names)) | {name: name for name in names}

    def checked(event: Sequence) -> Event:
        onset, offset, label, *_ = event
        if label not in by_label:
            raise UserError(
                f"The {side} has the label {label!r}, but the classes are {some(names)}. "
                "Give every class's name in `classes`."
            )
        try:
            in_order = 0 <= onset <= offset <= limits.MAX_SECONDS
        except TypeError:
            in_order = False
        if not in_order:
            raise UserError(
                f"The {side} has the event {event!r}. Give (onset, offset, label) in seconds, "
                "with 0 <= onset <= offset."
            )
        return Event(onset, offset, by_label[label])

    return to_spans(([checked(event) for event in events] for events in recordings), names)
