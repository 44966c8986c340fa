"""What people see of long work: a bar on a terminal, and plain lines in a log."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from typing import TextIO

from tqdm import tqdm

LINE_SECONDS = 10


def say(*lines: str) -> None:
    """Prints lines on stdout at once, without breaking a progress bar."""
    for line in lines:
        tqdm.write(line)
    sys.stdout.flush()


def warn(*lines: str) -> None:
    """Prints lines on stderr, so that a command's result stays alone on stdout."""
    for line in lines:
        tqdm.write(line, file=sys.stderr)


class Meter:
    """Shows progress towards `total`: a bar on a terminal, and otherwise a line every 10 s."""

    def __init__(self, name: str, total: int, done: int = 0, file: TextIO | None = None) -> None:
        self._name, self._total, self._file = name, total, file or sys.stdout
        self._line_at, self._bar = time.monotonic(), None
        if self._file.isatty():
            layout = "{desc} {n_fmt}/{total_fmt} |{bar}{postfix}"
            self._bar = tqdm(
                desc=name,
                total=total,
                initial=done,
                file=self._file,
                bar_format=layout,
                leave=False,
            )

    def show(self, done: int, details: str = "", *, force: bool = False) -> None:
        """Updates the count, with `details` beside it. `force` prints a line that is not due."""
        if self._bar is not None:
            self._bar.set_postfix_str(details, refresh=False)
            self._bar.update(done - self._bar.n)
        elif force or time.monotonic() - self._line_at > LINE_SECONDS:
            print(
                f"{self._name} {done}/{self._total}  {details}".rstrip(),
                file=self._file,
                flush=True,
            )
            self._line_at = time.monotonic()

    def close(self) -> None:
        """Removes the bar, if there is one."""
        if self._bar is not None:
            self._bar.close()


@contextlib.contextmanager
def progress(name: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with the work done and its total, which shows them on stderr."""
    meters: list[Meter] = []

    def show(done: int, total: int) -> None:
        if not meters:
            meters.append(Meter(name, total, file=sys.stderr))
        meters[0].show(done)

    try:
        yield show
    finally:
        for meter in meters:
            meter.close()


@contextlib.contextmanager
def byte_progress(name: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the bytes done out of `total`, which shows them in MB."""
    with progress(f"{name}, MB") as show:
        yield lambda done: show(math.ceil(done / 1e6), math.ceil(total / 1e6))
