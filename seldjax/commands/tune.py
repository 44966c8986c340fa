"""`tune`: a finished run's decoding, chosen again on its validation split."""

import dataclasses
import itertools
import os
from typing import Any

import numpy as np

from seldjax.decoding import thresholds
from seldjax.display.phrases import some
from seldjax.display.progress import say, warn
from seldjax.errors import require
from seldjax.formats.identity import digest
from seldjax.metrics.report import Scores
from seldjax.runs.evaluation import SplitOutputs
from seldjax.runs.folder import DATA, DECODER, RunFolder, json_text
from seldjax.runs.lock import locked
from seldjax.runs.run import load


def tune(
    workdir: str | os.PathLike,
    *,
    precision: float | None = None,
    recall: float | None = None,
    data: str | os.PathLike | None = None,
) -> Scores:
    """Tunes a run's decoding for F1, or its thresholds for a least `precision` or `recall`.

    It reads only the validation split, of the run's dataset or of `data`, and returns the scores
    there. The run keeps the new decoder, and the old one beside it.
    """
    goals = {k: v for k, v in {"precision": precision, "recall": recall}.items() if v is not None}
    require(len(goals) < 2, "Give --precision or --recall, not both.")
    for goal, least in goals.items():
        require(0 < least <= 1, f"--{goal} is {least}, but must be above 0 and at most 1.")
    folder = RunFolder.at(workdir)
    folder.read_config()  # or the lock would make a folder that is no run
    with locked(folder):
        folder.refuse_unfinished()
        run = load(workdir)
        held = run.outputs_on_split(data, "val")
        decoder = _meeting(held, *goals.popitem()) if goals else _for_f1(held)
        ids = itertools.chain(*held.workspace.cache.ids(held.recordings))
        record = dataclasses.replace(run.record, tuned_on=(*sorted({*run.record.tuned_on, *ids}),))
        folder.write_json(DATA, record.to_plain())
        if folder.has(DECODER) and (old := folder.read(DECODER, str)) != json_text(decoder):
            folder.write(kept := f"decoder-{digest(old)[:8]}.json", old.encode())
            say(f"{DECODER} is new, and {kept} keeps the one before.")
        folder.write_json(DECODER, decoder)
    return Scores(held.with_decoder(decoder).scores())


def _for_f1(held: SplitOutputs) -> Any:
    """From the config's decoder, so that the result does not depend on earlier tuning."""
    task = dataclasses.replace(held.task, decoder=held.task.untuned_decoder())
    return task.tune(held.recordings, held.outputs, for_f1=True)


def _meeting(held: SplitOutputs, goal: str, least: float) -> Any:
    task = held.task
    tallies = task.sweep(held.recordings, held.outputs, thresholds.SWEEP)
    levels, is_met = thresholds.meeting(tallies, goal, least)
    if short := np.compress(~is_met, task.classes).tolist():
        warn(f"No threshold gives {some(short, 20)} a {goal} of {least:g}, so the nearest is used.")
    return task.with_thresholds(levels.tolist()).decoder
