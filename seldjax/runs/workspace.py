"""From a config to its dataset, its task and its cached features."""

import copy
import dataclasses
import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from platformdirs import user_cache_path

from seldjax.data.cache import Cache
from seldjax.data.store import Column, Store
from seldjax.datasets.dataset import SPLITS, Dataset, Recording
from seldjax.display.progress import progress
from seldjax.errors import require
from seldjax.features.scaler import Scaler
from seldjax.formats.identity import HeardAudio, digest
from seldjax.formats.locks import exclusive
from seldjax.ops.backend import Backend
from seldjax.runs.provenance import DataRecord, hash_of
from seldjax.tasks import TASKS, AudioTask
from seldjax.tasks.base import array_of, channels_of
from seldjax.training.mesh import Devices


def cache_folder(config: ConfigDict) -> Path:
    """Returns where features are kept."""
    return Path(config.data.cache_dir or user_cache_path("seldjax")).expanduser().resolve()


def _demo_root(config: ConfigDict) -> Path:
    """The demo's dataset, which is synthesised once and then read like any other."""
    settings = digest(
        config.seed, config.synth.to_dict(), config.model.get("distance"), array_of(config)
    )
    root = cache_folder(config) / "demo" / f"{config.task}-{settings}"
    with exclusive(root.with_suffix(".lock")), progress("synthesising") as show:
        if not root.exists():
            TASKS[config.task].synthesise(config, root, bank=None, seed=config.seed, progress=show)
    return root


def find_dataset(
    config: ConfigDict,
    splits: Collection[str] = SPLITS,
    classes: Sequence[str] | None = None,
    saved: DataRecord | None = None,
) -> Dataset:
    """Lists the dataset that `config` names. That of a `saved` run keeps the run's splits."""
    data = config.data
    require(
        data.root is not None or config.variant == "demo",
        f"{config.task}:{config.variant} needs data. Set --config.data.root=FOLDER.",
    )
    root = _demo_root(config) if data.root is None else Path(data.root).expanduser()
    extra_roots = [Path(str(extra)).expanduser() for extra in data.extra_roots]
    for folder in (root, *extra_roots):
        require(
            not cache_folder(config).is_relative_to(folder.resolve()),
            f"The cache is inside the dataset {folder}. Set data.cache_dir to a folder outside it.",
        )
    return TASKS[config.task].find_dataset(
        config,
        root,
        extra_roots=extra_roots,
        split_seed=data.split_seed,
        held_out=data.held_out,
        splits=splits,
        classes=classes,
        recorded=saved and saved.splits,
        fully_labelled=data.fully_labelled,
        label_column=data.label_column,
        min_confidence=data.min_confidence,
        array=array_of(config),
        channels=channels_of(config),
    )


def make_task(config: ConfigDict, data: Dataset | DataRecord, backend: Backend) -> AudioTask:
    """Sets a config's task up for a dataset's classes, layouts, array and metric."""
    shared: dict[str, Any] = {
        name: getattr(data, name) for name in ("classes", "layouts", "metric")
    }
    return TASKS[config.task].of(config, **shared, array=data.array, backend=backend)


def in_part(recordings: Sequence[Recording], config: ConfigDict) -> list[Recording]:
    """Returns the labelled training recordings that this part of a cross-validation leaves out.

    Parts are the dataset's folds if it has as many, since folds share no rooms or sounds.
    """
    data = config.data
    labelled = [recording for recording in recordings if recording.labelled and data.parts]
    folds = sorted({r.source for r in labelled})
    if len(folds) == data.parts and all(fold.startswith("fold") for fold in folds):
        return [r for r in labelled if r.source == folds[data.part]]
    places = (int(digest(data.split_seed, r.group or r.name), 16) % data.parts for r in labelled)
    return [r for r, place in zip(labelled, places, strict=True) if place == data.part]


