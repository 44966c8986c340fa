"""SELD label files: a row for each source in each 100 ms frame, in the forms of DCASE 2020-25."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from seldjax import geometry, limits
from seldjax.errors import UserError
from seldjax.events import Frames
from seldjax.formats.classes import ADD_CLASS
from seldjax.formats.tables import Table, read_first_row, read_table, write_table

COLUMNS = ("polar", "cartesian")  # what six columns can be

PLACE_COLUMNS = {"azimuth": ("az", "azi"), "elevation": ("el", "ele"), "distance": ("dist",)}
_SYNONYMS = {
    "frame": ("frame index", "frame number"),
    "class": ("class index", "class id", "label"),
    "track": ("source", "event", "track index", "source index"),
    **PLACE_COLUMNS,
    **dict.fromkeys([*"xyz", "onscreen"], ()),
}
# The columns after frame and class, in a file with no header.
_Form = tuple[str, ...]
_UNTRACKED = ("azimuth", "elevation")
_UNTRACKED_DISTANCE = (*_UNTRACKED, "distance")
_POLAR = ("track", *_UNTRACKED)
_POLAR_DISTANCE = (*_POLAR, "distance")
_CARTESIAN = ("track", "x", "y", "z")
_CARTESIAN_DISTANCE = (*_CARTESIAN, "distance")
_STEREO = ("track", "azimuth", "distance", "onscreen")  # in centimetres, and with no elevation

_ACCDOA_REACH = 2  # a network's x, y and z stay below this
_ROOM_REACH = 10  # and so do positions in metres
_MAX_TRACK = 2**31


def read_frames(
    path: Path,
    *,
    columns: str | None = None,
    flag: str = "columns",
    centimetres: bool = False,
    classes: int | None = None,
) -> Frames:
    """Reads one SELD label file. `read_frame_files` describes the arguments."""
    return read_frame_files(
        [path], columns=columns, flag=flag, centimetres=centimetres, classes=classes
    )[0]


def read_frame_files(
    paths: Sequence[Path],
    *,
    columns: str | None = None,
    flag: str = "columns",
    centimetres: bool = False,
    classes: int | None = None,
    need_distance: bool = False,
    stereo: bool = False,
) -> list[Frames]:
    """Reads SELD label files from one source. A file whose columns are unclear follows the others.

    Args:
        columns: whether six columns are "polar" with distance or "cartesian". By default the
            values say; if they cannot, the error asks for `flag`.
        centimetres: whether the files give distances in centimetres, as references do. The
            result is always in metres.
        classes: their number. A class index past it is an error.
        need_distance: a file with rows but no distances is an error.
        stereo: the files may have DCASE 2025's columns without saying so. A header with `onscreen`
            always does.
    """
    if columns not in (None, *COLUMNS):
        raise UserError(f"{flag} is {columns!r}, but must be {' or '.join(COLUMNS)}.")
    found: dict[int, Frames] = {}
    unclear: dict[int, Table] = {}
    forms: set[_Form] = set()

    def convert(table: Table) -> Frames:
        if need_distance and "distance" not in table:
            table.fail(0, f"no distance column. Add one, or if it is there, set {flag} to polar.")
        lacks_height = "azimuth" in table and "elevation" not in table
        is_stereo = lacks_height and (stereo or "onscreen" in table)
        return _to_frames(table, centimetres, classes, is_stereo=is_stereo)

    for i, path in enumerate(paths):
        table = read_table(path, ("frame", "class"), _SYNONYMS, headerless=True)
        if not table:
            found[i] = Frames.of()
        elif table.header:
            found[i] = convert(table)
        elif [cells[0] for cells in table.columns] == list("0123456"[: len(table.columns)]):
            table.fail(0, "this looks like pandas' column numbers. Remove it, or add a header.")
        elif form := _clear_form(table, columns, need_distance, stereo):
            forms.add(form)
            found[i] = convert(table.named(("frame", "class", *form)))
        else:
            unclear[i] = table
    for i, table in unclear.items():
        others = [form for form in forms if len(form) + 2 == len(table.columns)]
        if len(others) == 1:
            form = others[0]
        elif len(table.columns) == 5:
            form = _POLAR
            if not centimetres:  # references have many tracks, but no system writes over ten
                tracks = table.named(("frame", "class", *form))
                problem = "which could be an azimuth. Add a header that names the five columns."
                tracks.refuse(tracks.numbers("track") > _ROOM_REACH, "track", problem)
        elif need_distance:
            form = _POLAR_DISTANCE
        else:
            raise UserError(
                f"{table.path}: the last three columns could be x, y, z or azimuth, elevation, "
                f"distance. Say which with {flag} cartesian or {flag} polar."
            )
        found[i] = convert(table.named(("frame", "class", *form)))
    return [found[i] for i in range(len(paths))]


def has_stereo_header(path: Path) -> bool:
    """Tells whether a label file names DCASE 2025's columns."""
    return read_first_row(path, ("frame", "class", "onscreen"), _SYNONYMS) is not None


