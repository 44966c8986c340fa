"""A reference of events in seconds, from any label files that `train` takes."""

import dataclasses
import posixpath
from collections.abc import Collection, Sequence
from pathlib import Path

from seldjax.datasets.custom import stated_splits
from seldjax.datasets.custom_labels import (
    AudioIndex,
    Labelled,
    find_labels,
    is_named_as_track,
    one_source_each,
    why_unused,
)
from seldjax.datasets.listing import Folder
from seldjax.display.phrases import files_named
from seldjax.errors import UserError, require
from seldjax.formats.audio import AUDIO_SUFFIXES
from seldjax.formats.files import find_files
from seldjax.formats.label_files import (
    LABEL_SUFFIXES,
    LabelOptions,
    Labels,
    kind_of_file,
    read_label_file,
)
from seldjax.formats.outputs import OutputFinder
from seldjax.formats.tables import NoTableError


def read_reference(
    path: Path,
    predicted: Sequence[str],
    options: LabelOptions,
    *,
    classes: Collection[str] | None = None,
    directions: bool = False,
) -> tuple[dict[str, Labels], list[str]]:
    """Reads each recording's labels, by name, and returns them with notes on unused files.

    `path` is a table, a label track, a folder of them, or a dataset. A track takes the name of its
    recording among those `predicted`.
    """
    if path.is_dir() and find_files(path, AUDIO_SUFFIXES):
        folder = Folder.scan(path)
        folder = dataclasses.replace(folder, classes=tuple(classes or ()) or folder.classes)
        found, reasons = find_labels(folder, folder.audio, options, directions=directions)
        unused = list(reasons)
    else:
        root, is_output = path if path.is_dir() else path.parent, OutputFinder(path)
        files = find_files(path, LABEL_SUFFIXES) if path.is_dir() else [path]
        index, rows, unused = AudioIndex(root, predicted), [], []
        for file in files:
            text = file.relative_to(root).as_posix()
            if path.is_dir() and is_output(file):
                unused.append(text)
                continue
            try:
                read = read_label_file(file, options, classes=classes, directions=directions)
            except NoTableError as error:
                owner = index.of_track(text)
                is_track = owner is not None and is_named_as_track(text, owner)
                why_unused(text, error, is_labels=is_track or not path.is_dir())
                unused.append(text)
                continue
            for name, labels in read.items():
                own = name or index.of_track(text) or posixpath.splitext(text)[0]
                rows.append((own, Labelled(labels, text)))
        found = one_source_each(root, rows)
    require(bool(found), f"{path} lists no clip, so there is nothing to score against.")
    splits = stated_splits(found)
    if len(set(splits.values())) > 1:
        for name, split in splits.items():
            found[name].labels.split = split
    notes = [f"Not used as labels: {files_named(unused)}."] * bool(unused)
    return {name: labelled.labels for name, labelled in found.items()}, notes


def kind_of_reference(path: Path, options: LabelOptions) -> str:
    """Returns "frames" for the SELD challenges' files, else "directions" or "events" in seconds."""
    files = find_files(path, LABEL_SUFFIXES) if path.is_dir() else [path]
    is_output, otherwise = OutputFinder(path), "frames"
    for file in [file for file in files if file == path or not is_output(file)][:50]:
        kind = kind_of_file(file, options)
        if kind == "directions" and _may_have_angles(file, options):
            return kind
        if kind in ("directions", "events"):
            return "events"
        if kind:  # unless a table of events follows
            otherwise = "events"
    return otherwise


def _may_have_angles(file: Path, options: LabelOptions) -> bool:
    try:
        read = read_label_file(file, dataclasses.replace(options, min_confidence=0))
    except UserError:  # which its reader will explain
        return True
    return any(event.azimuth is not None for labels in read.values() for event in labels.events)


def find_beside(path: Path, name: str) -> Path | None:
    """Finds a file that describes a reference: in its folder, or else beside it."""
    places = (folder / name for folder in (path, path.absolute().parent))
    return next((place for place in places if place.is_file()), None)
