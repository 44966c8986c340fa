"""Creates a job's TPU, recreates it when Google takes it away, and deletes it at the end.

This runs on the supervisor VM. It is the only code that creates TPUs, so if it cannot start,
there is none to pay for.
"""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable

import cloud
from cloud import LaunchError
from job import Job, Progress
from machines import Machine, State, existing_tpus, tpu_for, worker_script

POLL_SECONDS = float(os.environ.get("SELDJAX_POLL_SECONDS", "30"))
# When one host is preempted the others fail, and may say so before Google does. So a failure
# is believed only after this long.
GRACE_SECONDS = float(os.environ.get("SELDJAX_GRACE_SECONDS", "180"))
BOOT_SECONDS = 10 * GRACE_SECONDS
MAX_ERRORS = 10  # in a row, from gcloud

RECREATED_AFTER = (State.PREEMPTED.value, State.FAULTY.value)
OUT_OF_TIME = "stopped: --hours ran out"
NO_CAPACITY = ("RESOURCE_POOL_EXHAUSTED", "does not have enough resources", "no more capacity")


class Attempt:
    """One TPU's life."""

    def __init__(self, job: Job, progress: Progress):
        self.job, self.progress = job, progress
        self.tpu = tpu_for(job, progress.attempt)
        self.created = self.was_refused = False
        self.last_healthy = self.last_heard = time.monotonic()

    def watch(self) -> str:
        """Waits for the attempt to end, and returns why it did."""
        errors = 0
        while True:
            try:
                if outcome := self.poll():
                    return outcome
                errors = 0
            except LaunchError as error:
                errors += 1
                if errors == MAX_ERRORS:
                    return f"failed: {error}"
                self.note(f"retrying after: {error}")
            time.sleep(POLL_SECONDS)

    def poll(self) -> str | None:
        job = self.job
        if job.stop_requested():
            return "stopped by `delete`"
        # Hosts save at the deadline; the grace lets them.
        if job.seconds_left <= (-GRACE_SECONDS if self.created else 0):
            return OUT_OF_TIME
        state, reason = self.tpu.state()
        if state is State.ABSENT and not self.created:
            self.create()
            return None
        self.created = True
        reports = set(cloud.read(f"{job.folder}/{self.progress.attempt}/*").split())
        codes = reports - {"running"}

        for_good = bool(codes & {"2", "130"})  # a user's mistake, or Ctrl-C
        if reports == {"0"} or (for_good and "running" not in reports):
            return self.explain(codes)
        if not for_good and (state is State.PREEMPTED or "rebooted" in reports):
            return State.PREEMPTED.value
        if state is State.NO_CAPACITY and not reports:
            self.withdraw(reason)
            return None
        if not for_good and state in (State.NO_CAPACITY, State.FAULTY):
            self.note(reason)
            return State.FAULTY.value

        now = time.monotonic()
        if not codes and state in (State.WAITING, State.RUNNING):
            self.last_healthy = now
            self.note(state.value)
        if reports or state is not State.RUNNING:
            self.last_heard = now
        if now - self.last_heard > BOOT_SECONDS:
            return "failed: the TPU started, but no host reported"
        if now - self.last_healthy > GRACE_SECONDS:
            return self.explain(codes) if codes else f"stopped: the TPU is {state.value}. {reason}"
        return None

    def create(self) -> None:
        try:
            self.tpu.create(worker_script(self.job, self.progress.attempt))
        except LaunchError as error:
            if not any(sign in str(error) for sign in NO_CAPACITY):
                raise
            self.note(State.WAITING.value)
        else:
            self.created = True
            self.last_healthy = self.last_heard = time.monotonic()

    def withdraw(self, reason: str) -> None:
        """Deletes a request that found no capacity. Nothing ran, so the same one is made again."""
        if not self.was_refused:  # once, since it may go on for hours
            self.note(f"{State.NO_CAPACITY.value}, so asking again. {reason}")
        delete_all(existing_tpus, self.job)
        self.created, self.was_refused = False, True

    def explain(self, codes: set[str]) -> str:
        if codes == {"0"}:
            return "finished"
        if codes <= {"130", "143"}:
            return OUT_OF_TIME if self.job.seconds_left <= 0 else "stopped by a signal"
        return f"failed with exit code {', '.join(sorted(codes - {'0'}))}; see `logs`"

    def note(self, text: str) -> None:
        """Adds a line for `status`, unless it is a repeat. Failing to must not stop a deletion."""
        line = f"{self.tpu.name}: {text.strip()}"
        notes = self.progress.notes
        if not notes or not notes[-1].endswith(line):
            notes.append(f"{time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime())}  {line}")
            print(notes[-1], flush=True)
            with contextlib.suppress(LaunchError):
                self.progress.save(self.job)


def delete_all(find: Callable[[Job], list[Machine]], job: Job) -> None:
    """Returns once they are gone. Google refuses to delete a TPU while it is provisioning."""
    while True:
        try:
            if not (machines := find(job)):
                return
            for machine in machines:
                cloud.gcloud(*machine.delete_command())
        except LaunchError as error:
            print(f"Not deleted yet, retrying: {error}", file=sys.stderr, flush=True)
            time.sleep(POLL_SECONDS)


def supervise(job: Job) -> None:
    progress = Progress.load(job)
    try:
        while not progress.over:
            attempt = Attempt(job, progress)
            outcome = attempt.watch()
            if outcome in RECREATED_AFTER and progress.attempt < job.restarts:
                delete_all(existing_tpus, job)  # a preempted or failed request stays until deleted
                progress.attempt += 1
            else:
                progress.over = True
                if outcome in RECREATED_AFTER:
                    outcome = f"stopped: {outcome}, and all {job.restarts} --restarts are used"
            attempt.note(outcome)
    finally:
        if not job.keep or job.stop_requested():
            delete_all(existing_tpus, job)


if __name__ == "__main__":
    supervise(Job(**json.load(sys.stdin)))
