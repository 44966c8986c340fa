import json
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

from benchmarks import audio, machine, rows, timing, with_librosa


def bench(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


def test_json_is_all_that_is_printed():
    result = bench("--only", "seld_score", "--json", "--repeats", "1")
    (row,) = json.loads(result.stdout)
    assert (row["name"], row["device"], row["baselines"]) == ("seld_score", "cpu", {})
    assert f"{row['seconds'] * 1e3:.2f}" in rows.table([row])


def test_an_unknown_row_is_named():
    result = bench("--only", "seld_step,steps")
    assert result.returncode == 2
    assert "'steps' is not one of seld_features" in result.stderr


def test_sides_take_turns_and_report_medians(monkeypatch):
    order, durations = [], iter([2, 30, 4, 10, 12, 20])
    monkeypatch.setattr(timing, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(timing, "_seconds", lambda work, jobs: work(jobs) or next(durations))
    ours = timing.Side(lambda jobs: order.append("ours"), units=2, jobs=1, compile_seconds=0)
    other = timing.Side(lambda jobs: order.append("other"), units=1, jobs=5, compile_seconds=0)
    row = timing.in_turn(ours, {"eager": other}, repeats=3)
    assert order == ["ours", "other"] * 3
    assert (row["seconds"], row["baselines"]) == (2, {"eager": 4})
    assert row["spread"] == {"ours": 2.5, "eager": 1}


@pytest.mark.parametrize(
    ("baseline", "spec"),
    [
        (with_librosa.seld_features, audio.spec_of("seld", "foa", "mic")),
        (with_librosa.sed_features, audio.spec_of("sed", "mono")),
    ],
)
def test_librosa_gives_our_features(baseline, spec):
    recording = audio.noise(spec, 1)
    audio.check_features(baseline, recording, spec)
    with pytest.raises(AssertionError):
        audio.check_features(lambda *args: baseline(*args) + 0.1, recording, spec)


def test_operations_are_counted_through_loops_and_calls():
    def program(x, kernel, matrix):
        y = jax.lax.conv(x, kernel, (1, 1), "SAME")  # (1, 4, 5, 5), each a sum of 2 x 3 x 3
        return jax.lax.scan(lambda y, _: (jax.jit(jnp.matmul)(y, matrix), None), y, length=7)

    arguments = map(jnp.ones, [(1, 2, 5, 5), (4, 2, 3, 3), (5, 5)])
    assert machine.operations(jax.make_jaxpr(program)(*arguments)) == 2 * 100 * (18 + 7 * 5)
