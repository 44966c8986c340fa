"""A network's input."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from seldjax.plots import canvas

if TYPE_CHECKING:  # pictures need no JAX
    from seldjax.features.spec import FeatureSpec


def _names(spec: "FeatureSpec", layout: str) -> list[str]:
    channels = {"mono": [""], "foa": "WYZX"}.get(layout, range(len(spec.array)))
    names = {
        "mel": [f"log-mel {channel}".strip() for channel in channels],
        "intensity": [f"intensity {axis}" for axis in "xyz"],
        "gcc": [f"GCC {m}-{n}" for m, n in spec.array.pairs],
        "phase": [f"phase {channel}" for channel in channels],
    }
    return [name for kind in dict.fromkeys(spec.kinds_of(layout)) for name in names[kind]]


def feature_maps(versions: Mapping[str, ArrayLike], spec: "FeatureSpec") -> canvas.Picture:
    """Draws named (frames, mels, maps) features side by side, with a row for each map.

    Maps of one kind (log-mel, intensity, GCC or phase) share their colour scale.
    """
    arrays = [np.asarray(features, np.float32) for features in versions.values()]
    names = [name for layout in spec.layouts for name in _names(spec, layout)]
    widths = [9 / len(arrays)] * len(arrays)
    figure, grid = canvas.page(widths, [0.9] * len(names), gaps=(0.3, 0.1))
    for kind in ("mel", "intensity", "gcc", "phase"):
        if not (rows := np.flatnonzero(spec.maps_of(kind))).size:
            continue
        values = np.concatenate([features[..., rows] for features in arrays])
        top = np.max(values if kind == "mel" else abs(values))
        colours = (
            {"cmap": "magma", "vmin": values.min()}
            if kind == "mel"
            else {"cmap": "RdBu_r", "vmin": -top}
        )
        for row in rows:
            for axes, features in zip(grid[row], arrays, strict=True):
                extent = (0, len(features) * spec.frame_samples / spec.sample_rate, 0, spec.mels)
                canvas.image(
                    axes, features[..., row].T, extent, origin="lower", vmax=top, **colours
                )
                axes.set_yticks([])
                axes.xaxis.set_visible(row == len(names) - 1)
            grid[row, 0].set_ylabel(names[row], size=canvas.POINTS)
    for column, name in zip(grid.T, versions, strict=True):
        canvas.title(column[0], name)
        column[-1].set_xlabel("seconds")
    return figure
