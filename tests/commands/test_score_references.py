"""`score` reads a reference as `train` reads a dataset, and says what is wrong with one."""

import numpy as np
import pytest
import soundfile

from seldjax.commands.score import score
from seldjax.errors import UserError
from seldjax.formats.outputs import Origin, OutputFolder

EVENTS = "filename\tonset\toffset\tevent_label"
LOCATED = "file,onset,offset,label,azimuth,elevation"


@pytest.fixture
def save(tmp_path):
    def save(name, *lines):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".wav"):
            soundfile.write(path, np.zeros(800), 8000)
        else:
            path.write_text("\n".join(lines))
        return path

    return save


def test_a_datasets_classes_file_numbers_the_predictions(save):
    ref = save("set/events.csv", LOCATED, "a.wav,0,0.1,owl,90,0", "a.wav,1,1.1,bat,0,0")
    save("set/a.wav"), save("set/classes.txt", "owl", "bat")
    pred = save("out/a.csv", "0,0,0,90,0", "10,1,0,0,0").parent
    assert score(ref, pred).overall["f"] == score(ref.parent, pred).overall["f"] == pytest.approx(1)


def test_a_datasets_label_outside_the_given_classes_is_named(save):
    ref = save("set/events.tsv", EVENTS, "a.wav\t0\t1\towl")
    with pytest.raises(UserError, match="'owl', which is not one of the classes"):
        score(save("set/a.wav").parent, ref, classes=save("mine.txt", "bat"))


def test_only_the_split_folders_that_have_predictions_count(save, tmp_path):
    for name in ("train/a", "test/b"):
        save(f"set/{name}.wav"), save(f"set/{name}.txt", "0\t1\towl")
    pred = save("pred.tsv", EVENTS, "b.wav\t0\t1\towl")
    assert score(tmp_path / "set", pred).overall["event_f1"] == 1


def test_a_clip_that_predict_never_saw_is_named_and_scores_may_be_gone(save):
    ref = save("ref.tsv", EVENTS, "a.wav\t0\t1\towl", "b.wav\t0\t1\towl")
    pred = save("out/events.tsv", EVENTS, "a.wav\t0\t1\towl").parent
    folder = OutputFolder(pred)
    with folder.claimed([]), folder.finishing("a.wav", Origin("", "", "", ""), [], [], 10):
        (pred / "scores").mkdir()
    assert "all missed (1): b.wav" in " ".join(score(ref, pred).notes)


def test_a_broken_track_in_a_folder_stops(save):
    save("ref/a.txt", "0\t1\towl")
    ref = save("ref/b.txt", "0:01\t0:02\towl").parent
    with pytest.raises(UserError, match=r"b\.txt has no rows of numbers"):
        score(ref, save("pred.tsv", EVENTS, "a.wav\t0\t1\towl", "b.wav\t1\t2\towl"))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["0,0,0,90,0", "1,0,0,90,0,7"], "line 2: 6 cells"),
        ([LOCATED, "a.wav,0,soon,owl,90,0"], "line 2: offset is 'soon'"),
        (["0,1,2,3,4", "1,0,0,90,0"], "line 1: this looks like pandas"),
    ],
)
def test_a_broken_seld_reference_gives_its_own_error(lines, message, save):
    with pytest.raises(UserError, match=message):
        score(save("ref/a.csv", *lines), save("out/a.csv", "0,0,0,90,0"), metric="dcase2021")


def test_milliseconds_are_refused_where_durations_show_them(save):
    ref = save("ref.tsv", EVENTS, "a.wav\t500\t900\towl")
    with pytest.raises(UserError, match="not milliseconds"):
        score(ref, ref, durations=save("lengths.tsv", "filename\tduration", "a.wav\t10"))


def test_an_azimuth_is_not_taken_for_a_track(save):
    with pytest.raises(UserError, match="'90', which could be an azimuth"):
        score(save("ref/a.csv", "0,0,0,90,0"), save("out/a.csv", "0,0,90,0,2"))


def test_distances_in_the_other_unit(save):
    metres = save("m.csv", *(f"{frame},0,0,90,0,3" for frame in range(20)))
    centimetres = save("cm.csv", *(f"{frame},0,0,90,0,300" for frame in range(20)))
    assert score(metres, metres).overall["rde"] == 0
    assert "seem to be centimetres" in " ".join(score(centimetres, centimetres).notes)
