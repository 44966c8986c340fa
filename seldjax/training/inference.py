"""Outputs for whole recordings, from windows that go through the network in batches of one size."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from seldjax.features.scaler import Scaler
from seldjax.models.network import Weights
from seldjax.threads import in_threads
from seldjax.training.loader import Loader
from seldjax.training.mesh import Devices
from seldjax.training.state import over_replicas
from seldjax.training.task import Task


class Models(NamedTuple):
    """Networks of one architecture, stacked."""

    weights: Weights
    scaler: Scaler


class Windows(NamedTuple):
    """One batch of windows, and their outputs, which the devices may still be computing."""

    recordings: np.ndarray
    starts: np.ndarray
    views: int
    outputs: list[list[jax.Array]]  # by call and stack: (models, rows, frames, ...)

    def by_view(self) -> list[np.ndarray]:
        """Returns each view's (models, windows, frames, ...) outputs, on the host."""
        windows, copies = len(self.starts), []
        for call in self.outputs:
            rows = np.concatenate(jax.device_get(call))
            copies += [rows[:, i * windows :][:, :windows] for i in range(rows.shape[1] // windows)]
        return copies[: self.views]


@dataclasses.dataclass(frozen=True, eq=False)
class Predictor:
    """Runs a task's networks on the devices, and keeps the compiled program."""

    task: Task
    devices: Devices

    @functools.cached_property
    def forward(self) -> Any:
        """The jitted function from stacked models, a batch and its rows' views to their outputs."""

        def forward(models: Models, features: jax.Array, views: jax.Array) -> Any:
            with self.devices.in_use():
                return self.task.predict(*models, features, views)

        return self.task.backend.jit(over_replicas(forward), out_shardings=self.devices.sharding())

    @property
    def batch_size(self) -> int:
        """The windows in a batch, which divide over the devices."""
        task, devices = self.task, self.devices.data_axis
        size = max(1, round(task.backend.predict_seconds / task.window / task.frame_seconds))
        return -(-size // devices) * devices

    def dispatch(
        self, stacks: Sequence[Models], loader: Loader, *, overlap: float = 0.0, views: int = 1
    ) -> Iterator[Windows]:
        """Starts the devices on each batch in turn, and waits for none."""
        task, devices, size = self.task, self.devices, self.batch_size
        recordings, starts = loader.store.tile(max(1, round(task.window * (1 - overlap))))

        @functools.cache
        def calls(windows: int) -> list[jax.Array]:
            """Too few windows for a batch are repeated, and each copy then takes another view."""
            copy = np.arange(size, dtype=np.int32) // windows
            return devices.put([(copy + i) % views for i in range(0, views, size // windows)])

        def request(first: int) -> tuple[slice, Any]:
            rows = slice(first, first + size)
            full = np.resize(recordings[rows], size), np.resize(starts[rows], size)
            return rows, devices.put(loader.request(*full, devices), "data")

        for rows, batch in in_threads(request, range(0, len(starts), size), threads=1):
            features = loader.cut(batch)["features"]
            each = calls(len(starts[rows]))
            outputs = [[self.forward(stack, features, own) for stack in stacks] for own in each]
            yield Windows(recordings[rows], starts[rows], views, outputs)


def context_weights(window: int) -> np.ndarray:
    """Returns how much each frame of a window counts, as (window, 1, 1, 1): most in the middle."""
    frames = np.arange(window, dtype=np.float32)
    return np.minimum(frames + 1, window - frames)[:, None, None, None]


def stitch(batches: Iterable[Windows], lengths: np.ndarray, task: Task) -> list[np.ndarray]:
    """Joins windows into one (models, frames, tracks, classes, values) array for each recording.

    Views are averaged, and overlapping windows count most where they have most context.
    """
    totals: list[np.ndarray] = []
    shares = [np.zeros((length, 1, 1, 1), np.float32) for length in lengths]
    for batch in batches:
        outputs, *others = batch.by_view()
        for other in others:
            outputs += task.align(other, outputs)
        outputs /= batch.views
        models, _, window, *shape = outputs.shape
        totals = totals or [np.zeros((models, length, *shape), np.float32) for length in lengths]
        taper = context_weights(window)
        for row, (recording, start) in enumerate(zip(batch.recordings, batch.starts, strict=True)):
            total = totals[recording][:, start : start + window]
            frames = total.shape[1]
            total += taper[:frames] * task.align(outputs[:, row, :frames], total)
            shares[recording][start : start + window] += taper[:frames]
    return [np.divide(total, share, out=total) for total, share in zip(totals, shares, strict=True)]
