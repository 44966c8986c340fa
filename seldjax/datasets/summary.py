"""What a dataset holds, as tables for people."""

import numpy as np

from seldjax.datasets.dataset import Dataset, Split
from seldjax.datasets.labels import events_of, late_labels, tags_of
from seldjax.display.tables import TextTable
from seldjax.events import Spans


def describe(dataset: Dataset) -> str:
    """Formats a dataset as a table by split and a table by class, without its notes."""
    names = list(dataset.splits)
    splits = list(dataset.splits.values())
    figures = [_figures(split, sed=dataset.metric == "sed") for split in splits]
    size = len(dataset.classes)
    events = [np.bincount(events_of(s.recordings).label, minlength=size) for s in splits]
    tags = [np.bincount(tags_of(split.recordings), minlength=size) for split in splits]
    by_class = dict(zip(names, events, strict=True))
    by_class |= {f"{name} weak": n for name, n in zip(names, tags, strict=True) if n.any()}
    overview = [["", *names], *([key, *(f[key] for f in figures)] for key in figures[0])]
    counts = [[c, *(f"{n[i]:,}" for n in by_class.values())] for i, c in enumerate(dataset.classes)]
    tables = [TextTable("", overview), TextTable("", [["Events by class", *by_class], *counts])]
    layouts = " + ".join(dataset.layouts)
    lines = [f"{dataset.name}: {size} classes, {layouts} audio, scored by {dataset.metric}"]
    lines += [f"  {name}: {split.origin or 'none'}" for name, split in dataset.splits.items()]
    return "\n\n".join(["\n".join(lines), *map(repr, tables)])


def _figures(split: Split, *, sed: bool) -> dict[str, str]:
    recordings = split.recordings
    figures = {
        "Files": f"{len(recordings):,}",
        "Hours": f"{sum(r.seconds for r in recordings) / 3600:,.2f}",
    }
    if sed:
        figures["Strongly labelled files"] = f"{sum(r.spans is not None for r in recordings):,}"
        figures["Weakly labelled files"] = f"{sum(r.tags is not None for r in recordings):,}"
        figures["Unlabeled files"] = f"{sum(not r.labelled for r in recordings):,}"
    figures["Files with missing audio"] = f"{len(split.missing):,}"
    figures["Files with labels past the end"] = f"{len(late_labels(recordings)):,}"
    seconds = _seconds_by_polyphony(events_of(recordings))
    active = seconds[1:].sum()
    figures["Active time with overlap"] = f"{seconds[2:].sum() / active:.0%}" if active else "-"
    figures["Most events at once"] = str(max(np.flatnonzero(seconds), default=0))
    return figures


def _seconds_by_polyphony(events: Spans) -> np.ndarray:
    """Element n is how long n events sound at once. Element 0 means nothing."""
    times = np.r_[events.offset, events.onset]
    order = np.lexsort((times, np.tile(events.clip, 2)))
    sounding = np.repeat([-1, 1], len(events))[order].cumsum()
    return np.bincount(sounding[:-1].clip(0), np.diff(times[order]))
