"""A trained run: a list of members and their class weights. A single model is the case of one."""

import copy
import dataclasses
import html
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import xxhash
from ml_collections import ConfigDict

from seldjax.configs.fields import flatten, override
from seldjax.data.cache import write_entry
from seldjax.data.store import label_frames
from seldjax.datasets import checks
from seldjax.datasets.dataset import ALL, SPLITS
from seldjax.decoding.class_weights import combine, equal_weights
from seldjax.decoding.detections import Detections
from seldjax.decoding.thresholds import Threshold, stated
from seldjax.display.phrases import some
from seldjax.display.progress import warn
from seldjax.errors import UserError, require
from seldjax.events import Event
from seldjax.features.extract import Audio, extract_blocks
from seldjax.formats import pages
from seldjax.formats.ambisonics import Convention
from seldjax.formats.audio import Channels, Samples, info
from seldjax.formats.identity import digest
from seldjax.formats.inputs import check_inputs
from seldjax.metrics.report import Scores
from seldjax.ops.backend import default_backend
from seldjax.parts import PartRecord
from seldjax.runs.evaluation import SplitOutputs, saved_scores
from seldjax.runs.folder import DATA, DECODER, ENSEMBLE, METRICS, RunFolder, json_text
from seldjax.runs.history import read_history
from seldjax.runs.members import Members, best_replica, load_members, outputs_of, outputs_on
from seldjax.runs.provenance import DataRecord
from seldjax.runs.report import page_of
from seldjax.runs.saved_parts import check_registered
from seldjax.runs.stream import Stream
from seldjax.runs.workspace import Workspace, find_dataset
from seldjax.tasks import AudioTask
from seldjax.training import checkpoints
from seldjax.version import VERSION

Source = np.ndarray | str | os.PathLike


class Prediction(NamedTuple):
    """What a run finds in one recording."""

    events: list[Event]
    scores: np.ndarray  # (frames, classes), from 0 to 1, `Run.frame_seconds` apart