class Workspace:
    """A task's view of a dataset through the cache."""

    def __init__(
        self, task: AudioTask, dataset: Dataset, devices: Devices, identity: str = "samples"
    ) -> None:
        require(
            task.features.array == dataset.array,
            f"The run is of the array {task.features.array}, but {dataset.name} is of "
            f"{dataset.array}. Use a dataset of the run's array.",
        )
        self.task, self.dataset, self._devices = task, dataset, devices
        folder, channels = cache_folder(task.config), channels_of(task.config)
        self.cache = Cache(folder, task.features, task.backend, channels, identity)

    def use(self, config: ConfigDict) -> None:
        """Changes the task's settings, keeping what is known of the recordings."""
        self.task = task = make_task(config, self.dataset, self.task.backend)
        self.cache = dataclasses.replace(
            self.cache, spec=task.features, channels=channels_of(config)
        )

    def with_decoder(self, decoder: Any) -> "Workspace":
        """Returns a copy whose task decodes in another way."""
        other = copy.copy(self)
        other.task = dataclasses.replace(self.task, decoder=decoder)
        return other

    def recordings(self, split: str) -> tuple[Recording, ...]:
        """Returns a split's recordings, labelled or not."""
        return self.dataset.splits[split].recordings

    def labelled(self, split: str) -> list[Recording]:
        """Returns the recordings of a split that can be scored."""
        return [recording for recording in self.recordings(split) if recording.labelled]

    def column(self, kind: str, recordings: Sequence[Recording]) -> Column:
        """Returns the recordings' "features" or "audio", after filling the cache.

        Hosts first make a share each, which is all the work if their cache is shared.
        """
        devices = self._devices
        with progress(kind) as show:
            self.cache.fill(kind, recordings[devices.host :: devices.hosts], show)
        if devices.hosts > 1:
            devices.agree(0)
            self.cache.fill(kind, recordings)
        return self.task.column(kind, self.cache.paths(kind, recordings))

    def store(self, recordings: Sequence[Recording]) -> Store:
        """Returns a store of the recordings' features."""
        return self.task.store(recordings, {"features": self.column("features", recordings)})

    def fit_scaler(self) -> Scaler:
        """Fits the standardisation to the recordings that are trained on."""
        used = filter(self.task.trains_on, self.recordings("train"))
        return self.task.fit_scaler(self.store([*used]))

    def keep_splits_apart(self) -> None:
        """Drops a recording whose content a later split holds too, under any name."""
        splits, notes, later = dict(self.dataset.splits), list(self.dataset.notes), HeardAudio()
        left_out = set(in_part(self.recordings("train"), self.task.config))
        for name in ("test", "val", "train"):
            if name == "train":
                later.update(itertools.chain(*self.cache.ids([*left_out])))
            recordings = [r for r in self.recordings(name) if r not in left_out]
            ids = self.cache.ids(recordings)
            kept = tuple(
                r for r, own in zip(recordings, ids, strict=True) if not later.overlaps(own)
            )
            if dropped := len(recordings) - len(kept):
                notes.append(
                    f"Left {dropped} {name} recordings out: held-out ones have the same audio."
                )
                require(
                    bool(kept),
                    f"Every {name} recording is a copy of a held-out one. Check data.root.",
                )
            splits[name] = dataclasses.replace(splits[name], recordings=kept)
            later.update(itertools.chain(*ids))
        self.dataset = dataclasses.replace(self.dataset, splits=splits, notes=tuple(notes))

    def check_held_out(self, record: DataRecord, run: object) -> None:
        """Refuses a dataset whose held-out splits another `run` has learnt from."""
        for split in ("val", "test"):
            record.refuse_seen(run, split, self.recordings(split), self.cache)

    def record(self) -> DataRecord:
        """Returns what a run must remember of this dataset."""
        dataset = self.dataset
        ids = {name: self.cache.ids(self.recordings(name)) for name in SPLITS}
        splits = {
            name: {
                r.name: hash_of(r, own)
                for r, own in zip(self.recordings(name), ids[name], strict=True)
            }
            for name in SPLITS
        }
        trained_on, tuned_on = (tuple(sorted(itertools.chain(*ids[n]))) for n in ("train", "val"))
        return DataRecord(
            dataset.name,
            dataset.classes,
            dataset.layouts,
            dataset.metric,
            splits,
            trained_on,
            tuned_on,
            self.cache.identity,
            dataset.array,
        )
