"""`train`: from a config to a finished run, resuming whatever was done before."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from seldjax.data.sampling import Stream
from seldjax.decoding.class_weights import combine, equal_weights
from seldjax.display.progress import say, warn
from seldjax.errors import require
from seldjax.formats.audio import format_of
from seldjax.ops.accelerator import require_usable_accelerator
from seldjax.runs import resume
from seldjax.runs import state as run_state
from seldjax.runs.console import Console
from seldjax.runs.diagnosis import learnt_nothing, likely_cause
from seldjax.runs.folder import CONFIG, DATA, METRICS, PLAN, RunFolder
from seldjax.runs.history import History, read_history
from seldjax.runs.lock import locked
from seldjax.runs.members import Members
from seldjax.runs.profiling import Profiler
from seldjax.runs.provenance import DataRecord
from seldjax.runs.results import (
    Result,
    assess,
    assess_each,
    held_out_outputs,
    remove_result,
    save_result,
)
from seldjax.runs.run import Run, load
from seldjax.runs.setup import resolve, set_up
from seldjax.training import checkpoints
from seldjax.training.inference import Models, Predictor
from seldjax.training.loader import Loader
from seldjax.training.loop import BeforeSaving, Callback, fit
from seldjax.training.mesh import Devices
from seldjax.training.selection import Validation
from seldjax.training.state import DIVERGED, TrainerState, replicas_in, take
from seldjax.training.trainer import Trainer

DEMO = "This is the demo: a small model, trained on scenes synthesised from built-in sounds."


def train(
    config: ConfigDict, workdir: str | os.PathLike | None = None, *, profile: bool = False
) -> Run:
    """Trains, then scores the best weights on the test split. Calling it again resumes.

    By default `workdir` is a folder in `runs/`, named after the settings and any parts of yours.
    """
    require_usable_accelerator()
    config = resolve(config)
    folder = resume.default_workdir(config) if workdir is None else RunFolder.at(workdir)
    experiment = Experiment(config, folder)
    with locked(folder) if experiment.leads else contextlib.nullcontext():
        experiment.train_or_resume(profile=profile)
    return load(folder.path)


class Experiment:
    """One run of training. Every host makes the same calls, and the first one writes."""

    def __init__(self, config: ConfigDict, folder: RunFolder) -> None:
        self.folder, self.devices = folder, Devices.of(jax.devices())
        self.leads = self.devices.host == 0
        if config.data.root is None and config.variant == "demo":
            self.say(f"{DEMO} For your own data, set --config.data.root=FOLDER.")
        folder.refuse_foreign_files()
        setup = set_up(config, folder if self._has_saved() else None)
        self.workspace, self.plan, self.train_config, notes = setup
        self.task, self.config = self.workspace.task, self.plan.config
        self.parts = self.task.parts(self.config)
        self.say(self._summary(), *notes)

    def say(self, *lines: str) -> None:
        """Prints on the first host alone."""
        if self.leads:
            say(*lines)

    def _summary(self) -> str:
        dataset = self.workspace.dataset
        splits = (
            f"{n} {len(s.recordings)} ({s.origin or 'none'})" for n, s in dataset.splits.items()
        )
        kind = format_of(dataset.layouts)
        return (
            f"{dataset.name}, format {kind}, {len(dataset.classes)} classes: {', '.join(splits)}."
        )

    def _has_saved(self) -> bool:
        """A run that never saved has nothing to lose, and starts anew."""
        if self.folder.has(CONFIG):
            self.folder.read_config()
        has_step = checkpoints.latest_step(self.folder.checkpoints) is not None
        return has_step or self.folder.has(METRICS)

    def train_or_resume(self, *, profile: bool) -> None:
        """Does whatever the folder lacks of training, tuning and scoring."""
        folder, workspace, task = self.folder, self.workspace, self.task
        record, parent, state, step, finished = workspace.record(), None, None, 0, False
        if self._has_saved():
            resume.check_settings(folder, self.config)  # again, now that the folder is ours
            record = resume.check_data(folder, record)
            longer = resume.is_longer(folder, self.config, self.train_config.epoch_steps)
            step, state = checkpoints.read_newest(
                folder.checkpoints,
                lambda step: run_state.saved_state(folder, step, task, self.train_config),
            )
            is_newest = step == checkpoints.saved_steps(folder.checkpoints)[0]
            finished = folder.has(METRICS) and is_newest and not longer
        elif self.config.train.init_from:
            parent = self._parent()
            record = record.inheriting([parent.record])
        self.devices.agree(0)  # every host has read the folder before it changes
        if finished:
            self._describe(record)
            return
        streams = task.streams(workspace.recordings("train"), workspace.column)
        for split in ("val", "test"):  # so that a bad file is found now
            workspace.column("features", workspace.labelled(split))
        if state is None:
            self._describe(record)
            if self.leads:
                folder.write_json(PLAN, self.plan.to_plain())
            scaler = take(parent.members[0].models.scaler, 0) if parent else workspace.fit_scaler()
            state = run_state.first_state(task, self.train_config, scaler, parent)

        @functools.cache
        def reopen() -> None:
            """What a resume outdates stays until there is a new checkpoint to replace it."""
            if self.leads:
                remove_result(folder, step)
                self._describe(record)

        if self.leads and step < max(checkpoints.saved_steps(folder.checkpoints), default=0):
            reopen()
            checkpoints.remove_after(folder.checkpoints, step)
        self.devices.agree(0)
        trained = self._fit(streams, state, reopen, profile=profile)
        reopen()
        self._finish(*trained)
        self.devices.agree(0)

    def _parent(self) -> Run:
        parent = load(self.config.train.init_from, every_replica=False)
        run_state.check_parent(parent, self.task)
        self.workspace.check_held_out(parent.record, f"train.init_from: {parent.folder}")
        return parent

    def _describe(self, record: DataRecord) -> None:
        folder, splits = self.folder, self.workspace.dataset.splits
        if not self.leads:
            return
        folder.write_config(self.config, self.parts)
        folder.write_json(DATA, record.to_plain())
        if missing := [f"{n}\t{clip}\n" for n, split in splits.items() for clip in split.missing]:
            folder.write("missing_audio.txt", "".join(missing).encode(errors="surrogateescape"))

    def _fit(
        self,
        streams: Sequence[Stream],
        state: TrainerState,
        before_saving: Callable[[], None],
        *,
        profile: bool,
    ) -> tuple[TrainerState, Predictor]:
        task, folder, train_config = self.task, self.folder, self.train_config
        val = self.workspace.store(self.workspace.recordings("val"))
        streamed = self.config.data.stream
        if streamed is None:
            streamed = not self.devices.has_room(val.nbytes + sum(s.store.nbytes for s in streams))
        step, replicas = int(state.train_state.step[0]), replicas_in(state)
        size = sum(x[0].size for x in state.train_state.weights.params.values())
        self.say(
            f"{'Resuming at step ' + str(step) + ' of' if step else 'Training for'} "
            f"{train_config.steps} steps in {folder}: {replicas} x {size:,} parameters on "
            f"{len(self.devices.devices)} x {self.devices.devices[0].device_kind}, "
            f"data {'streamed' if streamed else 'resident'}."
        )
        trainer = Trainer(task, train_config, streams, state, self.devices, streamed=streamed)
        predictor, validation = Predictor(task, trainer.devices), None
        if recordings := self.workspace.recordings("val"):
            validation = Validation(
                predictor, recordings, Loader.of(val, trainer.devices, streamed=streamed)
            )
        with contextlib.ExitStack() as stack:
            callbacks: list[Callback] = []
            if self.leads:
                audio = replicas * self.config.train.batch_size * task.window * task.frame_seconds
                callbacks = [History(folder, step), Console(step, train_config.steps, audio)]
                callbacks += [Profiler(folder, step, train_config.steps)] if profile else []
                callbacks.append(BeforeSaving(before_saving))
            for callback in callbacks:
                stack.callback(callback.close)
            writer = stack.enter_context(checkpoints.Writer(folder.checkpoints, task.classes))
            return fit(trainer, validation, writer, callbacks), predictor

    def _finish(self, state: TrainerState, predictor: Predictor) -> None:
        train_state, selection = state
        diverged = np.flatnonzero(train_state.status == DIVERGED).tolist()
        members = Members(self.task, Models(selection.best, train_state.scaler), predictor)
        outputs = held_out_outputs([members], self.workspace)
        if not self.leads:
            return
        outputs = {split: list(map(np.nan_to_num, each)) for split, each in outputs.items()}
        results = assess_each(self.workspace, outputs, len(members))
        best = int(np.argmax(selection.best_score))
        more: dict[str, Any] = {"step": int(selection.best_step[best]), "diverged": diverged}
        result = results[best]
        if self.config.predict.all_replicas:
            equal = equal_weights(len(members), len(self.task.classes))
            means = {s: [combine(one, equal) for one in each] for s, each in outputs.items()}
            result = assess(self.workspace, means, tune=self.config.predict.tune)
        sign = self._sign_of_nothing(result)
        never_validated = train_state.step[0] <= self.train_config.epoch_steps
        require(
            len(diverged) < len(results) or not never_validated or bool(outputs and not sign),
            f"The loss stopped being finite by step {train_state.step[0]}. Lower "
            "train.learning_rate or set train.clip_norm, in a new --workdir.",
        )
        self.say(*(f"Replica {k} was frozen when its loss stopped being finite." for k in diverged))
        if sign:
            cause = likely_cause(self.workspace, read_history(self.folder), self.plan.notes)
            more["warning"] = warning = (
                f"This run has learnt nothing: {sign}. Likely cause: {cause}"
            )
            warn(warning)
        if len(results) > 1:
            more["replica"] = best
            more["replicas"] = [
                own.overall() | {"seed": seed, "sweep": swept}
                for own, (seed, swept) in zip(
                    results, run_state.replicas_of(self.config), strict=True
                )
            ]
        save_result(self.folder, result, **more)
        self.say(f"Pictures: {', '.join(sorted(map(str, self.folder.path.glob('*.png'))))}")

    def _sign_of_nothing(self, result: Result) -> str | None:
        for split in (split for split in ("test", "val") if split in result.reports):
            held, report = result.splits[split], result.reports[split]
            return learnt_nothing(self.task, held.recordings, held.detections, report)
        return None
