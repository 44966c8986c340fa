"""The DCASE SELD scores of 2020 to 2025. `docs/metrics.md` defines them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seldjax.errors import UserError
from seldjax.metrics.arrays import mean_of_defined, ratio
from seldjax.metrics.report import Report
from seldjax.metrics.seld_counts import EPS, METRICS, Counts, Pairs, count_by_file
from seldjax.microphones import STEREO, MicArray

__all__ = [
    "METRICS",
    "count",
    "intervals",
    "overall_scores",
    "ranking_error",
    "report",
    "score",
    "tallies",
    "with_distance",
]


def count(pairs: Pairs, *, metric: str, classes: int) -> Counts:
    """Counts hits, misses and errors over (reference, prediction) pairs, one for each file.

    Returns the arrays of `count_by_file`, summed over the files. They add across calls.
    """
    by_file = count_by_file(pairs, metric=metric, classes=classes)
    return {name: values.sum(axis=0) for name, values in by_file.items()}


def score(counts: Counts, *, metric: str, classes: Sequence[str]) -> Report:
    """Turns counts into `er`, `f`, `le` (degrees), `lr` and `seld`, and in 2024 `rde`.

    2025 has only `f`, `le` and `rde`. A class has no `er` of its own, but has the `precision` and
    `recall` behind its `f`.
    """
    hits, present, found = tallies(counts, metric)
    by_class = {"precision": ratio(hits, found), "recall": ratio(hits, present)}
    by_class |= _class_scores(counts, metric)
    by_class.pop("er", None)
    return Report.of(overall_scores(counts, metric), by_class, classes, title=metric)


def tallies(counts: Counts, metric: str) -> np.ndarray:
    """Returns the (3, classes) hits, references and detections behind each class's F."""
    hits, missed, misplaced = counts["hits"], counts["missed"], counts["matched"] - counts["hits"]
    if metric == "dcase2020":
        return np.array([hits, counts["references"], counts["predictions"]])
    present = hits + missed + (0 if metric == "dcase2021" else misplaced)
    return np.array([hits, present, hits + misplaced + counts["extra"]])


def intervals(pairs: Pairs, *, metric: str, classes: int) -> dict[str, tuple[float, float] | None]:
    """Estimates each overall score's 95 % interval by the jackknife, leaving out each file in turn.

    With the score s of all n files, and the n scores s_i that leave one out, the interval is
    s - (n - 1) (mean(s_i) - s) ± t sqrt((n - 1) var(s_i)), where t is Student's with n - 1
    degrees of freedom. It is None where a score is undefined.
    """
    from scipy.special import stdtrit

    n = len(pairs)
    if n < 2:
        raise UserError("Intervals leave out one file at a time, so they need at least two files.")
    by_file = count_by_file(pairs, metric=metric, classes=classes)
    total = {name: values.sum(axis=0) for name, values in by_file.items()}
    left_out = overall_scores({name: total[name] - by_file[name] for name in total}, metric)
    bounds: dict[str, tuple[float, float] | None] = {}
    for name, value in overall_scores(total, metric).items():
        centre = value - (n - 1) * (left_out[name].mean() - value)
        reach = stdtrit(n - 1, 0.975) * np.sqrt((n - 1) * left_out[name].var())
        bounds[name] = None if np.isnan(centre) else (float(centre - reach), float(centre + reach))
    return bounds


def report(
    pairs: Pairs, *, metric: str, classes: Sequence[str], with_intervals: bool = False
) -> Report:
    """Counts and scores each file's (reference, prediction) pair, and adds `intervals` if asked."""
    result = score(
        count(pairs, metric=metric, classes=len(classes)), metric=metric, classes=classes
    )
    if with_intervals:
        return result.within(intervals(pairs, metric=metric, classes=len(classes)))
    return result


def overall_scores(counts: Counts, metric: str) -> dict[str, np.ndarray]:
    """Computes the overall scores from (..., classes) counts, as arrays of shape (...).

    Up to 2021 the classes' counts are pooled, and from 2022 their scores are averaged. An
    undefined value is NaN.
    """
    if METRICS[metric].pools_classes:
        counts = {k: v if k == "errors" else v.sum(-1, keepdims=True) for k, v in counts.items()}
    scores = _class_scores(counts, metric)
    return {name: mean_of_defined(values) for name, values in scores.items()}


def with_distance(array: MicArray) -> str:
    """Names the scorer of an array's directions and distances."""
    return "dcase2025" if array == STEREO else "dcase2024"


def ranking_error(scores: Mapping[str, Any]) -> Any:
    """Returns what ranks systems, where less is better: the SELD score, or in 2025 1 - F."""
    return scores["seld"] if "seld" in scores else 1 - scores["f"]


def _class_scores(counts: Counts, metric: str) -> dict[str, np.ndarray]:
    hits, matched, references = counts["hits"], counts["matched"], counts["references"]
    misplaced, unmatched = matched - hits, counts["missed"] + counts["extra"]
    er = np.asarray(counts["errors"] / (references.sum(-1) + EPS))[..., None]
    le = ratio(counts["angle"], matched, np.nan if METRICS[metric].distance else 180)
    if metric == "dcase2020":  # Its "recall" is an F-score too.
        f, lr = (ratio(2 * n, references + counts["predictions"], 0) for n in (hits, matched))
    else:
        f = ratio(hits, hits + misplaced / (2 if metric == "dcase2021" else 1) + unmatched / 2, 0)
        lr = ratio(matched, matched + counts["missed"], 0)
    scores = {"er": er, "f": f, "le": le, "lr": lr}
    if not METRICS[metric].distance:
        return scores | {"seld": (er + (1 - f) + le / 180 + (1 - lr)) / 4}
    rde = ratio(counts["distance"], matched)
    if metric == "dcase2025":
        return {"f": f, "le": le, "rde": rde}
    return scores | {"rde": rde, "seld": mean_of_defined(np.array([1 - f, le / 180, rde]), axis=0)}