class Extracted(NamedTuple):
    """One recording's features, in a scratch file so that any length fits in memory."""

    path: Path
    seconds: float


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A trained run, as `train` and `load` return it."""

    folder: RunFolder
    config: ConfigDict
    record: DataRecord
    members: Sequence[Members]
    class_weights: np.ndarray  # (members, classes)
    parts: Sequence[PartRecord]  # the registered parts that it was trained with

    @property
    def task(self) -> AudioTask:
        """The task of the first member, with the run's decoder."""
        return self.members[0].task

    @property
    def workdir(self) -> Any:
        """The run's folder."""
        return self.folder.path

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of the scores' columns."""
        return self.record.classes

    @property
    def frame_seconds(self) -> float:
        """The time between two rows of scores."""
        return self.task.frame_seconds

    @property
    def history(self) -> list[dict[str, Any]]:
        """A row for each logged step, with `step`, `loss`, and after an epoch `val_` scores."""
        return read_history(self.folder)

    @property
    def metrics(self) -> dict[str, Any]:
        """The scores that were saved when the run finished."""
        return self.folder.read_json(METRICS) if self.folder.has(METRICS) else {}

    @property
    def thresholds(self) -> dict[str, float]:
        """The score above which each class sounds."""
        return dict(zip(self.classes, self.task.thresholds, strict=True))

    def with_threshold(self, threshold: Threshold | None) -> "Run":
        """Returns the run with one threshold for all classes, or with one for each named class.

        Neither this run nor its folder changes.
        """
        if threshold is None:
            return self
        task = self.task.with_thresholds(stated(threshold, self.classes, self.task.thresholds))
        first = dataclasses.replace(self.members[0], task=task)
        return dataclasses.replace(self, members=[first, *self.members[1:]])

    def config_for(self, data: str | os.PathLike | None, **given: Any) -> ConfigDict:
        """Returns the config that reads the run's dataset, or `data`, as its network needs it.

        `given` holds fields of `config.data`, of which None changes nothing.
        """
        changes = {f"data.{name}": value for name, value in given.items() if value is not None}
        if data is not None:
            changes |= {"data.root": data, "data.extra_roots": ()}
        config = override(self.config, changes | self.task.data_fields())
        self.task.check(config)
        return config

    def check_unchanged(self) -> None:
        """Refuses an edit of `config` that a trained network and its decoder cannot follow."""
        then, now = flatten(self.task.config), flatten(self.config)
        fixed = ("features.", "model.", "predict.")
        if edited := [f for f in now if f.startswith(fixed) and now[f] != then[f]]:
            raise UserError(
                f"run.config was changed ({some(edited)}), but a trained run keeps its settings. "
                f"Train with a copy of the config, or for thresholds give threshold=."
            )

    def evaluate(
        self,
        data: str | os.PathLike | None = None,
        split: str = "test",
        metric: str | None = None,
        *,
        threshold: Threshold | None = None,
        intervals: bool = False,
        report: str | os.PathLike | None = None,
        **reading: Any,
    ) -> Scores:
        """Scores a split ("train", "val", "test" or "all") of the run's dataset, or of `data`.

        `threshold` is as in `with_threshold`, and `report` is an HTML file to write. `reading`
        holds `ambisonics`, `channel`, `channels`, `label_column` or `min_confidence`, as in
        `config.data`. Another dataset does not inherit the first two, and gets `train`'s checks.
        """
        if report is not None:
            pages.refuse_foreign(Path(report))
        held = self.with_threshold(threshold).outputs_on_split(data, split, metric, **reading)
        scores = held.scores()
        if intervals:
            scores = scores.within(held.task.intervals(held.recordings, held.detections))
        if report is not None:
            page_of(held, scores, self._heading()).save(report)
        return Scores(scores)

    def report(
        self,
        data: str | os.PathLike | None = None,
        split: str = "test",
        *,
        threshold: Threshold | None = None,
        **reading: Any,
    ) -> pages.Page:
        """Returns the page of scores and mistakes that `evaluate` writes. A notebook shows it."""
        held = self.with_threshold(threshold).outputs_on_split(data, split, **reading)
        return page_of(held, held.scores(), self._heading())

    def outputs_on_split(
        self,
        data: str | os.PathLike | None,
        split: str,
        metric: str | None = None,
        *,
        ambisonics: Convention | None = None,
        channel: int | None = None,
        channels: Sequence[int] | None = None,
        label_column: str | None = None,
        min_confidence: float | None = None,
    ) -> SplitOutputs:
        """Runs the networks on a split, after checking that it is held out. See `evaluate`."""
        self.check_unchanged()
        require(split in (*SPLITS, ALL), f"--split is {split!r}. Use train, val, test or all.")
        metrics = self.task.metrics
        require(
            metric in (None, *metrics),
            f"--metric is {metric!r}. This run has {', '.join(metrics)}.",
        )
        given = {"ambisonics": ambisonics, "channel": channel, "channels": channels}
        reading = {"label_column": label_column, "min_confidence": min_confidence}
        config = self.config_for(data, **given, **reading)
        dataset = find_dataset(config, [split], self.classes, self.record)
        task = dataclasses.replace(self.task, config=config, metric=metric or dataset.metric)
        workspace = Workspace(task, dataset, self.members[0].predictor.devices)
        recordings = workspace.labelled(split)
        require(bool(recordings), f"{dataset.name} has no {split} split. Choose --data or --split.")
        if split != "train":
            self.record.refuse_seen(self.folder, split, recordings, workspace.cache)
        said = self.channels_for(ambisonics, channel, channels)
        if not self.record.knows(recordings, workspace.cache):
            workspace.cache = dataclasses.replace(workspace.cache, channels=said)
            warn(*dataset.notes, *checks.check(dataset, said))
        elif ambisonics:
            checks.check(dataset, said)
        each = outputs_on(self.members, workspace, recordings)
        return SplitOutputs(workspace, split, [combine(one, self.class_weights) for one in each])

    def predict(
        self,
        audio: Source,
        sample_rate: int | None = None,
        mic: Source | None = None,
        *,
        threshold: Threshold | None = None,
        ambisonics: Convention | None = None,
        channel: int | None = None,
        channels: Sequence[int] | None = None,
    ) -> Prediction:
        """Finds the events in a file, or in a (samples, channels) array at `sample_rate`.

        A model of both formats takes FOA as `audio` and the second recording as `mic`. A SED
        model hears all channels, or only `channel`, counted from 1. An array's microphones are
        `channels`, by default as in training. `threshold` is as in `with_threshold`.
        """

        def source(given: Source) -> Path | Samples:
            if isinstance(given, str | os.PathLike):
                return Path(given)
            require(sample_rate is not None, "An array of audio needs its sample_rate.")
            return Samples(np.asarray(given), sample_rate or 0)

        run, said = self.with_threshold(threshold), self.channels_for(ambisonics, channel, channels)
        self.check_call(has_mic=mic is not None)
        given = [source(each) for each in (audio, mic) if each is not None]
        with tempfile.TemporaryDirectory() as scratch:
            sources = dict(zip(self.record.layouts, given, strict=True))
            check_inputs([sources], said, self.record.array)
            extracted = self.extract(sources, Path(scratch, "features"), said)
            (found,) = run.detect([extracted])
        return Prediction(run.task.events(found, extracted.seconds), found.scores.values)

    def stream(
        self,
        sample_rate: int,
        lookahead: float = 1.0,
        *,
        threshold: Threshold | None = None,
        ambisonics: Convention | None = None,
        channel: int | None = None,
        channels: Sequence[int] | None = None,
    ) -> Stream:
        """Starts finding events in audio that arrives in blocks at `sample_rate`.

        Each frame is decided once `lookahead` more seconds have been heard. The other arguments are
        those of `predict`.
        """
        self.check_unchanged()
        run, said = self.with_threshold(threshold), self.channels_for(ambisonics, channel, channels)
        return Stream(run.members, run.class_weights, sample_rate, lookahead, said)

    def channels_for(
        self, ambisonics: Convention | None, channel: int | None, channels: Sequence[int] | None
    ) -> Channels:
        """Returns how to read new audio. Of what the run was told, only `data.channels` holds."""
        chosen = tuple(channels) if channels else self.config.data.get("channels")
        return Channels(ambisonics, channel, chosen).checked_for(self.record.layouts)

    def check_call(self, *, has_mic: bool) -> None:
        """Refuses the arguments of a prediction that do not suit this run."""
        self.check_unchanged()
        if len(self.record.layouts) > 1:
            require(has_mic, f"{self.folder} hears FOA and MIC. Give the MIC recording as --mic.")
        else:
            kind = self.record.layouts[0]
            require(not has_mic, f"{self.folder} hears one {kind} recording. Leave --mic out.")

    def extract(self, audio: Audio, scratch: Path, channels: Channels) -> Extracted:
        """Writes one recording's features to the file `scratch`."""
        write_entry(scratch, extract_blocks(audio, self.task.features, self.task.backend, channels))
        return Extracted(scratch, info(next(iter(audio.values()))).seconds)

    def detect(self, recordings: Sequence[Extracted]) -> Iterator[Detections]:
        """Gives each recording's detections. Windows of different recordings share batches."""
        task = self.task
        lengths = np.array([label_frames(r.seconds, task.frame_seconds) for r in recordings])
        features = task.column("features", [r.path for r in recordings])
        for one, recording in zip(
            outputs_of(self.members, lengths, features), recordings, strict=True
        ):
            yield task.decode(combine(one, self.class_weights), recording.seconds)

    def signature(self) -> str:
        """Returns a hash of all that decides this run's predictions."""
        arrays = jax.tree.leaves([self.class_weights, *(each.models for each in self.members)])
        hashes = [xxhash.xxh3_128_hexdigest(np.ascontiguousarray(array).data) for array in arrays]
        settings = [flatten(each.task.config) for each in self.members]
        used = ("features.", "model.", "predict.", "train.window", "train.repeat")
        settings = [{f: v for f, v in own.items() if f.startswith(used)} for own in settings]
        return digest(
            VERSION,
            hashes,
            settings,
            self.classes,
            self.task.decoder,
            self.parts,
            self.record.array,
        )

    def __repr__(self) -> str:
        lines = [
            self._heading(),
            self._saved_scores() or "Not scored.",
            self.metrics.get("warning"),
        ]
        return "\n".join(map(str, filter(None, lines)))

    def _repr_html_(self) -> str:
        scores = self._saved_scores()
        heading, warning = map(html.escape, (self._heading(), self.metrics.get("warning", "")))
        return f"<p>{heading}</p>{scores._repr_html_() if scores else ''}<p>{warning}</p>"

    def _heading(self) -> str:
        name = f"{self.config.task}:{self.config.variant or 'paper'}"
        size = f", an ensemble of {len(self.class_weights)}" if len(self.class_weights) > 1 else ""
        return f"Run {self.folder} ({name}{size}, on {self.record.name})"

    def _saved_scores(self) -> Scores | None:
        metrics = self.metrics
        if "decoder" not in metrics or metrics["decoder"] == digest(json_text(self.task.decoder)):
            return saved_scores(metrics)
        later = "These are of the decoding that training ended with. evaluate scores the new one."
        return saved_scores(metrics | {"notes": [*metrics.get("notes", ()), later]})


