"""The one reader of a user's labels, for `train`, `inspect` and `score`.

A file is known by its content: a table of events, a Raven selection table, an Audacity label
track, or a table of clip labels with no times.
"""

import dataclasses
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from seldjax.errors import UserError, require
from seldjax.events import ANNOTATED, Event
from seldjax.formats import event_tables
from seldjax.formats.event_tables import SYNONYMS, file_names
from seldjax.formats.tables import BLANKS, NoTableError, Table, read_first_row, read_table

LABEL_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".lab", ".ann"})
SURE = 0.5  # a row with less confidence is not plainly an event

_EVENT = ("onset", "offset", "label")
_LABEL_COLUMNS = ("chosen", "label", "several")  # "chosen" is the user's `label_column`
_RAVEN_FILE = ("begin file", "begin path")
_SEVERAL_LABELS = ("event_labels", "labels", "tags", "classes")
_COLUMNS = SYNONYMS | {
    "file": (*_RAVEN_FILE, *SYNONYMS["file"]),
    "label": (*SYNONYMS["label"], "common name", "scientific name", "species code"),
    "split": ("subset",),
    "group": (),
    "confidence": ("probability",),
    "low_hz": ("low freq", "low frequency"),
    "selection": (),
    "file offset": (),
    "raven file": _RAVEN_FILE,
    "several": _SEVERAL_LABELS,
}
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Words of a column that holds times, under a name or in a unit that is not read.
_START = re.compile(r"start|begin|onset|^(from|time|t_?min|t0)(?![a-z])", re.IGNORECASE)
_END = re.compile(r"(?<![a-z])end|stop|offset|duration|^(to|t_?max|t1)(?![a-z])", re.IGNORECASE)
_CHOOSE = "name the column with --label-column (data.label_column)"
_NO_EVENT = "nocall"  # BirdNET's row for a file in which it found nothing


@dataclasses.dataclass(frozen=True)
class LabelOptions:
    """Holds what the user has said about how to read their labels."""

    label_column: str | None = None  # the column that holds the class
    min_confidence: float | None = None  # rows under it are no events


@dataclasses.dataclass
class Labels:
    """Holds what one label file says about one recording."""

    events: list[Event] = dataclasses.field(default_factory=list)  # with any `annotated` spans
    tags: list[str] | None = None  # weak labels, instead of events
    split: str | None = None
    group: str | None = None
    low_hz: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # of events, by class

    @property
    def classes(self) -> set[str]:
        """Returns the class names in its events or tags. `annotated` is not one."""
        return {*(event.label for event in self.events), *(self.tags or ())} - {ANNOTATED}


def read_label_file(
    path: Path,
    options: LabelOptions | None = None,
    *,
    classes: Collection[str] | None = None,
    directions: bool = False,
) -> dict[str | None, Labels]:
    """Reads a label file of any kind, and returns the labels by each recording's name.

    A track names no recording, so its key is None. With `classes`, any other label is an error.
    With `directions`, so is an event without angles. A file that holds no labels at all raises
    `NoTableError`.
    """
    options = options or LabelOptions()
    table = _open(path, options)
    if not table.header:
        return {None: _audacity_track(table, classes, directions)}
    names = file_names(table) if "file" in table else [None]
    found: dict[str | None, Labels] = {name: Labels() for name in names}
    if "file" in table:
        _read_places(table, found)
    if "onset" not in table:
        _read_tags(_confident(table, options), classes, found)
        for labels in found.values():
            labels.tags = labels.tags or []
        return found
    if not table:  # Raven's table of a recording with no selection
        return {None: Labels()} if "selection" in table else found
    if "label" not in table:
        table.fail(0, f"the events have no class. Add a column named Annotation, or {_CHOOSE}.")
    if directions and (lacking := [a for a in ("azimuth", "elevation") if a not in table]):
        advice = " If all sources are level, add a column of 0." * (lacking == ["elevation"])
        raise UserError(
            f"{path} needs directions for SELD (not found: {', '.join(lacking)}).{advice}"
        )
    table = event_tables.event_rows(table)
    table = table.where([label != _NO_EVENT for label in table.text("label")])
    table = _once_each(_confident(table, options))
    timed = [not BLANKS.issuperset(row) for row in zip(*map(table.text, _EVENT[:2]), strict=True)]
    if "file" not in table or directions:
        timed = [True] * len(table)
    _read_events(table.where(timed), classes, directions, found)
    _read_tags(table.where([not is_timed for is_timed in timed]), classes, found)
    return found


