"""Trains on a Cloud TPU that is created for the run and deleted after it. See docs/cloud.md."""

import argparse
import io
import re
import secrets
import shlex
import sys
import tarfile
import time
from pathlib import Path

import cloud
from cloud import LaunchError, gcloud, show
from job import Job, Progress, find_jobs
from machines import (
    RUNTIMES,
    Machine,
    Supervisor,
    existing_supervisors,
    existing_tpus,
    tpu_for,
    worker_script,
)
from supervisor import delete_all

CHECKOUT = Path(__file__).resolve().parents[1]
# Nothing else leaves the user's machine.
UPLOADED = ("seldjax", "configs", "launch", "pyproject.toml", "README.md", "LICENSE")
MAX_HOURS = 2000  # within the 120 days that --max-run-duration allows
RESERVED_FLAGS = {
    "--workdir": "Give it before the --.",
    "--config.data.root": "Give --data gs://... before the --.",
    "--config.data.extra_roots": "Repeat --data gs://... before the --.",
    "--distributed": "Leave it out.",
}


def run(args: argparse.Namespace) -> None:
    job = make_job(args)
    if args.dry_run:
        print("# From this machine:")
        submit(job, show)
        tpu = tpu_for(job, attempt=0)
        print("# From the supervisor:")
        tpu.create("", show)
        if not job.keep:
            show(*tpu.delete_command())
        print(f"# The TPU's startup.sh:\n{worker_script(job, attempt=0)}", end="")
        return

    for earlier in find_jobs(job.workdir):
        if machines := existing_machines(earlier):
            raise LaunchError(
                f"{machines[0].name} is still using {job.workdir}. Wait for it, or run `delete`."
            )
    for url in job.data:
        try:
            gcloud("storage", "ls", f"{url}/")
        except LaunchError as error:
            raise LaunchError(f"--data {url} cannot be read. Upload it first.\n{error}") from None
    try:
        submit(job, gcloud)
    except KeyboardInterrupt:
        stop(job)
        raise
    print(f"Launched {job.name}. This terminal is no longer needed. To follow it:")
    print(" ", shlex.join(["python", sys.argv[0], "status", "--workdir", job.workdir]))


def status(args: argparse.Namespace) -> None:
    job = launched_jobs(args.workdir)[-1]
    machines = existing_machines(job)
    progress = Progress.load(job)
    print(f"{job.name}: {job.tpu}, {'spot' if job.spot else 'on demand'}, in {job.zone}")
    print("\n".join(progress.notes) or "The supervisor has not reported; see docs/cloud.md.")
    for machine in machines:
        role = "Supervisor" if isinstance(machine, Supervisor) else "TPU"
        print(f"{role} {machine.name} is {machine.state()[0].value}.")
    if not machines:
        print("No machine of this launch exists.")
    elif not progress.over and not any(isinstance(each, Supervisor) for each in machines):
        print("The supervisor is gone, so a preempted TPU will not be recreated.")


def logs(args: argparse.Namespace) -> None:
    job = launched_jobs(args.workdir)[-1]
    print(cloud.read(f"{job.workdir}/logs/{job.name}-*/*", "--display-url") or "No logs yet.")


def delete(args: argparse.Namespace) -> None:
    for job in launched_jobs(args.workdir):
        machines = existing_machines(job)
        if args.dry_run:
            for machine in machines:
                show(*machine.delete_command())
        elif machines:
            print(f"Deleting {', '.join(machine.name for machine in machines)}", flush=True)
            stop(job)
    if not args.dry_run:
        print(f"No machine is left. The files in {args.workdir} are kept.")


def submit(job: Job, runner: cloud.Runner) -> None:
    cloud.write(f"{job.folder}/code.tar.gz", pack_code(), runner)
    cloud.write(f"{job.folder}/job.json", f"{job.to_json()}\n".encode(), runner)
    supervisor = Supervisor(job, job.name)
    supervisor.create(supervisor.startup_script("supervisor.sh", job=job.to_json()), runner)


def stop(job: Job) -> None:
    # First, so that the supervisor creates no more, and finishes this if the terminal closes.
    job.request_stop()
    delete_all(existing_machines, job)


def existing_machines(job: Job) -> list[Machine]:
    return [*existing_tpus(job), *existing_supervisors(job)]


def launched_jobs(workdir: str) -> list[Job]:
    if jobs := find_jobs(workdir):
        return jobs
    raise LaunchError(f"Nothing was launched into {workdir}. Give the --workdir that `run` had.")


