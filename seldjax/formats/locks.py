"""Keeping other processes out, on any file system or in a bucket. A dead one blocks nobody."""

import contextlib
import errno
import itertools
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from seldjax.errors import UserError, require
from seldjax.formats.buckets import in_bucket, reaching

if TYPE_CHECKING:
    from etils import epath

BEAT_SECONDS = 10.0
MISSED_BEATS = 4  # after which a lease has lapsed
# What flock answers on Lustre mounted without it, on NFS with no lock service, and on Cray's DVS.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)


@contextlib.contextmanager
def exclusive(path: "Path | epath.Path", *, refusal: str = "") -> Iterator[None]:
    """Holds the lock `path` for a `with` block.

    It waits for a living process that has the lock, or with a `refusal` raises that `UserError`.
    """
    with contextlib.ExitStack() as stack:
        if in_bucket(path) or not _hold_file_lock(Path(path), stack, refusal):
            stack.enter_context(_lease(path.with_name(f"{path.name}.lease"), refusal))
        yield


def _hold_file_lock(path: Path, stack: contextlib.ExitStack, refusal: str) -> bool:
    """Takes the system's lock, which ends with its process. Returns False if there are none."""
    import filelock  # only here, as it is slow to import

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        # The soft lock is a marker file, which no other host removes after a crash.
        stack.enter_context(filelock.FileLock(path, blocking=not refusal, fallback_to_soft=False))
    except filelock.Timeout:
        raise UserError(refusal) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return False
    return True


def _read(path: "Path | epath.Path") -> str | None:
    try:
        return path.read_text()
    except FileNotFoundError:
        return None


def _take(path: "Path | epath.Path", owner: str) -> bool:
    """Takes a lease that is free or has lapsed. Returns False if its owner is alive."""
    found = _read(path)
    for _ in range(0 if found is None else MISSED_BEATS):
        time.sleep(BEAT_SECONDS)
        if (now := _read(path)) is None:
            break
        if now != found:
            return False
    path.write_text(owner)
    time.sleep(BEAT_SECONDS / 5)  # of two that start together, the later writer wins
    return _read(path) == owner


@contextlib.contextmanager
def _lease(path: "Path | epath.Path", refusal: str) -> Iterator[None]:
    """Where there are no locks, the owner keeps changing a file. No clocks are compared."""
    owner, released = uuid.uuid4().hex, threading.Event()

    def beat() -> None:
        for count in itertools.count():
            if released.wait(BEAT_SECONDS):
                return
            # A lease outlasts a few failed writes, and a bucket's errors are of any kind.
            with contextlib.suppress(Exception):
                path.write_text(f"{owner} {count}")

    while True:
        with reaching(path.parent):
            if _take(path, owner):
                break
        require(not refusal, refusal)
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        released.set()
        heart.join()
        with contextlib.suppress(Exception):  # it then lapses
            path.unlink()
