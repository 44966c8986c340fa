"""One recording's labels, as Audacity and Raven save them."""

from collections.abc import Collection, Sequence
from pathlib import Path

from seldjax.events import Event
from seldjax.formats.event_tables import SYNONYMS, read_labels, read_times
from seldjax.formats.tables import Table, read_table, write_table

_EVENT = ("onset", "offset", "label")
_SYNONYMS = {
    **{name: SYNONYMS[name] for name in _EVENT},
    "selection": (),
    "file": ("begin file", "begin path", *SYNONYMS["file"]),
}


def read_label_track(path: Path, *, classes: Collection[str] | None = None) -> list[Event]:
    """An Audacity label track or a Raven selection table. An empty one means no event."""
    table = read_table(path, _EVENT[:2], _SYNONYMS, headerless=True)
    if not table:
        return []
    table = _raven_rows(table) if table.header else _audacity_rows(table)
    onset, offset = read_times(table)
    table.refuse(onset == offset, "offset", "the same as the onset. Make the point label a region.")
    return list(map(Event, onset.tolist(), offset.tolist(), read_labels(table, classes)))


def write_audacity(path: Path, events: Sequence[Event]) -> None:
    rows = [(f"{e[0]:.6f}", f"{e[1]:.6f}", e[2]) for e in sorted(e[:3] for e in events)]
    write_table(path, rows, "\t")


def _audacity_rows(table: Table) -> Table:
    if len(table.columns) != len(_EVENT):
        table.fail(
            0, f"{len(table.columns)} filled columns, where a label has start, end and text."
        )
    table = table.named(_EVENT)
    # A row that starts with a backslash holds the frequencies of the label above.
    return table.where([cell != "\\" for cell in table.text("onset")])


def _raven_rows(table: Table) -> Table:
    if "label" not in table:
        table.fail(0, "the selections have no class. Add a column named Annotation.")
    if "file" in table:  # times would count from the start of the first file
        files = table.text("file")
        problem = f"but the first row's is {files[0]!r}. Save one table for each recording."
        table.refuse([file != files[0] for file in files], "file", problem)
    if "selection" not in table:
        return table
    # Raven lists a selection again for each view and channel.
    first: dict[tuple[str, ...], int] = {}
    rows = zip(*(table.text(name) for name in ("selection", "onset", "offset")), strict=True)
    return table.where([first.setdefault(row, i) == i for i, row in enumerate(rows)])
