"""The real launcher, supervisor and startup scripts, against the stand-in gcloud."""

import json
import os
import shlex
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.launch.fake_cloud import FakeCloud, RefusedError

CHECKOUT = Path(__file__).parents[2]
WORKDIR = "gs://bucket/it's a $run"
POD, ONE_HOST, COMPUTE_ENGINE = "v4-16", "v6e-8", "ct6e-standard-4t"
NEVER = "600"  # a grace that no test outlasts


class Cloud(FakeCloud):
    """The user's terminal, and Google's side of things."""

    def __init__(self, root, tools, wait_for):
        super().__init__(root, {"PATH": str(tools), "HOME": str(root)})
        self.tools, self.wait_for = tools, wait_for
        self.workdir = root / "gs" / WORKDIR.removeprefix("gs://")
        self.env |= {"SELDJAX_POLL_SECONDS": "0.05", "SELDJAX_GRACE_SECONDS": NEVER}

    def cli(self, command, *arguments, code=0):
        line = [sys.executable, "-S", "launch/tpu.py", command, "--workdir", WORKDIR, *arguments]
        result = subprocess.run(line, env=self.env, cwd=CHECKOUT, capture_output=True, text=True)
        assert result.returncode == code, result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr if code else result.stdout

    def run(self, tpu, *options, flags=("--config", "seld"), grace=NEVER, code=0):
        self.env["SELDJAX_GRACE_SECONDS"] = grace
        output = self.cli(
            "run", "--project=p", "--zone=z", f"--tpu={tpu}", *options, "--", *flags, code=code
        )
        if output.startswith("Launched"):
            self.name = output.split()[1].rstrip(".")
        return output

    def host(self, attempt=0, index=0):
        return self.root / "hosts" / f"{self.name}-{attempt}-w{index}"

    def trainer(self, attempt=0, index=0):
        record = self.host(attempt, index) / "trainer.json"
        self.wait_for(record.exists)
        return json.loads(record.read_text())

    def end(self, code, attempt=0, index=0):
        self.trainer(attempt, index)
        (self.host(attempt, index) / f"exit-{code}").touch()

    def put(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / "partial").write_text(text)
        (self.root / "partial").replace(self.root / path)

    def set_state(self, attempt, **state):
        name = f"{self.name}-{attempt}"
        self.power_off(f"{name}-w")
        self.rows["queued-resources"][name]["state"] = state

    def preempt(self, attempt=0):
        self.trainer(attempt)
        self.set_state(attempt, state="SUSPENDED", stateInitiator="SERVICE")

    def fail(self, command, message, times):
        self.faults[command] += [message] * times

    def machines(self):
        with self.lock:
            return sorted([*self.rows["instances"], *self.rows["queued-resources"]])

    def tpus_requested(self):
        created = [(names, flags) for verb, names, flags in self.calls if "create" in verb]
        return [flags for names, flags in created if names != [self.name]]

    def polls(self):
        return sum(command.endswith("queued-resources list") for command, _, _ in self.calls)

    def outcome(self):
        """What `status` says once every machine is gone."""
        self.wait_for(lambda: not self.machines())
        return self.cli("status")


@pytest.fixture
def cloud(tmp_path, tools, wait_for):
    cloud = Cloud(tmp_path, tools, wait_for)
    yield cloud
    cloud.close()


def test_a_pod_trains_with_the_users_text_intact_and_is_deleted(cloud, awkward_text):
    cloud.put("gs/bucket/my data/foa/a.wav", "first")
    cloud.put("gs/bucket/$more/foa/b.wav", "second")
    data = ["--data=gs://bucket/my data/", "--data=gs://bucket/$more"]
    cloud.run(POD, *data, flags=["--config", "seld:best", f"--config.name={awkward_text}"])
    for index in (0, 1):
        assert cloud.trainer(index=index)["arguments"] == [
            *("-m", "seldjax", "train", f"--workdir={WORKDIR}", "--config=seld:best"),
            f"--config.name={awkward_text}",
            "--config.data.root=data/0",
            "--config.data.extra_roots=('data/1',)",
            "--distributed",
        ]
        assert (cloud.host(index=index) / "data/0/foa/a.wav").read_text() == "first"
        assert (cloud.host(index=index) / "data/1/foa/b.wav").read_text() == "second"
        cloud.end(0, index=index)
    assert "finished" in cloud.outcome()
    assert cloud.cli("logs").count("last words") == 2
    assert "--spot" not in cloud.tpus_requested()[0]
    assert sorted(path.name for path in cloud.workdir.iterdir()) == ["launch", "logs"]
    with tarfile.open(cloud.workdir / "launch" / cloud.name / "code.tar.gz") as code:
        assert not [name for name in code.getnames() if name.startswith((".", "tests"))]


