"""`download`: a challenge's dataset, ready to be `data.root`."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from seldjax.display.phrases import byte_size, some
from seldjax.display.progress import say
from seldjax.downloads import transfer, zenodo
from seldjax.downloads.catalogue import SOURCES, Archive
from seldjax.downloads.destination import Destination
from seldjax.downloads.transfer import RemoteFile
from seldjax.errors import require
from seldjax.formats.files import require_space

# An archive's own list gives the exact figure, but only once it is here. STARSS grows the most.
_USUAL_GROWTH = 1.5

Parts = dict[Archive, list[RemoteFile]]


def download(
    name: str,
    output: str | os.PathLike,
    *,
    format: str | None = None,
    eval_set: bool = False,
    dry_run: bool = False,
) -> Path:
    """Downloads a dataset from Zenodo and unpacks it. Returns `output`, to be used as `data.root`.

    Calling it again fetches only what the folder lacks, and replaces no file.

    Args:
        name: "tau-nigens-2020", "tau-nigens-2021", "starss22", "starss23", "dcase2025-stereo" or
            "desed".
        format: "foa" or "mic" for that format alone. By default both.
        eval_set: whether to add a SELD challenge's evaluation set, which `train` does not use.
        dry_run: whether to stop after showing the sizes and licences, and write nothing.
    """
    require(name in SOURCES, f"There is no dataset {name!r}. Use one of {', '.join(SOURCES)}.")
    require(
        not str(output).startswith("gs:"),
        "--output cannot be a bucket, since train reads datasets from a disk. Choose a folder.",
    )
    source, root = SOURCES[name], Path(output).expanduser()
    archives, destination = source.choose(format, eval_set), Destination(root, name)
    say(*source.note.splitlines())
    if destination.was_interrupted() or not all(map(destination.has, archives)):
        parts = _announce(source.title, list(filter(destination.needs, archives)), destination)
        if dry_run:
            return root
        with destination.locked():
            # Another download may have finished some since they were listed.
            _fetch({a: files for a, files in parts.items() if destination.needs(a)}, destination)
            if differing := destination.move_into_place():
                say(f"Kept as they were, though the dataset's own differ: {some(differing)}.")
    say(
        f"{source.title} is in {root}. To train on it:",
        f"  seldjax train --config {source.config} --config.data.root={shlex.quote(str(root))}",
    )
    return root


def _announce(title: str, archives: Sequence[Archive], destination: Destination) -> Parts:
    """Looks the archives up, and shows their licences and sizes."""
    for archive in archives:
        destination.refuse_foreign(archive)
    parts: Parts = {}
    for number in dict.fromkeys(archive.record for archive in archives):
        record = zenodo.read_record(number)
        say(f"{title}, from {record.page}, licence: {record.licence}")
        for archive in (archive for archive in archives if archive.record == number):
            parts[archive] = record.parts_of(archive.name)
            missing = destination.missing_files(archive)
            why = f", again, to restore {some(missing)}" if missing else ""
            say(f"  {archive.name}: {byte_size(sum(part.size for part in parts[archive]))}{why}")
    if parts:
        left, space = _bytes_needed(parts, destination)
        say(f"{byte_size(left)} to download. It needs about {byte_size(space)} of free space.")
    return parts


def _bytes_needed(parts: Parts, destination: Destination) -> tuple[int, int]:
    """The bytes left to download, and the most that will be added to the disk at any time."""
    left = added = most = 0
    for archive, files in parts.items():
        paths = [destination.path_of(archive, file.name) for file in files]
        size = sum(file.size for file in files)
        lacking = max(size - sum(path.stat().st_size for path in paths if path.exists()), 0)
        left += lacking
        added += lacking + round(size * _USUAL_GROWTH)
        most = max(most, added)
        added -= size  # an archive is deleted once it is unpacked
    return left, most


def _fetch(parts: Parts, destination: Destination) -> None:
    for archive in parts:
        destination.discard_half_unpacked(archive)
    require_space(destination.root, _bytes_needed(parts, destination)[1], "The download")
    for archive, files in parts.items():
        destination.begin(archive)
        paths = [destination.path_of(archive, file.name) for file in files]
        for file, path in zip(files, paths, strict=True):
            transfer.fetch(file, path)
        destination.unpack(archive, paths)
