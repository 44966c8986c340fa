"""The folder that a dataset is downloaded into. No file that is there is ever replaced.

Each archive is fetched and unpacked in a hidden folder of its own. Only when all are unpacked are
their files moved into sight, and a journal then lists them.
"""

import contextlib
import filecmp
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from seldjax.downloads.catalogue import SOURCES, Archive
from seldjax.downloads.unpack import unpack
from seldjax.errors import UserError, require
from seldjax.formats.files import UNFINISHED, find_files, replacing
from seldjax.formats.locks import exclusive


class Destination:
    """Keeps track of what has been downloaded of the dataset `name` into `root`."""

    def __init__(self, root: Path, name: str) -> None:
        require(root.is_dir() or not root.exists(), f"--output {root} is a file. Choose a folder.")
        self.root, self._name = root, name
        self._hidden = root / ".seldjax" / "download"
        self._journal = self._hidden / "journal.json"
        self._files = self._read_journal()  # by archive

    def _read_journal(self) -> dict[str, list[str]]:
        if not self._journal.exists():
            return {}
        try:
            journal = json.loads(self._journal.read_text())
            name, files = journal["dataset"], dict(journal["files"])
        except (ValueError, LookupError, TypeError):
            raise UserError(f"{self._journal} is damaged. Choose another --output.") from None
        require(
            name == self._name,
            f"{self.root} holds a download of {name}. Give {self._name} an --output of its own.",
        )
        return files

    def _write_journal(self) -> None:
        with replacing(self._journal) as partial:
            partial.write_text(json.dumps({"dataset": self._name, "files": self._files}))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other downloads out of the folder for a `with` block, or refuses."""
        refusal = f"Another download is writing in {self.root}. Wait for it."
        with exclusive(self._hidden / "lock", refusal=refusal):
            self._files = self._read_journal()
            yield

    def missing_files(self, archive: Archive) -> list[str]:
        """Lists the files that came from `archive` and are no longer there."""
        files = self._files.get(archive.name, [])
        return [file for file in files if not os.path.lexists(self.root / file)]

    def has(self, archive: Archive) -> bool:
        """Tells whether all of an archive's files are in place, edited or not."""
        return archive.name in self._files and not self.missing_files(archive)

    def was_interrupted(self) -> bool:
        """Tells whether a download stopped while it moved files into place."""
        return (self.root / UNFINISHED).exists()

    def needs(self, archive: Archive) -> bool:
        """Tells whether an archive must be fetched, being neither in place nor unpacked."""
        return not (self._unpacked(archive).exists() or self.has(archive))

    def refuse_foreign(self, archive: Archive) -> None:
        """Refuses to add to a folder of files from elsewhere, which may be of another dataset."""
        folder = self.root / archive.fills
        require(
            not archive.fills or archive.name in self._files or not find_files(folder),
            f"{folder} holds files that download did not write. Move it away, or choose another "
            "--output.",
        )

    def path_of(self, archive: Archive, part: str) -> Path:
        """Returns where a part of an archive is kept until it is unpacked."""
        return self._hidden / archive.name / part

    def _unpacked(self, archive: Archive) -> Path:
        return self.path_of(archive, "unpacked")

    def discard_half_unpacked(self, archive: Archive) -> None:
        """Frees the space that a killed download left in use, apart from what it had fetched."""
        shutil.rmtree(self.path_of(archive, "unpacking"), ignore_errors=True)

    def begin(self, archive: Archive) -> None:
        """Makes room for an archive's parts, and marks the folder as this dataset's."""
        self._write_journal()
        self._unpacked(archive).parent.mkdir(exist_ok=True)

    def unpack(self, archive: Archive, parts: Sequence[Path]) -> None:
        """Unpacks an archive out of sight, and then deletes its `parts`."""
        partial = self.path_of(archive, "unpacking")
        try:
            unpack(parts, partial / archive.into)
            partial.rename(self._unpacked(archive))
        finally:
            self.discard_half_unpacked(archive)
        for part in parts:
            part.unlink()

    def move_into_place(self) -> list[str]:
        """Moves in all that is unpacked. Returns the files that were there already, and differ."""
        ready = [a for a in SOURCES[self._name].archives if self._unpacked(a).exists()]
        for archive in ready:
            folder = self._unpacked(archive)
            _refuse_blocked(folder, self.root)
            files = {path.relative_to(folder).as_posix() for path in find_files(folder)}
            self._files[archive.name] = sorted(files.union(self._files.get(archive.name, [])))
        marker = self.root / UNFINISHED  # which `train` refuses
        marker.write_text(f"Finish with: seldjax download {self._name} --output THIS_FOLDER\n")
        self._write_journal()
        differing = []
        for archive in ready:
            differing += _merge(self._unpacked(archive), self.root)
            shutil.rmtree(self._unpacked(archive).parent)
        marker.unlink()
        return [path.relative_to(self.root).as_posix() for path in differing]


def _refuse_blocked(source: Path, target: Path) -> None:
    """Refuses if a folder of `source` is a file in `target`, or a link, which may lead anywhere."""
    for folder in filter(Path.is_dir, source.rglob("*")):
        old = target / folder.relative_to(source)
        require(
            not old.is_symlink() and not old.is_file(),
            f"{old} is a file or a link, where the dataset has a folder. Move it away, and run the "
            "same command again.",
        )


def _merge(source: Path, target: Path) -> list[Path]:
    """Moves what `target` lacks from one folder to the other. Returns its files that differ."""
    differing = []
    for new in sorted(source.iterdir()):
        old = target / new.name
        if not os.path.lexists(old):
            new.rename(old)
        elif new.is_dir():
            differing += _merge(new, old)
        elif not (old.is_file() and filecmp.cmp(new, old, shallow=False)):
            differing.append(old)
    return differing
