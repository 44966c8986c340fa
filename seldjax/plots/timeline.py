"""One recording: its spectrogram, above what was found in it and what is true."""

import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from seldjax.events import FRAME_SECONDS, Event, Frames, FrameScores, Spans
from seldjax.metrics.intersection import merge_overlaps
from seldjax.metrics.mistakes import covered_seconds
from seldjax.plots import canvas
from seldjax.plots.canvas import BLUE, COLOURS, COLUMNS, GREY, ROW, Picture

Span = tuple[float, float]  # seconds

WIDTH = 9  # inches
MAX_CLASSES = 20
LONG_SECONDS = 300  # past it, single events are too narrow to see
_OVERVIEW_COLUMNS = 120
_FAINTEST = 0.2  # of the scale, so that a lone event shows
_MARKERS = "osD"
_LIMITS = {"azimuth": 180, "elevation": 90}


def recording(
    name: str,
    spectrogram: np.ndarray,
    scores: FrameScores,
    events: Sequence[Event],
    classes: Sequence[str],
    *,
    frames: Frames | None = None,
    truth: Frames | Spans | None = None,
    hertz: np.ndarray | None = None,
) -> Picture:
    """Draws a recording's spectrogram above the events found in it, and any `truth` more faintly.

    With `frames` (SELD) it adds the directions and any distances over time, and otherwise the frame
    scores. It shows the time that `scores` covers, so `scores.between` zooms in, and over five
    minutes it shows how much of the time each class sounds. `spectrogram` is (columns, bands) in dB
    over that time, and `hertz` is each band's frequency. Of over 20 classes, those that are active
    for longest are shown.
    """
    start = float(scores.edges[0])
    span = start, max(float(scores.edges[-1]), start + 1e-3)
    index = {label: i for i, label in enumerate(classes)}
    found = _within(Spans.of([(0, index[e.label], e.onset, e.offset) for e in events]), span)
    true = _as_spans(truth) if isinstance(truth, Frames) else truth
    true = None if true is None else _within(true, span)
    labels = _busiest(Spans.concatenate([found, true or Spans.of()]), scores, len(classes))
    names, is_long = [classes[label] for label in labels], span[1] - span[0] > LONG_SECONDS
    rows = max(ROW * len(labels), 0.5)
    heights = {"sound": 1.6, "scores": rows * (frames is None and not is_long), "events": rows}
    heights["truth"] = rows * (is_long and true is not None)
    if frames is not None:
        has_distance = bool(np.isfinite(frames.distance).any())
        heights |= {"azimuth": 1.6, "elevation": 1.2, "distance": 1.0 * has_distance}
    heights = {panel: height for panel, height in heights.items() if height}
    left = max(canvas.room_for(names), 0.8)
    figure, grid = canvas.page([WIDTH], [*heights.values()], left=left, right=0.7, gaps=(0, 0.35))
    panels = dict(zip(heights, grid[:, 0], strict=True))
    _spectrogram(panels["sound"], spectrogram, span, hertz)
    canvas.title(panels["sound"], name)
    if "scores" in panels:
        _by_class(panels["scores"], canvas.peaks(scores.values)[:, labels].T, names, span, 1)
        canvas.title(panels["scores"], "frame scores")
    if is_long:
        for panel, spans in {"events": found, "truth": true}.items():
            if spans is not None:
                shares = 100 * _shares(spans, labels, span)
                most = max(shares.max(), 1)
                seen = np.where(shares > 1e-9, np.maximum(shares, _FAINTEST * most), 0)
                _by_class(panels[panel], seen, names, span, most, "%")
    else:
        colours = [BLUE if frames is None else _marker(row)["c"] for row in range(len(labels))]
        _events(panels["events"], found, true, labels, names, colours, span)
    if "truth" in panels:
        canvas.title(panels["truth"], "true events")
    text = "share of the time with events" if is_long else "events"
    if len(labels) < len(classes):
        text += f": the {len(labels)} most active of {len(classes)} classes"
    canvas.title(panels["events"], text)
    if frames is not None:
        for field in panels.keys() & {"distance", *_LIMITS}:
            _places(panels[field], field, frames, truth, labels, span)
        key = panels["events"].get_yaxis_transform()
        for row in range(len(labels)):
            panels["events"].plot(1.005, row, **_marker(row), ms=6, transform=key, clip_on=False)
    _time_axis(grid[:, 0], span)
    return figure


def _within(spans: Spans, span: Span) -> Spans:
    spans = spans[(spans.offset > span[0]) & (spans.onset < span[1])]
    return Spans(spans.clip, spans.label, spans.onset.clip(*span), spans.offset.clip(*span))


def _as_spans(frames: Frames) -> Spans:
    onset = frames.frame * FRAME_SECONDS
    return Spans(np.zeros_like(frames.label), frames.label, onset, onset + FRAME_SECONDS)


def _busiest(spans: Spans, scores: FrameScores, classes: int) -> np.ndarray:
    active = np.bincount(spans.label, spans.offset - spans.onset, classes)
    return np.sort(np.lexsort((-scores.values.max(0, initial=0), -active))[:MAX_CLASSES])


def _scale(axes: Axes, image: AxesImage, label: str) -> None:
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.015, 0, 0.012, 1)))
    bar.ax.tick_params(labelsize=canvas.POINTS)
    bar.ax.locator_params(nbins=3)
    bar.ax.set_title(label, size=canvas.POINTS, loc="left", y=1)


def _spectrogram(axes: Axes, decibels: np.ndarray, span: Span, hertz: np.ndarray | None) -> None:
    image = canvas.peaks(np.asarray(decibels, np.float32)).T
    style = {"origin": "lower", **canvas.decibel_range(image)}
    _scale(axes, canvas.image(axes, image, (*span, 0, len(image)), **style), "dB")
    if hertz is None:
        axes.set_ylabel("mel band")
    elif ticks := canvas.hertz_ticks(hertz):
        axes.set_yticks(*zip(*ticks, strict=True))


