"""Split zips, and archives that must not be trusted."""

import shutil
import stat
import struct
import tarfile
import zipfile
from types import SimpleNamespace

import pytest

from seldjax.downloads.unpack import unpack
from seldjax.errors import UserError
from tests.downloads.zenodo_mock import SPLIT_ZIPS, contents, tarred, tau_audio, zipped

PACKERS = {"a.zip": zipped, "a.tar.gz": tarred}


@pytest.fixture
def unpacked(tmp_path):
    def unpacked(name, data):
        (tmp_path / name).write_bytes(data)
        unpack([tmp_path / name], tmp_path / "in/out")
        return contents(tmp_path / "in/out")

    return unpacked


def parts_of(year):
    return sorted((SPLIT_ZIPS / str(year)).iterdir())


def patched(data, mark, offset, layout, *values):
    """A zip with other values in its last record that starts with `mark`."""
    data = bytearray(data)
    struct.pack_into(layout, data, data.rindex(mark) + offset, *values)
    return data


@pytest.mark.parametrize(("year", "count", "is_zip64"), [(2020, 3, False), (2021, 2, True)])
def test_info_zips_parts_are_read_as_one(year, count, is_zip64, tmp_path):
    parts = parts_of(year)
    assert (len(parts), b"PK\6\6" in parts[-1].read_bytes()) == (count, is_zip64)
    unpack(parts, tmp_path / "out")
    assert contents(tmp_path / "out") == tau_audio(year)


def test_a_member_that_lies_past_4_gb_is_found(tmp_path):
    parts = [tmp_path / "a.z01", tmp_path / "a.zip"]
    with parts[0].open("wb") as file:
        file.truncate(2**32)  # as TAU-NIGENS 2021's is, but sparse
    data = patched(zipped({"far": b"away" * 100}), b"PK\1\2", 34, "<H", 1)
    parts[1].write_bytes(patched(data, b"PK\5\6", 4, "<2H", 1, 1))
    unpack(parts, tmp_path / "out")
    assert contents(tmp_path / "out") == {"far": b"away" * 100}


def test_a_missing_part_is_noticed(tmp_path):
    with pytest.raises(UserError, match="should have 3 parts, not 2"):
        unpack(parts_of(2020)[1:], tmp_path / "out")


@pytest.mark.parametrize("name", PACKERS)
@pytest.mark.parametrize("path", ["../stray", "a/../../stray", "..\\stray", "{}/stray"])
def test_a_path_that_leaves_the_folder_stops_it_before_anything_is_written(
    name, path, unpacked, tmp_path
):
    with pytest.raises(UserError, match="stray leaves the folder"):
        unpacked(name, PACKERS[name]({"fine": b"1", path.format(tmp_path): b"2"}))
    assert [*contents(tmp_path)] == [name]


@pytest.mark.parametrize("kind", ["zip", tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_a_link_is_named_and_never_made(kind, unpacked, tmp_path, capsys):
    if kind == "zip":
        link = zipfile.ZipInfo("link")
        link.external_attr = stat.S_IFLNK << 16
        found = unpacked("a.zip", zipped({link: b"..", "link/stray": b"1"}))
    else:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = kind, ".."
        found = unpacked("a.tar.gz", tarred({link: b"", "link/stray": b"1"}))
    assert found == {"link/stray": b"1"}
    assert not (tmp_path / "in/stray").exists()
    assert "being links or devices: link." in capsys.readouterr().err


@pytest.mark.parametrize("name", PACKERS)
def test_hidden_files_are_left_out(name, unpacked):
    files = dict.fromkeys(["./a/b", "a/._b", "__MACOSX/a/b", ".seldjax/download/lock"], b"1")
    assert unpacked(name, PACKERS[name](files)) == {"a/b": b"1"}


@pytest.mark.parametrize(("stated", "message"), [(2**31, "would grow to over"), (10, "Bad CRC")])
def test_a_bomb_is_refused_whatever_size_it_states(stated, message, unpacked, tmp_path):
    with pytest.raises(UserError, match=message):
        unpacked("a.zip", patched(zipped({"bomb": bytes(10**6)}), b"PK\1\2", 24, "<L", stated))
    assert sum(map(len, contents(tmp_path / "in").values())) <= 10


@pytest.mark.parametrize("name", PACKERS)
def test_the_unpacked_size_must_fit_the_disk(name, unpacked, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=500_000))
    with pytest.raises(UserError, match=r"needs 1\.0 MB, but its disk has 500\.0 kB free"):
        unpacked(name, PACKERS[name]({"zeros": bytes(10**6)}))
    assert contents(tmp_path / "in") == {}


@pytest.mark.parametrize("name", PACKERS)
@pytest.mark.parametrize("fault", ["cut short", "a file and a folder of one name"])
def test_a_broken_archive_is_a_plain_error(name, fault, unpacked):
    data = PACKERS[name]({"a": b"1", "a/b": b"2"})
    with pytest.raises(UserError, match=f"{name} cannot be unpacked"):
        unpacked(name, data[:40] if fault == "cut short" else data)
