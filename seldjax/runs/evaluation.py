"""Scores of a run on a split, and what a finished run saves of them."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seldjax.datasets.dataset import Recording
from seldjax.metrics.report import Report, Scores
from seldjax.runs.workspace import Workspace
from seldjax.tasks import AudioTask
from seldjax.tasks.base import Detections


def saved_scores(metrics: Mapping[str, Any]) -> Scores | None:
    """Returns the test scores in a run's `metrics.json`, if it has any."""
    if not metrics.get("test"):
        return None
    return Scores(
        Report(metrics["test"], metrics["by_class"], metrics["title"], (*metrics["notes"],))
    )


def decode_all(
    task: AudioTask, recordings: Sequence[Recording], outputs: Sequence[np.ndarray]
) -> list[Detections]:
    """Decodes each recording's outputs."""
    return [task.decode(one, r.seconds) for one, r in zip(outputs, recordings, strict=True)]


def report_on(workspace: Workspace, split: str, detections: Sequence[Detections]) -> Report:
    """Scores a split's detections, under a title that says what was scored."""
    dataset, recordings = workspace.dataset, workspace.labelled(split)
    origin = dataset.splits[split].origin
    listed = len(recordings) + len(dataset.splits[split].missing)
    report = workspace.task.report(recordings, detections)
    title = (
        f"{report.title} on {dataset.name}, {split} ({origin}): {len(recordings)} of {listed} clips"
    )
    return dataclasses.replace(report, title=title, notes=(*report.notes, *dataset.array.folding))


@dataclasses.dataclass(frozen=True, eq=False)
class SplitOutputs:
    """A run's outputs for each labelled recording of one split."""

    workspace: Workspace
    split: str
    outputs: Sequence[np.ndarray]

    @property
    def task(self) -> AudioTask:
        """The run's task, with the dataset's scorer."""
        return self.workspace.task

    @functools.cached_property
    def recordings(self) -> list[Recording]:
        """The recordings, in the order of `outputs`."""
        return self.workspace.labelled(self.split)

    @functools.cached_property
    def detections(self) -> list[Detections]:
        """What the task's decoder finds in each."""
        return decode_all(self.task, self.recordings, self.outputs)

    def scores(self) -> Report:
        """Scores the detections."""
        return report_on(self.workspace, self.split, self.detections)