def _by_class(
    axes: Axes, image: np.ndarray, names: Sequence[str], span: Span, most: float, unit: str = ""
) -> None:
    extent = (*span, len(names) - 0.5, -0.5)
    _scale(axes, canvas.image(axes, image, extent, cmap="Blues", vmin=0, vmax=most), unit)
    canvas.name_rows(axes, names)


def _shares(spans: Spans, labels: np.ndarray, span: Span) -> np.ndarray:
    """The share of each column's time in which each class sounds: (labels, columns)."""
    edges = np.linspace(*span, _OVERVIEW_COLUMNS + 1)
    columns = Spans.of([(0, 0, *pair) for pair in itertools.pairwise(edges)])
    merged = merge_overlaps(spans)
    seconds = [covered_seconds(columns, merged[merged.label == label]) for label in labels]
    return np.array(seconds) / np.diff(edges)


def _covered(spans: Spans, labels: np.ndarray, span: Span) -> np.ndarray:
    """Marks the columns that each class's events touch, at least one each: (labels, COLUMNS)."""
    spans = spans[np.isin(spans.label, labels)]
    row = np.searchsorted(labels, spans.label)
    onset, offset = np.interp([spans.onset, spans.offset], span, [0, COLUMNS])
    first = np.minimum(onset, COLUMNS - 1).astype(int)
    last = np.maximum(np.round(offset), first + 1).astype(int)
    changes = np.zeros((len(labels), COLUMNS + 1), int)
    np.add.at(changes, (row, first), 1)
    np.add.at(changes, (row, last), -1)
    return changes.cumsum(1)[:, :-1] > 0


def _events(
    axes: Axes,
    found: Spans,
    true: Spans | None,
    labels: np.ndarray,
    names: Sequence[str],
    colours: Sequence[str],
    span: Span,
) -> None:
    """Draws a row for each class: narrow bars for predictions, on wide grey ones for the truth."""
    image = np.ones((len(labels), 10, COLUMNS, 4), np.float32)
    if true is not None:
        image[:, 1:9] = np.where(_covered(true, labels, span)[:, None, :, None], to_rgba(GREY), 1)
        keys = [("predicted", Line2D([], [], c=colours[0], lw=4)), ("true", Patch(color=GREY))]
        place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0, "ncols": 2}
        canvas.legend(axes, keys, **place)
    for row, covered in enumerate(_covered(found, labels, span)):
        image[row, 3:7, covered] = to_rgba(colours[row])
    canvas.image(axes, image.reshape(-1, COLUMNS, 4), (*span, len(labels) - 0.5, -0.5))
    axes.hlines(np.arange(1, len(labels)) - 0.5, *span, colors="#EEEEEE", linewidths=0.6)
    canvas.name_rows(axes, names)


def _marker(row: int) -> dict:
    shape, colour = divmod(row, len(COLOURS))
    return {"marker": _MARKERS[shape], "c": COLOURS[colour], "ls": "", "mew": 0}


def _places(
    axes: Axes,
    field: str,
    found: Frames,
    truth: Frames | Spans | None,
    labels: np.ndarray,
    span: Span,
) -> None:
    """Draws one field of each class's rows: small marks for predictions, on pale true ones."""
    true = truth if isinstance(truth, Frames) else Frames.of()
    top = _LIMITS.get(field) or np.nanmax(np.r_[1, found.distance, true.distance])

    def points(frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        """Without those that another would hide."""
        onset, value = frames.frame * FRAME_SECONDS, getattr(frames, field)
        time = (onset + np.minimum(onset + FRAME_SECONDS, span[1])) / 2
        value = np.where(abs(value) > top, (value + 180) % 360 - 180, value)
        cell = (
            np.interp(time, span, [0, COLUMNS / 2]).astype(int) * 1000 + (value / top * 40).round()
        )
        inside = np.flatnonzero((time >= span[0]) & (onset < span[1]))
        kept = inside[np.unique(cell[inside], return_index=True)[1]]
        return time[kept], value[kept]

    size = float(np.clip(72 * WIDTH * FRAME_SECONDS / (span[1] - span[0]), 2, 4.5))
    for row, label in enumerate(labels):
        pale = 0.7 + 0.3 * np.array(to_rgb(_marker(row)["c"]))
        axes.plot(*points(true[true.label == label]), "s", c=pale, ms=size + 3, mew=0, zorder=1)
        axes.plot(*points(found[found.label == label]), **_marker(row), ms=size)
    if field in _LIMITS:
        axes.set(ylim=(-1.06 * top, 1.06 * top), yticks=np.linspace(-top, top, 5))
    else:
        axes.set_ylim(0, 1.06 * top)
    axes.grid(axis="y", alpha=0.3)
    canvas.title(axes, f"{field} ({'degrees' if field in _LIMITS else 'metres'})")


def _time_axis(panels: np.ndarray, span: Span) -> None:
    length = span[1] - span[0]
    unit, word = (1, "seconds") if length <= LONG_SECONDS else (60, "minutes")
    unit, word = (3600, "hours") if length > 4 * 3600 else (unit, word)
    first, last = np.divide(span, unit)
    ticks = np.array(MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(first, last))
    ticks = ticks[(ticks >= first - 1e-9) & (ticks <= last + 1e-9)]
    for axes in panels:
        axes.set(xlim=span, xticks=[])
    panels[-1].set_xticks(ticks * unit, [f"{tick:.8g}" for tick in ticks])
    panels[-1].set_xlabel(word)
