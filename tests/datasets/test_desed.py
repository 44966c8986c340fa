import shutil

import pytest

from seldjax.datasets import find_sed
from seldjax.errors import UserError

STRONG = "filename\tonset\toffset\tevent_label\n"
LAYOUT_2020 = {
    "train/weak": "train/weak",
    "train/unlabel_in_domain": "train/unlabel_in_domain",
    "train/synthetic20/soundscapes": "train/synthetic20/soundscapes",
    "validation/validation": "validation",
}


@pytest.fixture
def add(write):
    """Writes a set whose table lists 00.wav, 01.wav, ..."""

    def add(table, folder, clips=20, base="set"):
        header, row = STRONG, "\t0.1\t0.3\tDog"
        if "weak" in table:
            header, row = "filename\tevent_labels\n", "\tDog,Cat"
        elif "unlabel" in table:
            header, row = "filename\n", ""
        files = [f"{i:02d}.wav" for i in range(clips)]
        write(f"{base}/metadata/{table}.tsv", header + "".join(f"{f}{row}\n" for f in files))
        for file in files:
            write(f"{base}/audio/{folder}/{file}")

    return add


@pytest.fixture
def root(add, tmp_path):
    for table, folder in LAYOUT_2020.items():
        add(table, folder)
    return tmp_path / "set"


def sources(dataset):
    return [sorted({r.source for r in split.recordings}) for split in dataset.splits.values()]


def test_2020_layout(root, names):
    dataset = find_sed(root, held_out=0.3)
    assert sources(dataset) == [
        ["synthetic20", "unlabel_in_domain", "weak"],
        ["synthetic20", "weak"],
        ["validation"],
    ]
    every = [name for split in dataset.splits for name in names(dataset, split)]
    assert len(every) == len(set(every)) == 80
    assert dataset.classes == ("Cat", "Dog")
    clips = {r.source: r for r in dataset.splits["train"].recordings}
    assert clips["weak"].tags == (1, 0)
    assert (clips["synthetic20"].spans.label, clips["synthetic20"].spans.offset) == ([1], [0.3])
    assert not clips["unlabel_in_domain"].labelled
    assert "Synthetic training clips: synthetic20 (20)." in dataset.notes


def test_2023_layout(add, write, tmp_path):
    add("train/weak", "train/weak")
    add("train/audioset_strong", "train/strong_label_real")
    add("validation/validation", "validation/validation")
    for path in ("train/synthetic21_train", "validation/synthetic21_validation"):
        add(f"{path}/soundscapes", f"{path}/soundscapes", base="set/dcase_synth")
    write("set/audio/train/unlabel_in_domain/a.wav")
    for skipped in (
        "audio/train/unlabel_in_domain_16k/a.wav",
        "audio/train/weak_16k/00.wav",
        "audio/validation/validation_16k/00.wav",
        "audio/train/soundbank/foreground/Dog/a.wav",
        "dcase_synth/audio/train/synthetic21_train/soundscapes/00_events/background0.wav",
        "audio/eval/public/a.wav",
    ):
        write(f"set/{skipped}")
    dataset = find_sed(tmp_path, held_out=0.3)
    assert sources(dataset) == [
        ["audioset_strong", "synthetic21_train", "unlabel_in_domain", "weak"],
        ["synthetic21_validation", "weak"],
        ["validation"],
    ]
    assert sum(len(split.recordings) for split in dataset.splits.values()) == 101


def test_a_resampled_folder_stands_in_for_an_absent_original(root, names):
    before = find_sed(root)
    (root / "audio/train/weak").rename(root / "audio/train/weak_16k")
    assert names(find_sed(root), "train") == names(before, "train")


@pytest.mark.parametrize("folder", LAYOUT_2020.values())
def test_any_set_may_be_absent(root, folder, names):
    shutil.rmtree(root / "audio" / folder)
    dataset = find_sed(root, held_out=0.3)
    assert sum(len(names(dataset, split)) for split in dataset.splits) == 60
    assert all(r.spans is not None for r in dataset.splits["test"].recordings)
    assert all(r.labelled for r in dataset.splits["val"].recordings)
    assert any("there is no audio" in note for note in dataset.notes)


def test_the_public_evaluation_set_is_tested_on_only_without_the_validation_set(root, add, names):
    add("eval/public", "eval/public", clips=2)
    dataset = find_sed(root)
    assert sources(dataset)[2] == ["validation"]
    assert any("left out: audio/eval/public" in note for note in dataset.notes)
    shutil.rmtree(root / "audio/validation")
    assert names(find_sed(root), "test") == ["eval/public/00.wav", "eval/public/01.wav"]


def test_a_saved_run_keeps_its_test_clips_beside_the_public_set(root, add, names):
    shutil.rmtree(root / "audio/validation")
    before = find_sed(root)
    recorded = {split: names(before, split) for split in before.splits}
    add("eval/public", "eval/public", clips=2)
    assert names(find_sed(root, recorded=recorded), "test") == recorded["test"] != []