def write_frames(
    path: Path,
    frames: Frames,
    *,
    cartesian: bool = False,
    centimetres: bool = False,
    tracks: bool = True,
) -> None:
    """Writes `frame,class,track,azimuth,elevation[,distance]`, with no header and no rounding.

    `cartesian` writes x, y and z for the angles. `centimetres` is for references. The challenges'
    submissions have no `tracks`.
    """
    columns = [frames.frame.tolist(), frames.label.tolist(), *[frames.track.tolist()] * tracks]
    if cartesian:
        columns += geometry.to_cartesian(frames.azimuth, frames.elevation).T.tolist()
    else:
        columns += [_plain(frames.azimuth), _plain(frames.elevation)]
    if np.isfinite(frames.distance).all():
        columns.append(_plain(np.round(frames.distance * 100) if centimetres else frames.distance))
    write_table(path, zip(*columns, strict=True), ",")


def write_stereo_frames(path: Path, frames: Frames) -> None:
    """Writes DCASE 2025's columns under their header, in whole degrees and centimetres."""
    columns = [frames.frame, frames.label, frames.track, frames.azimuth, frames.distance * 100]
    rows = np.rint(np.c_[*columns, np.zeros(len(frames))]).astype(int).tolist()
    write_table(path, [["frame", "class", "source", *_STEREO[1:]], *rows], ",")


def read_angles(table: Table, *, optional: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Reads the (rows,) azimuths and elevations in degrees. Azimuths are wrapped to -180..180."""
    azimuth = _read_azimuths(table, optional=optional)
    return azimuth, table.numbers("elevation", -90, 90, optional=optional)


def _read_azimuths(table: Table, *, optional: bool = False) -> np.ndarray:
    azimuth = table.numbers("azimuth", -360, 360, optional=optional)
    return np.where(np.abs(azimuth) > 180, azimuth - np.copysign(360, azimuth), azimuth)


def _plain(values: np.ndarray) -> list[float]:
    return [int(v) if v.is_integer() else v for v in values.astype(np.float64).tolist()]


def _clear_form(
    table: Table, columns: str | None, need_distance: bool, stereo: bool
) -> _Form | None:
    """The form of a table with no header, if its width and values settle it."""
    width = len(table.columns)
    if width not in (5, 6):
        if width not in (4, 7):
            table.fail(0, f"{width} columns. Write frame,class,track,azimuth,elevation.")
        return _UNTRACKED if width == 4 else _CARTESIAN_DISTANCE
    if width == 6 and columns:
        return _POLAR_DISTANCE if columns == "polar" else _CARTESIAN
    names = [f"column {i + 1}" for i in range(width)]
    a, b, c = (table.named(names).numbers(name) for name in names[-3:])
    if stereo and width == 6 and np.isin(c, [0, 1]).all() and b.min() > 0:
        return _STEREO
    could_be_distance = c.min() > 0
    if width == 5:
        if not could_be_distance or np.abs(b).max() > 90:
            return _POLAR
        if need_distance and columns == "polar":
            return _UNTRACKED_DISTANCE
        could_be_track = a.min() >= -1 and not (a % 1).any()
        if np.abs(a).max() > _ACCDOA_REACH and (need_distance or not could_be_track):
            return _UNTRACKED_DISTANCE
        return None
    reach, whole_angles = np.abs([a, b, c]).max(), not ((a % 1).any() or (b % 1).any())
    if reach > _ROOM_REACH:
        return _POLAR_DISTANCE
    if whole_angles and could_be_distance:
        return _POLAR_DISTANCE if reach > _ACCDOA_REACH else None
    return _CARTESIAN if reach <= _ACCDOA_REACH or (c.min() < 0 and not whole_angles) else None


def _to_frames(table: Table, centimetres: bool, classes: int | None, *, is_stereo: bool) -> Frames:
    frame = table.integers("frame", 0, limits.MAX_FRAME)
    crowded, counts = np.unique(frame, return_counts=True)
    what = f"{table.path}: the number of events in frame {crowded[counts.argmax()]}"
    limits.check(counts.max(), limits.MAX_EVENTS_PER_FRAME, what)
    label = table.integers("class", 0, limits.MAX_CLASSES - 1)
    if classes is not None:
        problem = f"but the {classes} classes count from 0. Correct it, or {ADD_CLASS}."
        table.refuse(label >= classes, "class", problem)
    track = table.integers("track", -1, _MAX_TRACK) if "track" in table else np.zeros_like(frame)
    if is_stereo:
        azimuth, elevation = _read_azimuths(table), np.zeros(len(table))
    elif "azimuth" in table and "elevation" in table:
        azimuth, elevation = read_angles(table)
    elif all(axis in table for axis in "xyz"):
        vectors = np.stack([table.numbers(axis) for axis in "xyz"], axis=-1)
        # Whole angles come back whole, so a hit at exactly 20 degrees is judged as in polar files.
        azimuth, elevation = np.round(geometry.to_polar(vectors), 10)
    else:
        raise UserError(f"{table.path} needs the columns azimuth and elevation, or x, y and z.")
    distance = np.full(len(table), np.nan)
    if "distance" in table:
        distance = table.numbers("distance", 0)
        # No scene lies within 20 cm. Such small numbers are metres, as SpatialScaper writes them.
        if is_stereo or (centimetres and distance.max() >= 2 * _ROOM_REACH):
            distance = distance / 100
    return Frames(frame, label, track, azimuth, elevation, distance)
