"""What is found in a dataset's folder, before any split is made or any audio is opened."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from seldjax.display.phrases import files_named, some
from seldjax.errors import UserError
from seldjax.events import ANNOTATED, Event, Frames, Spans
from seldjax.formats.audio import AUDIO_SUFFIXES
from seldjax.formats.audio_sources import Excerpt
from seldjax.formats.classes import read_classes, spelt_as
from seldjax.formats.event_tables import to_spans
from seldjax.formats.files import UNFINISHED, find_files
from seldjax.formats.inputs import unread_notes
from seldjax.formats.label_files import LABEL_SUFFIXES
from seldjax.formats.outputs import OutputFinder
from seldjax.formats.positions import ARRAY_FILE, read_positions
from seldjax.formats.tables import NoTableError
from seldjax.microphones import MicArray

Labels = Frames | Spans | tuple[int, ...]

_RESAMPLED = re.compile(r"_16k(?=/)")


@dataclasses.dataclass(frozen=True)
class Folder:
    """Holds a dataset's files by kind, as sorted paths from its root with forward slashes."""

    root: Path
    audio: list[str]
    texts: list[str]  # that may hold labels
    outputs: list[str]  # that seldjax wrote and nobody has edited, which are never labels
    others: list[str]
    classes: tuple[str, ...] | None  # from classes.txt
    array: MicArray | None = None  # from array.csv

    @classmethod
    def scan(cls, root: Path) -> Self:
        """Sorts the files under `root` by kind and reads those that describe it, but no audio."""
        if not root.is_dir():
            problem = "is a file" if root.exists() else "does not exist"
            raise UserError(f"{root} {problem}. Give the folder that holds the dataset.")
        audio: list[str] = []
        texts: list[str] = []
        outputs: list[str] = []
        others: list[str] = []
        depth, is_output = len(root.parts), OutputFinder(root)
        for file in find_files(root):
            if file.name == UNFINISHED:
                raise UserError(f"The download into {file.parent} is unfinished. Run it again.")
            suffix = file.suffix.lower()
            if suffix in AUDIO_SUFFIXES:
                kind = audio
            else:
                kind = outputs if is_output(file) else texts if suffix in LABEL_SUFFIXES else others
            kind.append("/".join(file.parts[depth:]))
        if not audio:
            notes = "".join(f" {note}" for note in unread_notes(others))
            raise UserError(
                f"{root} holds no audio. Give the dataset's folder, or download it there.{notes}"
            )

        def take(name: str) -> Path | None:
            """An archive often unpacks into a folder of its own, which then holds this file."""
            found = [
                text
                for text in texts
                if f"/{text}".lower().endswith(f"/{name}")
                and all(file.startswith(text[: -len(name)]) for file in audio)
            ]
            return root / texts.pop(texts.index(min(found, key=len))) if found else None

        classes = array = None
        if path := take("classes.txt"):
            classes = tuple(name for name in read_classes(path) if name.lower() != ANNOTATED)
        if path := take(ARRAY_FILE):
            with contextlib.suppress(NoTableError):  # or it holds a recording's labels
                array = read_positions(path)
            texts += [path.relative_to(root).as_posix()] * (array is None)
        return cls(root, sorted(audio), sorted(texts), outputs, others, classes, array)

    def unused_notes(self, used: Iterable[Path | str], why: str) -> list[str]:
        """Returns notes on every file not in `used`. `why` is the reason for audio and text."""
        depth = len(self.root.parts)
        names = {u if isinstance(u, str) else "/".join(u.parts[depth:]) for u in used}
        groups = {
            why: [name for name in (*self.audio, *self.texts) if name not in names],
            "seldjax's own outputs": self.outputs,
        }
        notes = [f"Not used, being {k}: {files_named(v)}." for k, v in groups.items() if v]
        return notes + unread_notes(self.others)


