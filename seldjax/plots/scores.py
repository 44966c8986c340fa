"""Scores by class, PSD-ROC curves, and the arms of an ablation."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from seldjax.metrics.arrays import ratio
from seldjax.metrics.psds import MAX_EFPR, Curve, Roc
from seldjax.metrics.report import Report, heading
from seldjax.plots import canvas
from seldjax.plots.canvas import BLUE, COLOURS, GREY, ORANGE, ROW, Picture

MAX_BARS = 30
_ERRORS = ("er", "le", "rde", "seld")  # the scores of which less is better
_DASHES = ("-", "--")
_ROC_COLOURS = COLOURS[:-1]  # black is the overall curve's


def _score_axis(axes: Axes, key: str) -> None:
    unit = " (degrees)" if key == "le" else ""
    axes.set_xlabel(f"{heading(key)}{unit} {'↓' if key in _ERRORS else '↑'}")
    axes.locator_params(axis="x", nbins=4)
    axes.grid(axis="x", alpha=0.3)
    axes.set(yticks=[], axisbelow=True)


def _rows_page(names: Sequence[str], keys: Sequence[str]) -> tuple[Picture, np.ndarray]:
    """Makes a figure with a row for each name, across a panel for each score."""
    widths = [max(8 / max(len(keys), 1), 1.6)] * max(len(keys), 1)
    height = max(1.25 * ROW * len(names), 0.6)
    figure, (panels,) = canvas.page(
        widths, [height], left=canvas.room_for(names), gaps=(0.35, 0), sharey=True
    )
    canvas.name_rows(panels[0], names)
    for axes, key in zip(panels, keys, strict=False):
        _score_axis(axes, key)
    return figure, panels


def class_scores(report: Report) -> Picture:
    """Draws a bar for each class and score. Of over 30 classes, it shows the best and the worst."""
    names, text = list(report.by_class), report.title
    keys = [k for k in report.overall if any(k in row for row in report.by_class.values())]
    keys = keys or list(report.overall)
    if len(names) > MAX_BARS:
        key = "f" if "f" in keys else keys[0]
        values = np.array([report.by_class[name].get(key) for name in names], float)
        order = np.argsort(values if key in _ERRORS else -values)[: np.isfinite(values).sum()]
        if len(order) > MAX_BARS:
            order = np.r_[order[: MAX_BARS // 2], order[-MAX_BARS // 2 :]]
        text = f"The {len(order)} best and worst of {len(names)} classes by {heading(key)}. {text}"
        names = [names[index] for index in order]
    rows = [*(report.by_class[name] for name in names), report.overall]
    figure, panels = _rows_page([*names, "overall"], keys)
    canvas.title(panels[0], text)
    for axes, key in zip(panels, keys, strict=False):
        values = np.array([row.get(key) for row in rows], float)
        bars = [[(0, y), (value, y)] for y, value in enumerate(values)]
        colours = [BLUE] * len(names) + [ORANGE]
        axes.add_collection(LineCollection(bars, colors=colours, linewidths=11))
        undefined = np.flatnonzero(np.isnan(values))  # which must not look like zero
        axes.plot(
            0 * undefined + 0.04, undefined, "x", c="grey", transform=axes.get_yaxis_transform()
        )
        axes.set_xlim(0, np.nanmax([1, *values]))
    return figure


def arm_scores(scores: Mapping[str, Mapping[str, Sequence[float | None]]], title: str) -> Picture:
    """Plots each ablation arm's scores: a dot for each seed, and their mean and deviation.

    `scores[arm][key]` has a value for each seed.
    """
    keys = list(dict.fromkeys(key for arm in scores.values() for key in arm))
    figure, panels = _rows_page(list(scores), keys)
    canvas.title(panels[0], title)
    for axes, key in zip(panels, keys, strict=False):
        for row, arm in enumerate(scores.values()):
            if values := [value for value in arm.get(key, ()) if value is not None]:
                spread = np.std(values, ddof=1) if len(values) > 1 else None
                axes.errorbar(np.mean(values), row, xerr=spread, c=BLUE, marker="|", ms=12, mew=2)
                axes.plot(values, [row] * len(values), "o", c=ORANGE, ms=4, zorder=1)
    return figure


def psd_roc(curves: Mapping[str, Roc], classes: Sequence[str]) -> Picture:
    """Plots each scenario's PSD-ROC, over the curves of the classes.

    Of many classes, the weakest are named and the rest are grey.
    """
    areas: dict[int, float] = collections.defaultdict(float)
    for roc in curves.values():
        for c, curve in roc.by_class.items():
            areas[c] += np.diff(curve.efpr) @ curve.tpr[:-1]
    named = sorted(sorted(areas, key=areas.__getitem__)[: len(_ROC_COLOURS) * len(_DASHES)])
    room = canvas.room_for(["better classes", *(classes[c] for c in named)]) + 0.7
    figure, (panels,) = canvas.page([3.8] * len(curves), [3.4], right=room, gaps=(0.55, 0))
    entries: dict[int, tuple[str, Artist]] = {}
    for axes, (key, roc) in zip(panels, curves.items(), strict=True):
        if others := [_stairs(curve) for c, curve in roc.by_class.items() if c not in named]:
            lines = LineCollection(others, colors=GREY, linewidths=0.5, zorder=1)
            entries[len(classes)] = ("better classes", axes.add_collection(lines))
        for index, c in enumerate(named):
            if c in roc.by_class:
                dashes, colour = divmod(index, len(_ROC_COLOURS))
                style: dict = {"c": _ROC_COLOURS[colour], "ls": _DASHES[dashes], "lw": 1.2}
                entries[c] = classes[c], axes.plot(*_stairs(roc.by_class[c]).T, **style)[0]
        entries[-1] = "PSD-ROC", axes.plot(*_stairs(roc.curve).T, c="black", lw=2.5)[0]
        axes.set(xlim=(0, MAX_EFPR), ylim=(-0.02, 1.02), xlabel="effective false positives an hour")
        canvas.title(axes, heading(key) + ("" if roc.value is None else f" = {roc.value:.3f}"))
    panels[0].set_ylabel("true positive ratio")
    beside = {"loc": "upper left", "bbox_to_anchor": (1.04, 1), "borderaxespad": 0}
    canvas.legend(panels[-1], [entries[c] for c in sorted(entries)], **beside)
    return figure


def _stairs(curve: Curve) -> np.ndarray:
    """Returns the staircase's corners, as (points, 2)."""
    return np.column_stack([np.repeat(curve.efpr, 2)[1:], np.repeat(curve.tpr, 2)[:-1]])


