"""Scores of a run on a split, and what a finished run saves of them."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seldjax.data.store import Column
from seldjax.datasets.dataset import Recording
from seldjax.decoding.detections import Detections
from seldjax.metrics.report import Report, Scores
from seldjax.runs.workspace import Workspace
from seldjax.tasks import AudioTask


def saved_scores(metrics: Mapping[str, Any]) -> Scores | None:
    """Returns the test scores in a run's `metrics.json`, if it has any."""
    if not metrics.get("test"):
        return None
    return Scores(
        Report(metrics["test"], metrics["by_class"], metrics["title"], (*metrics["notes"],))
    )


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
        pairs = zip(self.outputs, self.recordings, strict=True)
        return [self.task.decode(one, recording.seconds) for one, recording in pairs]

    def features_of(self, recording: Recording) -> Column:
        """Returns one recording's features, from the cache."""
        return self.task.column("features", self.workspace.cache.paths("features", [recording]))

    def with_decoder(self, decoder: Any) -> "SplitOutputs":
        """Returns the same outputs, to be decoded in another way."""
        return dataclasses.replace(self, workspace=self.workspace.with_decoder(decoder))

    def scores(self) -> Report:
        """Scores the detections, under a title that says what was scored."""
        dataset, count = self.workspace.dataset, len(self.recordings)
        split = dataset.splits[self.split]
        report = self.task.report(self.recordings, self.detections)
        title = (
            f"{report.title} on {dataset.name}, {self.split} ({split.origin}): "
            f"{count} of {count + len(split.missing)} clips"
        )
        notes = (*report.notes, *dataset.array.folding)
        return dataclasses.replace(report, title=title, notes=notes)
