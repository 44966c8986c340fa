"""The machines of a launch, and the gcloud commands that create, inspect and delete them."""

import json
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar

from cloud import Runner, gcloud
from job import Job

# By the start of the TPU's type. Compute Engine's machine types start with "ct".
RUNTIMES = {
    "v4-": "tpu-ubuntu2204-base",
    "v5litepod-": "v2-alpha-tpuv5-lite",
    "v5p-": "v2-alpha-tpuv5",
    "v6e-": "v2-alpha-tpuv6e",
    "ct": "ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e",
}
# Signs that Google took a machine. Maintenance and hardware faults count as preemption.
NODE_TAKEN = {"PREEMPTED", "REPAIRING", "UNHEALTHY_MAINTENANCE"}
INSTANCE_TAKEN = {
    f"compute.instances.{cause}"
    for cause in ("preempted", "terminateOnHostMaintenance", "hostError")
}


class State(Enum):
    WAITING = "waiting for capacity"
    RUNNING = "running"
    PREEMPTED = "preempted"
    NO_CAPACITY = "refused for lack of capacity"
    FAULTY = "lost to an error of Google's"
    DOWN = "down"
    ABSENT = "deleted"


# The failures that may pass, by their google.rpc.Code: RESOURCE_EXHAUSTED, INTERNAL, UNAVAILABLE.
FAILURES = {8: State.NO_CAPACITY, 13: State.FAULTY, 14: State.FAULTY}


@dataclass(frozen=True)
class Machine(ABC):
    job: Job
    name: str

    group: ClassVar[tuple[str, ...]]  # the words between `gcloud` and the verb
    zone_filter: ClassVar[str]
    delete_flags: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def create_flags(self) -> list[str]: ...

    @abstractmethod
    def state(self) -> tuple[State, str]:
        """The state, and Google's reason if it gives one."""

    def create(self, script: str, run: Runner = gcloud) -> None:
        """Creates the machine. Each of its hosts runs `script` as root whenever it boots."""
        run(
            *self._command("create"),
            *self.create_flags(),
            f"--service-account={self.job.service_account}",
            "--scopes=https://www.googleapis.com/auth/cloud-platform",
            "--metadata-from-file=startup-script=startup.sh",
            files={"startup.sh": script.encode()},
        )

    def delete_command(self) -> list[str]:
        return [*self._command("delete"), *self.delete_flags]

    def startup_script(self, file: str, **variables: str | Sequence[str]) -> str:
        """One of our shell scripts, after assignments that keep each value as one word."""
        variables = {"folder": self.job.folder, "delete_self": self.delete_command(), **variables}
        lines = [
            f"{name}={shlex.quote(value) if isinstance(value, str) else f'({shlex.join(value)})'}"
            for name, value in variables.items()
        ]
        shebang, body = Path(__file__).with_name(file).read_text().split("\n", 1)
        return "\n".join([shebang, *lines, body])

    def listing(self) -> dict[str, Any]:
        """Resources of this kind, by name. Unlike `describe`, it tells absence from an error."""
        return self._list(*self.group, zone=self.zone_filter)

    def _command(self, verb: str) -> list[str]:
        job = self.job
        return [*self.group, verb, self.name, f"--project={job.project}", f"--zone={job.zone}"]

    def _list(self, *group: str, zone: str, key: str = "name") -> dict[str, Any]:
        job = self.job
        flags = [f"--project={job.project}", f"{zone}={job.zone}", f"--filter={key}~{job.name}"]
        rows = json.loads(gcloud(*group, "list", *flags, "--format=json"))
        return {row["name"].rpartition("/")[2]: row for row in rows}


