"""A stand-in for gcloud. Buckets are folders, and a host is a process running its startup script.

REFERENCE is a part of each command's synopsis in the gcloud 528 reference. Any other command,
flag or value is refused. A flag maps to a pattern for its value, or to None if it takes none.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

CLOUD = Path(os.environ["FAKE_CLOUD"])
ANY, DURATION = ".+", r"\d+[dhms]"
EVERYWHERE = {"--project": ANY, "--quiet": None, "--no-user-output-enabled": None}
LIST = {"--filter": ANY, "--format": "json"}
CREATE = {"--zone": ANY, "--service-account": ".+@.+", "--scopes": ANY, "--metadata-from-file": ANY}
REFERENCE = {
    "storage cp": {},
    "storage ls": {},
    "storage cat": {"--display-url": None},
    "storage rsync": {"--recursive": None},
    "compute tpus queued-resources create": {
        **CREATE,
        "--node-id": ANY,
        "--accelerator-type": ANY,
        "--runtime-version": ANY,
        "--valid-until-duration": DURATION,
        "--spot": None,
    },
    "compute tpus queued-resources delete": {"--zone": ANY, "--force": None},
    "compute tpus queued-resources list": {"--zone": ANY, **LIST},
    "compute tpus tpu-vm list": {"--zone": ANY, **LIST},
    "compute instances create": {
        **CREATE,
        "--machine-type": ANY,
        "--image-project": ANY,
        "--image-family": ANY,
        "--boot-disk-size": r"\d+GB",
        "--maintenance-policy": "MIGRATE|TERMINATE",
        "--provisioning-model": "SPOT|STANDARD",
        "--max-run-duration": DURATION,
        "--instance-termination-action": "DELETE|STOP",
    },
    "compute instances delete": {"--zone": ANY},
    "compute instances list": {"--zones": ANY, **LIST},
    "compute operations list": {"--zones": ANY, **LIST},
}


def parse(arguments):
    words = [each for each in arguments if not each.startswith("-")]
    command = next((name for name in REFERENCE if name.split() == words[: len(name.split())]), None)
    if command is None:
        sys.exit(f"ERROR: (gcloud) Invalid choice: {words}")
    known, flags = EVERYWHERE | REFERENCE[command], {}
    for argument in (each for each in arguments if each.startswith("-")):
        flag, _, value = argument.partition("=")
        if flag not in known or not re.fullmatch(known[flag] or "", value):
            sys.exit(f"ERROR: (gcloud) unrecognized arguments: {argument}")
        flags[flag] = value
    return command, words[len(command.split()) :], flags


def local(url):
    return CLOUD / "gs" / url.removeprefix("gs://") if url.startswith("gs://") else Path(url)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = CLOUD / f"partial-{os.getpid()}"
    partial.write_bytes(content)
    partial.replace(path)


def storage(verb, urls, flags):
    if verb == "cp":
        put(local(urls[1]), local(urls[0]).read_bytes())
    elif verb == "rsync":
        ignore = None if "--recursive" in flags else shutil.ignore_patterns("*")
        shutil.copytree(local(urls[0]), local(urls[1]), ignore=ignore, dirs_exist_ok=True)
    elif paths := sorted((CLOUD / "gs").glob(urls[0].removeprefix("gs://"))):
        for path in paths:
            if "--display-url" in flags or verb == "ls":
                print(f"==> gs://{path.relative_to(CLOUD / 'gs')} <==")
            if verb == "cat":
                print(path.read_text(), end="")
    else:
        sys.exit(f"ERROR: The following URLs matched no objects or files:\n{urls[0]}")


def create(kind, name, flags):
    if (CLOUD / kind / name).exists():
        sys.exit(f"ERROR: {name} already exists")
    key, _, file = flags["--metadata-from-file"].partition("=")
    assert key == "startup-script"
    put(CLOUD / "hosts" / f"{name}.sh", Path(file).read_bytes())
    row = {"name": name, "status": "RUNNING"}
    if kind == "queued-resources":
        row = {
            "name": f"projects/p/locations/z/queuedResources/{name}",
            "state": {"state": "ACTIVE"},
        }
    put(CLOUD / kind / name, json.dumps(row).encode())
    hosts = {"v4-16": 2, "v4-never-boots": 0}.get(flags.get("--accelerator-type"), 1)
    for index in range(hosts):
        boot(name, index)
    if (CLOUD / "ctrl-c").exists():
        (CLOUD / "ctrl-c").unlink()
        os.kill(os.getppid(), signal.SIGINT)


def boot(name, index):
    home = CLOUD / "hosts" / f"{name}-w{index}"
    home.mkdir(exist_ok=True)
    environment = os.environ | {"HOSTNAME": home.name, "SELDJAX_HOME": str(home)}
    serial = (
        os.POSIX_SPAWN_OPEN,
        1,
        home / "serial",
        os.O_WRONLY | os.O_CREAT | os.O_APPEND,
        0o600,
    )
    pid = os.posix_spawnp(
        "bash",
        ["bash", CLOUD / "hosts" / f"{name}.sh"],
        environment,
        file_actions=[serial, (os.POSIX_SPAWN_DUP2, 1, 2)],
        setsid=True,
    )
    put(home / "pid", str(pid).encode())


def power_off(hosts):
    for file in sorted((CLOUD / "hosts").glob(f"{hosts}/pid")):
        try:
            pid = int(file.read_text())
            file.unlink()
            os.killpg(pid, signal.SIGKILL)
        except (FileNotFoundError, ProcessLookupError):
            continue


def delete(kind, name, flags):
    if kind == "queued-resources" and "--force" not in flags:
        sys.exit("ERROR: the queued resource has nodes")
    if not (CLOUD / kind / name).exists():
        sys.exit(f"ERROR: {name} was not found")
    os.setsid()  # a request outlives the host that made it
    power_off(f"{name}-w*")
    (CLOUD / kind / name).unlink(missing_ok=True)


def rows(kind):
    for file in CLOUD.glob(f"{kind}/*"):
        with contextlib.suppress(FileNotFoundError):
            yield json.loads(file.read_text())


def main(arguments):
    if arguments[0] in ("stand-in:boot", "stand-in:power-off"):  # for tests, which play Google
        return boot(*arguments[1:]) if arguments[0].endswith("boot") else power_off(arguments[1])
    command, names, flags = parse(arguments)
    with open(CLOUD / "calls", "a") as calls:
        calls.write(json.dumps([command, names, flags]) + "\n")
    kind, verb = command.split()[-2:]
    for fault in sorted(CLOUD.glob(f"faults/{kind} {verb}/*")):
        message = fault.read_text()
        fault.unlink()
        sys.exit(message)
    if kind == "storage":
        return storage(verb, names, flags)
    if verb == "list":  # --filter is ignored: the launcher must not depend on it for safety
        return print(json.dumps(list(rows(kind))))
    return {"create": create, "delete": delete}[verb](kind, *names, flags)


main(sys.argv[1:])
