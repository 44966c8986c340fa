"""`predict`: from a file or a folder of audio to files of events."""

import contextlib
import dataclasses
import functools
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from seldjax.decoding.detections import Detections
from seldjax.decoding.thresholds import Threshold
from seldjax.display.progress import progress, warn
from seldjax.errors import UserError, require
from seldjax.events import Event
from seldjax.formats import event_tables
from seldjax.formats.ambisonics import Convention
from seldjax.formats.audio import Channels, info
from seldjax.formats.event_tables import write_audacity
from seldjax.formats.frame_scores import read_scores, write_scores
from seldjax.formats.inputs import (
    Input,
    check_inputs,
    find_inputs,
    notes_on_folder,
    origin_of,
    raise_failures,
)
from seldjax.formats.outputs import COUNTS, RAVEN, SED_TABLE, TABLE, OutputFolder
from seldjax.runs.pictures import picture_of
from seldjax.runs.run import Extracted, Run
from seldjax.tasks.base import AudioTask
from seldjax.threads import in_threads

GROUP_BATCHES = 16  # of short files, which wait on disk to share the network's batches
# An input never takes the name of a table, in this call or a later one.
_TABLE_STEMS = ("events", "counts", "events.selections")


@dataclasses.dataclass(frozen=True)
class Extras:
    """What to write besides the challenge's format."""

    cartesian: bool = False
    submission: bool = False
    scores: bool = False
    table: bool = False
    audacity: bool = False
    raven: bool = False
    plot: bool = False
    span: tuple[float, float] | None = None  # the seconds that a plot shows

    @property
    def form(self) -> str:
        """That of SELD's columns."""
        return "cartesian" if self.cartesian else "submission" if self.submission else "polar"

    def check(self, task: AudioTask) -> None:
        """Refuses what does not go together, or with the task."""
        require(not (self.cartesian and self.submission), "Give --cartesian or --submission.")
        require(
            task.has_directions or self.form == "polar",
            f"--{self.form} is for SELD runs, which have directions.",
        )
        require(
            self.span is None
            or (self.plot and len(self.span) == 2 and 0 <= self.span[0] < self.span[1]),
            "--span goes with --plot, and is a start and a later end in seconds, such as 60,90.",
        )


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
    threshold: Threshold | None = None,
    **extras: Any,
) -> dict[str, list[Event]]:
    """Writes the events of each file, and returns them by file name. See `Extras`.

    Files whose results are already in `output` are not predicted again. Those that cannot be read
    are named in an error at the end, after the others are written.
    """
    run, options = run.with_threshold(threshold), Extras(**extras)
    task, said = run.task, run.channels_for(ambisonics, channel, channels)
    options.check(task)
    run.check_call(has_mic=mic is not None)
    layouts = run.record.layouts
    inputs = find_inputs(Path(input), Path(mic) if mic else None, layouts, taken=_TABLE_STEMS)
    warn(*notes_on_folder(Path(input)))
    files = {item.name: _writers_of(run, item, options) for item in inputs}
    wanted = [task.result_table, *[TABLE, COUNTS] * options.table, RAVEN * options.raven]
    tables = [name for name in wanted if name]
    folder, model, failures = OutputFolder(Path(output)), run.signature(), list[UserError]()
    scorer = run.with_threshold(0).signature()
    with folder.claimed([*tables, *(file for own in files.values() for file in own)]):
        found = in_threads(lambda item: origin_of(item, model, said, options.form), inputs)
        origins = {n: each._replace(scorer=scorer) for n, each in zip(files, found, strict=True)}
        folder.refuse_mixing(origins, files)
        check_inputs([item.audio for item in inputs], said, run.record.array)
        left = [i for i in inputs if not folder.is_done(i.name, origins[i.name], files[i.name])]
        # SED's scores do not depend on the thresholds, so they need not be made again.
        scored = {
            item.name: folder.path / _scores_file(item)
            for item in (left if not task.has_directions else ())
            if folder.has_scores(item.name, origins[item.name], _scores_file(item))
        }
        writers = _table_writers(run, folder)
        writers = {n: write for n, write in writers.items() if n in tables or folder.owns(n)}
        with (
            tempfile.TemporaryDirectory() as scratch,
            progress("predicting") as show,
            _tables_kept_current(folder, writers, model) as update_tables,
        ):
            results = _results(run, left, scored, Path(scratch), said, options, failures)
            for done, (item, result) in enumerate(results, len(inputs) - len(left) + 1):
                own, kept = files[item.name], [_scores_file(item)] * (item.name in scored)
                made = origins[item.name], {*own, *kept}, result.events, result.extracted.seconds
                with folder.finishing(item.name, *made):
                    for file in (file for file in own if file not in kept):
                        with folder.writing(file) as path:
                            own[file](path, result)
                show(done + len(failures), len(inputs))
                update_tables()
    raise_failures(failures, len(inputs))
    return {name: folder.finished[name].events for name in files}


