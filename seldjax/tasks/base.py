"""What the two tasks share: features, a network and a scaler, and what a run asks of either."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from seldjax.augment.registered import AUGMENTATIONS, apply_each
from seldjax.augment.spec import AugmentSpec
from seldjax.configs.fields import build
from seldjax.configs.plan import Choice
from seldjax.configs.recipes import Recipes
from seldjax.data.sampling import Focus, Stream
from seldjax.data.store import Column, Store, label_frames
from seldjax.datasets.dataset import Dataset, Recording
from seldjax.datasets.labels import events_of
from seldjax.decoding.detections import Detections
from seldjax.errors import UserError
from seldjax.events import Event, Spans
from seldjax.features.added import chosen_features, with_added
from seldjax.features.level import normalise_level
from seldjax.features.scaler import Scaler
from seldjax.features.spec import SILENCE_DB, FeatureSpec
from seldjax.features.spectral import Array, apply_floor
from seldjax.formats.audio import Channels, Layout
from seldjax.formats.positions import read_array
from seldjax.losses import LOSSES, LossSpec
from seldjax.metrics.psds import Roc
from seldjax.metrics.report import Bounds, Report
from seldjax.microphones import TETRAHEDRON, MicArray
from seldjax.models.network import NETWORKS, Network, Weights, apply, build_network, weights_of
from seldjax.models.spec import ModelSpec
from seldjax.ops.backend import Backend
from seldjax.parts import Part, PartRecord
from seldjax.threads import in_threads
from seldjax.training.config import TrainConfig
from seldjax.training.optimiser import chosen_optimiser
from seldjax.training.task import Swept, Task

SCALER_WINDOWS = 512  # spread evenly over the training data


def array_of(config: ConfigDict) -> MicArray | None:
    """Returns the array that `data.array` states, if it states one."""
    return read_array(value) if (value := config.data.get("array")) else None


def channels_of(config: ConfigDict) -> Channels:
    """Returns what a config says of its audio's channels."""
    return Channels(*map(config.data.get, ("ambisonics", "channel", "channels")))


def _network_of(config: ConfigDict) -> Part:
    spec = build(ModelSpec, config.model)
    return NETWORKS.choose(spec.network, spec.options, "model.network")


def _augmentations_of(config: ConfigDict) -> list[Part]:
    spec = build(AugmentSpec, config.augment)
    return AUGMENTATIONS.choose_each(spec.parts, spec.options, "augment")


