"""The batch script, against stand-ins for Slurm's tools."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "launch" / "slurm.sbatch"
TRAIN = ["-u", "-m", "seldjax", "train", "--distributed"]


@pytest.fixture
def env(tmp_path, tools):
    return {"PATH": str(tools), "SELDJAX_HOME": str(tmp_path)}


@pytest.fixture
def submit(tmp_path, tools, env, wait_for):
    """Starts the job, and returns its batch shell and the trainer's record."""
    shells = []

    def submit(*flags):
        command = [tools / "sbatch", "--nodes=2", SCRIPT, *flags]
        shells.append(subprocess.Popen(command, env=env, cwd=tmp_path, start_new_session=True))
        wait_for((tmp_path / "trainer.json").exists)
        return shells[-1], json.loads((tmp_path / "trainer.json").read_text())

    yield submit
    for shell in shells:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


@pytest.mark.parametrize("code", [0, 1, 2, 130, 143])
def test_a_run_that_ends_by_itself_is_not_requeued(submit, tmp_path, awkward_text, code):
    shell, trainer = submit("--workdir", awkward_text)
    assert trainer["arguments"] == [*TRAIN, "--workdir", awkward_text]
    (tmp_path / f"exit-{code}").touch()
    assert shell.wait(60) == code
    assert not (tmp_path / "requeued").exists()


@pytest.mark.parametrize(("restarts", "requeued"), [(9, True), (10, False)])
def test_near_the_time_limit_it_saves_and_requeues(submit, env, tmp_path, restarts, requeued):
    env["SLURM_RESTART_COUNT"] = str(restarts)
    shell, _ = submit()
    warning = json.loads((tmp_path / "job.json").read_text())["--signal"]
    shell.send_signal(signal.Signals["SIG" + warning.removeprefix("B:").partition("@")[0]])
    assert shell.wait(60) == 143
    assert (tmp_path / "requeued").exists() == requeued


@pytest.mark.parametrize("cancelled", [False, True])
def test_preemption_requeues_unless_the_job_is_cancelled(submit, tmp_path, cancelled):
    shell, trainer = submit()
    (tmp_path / "preempted").touch()
    if cancelled:
        shell.terminate()
    os.kill(trainer["pid"], signal.SIGTERM)
    assert shell.wait(60) == 143
    assert (tmp_path / "requeued").exists() != cancelled


def test_a_dry_run_prints_a_command_that_a_shell_reads_back(tools, env, tmp_path, awkward_text):
    dry_run = [tools / "bash", SCRIPT, "--workdir", awkward_text, "--dry-run"]
    line = subprocess.check_output(dry_run, env=env, cwd=tmp_path)
    assert not (tmp_path / "trainer.json").exists()
    (tmp_path / "exit-0").touch()
    subprocess.run([tools / "bash", "-c", line], env=env, cwd=tmp_path, check=True)
    arguments = json.loads((tmp_path / "trainer.json").read_text())["arguments"]
    assert arguments == [*TRAIN, "--workdir", awkward_text]
