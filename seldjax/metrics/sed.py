"""The DCASE SED scores: event, segment, intersection and clip F1, and a report with PSDS."""

from collections.abc import Sequence

import numpy as np

from seldjax import limits
from seldjax.errors import UserError
from seldjax.events import FrameScores, Spans
from seldjax.metrics import psds
from seldjax.metrics.arrays import mean_of_defined, ranges, ratio
from seldjax.metrics.intersection import Overlaps, judge, merge_overlaps, timeline
from seldjax.metrics.report import Report

__all__ = ["count", "count_events", "count_tags", "f1", "merge_overlaps", "report", "score"]

COLLAR_SECONDS = 0.2
OFFSET_SHARE = 0.2  # of the reference's length, where that is more than the collar
INTERSECTION_SHARE = 0.5
MAX_CANDIDATE_PAIRS = 20_000_000

Counts = dict[str, np.ndarray]


def count(ref: Spans, pred: Spans, *, classes: int, durations: np.ndarray | None = None) -> Counts:
    """Counts what the `event`, `segment` and `intersection` F1 need. Counts add across clips.

    Each is (3, classes): true positives, references, and true plus false positives.
    `docs/metrics.md` defines the true positives. Given each clip's `durations` in seconds, a
    detection after its clip's end is no false intersection.
    """
    labels = np.concatenate([ref.label, pred.label])
    if len(unknown := labels[(labels < 0) | (labels >= classes)]):
        raise UserError(
            f"An event has class {unknown[0]}, but the classes are 0 to {classes - 1}. "
            "Give the dataset's own classes."
        )
    return {
        "event": count_events(ref, pred, classes),
        "segment": _count_segments(ref, pred, classes),
        "intersection": _count_intersections(ref, pred, classes, durations),
    }


def f1(counts: np.ndarray) -> np.ndarray:
    """Computes each class's F1 = 2 TP / (2 TP + FP + FN) from the (3, classes) counts of `count`.

    It is NaN for a class with no reference.
    """
    hits, references, detections = counts
    return ratio(2 * hits, np.where(references > 0, references + detections, 0))


def count_tags(ref: np.ndarray, pred: np.ndarray) -> np.ndarray:
    """Counts true positives, references and detections in boolean (clips, classes) tags.

    Returns (3, classes), which `score` takes under the key `clip`.
    """
    return np.count_nonzero([np.logical_and(ref, pred), ref, pred], axis=1)


def score(counts: Counts, classes: Sequence[str]) -> Report:
    """Turns counts into each kind's F1, by class and as a mean over the classes with references.

    `clip_f1` needs tagged clips, and is the only score if nothing else was labelled. Each class
    also has the precision and recall behind its event F1 and its clip F1.
    """
    has_clips = "clip" in counts and counts["clip"][1].any()
    has_events = counts["event"][1].any() or not has_clips
    kinds = ["event", "segment", "intersection"] * int(has_events) + ["clip"] * int(has_clips)
    by_class = {}
    for kind in kinds:
        hits, references, detections = counts[kind]
        if kind in ("event", "clip"):
            by_class[f"{kind}_precision"] = ratio(hits, detections)
            by_class[f"{kind}_recall"] = ratio(hits, references)
        by_class[f"{kind}_f1"] = f1(counts[kind])
    overall = {f"{kind}_f1": mean_of_defined(by_class[f"{kind}_f1"]) for kind in kinds}
    return Report.of(overall, by_class, classes, title="sed")


