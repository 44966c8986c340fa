"""Knowing files by their content, since names repeat and files get replaced."""

import hashlib
import time
from pathlib import Path

import xxhash

from seldjax.formats.files import replacing


def digest(*values: object) -> str:
    """A short name for plain values."""
    return xxhash.xxh3_128_hexdigest(repr(values).encode())


def content_id(path: Path, notes: Path) -> str:
    """A hash of the file's bytes. A note in the folder `notes` saves reading it a second time."""
    stat = path.stat()
    # The change time moves with every write, and unlike the modification time cannot be set back.
    note = notes / digest(
        stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    )
    if note.exists() and (known := note.read_text()):
        return known
    with path.open("rb") as file:
        found = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]
    if time.time() - stat.st_ctime > 2:  # else another write could share this one's timestamp
        with replacing(note) as partial:
            partial.write_text(found)
    return found
