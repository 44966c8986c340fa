"""Expected values come from the official scorers of each year, unless worked by hand."""

import tracemalloc

import numpy as np
import pytest

from seldjax import geometry, limits
from seldjax.errors import UserError
from seldjax.events import Frames
from seldjax.metrics import seld


def still(*sources, distance=1):
    """Class 0 at (first frame, last frame, azimuth)."""
    rows = [(t, 0, 0, az, 0, distance) for a, b, az in sources for t in range(a, b + 1)]
    return Frames.of(rows)


def report(pairs, metric, classes=1):
    counts = seld.count(pairs, metric=metric, classes=classes)
    return seld.score(counts, metric=metric, classes=[str(c) for c in range(classes)])


def scores(ref, pred, metric, classes=1):
    return report([(ref, pred)], metric, classes).overall


ONE, TWO = [(0, 9, 0)], [(0, 9, 0), (0, 9, 90)]
HALF = (0.5, 2 / 3, 5, 0.5)
# Reference, prediction, classes, and ER, F, LE, LR for 2020, 2021, 2022 and 2024.
CASES = {
    "near": (ONE, [(0, 9, 10)], 1, [(0, 1, 10, 1)] * 4),
    "far": (ONE, [(0, 9, 30)], 1, [(1, 0, 30, 1)] * 4),
    "empty": (ONE, [], 1, [(1, 0, 180, 0)] * 3 + [(1, 0, None, 0)]),
    "no common frame": (
        [(0, 4, 0), (0, 4, 90)], [(5, 9, 0)], 1,
        [(1, 0, 180, 0), (0.5, 0, 180, 0), (0.5, 0, 180, 0), (1, 0, None, 0)],
    ),
    "one of two": (TWO, [(0, 9, 5)], 1, [(0, 1, 5, 1), HALF, HALF, HALF]),
    "near then far": (
        [(0, 19, 0)], [(0, 9, 10), (10, 19, 30)], 1,
        [(0.5, 0.5, 20, 1), (0.5, 2 / 3, 20, 1), (0.5, 0.5, 20, 1),
         (9 / 19, 10 / 19, 19.473684, 1)],
    ),
    "past the last reference": (
        [(0, 10, 0)], [(0, 9, 10), (20, 29, 10)], 1,
        [(1, 0.5, 10, 0.5)] * 2 + [(0, 1, 10, 1)] * 2,
    ),
    "rows swapped": (
        [(0, 4, 0), (0, 9, 90), (5, 9, 0)], [(0, 9, 5)], 1,
        [(0, 1, 5, 1), (0.5, 0.8, 5, 2 / 3), (0.5, 0.8, 5, 2 / 3), HALF],
    ),
    "identical": (ONE, ONE, 1, [(0, 1, 0, 1)] * 3 + [(0, 1, 0.00081, 1)]),
    "absent class": (
        ONE, [(0, 9, 10)], 2, [(0, 1, 10, 1)] * 2 + [(0, 0.5, 95, 0.5), (0, 0.5, 10, 0.5)],
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_official_cases(case):
    ref, pred, classes, years = CASES[case]
    for metric, expected in zip(list(seld.METRICS)[:4], years, strict=True):
        found = scores(still(*ref), still(*pred), metric, classes)
        assert [found[k] for k in ("er", "f", "le", "lr")] == pytest.approx(expected, abs=1e-6)
    assert found["rde"] == (None if found["le"] is None else 0)


@pytest.mark.parametrize(("classes", "expected"), [(1, 0.018519), (2, 0.509259)])
def test_2024_seld_score(classes, expected):
    found = scores(still(*ONE), still((0, 9, 10)), "dcase2024", classes)
    assert found["seld"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("metres", "f", "rde"), [(3, 1, 0.5), (4, 1, 1), (5, 0, 1.5)])
def test_2024_hit_needs_the_distance_too(metres, f, rde):
    found = scores(still(*ONE, distance=2), still(*ONE, distance=metres), "dcase2024")
    assert (found["f"], found["rde"]) == pytest.approx((f, rde))


def test_2025_folds_azimuths_and_counts_an_absent_class_in_f_alone():
    """Worked by hand. 170 degrees folds to 10, and the reference's last frame is not scored."""
    found = still((0, 4, 170), (5, 9, -50), distance=3)
    assert scores(still((0, 10, -10), distance=2), found, "dcase2025", 2) == pytest.approx(
        {"f": 0.25, "le": 30, "rde": 0.5}
    )


def test_real_outputs(shared_data):
    def read(path):
        rows = np.loadtxt(path, delimiter=",", ndmin=2)
        return Frames.of(np.c_[rows, np.ones(len(rows))])

    folder = shared_data / "seld-outputs"
    pairs = [(read(path), read(folder / "b" / path.name)) for path in folder.glob("a/*.csv")]
    for metric, expected in {
        "dcase2020": [0.51316794, 0.56950885, 2.82709604, 0.58237910, 0.34424652],
        "dcase2021": [0.55078261, 0.55124157, 2.78697039, 0.56517277, 0.36246286],
        "dcase2022": [0.54792611, 0.50774991, 3.07253641, 0.57859897, 0.36966172],
    }.items():
        assert list(report(pairs, metric, 14).overall.values()) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("metric", seld.METRICS)
def test_counts_add_across_files_in_any_order(metric):
    # Four seconds of sources: one found, one 30 degrees off, one missed and one false.
    pairs = [
        (still(*ONE), still((0, 9, 10))),
        (still(*ONE), still((0, 9, 30))),
        (still(), still()),
        (still((10, 19, 0)), still((0, 9, 0))),
    ]
    each, lost = (9, 1) if metric >= "dcase2024" else (1, 0)  # they drop a file's last frame
    expected = {"references": 3 * each, "predictions": 3 * each + lost, "hits": each}
    expected |= {"matched": 2 * each, "angle": 40 * each, "errors": 3 * each + lost}
    apart = [seld.count(some, metric=metric, classes=1) for some in [[], *([p] for p in pairs)]]
    together = seld.count(pairs[::-1], metric=metric, classes=1)
    for name, value in expected.items():
        assert together[name].item() == pytest.approx(value)
        assert sum(counts[name] for counts in apart).item() == pytest.approx(value)


def test_cartesian_prediction_of_any_length_scores_as_polar():
    pred = Frames.of([(0, 0, 0, *geometry.to_polar([0, 0.6, 0]), 1)])
    assert scores(still((0, 0, 90)), pred, "dcase2021")["le"] == pytest.approx(0, abs=1e-6)


def test_classes_are_reported_apart():
    ref = Frames.of([(1, 0, 0, 0, 0, 1), (1, 1, 0, 0, 0, 1)])
    by_class = report([(ref, still((1, 1, 10)))], "dcase2022", 2).by_class
    assert by_class["0"] == pytest.approx(
        {"precision": 1, "recall": 1, "f": 1, "le": 10, "lr": 1, "seld": (0.5 + 1 / 18) / 4}
    )
    assert by_class["1"] == pytest.approx(
        {"precision": None, "recall": 0, "f": 0, "le": 180, "lr": 0, "seld": 3.5 / 4}
    )


@pytest.mark.parametrize("metric", ["dcase2020", "dcase2021"])
def test_late_frames_are_scored_and_take_no_memory(metric):
    ref = still((0, 0, 0), (limits.MAX_FRAME, limits.MAX_FRAME, 0))
    tracemalloc.start()
    found = scores(ref, still((0, 0, 0)), metric)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["er"] == pytest.approx(0.5)
    assert peak < 200_000


def test_jackknife_of_a_mean_is_students_interval():
    pairs = [(still(*ONE), still((0, 9, azimuth))) for azimuth in (4, 8, 12)]
    reach = 4.302653 * 4 / 3**0.5
    bounds = seld.intervals(pairs, metric="dcase2021", classes=1)
    assert bounds["le"] == pytest.approx((8 - reach, 8 + reach))
    assert bounds["f"] == pytest.approx((1, 1))


def test_jackknife_corrects_bias():
    # F is 2/3, and 0 or 1 with a file left out: a bias of -1/6 and an error of 1/2.
    pairs = [(still(*ONE), still(*ONE)), (still(*ONE), still())]
    reach = 12.706205 / 2
    bounds = seld.intervals(pairs, metric="dcase2021", classes=1)
    assert bounds["f"] == pytest.approx((5 / 6 - reach, 5 / 6 + reach))
    assert seld.intervals(pairs, metric="dcase2024", classes=1)["le"] is None


def test_mistakes_are_named():
    good = still(*ONE)
    with pytest.raises(UserError, match="prediction has class 3"):
        scores(good, Frames.of([(0, 3, 0, 0, 0, 1)]), "dcase2021", 3)
    with pytest.raises(UserError, match="distance, which a prediction lacks"):
        scores(good, still(*ONE, distance=np.nan), "dcase2024")
    with pytest.raises(UserError, match="dcase2019"):
        scores(good, good, "dcase2019")
    with pytest.raises(UserError, match="two files"):
        seld.intervals([(good, good)], metric="dcase2021", classes=1)