def test_nothing_to_test_on(add, tmp_path):
    add("train/weak", "train/weak")
    with pytest.raises(UserError, match="no strongly labelled clips"):
        find_sed(tmp_path)


def test_missing_silent_and_unlisted_clips(root, write):
    rows = "00.wav\t0\t0.2\tDog\n01.wav\t\t\t\nY-gone_0.000_10.000.wav\t0\t1\tCat\n"
    write("set/metadata/validation/validation.tsv", STRONG + rows)
    write("set/audio/train/weak/stray.wav")
    dataset = find_sed(root)
    test = dataset.splits["test"]
    assert [len(r.spans) for r in test.recordings] == [1, 0]
    assert test.missing == ("validation/Y-gone_0.000_10.000.wav",)
    [stray] = [r for r in dataset.splits["train"].recordings if "stray" in r.name]
    assert not stray.labelled


def test_overlaps_are_merged_except_in_the_test_reference(root, write):
    rows = STRONG + "00.wav\t3.797\t4.103\tDishes\n00.wav\t3.797\t4.492\tDishes\n"
    write("set/metadata/validation/validation.tsv", rows)
    write("set/metadata/train/synthetic20/soundscapes.tsv", rows)
    dataset = find_sed(root)
    offsets = [
        r.spans.offset.tolist() for s in dataset.splits.values() for r in s.recordings if r.spans
    ]
    assert offsets == [[4.492], [4.103, 4.492]]
    assert sum("1 same-class overlap" in note for note in dataset.notes) == 2


def test_evaluating_reads_the_test_split_alone(root, write):
    write("set/metadata/train/weak.tsv", "nonsense")
    dataset = find_sed(root, splits=["test"], classes=["Dog", "Cat"])
    assert dataset.splits["test"].recordings[0].spans.label.tolist() == [0]
    with pytest.raises(UserError, match=r"validation.tsv has the class 'Dog'"):
        find_sed(root, splits=["test"], classes=["Cat"])
    with pytest.raises(UserError, match=r"weak.tsv"):
        find_sed(root)


def test_a_label_outside_the_classes_file_is_named_with_its_line(root, write):
    write("set/classes.txt", "Dog\n")
    with pytest.raises(UserError, match=r"weak.tsv, line 2: .*'Cat'"):
        find_sed(root)


def test_an_extra_root_changes_training_alone(root, add, names, tmp_path):
    add("train/synthetic20/soundscapes", "train/synthetic20/soundscapes", base="more")
    add("validation/validation", "validation", base="more")
    alone, more = find_sed(root), find_sed(root, extra_roots=[tmp_path / "more"])
    assert len(set(names(more, "train"))) == len(names(alone, "train")) + 20
    assert all(names(more, split) == names(alone, split) for split in ("val", "test"))
    assert more.splits["train"].recordings[-1].spans.label.tolist() == [1]


def test_the_real_tables(shared_data, write, tmp_path):
    shutil.copytree(shared_data / "desed/metadata", tmp_path / "metadata")
    rows = (tmp_path / "metadata/train/synthetic20.tsv").read_text().splitlines()[1:]
    synthetic = sorted({row.partition(".wav")[0] for row in rows})[:40]
    for clip in (
        "train/weak/YKK227gPpRn4_30.000_40.000",
        "train/unlabel_in_domain/Y--CE2f-ttEQ_30.000_40.000",
        "validation/Y00pbt6aJV8Y_350.000_360.000",
        *(f"train/synthetic20/soundscapes/{stem}" for stem in synthetic),
    ):
        write(f"audio/{clip}.wav")
    dataset = find_sed(tmp_path)
    sizes = [len(split.recordings) + len(split.missing) for split in dataset.splits.values()]
    assert (dataset.name, sizes[0] + sizes[1], sizes[2]) == ("DESED", 1578 + 14412 + 2584, 1168)
    assert sum(len(split.recordings) for split in dataset.splits.values()) == 43


@pytest.mark.parametrize("link", ["folder", "table"])
def test_a_set_that_is_linked_into_place_is_used_once_with_no_false_note(root, add, link):
    own = "train/synthetic21_train/soundscapes"
    add(own, own, base="set/dcase_synth")
    links = ["audio/train/synthetic21_train", "metadata/train/synthetic21_train"]
    links[1] += "/soundscapes.tsv" * (link == "table")
    for path in links:
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).symlink_to(root / "dcase_synth" / path)
    dataset = find_sed(root)
    used = [r for s in dataset.splits.values() for r in s.recordings if "21" in r.source]
    assert len(used) == 20
    assert not [note for note in dataset.notes if "left out" in note or "Not used" in note]
