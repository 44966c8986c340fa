"""What the pictures share: the page, the colours, and a safe way to write users' names."""

import functools
import io
import unicodedata
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import AxesImage, imsave

Extent = tuple[float, float, float, float]  # left, right, bottom, top

# Okabe and Ito's colours for colour-blind readers, less the yellow, which is faint on white.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[1], "#BBBBBB"
POINTS = 9  # the size of small text
ROW = 0.19  # inches for a line of it
NAME_LENGTH = 28
COLUMNS = 900  # about one a pixel, so that a picture's cost does not grow with the recording
# matplotlib's own font has no Chinese, Japanese or Korean. These come with Linux, macOS or Windows.
_MORE_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")


class Picture(Figure):
    """Shows itself in a notebook, as a plain figure does only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure) -> bytes:
    """Renders a figure as the bytes of a PNG file."""
    buffer = io.BytesIO()
    FigureCanvasAgg(figure).print_png(buffer, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def page(
    widths: Sequence[float],
    heights: Sequence[float],
    *,
    left: float = 0.75,
    right: float = 0.25,
    top: float = 0.4,
    gaps: tuple[float, float] = (0.7, 0.7),
    **sharing: Any,
) -> tuple[Picture, np.ndarray]:
    """Makes a figure and its (rows, columns) grid of axes, from column widths and row heights.

    All sizes are in inches, since automatic layout would double the time. `gaps` is between
    columns and then between rows, and `sharing` goes to `Figure.subplots`.
    """
    bottom = 0.55
    width = left + sum(widths) + gaps[0] * (len(widths) - 1) + right
    height = top + sum(heights) + gaps[1] * (len(heights) - 1) + bottom
    figure = Picture((width, height), dpi=100)
    figure.set_layout_engine("none")
    spacing = {
        "left": left / width,
        "right": 1 - right / width,
        "top": 1 - top / height,
        "bottom": bottom / height,
        "wspace": gaps[0] / np.mean(widths),
        "hspace": gaps[1] / np.mean(heights),
        "width_ratios": widths,
        "height_ratios": heights,
    }
    grid = figure.subplots(len(heights), len(widths), squeeze=False, gridspec_kw=spacing, **sharing)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=POINTS)
        axes.locator_params(nbins=5)
    return figure, grid


@functools.cache
def _fonts() -> dict[str, frozenset[int]]:
    """Lists the characters of each of our fonts that is installed."""
    installed = set(font_manager.get_font_names())
    return {
        family: frozenset(font_manager.get_font(font_manager.findfont(family)).get_charmap())
        for family in ("DejaVu Sans", *(name for name in _MORE_FONTS if name in installed))
    }


def _literal() -> dict[str, Any]:
    """Returns the style for text from `_shown`: our fonts, and no maths or TeX."""
    return {"family": list(_fonts()), "parse_math": False, "usetex": False}


def _shown(name: str, length: int = NAME_LENGTH) -> str:
    """Fits a name on one short line. What no font can draw is escaped, so names stay distinct."""

    def drawable(character: str) -> bool:
        return character.isprintable() and any(ord(character) in font for font in _fonts().values())

    text = "".join(c if drawable(c) else ascii(c)[1:-1] for c in unicodedata.normalize("NFC", name))
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def room_for(names: Sequence[str]) -> float:
    """Measures the inches that the widest of these names takes, with a margin."""
    style = font_manager.FontProperties(family=list(_fonts()), size=POINTS)
    renderer = FigureCanvasAgg(Figure((1, 1), dpi=100)).get_renderer()
    sizes = (renderer.get_text_width_height_descent(_shown(name), style, False) for name in names)
    return 0.25 + max((size[0] for size in sizes), default=0) / 100


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Writes name i to the left of y = i, from the top down. Text draws much faster than ticks."""
    axes.set(yticks=[], ylim=(max(len(names), 1) - 0.5, -0.5))
    for row, name in enumerate(names):
        axes.annotate(
            _shown(name),
            (0, row),
            (-5, 0),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            ha="right",
            va="center",
            size=POINTS,
            **_literal(),
        )


def title(
    axes: Axes, text: str, loc: Literal["left", "center"] = "left", *, length: int = 110
) -> None:
    """Sets the title of `axes` as literal text, shortened to `length` characters."""
    axes.set_title(_shown(text, length), loc=loc, y=1, size=POINTS + 1, **_literal())


def legend(axes: Axes, entries: Sequence[tuple[str, Artist]], **place: Any) -> None:
    """Adds a legend of (name, artist) entries. `place` goes to `Axes.legend`.

    Names are set afterwards, since some matplotlibs drop those that start with an underscore.
    """
    handles = [handle for _, handle in entries]
    box = axes.legend(handles, ["-"] * len(handles), fontsize=POINTS, frameon=False, **place)
    for text, (name, _) in zip(box.get_texts(), entries, strict=True):
        text.set(text=_shown(name), **_literal())


def image(axes: Axes, values: np.ndarray, extent: Extent, **style: Any) -> AxesImage:
    """Draws `values` unsmoothed over `extent`: left, right, bottom and top in data units."""
    return axes.imshow(values, extent=extent, aspect="auto", interpolation="none", **style)


def peaks(values: np.ndarray) -> np.ndarray:
    """Shrinks (frames, ...) to at most `COLUMNS` frames by maxima, so that short sounds show."""
    starts = np.unique(np.arange(COLUMNS) * len(values) // COLUMNS)
    return np.maximum.reduceat(values, starts)


def decibel_range(decibels: np.ndarray) -> dict[str, Any]:
    """Returns the colours of a spectrogram, which span its top 80 dB at most."""
    top = decibels.max()
    return {"cmap": "magma", "vmin": min(max(decibels.min(), top - 80), top - 1), "vmax": top}


def spectrogram_png(decibels: np.ndarray) -> bytes:
    """Renders (frames, bands) with a pixel for each, or for each few of over 128 bands."""
    values = decibels.T[:: -(-decibels.shape[1] // 128)]
    imsave(buffer := io.BytesIO(), values, origin="lower", **decibel_range(values))
    return buffer.getvalue()


def hertz_ticks(hertz: np.ndarray) -> list[tuple[float, str]]:
    """Lists about five round frequencies, as their height among bands at `hertz`, and a label."""
    ticks: list[tuple[float, str]] = []
    for value in np.outer(10 ** np.arange(1, 6), [1, 2, 5]).ravel():
        height = float(np.interp(value, hertz, np.arange(len(hertz)))) + 0.5
        is_apart = height - (ticks[-1][0] if ticks else -len(hertz) / 12) > len(hertz) / 7
        if hertz[0] <= value <= hertz[-1] and is_apart:
            ticks.append((height, f"{value // 1000} kHz" if value >= 1000 else f"{value} Hz"))
    return ticks
