"""From a config and its data to the trainer's settings and the first state of training."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from seldjax.configs.fields import build
from seldjax.data.sampling import Stream
from seldjax.datasets.dataset import Dataset
from seldjax.errors import require
from seldjax.features.scaler import Scaler
from seldjax.features.spec import FeatureSpec
from seldjax.models.network import Weights
from seldjax.runs.folder import RunFolder
from seldjax.runs.resume import total_steps
from seldjax.runs.run import Run
from seldjax.tasks import AudioTask
from seldjax.training import checkpoints
from seldjax.training.config import TrainConfig
from seldjax.training.loop import checkpoint_items
from seldjax.training.state import TrainerState, TrainState, initial_state, stack, take

PLATEAU_EPOCH_STEPS = 100  # the paper's own epochs have 125


def outline(task: AudioTask, dataset: Dataset) -> list[Stream]:
    """Returns the streams of training with their sizes, but no audio or features to read."""
    return task.streams(dataset.splits["train"].recordings, lambda kind, _: task.column(kind, []))


def train_config_of(
    config: ConfigDict, streams: Sequence[Stream], *, validates: bool = True
) -> TrainConfig:
    """Returns the trainer's settings. With no validation, a cosine replaces the plateau rule."""
    train = config.train
    one_pass = min(stream.steps_per_pass for stream in streams)
    epoch_steps = train.epoch_steps or max(1, math.floor(train.epoch_passes * one_pass))
    # A small dataset's epochs are too short to show a plateau, so several count as one.
    stretch = 1 if train.epoch_steps else -(-PLATEAU_EPOCH_STEPS // epoch_steps)
    return build(
        TrainConfig,
        train,
        steps=total_steps(config, epoch_steps),
        epoch_steps=epoch_steps,
        plateau_epochs=train.plateau_epochs * stretch,
        schedule="cosine" if train.schedule == "plateau" and not validates else train.schedule,
    )


def replicas_of(config: ConfigDict) -> list[tuple[int, dict[str, float]]]:
    """Lists each replica's seed and swept values. A sweep can set the number of replicas."""
    sweep = {name: values for name, values in config.sweep.items() if values}
    count = max([config.train.replicas, *map(len, sweep.values())])
    return [(config.seed + k, {name: v[k] for name, v in sweep.items()}) for k in range(count)]


def check_parent(parent: Run, task: AudioTask) -> None:
    """Refuses a run to start from whose features or network differ from the task's."""

    def shapes(weights: Weights) -> dict:
        return {n: x.shape for n, x in weights.params.items() if not n.startswith("head.")}

    def heard(spec: FeatureSpec) -> tuple:
        return spec, spec.normalise, spec.seen

    what = f"train.init_from: {parent.folder}"
    require(len(parent.class_weights) == 1, f"{what} is an ensemble. Give one of its members.")
    require(
        heard(parent.task.features) == heard(task.features),
        f"{what} has other features or another data.format. Use its config as the start.",
    )
    require(
        shapes(parent.task.init(0)) == shapes(task.init(0))
        and all(
            parent.config.model[f] == task.config.model[f] for f in ("network", "block", "temporal")
        ),
        f"{what} has another network. Use its variant and model settings.",
    )


def _inherit(weights: Weights, parent: Run, task: AudioTask) -> Weights:
    """The parent's weights, under a new head unless the old one means the same."""
    old = take(parent.members[0].models.weights, 0)
    same_head = (
        parent.classes == task.classes
        and parent.task.model.head == task.model.head
        and jax.tree.map(np.shape, old) == jax.tree.map(np.shape, weights)
    )
    head = {n: x for n, x in weights.params.items() if n.startswith("head.") and not same_head}
    return Weights(
        {name: head.get(name, old.params.get(name)) for name in weights.params}, old.stats
    )


def first_state(
    task: AudioTask, train_config: TrainConfig, scaler: Scaler, parent: Run | None = None
) -> TrainerState:
    """Returns every replica's state before training, from fresh weights or the `parent`'s."""
    states = []
    for seed, swept in replicas_of(task.config):
        weights = _inherit(task.init(seed), parent, task) if parent else task.init(seed)
        states.append(initial_state(weights, scaler, seed, swept, train_config))
    return stack(states)


def saved_state(
    folder: RunFolder, step: int, task: AudioTask, train_config: TrainConfig
) -> TrainerState:
    """Reads every replica's state from a checkpoint."""
    seed, swept = replicas_of(task.config)[0]
    like = initial_state(
        task.init(seed), Scaler(np.zeros(0), np.zeros(0)), seed, swept, train_config
    )
    items = checkpoint_items(like)
    state, best = (
        checkpoints.load(folder.checkpoints, step, n, items[n]) for n in ("state", "best")
    )
    return TrainerState(state.train_state, state.selection._replace(best=best.weights))


def last_train_state(run: Run, dataset: Dataset) -> TrainState:
    """Reads every replica's state at the end of a finished run's training on `dataset`."""
    train_config = train_config_of(run.config, outline(run.task, dataset))
    return saved_state(run.folder, train_config.steps, run.task, train_config).train_state


def memory_needed(
    task: AudioTask, train_config: TrainConfig, streams: Sequence[Stream]
) -> dict[str, int]:
    """Estimates bytes from shapes alone. The activations are an upper bound, before any fusion."""
    spec, weights = task.features, task.init(0)
    state = initial_state(weights, Scaler(np.zeros(0), np.zeros(0)), 0, {}, train_config)
    rows, frames = sum(stream.rows for stream in streams), task.window * task.model.time_pool
    inputs = jax.ShapeDtypeStruct((rows, frames, spec.mels, spec.maps), task.backend.dtype)

    def saved(weights: Weights, inputs: jax.Array) -> Any:
        return jax.vjp(lambda w: task.forward(w, inputs, jax.random.key(0))[0], weights)[1]

    def size(tree: Any) -> int:
        return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))

    return {
        "training data": sum(stream.store.nbytes for stream in streams),
        "weights and optimiser state": size(state) * len(replicas_of(task.config)),
        "activations at most for a replica": size(jax.eval_shape(saved, weights, inputs)),
    }
