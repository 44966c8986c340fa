"""The host's half of the SED task: from outputs to events and scores."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from seldjax.data.store import Column
from seldjax.data.targets import activity_labels
from seldjax.datasets.dataset import Recording
from seldjax.datasets.labels import events_of
from seldjax.decoding import sed as decoding
from seldjax.decoding.detections import Detections
from seldjax.events import Event, FrameScores, Spans
from seldjax.formats.outputs import SED_TABLE
from seldjax.metrics import psds
from seldjax.metrics import sed as metrics
from seldjax.metrics.report import Report
from seldjax.tasks.base import AudioTask
from seldjax.training.task import Counts

BOX_JOIN_RATIO = 2.0  # the middle of the range that cSEBB's authors search


def _strong(
    recordings: Sequence[Recording], results: Sequence[Any]
) -> tuple[Spans, np.ndarray, list]:
    """The events and durations of the strongly labelled recordings, and their results."""
    kept = [pair for pair in zip(recordings, results, strict=True) if pair[0].spans is not None]
    events = events_of([recording for recording, _ in kept])
    return events, np.array([r.seconds for r, _ in kept]), [result for _, result in kept]


class SedScoring(AudioTask):
    """Outputs are (frames, 1, classes, 2): a frame's probability, then its window's."""

    metrics, has_directions, result_table = ("sed",), False, SED_TABLE

    def untuned_decoder(self) -> Any:
        predict, frame = self.config.predict, self.frame_seconds
        by_class = dict(predict.class_median_seconds)
        step = round(predict.boxes_seconds / 2 / frame)
        return decoding.Decoder.with_medians(
            decoding.median_frames(self.classes, frame, predict.median_seconds, by_class),
            threshold=predict.threshold,
            clip_threshold=predict.clip_threshold,
            step_frames=step,
            join_ratio=BOX_JOIN_RATIO if step else 0.0,
        ).to_json()

    @functools.cached_property
    def _decoder(self) -> decoding.Decoder:
        return decoding.Decoder.from_json(self.decoder)

    @property
    def thresholds(self) -> list[float]:
        return [each.threshold for each in self._decoder.classes]

    def with_thresholds(self, thresholds: Sequence[float]) -> Self:
        decoder = [
            each if level == old else each | {"threshold": level, "tag_threshold": level}
            for each, old, level in zip(self.decoder, self.thresholds, thresholds, strict=True)
        ]
        return dataclasses.replace(self, decoder=decoder)

    def labels(self, recordings: Sequence[Recording]) -> Column:
        return activity_labels(
            recordings,
            classes=len(self.classes),
            frame_seconds=self.frame_seconds,
            gap=self.config.train.event_gap,
        )

    def _raw(self, outputs: np.ndarray, seconds: float) -> FrameScores:
        edges = np.minimum(np.round(np.arange(len(outputs) + 1) * self.frame_seconds, 4), seconds)
        return FrameScores(edges, outputs[:, 0, :, 0])

    def decode(self, outputs: np.ndarray, seconds: float) -> Detections:
        raw, clip = self._raw(outputs, seconds), outputs[:, 0, :, 1]
        # No filter may carry an event into digital silence, where the outputs are exactly 0.
        values = self._decoder.filter(raw, clip).values * (raw.values > 0)
        return Detections(FrameScores(raw.edges, values), tags=self._decoder.tags(clip))

    def events(self, detections: Detections, seconds: float) -> list[Event]:
        spans = self._decoder.spans([detections.scores])
        columns = spans.onset, spans.offset, spans.label, detections.scores.means(spans).round(3)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return sorted(Event(a, b, self.classes[label], confidence=c) for a, b, label, c in rows)

    def count(self, recordings: Sequence[Recording], detections: Sequence[Any]) -> Counts:
        classes = len(self.classes)
        truth, durations, scores = _strong(recordings, [d.scores for d in detections])
        counts = metrics.count(
            truth, self._decoder.spans(scores), classes=classes, durations=durations
        )
        return counts | {"clip": self._count_tags(recordings, [d.tags for d in detections])}

    def _count_tags(self, recordings: Sequence[Recording], heard: Sequence[Any]) -> np.ndarray:
        classes = len(self.classes)
        tags = [
            (np.isin(np.arange(classes), recording.tags), found)
            for recording, found in zip(recordings, heard, strict=True)
            if recording.tags is not None
        ]
        return metrics.count_tags(*np.reshape(tags, (-1, 2, classes)).swapaxes(0, 1))

    def score(self, counts: Counts) -> Report:
        return metrics.score(counts, self.classes)

    def validation_score(self, report: Report) -> float:
        return sum(report.overall.get(name) or 0 for name in ("clip_f1", "intersection_f1"))

    def report(self, recordings: Sequence[Recording], detections: Sequence[Detections]) -> Report:
        truth, durations, scores = _strong(recordings, [d.scores for d in detections])
        if not scores:
            return super().report(recordings, detections)
        found = self._decoder.spans(scores)
        tags = self._count_tags(recordings, [d.tags for d in detections])
        return metrics.report(
            truth, found, self.classes, durations=durations, scores=scores, tags=tags
        )

    def curves(
        self, recordings: Sequence[Recording], detections: Sequence[Detections]
    ) -> dict[str, psds.Roc]:
        truth, durations, scores = _strong(recordings, [d.scores for d in detections])
        if not scores:
            return {}
        classes, scenarios = len(self.classes), psds.scenarios_for(durations)
        return psds.threshold_free(truth, scores, durations, classes=classes, scenarios=scenarios)

    def tune(
        self,
        recordings: Sequence[Recording],
        outputs: Sequence[np.ndarray],
        *,
        for_f1: bool = False,
    ) -> Any:
        truth, durations, strong = _strong(recordings, outputs)
        scores, clips = list(map(self._raw, strong, durations)), [o[:, 0, :, 1] for o in strong]
        decoder = decoding.tune(self._decoder, scores, clips, truth)
        weak = [(r, o) for r, o in zip(recordings, outputs, strict=True) if r.tags is not None]
        if weak:
            listed = np.array([self.activity(recording, 1)[0] for recording, _ in weak])
            heard = np.array([one[:, 0, :, 1].max(axis=0) for _, one in weak])
            decoder = decoding.tune_tags(decoder, heard, listed)
        return decoder.to_json()

    def sweep(
        self, recordings: Sequence[Recording], outputs: Sequence[np.ndarray], levels: np.ndarray
    ) -> np.ndarray:
        """Counts events, or if no recording has their times, clips."""
        truth, durations, strong = _strong(recordings, outputs)
        if not strong:
            heard = np.array([one[:, 0, :, 1].max(axis=0) for one in outputs])
            return np.array([self._count_tags(recordings, list(heard > level)) for level in levels])
        scores = [self.decode(*pair).scores for pair in zip(strong, durations, strict=True)]
        found = (decoding.threshold(scores, level) for level in levels)
        return np.array([metrics.count_events(truth, f, len(self.classes)) for f in found])

    def activity(self, recording: Recording, frames: int) -> np.ndarray:
        return self.labels([recording]).read(0, 0, frames) > 0

    def residuals(self, recording: Recording, outputs: np.ndarray) -> np.ndarray:
        """A weakly labelled clip is judged by its clip probabilities."""
        truth = self.labels([recording]).read(0, 0, outputs.shape[1])
        return outputs[:, :, 0, :, int(recording.spans is None)] - truth
