"""DESED, from 2020 on: tables under `metadata/`, and their clips at the same path in `audio/`."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from seldjax.datasets import excerpts, listing
from seldjax.datasets.dataset import Request
from seldjax.datasets.listing import Entry, Folder, Labels, Listing, TimedLabels, stem_of
from seldjax.display.phrases import counted, some
from seldjax.errors import UserError, require
from seldjax.formats import classes as presets
from seldjax.formats import event_tables
from seldjax.formats.label_files import LabelOptions, read_label_file

_TABLE = re.compile(
    r"(?P<base>(.*/)?)metadata/(?P<path>"
    r"train/(?P<train>weak|unlabel_in_domain|audioset_strong|synthetic(?![^/]*durations)[^/]*)"
    r"(/soundscapes)?|validation/(?P<val>synthetic[^/]*)/soundscapes|validation/validation"
    r"|eval/(?P<public>public))\.[tc]sv"
)
_PUBLIC = "eval/public"
_TRAINING_FOLDER = re.compile(r"(?:.*/)?audio/(train/.*)")
_INGREDIENTS = re.compile(r"/soundbank/|_events/")  # of the soundscapes, kept beside them


class _Set(NamedTuple):
    source: str
    split: str
    table: Path
    folder: str  # of its audio, from the root
    prefix: str  # of its recordings' names

    @property
    def kind(self) -> str:
        return {"weak": "weak", "unlabel_in_domain": "unlabeled"}.get(self.source, "strong")


def recognises(folder: Folder) -> bool:
    """Tells whether the folder has one of DESED's tables under `metadata/`."""
    return any(map(_TABLE.fullmatch, folder.texts))


def list_desed(folder: Folder, needed: Collection[str], request: Request) -> Listing:
    """Lists DESED's clips. It reads only the tables that can have clips in the `needed` splits."""
    audio = listing.without_resampled_copies(folder.audio)
    clips: dict[str, dict[str, str]] = collections.defaultdict(dict)  # by folder and stem
    for name in audio:
        parent, _, file = name.rpartition("/")
        if (other := clips[parent].setdefault(stem_of(file), name)) != name:
            raise UserError(f"{folder.root / other} and {file} are one clip. Keep one of them.")
    sets, notes = _find_sets(folder, clips.keys(), request)
    lacking = [split for split in ("val", "test") if all(s.split != split for s in sets)]
    spare_for = {"weak": ("val",), "strong": tuple(lacking), "unlabeled": ()}

    entries: list[Entry] = []
    labels: set[str] = set()
    unlisted = set(audio)
    for s in sets:
        spare = spare_for[s.kind] if s.split == "train" else ()
        in_folder = clips[s.folder]
        unlisted -= set(in_folder.values())
        if not {s.split, *spare}.intersection(needed):
            continue
        rows = _read_table(s, folder.classes, labels, request.min_confidence)
        stems = {file: stem_of(file.rpartition("/")[2]) for file in rows}
        listed = set(stems.values())
        extra = {
            name.rpartition("/")[2]: stem for stem, name in in_folder.items() if stem not in listed
        }
        for file, stem in (stems | extra if s.split == "train" else stems).items():
            found = {"mono": folder.root / audio[in_folder[stem]]} if stem in in_folder else {}
            name, read = f"{s.prefix}/{file}", rows.get(file)
            entry = Entry(name, found, s.source, s.split, read, spare if read else ())
            parts = excerpts.annotated_parts(entry, keep_unlabeled=True)
            entries += [p if p is entry else dataclasses.replace(p, group=name) for p in parts]
        if extra and s.kind != "unlabeled":
            fate = "used as unlabeled" if s.split == "train" else "left out"
            notes.append(f"{counted(len(extra), 'clip')} not in {s.table}, {fate}: {some(extra)}.")

    unused = set()
    for name in unlisted:
        match = _TRAINING_FOLDER.fullmatch(name)
        if match and not _INGREDIENTS.search(name):
            source = match[1].split("/")[1] if match[1].count("/") > 1 else "train"
            found = {"mono": folder.root / audio[name]}
            entries.append(Entry(match[1], found, source, "train"))
        elif not match:
            unused.add(name.rpartition("/")[0] or ".")
    if unused:
        notes.append(
            f"Audio that is in none of the sets in use is left out: {some(sorted(unused))}."
        )
    tables = [text for text in folder.texts if _TABLE.fullmatch(text)]
    ingredients = {audio[name] for name in unlisted if _INGREDIENTS.search(name)}
    used = {*audio.values(), *tables} - ingredients
    notes += folder.unused_notes(used, "resampled copies, ingredients or none of DESED's tables")
    return _summarise(folder, entries, labels, notes, needs_test="test" in lacking)