def pack_code() -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=6, dereference=True) as archive:
        for name in UPLOADED:
            archive.add(CHECKOUT / name, name, filter=skip_hidden)
    return buffer.getvalue()


def skip_hidden(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if Path(entry.name).name.startswith((".", "__pycache__")) else entry


def make_job(args: argparse.Namespace) -> Job:
    runtimes = (name for start, name in RUNTIMES.items() if args.tpu.startswith(start))
    if not (runtime := args.runtime or next(runtimes, None)):
        raise LaunchError(f"--tpu {args.tpu} is not a type we know, like v6e-8. Add --runtime.")
    if not 0 < args.hours <= MAX_HOURS:
        raise LaunchError(f"--hours must be above 0 and at most {MAX_HOURS}.")
    if args.restarts < 0:
        raise LaunchError("--restarts must be 0 or more.")
    return Job(
        name=f"seldjax-{time.strftime('%y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}",
        workdir=args.workdir,
        project=args.project,
        zone=args.zone,
        service_account=args.service_account or f"seldjax@{args.project}.iam.gserviceaccount.com",
        tpu=args.tpu,
        runtime=runtime,
        spot=args.spot,
        restarts=args.restarts,
        keep=args.keep,
        deadline=int(time.time() + 3600 * args.hours),
        data=args.data,
        train_flags=check_train_flags(args.train_flags),
    )


def check_train_flags(flags: list[str]) -> list[str]:
    """Refuses what would fail only once a TPU is running, and rewrites --config for the hosts."""
    for name in (flag.partition("=")[0] for flag in flags):
        if name in RESERVED_FLAGS:
            raise LaunchError(f"The launcher sets the trainer's {name}. {RESERVED_FLAGS[name]}")
    parser = argparse.ArgumentParser("after --", add_help=False, allow_abbrev=False)
    parser.add_argument("--config", required=True)
    known, others = parser.parse_known_args(flags)
    config = known.config
    if match := re.fullmatch(r"(.*\.py)(:.*)?", config):  # a path on Windows has a colon too
        file, variant = match.groups("")
        path = Path(file).resolve()
        if not path.is_file() or not any(path.is_relative_to(CHECKOUT / top) for top in UPLOADED):
            raise LaunchError(f"--config {file} would not reach the TPU. Put it in configs/.")
        config = path.relative_to(CHECKOUT).as_posix() + variant
    return [f"--config={config}", *others]


def bucket_url(text: str) -> str:
    if not re.match("gs://[^/]", text):
        raise argparse.ArgumentTypeError(f"{text} is not a gs:// URL, which a TPU needs.")
    if re.search(r"[][*?#\r\n]", text):
        raise argparse.ArgumentTypeError(f"gcloud would read {text} as a pattern. Avoid []*?#.")
    return text.rstrip("/")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(required=True)
    commands = {}
    for command, summary in {
        run: "create a TPU and train on it; the same command again resumes",
        status: "show what has happened and which machines exist",
        logs: "print every host's log",
        delete: "stop for good and delete the machines; the files are kept",
    }.items():
        sub = commands[command] = subparsers.add_parser(command.__name__, help=summary)
        sub.set_defaults(command=command)
        sub.add_argument("--workdir", type=bucket_url, required=True, help="gs://BUCKET/RUN")
        if command in (run, delete):
            sub.add_argument("--dry-run", action="store_true", help="only print the commands")
    add = commands[run].add_argument
    add("--project", required=True)
    add("--zone", required=True)
    add("--tpu", required=True, help="v6e-8, v5p-32, ..., or on Compute Engine ct6e-standard-4t")
    add("--data", type=bucket_url, action="append", default=[], help="dataset; repeat to add more")
    add("--spot", action="store_true", help="cheaper, but may be preempted")
    add(
        "--restarts", type=int, default=10, help="most recreations after preemption or a fault (10)"
    )
    add("--hours", type=float, default=24, help="save and stop this long after launch (24)")
    add("--keep", action="store_true", help="leave the TPU running, and billing, at the end")
    add("--service-account", help="default: seldjax@PROJECT.iam.gserviceaccount.com")
    add("--runtime", help="runtime version or image family; default: by --tpu")
    add("train_flags", nargs="*", metavar="-- FLAGS", help="for `seldjax train`, with --config")
    return parser


if __name__ == "__main__":
    arguments = make_parser().parse_args()
    try:
        arguments.command(arguments)
    except LaunchError as failure:
        print(failure, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
