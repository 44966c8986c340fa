import shutil

import numpy as np
import pytest

from seldjax.datasets import find_sed, find_seld
from seldjax.errors import UserError

HEADER = "file,onset,offset,label,azimuth,elevation\n"


@pytest.fixture
def make(write, tmp_path):
    def make(files=range(30), extra_rows="", root="set"):
        rows = "".join(f"{i}.wav,0.1,0.3,Grüne Meise,30,10\n" for i in files)
        write(f"{root}/events.csv", HEADER + rows + extra_rows)
        for i in files:
            write(f"{root}/audio/{i}.wav", channels=4)
        return tmp_path / root

    return make


def by_name(dataset):
    return {r.name: r for split in dataset.splits.values() for r in split.recordings}


def split_by_name(dataset):
    return {r.name: name for name, split in dataset.splits.items() for r in split.recordings}


def test_events_become_frames_and_a_bare_name_is_silence(make, write):
    write("set/audio/quiet.FLAC", channels=4)
    root = make(extra_rows="quiet.FLAC,,,,,\n")
    dataset = find_seld(root)
    assert (dataset.classes, dataset.layouts) == (("Grüne Meise",), ("foa",))
    frames = by_name(dataset)["audio/0.wav"].frames
    assert (frames.frame.tolist(), frames.azimuth.tolist()) == ([1, 2], [30, 30])
    assert len(by_name(dataset)["audio/quiet.FLAC"].frames) == 0
    assert len(by_name(find_sed(root))["audio/quiet.FLAC"].spans) == 0
    assert find_seld(root, format="mic").layouts == ("mic",)


@pytest.mark.parametrize("seed", range(3))
def test_moving_the_root_or_adding_files_moves_no_recording(make, tmp_path, seed):
    files = np.random.default_rng(seed).permutation(120)
    settings = {"held_out": 0.25, "split_seed": seed}
    few = split_by_name(find_sed(make(files[:40]), **settings))
    shutil.move(tmp_path / "set", tmp_path / "test")
    assert list(split_by_name(find_sed(tmp_path / "test", **settings)).items()) == [*few.items()]
    root = make(files)
    many = split_by_name(find_sed(root, **settings))
    assert few.items() <= many.items()
    assert all(15 <= list(many.values()).count(split) <= 45 for split in ("val", "test"))
    assert split_by_name(find_sed(root, held_out=0.25, split_seed=seed + 1)) != many
    alone = split_by_name(find_sed(root, splits=["test"], **settings))
    assert alone.keys() == {name for name, split in many.items() if split == "test"}


def test_an_empty_split_names_the_remedy(make):
    with pytest.raises(UserError, match=r"data.split_seed or data.held_out.*split column"):
        find_sed(make(range(2)))


def test_a_split_column_is_obeyed_and_only_what_it_lacks_is_made(make, write):
    root = make()
    rows = "".join(f"{i}.wav,0,1,a,{'test' if i < 2 else 'train'}\n" for i in range(30))
    write("set/events.csv", "file,onset,offset,label,split\n" + rows)
    splits = split_by_name(find_sed(root, held_out=0.3))
    assert [name for name in splits if splits[name] == "test"] == ["audio/0.wav", "audio/1.wav"]
    assert "val" in splits.values()


@pytest.mark.parametrize("place", ["{}/events.csv", "{}.csv"])
def test_folders_and_tables_named_after_splits(write, tmp_path, place):
    for split in ("train", "validation", "Test"):
        folder = split if "/" in place else "audio"
        write(f"{folder}/{split}.wav")
        write(place.format(split), f"{HEADER}{split}.wav,0,1,a,0,0\n")
    found = {name.split("/")[1]: s for name, s in split_by_name(find_sed(tmp_path)).items()}
    assert found == {"train.wav": "train", "validation.wav": "val", "Test.wav": "test"}


