"""Timing the sides of a comparison in turn."""

import dataclasses
import math
import statistics
import sys
import time
from collections.abc import Callable, Mapping

from benchmarks.rows import Row

RUN_SECONDS = 0.5  # long enough that filling and draining a device's queue does not count
PAUSE_SECONDS = 0.1  # for the last side's threads to stop spinning

Work = Callable[[int], object]  # does its job that many times, then waits for the device


@dataclasses.dataclass(frozen=True)
class Side:
    work: Work
    units: float  # such as recordings, in one job
    jobs: int  # in one timed run
    compile_seconds: float

    @classmethod
    def warmed(cls, build: Callable[[], Work], units: float = 1) -> "Side":
        """Compilation is what building and the first job take, over a later job's time."""
        start = time.perf_counter()
        work = build()
        work(1)
        first = time.perf_counter() - start
        later = _seconds(work, 1)
        return cls(work, units, math.ceil(RUN_SECONDS / later), max(first - later, 0))

    def run(self) -> float:
        """Seconds for one unit."""
        time.sleep(PAUSE_SECONDS)
        return _seconds(self.work, self.jobs) / self.jobs / self.units


def _seconds(work: Work, jobs: int) -> float:
    start = time.perf_counter()
    work(jobs)
    return time.perf_counter() - start


def repeating(job: Callable[[], object], wait: Callable = lambda last: None) -> Work:
    def work(jobs: int) -> None:
        for _ in range(jobs):
            last = job()
        wait(last)

    return work


def in_turn(ours: Side, baselines: Mapping[str, Side], repeats: int) -> Row:
    """Medians, and as their spread the range over the median."""
    sides = {"ours": ours, **baselines}
    runs: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(repeats):
        for name, side in sides.items():
            runs[name].append(side.run())
    medians = {name: statistics.median(seconds) for name, seconds in runs.items()}
    for name, seconds in medians.items():
        progress(name, seconds)
    return {
        "seconds": medians["ours"],
        "baselines": {name: medians[name] for name in baselines},
        "spread": {name: (max(runs[name]) - min(runs[name])) / medians[name] for name in sides},
        "compile_seconds": {name: side.compile_seconds for name, side in sides.items()},
    }


def progress(side: str, seconds: float) -> None:
    print(f"  {side}: {seconds * 1e3:.2f} ms", file=sys.stderr)
