import dataclasses

import numpy as np
import pytest

from seldjax.errors import UserError
from seldjax.events import Frames
from seldjax.formats.seld_labels import read_frame_files, read_frames, write_frames

NAN = np.nan


def rows(frames):
    return np.transpose(dataclasses.astuple(frames))


def save(folder, text, name="a.csv"):
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("3,1,90,45", {}, (0, 90, 45, NAN)),
        ("3,1,2,90,45", {}, (2, 90, 45, NAN)),
        ("3,1,-1,270,-45,", {}, (-1, -90, -45, NAN)),
        ("Take 2\n3;1;2;90,5;45", {}, (2, 90.5, 45, NAN)),
        ("3,1,0,0,0.6,0", {}, (0, 90, 0, NAN)),
        ("3,1,0,1,0,0", {}, (0, 0, 0, NAN)),
        ("3,1,0,0,0,1", {"columns": "cartesian"}, (0, 0, 90, NAN)),
        ("3,1,0,0,0,1", {"columns": "polar"}, (0, 0, 0, 1)),
        ("3,1,0,0,0,250", {"centimetres": True}, (0, 0, 0, 2.5)),
        ("3,1,0,90,45,2.5", {"centimetres": True}, (0, 90, 45, 2.5)),
        ("3,1,0,90,45,2", {}, (0, 90, 45, 2)),
        ("3,1,0,0,0.5,0.5,2.5", {}, (0, 90, 45, 2.5)),
        ("3,1,-90,45,2.5", {}, (0, -90, 45, 2.5)),
        ("Class,Frame,Elevation,Azimuth,onscreen\n1,3,45,90,1", {}, (0, 90, 45, NAN)),
        ("frame,class,source,azimuth,distance,onscreen\n3,1,2,-80,15,1", {}, (2, -80, 0, 0.15)),
    ],
)
def test_each_form(tmp_path, text, options, expected):
    found = read_frames(save(tmp_path, text), **options)
    np.testing.assert_array_equal(rows(found), [(3, 1, *expected)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,0,0,0,0,1", "--pred-columns cartesian or --pred-columns polar"),
        ("0,0,0,2.5,1.5,1.2", "--pred-columns"),
        ("0,0,0,0,0\n1000000000000,0,0,0,0", "line 2: frame is '1000000000000', past the limit"),
        ("-1,0,0,0,0", "frame is '-1', but must not be negative"),
        ("0.5,0,0,0,0", "whole number"),
        ("0,12,0,0,0", "class is '12', but the 12 classes"),
        ("0,0,0,0,0\n1,0,0,nan,0", "line 2: .* is 'nan'"),
        ("0,0,0,0,0\n1,0,0,10", "line 2: .* is empty"),
        ("0,0,0,10,120", "elevation is '120'"),
        ("0,0,0,30,10,-100", "distance is '-100'"),
        ("0,0,0", "3 columns"),
        pytest.param("7,0,0,0,0\n" * 1001, "events in frame 7 is 1,001", id="crowded"),
        ("frame,class,source,azimuth,distance\n0,0,0,10,100", "elevation"),
        ("Traceback (most recent call last):", "no rows of numbers"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_frames(save(tmp_path, text), flag="--pred-columns", classes=12)


@pytest.mark.parametrize(
    ("unclear", "clear", "expected"),
    [
        ("0,0,0,0,0,1", "0,0,0,0.6,0.1,-0.5", (0, 90, NAN)),
        ("0,0,0,0,0,1", "0,0,0,120,10,2", (0, 0, 1)),
        ("0,0,30,10,2", "0,0,-120,10,2", (30, 10, 2)),
    ],
)
def test_an_unclear_file_follows_its_neighbours(tmp_path, unclear, clear, expected):
    found, _ = read_frame_files([save(tmp_path, unclear), save(tmp_path, clear, "b.csv")])
    np.testing.assert_array_equal(rows(found)[0, 3:], expected)


def test_the_written_text(tmp_path):
    path = tmp_path / "a.csv"
    write_frames(path, Frames.of([(3, 1, 0, -90, 12.5, NAN)]))
    assert path.read_bytes() == b"3,1,0,-90,12.5\n"
    write_frames(path, Frames.of([(3, 1, 0, -90, 0, 1.15)]), centimetres=True)
    assert path.read_bytes() == b"3,1,0,-90,0,115\n"
    write_frames(path, Frames.of())
    assert path.read_bytes() == b""
    assert len(read_frames(path)) == 0


@pytest.mark.parametrize("cartesian", [False, True])
@pytest.mark.parametrize("distance", [False, True])
def test_random_labels_come_back_exactly_and_in_order(tmp_path, cartesian, distance):
    rng = np.random.default_rng(0)
    for _ in range(10):
        table = rng.integers((0, 0, 0, -179, -89, 30), (600, 13, 3, 180, 90, 900), (50, 6))
        table = table / (1, 1, 1, 1, 1, 100 if distance else NAN)
        write_frames(tmp_path / "a.csv", Frames.of(table), cartesian=cartesian)
        np.testing.assert_array_equal(rows(read_frames(tmp_path / "a.csv")), table)


def test_real_starss_files_with_either_line_end(shared_data):
    paths = sorted((shared_data / "starss22-metadata").rglob("*.csv"))
    for path, frames in zip(paths, read_frame_files(paths, centimetres=True), strict=True):
        np.testing.assert_array_equal(rows(frames)[:, :5], np.loadtxt(path, delimiter=","))
    assert len(paths) == 2