def kind_of_file(path: Path, options: LabelOptions) -> str | None:
    """Tells from its first row what a file is meant to be, even if `read_label_file` refuses it.

    Returns "directions" or "events" for a table of events with or without angles, "track" for one
    recording's events, "clips" for labels with no times, and None for any other file.
    """
    columns = _columns(options)
    for required in (_EVENT[:2], *(("file", label) for label in _LABEL_COLUMNS)):
        if not (first := read_first_row(path, required, columns)):
            continue
        header, index = first
        if "onset" not in required and not _has_times(header, index):
            return "clips"
        if "azimuth" in index and "elevation" in index:
            return "directions"
        return "events" if "file" in index else "track"
    row, _ = read_first_row(path, _EVENT[:2], columns, headerless=True) or ([], {})
    return "track" if sum(bool(cell.strip()) for cell in row) == len(_EVENT) else None


def _columns(options: LabelOptions) -> dict:
    return _COLUMNS | {"chosen": (options.label_column,)} if options.label_column else _COLUMNS


def _has_times(header: list[str], index: dict[str, int]) -> bool:
    is_pair = all(any(map(words.search, header)) for words in (_START, _END))
    return is_pair or "onset" in index or "offset" in index


def _open(path: Path, options: LabelOptions) -> Table:
    columns = _columns(options)
    try:
        table = read_table(path, _EVENT[:2], columns, headerless=True)
    except NoTableError as error:
        table = _clip_table(path, columns, error)
    if not table.header and len(table.columns) not in (0, len(_EVENT)):
        # Numbers in other columns of a table of clips look like rows with no header.
        problem = f"{len(table.columns)} filled columns, where a label has start, end and text."
        table = _clip_table(
            path, columns, NoTableError(f"{path}, line {table.lines[0]}: {problem}")
        )
    if options.label_column and table.header:
        require("chosen" in table, f"{path} has no column {options.label_column!r}. Add it.")
        return dataclasses.replace(table, index=table.index | {"label": table.index["chosen"]})
    if "several" in table and "label" not in table:
        return dataclasses.replace(table, index=table.index | {"label": table.index["several"]})
    return table


def _clip_table(path: Path, columns: dict, otherwise: NoTableError) -> Table:
    for label in _LABEL_COLUMNS:
        try:
            table = read_table(path, ("file", label), columns)
        except NoTableError:
            continue
        if _has_times(table.header, table.index):  # so it is a broken table of events
            raise UserError(
                f"{path} has times, but not the columns onset and offset. Name them so, and give "
                "each event's start and end in seconds. For clip labels, remove the times."
            )
        return table
    raise otherwise


def _audacity_track(table: Table, classes: Collection[str] | None, directions: bool) -> Labels:
    if directions:
        raise NoTableError(f"{table.path} has no header with azimuth and elevation.")
    if not table:
        return Labels()
    table = table.named(_EVENT)
    # A row that starts with a backslash holds the frequencies of the label above.
    is_range = np.array([cell == "\\" for cell in table.text("onset")])
    low = np.full(len(table) + 1, np.nan)
    low[:-1][is_range] = table.where(is_range.tolist()).numbers("offset")
    labels = Labels()
    rows = table.where((~is_range).tolist())
    _refuse_points(rows)
    _add([labels] * len(rows), event_tables.events_in(rows, classes, False), low[1:][~is_range])
    return labels


def _refuse_points(table: Table) -> None:
    onset, offset = event_tables.read_times(table)
    table.refuse(onset == offset, "offset", "the same as the onset. Make the point label a region.")


def _confident(table: Table, options: LabelOptions) -> Table:
    if "confidence" not in table or not table.has_numbers("confidence"):
        return table
    confidence = table.numbers("confidence", optional=True)
    if options.min_confidence is not None:
        return table.where((~(confidence < options.min_confidence)).tolist())
    advice = "Set the least that counts with --min-confidence (data.min_confidence)."
    table.refuse(confidence < SURE, "confidence", f"so the row may be no event. {advice}")
    return table