class QueuedResource(Machine):
    """A TPU slice of any number of hosts, from the Cloud TPU API."""

    group = ("compute", "tpus", "queued-resources")
    zone_filter = "--zone"
    delete_flags = ("--force",)  # the node too

    def create_flags(self) -> list[str]:
        return [
            f"--node-id={self.name}",
            f"--accelerator-type={self.job.tpu}",
            f"--runtime-version={self.job.runtime}",
            f"--valid-until-duration={self.job.seconds_left}s",
            *(["--spot"] if self.job.spot else []),
        ]

    def state(self) -> tuple[State, str]:
        match self.listing().get(self.name, {}).get("state"):
            case None:
                return State.ABSENT, ""
            case {"state": "ACTIVE"}:  # which it may still be when Google has taken its node
                nodes = self._list("compute", "tpus", "tpu-vm", zone="--zone")
                node = nodes.get(self.name, {})
                taken = {node.get("state"), node.get("health")} & NODE_TAKEN
                return State.PREEMPTED if taken else State.RUNNING, ""
            case {"state": "SUSPENDING" | "SUSPENDED"} as state:
                return State.DOWN if state.get("stateInitiator") == "USER" else State.PREEMPTED, ""
            case {"state": "FAILED" | "DELETING"} as state:
                error = state.get("failedData", {}).get("error", {})
                return FAILURES.get(error.get("code"), State.DOWN), error.get("message", "")
        return State.WAITING, ""


class Instance(Machine):
    """A Compute Engine VM. Google itself deletes it a little after the job's deadline."""

    group = ("compute", "instances")
    zone_filter = "--zones"

    def expiry_flags(self, margin_seconds: int) -> list[str]:
        seconds = self.job.seconds_left + margin_seconds
        return [f"--max-run-duration={seconds}s", "--instance-termination-action=DELETE"]

    def state(self) -> tuple[State, str]:
        row = self.listing().get(self.name)
        if row and row["status"] == "RUNNING":
            return State.RUNNING, ""
        if row and row["status"] in ("PENDING", "PROVISIONING", "STAGING"):
            return State.WAITING, ""
        # A preempted VM is gone, like one that a person deleted. Only this record differs.
        operations = self._list("compute", "operations", zone="--zones", key="targetLink")
        if any(
            each["targetLink"].endswith(f"/{self.name}") and each["operationType"] in INSTANCE_TAKEN
            for each in operations.values()
        ):
            return State.PREEMPTED, ""
        return State.DOWN if row else State.ABSENT, ""


class TpuInstance(Instance):
    """A TPU of one host, from Compute Engine."""

    def create_flags(self) -> list[str]:
        return [
            f"--machine-type={self.job.tpu}",
            "--image-project=ubuntu-os-accelerator-images",
            f"--image-family={self.job.runtime}",
            "--boot-disk-size=200GB",
            "--maintenance-policy=TERMINATE",
            f"--provisioning-model={'SPOT' if self.job.spot else 'STANDARD'}",
            *self.expiry_flags(margin_seconds=900),
        ]


class Supervisor(Instance):
    """The small CPU machine that runs supervisor.py, so that the user's own need not stay on."""

    def create_flags(self) -> list[str]:
        return [
            "--machine-type=e2-small",
            "--image-project=debian-cloud",
            "--image-family=debian-12",
            *self.expiry_flags(margin_seconds=3600),
        ]


def tpu_for(job: Job, attempt: int) -> Machine:
    kind = TpuInstance if job.tpu.startswith("ct") else QueuedResource
    return kind(job, f"{job.name}-{attempt}")


def existing_tpus(job: Job) -> list[Machine]:
    """The TPUs that this launch created and that still exist; never anyone else's."""
    matches = (re.fullmatch(rf"{job.name}-(\d+)", name) for name in tpu_for(job, 0).listing())
    return [tpu_for(job, int(match[1])) for match in matches if match]


def existing_supervisors(job: Job) -> list[Machine]:
    supervisor = Supervisor(job, job.name)
    return [supervisor] if job.name in supervisor.listing() else []


def worker_script(job: Job, attempt: int) -> str:
    tpu = tpu_for(job, attempt)
    flags = [f"--workdir={job.workdir}", *job.train_flags]
    roots = tuple(f"data/{index}" for index in range(len(job.data)))  # where worker.sh puts them
    if roots:
        flags.append(f"--config.data.root={roots[0]}")
    if roots[1:]:
        flags.append(f"--config.data.extra_roots={roots[1:]}")
    if isinstance(tpu, QueuedResource):
        flags.append("--distributed")
    return tpu.startup_script(
        "worker.sh",
        reports=f"{job.folder}/{attempt}",
        logs=f"{job.workdir}/logs/{tpu.name}",
        compilation_cache=f"{job.workdir}/launch/compiled",
        deadline=str(job.deadline),
        keep=str(job.keep).lower(),
        data=job.data,
        train_flags=flags,
    )
