"""Scores, and the table that shows them."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

Bounds = Mapping[str, tuple[float, float] | None]  # a confidence interval for each score
_SIDES = {"_low": "95 % from", "_high": "95 % to"}
_HEADINGS = {
    "event_f1": "Event F1",
    "segment_f1": "Segment F1",
    "intersection_f1": "Intersection F1",
    "clip_f1": "Clip F1",
}


@dataclasses.dataclass(frozen=True)
class Report:
    """Ratios are 0 to 1 and angles are degrees. An undefined value is None."""

    overall: dict[str, float | None]
    by_class: dict[str, dict[str, float | None]]
    title: str = ""  # the scorer, and what was scored
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        overall: Mapping[str, Any],
        by_class: Mapping[str, np.ndarray],
        classes: Sequence[str],
        title: str,
        notes: Sequence[str] = (),
    ) -> Self:
        """From NumPy scalars and (classes,) arrays, in which NaN means undefined."""
        rows = {
            name: {key: _defined(values[index]) for key, values in by_class.items()}
            for index, name in enumerate(classes)
        }
        return cls({key: _defined(v) for key, v in overall.items()}, rows, title, tuple(notes))

    def within(self, bounds: Bounds) -> Self:
        """With the bounds among the overall scores, as `seld_low`, `seld_high` and so on."""
        overall = dict(self.overall)
        for key, pair in bounds.items():
            overall |= {key + side: pair and pair[i] for i, side in enumerate(_SIDES)}
        return dataclasses.replace(self, overall=overall)


def _defined(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def format_table(report: Report) -> str:
    """The title, a row for each class, the overall row with any intervals, and the notes."""
    overall = report.overall
    keys = [key for key in overall if not key.endswith(tuple(_SIDES))]
    rows = [(_printable(name), scores) for name, scores in report.by_class.items()]
    rows.append(("overall", overall))
    for side, name in _SIDES.items():
        if bounds := {key: overall[key + side] for key in keys if key + side in overall}:
            rows.append((name, bounds))
    table = [["class", *(_HEADINGS.get(key, key.upper()) for key in keys)]]
    table += [[name, *(_cell(scores, key) for key in keys)] for name, scores in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in table
    ]
    lines.insert(1 + len(report.by_class), "-" * len(lines[0]))
    return "\n".join(filter(None, [report.title, *lines, *report.notes]))


def _cell(scores: Mapping[str, float | None], key: str) -> str:
    if key not in scores:
        return ""
    value = scores[key]
    return "-" if value is None else f"{value:.{1 if key == 'le' else 3}f}"


def _printable(name: str) -> str:
    """Class names are the user's, and must not steer the terminal."""
    return name if name.isprintable() else repr(name)