@dataclasses.dataclass(frozen=True, eq=False)
class AudioTask(Task, abc.ABC):
    """A task, set up for one config and one dataset's classes. `of` makes one."""

    recipes: ClassVar[Recipes]
    metrics: ClassVar[Collection[str]]  # the names of its scorers
    has_directions: ClassVar[bool]
    result_table: ClassVar[str | None] = None  # the challenge's file for all recordings, if any
    check_together: ClassVar[Callable[..., None]]
    plan: ClassVar[Callable[..., dict[str, Choice]]]
    shortcomings: ClassVar[Callable[..., list[str]]]

    config: ConfigDict
    classes: tuple[str, ...]
    metric: str
    backend: Backend
    features: FeatureSpec
    network_part: Part  # as it was registered when the task was made
    decoder: Any = None  # thresholds and post-processing, as plain data

    @classmethod
    def of(
        cls,
        config: ConfigDict,
        *,
        classes: Sequence[str],
        layouts: Sequence[str],
        metric: str,
        backend: Backend,
        array: MicArray = TETRAHEDRON,
    ) -> Self:
        """Sets the task up, with the decoder that the config states."""
        features = cls.feature_spec(config, layouts, array)
        task = cls(config, tuple(classes), metric, backend, features, _network_of(config))
        return dataclasses.replace(task, decoder=task.untuned_decoder())

    @classmethod
    def check(cls, config: ConfigDict) -> None:
        """Refuses bad settings, by the field's name."""
        cls.recipes.check_fields(config)
        cls.check_together(config)

    @staticmethod
    def feature_spec(config: ConfigDict, layouts: Sequence[str], array: MicArray) -> FeatureSpec:
        """Returns the features that a config asks for, of audio in these layouts."""
        return with_added(build(FeatureSpec, config.features, layouts=tuple(layouts), array=array))

    @classmethod
    def parts(cls, config: ConfigDict) -> list[PartRecord]:
        """Returns the name and version of every registered part that training uses."""
        parts = [
            _network_of(config),
            *chosen_features(build(FeatureSpec, config.features)),
            *_augmentations_of(config),
            cls._loss_of(config),
            chosen_optimiser(build(TrainConfig, config.train)),
        ]
        return [part.record() for part in parts]

    @classmethod
    def _loss_of(cls, config: ConfigDict) -> Part:
        spec = build(LossSpec, config.loss)
        return LOSSES.choose(
            spec.function or cls.default_loss(config), spec.options, "loss.function"
        )

    @functools.cached_property
    def model(self) -> ModelSpec:
        """The network's settings."""
        return build(ModelSpec, self.config.model)

    @property
    def window(self) -> int:  # type: ignore[override]
        """The label frames that the network sees at once."""
        return self.config.train.window

    @property
    def frame_samples(self) -> int:
        """The samples in a label frame."""
        return self.features.frame_samples * self.model.time_pool

    @property
    def frame_seconds(self) -> float:  # type: ignore[override]
        """The length of a label frame."""
        return self.frame_samples / self.features.sample_rate

    @property
    def views(self) -> int:
        """The number of views in test-time augmentation (TTA)."""
        return 1

    @staticmethod
    @abc.abstractmethod
    def default_loss(config: ConfigDict) -> str:
        """Names the registered loss that is used unless `loss.function` is set."""

    @staticmethod
    @abc.abstractmethod
    def layouts_for(config: ConfigDict, *, has_mic: bool) -> tuple[Layout, ...]:
        """Returns what a command's audio is, when no dataset says."""

    @staticmethod
    @abc.abstractmethod
    def find_dataset(config: ConfigDict, root: Path, **shared: Any) -> Dataset:
        """Lists the dataset in `root`. `shared` holds the fields of a `Request`."""

    @staticmethod
    @abc.abstractmethod
    def synthesise(config: ConfigDict, output: Path, **shared: Any) -> tuple[str, ...]:
        """Writes a labelled dataset by `config.synth`, and returns notes for the user."""

    def data_fields(self) -> dict[str, Any]:
        """Returns the fields that make any dataset give the audio that this network hears."""
        return {}

    def result_writers(self, form: str) -> dict[str, Callable[[Path, Detections], None]]:
        """Returns what writes the challenge's files for each recording, by their suffix.

        `form` is "polar", "cartesian" or "submission".
        """
        return {}

    @abc.abstractmethod
    def untuned_decoder(self) -> Any:
        """Returns the `decoder` that `config.predict` states."""

    @abc.abstractmethod
    def labels(self, recordings: Sequence[Recording]) -> Column:
        """Returns the recordings' targets, frame by frame."""

    @abc.abstractmethod
    def streams(
        self, recordings: Sequence[Recording], column: Callable[..., Column]
    ) -> list[Stream]:
        """Returns the streams of training. `column(kind, recordings)` gives features or audio."""

    @abc.abstractmethod
    def events(self, detections: Detections, seconds: float) -> list[Event]:
        """Lists the events of a recording that lasts `seconds`."""

    @abc.abstractmethod
    def tune(
        self,
        recordings: Sequence[Recording],
        outputs: Sequence[np.ndarray],
        *,
        for_f1: bool = False,
    ) -> Any:
        """Returns the `decoder` that does best on these held-out recordings.

        With `for_f1` it goes by F-scores alone, even if the task is ranked by others too.
        """

    @property
    @abc.abstractmethod
    def thresholds(self) -> list[float]:
        """The activity above which each class sounds."""

    @abc.abstractmethod
    def with_thresholds(self, thresholds: Sequence[float]) -> Self:
        """Returns the task with a threshold for each class, and the rest of its decoder."""

    @abc.abstractmethod
    def sweep(
        self, recordings: Sequence[Recording], outputs: Sequence[np.ndarray], levels: np.ndarray
    ) -> np.ndarray:
        """Counts the hits, references and detections at each threshold, as (levels, 3, classes)."""

    @abc.abstractmethod
    def residuals(self, recording: Recording, outputs: np.ndarray) -> np.ndarray:
        """Returns several models' aligned outputs less the truth, as (models, values, classes)."""

    @abc.abstractmethod
    def activity(self, recording: Recording, frames: int) -> np.ndarray:
        """Returns where the labels say that each class sounds, as (frames, classes) booleans."""

    def report(self, recordings: Sequence[Recording], detections: Sequence[Detections]) -> Report:
        """Returns all the scores, where `score` gives those quick enough for each epoch."""
        return self.score(self.count(recordings, detections))

    def curves(
        self, recordings: Sequence[Recording], detections: Sequence[Detections]
    ) -> dict[str, Roc]:
        """Returns the PSD-ROC curves behind the report, if it has any."""
        return {}

    def intervals(self, recordings: Sequence[Recording], detections: Sequence[Any]) -> Bounds:
        """Returns a confidence interval for each score."""
        raise UserError("--intervals is for SELD runs. Leave it out.")

    def largest(self, field: str) -> float:
        """Returns the most that a field of `augment` is in any replica, which fixes shapes."""
        return max(self.config.sweep[field] or [self.config.augment[field]])

    def lengths(self, recordings: Sequence[Recording]) -> np.ndarray:
        """Returns each recording's number of label frames."""
        return np.array([label_frames(r.seconds, self.frame_seconds) for r in recordings], int)

    def column(self, kind: str, paths: Sequence[Path]) -> Column:
        """Returns the cache's entries of "features" or "audio" at `paths`, as a column."""
        if kind == "audio":
            return Column.of_files(paths, np.zeros((), np.int16), self.frame_samples)
        return Column.of_files(paths, self.features.silence(), self.model.time_pool)

    def store(
        self, recordings: Sequence[Recording], columns: Mapping[str, Column], span: int = 0
    ) -> Store:
        """Joins the recordings' columns, to be read a window, or `span` label frames, at a time."""
        return self.store_of(self.lengths(recordings), columns, span)

    def store_of(self, lengths: np.ndarray, columns: Mapping[str, Column], span: int = 0) -> Store:
        """Does as `store` does, from the recordings' numbers of label frames."""
        if self.config.train.repeat:
            columns = {name: column.repeating(lengths) for name, column in columns.items()}
        return Store(lengths, dict(columns), span or self.window)

    def focus(self, recordings: Sequence[Recording], store: Store) -> Focus | None:
        """Says where to draw more windows, if these recordings' events are rare."""
        if not (share := self.config.train.event_share):
            return None
        events = events_of(recordings)
        onset, offset = events.onset / self.frame_seconds, events.offset / self.frame_seconds
        return Focus.on_rare_events(Spans(events.clip, events.label, onset, offset), store, share)

    def levelled(self, features: Array) -> Array:
        """Takes the level out of (batch, frames, mels, maps), if `features.normalise` is on."""
        return normalise_level(features, self.features) if self.features.normalise else features

    def trains_on(self, recording: Recording) -> bool:
        """Says whether a training recording's kind has a share of the batches."""
        return True

    def _build(self, seed: int, width: int = 0) -> Network:
        return build_network(
            self.network_part,
            self.model,
            self.features,
            self.backend,
            classes=len(self.classes),
            window=self.window,
            seed=seed,
            width=width,
        )

    @functools.cached_property
    def network(self) -> Network:
        """The network whose weights `forward` replaces."""
        return self._build(seed=0)

    def init(self, seed: int) -> Weights:
        return jax.device_get(
            weights_of(self._build(seed, self.network.width) if seed else self.network)
        )

    def forward(
        self,
        weights: Weights,
        inputs: jax.Array,
        key: jax.Array | None = None,
        swept: Swept | None = None,
    ) -> tuple[jax.Array, dict]:
        """Returns the outputs and the new batch statistics. With a `key`, in training mode."""
        return apply(self.network, weights, inputs, key, (swept or {}).get("dropout"))

    def standardised(self, features: jax.Array, scaler: Scaler) -> jax.Array:
        """Maps stored (batch, frames, bins, maps) to a network's inputs, with no augmentation."""
        features = features[:, :, : self.features.mels].astype(jnp.float32)
        return scaler(apply_floor(self.levelled(features), self.features))

    def augmented(
        self, key: jax.Array, inputs: jax.Array, labels: jax.Array, scaler: Scaler
    ) -> tuple[jax.Array, jax.Array]:
        """Applies the registered augmentations of `augment.parts`."""
        offered = {"feature_spec": self.features, "scaler": scaler}
        return apply_each(_augmentations_of(self.config), key, inputs, labels, **offered)

    def align(self, outputs: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return outputs

    def unless_silent(self, outputs: jax.Array, features: jax.Array) -> jax.Array:
        """Zeroes the outputs in label frames of digital silence, where there is nothing to find."""
        level = jnp.where(
            self.features.maps_of("mel"), features[:, :, : self.features.mels], -np.inf
        )
        heard = level.reshape(*outputs.shape[:2], -1).max(axis=2) > SILENCE_DB
        return jnp.where(heard[:, :, None, None, None], outputs, 0)

    def fit_scaler(self, store: Store) -> Scaler:
        """Fits the standardisation of a network's inputs to the training data."""
        return Scaler.of(*self.moments(store))

    def moments(self, store: Store) -> np.ndarray:
        """Returns the mean and mean square of each stored bin, over a sample of floored windows."""
        recordings, starts = store.tile(store.span)
        chosen = np.unique(np.linspace(0, len(starts) - 1, SCALER_WINDOWS).astype(int))
        column, mels = store.columns["features"], self.features.mels

        def of_window(row: int) -> np.ndarray:
            frames = min(store.span, store.lengths[recordings[row]])
            x = column.cut(recordings[[row]], starts[[row]], frames)[0].astype(np.float32)
            x[:, :mels] = apply_floor(self.levelled(x[None, :, :mels])[0], self.features)
            return np.asarray([x.mean(axis=0), (x * x).mean(axis=0)], np.float64)

        return np.mean([*in_threads(of_window, chosen.tolist())], axis=0)
