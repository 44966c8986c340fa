"""Label files as Raven, BirdNET and Audacity save them, through the dataset and through `score`."""

import numpy as np
import pytest
import soundfile

import seldjax
from seldjax.datasets import checks, find_sed
from seldjax.errors import UserError
from seldjax.events import Event, FrameScores
from seldjax.formats.audio import Channels
from seldjax.formats.frame_scores import read_scores, write_scores
from seldjax.formats.label_files import LabelOptions, read_label_file

RAVEN = "Selection|View|Begin Time (s)|End Time (s)|Begin File|File Offset (s)|Annotation"
RAVEN_MANY = [
    f"{i + 1}|{view}|{10 * i + 1}|{10 * i + 1.5}|{name}.wav|1.0|wren"
    for i, name in enumerate("abc")
    for view in ("Waveform 1", "Spectrogram 1")
]
BIRDNET = (
    "Selection|Begin Time (s)|End Time (s)|Common Name|Species Code|Confidence|Begin Path",
    "1|3.0|6.0|Eurasian Wren|winwre4|0.91|/rec/a.wav",
)
EVENTS = "filename|onset|offset|event_label"


@pytest.fixture
def save(tmp_path):
    def save(name, *lines):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".wav"):
            soundfile.write(tmp_path / name, np.zeros(80_000), 8000)
        else:
            (tmp_path / name).write_text("\n".join(lines).replace("|", "\t"))
        return tmp_path / name

    return save


@pytest.fixture
def dataset(save, tmp_path):
    """Recording a's events, once it is in a dataset with the other splits."""
    for name in ("audio/a", "val/v", "test/t"):
        save(f"{name}.wav")
    save("val/v.txt"), save("test/t.txt")

    def read(**options):
        found = find_sed(tmp_path, **options)
        (spans,) = [r.spans for r in found.splits["train"].recordings]
        rows = zip(spans.onset, spans.offset, spans.label, strict=True)
        return [(onset, offset, found.classes[label]) for onset, offset, label in rows], found

    return read


def test_raven_counts_from_its_file_offset(save):
    path = save("a.txt", RAVEN, "1|Spectrogram 1|5.0|5.5|a.wav|1.0|wren")
    assert read_label_file(path)["a.wav"].events == [Event(1, 1.5, "wren")]


def test_one_raven_table_of_three_recordings_is_a_reference(save):
    pred = save("pred.tsv", EVENTS, *(f"{name}.wav|1.0|1.5|wren" for name in "abc"))
    assert set(seldjax.score(save("ref.txt", RAVEN, *RAVEN_MANY), pred).overall.values()) == {1}


def test_a_folder_of_tracks_is_a_reference(save, tmp_path):
    save("ref/a.audacity.txt", "1|2|wren", "0|5|annotated")
    save("ref/b.txt", "1|2|wren")
    pred = save("pred.tsv", EVENTS, "a.wav|1|2|wren", "a.wav|7|8|wren")
    wren = seldjax.score(tmp_path / "ref", pred).by_class["wren"]
    assert (wren["event_precision"], wren["event_recall"]) == (1, 0.5)


def test_frame_scores_outside_annotated_spans_do_not_count(save, tmp_path):
    values = np.zeros((10, 1))
    values[[3, 8]] = [[0.8], [0.9]]
    write_scores(tmp_path / "scores/a.tsv", FrameScores(np.arange(11.0), values), ["wren"])
    ref = save("ref.tsv", EVENTS, "a.wav|2|6|annotated", "a.wav|3|4|wren")
    assert set(seldjax.score(ref, tmp_path / "scores").overall.values()) == {1}


def test_clip_labels_are_scored_by_clip(save):
    ref = save("ref.tsv", "file|label", "a.wav|owl", "b.wav|owl", "c.wav|bat")
    report = seldjax.score(ref, save("pred.tsv", EVENTS, "a.wav|0|1|owl", "c.wav|0|1|bat"))
    assert report.overall == {"clip_f1": pytest.approx((2 / 3 + 1) / 2)}


def test_a_users_table_with_directions_is_a_seld_reference(save, tmp_path):
    ref = save("ref.tsv", f"{EVENTS}|azimuth|elevation", "a.wav|0|1|owl|90|0")
    save("out/a.csv", *(f"{frame},0,0,80,0" for frame in range(10)))
    scores = seldjax.score(ref, tmp_path / "out").overall
    assert (scores["f"], scores["le"]) == pytest.approx((1, 10))


@pytest.mark.parametrize("name", ["a.audacity.txt", "A_labels.TXT", "a.wav.my copy.txt", "a.lab"])
def test_a_track_is_found_by_stem_and_content(name, save, dataset):
    save(f"labels/{name}", "0.5|1|A")
    save("labels/a.notes.txt", "Windy, 12 degrees.")
    save("labels/z.txt", "0.5|1|A")
    events, found = dataset()
    assert events == [(0.5, 1, "A")]
    assert all(name in " ".join(found.notes) for name in ("a.notes.txt", "z.txt"))


def test_birdnet_and_the_choice_of_its_label_column(save, dataset):
    save("audio/a.BirdNET.selection.table.txt", *BIRDNET)
    assert dataset()[0] == [(3, 6, "Eurasian Wren")]
    assert dataset(label_column="species code")[0] == [(3, 6, "winwre4")]
    with pytest.raises(UserError, match="no column 'Genus'"):
        dataset(label_column="Genus")


@pytest.mark.parametrize("first", ["0:00.2|0.8|dog", "0.2 s|0.8 s|dog", "O.2|0.8|dog"])
def test_a_damaged_first_row_is_no_title(first, save, dataset):
    save("audio/a.txt", first, "1.5|2.0|cat")
    with pytest.raises(UserError, match=r"a\.txt, line 1"):
        dataset()
    save("audio/a.txt", "Labels of 3 May", "1.5|2.0|cat")
    assert dataset()[0] == [(1.5, 2, "cat")]


def test_low_confidences_need_a_decision(save):
    path = save("a.tsv", f"{EVENTS}|confidence", "a.wav|0|1|door|0.02", "a.wav|5|6|door|0.8")
    with pytest.raises(UserError, match=r"line 2: .*--min-confidence"):
        seldjax.score(path, path)
    kept = read_label_file(path, LabelOptions(min_confidence=0.5))
    assert kept["a.wav"].events == [Event(5, 6, "door")]


def test_times_in_milliseconds_are_refused(save, dataset):
    save("audio/a.txt", "500|1000|owl", "2500|4000|owl")
    with pytest.raises(UserError, match="not milliseconds"):
        checks.check(dataset()[1], Channels())


@pytest.mark.parametrize("name", ["onset", "Offset", "index", "onset (s)"])
def test_any_class_name_comes_back_from_frame_scores(name, tmp_path):
    write_scores(tmp_path / "a.tsv", FrameScores(np.arange(3.0), np.eye(2) / 2), [name, "b"])
    scores, classes = read_scores(tmp_path / "a.tsv")
    assert (classes, scores.values.tolist()) == ((name, "b"), [[0.5, 0], [0, 0.5]])


def test_psds2_is_left_out_on_long_recordings(save, tmp_path):
    ref = save("ref.tsv", EVENTS, *(f"a.wav|{t}|{t + 20}|owl" for t in range(0, 3600, 100)))
    constant = FrameScores(np.arange(3601.0), np.full((3600, 1), 0.6))
    write_scores(tmp_path / "scores/a.tsv", constant, ["owl"])
    report = seldjax.score(ref, tmp_path / "scores")
    assert (report.overall["psds1"], "psds2" in report.overall) == (0, False)
