"""What a system got wrong: which events, for which classes, and in which directions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seldjax import geometry
from seldjax.events import Frames, Spans
from seldjax.metrics.arrays import assign, ranks, ratio
from seldjax.metrics.intersection import merge_overlaps
from seldjax.metrics.sed import INTERSECTION_SHARE


def covered_seconds(spans: Spans, others: Spans) -> np.ndarray:
    """Returns the seconds of each span that `others` cover, which must not overlap each other."""
    length = max(spans.offset.max(initial=0), others.offset.max(initial=0)) + 1
    order = np.lexsort((others.onset, others.clip))
    edges = (others.clip * length + np.array([others.onset, others.offset])).T[order].ravel()
    covered = np.r_[0, np.cumsum((others.offset - others.onset)[order])].repeat(2)[1:-1]
    times = spans.clip * length + np.array([spans.onset, spans.offset])
    before, after = np.interp(times, edges, covered) if len(edges) else 0 * times
    return after - before


def unmatched(spans: Spans, others: Spans) -> np.ndarray:
    """Says which spans are less than half covered by the `others` of their class.

    Of references these are the misses, and of predictions the false alarms.
    """
    covered, merged = np.zeros(len(spans)), merge_overlaps(others)
    for label in np.unique(spans.label):
        own = spans.label == label
        covered[own] = covered_seconds(spans[own], merged[merged.label == label])
    return covered < INTERSECTION_SHARE * (spans.offset - spans.onset)


def confusions(misses: Spans, false_alarms: Spans, classes: int) -> np.ndarray:
    """Counts the misses that false alarms of a class mostly cover, as (true, predicted) classes."""
    counts, merged = np.zeros((classes, classes), int), merge_overlaps(false_alarms)
    for label in np.unique(merged.label):
        covered = covered_seconds(misses, merged[merged.label == label])
        taken = (covered >= INTERSECTION_SHARE * (misses.offset - misses.onset)) & (covered > 0)
        counts[:, label] = np.bincount(misses.label[taken & (misses.label != label)], None, classes)
    return counts


def worst_of_each_class(labels: np.ndarray, badness: np.ndarray, most: int) -> np.ndarray:
    """Picks up to `most` indices, worst first. Every class has a turn before any has a second."""
    order = np.lexsort((-badness, labels))
    chosen = order[np.lexsort((-badness[order], ranks(labels[order])))[:most]]
    return chosen[np.argsort(-badness[chosen], kind="stable")]


class Located(NamedTuple):
    """Each true source of each frame, and how well it was found."""

    azimuth: np.ndarray
    elevation: np.ndarray
    sources: np.ndarray  # how many sound in its frame
    error: np.ndarray  # degrees to the prediction of its class, or NaN if it has none

    @classmethod
    def of(cls, pairs: Sequence[tuple[Frames, Frames]], classes: int) -> "Located":
        """Pairs the sources of each recording's reference and prediction, as the scorers do."""
        return cls(*map(np.concatenate, zip(*(_located(*p, classes) for p in pairs), strict=True)))

    def by(self, groups: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        """Returns the sources, the share of them found and their mean error, in each group."""
        found = np.isfinite(self.error)
        total, hits = np.bincount(groups, None, count), np.bincount(groups[found], None, count)
        error = np.bincount(groups[found], self.error[found], count)
        return total, ratio(hits, total), ratio(error, hits)


def _located(truth: Frames, found: Frames, classes: int) -> Located:
    truth, found = (rows[np.lexsort((rows.label, rows.frame))] for rows in (truth, found))
    a, b = (geometry.to_cartesian(rows.azimuth, rows.elevation) for rows in (truth, found))
    keys = (rows.frame * classes + rows.label for rows in (truth, found))
    paired, _, angles = assign(*keys, lambda i, j: geometry.angle_between(a[i], b[j]))  # type: ignore[call-arg]
    error = np.full(len(truth), np.nan)
    error[paired] = angles
    return Located(truth.azimuth, truth.elevation, np.bincount(truth.frame)[truth.frame], error)