def load(workdir: str | os.PathLike, *, every_replica: bool | None = None) -> Run:
    """Opens the run in `workdir`. It predicts as it was scored when it finished.

    With `every_replica`, all of its replicas predict, and count alike. With False, the one that
    validated best does. By default `predict.all_replicas` decides.
    """
    folder = RunFolder.at(workdir)
    config, backend = folder.read_config(), default_backend()
    check_registered(folder, kinds=("network", "feature"))
    record, is_ensemble = folder.read_json(DATA, DataRecord.from_plain), folder.has(ENSEMBLE)

    takes_all = config.predict.all_replicas if every_replica is None else every_replica

    def read(step: int) -> list[Members]:
        members = load_members(folder, step, copy.deepcopy(config), record, backend)
        if is_ensemble or takes_all:
            return members
        return [members[0].only(best_replica(folder, step))]

    _, members = checkpoints.read_newest(folder.checkpoints, read)
    if is_ensemble:
        weights = folder.read_json(ENSEMBLE, lambda plain: np.array(plain["weights"], float))
    else:
        weights = equal_weights(len(members[0]), len(record.classes))
    if folder.has(DECODER) and takes_all == config.predict.all_replicas:
        task = dataclasses.replace(members[0].task, decoder=folder.read_json(DECODER))
        members[0] = dataclasses.replace(members[0], task=task)
    return Run(folder, config, record, members, weights, folder.read_parts())
