"""What the trainer needs of a task."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from seldjax.datasets.dataset import Recording
from seldjax.features.scaler import Scaler
from seldjax.metrics.report import Report
from seldjax.models.network import Weights
from seldjax.ops.backend import Backend

Batch = dict[str, jax.Array]
Swept = Mapping[str, jax.Array]  # a replica's own settings
Counts = dict[str, np.ndarray]


class LossOutput(NamedTuple):
    """What a forward pass in training gives."""

    terms: dict[str, jax.Array]  # their sum is the loss
    stats: dict[str, jax.Array]
    ema_stats: dict[str, jax.Array] | None = None  # if the averaged network keeps its own


class Task(Protocol):
    """Outputs are (frames, tracks, classes, values), with a leading batch axis on the devices."""

    backend: Backend
    window: int  # label frames that the network sees at once
    frame_seconds: float

    def init(self, seed: int) -> Weights:
        """Draws a network's first weights."""

    def prepare(
        self, key: jax.Array, streams: Mapping[str, Batch], scaler: Scaler, swept: Swept
    ) -> Batch:
        """Augments and scales the streams' rows, and joins them into arrays of one length."""

    def loss(
        self,
        key: jax.Array,
        weights: Weights,
        ema: Weights | None,
        batch: Batch,
        ramp: jax.Array,
        swept: Swept,
    ) -> LossOutput:
        """Returns the loss's terms on a batch. `ramp` rises from 0 to 1 early in training."""

    def predict(
        self, weights: Weights, scaler: Scaler, features: jax.Array, views: jax.Array
    ) -> jax.Array:
        """Returns outputs for stored windows, each in its view. Those past 0 are TTA."""

    def align(self, outputs: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Returns `outputs` in the form in which they can be averaged with `reference`."""

    def decode(self, outputs: np.ndarray, seconds: float) -> Any:
        """Returns the detections in one recording that lasts `seconds`."""

    def count(self, recordings: Sequence[Recording], detections: Sequence[Any]) -> Counts:
        """Counts hits and misses, in arrays that add across recordings."""

    def score(self, counts: Counts) -> Report:
        """Turns counts into scores."""

    def validation_score(self, report: Report) -> float:
        """Returns the one score that the choice of checkpoint maximises."""
