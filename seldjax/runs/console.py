"""What people see of long work: a bar on a terminal, and plain lines in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TextIO

import numpy as np
from tqdm import tqdm

from seldjax.metrics.report import Report
from seldjax.training.loop import Callback

LINE_SECONDS = 10


def say(*lines: str) -> None:
    for line in lines:
        tqdm.write(line)
    sys.stdout.flush()


class Meter:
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
        if self._bar is not None:
            self._bar.close()


@contextlib.contextmanager
def progress(name: str) -> Iterator[Callable[[int, int], None]]:
    """A function to call with the work done and its total. It writes to stderr."""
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


class Console(Callback):
    """The loss, the seconds of audio learnt from in a second, and the time left."""

    def __init__(self, step: int, steps: int, audio_seconds_a_step: float) -> None:
        self._meter, self._steps = Meter("step", steps, step), steps
        self._audio_seconds, self._first = audio_seconds_a_step, (step, time.monotonic())
        self._details, self._line_at = "", 0.0

    def stepped(self, step: int) -> None:
        if self._details:
            self._meter.show(step, self._details)

    def logged(self, step: int, measurements: dict[str, np.ndarray]) -> None:
        force = not self._details or step == self._steps
        pace = (time.monotonic() - self._first[1]) / (step - self._first[0])
        left = tqdm.format_interval(pace * (self._steps - step))
        loss, rate = measurements["loss"].mean(), self._audio_seconds / pace
        self._details = f"loss {loss:.4f}  {rate:,.0f} audio s/s  {left} left"
        self._meter.show(step, self._details, force=force)

    def validated(self, step: int, reports: list[Report]) -> None:
        if step == self._steps or time.monotonic() - self._line_at > LINE_SECONDS:
            self._line_at = time.monotonic()
            for replica, report in enumerate(reports):
                scores = (f"{k} {v:.3f}" for k, v in report.overall.items() if v is not None)
                who = f", replica {replica}" if len(reports) > 1 else ""
                say(f"validation at step {step}{who}:  {'  '.join(scores)}")

    def close(self) -> None:
        self._meter.close()
