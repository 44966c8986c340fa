"""Finding files, and writing them whole or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

from seldjax.display.phrases import byte_size
from seldjax.errors import UserError

_SYSTEM_FOLDERS = ("__MACOSX", "lost+found", "System Volume Information", "$RECYCLE.BIN")
UNFINISHED = "DOWNLOAD-UNFINISHED"  # a file that is in a dataset while `download` moves it in


def is_hidden(name: str) -> bool:
    """Tells whether a file or folder is hidden, or is one that an operating system keeps."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def find_files(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """Lists the files at any depth, sorted, or only those with one of the lower-case `suffixes`.

    Hidden files and folders are skipped, as are those that an operating system keeps on a disk.
    """
    found, seen = [], set()
    for parent, children, names in os.walk(folder, onerror=_refuse_unlisted, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:  # a link back to a folder that is already listed
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(c for c in children if not is_hidden(c))
        found += [
            Path(parent, name)
            for name in names
            if not is_hidden(name)
            and (suffixes is None or os.path.splitext(name)[1].lower() in suffixes)
        ]
    return sorted(found)


def _refuse_unlisted(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise UserError(
            f"{error.filename} cannot be listed: {error.strerror}. Make it readable, or move it."
        )


def require_space(
    folder: Path, size: int, what: str, remedy: str = "Free some space and run the command again"
) -> None:
    """Refuses unless the disk of `folder` has `size` bytes free for `what`."""
    if size > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"{what} needs {byte_size(size)}, but its disk has {byte_size(free)} free. {remedy}, "
            "or choose another --output."
        )


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write, which becomes `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        # A failed write names no file, and a failed open only the hidden one.
        if error.errno and error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
