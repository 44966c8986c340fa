"""Thresholds, `tune`, the report, and the files for other tools."""

import csv
import html
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import seldjax
from seldjax.decoding import thresholds
from seldjax.events import Spans
from seldjax.formats.label_files import read_label_file
from seldjax.metrics import mistakes
from seldjax.runs.run import Run

CLASSES = ("dog", "cat, small")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (0.2, [0.2, 0.2]),
        ("0.2", [0.2, 0.2]),
        ({"dog": 0.3}, [0.3, 0.6]),
        ("0.1, cat, small=0.9", [0.1, 0.9]),
        ("dgo=0.3", "Did you mean 'dog'"),
        ("0,5", "from 0 to 1"),
        ({"dog": 30}, "from 0 to 1"),
    ],
)
def test_thresholds_as_people_state_them(given, expected):
    if isinstance(expected, str):
        with pytest.raises(seldjax.UserError, match=expected):
            thresholds.stated(given, CLASSES, [0.5, 0.6])
    else:
        assert thresholds.stated(given, CLASSES, [0.5, 0.6]) == expected


def test_the_threshold_for_a_precision_keeps_the_most_recall():
    """At threshold t, 100 (1 - t) hits and 200 (1 - t)^2 false alarms: precision 1 / (3 - 2t)."""
    hits = 100 * (1 - thresholds.SWEEP)
    tallies = np.transpose([hits, 0 * hits + 100, hits + hits**2 / 50])[..., None]
    assert thresholds.meeting(tallies, "precision", 0.62) == (0.7, True)
    assert thresholds.meeting(tallies, "recall", 0.58) == (0.4, True)
    assert thresholds.meeting(tallies, "recall", 0.99) == (0.03, False)


def test_misses_false_alarms_and_confusions_worked_by_hand():
    truth = Spans.of([(0, 0, 0, 4), (0, 1, 5, 7), (1, 0, 0, 2)])
    found = Spans.of([(0, 0, 0, 1), (0, 0, 2, 3.5), (0, 2, 5.5, 9), (0, 0, 8, 9)])
    missed, false = mistakes.unmatched(truth, found), mistakes.unmatched(found, truth)
    assert (missed.tolist(), false.tolist()) == ([False, True, True], [False, False, True, True])
    assert np.argwhere(mistakes.confusions(truth[missed], found[false], 3)).tolist() == [[1, 2]]


def test_a_new_threshold_needs_no_network_and_raven_reads_back(
    runs, datasets, tmp_path, command, monkeypatch
):
    run, audio, out = runs["sed"], datasets["sed"] / "audio/validation", tmp_path / "out"
    flags = [
        "predict",
        "--workdir",
        run.workdir,
        "--input",
        audio,
        "--table",
        "--raven",
        "--output",
    ]
    command(*flags, tmp_path / "fresh", "--threshold=0.15")
    command(*flags, out, "--scores")
    before = (out / "events.tsv").read_text()
    with monkeypatch.context() as patch:
        patch.setattr(Run, "extract", None)
        command(*flags, out, "--threshold=0.15")
    assert (out / "events.tsv").read_text() != before
    for name in ("events.tsv", "events.csv", "counts.csv", "events.selections.txt"):
        assert (out / name).read_text() == (tmp_path / "fresh" / name).read_text()
    assert any(out.glob("scores/*.tsv"))

    rows = [row for row in csv.DictReader((out / "events.csv").open()) if row["label"]]
    assert all(0.15 <= float(row["confidence"]) <= 1 for row in rows)
    counts = list(csv.DictReader((out / "counts.csv").open()))
    assert sum(int(row[name]) for row in counts for name in run.classes) == len(rows)
    read = read_label_file(out / "events.selections.txt")
    assert [(name, *e[:3]) for name in sorted(read) for e in read[name].events] == [
        (row["file"], float(row["onset"]), float(row["offset"]), row["label"]) for row in rows
    ]
    reference = next(datasets["sed"].glob("metadata/validation/validation.tsv"))
    scored = command("score", "--ref", reference, "--pred", out / "events.selections.txt", "--json")
    expected = run.evaluate(threshold=0.15)["segment_f1"]
    assert json.loads(scored)["segment_f1"] == pytest.approx(expected)


