"""Unpacking an archive into a new folder, without trusting what it holds."""

import contextlib
import functools
import gzip
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from seldjax.display.phrases import byte_size, printable, some
from seldjax.display.progress import byte_progress, warn
from seldjax.downloads import split_zip
from seldjax.errors import UserError
from seldjax.formats.files import is_hidden, require_space

# Audio packs to about two thirds. Labels pack far better, but are small.
_MOST_GROWTH, _ALLOWANCE_BYTES = 10, 500_000_000
_DISK_BLOCK_BYTES = 4096  # which even the smallest file takes


class _Member(NamedTuple):
    name: str
    size: int  # beyond which neither zipfile nor tarfile reads
    open: Callable[[], Any] | None  # None for a link or a device


class _Refused(Exception):
    """Says what is wrong with an archive."""


_BAD_ARCHIVE = (
    *(_Refused, zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError),
    RuntimeError,  # from zipfile, for a password or a method that it lacks
    *(FileExistsError, NotADirectoryError),  # for two members of one name
)


def unpack(parts: Sequence[Path], folder: Path) -> None:
    """Writes the files of a zip's `parts`, of a `.tar.gz` or of a plain file into a new `folder`.

    Every member's path and size is checked before any is written. Links are never made, and hidden
    files, such as those that macOS adds, are left out.
    """
    name = parts[-1].name
    limit = _MOST_GROWTH * sum(part.stat().st_size for part in parts) + _ALLOWANCE_BYTES
    folder.mkdir(parents=True)
    try:
        with _opened(parts) as listed:
            members, size = _checked(listed, limit)
            require_space(folder, size, f"Unpacking {name}")
            with byte_progress(f"unpacking {name}", sum(m.size for m in members)) as show:
                _write(members, folder, show)
    except _BAD_ARCHIVE as error:
        raise UserError(
            f"{parts[-1]} cannot be unpacked: {printable(str(error))}.\nNothing of it is used. "
            "Its checksum is right, so tell its publisher."
        ) from None
    if links := [member.name for member in members if not member.open]:
        warn(f"Left out of {name}, being links or devices: {some(links)}.")


@contextlib.contextmanager
def _opened(parts: Sequence[Path]) -> Iterator[Iterable[_Member]]:
    """Yields the members that are not folders."""
    path = parts[-1]
    if path.suffix == ".zip":
        with (
            split_zip.joined(parts) if len(parts) > 1 else path.open("rb") as file,
            zipfile.ZipFile(file) as zipped,
        ):
            yield (_zip_member(zipped, info) for info in zipped.infolist() if not info.is_dir())
    elif path.name.endswith(".tar.gz"):
        with tarfile.open(path, "r:gz") as tar:
            yield (_tar_member(tar, info) for info in tar if not info.isdir())
    else:
        yield [_Member(path.name, path.stat().st_size, functools.partial(path.open, "rb"))]


def _zip_member(zipped: zipfile.ZipFile, info: zipfile.ZipInfo) -> _Member:
    is_link = stat.S_ISLNK(info.external_attr >> 16)
    opener = None if is_link else functools.partial(zipped.open, info)
    return _Member(info.filename, info.file_size, opener)


def _tar_member(tar: tarfile.TarFile, info: tarfile.TarInfo) -> _Member:
    opener = functools.partial(tar.extractfile, info) if info.isfile() else None
    return _Member(info.name, info.size, opener)


def _checked(listed: Iterable[_Member], limit: int) -> tuple[list[_Member], int]:
    """The members to unpack, and the space that they take."""
    members, size = [], 0
    for member in listed:
        path = PureWindowsPath(member.name)  # which knows both kinds of slash, and drives
        if path.anchor or ".." in path.parts or not path.parts:
            raise _Refused(f"the path {member.name} leaves the folder")
        if (size := size + member.size + _DISK_BLOCK_BYTES) > limit:
            raise _Refused(f"it would grow to over {byte_size(limit)}, as no dataset does")
        if not any(map(is_hidden, path.parts)):
            members.append(member)
    return members, size


def _write(members: Iterable[_Member], folder: Path, show: Callable[[int], None]) -> None:
    done = 0
    for member in members:
        if member.open:
            path = folder / PurePosixPath(member.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with member.open() as source, path.open("xb") as output:
                shutil.copyfileobj(source, output)
        show(done := done + member.size)