def _scores_file(item: Input) -> str:
    return f"scores/{item.stem}.tsv"


def _table_writers(run: Run, folder: OutputFolder) -> dict[str, Callable]:
    """What writes each table of all the inputs, from their events by name."""
    spec = run.task.features

    def write_raven(path: Path, events: dict[str, list[Event]]) -> None:
        seconds = {name: folder.finished[name].seconds for name in events}
        event_tables.write_raven(path, events, seconds, (spec.min_hz, spec.top_hz))

    return {
        SED_TABLE: event_tables.write_events,
        TABLE: event_tables.write_event_table,
        COUNTS: functools.partial(event_tables.write_counts, classes=run.classes),
        RAVEN: write_raven,
    }


def _writers_of(
    run: Run, item: Input, options: Extras
) -> dict[str, Callable[[Path, _Found], object]]:
    """What writes each of the files that one input gets in the output folder."""
    writers: dict[str, Callable[[Path, _Found], object]] = {
        item.stem + suffix: lambda path, found, write=write: write(path, found.detections)  # type: ignore[misc]
        for suffix, write in run.task.result_writers(options.form).items()
    }
    if options.scores:
        writers[_scores_file(item)] = lambda path, found: write_scores(
            path, found.detections.scores, run.classes
        )
    if options.audacity:
        writers[f"{item.stem}.txt"] = lambda path, found: write_audacity(path, found.events)
    if options.plot:
        part = "_{:g}-{:g}".format(*options.span) if options.span else ""
        writers[f"{item.stem}{part}.png"] = lambda path, found: path.write_bytes(
            _picture(run, item.name, found, options.span)
        )
    return writers


@contextlib.contextmanager
def _tables_kept_current(
    folder: OutputFolder, writers: Mapping[str, Callable], model: str
) -> Iterator[Callable[[], None]]:
    """The tables list all of the model's results in the folder, those of earlier calls included.

    They are written at the end, and by the function that this gives, if that takes little time.
    """
    due = 0.0

    def write(*, force: bool = False) -> None:
        nonlocal due
        if (start := time.monotonic()) < due and not force:
            return
        events = {n: folder.finished[n].events for n, own in folder.models.items() if own == model}
        for name in writers if events else ():
            with folder.writing(name) as path:
                writers[name](path, events)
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


def _results(
    run: Run,
    inputs: Sequence[Input],
    scored: Mapping[str, Path],
    scratch: Path,
    channels: Channels,
    options: Extras,
    failures: list[UserError],
) -> Iterator[tuple[Input, _Found]]:
    """Gives each input's result, from its saved scores if it has any, and else from the network."""

    def result(extracted: Extracted, found: Detections) -> _Found:
        return _Found(extracted, found, run.task.events(found, extracted.seconds))

    def saved(item: Input) -> Detections:
        return Detections(read_scores(scored[item.name])[0])

    unread = {item.name for item in inputs if item.name in scored and not options.plot}
    for item in (item for item in inputs if item.name in unread):
        seconds = info(next(iter(item.audio.values()))).seconds
        yield item, result(Extracted(scratch / "none", seconds), saved(item))
    rest = [item for item in inputs if item.name not in unread]
    for group in _extract(run, rest, scratch, channels, failures):
        fresh = run.detect([extracted for item, extracted in group if item.name not in scored])
        for item, extracted in group:
            yield item, result(extracted, saved(item) if item.name in scored else next(fresh))
            extracted.path.unlink()


def _picture(run: Run, name: str, result: _Found, span: tuple[float, float] | None) -> bytes:
    from seldjax import plots

    features = run.task.column("features", [result.extracted.path])
    return plots.png(
        picture_of(name, run.task, features, result.detections, result.events, span=span)
    )
