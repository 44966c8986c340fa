"""`ensemble`: the class-based ensemble of finished runs."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence

import numpy as np

from seldjax.commands.cross_validate import PARTS
from seldjax.configs.fields import flatten
from seldjax.decoding.class_weights import aligned, combine, equal_weights, fit_class_weights
from seldjax.errors import UserError, require
from seldjax.runs.folder import DATA, ENSEMBLE, METRICS, RunFolder
from seldjax.runs.lock import locked
from seldjax.runs.members import Members, outputs_on
from seldjax.runs.provenance import DataRecord
from seldjax.runs.results import Result, assess, assess_each, held_out_outputs, save_result
from seldjax.runs.run import Run, load
from seldjax.runs.workspace import Workspace, find_dataset, in_part
from seldjax.training import checkpoints
from seldjax.training.state import concatenate

Place = str | os.PathLike


def _finished(workdir: Place) -> Run:
    RunFolder.at(workdir).refuse_unfinished()
    return load(workdir, every_replica=True)


def _check_alike(first: Run, other: Run) -> None:
    traits = {
        "a different task": lambda task: task.config.task,
        "other classes": lambda task: task.classes,
        "other features (data.format)": lambda task: task.features.layouts,
        "another data.array": lambda task: task.features.array,
        "other model.tracks or model.distance": lambda t: (t.model.tracks, t.model.distance),
    }
    for trait, of in traits.items():
        require(
            of(first.task) == of(other.task),
            f"{other.folder} has {trait} than {first.folder}, so their outputs cannot be averaged.",
        )
    if (first.task.features, first.task.frame_samples) != (
        other.task.features,
        other.task.frame_samples,
    ):
        ours, theirs = flatten(first.config), flatten(other.config)
        fields = [f for f in ours if f.startswith(("features.", "model.time_pools"))]
        shown = "; ".join(
            f"{f} is {theirs[f]}, not {ours[f]}" for f in fields if ours[f] != theirs[f]
        )
        raise UserError(
            f"{other.folder} has other features than {first.folder}: {shown}.\nTo average their "
            "outputs, train it again with those fields set as the first has them."
        )


def _stacked(members: Sequence[Members]) -> list[Members]:
    """Joins neighbours that predict alike, so that they share one program."""

    def manner(stack: Members) -> tuple:
        task, config = stack.task, stack.task.config
        reading = task.window, config.train.repeat, config.features.normalise, task.features.seen
        return task.model, reading, flatten(config.predict)

    groups = [list(group) for _, group in itertools.groupby(members, manner)]
    return [dataclasses.replace(g[0], models=concatenate([m.models for m in g])) for g in groups]


def _out_of_fold(runs: Sequence[Run], workspace: Workspace) -> Iterator[tuple]:
    """Each labelled training recording, with the outputs of models that did not train on it."""
    for run in runs:
        require(
            run.folder.has(f"{PARTS}/0"),
            f"{run.folder} has no parts. First run: seldjax cross-validate --workdir {run.folder}",
        )
    parts = RunFolder(runs[0].folder.path / PARTS / "0").read_config().data.parts
    for part in range(parts):
        twins = [_finished(run.folder.path / PARTS / str(part)) for run in runs]
        if recordings := in_part(workspace.recordings("train"), twins[0].config):
            for twin in twins:
                twin.record.refuse_seen(twin.folder, "val", recordings, workspace.cache)
            members = [stack for twin in twins for stack in twin.members]
            outputs = outputs_on(members, workspace, recordings)
            yield from zip(recordings, outputs, strict=True)


def _open_data(runs: Sequence[Run], data: Place | None) -> Workspace:
    """The first member's dataset, or `data`, whose held-out splits no member may have seen."""
    first = runs[0]
    config = first.config_for(data and os.path.abspath(data))
    dataset = find_dataset(config, classes=first.classes, saved=first.record)
    devices = first.members[0].predictor.devices
    workspace = Workspace(
        dataclasses.replace(first.task, config=config), dataset, devices, first.record.identity
    )
    workspace.keep_splits_apart()
    for run in runs:
        workspace.check_held_out(run.record, run.folder)
    return workspace


def fit_ensemble(
    members: Sequence[Place | Run],
    workdir: Place,
    *,
    data: Place | None = None,
    out_of_fold: bool = False,
) -> Run:
    """Makes an ensemble of every replica of the `members`. It holds copies of them all.

    The class weights are fitted on the validation split, or with `out_of_fold` on the training
    split as `cross_validate` predicts it.
    """
    folder = RunFolder.at(workdir)
    folder.refuse_foreign_files()
    runs = [_finished(m.workdir if isinstance(m, Run) else m) for m in members]
    require(bool(runs), "--members is empty. Give one run or more, with commas between.")
    for other in runs[1:]:
        _check_alike(runs[0], other)
    names = [f"{run.folder}#{k}" for run in runs for k in range(len(run.class_weights))]
    require(len(set(names)) == len(names), "--members names a run twice. Name each once.")
    workspace = _open_data(runs, data)
    record = dataclasses.replace(workspace.record(), trained_on=()).inheriting(
        r.record for r in runs
    )
    origin = {
        "members": names,
        "out_of_fold": out_of_fold,
        "scores": [run.metrics["val"] for run in runs],
    }
    with locked(folder):
        if folder.has(DATA):
            same = (
                folder.has(ENSEMBLE)
                and origin.items() <= folder.read_json(ENSEMBLE)["origin"].items()
                and not record.differences(folder.read_json(DATA, DataRecord.from_plain))
            )
            require(same, f"{folder} holds another run. Choose a new --workdir.")
        if not folder.has(METRICS):
            _fit(folder, runs, workspace, record, origin)
    return load(folder.path)


def _fit(
    folder: RunFolder, runs: Sequence[Run], workspace: Workspace, record: DataRecord, origin: dict
) -> None:
    task, members = workspace.task, _stacked([stack for run in runs for stack in run.members])
    outputs = held_out_outputs(members, workspace)
    if origin["out_of_fold"]:
        examples = _out_of_fold(runs, workspace)
    else:
        require("val" in outputs, "There is no validation split to fit on. Use --out-of-fold.")
        examples = zip(workspace.labelled("val"), outputs["val"], strict=True)
    weights = fit_class_weights(task.residuals(r, aligned(each)) for r, each in examples)

    def result(weights: np.ndarray, *, tune: bool = False) -> Result:
        combined = {s: [combine(one, weights) for one in each] for s, each in outputs.items()}
        return assess(workspace, combined, tune=tune or task.config.predict.tune)

    configs = [stack.task.config.to_dict() for stack in members]
    folder.write_config(task.config, [part for run in runs for part in run.parts])
    folder.write_json(ENSEMBLE, {"origin": origin, "weights": weights.tolist(), "configs": configs})
    folder.write_json(DATA, record.to_plain())
    if checkpoints.latest_step(folder.checkpoints) is None:
        with checkpoints.Writer(folder.checkpoints, task.classes) as writer:
            writer.save(0, {f"members{i}": stack.models for i, stack in enumerate(members)})
    alone = assess_each(workspace, outputs, len(weights))
    average = result(equal_weights(*weights.shape))
    others = {"members": [one.overall() for one in alone], "average": average.overall()}
    fitted = result(weights, tune=task.config.predict.tune_ensemble)
    save_result(folder, fitted, **others)