def _find_sets(
    folder: Folder, audio_folders: Collection[str], request: Request
) -> tuple[list[_Set], list[str]]:
    sets: dict[str, _Set] = {}
    notes = []
    # DESED's own script links folders and tables to a second place.
    real = {(folder.root / place).resolve(): place for place in audio_folders}
    for match in filter(None, map(_TABLE.fullmatch, folder.texts)):
        table, path = folder.root / match[0], match["path"]
        source = match["train"] or match["val"] or match["public"] or "validation"
        split = "train" if match["train"] else "val" if match["val"] else "test"
        others = [f"{path}/soundscapes", path.removesuffix("/soundscapes")]
        others += {"audioset_strong": ["train/strong_label_real"]}.get(source, [])
        others += ["validation"] if source == "validation" else []
        places = [f"{match['base']}audio/{place}" for place in (path, *others)]
        place = next(filter(None, (real.get((folder.root / p).resolve()) for p in places)), None)
        prefix = source if source == "validation" else f"{path.partition('/')[0]}/{source}"
        if place is None:
            notes.append(f"{table} is left out: there is no audio in {folder.root / places[0]}.")
        elif prefix not in sets:
            sets[prefix] = _Set(source, split, table, place, prefix)
        elif not table.samefile(sets[prefix].table):
            raise UserError(f"{sets[prefix].table} and {table} are the same set. Keep one of them.")
    # Papers report on the validation set. The public one, which needs no YouTube, stands in for it.
    # A saved run that held its test clips out of training keeps them.
    tested_on = (request.recorded or {}).get("test", ())
    if "validation" in sets or any(name.startswith("train/") for name in tested_on):
        sets.pop(_PUBLIC, None)
    elif _PUBLIC in sets:
        notes.append("With no validation clips, the public evaluation set is the test split.")
    return list(sets.values()), notes


def _read_table(
    s: _Set, classes: Sequence[str] | None, labels: set[str], min_confidence: float | None
) -> dict[str, Callable[[Sequence[str]], Labels] | None]:
    """Each clip's `Entry.labels`, by file name. Adds the class names that it meets to `labels`."""
    if s.kind == "unlabeled":
        return dict.fromkeys(event_tables.read_filenames(s.table))
    if s.kind == "weak":
        tags = event_tables.read_weak(s.table, classes=classes)
        labels.update(*tags.values())
        return {
            name: functools.partial(listing.class_indices, clip, s.table)
            for name, clip in tags.items()
        }
    clips = read_label_file(s.table, LabelOptions(min_confidence=min_confidence), classes=classes)
    require(
        all(name and clip.tags is None for name, clip in clips.items()),
        f"{s.table} needs a filename, onset, offset and event_label for every event.",
    )
    labels.update(*(clip.classes for clip in clips.values()))
    return {
        str(name): TimedLabels(clip.events, s.table, listing.strong_labels)
        for name, clip in clips.items()
    }


def _summarise(
    folder: Folder, entries: list[Entry], labels: set[str], notes: list[str], needs_test: bool
) -> Listing:
    sizes = collections.Counter((e.split, e.source) for e in entries if e.audio)
    sources: dict[str, list[str]] = collections.defaultdict(list)
    for split, source in sorted({(entry.split, entry.source) for entry in entries}):
        sources[split].append(source)
    synthetic = [f"{s} ({sizes['train', s]:,})" for s in sources["train"] if "synthetic" in s]
    if synthetic:
        notes.append(f"Synthetic training clips: {', '.join(synthetic)}.")
    classes = folder.classes or tuple(sorted(labels))
    title = "DESED" if classes == presets.DESED else "DESED layout"
    origins = {split: ", ".join(names) for split, names in sources.items() if names}
    faults = {}
    if needs_test and not any("test" in entry.spare_for for entry in entries):
        faults["test"] = (
            f"{folder.root} has no strongly labelled clips to test on. Add audio/validation and "
            "metadata/validation/validation.tsv."
        )
    return Listing(folder.root, title, classes, "sed", ("mono",), entries, origins, notes, faults)
