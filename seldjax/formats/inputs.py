"""The audio that a command is given, with names under which no two results collide."""

import collections
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from seldjax.errors import UserError
from seldjax.formats.audio import find_audio


class Input(NamedTuple):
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
    """A file, or the audio at any depth of a folder. Stems in `taken` are avoided."""
    files = find_audio(root)
    places = [path.relative_to(root) if root.is_dir() else Path(path.name) for path in files]
    names = _shortest_unique([(p.name, p.as_posix()) for p in places])
    stems = [(p.stem, p.with_suffix("").as_posix(), p.as_posix()) for p in places]
    sides = [files, _partners(files, root, mic)] if mic else [files]
    return [
        Input(name, stem, dict(zip(layouts, paths, strict=True)))
        for name, stem, *paths in zip(names, _shortest_unique(stems, taken), *sides, strict=True)
    ]


def raise_failures(failures: Sequence[UserError], total: int) -> None:
    """Names the files that could not be read, once the others' results are safe."""
    if failures:
        lines = [str(failure) for failure in failures]
        if total > 1:
            lines.append(
                f"{len(failures)} of {total} files failed. The others' results are written."
            )
        raise UserError("\n".join(lines))
