"""The page of a run's scores and mistakes, from the template `report.html`."""

import base64
import importlib.resources
from typing import Any

import numpy as np

from seldjax.decoding.thresholds import SWEEP
from seldjax.display.tables import TextTable
from seldjax.events import Frames
from seldjax.features.spectral import band_hertz
from seldjax.formats.pages import Page
from seldjax.metrics.mistakes import Located
from seldjax.metrics.report import Report, format_score, table_of
from seldjax.runs.evaluation import SplitOutputs
from seldjax.runs.examples import find_mistakes

_MOST_CONFUSIONS = 20


def page_of(held: SplitOutputs, scores: Report, heading: str) -> Page:
    """Makes one page that needs no network, and whose size does not grow with the audio."""
    import jinja2

    from seldjax import plots
    from seldjax.plots.canvas import hertz_ticks

    task, mistakes = held.task, find_mistakes(held)
    tallies = task.sweep(held.recordings, held.outputs, SWEEP)
    curves = plots.precision_recall(tallies, SWEEP, task.classes, task.thresholds)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = importlib.resources.files(__package__).joinpath("report.html").read_text()
    text = environment.from_string(template).render(
        heading=heading,
        scores=table_of(scores),
        curves=plots.png(curves),
        confusions=_confusion_table(mistakes.confusions, task.classes),
        directions=_direction_tables(held) if task.has_directions else [],
        mistakes=mistakes,
        classes=task.classes,
        ticks=[
            (100 * y / task.features.mels, text)
            for y, text in hertz_ticks(band_hertz(task.features))
        ],
    )
    return Page(text)


def _confusion_table(counts: np.ndarray, classes: tuple[str, ...]) -> TextTable | None:
    order = np.argsort(-counts, axis=None, kind="stable")[:_MOST_CONFUSIONS]
    pairs = zip(*np.unravel_index(order, counts.shape), strict=True)
    rows = [[classes[a], classes[b], f"{counts[a, b]:,}"] for a, b in pairs if counts[a, b]]
    return TextTable("", [["Missed", "Taken for", "Events"], *rows]) if rows else None


def _direction_tables(held: SplitOutputs) -> list[TextTable]:
    pairs = zip(held.recordings, held.detections, strict=True)
    frames = [(r.frames or Frames.of(), found.frames or Frames.of()) for r, found in pairs]
    located = Located.of(frames, len(held.task.classes))

    def table(title: str, names: list[Any], groups: np.ndarray) -> TextTable:
        rows = [
            [str(name), f"{total:,}", f"{share:.0%}", format_score("le", error if share else None)]
            for name, total, share, error in zip(
                names, *located.by(groups, len(names)), strict=True
            )
            if total
        ]
        return TextTable("", [[title, "Frames", "Found", "Error"], *rows])

    def by_angle(title: str, degrees: np.ndarray, limit: int, step: int) -> TextTable:
        starts = range(-limit, limit, step)
        groups = ((degrees + limit) // step).clip(0, len(starts) - 1).astype(int)
        return table(title, [f"{start} to {start + step}" for start in starts], groups)

    return [
        by_angle("Azimuth", located.azimuth, 180, 45),
        by_angle("Elevation", located.elevation, 90, 30),
        table("Sources at once", [1, 2, 3, "4 or more"], located.sources.clip(1, 4) - 1),
    ]
