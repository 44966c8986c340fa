"""gs:// paths, on a file system in memory."""

import contextlib

import fsspec
import numpy as np
import pytest
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem

from seldjax import UserError, get_config
from seldjax.formats import locks
from seldjax.runs import lock
from seldjax.runs.folder import RunFolder
from seldjax.runs.history import History, read_history
from seldjax.training import checkpoints

LEASE = f"{lock.LOCK}.lease"


class HttpError(Exception):
    """Like gcsfs's, it is no OSError."""


class Bucket(MemoryFileSystem):
    protocol = ("gs", "gcs")

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + str(path).removeprefix("gs://").strip("/")


@pytest.fixture
def folder(monkeypatch):
    bucket, real = Bucket(), fsspec.filesystem
    monkeypatch.setattr(
        fsspec, "filesystem", lambda n, **_: bucket if n in Bucket.protocol else real(n)
    )
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.05)
    backend.fsspec_backend._get_filesystem.cache_clear()
    yield RunFolder.at("gs://bucket/my run/")
    backend.fsspec_backend._get_filesystem.cache_clear()
    bucket.store.clear()


def test_a_runs_files_go_to_the_bucket_and_come_back(folder, tmp_path):
    assert str(folder.checkpoints) == "gs://bucket/my run/checkpoints"
    with contextlib.chdir(tmp_path):
        folder.refuse_foreign_files()
        folder.write_config(get_config("sed:small"), [])
        history = History(folder, 0)
        history.logged(1, {"loss": np.array([0.5])})
        history.close()
    assert folder.read_config() == get_config("sed:small")
    assert read_history(folder) == [{"step": 1, "loss": 0.5}]
    assert any("my run/events.out" in name for name in Bucket.store)
    assert not list(tmp_path.iterdir())


def test_a_live_lease_is_refused_and_a_dead_one_lapses(folder):
    folder.write(LEASE, b"a process that died")
    with lock.locked(folder), pytest.raises(UserError, match="in use"), lock.locked(folder):
        pass
    assert not folder.has(LEASE)


def test_the_heartbeat_outlasts_errors_of_any_kind(folder, monkeypatch):
    errors, real = [HttpError("Try again")], Bucket._open

    def flaky(self, path, mode, **options):
        if "w" in mode and errors:
            raise errors.pop()
        return real(self, path, mode, **options)

    with lock.locked(folder):
        monkeypatch.setattr(Bucket, "_open", flaky)
        with pytest.raises(UserError, match="in use"), lock.locked(folder):
            pass
    assert not errors


@pytest.mark.parametrize(
    "use",
    [
        lambda folder: folder.read_config(),
        lambda folder: folder.refuse_foreign_files(),
        lambda folder: folder.write_json("plan.json", {}),
        lambda folder: lock.locked(folder).__enter__(),
        lambda folder: checkpoints.saved_steps(folder.checkpoints),
    ],
)
def test_a_refusal_says_how_to_sign_in(folder, monkeypatch, use):
    def refuse(*_, **__):
        raise HttpError("Anonymous caller does not have access")

    for method in ("exists", "_open"):
        monkeypatch.setattr(Bucket, method, refuse)
    with pytest.raises(UserError, match=r"(?s)Anonymous caller.*auth application-default login"):
        use(folder)


def test_only_an_unfinished_checkpoint_is_passed_over(folder, monkeypatch):
    def fail_at_the_newest(path, items):
        if path.name == "2":
            raise HttpError("Service unavailable")
        return {"best": {"kernel": 1}}

    def read(step):
        return checkpoints.load(folder.checkpoints, step, "best", {"kernel": 0})

    # Orbax itself would look for Google.
    monkeypatch.setattr(checkpoints.ocp, "load_checkpointables", fail_at_the_newest)
    monkeypatch.setattr(
        checkpoints.step_paths, "is_path_finalized", lambda path: (path / "finished").exists()
    )
    for name in ("1/arrays", "1/finished", "2/arrays"):
        (folder.checkpoints / name).write_text("")
    assert checkpoints.read_newest(folder.checkpoints, read) == (1, {"kernel": 1})
    (folder.checkpoints / "2/finished").write_text("")
    with pytest.raises(UserError, match=r"saved whole \(Service unavailable"):
        checkpoints.read_newest(folder.checkpoints, read)
