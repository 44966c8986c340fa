"""Output folders that know what seldjax wrote in them, from which input and with which model.

A journal in the folder has a line for each file, written before the file takes its place. So a
file is ours and unedited exactly if its hash is in the journal, wherever a command was killed.
"""

import collections
import contextlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from seldjax.display.phrases import some
from seldjax.errors import UserError, require
from seldjax.events import Event
from seldjax.formats.files import replacing
from seldjax.formats.identity import hash_bytes
from seldjax.formats.locks import exclusive

JOURNAL = ".seldjax/outputs.jsonl"
# The tables of all inputs that `predict` writes.
SED_TABLE, TABLE, COUNTS, RAVEN = "events.tsv", "events.csv", "counts.csv", "events.selections.txt"


class Origin(NamedTuple):
    """Records what one input's results were made from."""

    model: str  # a hash of the weights, the decoder and the code's version
    path: str  # of the input, absolute
    content: str  # a hash of the input
    settings: str  # a hash of the flags that change the results
    scorer: str = ""  # a hash of `model` without its thresholds


class Finished(NamedTuple):
    """Records one input whose files are all written, with its events."""

    origin: Origin
    files: list[str]
    events: list[Event]
    seconds: float


class OutputFolder:
    """Writes results in a folder, and keeps a journal so as to replace only its own files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read()

    def _read(self) -> None:
        self._hashes: dict[str, set[str]] = collections.defaultdict(set)  # by file
        self.finished: dict[str, Finished] = {}  # by the input's name
        self.models: dict[str, str] = {}  # by input, also for one that was only begun
        journal = self.path / JOURNAL
        for line in journal.read_bytes().splitlines() if journal.is_file() else ():
            with contextlib.suppress(ValueError, LookupError, TypeError):  # cut short by a kill
                self._apply(json.loads(line))

    def _apply(self, line: Mapping[str, Any]) -> None:
        if "hash" in line:
            self._hashes[line["file"]].add(line["hash"])
        elif "begun" in line:
            self.models[line["begun"]] = ""
        else:
            origin = Origin(*line["origin"])
            events = [Event(*row[:6], confidence=[*row, None][6]) for row in line["events"]]
            seconds = line.get("seconds", 0.0)
            self.finished[line["input"]] = Finished(origin, line["files"], events, seconds)
            self.models[line["input"]] = origin.model

    def _record(self, **line: Any) -> None:
        with (self.path / JOURNAL).open("a") as journal:
            journal.write(f"\n{json.dumps(line)}")
        self._apply(line)

    def owns(self, file: str) -> bool:
        """Tells whether seldjax wrote this file of the folder, and nobody has edited it since."""
        path = self.path / file
        if file not in self._hashes or not path.is_file() or path.is_symlink():
            return False
        return hash_bytes(path) in self._hashes[file]

    @contextlib.contextmanager
    def claimed(self, files: Collection[str]) -> Iterator[None]:
        """Locks the folder for a `with` block. Refuses if any of `files` is not ours to replace."""
        self._refuse_foreign(files)  # first, so that a refusal leaves no trace
        with exclusive((self.path / JOURNAL).with_name("lock")):
            self._read()
            if not any((self.path / file).exists() for file in self._hashes):  # cleared by hand
                (self.path / JOURNAL).unlink(missing_ok=True)
                self._read()
            yield

    def _refuse_foreign(self, files: Collection[str]) -> None:
        require(not self.path.is_file(), f"--output {self.path} is a file. Choose a folder.")
        there = [file for file in files if os.path.lexists(self.path / file)]
        if foreign := [self.path / file for file in there if not self.owns(file)]:
            raise UserError(
                f"{some(foreign)} may hold labels or other work: seldjax did not write it, or it "
                "has been edited since. Move it away, or choose another --output."
            )

    def refuse_mixing(
        self, origins: Mapping[str, Origin], files: Mapping[str, Collection[str]]
    ) -> None:
        """Refuses to mix two models' results, or those of two recordings with one name.

        `origins` and `files` are those of the inputs that are about to be written, by name.
        """
        model = next(iter(origins.values())).model
        writers = {file: name for name, own in files.items() for file in own}
        for name, (old, old_files, *_) in self.finished.items():
            require(
                name in origins or old.model == model,
                f"{self.path} holds the results of another model, or of other settings, for "
                f"{some([name])}. Choose another --output, or give all of its inputs again.",
            )
            rivals = {name, *(writers.get(file, name) for file in old_files)}
            for new in (origins[rival] for rival in rivals if rival in origins):
                require(
                    old.path == new.path or old.content == new.content,
                    f"{self.path} holds the results of {old.path}, which is named as {new.path} "
                    "is. Choose another --output, or give a folder that holds both.",
                )

    def is_done(self, name: str, origin: Origin, files: Collection[str]) -> bool:
        """Tells whether this input's `files` are there, from the same model and settings."""
        if not self._is_current(name, origin):
            return False
        return all(file in self.finished[name].files and self.owns(file) for file in files)

    def has_scores(self, name: str, origin: Origin, file: str) -> bool:
        """Tells whether `file` holds this input's scores, from this model at any thresholds."""
        if not self.models.get(name) or file not in self.finished[name].files:
            return False
        old = self.finished[name].origin._replace(path=origin.path, model=origin.model)
        return old == origin and self.owns(file)

    def _is_current(self, name: str, origin: Origin) -> bool:
        if self.models.get(name) != origin.model:
            return False
        return self.finished[name].origin._replace(path=origin.path) == origin

    @contextlib.contextmanager
    def writing(self, file: str) -> Iterator[Path]:
        """Yields a hidden path to write, which is then recorded and becomes the folder's `file`."""
        with replacing(self.path / file) as partial:
            yield partial
            self._refuse_foreign([file])
            self._record(file=file, hash=hash_bytes(partial))

    @contextlib.contextmanager
    def finishing(
        self,
        name: str,
        origin: Origin,
        files: Collection[str],
        events: Collection[Event],
        seconds: float,
    ) -> Iterator[None]:
        """Wraps the writing of one input's `files`, then deletes its outdated ones."""
        earlier = set(self.finished[name].files if name in self.finished else ())
        is_current = self._is_current(name, origin)
        self._record(begun=name)
        yield
        for file in () if is_current else earlier.difference(files):
            if self.owns(file):
                (self.path / file).unlink()
        kept = sorted({*files, *(earlier if is_current else ())})
        rows = [(*event, event.confidence) for event in events]
        self._record(input=name, origin=origin, files=kept, events=rows, seconds=seconds)


class OutputFinder:
    """Finds seldjax's own outputs anywhere under `root`, by their folders' journals."""

    def __init__(self, root: Path) -> None:
        self._root, self._owners = root, dict[Path, list[OutputFolder]]()

    def _owners_of(self, folder: Path) -> list[OutputFolder]:
        if folder not in self._owners:
            above = [] if folder in (self._root, folder.parent) else self._owners_of(folder.parent)
            self._owners[folder] = above + [OutputFolder(folder)] * (folder / JOURNAL).is_file()
        return self._owners[folder]

    def __call__(self, path: Path) -> bool:
        """Tells whether seldjax wrote this file, and nobody has edited it since."""
        owners = self._owners_of(path.parent)
        return any(owner.owns(path.relative_to(owner.path).as_posix()) for owner in owners)