def test_a_host_failing_before_its_peers_preemption_shows_is_resumed(cloud):
    cloud.run(POD, "--spot")
    first = cloud.trainer(index=0)["arguments"]
    cloud.end(1, index=1)
    report = cloud.workdir / "launch" / cloud.name / "0" / cloud.host(index=1).name
    cloud.wait_for(lambda: report.read_text() == "1\n")
    polls = cloud.polls()
    cloud.wait_for(lambda: cloud.polls() > polls + 1)  # so the supervisor has seen the failure
    cloud.preempt()
    assert cloud.trainer(attempt=1)["arguments"] == first
    assert cloud.machines() == [cloud.name, f"{cloud.name}-1"]
    cloud.end(0, attempt=1, index=0)
    cloud.end(0, attempt=1, index=1)
    assert "finished" in cloud.outcome()
    assert ["--spot" in flags for flags in cloud.tpus_requested()] == [True, True]


def test_restarts_are_bounded_even_if_the_supervisor_reboots(cloud):
    cloud.run(ONE_HOST, "--spot", "--restarts=1")
    cloud.preempt()
    cloud.trainer(attempt=1)
    cloud.power_off(f"{cloud.name}-w0")
    cloud.boot(cloud.name, 0)
    cloud.rows["tpu-vm"]["node"] = {"name": f"{cloud.name}-1", "state": "PREEMPTED"}
    assert "--restarts are used" in cloud.outcome()
    assert len(cloud.tpus_requested()) == 2


def test_compute_engine_waits_for_capacity_after_preemption(cloud):
    cloud.run(COMPUTE_ENGINE, "--spot")
    assert "--distributed" not in cloud.trainer()["arguments"]
    cloud.fail("instances create", "code: ZONE_RESOURCE_POOL_EXHAUSTED", times=2)
    operation = {"name": "event-1", "operationType": "compute.instances.preempted"}
    cloud.rows["operations"]["1"] = operation | {"targetLink": f"instances/{cloud.name}-0"}
    cloud.gcloud("compute", "instances", "delete", f"{cloud.name}-0")
    cloud.end(0, attempt=1)
    outcome = cloud.outcome()
    assert "waiting for capacity" in outcome
    assert "finished" in outcome
    flags = cloud.tpus_requested()[-1]
    assert flags["--provisioning-model"] == "SPOT"
    assert 24 * 3600 < int(flags["--max-run-duration"].rstrip("s")) < 25 * 3600


def failed(code, message):
    return {"state": "FAILED", "failedData": {"error": {"code": code, "message": message}}}


def test_a_request_that_fails_for_lack_of_capacity_is_made_again_and_uses_no_restart(cloud):
    cloud.first_states = [failed(8, f"There is no more capacity [EID: {n}]") for n in range(3)]
    cloud.run(ONE_HOST, "--restarts=0")
    cloud.end(0)
    outcome = cloud.outcome()
    assert "finished" in outcome
    assert outcome.count("no more capacity") == 1
    assert len(cloud.tpus_requested()) == 4


@pytest.mark.parametrize(
    ("code", "grace", "requests", "expected"),
    [(13, NEVER, 2, "--restarts are used"), (3, "0.02", 1, "stopped")],
)
def test_googles_own_errors_alone_earn_a_restart(cloud, code, grace, requests, expected):
    cloud.first_states = [failed(code, "The reason")] * 3
    cloud.run(ONE_HOST, "--restarts=1", grace=grace)
    outcome = cloud.outcome()
    assert expected in outcome
    assert "The reason" in outcome
    assert len(cloud.tpus_requested()) == requests


def test_a_host_rebooted_by_maintenance_restarts_the_run(cloud):
    cloud.run(ONE_HOST)
    cloud.trainer()
    cloud.power_off(cloud.host().name)
    cloud.boot(f"{cloud.name}-0", 0)
    cloud.trainer(attempt=1)


@pytest.mark.parametrize(
    ("code", "grace", "expected"),
    [(1, "1", "exit code 1"), (2, NEVER, "exit code 2"), (130, NEVER, "stopped by a signal")],
)
def test_a_run_that_fails_or_is_interrupted_is_deleted_for_good(cloud, code, grace, expected):
    cloud.run(ONE_HOST, "--spot", grace=grace)
    cloud.fail("queued-resources delete", "ERROR: 503", times=2)
    cloud.end(code)
    assert expected in cloud.outcome()
    assert "last words" in cloud.cli("logs")
    assert len(cloud.tpus_requested()) == 1


def test_a_failed_set_up_is_logged_and_deleted(cloud):
    (cloud.tools / "offline").touch()
    cloud.run(ONE_HOST, grace="1")
    assert "exit code 1" in cloud.outcome()
    assert "Failed to fetch" in cloud.cli("logs")


def test_a_tpu_whose_hosts_never_boot_is_deleted(cloud):
    cloud.run("v4-never-boots", grace="0.02")
    assert "no host reported" in cloud.outcome()


def test_googles_refusal_reaches_status(cloud):
    cloud.env["SELDJAX_POLL_SECONDS"] = "0"
    cloud.fail("queued-resources create", "ERROR: Quota limit exceeded", times=20)
    cloud.run(ONE_HOST)
    assert "failed: ERROR: Quota limit exceeded" in cloud.outcome()