def precision_recall(
    tallies: np.ndarray, levels: np.ndarray, classes: Sequence[str], thresholds: Sequence[float]
) -> Picture:
    """Draws precision against recall for all classes together, and for up to 24 with most events.

    `tallies` is (levels, 3, classes): the hits, references and detections at each threshold of
    `levels`. A ring marks the one nearest to each class's own of `thresholds`.
    """
    references = tallies[:, 1].max(axis=0)
    shown = np.sort(np.argsort(-references, kind="stable")[: min(24, np.count_nonzero(references))])
    rows = len(shown) // 5 + 1
    figure, grid = canvas.page([1.65] * 5, [1.4] * rows, gaps=(0.5, 0.65))
    own = abs(levels[:, None] - thresholds).argmin(axis=0)
    panels = [
        ("all classes", tallies.sum(axis=2), tallies[own, :, np.arange(len(own))].sum(axis=0))
    ]
    panels += [(classes[c], tallies[..., c], tallies[own[c], :, c]) for c in shown]
    for axes, (name, counts, now) in zip(grid.flat, panels, strict=False):
        hits, present, found = np.vstack([counts, now]).T
        recall, precision = ratio(hits, present), ratio(hits, found)
        axes.plot(recall[:-1], precision[:-1], ".-", c=BLUE, ms=3, lw=1, clip_on=False)
        axes.plot(recall[-1], precision[-1], "o", c=ORANGE, mfc="none", mew=1.5, clip_on=False)
        axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        canvas.title(axes, name, length=22)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    grid[0, 0].set_ylabel("precision")
    grid[-1, 0].set_xlabel("recall")
    return figure
