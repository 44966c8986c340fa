"""`predict`: from a file or a folder of audio to files of events."""

import contextlib
import dataclasses
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from seldjax.data.store import overview
from seldjax.data.threads import in_threads
from seldjax.display.progress import progress, warn
from seldjax.errors import UserError, require
from seldjax.events import Event
from seldjax.formats import event_tables
from seldjax.formats.ambisonics import Convention
from seldjax.formats.audio import Channels
from seldjax.formats.event_tables import write_audacity
from seldjax.formats.frame_scores import write_scores
from seldjax.formats.inputs import (
    Input,
    check_inputs,
    find_inputs,
    notes_on_folder,
    origin_of,
    raise_failures,
)
from seldjax.formats.outputs import OutputFolder
from seldjax.runs.run import Extracted, Run
from seldjax.tasks.base import Detections

GROUP_BATCHES = 16  # of short files, which wait on disk to share the network's batches
_TABLES: dict[str, Callable] = {
    "events.tsv": event_tables.write_events,
    "events.csv": event_tables.write_event_table,
}


@dataclasses.dataclass(frozen=True)
class Extras:
    """What to write besides the challenge's format."""

    cartesian: bool = False
    scores: bool = False
    table: bool = False
    audacity: bool = False
    plot: bool = False


class _Found(NamedTuple):
    extracted: Extracted
    detections: Detections
    events: list[Event]


def predict_files(
    run: Run,
    input: str | os.PathLike,
    output: str | os.PathLike,
    *,
    mic: str | os.PathLike | None = None,
    ambisonics: Convention | None = None,
    channel: int | None = None,
    channels: Sequence[int] | None = None,
    **extras: bool,
) -> dict[str, list[Event]]:
    """Writes the events of each file, and returns them by file name. See `Extras`.

    Files whose results are already in `output` are not predicted again. Those that cannot be read
    are named in an error at the end, after the others are written.
    """
    options, task = Extras(**extras), run.task
    stated = run.channels_for(ambisonics, channel, channels)
    require(
        task.has_directions or not options.cartesian,
        "--cartesian is for SELD runs, which have directions.",
    )
    run.check_call(has_mic=mic is not None)
    # An input named "events" must never take the name of the table, in this call or a later one.
    inputs = find_inputs(
        Path(input), Path(mic) if mic else None, run.record.layouts, taken=["events"]
    )
    warn(*notes_on_folder(Path(input)))
    files = {item.name: _writers_of(run, item, options) for item in inputs}
    tables = [name for name in (task.result_table, "events.csv" * options.table) if name]
    folder, model, failures = OutputFolder(Path(output)), run.signature(), list[UserError]()
    with folder.claimed([*tables, *(file for own in files.values() for file in own)]):
        found = in_threads(lambda item: origin_of(item, model, stated, options.cartesian), inputs)
        origins = dict(zip(files, found, strict=True))
        folder.refuse_mixing(origins, files)
        check_inputs([item.audio for item in inputs], stated, run.record.array)
        left = [i for i in inputs if not folder.is_done(i.name, origins[i.name], files[i.name])]
        tables += [name for name in _TABLES if name not in tables and folder.owns(name)]
        with (
            tempfile.TemporaryDirectory() as scratch,
            progress("predicting") as show,
            _tables_kept_current(folder, tables, model) as update_tables,
        ):
            done = len(inputs) - len(left)
            for group in _extract(run, left, Path(scratch), stated, failures):
                detections = run.detect([extracted for _, extracted in group])
                for (item, extracted), one in zip(group, detections, strict=True):
                    events, own = task.events(one, extracted.seconds), files[item.name]
                    with folder.finishing(item.name, origins[item.name], own, events):
                        for file, write in own.items():
                            with folder.writing(file) as path:
                                write(path, _Found(extracted, one, events))
                    extracted.path.unlink()
                    show((done := done + 1) + len(failures), len(inputs))
                update_tables()
    raise_failures(failures, len(inputs))
    return {name: _events_of(folder, name) for name in files}


def _writers_of(
    run: Run, item: Input, options: Extras
) -> dict[str, Callable[[Path, _Found], object]]:
    """What writes each of the files that one input gets in the output folder."""
    writers: dict[str, Callable[[Path, _Found], object]] = {
        item.stem + suffix: lambda path, found, write=write: write(path, found.detections)  # type: ignore[misc]
        for suffix, write in run.task.result_writers(cartesian=options.cartesian).items()
    }
    if options.scores:
        writers[f"scores/{item.stem}.tsv"] = lambda path, found: write_scores(
            path, found.detections.scores, run.classes
        )
    if options.audacity:
        writers[f"{item.stem}.txt"] = lambda path, found: write_audacity(path, found.events)
    if options.plot:
        writers[f"{item.stem}.png"] = lambda path, found: path.write_bytes(
            _picture(run, item.name, *found)
        )
    return writers


def _events_of(folder: OutputFolder, name: str) -> list[Event]:
    return [Event(*fields) for fields in folder.finished[name].events]


@contextlib.contextmanager
def _tables_kept_current(
    folder: OutputFolder, tables: Sequence[str], model: str
) -> Iterator[Callable[[], None]]:
    """The tables list all of the model's results in the folder, those of earlier calls included.

    They are written at the end, and by the function that this gives, if that takes little time.
    """
    due = 0.0

    def write(*, force: bool = False) -> None:
        nonlocal due
        if (start := time.monotonic()) < due and not force:
            return
        events = {n: _events_of(folder, n) for n, own in folder.models.items() if own == model}
        for name in tables if events else ():
            with folder.writing(name) as path:
                _TABLES[name](path, events)
        due = start + 20 * (time.monotonic() - start)

    try:
        yield write
    finally:
        write(force=True)


def _extract(
    run: Run, inputs: Sequence[Input], scratch: Path, channels: Channels, failures: list
) -> Iterator[list[tuple[Input, Extracted]]]:
    def attempt(index: int) -> Extracted | UserError:
        try:
            return run.extract(inputs[index].audio, scratch / str(index), channels)
        except UserError as error:
            return error

    group, seconds = [], 0.0
    for item, result in zip(inputs, in_threads(attempt, range(len(inputs))), strict=True):
        if isinstance(result, UserError):
            failures.append(result)
            continue
        group.append((item, result))
        seconds += result.seconds
        if seconds >= GROUP_BATCHES * run.task.backend.predict_seconds:
            yield group
            group, seconds = [], 0.0
    if group:
        yield group


def _picture(
    run: Run, name: str, extracted: Extracted, found: Detections, events: Sequence[Event]
) -> bytes:
    from seldjax import plots

    features = run.task.column("features", [extracted.path])
    spectrogram = overview(features, len(found.scores.values), run.task.features.mels)
    return plots.png(
        plots.recording(name, spectrogram, found.scores, events, run.classes, frames=found.frames)
    )
