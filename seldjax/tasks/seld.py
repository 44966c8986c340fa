"""Sound event localisation and detection."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from seldjax import losses
from seldjax.augment import speed
from seldjax.augment.scenes import augment_scenes
from seldjax.augment.spec import AugmentSpec
from seldjax.augment.swap import ChannelSwaps, swaps_of
from seldjax.configs.fields import build, open_fields
from seldjax.configs.plan import plan_seld, unheard
from seldjax.configs.seld import RECIPES
from seldjax.data import targets
from seldjax.data.sampling import Stream
from seldjax.data.store import Column, Store
from seldjax.datasets import find_seld
from seldjax.datasets.dataset import Dataset, Recording
from seldjax.decoding import accdoa
from seldjax.decoding.detections import Detections
from seldjax.decoding.tracks import align_tracks
from seldjax.errors import require
from seldjax.events import Event, Frames, FrameScores
from seldjax.features.scaler import Scaler
from seldjax.formats.audio import FORMATS, Layout, format_of
from seldjax.formats.seld_labels import write_frames, write_stereo_frames
from seldjax.metrics import seld as metrics
from seldjax.metrics.report import Bounds, Report
from seldjax.microphones import TETRAHEDRON
from seldjax.models.network import Weights
from seldjax.settings import with_swept
from seldjax.synth.seld import SceneSettings, write_dataset
from seldjax.tasks.base import AudioTask, array_of, channels_of
from seldjax.tasks.checks import check_seld
from seldjax.training.task import Batch, Counts, LossOutput, Swept


def _truth(recording: Recording) -> Frames:
    return recording.frames or Frames.of()


def _pairs(recordings: Sequence[Recording], detections: Sequence[Any]) -> list:
    return [(_truth(r), found.frames) for r, found in zip(recordings, detections, strict=True)]


class SeldTask(AudioTask):
    """Finds classes and directions. Any head's outputs become ACCDOA vectors, to be thresholded."""

    recipes, check_together = RECIPES, staticmethod(check_seld)
    plan, shortcomings = staticmethod(plan_seld), staticmethod(unheard)
    metrics, has_directions = tuple(metrics.METRICS), True

    @property
    def swaps(self) -> ChannelSwaps:
        """The channel swaps that the audio's layouts allow."""
        return swaps_of(self.features)

    @property
    def views(self) -> int:
        return len(self.swaps) if self.config.predict.swaps else 1

    def untuned_decoder(self) -> list[float]:
        return [self.config.predict.threshold] * len(self.classes)

    def data_fields(self) -> dict[str, Any]:
        spec = self.features
        own = {} if spec.array == TETRAHEDRON else {"data.array": str(spec.array)}
        return {"data.format": format_of(spec.layouts), **own}

    @property
    def thresholds(self) -> list[float]:
        return list(self.decoder)

    def with_thresholds(self, thresholds: Sequence[float]) -> Self:
        return dataclasses.replace(self, decoder=list(thresholds))

    def result_writers(self, form: str) -> dict[str, Callable[[Path, Detections], None]]:
        def write(path: Path, found: Detections) -> None:
            frames = found.frames or Frames.of()
            if self.metric == "dcase2025" and form != "cartesian":
                write_stereo_frames(path, frames)
            else:
                write_frames(
                    path, frames, cartesian=form == "cartesian", tracks=form != "submission"
                )

        return {".csv": write}

    @staticmethod
    def default_loss(config: ConfigDict) -> str:
        return config.model.head

    @staticmethod
    def layouts_for(config: ConfigDict, *, has_mic: bool) -> tuple[Layout, ...]:
        wanted = (
            "mic" if config.data.array else config.data.format or ("both" if has_mic else "foa")
        )
        require(
            (wanted == "both") == has_mic,
            f"data.format is {wanted!r}. Use both with --mic, and foa or mic without.",
        )
        return FORMATS[wanted]

    @staticmethod
    def find_dataset(config: ConfigDict, root: Path, **shared: Any) -> Dataset:
        fields = ("format", "prefer_foa", "train_folds", "val_folds", "test_folds")
        asked = {field: config.data[field] for field in fields}
        dataset = find_seld(root, **asked, **shared)
        shared["channels"].checked_for(dataset.layouts)
        # The stereo challenge scores distance, so our recipes take it up there.
        is_planned = dataset.metric == "dcase2025" and "model.distance" in open_fields(config)
        if not (config.model.distance or is_planned):
            metric = "dcase2022" if metrics.METRICS[dataset.metric].distance else dataset.metric
            return dataclasses.replace(dataset, metric=metric)
        for recording in (r for split in dataset.splits.values() for r in split.recordings):
            require(
                not np.isnan(_truth(recording).distance).any(),
                f"The labels of {recording.name} have no distance. Turn model.distance off.",
            )
        return dataclasses.replace(dataset, metric=metrics.with_distance(dataset.array))

    @staticmethod
    def synthesise(config: ConfigDict, output: Path, **shared: Any) -> tuple[str, ...]:
        distance = config.synth.distance or config.model.distance
        settings = build(SceneSettings, config.synth, distance=distance)
        shared |= {"array": array_of(config), "channels": channels_of(config)}
        return write_dataset(output, settings, **shared)

    def labels(self, recordings: Sequence[Recording]) -> Column:
        tracks, distance = self.model.tracks, self.model.distance
        return targets.direction_labels(
            recordings, classes=len(self.classes), tracks=tracks, distance=distance
        )

    def streams(
        self, recordings: Sequence[Recording], column: Callable[..., Column]
    ) -> list[Stream]:
        lengths, span = self.lengths(recordings), self.window
        columns = {"features": column("features", recordings), "labels": self.labels(recordings)}
        if change := self.largest("speed"):
            columns["places"], span = targets.places(lengths), speed.span_for(span, change)
        store = self.store_of(lengths, columns, span)
        focus = functools.partial(self.focus, recordings, store)
        return [Stream("scenes", store, self.config.train.batch_size, focus, self.window)]

    def fit_scaler(self, store: Store) -> Scaler:
        mean, square = self.moments(store)
        if self.largest("swap") or self.views > 1:
            return Scaler.of(*self.swaps.average_moments(mean, square))
        return Scaler.of(mean[: self.features.mels], square[: self.features.mels])

    def prepare(
        self, key: jax.Array, streams: Mapping[str, Batch], scaler: Scaler, swept: Swept
    ) -> Batch:
        settings = with_swept(build(AugmentSpec, self.config.augment), swept)
        inputs, targets = augment_scenes(
            key,
            streams["scenes"],
            scaler,
            settings,
            self.features,
            self.backend,
            window=self.window,
        )
        inputs, targets = self.augmented(jax.random.fold_in(key, 1000), inputs, targets, scaler)
        return {"inputs": inputs, "labels": targets}

    def loss(
        self,
        key: jax.Array,
        weights: Weights,
        ema: Weights | None,
        batch: Batch,
        ramp: jax.Array,
        swept: Swept,
    ) -> LossOutput:
        outputs, stats = self.forward(weights, batch["inputs"], key, swept)
        part, spec = (
            self._loss_of(self.config),
            with_swept(build(losses.LossSpec, self.config.loss), swept),
        )
        found = part(outputs, batch["labels"], loss_spec=spec)
        terms = found if isinstance(found, dict) else {part.name: found}
        for name, term in terms.items():
            part.check_shape(f"its term {name!r}", term, ())
        return LossOutput(terms, stats)

    def align(self, outputs: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return align_tracks(outputs, reference)

    def predict(
        self, weights: Weights, scaler: Scaler, features: jax.Array, views: jax.Array
    ) -> jax.Array:
        swapped = self.swaps.features(features, views, self.backend)
        outputs, _ = self.forward(weights, self.standardised(swapped, scaler))
        if self.model.head == "two_branch":
            length = jnp.linalg.norm(outputs[..., :3], axis=-1, keepdims=True)
            outputs = outputs[..., :3] / (length + 1e-9) * jax.nn.sigmoid(outputs[..., 3:])
        return self.unless_silent(self.swaps.vectors(outputs, views, undo=True), features)

    def _to_threshold(self, outputs: np.ndarray) -> np.ndarray:
        """The outputs with hysteresis, and with directions that the array can tell."""
        outputs = accdoa.with_hysteresis(outputs, self.config.predict.low_threshold)
        return np.concatenate([self.features.array.fold(outputs[..., :3]), outputs[..., 3:]], -1)

    def decode(self, outputs: np.ndarray, seconds: float) -> Detections:
        edges = np.minimum(np.arange(len(outputs) + 1) / 10, seconds)
        outputs = self._to_threshold(outputs)
        activity = np.sqrt(np.vecdot(outputs[..., :3], outputs[..., :3]).max(axis=1))
        frames, by_row = accdoa.to_rows(outputs, np.array(self.decoder))
        return Detections(FrameScores(edges, np.minimum(activity, 1)), frames, activity=by_row)

    def events(self, detections: Detections, seconds: float) -> list[Event]:
        frames = detections.frames or Frames.of()
        return accdoa.to_events(frames, self.classes, seconds, detections.activity)

    def count(self, recordings: Sequence[Recording], detections: Sequence[Any]) -> Counts:
        pairs = _pairs(recordings, detections)
        return metrics.count(pairs, metric=self.metric, classes=len(self.classes))

    def intervals(self, recordings: Sequence[Recording], detections: Sequence[Any]) -> Bounds:
        pairs = _pairs(recordings, detections)
        return metrics.intervals(pairs, metric=self.metric, classes=len(self.classes))

    def score(self, counts: Counts) -> Report:
        return metrics.score(counts, metric=self.metric, classes=self.classes)

    def validation_score(self, report: Report) -> float:
        error = metrics.ranking_error(report.overall)
        return -1.0 if error is None else -error

    def tune(
        self,
        recordings: Sequence[Recording],
        outputs: Sequence[np.ndarray],
        *,
        for_f1: bool = False,
    ) -> list[float]:
        truth, default = list(map(_truth, recordings)), self.config.predict.threshold
        ready = [*map(self._to_threshold, outputs)]
        return accdoa.tune_thresholds(ready, truth, self.metric, default, for_f1=for_f1).tolist()

    def sweep(
        self, recordings: Sequence[Recording], outputs: Sequence[np.ndarray], levels: np.ndarray
    ) -> np.ndarray:
        ready = [*map(self._to_threshold, outputs)]

        def at(level: float) -> np.ndarray:
            found = [accdoa.to_frames(one, level) for one in ready]
            pairs = list(zip(map(_truth, recordings), found, strict=True))
            counts = metrics.count(pairs, metric=self.metric, classes=len(self.classes))
            return metrics.tallies(counts, self.metric)

        return np.array([at(level) for level in levels])

    def activity(self, recording: Recording, frames: int) -> np.ndarray:
        return abs(self.labels([recording]).read(0, 0, frames)).sum(axis=(1, 3)) > 0

    def residuals(self, recording: Recording, outputs: np.ndarray) -> np.ndarray:
        """Holds each track against the source nearest to it."""
        vectors = outputs[..., :3]
        sources = self.labels([recording]).read(0, 0, outputs.shape[1])[..., :3]
        closeness = np.vecdot(vectors.mean(axis=0)[:, :, None], sources[:, None])
        nearest = np.where(abs(sources).sum(axis=-1)[:, None], closeness, -np.inf).argmax(axis=2)
        errors = vectors - np.take_along_axis(sources, nearest[..., None], axis=1)
        return errors.swapaxes(-1, -2).reshape(len(outputs), -1, len(self.classes))
