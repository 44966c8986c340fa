"""The ways to state an array: a preset's name, its positions as text, or a table of them."""

import re
from pathlib import Path

import numpy as np

from seldjax.errors import UserError, require
from seldjax.formats.tables import read_table, write_table
from seldjax.microphones import PRESETS, MicArray

ARRAY_FILE = "array.csv"  # in a dataset, it states the array


def read_array(value: str) -> MicArray:
    """Returns the array that `data.array` states, which `str` turns back into such a value."""
    if preset := PRESETS.get(value.strip().lower()):
        return preset
    if re.fullmatch(r"[-+\d.eE,;\s]+", value):
        try:
            rows = np.array([row.split(",") for row in value.strip("; ").split(";")], float)
        except ValueError:
            raise UserError(f"data.array is {value!r}. Write x,y,z; x,y,z; and so on.") from None
        return MicArray.of(rows, "data.array")
    require(
        (path := Path(value).expanduser()).is_file(),
        f"data.array is {value!r}, which is no file. Give a CSV of x,y,z in metres, or one of "
        f"{', '.join(PRESETS)}.",
    )
    return read_positions(path)


def read_positions(path: Path) -> MicArray:
    """Reads a table with the columns x, y and z, in metres, and a row for each channel."""
    table = read_table(path, "xyz", {**dict.fromkeys("xyz", ()), "channel": ()})
    positions = np.transpose([table.numbers(axis) for axis in "xyz"])
    if "channel" in table and table.has_numbers("channel"):
        out_of_order = np.diff(table.numbers("channel"), prepend=-np.inf) <= 0
        table.refuse(out_of_order, "channel", "but the rows must be in the order of the channels.")
    return MicArray.of(positions, path)


def write_positions(path: Path, array: MicArray) -> None:
    """Writes what `read_positions` reads."""
    write_table(path, ["xyz", *array.positions], ",")
