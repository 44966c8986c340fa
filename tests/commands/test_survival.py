"""Real processes, really stopped."""

import json
import random
import resource
import signal
import time

import pytest

import seldjax
from seldjax.training.checkpoints import latest_step
from tests.support import finish, slow, start, tiny_flags

LONG = {"train.steps": 600, "train.epoch_steps": 50, "train.checkpoint_seconds": 0.2}
PLATEAU = {"train.schedule": "plateau", "train.plateau_epochs": 1}


def outcome(workdir):
    rows = map(json.loads, (workdir / "history.jsonl").read_text().splitlines())
    return list(rows), json.loads((workdir / "metrics.json").read_text())


def once_training(process):
    next(line for line in process.stdout if line.startswith("step "))
    return process


@pytest.mark.slow
def test_a_run_killed_six_times_ends_as_one_left_alone(datasets, tmp_path):
    def launch(name):
        more = LONG | PLATEAU | {"data.cache_dir": tmp_path / f"{name}-cache"}
        return start(*tiny_flags("seld", datasets["seld"], more), "--workdir", tmp_path / name)

    finish(launch("alone"))
    rng = random.Random(0)
    for after in ["TAU", "TAU", "step ", "step ", "step ", "step 600"]:  # caching to scoring
        process = launch("killed")
        assert any(line.startswith(after) for line in process.stdout)
        time.sleep(rng.uniform(0.1, 0.6))
        process.kill()
        process.communicate()
    finish(launch("killed"))
    assert outcome(tmp_path / "killed") == outcome(tmp_path / "alone")


@pytest.mark.parametrize("number", [signal.SIGTERM, slow(signal.SIGINT)])
def test_a_signal_saves_and_a_live_run_refuses_a_second(number, command, datasets, tmp_path):
    flags = [*tiny_flags("seld", datasets["seld"], {"train.steps": 10**6}), "--workdir", tmp_path]
    process = start(*flags)
    try:
        once_training(process)
        assert "in use by another process" in command(*flags, code=2)
    finally:
        process.send_signal(number)
        output = finish(process, 128 + number)
    assert f"Saved at step {latest_step(tmp_path / 'checkpoints')}." in output


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint_whole(datasets, tmp_path):
    def launch(steps):
        more = {"train.steps": steps, "model.width": 128}
        return start(*tiny_flags("seld", datasets["seld"], more), "--workdir", tmp_path)

    finish(launch(2))
    process = launch(4)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    output = finish(process, 2)
    assert "Could not write a checkpoint" in output
    assert "Traceback" not in output
    assert seldjax.load(tmp_path).evaluate()["seld"] > 0
    assert "Resuming at step 2" in finish(launch(4))


@pytest.mark.slow
def test_two_runs_fill_one_cache_at_once(datasets, tmp_path):
    flags = tiny_flags("sed", datasets["sed"], {"data.cache_dir": tmp_path / "cache"})
    for process in [start(*flags, "--workdir", tmp_path / name) for name in "ab"]:
        finish(process)
    assert outcome(tmp_path / "a") == outcome(tmp_path / "b")
