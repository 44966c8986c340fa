"""Telling the user when a run has learnt nothing, and why that is likely."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seldjax.datasets.dataset import Recording
from seldjax.datasets.labels import events_of, tags_of
from seldjax.decoding.detections import Detections
from seldjax.display.phrases import counted
from seldjax.metrics.report import Report, heading
from seldjax.runs.workspace import Workspace
from seldjax.tasks import AudioTask

_HEADLINES = ("f", "intersection_f1", "clip_f1")
_NOTHING = 0.05  # of a headline score
_CHANCE = 0.6  # of the area under the ROC curve, where chance gives 0.5
_FEW_STEPS, _FEW_EXAMPLES = 500, 10


def learnt_nothing(
    task: AudioTask, recordings: Sequence[Recording], found: Sequence[Detections], report: Report
) -> str | None:
    """Says what shows that a model does no better than chance on held-out audio, if anything."""
    scores = {key: value for key in _HEADLINES if (value := report.overall.get(key)) is not None}
    if scores and max(scores.values()) < _NOTHING:
        return ", ".join(f"{heading(key)} is {value:.3f}" for key, value in scores.items())
    labels, values = [], []
    for recording, one in zip(recordings, found, strict=True):
        own = one.scores.values
        own = own if recording.tags is None else own.max(axis=0, keepdims=True)
        labels.append(task.activity(recording, len(own)))
        values.append(own)
    by_class = zip(np.concatenate(labels).T, np.concatenate(values).T, strict=True)
    areas = [_roc_area(active, own) for active, own in by_class if 0 < active.sum() < len(active)]
    if areas and np.mean(areas) < _CHANCE and max(scores.values(), default=0) < 0.6:
        return "its scores are no higher where a class is labelled than elsewhere"
    return None


def _roc_area(active: np.ndarray, scores: np.ndarray) -> float:
    """The chance that an active frame scores above an inactive one. Ties count as half."""
    others = np.sort(scores[~active])
    ranks = sum(np.searchsorted(others, scores[active], side) for side in ("left", "right"))  # type: ignore[call-overload]
    return float(np.mean(ranks)) / 2 / len(others)


def likely_cause(
    workspace: Workspace, history: Sequence[Mapping[str, Any]], plan_notes: Sequence[str]
) -> str:
    """Gives the likely cause and its remedy. `plan_notes` are what the plan found wanting."""
    training, classes = workspace.labelled("train"), len(workspace.task.classes)
    examples = len(events_of(training)) + len(tags_of(training))
    losses = [row["loss"] for row in history if row.get("loss") is not None]
    steps = history[-1]["step"] if history else 0
    if plan_notes:
        return " ".join(plan_notes)
    if steps < _FEW_STEPS:
        return f"Training took only {counted(steps, 'step')}. Raise train.steps, or leave it out."
    if examples < _FEW_EXAMPLES * classes:
        return f"{examples} training examples are too few for {classes} classes. Label more."
    if losses and np.mean(losses[-len(losses) // 10 :]) > 0.7 * losses[0]:
        return "The loss hardly fell. Check the labels, and try another train.learning_rate."
    return (
        "The labels may not match the audio, or the held-out recordings differ from the training "
        "ones. Look at example.png, and try evaluate --split train."
    )
