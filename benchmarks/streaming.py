"""The row that times a stream, and shows that its memory does not grow."""

import os
from pathlib import Path

import jax
import numpy as np

from benchmarks import machine
from benchmarks.audio import noise
from benchmarks.rows import Options, Row
from benchmarks.systems import System
from benchmarks.timing import Side, in_turn, repeating
from seldjax.configs import get_config
from seldjax.decoding.class_weights import equal_weights
from seldjax.formats.audio import Channels
from seldjax.ops.backend import default_backend
from seldjax.runs.members import Members
from seldjax.runs.stream import Stream
from seldjax.training.inference import Models, Predictor
from seldjax.training.mesh import Devices
from seldjax.training.state import stack

BLOCKS_IN_A_SECOND = 10
SHORT_MINUTES, LONG_MINUTES = 10, 180


def stream(options: Options) -> Row:
    if hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    task, _, _, scaler = System.of(get_config("seld:medium"), default_backend(), minutes=1)
    # An untrained network's vectors are short, so it needs a low threshold to find any events.
    task = task.with_thresholds([0.008] * len(task.classes))
    predictor = Predictor(task, Devices.of(jax.devices()[:1]))
    members = Members(task, stack([Models(task.init(0), scaler)]), predictor)
    rate, weights = task.features.sample_rate, equal_weights(1, len(task.classes))
    live = Stream([members], weights, rate, 1.0, Channels("ambix"))
    blocks = np.split(noise(task.features, 60)["foa"], 60 * BLOCKS_IN_A_SECOND)
    events: list[int] = []

    def a_minute() -> None:
        events.append(sum(len(live.push(block)) for block in blocks))

    times = in_turn(Side.warmed(lambda: repeating(a_minute), units=60), {}, options.repeats)
    resident = {}
    for minutes in (SHORT_MINUTES, LONG_MINUTES):
        while len(events) < minutes:
            a_minute()
        resident[minutes] = _resident_bytes()
    memory = " and ".join(f"{size / 1e6:.0f} MB after {n} minutes" for n, size in resident.items())
    note = (
        f"A second of FOA through seld:medium, in blocks of 100 ms on one core: "
        f"{1 / times['seconds']:.0f}x real time, with {sum(events):,} events. It held {memory}."
    )
    row: Row = {"device": jax.devices()[0].device_kind, "peak_bytes": machine.peak_bytes(), **times}
    return row | {"matmul_share": None, "resident_bytes": resident, "notes": [note]}


def _resident_bytes() -> int:
    if not (status := Path("/proc/self/statm")).exists():
        return machine.host_peak_bytes()
    return int(status.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
