import os
import tracemalloc

import numpy as np
import pytest

from seldjax.data import targets
from seldjax.data.cache import Cache
from seldjax.data.sampling import Stream
from seldjax.data.store import Column, Store
from seldjax.datasets.dataset import Recording
from seldjax.errors import UserError
from seldjax.events import Frames, Spans
from seldjax.formats import identity
from seldjax.formats.audio import write_wav
from seldjax.ops.backend import default_backend
from seldjax.threads import in_threads
from tests.support import paper_features


def counting(lengths, span):
    """A store whose frame t of recording r holds 100 r + t."""

    def read(r, start, stop):
        return np.arange(lengths[r])[start:stop] + 100 * r

    return Store(np.array(lengths), {"x": Column(read, np.array(-1))}, span)


def test_short_recordings_are_padded_and_never_run_into_the_next():
    store = counting([2, 4], span=3)
    assert store.packed("x").ravel().tolist() == [0, 1, -1, 100, 101, 102, 103]
    assert store.columns["x"].cut([0, 1], [0, 1], 3).tolist() == [[0, 1, -1], [101, 102, 103]]


@pytest.mark.parametrize("seed", range(10))
def test_tiles_cover_every_frame_and_stay_inside(seed):
    rng = np.random.default_rng(seed)
    store = counting(rng.integers(1, 60, 5), span=int(rng.integers(1, 20)))
    rows = store.columns["x"].cut(*store.tile(rng.integers(1, store.span + 1)), store.span)
    assert set(rows.ravel()) == set(store.packed("x").ravel())


def test_rows_are_a_function_of_seed_stream_and_step_and_a_pass_sees_everything():
    stream = Stream("a", counting([10, 30, 20, 5], span=10), rows=7)
    recordings, starts = stream.draw(0, 5)
    assert np.bincount(recordings).tolist() == [1, 3, 2, 1]
    assert (starts <= np.array([0, 20, 10, 0])[recordings]).all()
    np.testing.assert_array_equal(Stream("a", stream.store, 7).draw(0, 5), (recordings, starts))
    for other in [stream.draw(1, 5), stream.draw(0, 6), Stream("b", stream.store, 7).draw(0, 5)]:
        assert not np.array_equal(other, (recordings, starts))


def test_streaming_memory_does_not_grow_with_the_files(tmp_path):
    np.zeros((300, 1000), np.float16).tofile(tmp_path / "features")

    def peak(files):
        column = Column.of_files([tmp_path / "features"] * files, np.zeros(1000, np.float16), 1)
        stream = Stream("a", Store(np.full(files, 300), {"x": column}, 60), rows=8)
        tracemalloc.start()
        for step in range(files):
            column.cut(*stream.draw(0, step), 60)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(200) < 1.5 * peak(10)


@pytest.mark.parametrize(
    ("tracks", "expected"), [(1, [[0, 1, 0]]), (3, [[1, 0, 0], [0, 1, 0], [0] * 3])]
)
def test_two_sources_of_a_class_keep_the_last_row_or_a_track_each(tracks, expected):
    frames = Frames.of([(3, 1, 0, 0, 0, 2), (3, 1, 1, 90, 0, 4), (0, 0, 0, 0, 90, 1)])
    recording = Recording("a", {}, 1, frames=frames)
    column = targets.direction_labels([recording], classes=2, tracks=tracks, distance=False)
    found = column.read(0, 2, 5)
    np.testing.assert_allclose(found[1, :, 1], expected, atol=1e-7)
    assert not found[[0, 2]].any()


def test_no_event_is_too_short_for_a_frame():
    spans = Spans.of([(0, 0, 0.21, 0.22), (0, 1, 0.36, 0.64)])
    column = targets.activity_labels(
        [Recording("a", {}, 1, spans=spans)], classes=2, frame_seconds=0.1
    )
    assert column.read(0, 1, 7).T.tolist() == [[0, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0]]


@pytest.fixture
def cached(tmp_path):
    """Reads a clip's features through a new Cache, as a new run would."""

    def read(path):
        cache = Cache(tmp_path / "cache", paper_features("sed", "mono"), default_backend())
        recording = Recording("a", {"mono": path}, 1.0)
        cache.fill("features", [recording])
        return cache.paths("features", [recording])[0]

    return read


def test_a_replaced_file_is_never_served_from_the_cache(tmp_path, cached, monkeypatch):
    monkeypatch.setattr(identity.time, "time", lambda: 1e12)  # so that its hash is remembered
    path, noise = tmp_path / "a.wav", np.random.default_rng(0).uniform(-1, 1, 22_050)
    write_wav(path, noise / 10, 22_050)
    before, stat = np.fromfile(cached(path), np.float16), path.stat()
    write_wav(tmp_path / "b.wav", noise, 22_050)
    path.write_bytes((tmp_path / "b.wav").read_bytes())
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert np.median(np.fromfile(cached(path), np.float16) - before) == pytest.approx(20, abs=0.1)


def test_an_entry_is_reused_for_a_moved_file_and_remade_if_cut_short(tmp_path, cached):
    write_wav(tmp_path / "a.wav", np.full(22_050, 0.1), 22_050)
    entry = cached(tmp_path / "a.wav")
    whole, made = entry.read_bytes(), entry.stat().st_mtime_ns
    moved = (tmp_path / "a.wav").rename(tmp_path / "b.wav")
    assert cached(moved).stat().st_mtime_ns == made
    entry.write_bytes(whole[:1000])
    assert cached(moved).read_bytes() == whole


def test_threads_keep_order_nones_and_a_users_error():
    assert list(in_threads(lambda x: x or None, range(5))) == [None, 1, 2, 3, 4]

    def fail(_):
        raise UserError("a.wav is bad.")

    with pytest.raises(UserError) as caught:
        list(in_threads(fail, range(5)))
    assert str(caught.value) == "a.wav is bad."