def _once_each(table: Table) -> Table:
    """Raven lists a selection again for each view and channel."""
    if "selection" not in table:
        return table
    columns = [name for name in ("selection", "file", *_EVENT) if name in table]
    first: dict[tuple[str, ...], int] = {}
    rows = zip(*map(table.text, columns), strict=True)
    return table.where([first.setdefault(row, i) == i for i, row in enumerate(rows)])


def _read_events(
    table: Table, classes: Collection[str] | None, directions: bool, found: dict[str | None, Labels]
) -> None:
    names = file_names(table) if "file" in table else [None] * len(table)
    events = event_tables.events_in(table, classes, directions)
    unlabelled = [e.label in BLANKS and e.label not in (classes or ()) for e in events]
    table.refuse(unlabelled, "label", "which means none. Name its class, or remove the row.")
    if "file" not in table or "selection" in table:
        _refuse_points(table)
    # Raven's own times count from the start of the first file that was open.
    if "file offset" in table:
        onsets = table.numbers("file offset", 0).tolist()
        if "file" not in table and table:
            starts = np.subtract([event.onset for event in events], onsets)
            problem = "so the table covers several recordings. Add Raven's Begin File measurement."
            table.refuse(abs(starts - starts[0]) > 0.01, "file offset", problem)
        events = [
            event._replace(onset=onset, offset=round(onset + event.offset - event.onset, 9))
            for event, onset in zip(events, onsets, strict=True)
        ]
    elif "raven file" in table and table:
        problem = f"but the first row's is {names[0]!r}. Add Raven's File Offset measurement."
        table.refuse([name != names[0] for name in names], "file", problem)
    has_low = "low_hz" in table and table.has_numbers("low_hz")
    low = table.numbers("low_hz", optional=True) if has_low else np.full(len(table), np.nan)
    _add([found[name] for name in names], events, low)


def _add(owners: list[Labels], events: list[Event], low_hz: np.ndarray) -> None:
    for labels, event, low in zip(owners, events, low_hz.tolist(), strict=True):
        labels.events.append(event)
        if low >= 0:
            labels.low_hz.setdefault(event.label, []).append(low)


def _read_tags(
    table: Table, classes: Collection[str] | None, found: dict[str | None, Labels]
) -> None:
    """A cell holds several labels if its column's name says so, or its parts are labels too."""
    if not table:
        return
    cells = table.text("label")
    alone, several = set(cells), table.index.get("several") == table.index["label"]
    rows: list[int] = []
    tags: list[str] = []
    for row, cell in enumerate(cells):
        parts = [part.strip() for part in re.split("[,;|]", cell) if part.strip()]
        is_list = several or (alone.intersection(parts) and cell not in (classes or ()))
        own = [] if cell in BLANKS else parts if is_list else [cell]
        rows += [row] * len(own)
        tags += own
    lines = [table.lines[row] for row in rows]
    one_each = Table(table.path, [], [tags], {"label": 0}, lines, table.separator)
    names = file_names(table)
    for row, tag in zip(rows, event_tables.read_labels(one_each, classes), strict=True):
        labels = found[names[row]]
        if labels.events or tag == ANNOTATED:
            table.fail(row, f"{tag!r} has no times, which it needs here. Add its onset and offset.")
        labels.tags = list(dict.fromkeys([*(labels.tags or ()), tag]))


def _read_places(table: Table, found: dict[str | None, Labels]) -> None:
    """Each recording's split and group, which any one of its rows may give."""
    names = file_names(table)
    for column in (name for name in ("split", "group") if name in table):
        cells = table.text(column)
        if column == "split":
            cells = [_SPLITS.get(cell.lower(), cell) for cell in cells]
            unknown = [cell not in ("", *_SPLITS) for cell in cells]
            table.refuse(unknown, column, "but must be train, val or test.")
        given: dict[str, str] = {}
        for row, (name, cell) in enumerate(zip(names, cells, strict=True)):
            if cell and given.setdefault(name, cell) != cell:
                table.fail(row, f"{name} is in both {given[name]} and {cell}. Keep a file in one.")
        if given:
            lacking = [name not in given for name in names]
            table.refuse(lacking, column, "but other files have one. Give every file one.")
        for name, cell in given.items():
            setattr(found[name], column, cell)
