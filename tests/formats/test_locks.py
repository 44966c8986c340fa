"""Locks on a file system that has none of its own, as Lustre may be mounted."""

import errno
import os
import threading
import time

import pytest

from seldjax import UserError
from seldjax.formats import locks
from seldjax.formats.locks import exclusive

fcntl = pytest.importorskip("fcntl")


def fail_flock(monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.05)


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_dead_hosts_files_block_nobody_but_a_live_one_does(number, monkeypatch, tmp_path):
    fail_flock(monkeypatch, number)
    lock = tmp_path / "lock"
    lock.write_text("4321\nanother-node\n")  # filelock's own marker
    (tmp_path / "lock.lease").write_text("a process that died")
    first, second = (exclusive(lock, refusal=f"{which} refused") for which in ("first", "second"))
    with first, pytest.raises(UserError, match="second refused"), second:
        pass
    assert not (tmp_path / "lock.lease").exists()


def test_those_that_wait_take_turns(monkeypatch, tmp_path):
    fail_flock(monkeypatch, errno.ENOSYS)
    order = []

    def second():
        with exclusive(tmp_path / "new/lock"):
            order.append("second")

    with exclusive(tmp_path / "new/lock"):
        (thread := threading.Thread(target=second)).start()
        time.sleep((locks.MISSED_BEATS + 2) * locks.BEAT_SECONDS)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


def test_other_errors_are_not_taken_for_a_lack_of_locks(monkeypatch, tmp_path):
    fail_flock(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="Input/output"), exclusive(tmp_path / "lock"):
        pass
