"""Impulse responses in a SOFA file (AES69), which is HDF5."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from seldjax import geometry, limits
from seldjax.errors import UserError, require

_MOST_RESPONSES, _MOST_VALUES = 1_000, 50_000_000  # of one file that are read


class Sofa(NamedTuple):
    """An even sample of a file's measurements. Places are in metres, on the listener's axes."""

    responses: list[np.ndarray]  # each float32 (samples, receivers)
    sample_rate: int
    sources: np.ndarray  # (responses, 3), from the listener
    written_sources: np.ndarray  # the same, if the file's positions already count from the listener
    total: int  # measurements in the file


def read_sofa(path: Path) -> Sofa:
    """Reads a file of any convention whose `Data.IR` is (measurements, receivers, samples)."""
    import h5py

    try:
        with h5py.File(path) as file:
            return _read(path, file)
    except (OSError, KeyError, ValueError, IndexError) as error:
        raise UserError(
            f"{path} is no SOFA file of impulse responses, or is damaged ({error})."
        ) from None


def _read(path: Path, file: Any) -> Sofa:
    data = file["Data.IR"]
    require(
        data.ndim == 3 and data.size > 0,
        f"{path} has responses of shape {data.shape}, not (measurements, receivers, samples). Save "
        "each emitter as a measurement of its own.",
    )
    total, receivers, samples = data.shape
    (rate, *others) = np.unique(file["Data.SamplingRate"])
    require(
        not others and limits.MIN_SAMPLE_RATE <= rate <= limits.MAX_SAMPLE_RATE,
        f"{path} has the sample rate {rate:g}{' and others' * bool(others)}. Give one, in hertz.",
    )
    limits.check(receivers, limits.MAX_CHANNELS, f"{path}: the number of receivers")
    limits.check(samples / rate, limits.MAX_RESPONSE_SECONDS, f"{path}: a response's seconds")
    count = min(total, _MOST_RESPONSES, max(_MOST_VALUES // (receivers * samples), 1))
    chosen = np.arange(count) * total // count

    def points(name: str, default: tuple[int, ...] | None = None) -> np.ndarray:
        if default and name not in file:
            return np.tile(default, (count, 1))
        values = np.broadcast_to(np.reshape(file[name], (-1, 3)), (total, 3))[chosen]
        # The listener's up has the type of its view.
        kind = file[name.replace("Up", "View")].attrs.get("Type", "cartesian")
        if "spherical" not in str(kind).lower():
            return values
        return geometry.to_cartesian(values[:, 0], values[:, 1]) * values[:, 2:]

    ahead, up = points("ListenerView", (1, 0, 0)), points("ListenerUp", (0, 0, 1))
    left = np.cross(up, ahead)
    axes = np.stack([ahead, left, np.cross(ahead, left)], axis=1)
    axes = axes / np.maximum(np.linalg.norm(axes, axis=2, keepdims=True), 1e-20)
    written = points("SourcePosition")
    sources = np.vecdot(axes, (written - points("ListenerPosition", (0, 0, 0)))[:, None])

    delays = np.broadcast_to(file.get("Data.Delay", 0), (total, receivers))[chosen]
    delays = np.rint(delays - delays.min(axis=1, keepdims=True)).astype(int).clip(0, samples)
    responses = [
        np.transpose([np.pad(x, (d, own.max() - d)) for x, d in zip(each, own, strict=True)])
        for each, own in zip(data.astype(np.float32)[chosen], delays, strict=True)
    ]
    return Sofa(responses, round(rate), sources, written, total)
