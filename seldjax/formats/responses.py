"""A folder of measured impulse responses: SOFA files, or audio files with a table of places."""

import collections
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seldjax import geometry, limits
from seldjax.display.phrases import some
from seldjax.errors import UserError, require
from seldjax.formats.audio import AUDIO_SUFFIXES
from seldjax.formats.audio_sources import open_audio
from seldjax.formats.files import find_files
from seldjax.formats.seld_labels import PLACE_COLUMNS, read_angles
from seldjax.formats.sofa import read_sofa
from seldjax.formats.tables import NoTableError, Table, read_table

_COLUMNS = {
    "file": ("filename", "path", "response"),
    **PLACE_COLUMNS,
    **dict.fromkeys([*"xyz", "room"], ()),
}
_TABLE = "a table with the columns file, azimuth and elevation, or file, x, y and z"


class Response(NamedTuple):
    """One measurement, as its file has it."""

    path: Path
    audio: np.ndarray  # float32 (samples, channels)
    sample_rate: int
    # Where the source is, as (readings, 3) metres or unit vectors. The first is the standard's.
    places: np.ndarray
    has_distance: bool


def read_responses(folder: Path, *, skip: str) -> tuple[dict[str, list[Response]], list[str]]:
    """Returns each room's responses, and notes. SOFA files whose stem ends in `skip` are left.

    A room is a SOFA file, a value of a table's `room` column, or else a folder.
    """
    require(folder.is_dir(), f"synth.responses: {folder} is not a folder.")
    rooms: dict[str, list[Response]] = collections.defaultdict(list)
    notes, audio = [], find_files(folder, AUDIO_SUFFIXES)
    for path in find_files(folder, {".sofa"}):
        if path.stem.lower().endswith(skip):
            notes.append(f"Not used, being named for the other format: {path}.")
            continue
        sofa = read_sofa(path)
        places = np.stack([sofa.sources, sofa.written_sources], axis=1)
        rooms[str(path)] = [
            Response(path, each, sofa.sample_rate, place, True)
            for each, place in zip(sofa.responses, places, strict=True)
        ]
        if len(places) < sofa.total:
            notes.append(
                f"{path}: using {len(places):,} of {sofa.total:,} responses, spread evenly."
            )
    faults = []
    for path in find_files(folder, {".csv", ".tsv", ".txt"}) if audio else ():
        try:
            table = read_table(path, ["file"], _COLUMNS)
        except NoTableError as error:
            faults.append(f" {error}")
            continue
        for room, response in _listed(table, audio):
            rooms[room].append(response)
    placed = {response.path for room in rooms.values() for response in room}
    if unplaced := [str(path) for path in audio if path not in placed]:
        raise UserError(
            f"{some(unplaced)} cannot be placed. List each response in {_TABLE}, or move it away."
            + "".join(faults[:1])
        )
    require(bool(rooms), f"{folder} has no responses. Add SOFA files, or WAVs and {_TABLE}.")
    return rooms, notes


def _listed(table: Table, audio: list[Path]) -> list[tuple[str, Response]]:
    """The room and the response of each row."""
    if "azimuth" in table and "elevation" in table:
        places, has_distance = geometry.to_cartesian(*read_angles(table)), "distance" in table
        if has_distance:
            places *= table.numbers("distance", 0, limits.MAX_RESPONSE_METRES)[:, None]
    else:
        require(all(axis in table for axis in "xyz"), f"{table.path} must be {_TABLE}.")
        places, has_distance = np.transpose([table.numbers(axis) for axis in "xyz"]), True
    known = {str(path).casefold(): path for path in audio}
    names = (str(table.path.parent / name.replace("\\", "/")) for name in table.text("file"))
    paths = [known.get(name.casefold()) for name in names]
    table.refuse([path is None for path in paths], "file", "but no such audio is beside the table.")
    counts = collections.Counter(paths)
    table.refuse([counts[path] > 1 for path in paths], "file", "which has several rows. Keep one.")
    rooms = table.text("room") if "room" in table else [""] * len(table)
    return [
        (room or str(path.parent), Response(path, *_read(path), place[None], has_distance))
        for room, path, place in zip(rooms, filter(None, paths), places, strict=True)
    ]


def _read(path: Path) -> tuple[np.ndarray, int]:
    with open_audio(path) as reader:
        limits.check(reader.info.seconds, limits.MAX_RESPONSE_SECONDS, f"{path}: its seconds")
        return reader.read(0, reader.info.frames), reader.info.sample_rate