@pytest.mark.parametrize("task", ["seld", "sed"])
def test_tune_reads_only_the_validation_split(task, runs, datasets, tmp_path, command):
    folder = shutil.copytree(runs[task].workdir, tmp_path / "run")
    data = shutil.copytree(datasets[task], tmp_path / "data")
    for path in [*data.glob("*/dev-test/*"), *data.glob("audio/validation/*")]:
        path.write_bytes(b"unreadable")
    found = {}
    for goal in ("--recall=0.99", "--precision=0.99"):
        command("tune", "--workdir", folder, "--data", data, goal)
        found[goal] = np.mean([*seldjax.load(folder).thresholds.values()])
    gap = found["--precision=0.99"] - found["--recall=0.99"]
    assert gap > 0 if task == "seld" else gap >= 0  # one threshold may give SED both goals
    assert "that training ended with" in repr(seldjax.load(folder))
    assert seldjax.tune(folder, data=data) == seldjax.load(folder).evaluate(split="val")
    assert (runs[task].workdir / "decoder.json").read_text() in {
        path.read_text() for path in folder.glob("decoder-*.json")
    }


@pytest.mark.parametrize("task", ["seld", "sed"])
def test_the_report_stands_alone_and_replaces_only_itself(task, runs, tmp_path, command):
    page = tmp_path / "report.html"
    flags = ["evaluate", "--workdir", runs[task].workdir, "--threshold=0.1", "--report", page]
    command(*flags)
    text = page.read_text()
    assert ("Sources at once" in text) == (task == "seld")
    assert text.count("<figure") == text.count("data:audio/mpeg") > 0
    assert not re.search(r'(src|href)="(?!data:)', text)
    command(*flags)
    page.write_text(text.replace("Scores", "My scores"))
    assert "has been edited" in command(*flags, code=2)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_plays_and_filters_in_a_browser(runs, datasets, tmp_path):
    name, old = "<img src=x onerror=document.write(1)>", runs["seld"].classes[0]
    folder = shutil.copytree(runs["seld"].workdir, tmp_path / "run")
    data = shutil.copytree(datasets["seld"], tmp_path / "data")
    for path in (folder / "data.json", data / "classes.txt"):
        path.write_text(path.read_text().replace(old, name))
    page = seldjax.load(folder).report(data, "train", threshold=0.05)
    assert html.escape(page.text) in page._repr_html_()
    probe = """<script>
      const select = document.querySelector("select"), audio = document.querySelector("audio");
      const shown = () => [...document.querySelectorAll("figure")].filter(f => f.offsetHeight);
      const all = shown().length;
      select.value = "0"; select.dispatchEvent(new Event("change"));
      document.title = JSON.stringify([all, shown().map(f => f.querySelector("b").textContent),
        audio.canPlayType("audio/mpeg")]);
    </script>"""
    (tmp_path / "page.html").write_text(page.text + probe)
    flags = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    dom = subprocess.check_output(
        ["chromium", *flags, tmp_path / "page.html"], text=True, timeout=120
    )
    total, names, plays = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert set(names) == {name}
    assert len(names) < total
    assert plays


def test_a_submission_has_no_track_and_scores_alike(runs, datasets, tmp_path):
    run, root, scores = runs["seld"], datasets["seld"], []
    for submission in (False, True):
        out = tmp_path / str(submission)
        seldjax.predict_files(
            run, root / "foa_dev/dev-train", out, submission=submission, table=True
        )
        rows = [row for path in out.glob("fold*.csv") for row in path.read_text().split()]
        assert {row.count(",") + 1 for row in rows} == {4 if submission else 5}
        scores.append(seldjax.score(root / "metadata_dev", out))
    assert scores[0] == scores[1]
