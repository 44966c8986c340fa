"""Tables with a row for each event or clip: DESED's, and the user's own."""

import collections
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from seldjax import limits
from seldjax.display.phrases import some
from seldjax.events import ANNOTATED, Event, Spans
from seldjax.formats.classes import ADD_CLASS, spelt_as
from seldjax.formats.seld_labels import PLACE_COLUMNS, read_angles
from seldjax.formats.tables import BLANKS, Table, read_table, write_table

SYNONYMS = {
    "file": ("filename", "audio file", "sound file", "path", "file path", "recording", "clip"),
    "onset": ("start", "begin", "onset time", "start time", "begin time"),
    "offset": ("end", "stop", "offset time", "end time", "stop time"),
    "label": ("event_label", "annotation", "class", "class name", "species", "event", "category"),
    **PLACE_COLUMNS,
}
_FILE = {"file": SYNONYMS["file"]}
_EVENT = ("file", "onset", "offset", "label")
_TOTAL = re.compile(r"((grand )?total|sum):?", re.IGNORECASE)  # a spreadsheet's last row
_FORMULA = re.compile(r"'*[=+\-@\s]|.*\s$", re.DOTALL)  # or a name whose spaces would be trimmed


def read_events(
    path: Path, *, classes: Collection[str] | None = None, directions: bool = False
) -> dict[str, list[Event]]:
    """Reads each file's events, in the table's order. A name alone is a file with no event.

    With `classes`, any other label is an error. With `directions`, so is an event without angles.
    """
    required = (*_EVENT, "azimuth", "elevation") if directions else _EVENT
    table = read_table(path, required, SYNONYMS)
    events: dict[str, list[Event]] = {name: [] for name in file_names(table)}
    table = event_rows(table)
    for name, event in zip(file_names(table), events_in(table, classes, directions), strict=True):
        events[name].append(event)
    return events


def events_in(table: Table, classes: Collection[str] | None, directions: bool) -> list[Event]:
    """Makes an `Event` of each row. With `directions`, all but `annotated` spans need angles."""
    labels = read_labels(table, classes)
    columns = [*(times.tolist() for times in read_times(table)), labels]
    if "azimuth" in table and "elevation" in table:
        if directions:
            read_angles(table.where([label != ANNOTATED for label in labels]))
        places = [*read_angles(table, optional=True)]
        if "distance" in table:
            places.append(table.numbers("distance", 0, optional=True))
        columns += [np.where(np.isnan(p), None, p).tolist() for p in places]  # type: ignore[call-overload]
    return list(map(Event, *columns))


def read_spans(path: Path, classes: Sequence[str]) -> tuple[list[str], Spans]:
    """Reads an events table as its file names, and as `Spans` whose `clip` indexes those names."""
    table = read_table(path, _EVENT, SYNONYMS)
    clips = {name: i for i, name in enumerate(dict.fromkeys(file_names(table)))}
    table = event_rows(table)
    labels = {name: i for i, name in enumerate(classes)}
    table = table.where([name.lower() != ANNOTATED for name in table.text("label")])
    return list(clips), Spans(
        np.array([clips[name] for name in file_names(table)], np.int64),
        np.array([labels[name] for name in read_labels(table, classes)], np.int64),
        *read_times(table),
    )


def read_weak(path: Path, *, classes: Collection[str] | None = None) -> dict[str, tuple[str, ...]]:
    """Reads each clip's labels from DESED's `filename` and comma-joined `event_labels` columns."""
    synonyms = {**_FILE, "event_labels": ("labels", "tags")}
    table = read_table(path, synonyms, synonyms)
    tags: dict[str, tuple[str, ...]] = {}
    for row, (name, cell) in enumerate(
        zip(file_names(table), table.text("event_labels"), strict=True)
    ):
        labels = [] if cell in BLANKS else [s.strip() for s in cell.split(",") if s.strip()]
        labels = spelt_as(labels, classes or ())
        for label in labels:
            if classes is not None and label not in classes:
                table.fail(row, f"a label is {label!r}, {unknown_class(classes)}")
        tags[name] = tuple(dict.fromkeys([*tags.get(name, ()), *labels]))
    return tags


