"""One launch: its settings, and the records it keeps in the workdir.

launch/NAME/job.json       the settings
launch/NAME/code.tar.gz    the code as it was at launch
launch/NAME/progress.json  the supervisor's record
launch/NAME/stop           present once `delete` has been asked for
launch/NAME/ATTEMPT/HOST   "running", "rebooted" or that host's exit code
logs/NAME-ATTEMPT/         a log for each host
"""

import json
import time
from dataclasses import asdict, dataclass, field

import cloud


@dataclass(frozen=True)
class Job:
    name: str  # unique; it starts the name of every machine that this launch creates
    workdir: str
    project: str
    zone: str
    service_account: str
    tpu: str
    runtime: str
    spot: bool
    restarts: int
    keep: bool
    deadline: int  # seconds since 1970
    data: list[str]
    train_flags: list[str]

    @property
    def folder(self) -> str:
        return f"{self.workdir}/launch/{self.name}"

    @property
    def seconds_left(self) -> int:
        return int(self.deadline - time.time())

    def request_stop(self) -> None:
        cloud.write(f"{self.folder}/stop", b"stop\n")

    def stop_requested(self) -> bool:
        return bool(cloud.read(f"{self.folder}/stop"))

    def to_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass
class Progress:
    """What the supervisor has done, for `status` and for itself after a reboot."""

    attempt: int = 0
    over: bool = False
    notes: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, job: Job) -> "Progress":
        return cls(**json.loads(cloud.read(f"{job.folder}/progress.json") or "{}"))

    def save(self, job: Job) -> None:
        cloud.write(f"{job.folder}/progress.json", json.dumps(asdict(self)).encode())


def find_jobs(workdir: str) -> list[Job]:
    """Every launch into `workdir`, oldest first."""
    lines = cloud.read(f"{workdir}/launch/*/job.json").splitlines()
    return sorted((Job(**json.loads(line)) for line in lines), key=lambda job: job.name)
