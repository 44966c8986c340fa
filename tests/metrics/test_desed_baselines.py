"""Real outputs of DESED's baselines, against what the official packages give for them."""

import csv

import numpy as np
import pytest

from seldjax.events import FrameScores, Spans
from seldjax.metrics import psds, sed


def table(path):
    lines = path.read_text().splitlines()
    return list(csv.DictReader(lines, delimiter="\t" if "\t" in lines[0] else ","))


class Truth:
    def __init__(self, events, durations, only=None):
        seconds = {row["filename"]: float(row["duration"]) for row in table(durations)}
        self.clips = {name: index for index, name in enumerate(only or seconds)}
        self.durations = np.array([seconds[name] for name in self.clips])
        self.classes = sorted({row["event_label"] for row in table(events)} - {"", None})
        self.ref = self.read(events)

    def read(self, path):
        rows = [r for r in table(path) if r["event_label"] and r["filename"] in self.clips]
        where = [(self.clips[r["filename"]], self.classes.index(r["event_label"])) for r in rows]
        return Spans.of(np.c_[where, [(float(r["onset"]), float(r["offset"])) for r in rows]])

    def counts(self, path):
        return sed.count(self.ref, self.read(path), classes=10, durations=self.durations)

    def f_scores(self, counts):
        """Three macro scores, then the micro event and segment scores."""
        micro = [sed.f1(counts[kind].sum(axis=1)) for kind in ("event", "segment")]
        return [*sed.score(counts, self.classes).overall.values(), *micro]

    def psds(self, folder, scenarios):
        points = [self.read(path) for path in folder.iterdir()]
        found = psds.over_operating_points(
            self.ref, points, self.durations, classes=10, scenarios=scenarios
        )
        return [roc.value for roc in found.values()]


def test_2020(shared_data):
    folder = shared_data / "desed/predictions/baseline2020"
    truth = Truth(folder / "validation_groundtruth.tsv", folder / "validation_metadata.tsv")
    found = truth.f_scores(truth.counts(folder / "threshold_0.5.tsv"))
    assert found == pytest.approx([0.341083, 0.690315, 0.594114, 0.372245, 0.737323], abs=1e-6)
    found = truth.psds(folder / "ops", psds.DCASE2020)
    assert found == pytest.approx([0.607511, 0.514193, 0.429186], abs=1e-6)


def test_2021(shared_data):
    folder = shared_data / "desed/predictions/baseline2021_student"
    labels = shared_data / "desed/metadata/validation"
    truth = Truth(labels / "validation.tsv", labels / "validation_durations.tsv")
    counts = truth.counts(folder / "predictions0.5.csv")
    assert counts["event"][0].tolist() == [151, 40, 134, 99, 114, 33, 52, 82, 781, 57]
    found = truth.f_scores(counts)
    assert found == pytest.approx([0.398728, 0.693526, 0.637417, 0.409501, 0.754658], abs=1e-6)
    assert truth.psds(folder / "ops", psds.DCASE2021) == pytest.approx([0.334469, 0.5281], abs=1e-6)


def test_2023_threshold_free(shared_data):
    folder = shared_data / "desed/predictions/baseline2023_scores"
    paths = sorted(folder.glob("scores/*.tsv"))
    names = [f"{path.stem}.wav" for path in paths]
    truth = Truth(folder / "ground_truth.tsv", folder / "audio_durations.tsv", names)
    tables = [np.loadtxt(path, skiprows=1) for path in paths]
    scores = [FrameScores(np.append(t[:, 0], t[-1, 1]), t[:, 2:]) for t in tables]
    found = psds.threshold_free(truth.ref, scores, truth.durations, classes=10)
    assert [roc.value for roc in found.values()] == pytest.approx([0.269743, 0.581055], abs=1e-6)