def read_filenames(path: Path) -> list[str]:
    """Reads the distinct names in a table's `filename` column, in order."""
    return list(dict.fromkeys(file_names(read_table(path, _FILE, _FILE))))


def read_durations(path: Path) -> dict[str, float]:
    """Reads each file's length in seconds. A file may be listed again with the same length."""
    synonyms = {**_FILE, "duration": ("length", "seconds")}
    table = read_table(path, synonyms, synonyms)
    table = table.where([not _TOTAL.fullmatch(name) for name in table.text("file")])
    seconds = table.numbers("duration", 0, limits.MAX_SECONDS)
    table.refuse(seconds == 0, "duration", "but must be above zero.")
    durations: dict[str, float] = {}
    for row, (name, value) in enumerate(zip(file_names(table), seconds.tolist(), strict=True)):
        if durations.setdefault(name, value) != value:
            table.fail(row, f"{name} lasts {value} s here and {durations[name]} s above. Keep one.")
    return durations


def read_times(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Reads the (rows,) onsets and offsets in seconds, and refuses an offset before its onset."""
    onset, offset = (table.numbers(name, 0, limits.MAX_SECONDS) for name in ("onset", "offset"))
    table.refuse(offset < onset, "offset", "before the onset. It is the event's end, in seconds.")
    return onset, offset


def read_labels(table: Table, classes: Collection[str] | None) -> list[str]:
    """Reads the `label` column, with any spelling of `annotated` put in lower case.

    It refuses an empty label, one outside `classes`, or with no `classes` two spellings of one.
    """
    labels = spelt_as(_names(table, "label"), classes or ())
    if spellings_of_annotated := {name for name in set(labels) if name.lower() == ANNOTATED}:
        labels = [ANNOTATED if name in spellings_of_annotated else name for name in labels]
    distinct = dict.fromkeys(labels)
    distinct.pop(ANNOTATED, None)
    if "" in distinct:
        table.fail(labels.index(""), "the event has no label. Name its class, or remove the row.")
    limits.check(len(distinct), limits.MAX_CLASSES, f"The number of classes in {table.path}")
    if classes is not None and (unknown := distinct.keys() - classes):
        table.refuse([label in unknown for label in labels], "label", unknown_class(classes))
    spellings: dict[str, str] = {}
    for label in distinct if classes is None else ():
        first = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)
        if first != label:
            problem = f"the label {label!a} is {first!a} above. Spell each class in one way."
            table.fail(labels.index(label), problem)
    return labels


def to_spans(events: Iterable[Sequence[Event]], classes: Sequence[str]) -> Spans:
    """Converts a list of events for each clip to `Spans`, whose labels index `classes`."""
    labels = {name: i for i, name in enumerate(classes)}
    return Spans.of(
        [(i, labels[e.label], e.onset, e.offset) for i, clip in enumerate(events) for e in clip]
    )


def write_events(
    path: Path, events: Mapping[str, Sequence[Event]], *, list_empty: bool = False
) -> None:
    """Writes DESED's table, sorted and unrounded. `list_empty` adds the clips with no event."""
    rows: list[Sequence[object]] = [("filename", "onset", "offset", "event_label")]
    for name in sorted(events):
        clip = sorted((float(e.onset), float(e.offset), e.label) for e in events[name])
        rows += [(name, *event) for event in clip or [("", "", "")] * list_empty]  # type: ignore[list-item]
    write_table(path, rows, "\t")


def _fields_given(events: Mapping[str, Sequence[Event]]) -> tuple[str, ...]:
    given = {i for clip in events.values() for e in clip for i, v in enumerate(e) if v is not None}
    return Event._fields[: max(given, default=2) + 1]


def write_event_table(path: Path, events: Mapping[str, Sequence[Event]]) -> None:
    """Writes every file's events as a CSV, in which a spreadsheet takes no name for a formula."""
    has_confidence = any(e.confidence is not None for clip in events.values() for e in clip)
    fields = (*_fields_given(events), *["confidence"] * has_confidence)
    rows: list[Sequence[object]] = [("file", *fields)]
    for name in sorted(events):
        clip = [[getattr(e, f) for f in fields] for e in sorted(events[name], key=lambda e: e[:3])]
        rows += [[_own_cell(v) for v in (name, *e)] for e in clip or [[None] * len(fields)]]
    write_table(path, rows, ",")


def write_counts(path: Path, events: Mapping[str, Sequence[Event]], classes: Sequence[str]) -> None:
    """Writes a CSV of how many events each file has, with a column for each class."""
    rows: list[Sequence[object]] = [["file", *map(_own_cell, classes)]]
    for name in sorted(events):
        counts = collections.Counter(event.label for event in events[name])
        rows.append([_own_cell(name), *(counts[label] for label in classes)])
    write_table(path, rows, ",")


def write_raven(
    path: Path,
    events: Mapping[str, Sequence[Event]],
    seconds: Mapping[str, float],
    band: tuple[float, float],
) -> None:
    """Writes a Raven selection table of files that last `seconds`, and are opened in name order.

    Raven's times run on from file to file. Every selection spans the `band`, in hertz.
    """
    places = _fields_given(events)[3:]
    header = "Selection,View,Channel,Begin Time (s),End Time (s),Low Freq (Hz),High Freq (Hz),"
    header += "Begin File,File Offset (s),Annotation,Score"
    rows: list[Sequence[object]] = [[*header.split(","), *map(str.title, places)]]
    start = 0.0
    for name in sorted(events):
        for event in sorted(events[name], key=lambda e: e[:3]):
            cells = [start + event.onset, start + event.offset, *band, name, event.onset]
            cells += [event.label, event.confidence, *event[3 : 3 + len(places)]]
            rows.append([len(rows), "Spectrogram 1", 1, *map(_own_cell, cells)])
        start += seconds[name]
    write_table(path, rows, "\t")


def write_audacity(path: Path, events: Sequence[Event]) -> None:
    """Writes an Audacity label track: each event's onset and offset in seconds, and its label."""
    rows = [(f"{e[0]:.6f}", f"{e[1]:.6f}", e[2]) for e in sorted(e[:3] for e in events)]
    write_table(path, rows, "\t")


def write_weak(path: Path, tags: Mapping[str, Iterable[str]]) -> None:
    """Writes DESED's table of weak labels: each file with its classes, joined by commas."""
    rows = [(name, ",".join(sorted(set(tags[name])))) for name in sorted(tags)]
    write_table(path, [("filename", "event_labels"), *rows], "\t")


def write_durations(path: Path, durations: Mapping[str, float]) -> None:
    """Writes DESED's table of each file's length in seconds."""
    write_table(path, [("filename", "duration"), *sorted(durations.items())], "\t")


def _own_cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return "" if value is None else round(float(value), 6)  # type: ignore[arg-type]


def _names(table: Table, column: str) -> list[str]:
    """A column of an events table, without the apostrophes that `_own_cell` adds."""
    if table.header and table.header[table.index["label"]] != "event_label":
        cells = table.cells(column)
        return [c[1:] if c[:1] == "'" and _FORMULA.match(c, 1) else c.strip() for c in cells]
    return table.text(column)


def file_names(table: Table) -> list[str]:
    """Reads the `file` column, and refuses an empty cell."""
    names = _names(table, "file") if "label" in table else table.text("file")
    if "" in names:
        table.fail(names.index(""), "the file name is empty. Write it on every row.")
    return names


def event_rows(table: Table) -> Table:
    """Drops the rows that only name a clip with no event."""
    cells = zip(*(table.text(name) for name in _EVENT[1:]), strict=True)
    return table.where([not BLANKS.issuperset(row) for row in cells])


def unknown_class(classes: Collection[str]) -> str:
    """Returns the end of the error message for a label that is not one of `classes`."""
    return f"which is not one of the classes ({some(classes, 20)}). Correct it, or {ADD_CLASS}."
