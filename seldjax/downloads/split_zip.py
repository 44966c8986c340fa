"""Reading the parts of a split zip as one archive, with no joined copy on disk.

Laid end to end, the parts hold each member whole. But the directory counts a member's offset from
the start of its own part, which `zipfile` cannot follow. So a corrected directory is kept in
memory, and is read as if it came after the last part. The records are those of PKWARE's APPNOTE,
sections 4.3 and 4.5.3, where a part is called a disk.
"""

import bisect
import collections
import contextlib
import io
import itertools
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

_END = struct.Struct("<4s4H2LH")
_END_64 = struct.Struct("<4sQ2H2L4Q")
_LOCATOR = struct.Struct("<4sLQL")  # of `_END_64`
_ENTRY = struct.Struct("<4s6H3L5H2L")
_Entry = collections.namedtuple(
    "_Entry",
    "signature made_by needs flags method time date crc packed_size size name_length extra_length "
    "comment_length part internal_attributes external_attributes offset",
)
_END_MARK, _END_64_MARK, _LOCATOR_MARK, _ENTRY_MARK = b"PK\5\6", b"PK\6\6", b"PK\6\7", b"PK\1\2"
_FULL_16, _FULL_32 = 0xFFFF, 0xFFFF_FFFF  # a full field says that its value is in a Zip64 record
_ZIP64_TAG = 1
_ZIP64_FIELDS = (
    ("size", _FULL_32, "<Q"),
    ("packed_size", _FULL_32, "<Q"),
    ("offset", _FULL_32, "<Q"),
    ("part", _FULL_16, "<L"),
)


class _Chain(io.RawIOBase):
    """Reads several files as one."""

    def __init__(self, files: Sequence[IO[bytes]]) -> None:
        sizes = [file.seek(0, io.SEEK_END) for file in files]
        *self.starts, self.size = itertools.accumulate(sizes, initial=0)
        self._files, self._position = files, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        index = bisect.bisect_right(self.starts, self._position) - 1
        self._files[index].seek(self._position - self.starts[index])
        data = self._files[index].read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def read_at(self, position: int, size: int) -> bytes:
        self.seek(position)
        data = b""
        while len(data) < size and (more := self.read(size - len(data))):
            data += more
        return data


@contextlib.contextmanager
def joined(parts: Sequence[Path]) -> Iterator[IO[bytes]]:
    """Yields a file that `zipfile` can open, given the paths of `.z01`, `.z02`, ... and `.zip`."""
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(part.open("rb")) for part in parts]
        chain = _Chain(files)
        try:
            entries = list(_corrected(_read_directory(chain), chain.starts))
        except (struct.error, IndexError):
            raise BadZipFile("its directory is damaged") from None
        directory = b"".join(entries)
        ending = _end_records(len(entries), len(directory), chain.size)
        yield io.BufferedReader(_Chain([*files, io.BytesIO(directory + ending)]))


def _read_directory(chain: _Chain) -> bytes:
    reach = min(chain.size, _LOCATOR.size + _END.size + _FULL_16)  # a comment may come last
    before, mark, after = chain.read_at(chain.size - reach, reach).rpartition(_END_MARK)
    if not mark:
        raise BadZipFile("it has no directory")
    _, last_part, part, _, _, size, offset, _ = _END.unpack_from(mark + after)
    if last_part not in (len(chain.starts) - 1, _FULL_16):
        raise BadZipFile(f"it should have {last_part + 1} parts, not {len(chain.starts)}")
    if (locator := before[-_LOCATOR.size :]).startswith(_LOCATOR_MARK):
        _, part, offset, _ = _LOCATOR.unpack(locator)
        end = chain.read_at(chain.starts[part] + offset, _END_64.size)
        *_, part, _, _, size, offset = _END_64.unpack(end)
    return chain.read_at(chain.starts[part] + offset, min(size, chain.size))


def _corrected(directory: bytes, starts: Sequence[int]) -> Iterator[bytes]:
    """Gives each entry with its offset counted from the first part. That can pass 4 GB."""
    stream = io.BytesIO(directory)
    while header := stream.read(_ENTRY.size):
        entry = _Entry._make(_ENTRY.unpack(header))
        if entry.signature != _ENTRY_MARK:
            raise BadZipFile("its directory is damaged")
        name = stream.read(entry.name_length)
        entry = _widened(entry, stream.read(entry.extra_length))
        stream.read(entry.comment_length)
        offset = starts[entry.part] + entry.offset
        extra = struct.pack("<2H3Q", _ZIP64_TAG, 24, entry.size, entry.packed_size, offset)
        entry = entry._replace(size=_FULL_32, packed_size=_FULL_32, offset=_FULL_32, part=0)
        yield _ENTRY.pack(*entry._replace(extra_length=len(extra), comment_length=0)) + name + extra


def _widened(entry: _Entry, extra: bytes) -> _Entry:
    """Puts in an entry's full fields the values from the Zip64 record among its extras."""
    while len(extra) >= 4:
        tag, length = struct.unpack_from("<2H", extra)
        values, extra = io.BytesIO(extra[4 : 4 + length]), extra[4 + length :]
        for field, full, layout in _ZIP64_FIELDS:
            if tag == _ZIP64_TAG and getattr(entry, field) == full:
                (value,) = struct.unpack(layout, values.read(struct.calcsize(layout)))
                entry = entry._replace(**{field: value})
    return entry


def _end_records(count: int, size: int, offset: int) -> bytes:
    """What ends a Zip64 archive of one part, whose directory has this place and `count` entries."""
    version, rest = 45, _END_64.size - 12
    return (
        _END_64.pack(_END_64_MARK, rest, version, version, 0, 0, count, count, size, offset)
        + _LOCATOR.pack(_LOCATOR_MARK, 0, offset + size, 1)
        + _END.pack(_END_MARK, 0, 0, _FULL_16, _FULL_16, _FULL_32, _FULL_32, 0)
    )