@dataclasses.dataclass(frozen=True, eq=False)
class TimedLabels:
    """Holds a recording's events in seconds, as an `Entry.labels` that can be cut into excerpts."""

    events: Sequence[Event]
    path: Path  # of the file that holds them
    convert: Callable[[Sequence[Event], Path, Sequence[str]], Labels]

    def __call__(self, classes: Sequence[str]) -> Labels:
        """Converts the events to arrays whose labels are indices into `classes`."""
        return self.convert(self.events, self.path, classes)


@dataclasses.dataclass(frozen=True, eq=False)
class Entry:
    """Describes a recording before it is read, or a name in a table whose audio is missing."""

    name: str
    audio: Mapping[str, Path | Excerpt]  # empty if missing
    source: str
    split: str
    labels: Callable[[Sequence[str]], Labels] | None = None  # given the classes to count in
    spare_for: tuple[str, ...] = ()  # the splits for which this training entry may be held out
    fault: str = ""  # the error to raise if it is used
    group: str = ""  # what is held out with it; by default itself alone
    # In a user's own dataset:
    stated_group: str = ""  # from a group column
    folder: str = ""
    classes: frozenset[str] = frozenset()  # those that it holds
    whole: "Entry | None" = None  # that of which it is a block


@dataclasses.dataclass(frozen=True, eq=False)
class Listing:
    """Holds the entries of one root, before any is held out or read."""

    root: Path
    name: str
    classes: tuple[str, ...]
    metric: str
    layouts: tuple[str, ...]
    entries: list[Entry]
    origins: dict[str, str]  # for each split with entries of its own, where they come from
    notes: list[str] = dataclasses.field(default_factory=list)
    faults: dict[str, str] = dataclasses.field(default_factory=dict)  # raised if a split is used
    is_custom: bool = False
    array: MicArray | None = None  # that of the "mic" layout, if it is known


def without_resampled_copies(audio: Iterable[str]) -> dict[str, str]:
    """Drops each `*_16k` folder whose original is there.

    Returns the remaining paths, each keyed by itself with any `_16k` taken off its folders.
    """
    plain = {path: _RESAMPLED.sub("", path) for path in audio}
    originals = {path.rpartition("/")[0] for path, name in plain.items() if path == name}
    return {
        name: path
        for path, name in plain.items()
        if path == name or name.rpartition("/")[0] not in originals
    }


def stem_of(name: str) -> str:
    """Removes an audio suffix from `name`, but no other ending, since stems can hold dots."""
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in AUDIO_SUFFIXES else name


def class_indices(names: Iterable[str], path: Path, classes: Sequence[str]) -> tuple[int, ...]:
    """Returns each label's index in `classes`. An unknown one is an error that names `path`."""
    names = spelt_as(list(names), classes)
    for name in names:
        if name not in classes:
            raise UserError(
                f"{path} has the class {name!r}, which is not one of the model's "
                f"({some(classes, 20)}). Classes are matched by name: correct it in the labels "
                "or in classes.txt."
            )
    return tuple(map(classes.index, names))


def of_classes(events: Sequence[Event], path: Path, classes: Sequence[str]) -> list[Event]:
    """Returns the events from `path` with their labels spelt as in `classes`, or refuses one."""
    indices = class_indices((event.label for event in events), path, classes)
    return [event._replace(label=classes[i]) for event, i in zip(events, indices, strict=True)]


def strong_labels(events: Sequence[Event], path: Path, classes: Sequence[str]) -> Spans:
    """Converts one recording's events to `Spans`, whose labels are indices into `classes`."""
    return to_spans([of_classes(events, path, classes)], classes)


def renumbered(frames: Frames, own: Sequence[str], path: Path, classes: Sequence[str]) -> Frames:
    """Changes the labels of `frames` from indices into `own` to indices into `classes`, by name."""
    used, rows = np.unique(frames.label, return_inverse=True)
    indices = np.array(class_indices((own[i] for i in used), path, classes), np.int64)
    return dataclasses.replace(frames, label=indices[rows])
