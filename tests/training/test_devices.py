import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import finish, slow, start, tiny_flags


@pytest.mark.parametrize("selected", ["not slow", slow("slow")])
def test_on_eight_devices(selected):
    checks = Path(__file__).with_name("on_eight_devices.py")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", checks, "-m", selected],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout


def two_hosts(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        joining = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--processes=2"]
    return [start(*arguments, *joining, f"--process-id={i}", devices=2) for i in range(2)]


def losses(workdir):
    return [json.loads(row)["loss"] for row in (workdir / "history.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(("task", "stream"), [("seld", False), ("sed", True)])
@pytest.mark.slow
def test_two_hosts_train_as_one_and_each_resumes_the_other(task, stream, datasets, tmp_path):
    def flags(name, steps):
        more = {"train.steps": steps, "train.schedule": "plateau", "train.warmup": 0.0}
        more |= {"data.stream": stream, "data.cache_dir": tmp_path / "cache"}
        return [*tiny_flags(task, datasets[task], more), "--workdir", tmp_path / name]

    first, second = map(finish, two_hosts(*flags("a", 3)))
    assert "overall" in first
    assert "overall" not in second
    finish(start(*flags("b", 3)))
    assert "Resuming at step 3" in finish(start(*flags("a", 6)))
    for host in two_hosts(*flags("b", 6)):
        finish(host)
    assert len(losses(tmp_path / "a")) == 6
    np.testing.assert_allclose(losses(tmp_path / "a"), losses(tmp_path / "b"), atol=1e-4)


@pytest.mark.parametrize("number", [signal.SIGTERM, slow(signal.SIGKILL)])
def test_a_signal_to_one_host_ends_both(number, datasets, tmp_path):
    more = {"train.steps": 10**6, "train.epoch_steps": 10**6}
    first, second = two_hosts(*tiny_flags("seld", datasets["seld"], more), "--workdir", tmp_path)
    try:
        next(line for line in first.stdout if line.startswith("step "))
        second.send_signal(number)
        codes = [host.wait(120) for host in (first, second)]
    finally:
        first.kill()
        second.kill()
    if number == signal.SIGTERM:
        assert codes == [143, 143]
        assert [p.name.isdecimal() for p in (tmp_path / "checkpoints").iterdir()] == [True]
    else:
        assert 0 not in codes


@pytest.mark.slow
def test_ffts_in_the_step_do_not_wait_for_each_other(datasets, tmp_path):
    """Under jax 0.11, as many large FFTs at once as there are cores once hung for ever."""
    more = {"augment.fastest": 1.5, "augment.semitones": 2.0, "train.batch_size": 8}
    flags = [*tiny_flags("sed", datasets["sed"], more), "--workdir", tmp_path]
    assert "overall" in finish(start(*flags, devices=2))
