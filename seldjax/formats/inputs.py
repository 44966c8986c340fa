"""The audio that a command is given, with names under which no two results collide."""

import collections
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from seldjax.display.phrases import files_named
from seldjax.errors import UserError
from seldjax.formats.audio import AUDIO_SUFFIXES, Channels, find_audio
from seldjax.formats.audio_sources import Source
from seldjax.formats.channels import check_channels
from seldjax.formats.files import find_files
from seldjax.formats.identity import digest, hash_bytes
from seldjax.formats.outputs import Origin, OutputFinder
from seldjax.microphones import MicArray

_UNREAD_AUDIO = frozenset(
    {".m4a", ".aac", ".wma", ".amr", ".3gp", ".ac3", ".ape", ".wv", ".wac", ".w4v", ".au", ".raw"}
    | {".pcm", ".mp4", ".mov", ".mkv", ".webm", ".avi"}
)


class Input(NamedTuple):
    """Describes one recording given to a command, with the names for its results."""

    name: str  # in tables: the file's name, or its path in the folder if that name is shared
    stem: str  # of its outputs, made longer in the same way
    audio: dict[str, Path]  # by layout


def _shortest_unique(choices: Sequence[Sequence[str]], taken: Collection[str] = ()) -> list[str]:
    """Each file's first choice that no other file has, even where letter case is ignored."""
    counts = collections.Counter(n for own in choices for n in {c.casefold() for c in own})
    counts.update(taken)
    return [
        next((name for name in own if counts[name.casefold()] == 1), f"{own[-1]}-{index}")
        for index, own in enumerate(choices)
    ]


def _partners(files: Sequence[Path], root: Path, mic: Path) -> list[Path]:
    """The MIC file of each FOA file: at the same place in its folder, or alone with its stem."""
    if root.is_file() and mic.is_file():
        return [mic]
    found = collections.defaultdict(list)
    for path in find_audio(mic):
        found[path.stem].append(path)
    partners = []
    for path in files:
        same = found[path.stem]
        if len(same) > 1 and root.is_dir():
            same = [p for p in same if p.relative_to(mic).parent == path.relative_to(root).parent]
        if len(same) != 1:
            raise UserError(f"--mic {mic} must hold one recording named as {path} is.")
        partners.append(same[0])
    return partners


def find_inputs(
    root: Path, mic: Path | None, layouts: Sequence[str], *, taken: Collection[str] = ()
) -> list[Input]:
    """Lists a file, or the audio at any depth of a folder, under names that do not collide.

    Each is paired with its namesake in `mic`, if that is given. Stems in `taken` are avoided.
    """
    files = find_audio(root)
    inside = (path.relative_to(root) if root.is_dir() else path.name for path in files)
    # Tables are UTF-8, and a file's name need not be.
    places = [Path(os.fsencode(place).decode(errors="replace")) for place in inside]
    names = _shortest_unique([(p.name, p.as_posix()) for p in places])
    stems = [(p.stem, p.with_suffix("").as_posix(), p.as_posix()) for p in places]
    sides = [files, _partners(files, root, mic)] if mic else [files]
    return [
        Input(name, stem, dict(zip(layouts, paths, strict=True)))
        for name, stem, *paths in zip(names, _shortest_unique(stems, taken), *sides, strict=True)
    ]


def check_inputs(
    inputs: Sequence[Mapping[str, Source]], channels: Channels, array: MicArray
) -> None:
    """Judges the channels of all of a call's recordings together, for each layout."""
    for layout in inputs[0]:
        check_channels([audio[layout] for audio in inputs], layout, channels.ambisonics, array)


def origin_of(item: Input, model: str, *settings: object) -> Origin:
    """Hashes an input's files and the `settings`, to tell later if its results are up to date.

    A file that cannot be opened gets an empty hash here, and fails when it is read.
    """
    paths = list(item.audio.values())
    try:
        content = digest(*map(hash_bytes, paths))
    except OSError:
        content = ""
    return Origin(model, str(paths[0].resolve()), content, digest(*settings))


def unread_notes(names: Collection[str]) -> list[str]:
    """Returns a note on the audio in formats that are not read, and one on the other files."""
    media = {name for name in names if os.path.splitext(name)[1].lower() in _UNREAD_AUDIO}
    others = [name for name in names if name not in media]
    notes = [f"Not read: {files_named(sorted(media))}. Convert such audio to WAV or FLAC."] * bool(
        media
    )
    return notes + [f"Not used, not being audio: {files_named(others)}."] * bool(others)


def notes_on_folder(root: Path) -> list[str]:
    """Returns notes that name the files in a folder of audio that a command does not read."""
    others = [path for path in find_files(root) if path.suffix.lower() not in AUDIO_SUFFIXES]
    is_output = OutputFinder(root)
    return unread_notes([p.relative_to(root).as_posix() for p in others if not is_output(p)])


def raise_failures(failures: Sequence[UserError], total: int) -> None:
    """Raises one error for all the files that failed out of `total`, if any did."""
    if failures:
        lines = [str(failure) for failure in failures]
        if total > 1:
            lines.append(
                f"{len(failures)} of {total} files failed. The others' results are written."
            )
        raise UserError("\n".join(lines))
