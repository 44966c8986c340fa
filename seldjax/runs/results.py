"""The end of a run: its decoder is tuned, it is scored, and its pictures are drawn."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from seldjax.display.progress import say
from seldjax.formats.identity import digest
from seldjax.metrics.report import Report
from seldjax.runs.evaluation import SplitOutputs
from seldjax.runs.folder import DECODER, METRICS, RunFolder
from seldjax.runs.history import read_history
from seldjax.runs.members import Members, outputs_on
from seldjax.runs.pictures import picture_of
from seldjax.runs.workspace import Workspace

Outputs = Mapping[str, Sequence[np.ndarray]]  # by split and recording


class Result(NamedTuple):
    """One model's decoder, and what it finds and scores on the held-out splits."""

    decoder: Any
    splits: dict[str, SplitOutputs]
    reports: dict[str, Report]  # by split

    def overall(self) -> dict[str, Any]:
        """Returns the overall scores of "test" and "val"."""
        return {s: self.reports[s].overall if s in self.reports else {} for s in ("test", "val")}


def held_out_outputs(members: Sequence[Members], workspace: Workspace) -> dict[str, list]:
    """Runs every member on those of the splits "val" and "test" that exist."""
    return {
        split: outputs_on(members, workspace, recordings)
        for split in ("val", "test")
        if (recordings := workspace.labelled(split))
    }


def assess(workspace: Workspace, outputs: Outputs, *, tune: bool) -> Result:
    """Scores one model, after tuning its decoder on the validation split if asked."""
    if tune and "val" in outputs:
        tuned = workspace.task.tune(workspace.labelled("val"), outputs["val"])
        workspace = workspace.with_decoder(tuned)
    splits = {split: SplitOutputs(workspace, split, each) for split, each in outputs.items()}
    reports = {split: held.scores() for split, held in splits.items()}
    return Result(workspace.task.decoder, splits, reports)


def assess_each(workspace: Workspace, outputs: Outputs, members: int) -> list[Result]:
    """Scores each member alone, from `held_out_outputs`."""
    return [
        assess(
            workspace,
            {split: [one[k] for one in each] for split, each in outputs.items()},
            tune=workspace.task.config.predict.tune,
        )
        for k in range(members)
    ]


def save_result(folder: RunFolder, result: Result, **more: Any) -> None:
    """Writes the pictures, the decoder and last the scores, which mark the run as finished."""
    from seldjax import plots

    test, figures = result.reports.get("test"), {}
    if history := read_history(folder):
        figures["curves.png"] = plots.training_curves(history)
    if test:
        held = result.splits["test"]
        figures["scores.png"] = plots.class_scores(test)
        if curves := held.task.curves(held.recordings, held.detections):
            figures["psd_roc.png"] = plots.psd_roc(curves, held.task.classes)
        figures["example.png"] = _example(held)
    for name, figure in figures.items():
        folder.write(name, plots.png(figure))
    folder.write_json(DECODER, result.decoder)
    written = {"decoder": digest(folder.read(DECODER, str))}
    table = {"title": test.title, "by_class": test.by_class, "notes": test.notes} if test else {}
    folder.write_json(METRICS, result.overall() | more | table | written)


def _example(held: SplitOutputs) -> Any:
    """Draws the first recording with true and predicted events, or else with either."""
    task, recordings, found = held.task, held.recordings, held.detections
    events = [task.events(one, r.seconds) for r, one in zip(recordings, found, strict=True)]
    has = [2 * bool(r.frames or r.spans) + bool(e) for r, e in zip(recordings, events, strict=True)]
    chosen = recordings[best := int(np.argmax(has))]
    features = held.features_of(chosen)
    truth = chosen.spans if chosen.frames is None else chosen.frames
    return picture_of(chosen.name, task, features, found[best], events[best], truth=truth)


def remove_result(folder: RunFolder, step: int) -> None:
    """Removes the scores and the decoder of a run that trains on. An edited decoder is kept."""
    if folder.has(METRICS) and folder.has(DECODER):
        kept = f"decoder-{step}.json"
        if digest(folder.read(DECODER, str)) != folder.read_json(METRICS).get("decoder"):
            folder.write(kept, (folder.path / DECODER).read_bytes())
            say(f"{DECODER} will be made again. It may have been edited, so {kept} keeps it.")
    for name in (METRICS, DECODER):
        (folder.path / name).unlink(missing_ok=True)
