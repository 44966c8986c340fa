"""The scorers, on as many recordings as the challenges' test splits hold. They run on the host."""

import dataclasses
from collections.abc import Callable

import numpy as np

from benchmarks.labels import random_frames, random_spans
from benchmarks.machine import host_peak_bytes
from benchmarks.rows import Options, Row
from benchmarks.timing import Side, in_turn, repeating
from seldjax.events import Frames, FrameScores
from seldjax.metrics import sed, seld


def _row(job: Callable[[], object], options: Options, note: str) -> Row:
    times = in_turn(Side.warmed(lambda: repeating(job)), {}, options.repeats)
    rest = {"peak_bytes": host_peak_bytes(), "matmul_peak": None, "matmul_share": None}
    return {"device": "cpu", **times, **rest, "notes": [note]}


def seld_score(options: Options) -> Row:
    rng, files, classes = np.random.default_rng(0), 100, list("abcdefghijkl")

    def guess(truth: Frames) -> Frames:
        found = truth[rng.random(len(truth)) < 0.8]
        return dataclasses.replace(found, azimuth=rng.normal(found.azimuth, 15))

    truths = [random_frames(rng, len(classes)) for _ in range(files)]
    pairs = [(truth, guess(truth)) for truth in truths]

    def job() -> object:
        counts = seld.count(pairs, metric="dcase2021", classes=len(classes))
        return seld.score(counts, metric="dcase2021", classes=classes)

    return _row(job, options, f"dcase2021 of {files} recordings of 60 s, without loading.")


def sed_score(options: Options) -> Row:
    rng, clips, classes = np.random.default_rng(0), 1168, list("abcdefghij")
    truth, edges = random_spans(rng, len(classes), clips), np.linspace(0, 10, 109)
    found = dataclasses.replace(truth, offset=truth.offset + rng.uniform(-0.25, 0.5, len(truth)))
    values = rng.uniform(0, 0.6, (clips, len(edges) - 1, len(classes)))
    active = (found.onset[:, None] <= edges[:-1]) & (edges[:-1] < found.offset[:, None])
    values[found.clip, :, found.label] += 0.4 * active
    scores, durations = [FrameScores(edges, clip) for clip in values], np.full(clips, 10.0)
    return _row(
        lambda: sed.report(truth, found, classes, durations=durations, scores=scores),
        options,
        f"Three F-scores and threshold-free PSDS1 and PSDS2 of {clips} clips, without loading.",
    )