def report(
    ref: Spans,
    pred: Spans,
    classes: Sequence[str],
    *,
    durations: np.ndarray | None = None,
    scores: Sequence[FrameScores] | None = None,
    tags: np.ndarray | None = None,
) -> Report:
    """Scores the predicted events against the reference, with notes on any that were merged.

    It gives the F-scores, and given each clip's `durations` in seconds and frame `scores`, also
    `psds1` and `psds2`. `tags`, the `count_tags` of any weakly labelled clips, adds `clip_f1`.
    """
    counts = count(ref, pred, classes=len(classes), durations=durations)
    result = score(counts if tags is None else counts | {"clip": tags}, classes)
    overall, notes = dict(result.overall), []
    for side, spans in [("reference", ref), ("predicted", pred)]:
        if merged := np.count_nonzero(spans.offset > spans.onset) - len(merge_overlaps(spans)):
            notes.append(
                f"Merged {merged} of the {side} events into others of their class that they "
                "overlap, for the intersection scores only."
            )
    if scores is not None and durations is not None:
        scenarios = psds.scenarios_for(durations)
        found = psds.threshold_free(
            ref, scores, durations, classes=len(classes), scenarios=scenarios
        )
        overall |= {name: roc.value for name, roc in found.items()}
        notes.append("PSDS is threshold-free: every distinct score is an operating point.")
        notes += [psds.NO_PSDS2] * ("psds2" not in scenarios)
    return Report(overall, result.by_class, result.title, tuple(notes))


def count_events(ref: Spans, pred: Spans, classes: int) -> np.ndarray:
    """Counts what the event F1 alone needs, as `count` does."""
    onsets = timeline(pred, pred.onset)
    order = np.argsort(onsets, kind="stable")
    onsets, pred = onsets[order], pred[order]
    reach = COLLAR_SECONDS + 1e-6  # The search is generous; the official test below decides.
    start, stop = (np.searchsorted(onsets, timeline(ref, ref.onset + s)) for s in (-reach, reach))
    what = "The number of reference and predicted events that start together, counted in pairs,"
    limits.check((stop - start).sum(), MAX_CANDIDATE_PAIRS, what)
    i, j = ranges(start, stop)
    offset_collar = np.maximum(COLLAR_SECONDS, OFFSET_SHARE * (ref.offset - ref.onset))
    close = np.abs(ref.onset[i] - pred.onset[j]) <= COLLAR_SECONDS
    close &= np.abs(ref.offset[i] - pred.offset[j]) <= offset_collar[i]
    hits = _maximum_matching(i[close], j[close])
    labels = (ref.label[hits], ref.label, pred.label)
    return np.array([np.bincount(label, minlength=classes) for label in labels])


def _maximum_matching(i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Finds the rows of a largest one-to-one choice among the pairs (i, j). `i` is sorted."""
    # If no two rows' first choices clash, every row has its own, and SciPy is not needed.
    rows, first = np.unique(i, return_index=True)
    if np.bincount(j[first]).max(initial=0) <= 1:
        return rows
    from scipy.sparse import csgraph, csr_array

    graph = csr_array((np.ones(len(i), bool), (i.astype(np.int32), j.astype(np.int32))))
    return np.flatnonzero(csgraph.maximum_bipartite_matching(graph, perm_type="column") >= 0)


def _count_segments(ref: Spans, pred: Spans, classes: int) -> np.ndarray:
    ref, pred = (
        merge_overlaps(Spans(s.clip, s.label, np.floor(s.onset), np.ceil(s.offset)))
        for s in (ref, pred)
    )
    both = Overlaps.between(ref, pred)
    parts = [(ref.label[both.reference], both.seconds)]
    parts += [(spans.label, spans.offset - spans.onset) for spans in (ref, pred)]
    return np.array([np.bincount(label, seconds, classes) for label, seconds in parts], np.int64)


def _count_intersections(
    ref: Spans, pred: Spans, classes: int, durations: np.ndarray | None
) -> np.ndarray:
    ref, pred = merge_overlaps(ref), merge_overlaps(pred)
    found, false = judge(ref, pred, INTERSECTION_SHARE, INTERSECTION_SHARE, durations)
    labels = (ref.label[found], ref.label, np.append(ref.label[found], pred.label[false]))
    return np.array([np.bincount(label, minlength=classes) for label in labels])