def test_audio_with_no_labels_is_never_silence(make, write):
    root = make()
    write("set/audio/stray.wav", channels=4)
    with pytest.raises(UserError, match=r"stray.wav has no labels"):
        find_seld(root, val_folds=(), test_folds=())
    write("set/unlabeled/a.wav")
    write("set/unlabeled_16k/a.wav")
    dataset = find_sed(root)
    assert [name for name, r in by_name(dataset).items() if not r.labelled] == ["unlabeled/a.wav"]
    assert split_by_name(dataset)["unlabeled/a.wav"] == "train"
    assert len(by_name(dataset)) == 31
    assert any("audio/stray.wav" in note for note in dataset.notes)


def test_seld_fold_settings(make):
    root = make()
    assert set(split_by_name(find_seld(root, val_folds=(), test_folds=())).values()) == {"train"}
    assert set(split_by_name(find_seld(root, test_folds=())).values()) == {"train", "val"}
    with pytest.raises(UserError, match="has no folds"):
        find_seld(root, test_folds=(1,))


@pytest.mark.parametrize(
    "spelling",
    [
        "audio/site/Café 1.wav",
        "site\\Café 1.WAV",
        "Cafe\N{COMBINING ACUTE ACCENT} 1",
        "./audio/site/Café 1.flac",
        "set/audio/site/Café 1.wav",
        "D:\\field\\audio\\site\\Café 1.wav",
    ],
)
def test_names_as_people_write_them(make, write, spelling):
    write("set/audio/site/Café 1.wav")
    dataset = find_sed(make(extra_rows=f"{spelling},0.2,0.4,owl,0,0\n"))
    assert by_name(dataset)["audio/site/Café 1.wav"].spans.onset.tolist() == [0.2]


def test_labels_never_go_to_a_namesake(make, write):
    write("set/audio/north/x.wav")
    dataset = find_sed(make(extra_rows="south/x.wav,0,1,owl,0,0\n"))
    assert [name for s in dataset.splits.values() for name in s.missing] == ["south/x.wav"]
    write("set/audio/east/x.wav")
    with pytest.raises(UserError, match="could be any of audio/east"):
        find_sed(make(extra_rows="x.wav,0,1,owl,0,0\n"))


def test_other_text_files_are_named_and_a_second_source_is_refused(make, write):
    root = make()
    (root / "events.csv").rename(root / "my marks.csv")
    write("set/README.txt", "Recorded in May.")
    write("set/sites.csv", "site,latitude\na,1\n")
    write("set/phone.m4a", "")
    dataset = find_sed(root)
    assert dataset.classes == ("Grüne Meise",)
    assert all(name in " ".join(dataset.notes) for name in ("README", "sites.csv", "phone.m4a"))
    write("set/copy.csv", (root / "my marks.csv").read_text())
    with pytest.raises(UserError, match="labelled twice"):
        find_sed(root)


def test_audacity_and_raven_tracks(write, tmp_path):
    for name in ("train/a", "val/b", "test/c"):
        write(f"audio/{name}.wav")
    write("audio/train/a.txt", "0.1\t0.2\towl\n")
    write("labels/b.wav.txt", "")
    raven = "Selection\tBegin Time (s)\tEnd Time (s)\tAnnotation\n1\t0.3\t0.4\tbat\n"
    write("labels/c.Table.1.selections.txt", raven)
    dataset = find_sed(tmp_path)
    assert dataset.classes == ("bat", "owl")
    assert [r.spans.label.tolist() for r in by_name(dataset).values()] == [[1], [], [0]]
    write("out/events.tsv", "filename\tonset\toffset\tevent_label\na.wav\t0\t1\twrong\n")
    with pytest.raises(UserError, match="labelled twice"):
        find_sed(tmp_path)


def test_no_labels_or_the_wrong_columns(write, tmp_path):
    write("a.wav", channels=4)
    with pytest.raises(UserError, match=r"no labels. Add events.csv"):
        find_sed(tmp_path)
    write("marks.csv", "file,onset,offset,label\na.wav,0,1,owl\n")
    with pytest.raises(UserError, match=r"marks.csv .*not found: azimuth, elevation"):
        find_seld(tmp_path)
    write("marks.csv", "file,onset,offset,label,azimuth\na.wav,0,1,owl,30\n")
    with pytest.raises(UserError, match=r"not found: elevation\). If all sources are level"):
        find_seld(tmp_path)
