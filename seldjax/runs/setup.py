"""From a config to a checked dataset and settled fields, as `train` and `inspect` both need."""

import os
from pathlib import Path
from typing import NamedTuple

import jax
from ml_collections import ConfigDict

from seldjax import configs
from seldjax.configs.fields import override
from seldjax.datasets import checks
from seldjax.ops.backend import default_backend
from seldjax.runs import resume
from seldjax.runs import state as run_state
from seldjax.runs.folder import DATA, RunFolder
from seldjax.runs.planning import Plan, plan_new_run, plan_of_saved_run
from seldjax.runs.provenance import DataRecord
from seldjax.runs.workspace import Workspace, find_dataset, make_task
from seldjax.tasks import TASKS
from seldjax.tasks.base import array_of, channels_of
from seldjax.training.config import TrainConfig
from seldjax.training.mesh import Devices


def resolve(config: ConfigDict) -> ConfigDict:
    """Returns a checked copy with absolute paths. With no data and no variant, it is the demo."""
    config = configs.as_demo(config) if configs.is_bare(config) else config
    TASKS[config.task].check(config)
    TASKS[config.task].parts(config)

    def absolute(path: object) -> str | None:
        return None if path is None else os.path.abspath(Path(str(path)).expanduser())

    data, parent = config.data, config.train.init_from
    paths = {
        "data.root": absolute(data.root),
        "data.extra_roots": tuple(map(absolute, data.extra_roots)),
        "data.cache_dir": absolute(data.cache_dir or None),
        "train.init_from": str(RunFolder.at(parent)) if parent else None,
    }
    if array := array_of(config):  # a run keeps the positions, whatever becomes of their file
        paths["data.array"] = str(array)
    return override(config, paths)


class Setup(NamedTuple):
    """What is known before any features are made."""

    workspace: Workspace  # whose task has the planned config
    plan: Plan
    train_config: TrainConfig
    notes: list[str]  # all that the user should be told, a line each


def set_up(config: ConfigDict, saved_in: RunFolder | None = None) -> Setup:
    """Reads and checks the data, and plans. The run in `saved_in` keeps its plan and splits."""
    record = plan = None
    if saved_in:
        plan = plan_of_saved_run(config, saved_in)
        resume.check_settings(saved_in, plan.config)
        record = saved_in.read_json(DATA, DataRecord.from_plain)
    dataset = find_dataset(config, saved=record)
    # A saved run's data passed the checks of its day, and is refused if it has changed since.
    notes = [] if saved_in else checks.check(dataset, channels_of(config))
    task, devices = make_task(config, dataset, default_backend()), Devices.of(jax.devices())
    workspace = Workspace(task, dataset, devices, record.identity if record else "samples")
    workspace.keep_splits_apart()
    if plan is None:
        parent = config.train.init_from and RunFolder.at(config.train.init_from).read_config()
        plan = plan_new_run(config, workspace.dataset, parent)
    TASKS[config.task].check(plan.config)
    workspace.use(plan.config)
    workspace.task.init(0)  # which refuses a network of the wrong shape
    streams = run_state.outline(workspace.task, workspace.dataset)
    validates = bool(workspace.recordings("val"))
    train_config = run_state.train_config_of(plan.config, streams, validates=validates)
    if train_config.schedule != config.train.schedule:
        notes.append("With no validation split to show a plateau, the rate falls on a cosine.")
    if unused := [r for r in workspace.recordings("train") if not workspace.task.trains_on(r)]:
        seconds = sum(recording.seconds for recording in unused)
        notes.append(
            f"Not trained on: {len(unused):,} recordings ({seconds / 60:,.0f} min), whose kind has "
            "no share in train.shares (strong, weak, unlabeled)."
        )
    notes += dataset.array.folding
    return Setup(workspace, plan, train_config, [*workspace.dataset.notes, *notes, *plan.lines()])
