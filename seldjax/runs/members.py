"""The trained networks in a run folder, and their outputs."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import numpy as np
from ml_collections import ConfigDict

from seldjax.configs import from_plain
from seldjax.data.store import Column
from seldjax.datasets.dataset import Recording
from seldjax.errors import UserError, require
from seldjax.features.scaler import Scaler
from seldjax.ops.backend import Backend
from seldjax.runs.folder import ENSEMBLE, RunFolder
from seldjax.runs.provenance import DataRecord
from seldjax.runs.workspace import Workspace, make_task
from seldjax.tasks import TASKS, AudioTask
from seldjax.training import checkpoints
from seldjax.training.inference import Models, Predictor, stitch
from seldjax.training.loader import Loader
from seldjax.training.mesh import Devices
from seldjax.training.state import in_groups, replicas_in, take


@dataclasses.dataclass(frozen=True, eq=False)
class Members:
    """Networks of one architecture, stacked on the host."""

    task: AudioTask
    models: Models
    predictor: Predictor

    def __len__(self) -> int:
        return replicas_in(self.models)

    def only(self, index: int) -> "Members":
        """Returns one of the networks alone."""
        return dataclasses.replace(self, models=take(self.models, slice(index, index + 1)))

    @functools.cached_property
    def _stacks(self) -> list[Models]:
        size = self.task.backend.stacked_predictors
        return self.predictor.devices.put(in_groups(self.models, size))

    @functools.cached_property
    def _alone(self) -> tuple[Predictor, list[Models]]:
        """On one device, since a single window does not divide."""
        devices, size = Devices.of(jax.local_devices()[:1]), self.task.backend.stacked_predictors
        shares = self.predictor.devices.devices == devices.devices
        predictor = self.predictor if shares else Predictor(self.task, devices)
        return predictor, devices.put(in_groups(self.models, size))

    def one_window(self, features: np.ndarray, view: int) -> list[jax.Array]:
        """Returns each stack's (members, 1, frames, ...) outputs for one window of features."""
        predictor, stacks = self._alone
        return [
            predictor.forward(stack, features[None], np.full(1, view, np.int32)) for stack in stacks
        ]

    def outputs(self, lengths: np.ndarray, features: Column) -> list[np.ndarray]:
        """Returns one (members, frames, tracks, classes, values) array for each recording."""
        task = self.task
        store = task.store_of(lengths, {"features": features})
        loader = Loader.of(store, self.predictor.devices, streamed=True)
        options = {"overlap": task.config.predict.overlap, "views": task.views}
        return stitch(self.predictor.dispatch(self._stacks, loader, **options), lengths, task)


def outputs_of(
    members: Sequence[Members], lengths: np.ndarray, features: Column
) -> list[np.ndarray]:
    """Runs every member on one column of features, and returns what `outputs_on` does."""
    each = [stack.outputs(lengths, features) for stack in members]
    return (
        each[0] if len(each) == 1 else [np.concatenate(parts) for parts in zip(*each, strict=True)]
    )


def outputs_on(
    members: Sequence[Members], workspace: Workspace, recordings: Sequence[Recording]
) -> list[np.ndarray]:
    """Runs every member on each recording, through the feature cache.

    Returns one (members, frames, tracks, classes, values) array for each recording.
    """
    features = workspace.column("features", recordings)
    return outputs_of(members, workspace.task.lengths(recordings), features)


def load_members(
    folder: RunFolder, step: int, config: ConfigDict, record: DataRecord, backend: Backend
) -> list[Members]:
    """Reads every replica of a run, or every member of an ensemble, from one checkpoint."""
    devices = Devices.of(jax.local_devices())
    items = {"best": config}
    if folder.has(ENSEMBLE):
        configs = folder.read_json(
            ENSEMBLE, lambda plain: [from_plain(c) for c in plain["configs"]]
        )
        items = {f"members{index}": own for index, own in enumerate(configs)}
    members = []
    for item, own in items.items():
        TASKS[own.task].check(own)
        task = make_task(own, record, backend)
        like = Models(task.init(0), Scaler(np.zeros(0), np.zeros(0)))
        models = checkpoints.load(folder.checkpoints, step, item, like)
        shapes = jax.tree.map(np.shape, (take(models.weights, 0), like.weights))
        require(
            shapes[0] == shapes[1], f"{folder}: its config does not match its weights. Restore it."
        )
        members.append(Members(task, models, Predictor(task, devices)))
    return members


def best_replica(folder: RunFolder, step: int) -> int:
    """Returns the index of the replica that validated best."""
    choice = checkpoints.load(folder.checkpoints, step, "choice", {"step": 0, "merit": 0})
    if not np.any(choice["step"]):
        raise UserError(f"{folder} has validated no weights yet. Run its train command to go on.")
    return int(np.argmax(choice["merit"]))