def test_a_tpu_that_a_person_deletes_is_not_recreated(cloud):
    cloud.run(ONE_HOST, "--spot", grace="1")
    cloud.trainer()
    cloud.set_state(0, state="SUSPENDED", stateInitiator="USER")
    assert "stopped" in cloud.outcome()
    assert len(cloud.tpus_requested()) == 1


def test_without_its_supervisor_a_tpu_saves_at_the_deadline_and_deletes_itself(cloud):
    cloud.run(ONE_HOST)
    cloud.trainer()
    cloud.gcloud("compute", "instances", "delete", cloud.name)
    assert "supervisor is gone" in cloud.cli("status")
    # Start the host afresh, with a clock that the test can move on.
    cloud.power_off(cloud.host().name)
    report = cloud.workdir / "launch" / cloud.name / "0" / cloud.host().name
    report.unlink()
    (cloud.host() / "trainer.json").unlink()
    deadline = json.loads((report.parents[1] / "job.json").read_text())["deadline"]
    cloud.put("now", str(deadline - 1))
    (cloud.tools / "date").unlink()
    cloud.put("bin/date", f'#!{cloud.tools}/bash\necho "$(<"$FAKE_CLOUD/now")"')
    (cloud.tools / "date").chmod(0o755)
    cloud.env["SELDJAX_GRACE_SECONDS"] = "0"
    cloud.boot(f"{cloud.name}-0", 0)
    cloud.trainer()
    cloud.put("now", str(deadline))
    assert "No machine" in cloud.outcome()
    assert report.read_text() == "143\n"
    assert "last words" in cloud.cli("logs")


def test_delete_stops_for_good_and_spares_what_it_did_not_create(cloud):
    cloud.run(ONE_HOST, "--spot")
    pid = cloud.trainer()["pid"]
    others = sorted(["colleagues-tpu", f"{cloud.name}-0-copy"])
    for name in others:
        cloud.rows["queued-resources"][name] = {"name": name}
    assert "still using" in cloud.run(ONE_HOST, code=2)
    assert len(cloud.cli("delete", "--dry-run").splitlines()) == 2
    os.kill(pid, 0)  # raises if the dry run ended the trainer
    cloud.cli("delete")
    assert cloud.machines() == others
    assert len(cloud.tpus_requested()) == 1
    assert "Launched" in cloud.run(ONE_HOST)


def test_ctrl_c_during_the_launch_deletes_what_was_created(cloud):
    cloud.ctrl_c = True
    cloud.run(ONE_HOST, code=130)
    assert "No machine" in cloud.outcome()


def test_keep_leaves_the_tpu_until_delete(cloud):
    cloud.run(ONE_HOST, "--keep")
    cloud.end(0)
    cloud.wait_for(lambda: cloud.machines() == [f"{cloud.name}-0"])
    assert f"TPU {cloud.name}-0 is running" in cloud.cli("status")
    cloud.cli("delete")
    assert not cloud.machines()


@pytest.mark.parametrize("tpu", [POD, COMPUTE_ENGINE])
def test_a_dry_run_prints_commands_and_calls_nothing(cloud, tpu):
    output = cloud.run(tpu, "--dry-run", flags=["--config", f"{CHECKOUT}/seldjax/errors.py:small"])
    commands = [shlex.split(line) for line in output.splitlines() if line.startswith("gcloud ")]
    verbs = [word for command in commands for word in command if word in ("cp", "create", "delete")]
    assert verbs == ["cp", "cp", "create", "create", "delete"]
    assert commands[0][4].startswith(f"{WORKDIR}/launch/")
    assert " --config=seldjax/errors.py:small" in output
    assert not cloud.calls


@pytest.mark.parametrize(
    ("options", "flags", "message"),
    [
        (["--workdir=runs/a"], ["--config=seld"], "not a gs:// URL"),
        (["--workdir=gs://b/run[1]"], ["--config=seld"], "as a pattern"),
        (["--data=gs://bucket/missing"], ["--config=seld"], "Upload it first"),
        (["--tpu=v9-8"], ["--config=seld"], "--runtime"),
        (["--hours=nan"], ["--config=seld"], "--hours"),
        ([], ["--config.seed=1"], "required: --config"),
        ([], ["--config=tests/conftest.py"], "Put it in configs/"),
        ([], ["--config=seld", "--config.data.root=/home/me"], "--data"),
    ],
)
def test_mistakes_are_refused_before_anything_is_created(cloud, options, flags, message):
    assert message in cloud.run(ONE_HOST, *options, flags=flags, code=2)
    assert not cloud.machines()
    assert not cloud.workdir.exists()


def test_the_stand_in_refuses_flags_that_gcloud_lacks(cloud):
    cloud.gcloud("compute", "instances", "list", "--zones=z")
    with pytest.raises(RefusedError, match="unrecognized"):
        cloud.gcloud("compute", "instances", "list", "--zone=z")
