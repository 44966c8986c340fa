"""Google's side of gcloud. Buckets are folders, and a host is a process running its startup script.

REFERENCE is a part of each command's synopsis in the gcloud 528 reference. Any other command,
flag or value is refused. A flag maps to a pattern for its value, or to None if it takes none.
"""

import collections
import contextlib
import json
import os
import re
import shutil
import signal
import socketserver
import subprocess
import threading
from pathlib import Path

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


class RefusedError(Exception):
    """What gcloud prints as it fails."""


def parse(arguments):
    words = [each for each in arguments if not each.startswith("-")]
    command = next((name for name in REFERENCE if name.split() == words[: len(name.split())]), None)
    if command is None:
        raise RefusedError(f"ERROR: (gcloud) Invalid choice: {words}")
    known, flags = EVERYWHERE | REFERENCE[command], {}
    for argument in (each for each in arguments if each.startswith("-")):
        flag, _, value = argument.partition("=")
        if flag not in known or not re.fullmatch(known[flag] or "", value):
            raise RefusedError(f"ERROR: (gcloud) unrecognized arguments: {argument}")
        flags[flag] = value
    return command, words[len(command.split()) :], flags


class Call(socketserver.StreamRequestHandler):
    """One run of stand_ins/gcloud.sh, which sends the number of its file of arguments."""

    def handle(self):
        if not (number := self.rfile.readline()):  # its host was powered off
            return
        text = (self.server.root / f"call-{int(number)}").read_text()
        caller, folder, *arguments = text.split("\0")[:-1]
        try:
            answer = f"0\n{self.server.gcloud(*arguments, folder=Path(folder), caller=int(caller))}"
        except RefusedError as error:
            answer = f"1\n{error}\n"
        with contextlib.suppress(ConnectionError):
            self.wfile.write(answer.encode())


class FakeCloud(socketserver.TCPServer):
    """Serves gcloud's calls in turn, on loopback. Tests play Google through its attributes."""

    request_queue_size = 32

    def __init__(self, root, env):
        super().__init__(("127.0.0.1", 0), Call)
        self.root, self.lock = root, threading.RLock()
        self.env = env | {"FAKE_CLOUD": str(root), "FAKE_CLOUD_PORT": str(self.server_address[1])}
        self.rows = collections.defaultdict(dict)  # by kind, then by name
        self.faults = collections.defaultdict(list)  # errors for the next calls, by kind and verb
        self.first_states = []  # of the next queued resources, which then boot no host
        self.ctrl_c = False  # whether the next `create` is interrupted
        self.calls, self.scripts, self.hosts = [], {}, {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.power_off("")
        self.server_close()

    def gcloud(self, *arguments, folder=None, caller=None):
        command, names, flags = parse(arguments)
        kind, verb = command.split()[-2:]
        with self.lock:
            self.calls.append((command, names, flags))
            if faults := self.faults[f"{kind} {verb}"]:
                raise RefusedError(faults.pop())
            if kind == "storage":
                return self.storage(verb, names, flags, folder)
            if verb == "list":  # --filter is ignored: the launcher must not depend on it for safety
                return json.dumps(list(self.rows[kind].values()))
            if verb == "delete":
                self.delete(kind, *names, flags)
            else:
                self.create(kind, *names, flags, folder)
                if self.ctrl_c:
                    self.ctrl_c = False
                    os.kill(caller, signal.SIGINT)
            return ""

    def storage(self, verb, urls, flags, folder):
        buckets = self.root / "gs"
        source, *target = (buckets / u[5:] if u.startswith("gs://") else folder / u for u in urls)
        if verb == "cp":
            target[0].parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, self.root / "upload").replace(*target)
            return ""
        if verb == "rsync":
            ignore = None if "--recursive" in flags else shutil.ignore_patterns("*")
            shutil.copytree(source, *target, ignore=ignore, dirs_exist_ok=True)
            return ""
        if not (paths := sorted(buckets.glob(urls[0].removeprefix("gs://")))):
            raise RefusedError(f"ERROR: The following URLs matched no objects or files:\n{urls[0]}")
        text = ""
        for path in paths:
            if "--display-url" in flags or verb == "ls":
                text += f"==> gs://{path.relative_to(buckets)} <==\n"
            if verb == "cat":
                text += path.read_text()
        return text

    def create(self, kind, name, flags, folder):
        if name in self.rows[kind]:
            raise RefusedError(f"ERROR: {name} already exists")
        key, _, file = flags["--metadata-from-file"].partition("=")
        assert key == "startup-script"
        self.scripts[name] = shutil.copyfile(folder / file, self.root / f"{name}.sh")
        row = {"name": name, "status": "RUNNING"}
        hosts = {"v4-16": 2, "v4-never-boots": 0}.get(flags.get("--accelerator-type"), 1)
        if kind == "queued-resources":
            state = {"state": "ACTIVE"}
            if self.first_states:
                state, hosts = self.first_states.pop(0), 0
            row = {"name": f"projects/p/locations/z/queuedResources/{name}", "state": state}
        self.rows[kind][name] = row
        for index in range(hosts):
            self.boot(name, index)

    def delete(self, kind, name, flags):
        if kind == "queued-resources" and "--force" not in flags:
            raise RefusedError("ERROR: the queued resource has nodes")
        if name not in self.rows[kind]:
            raise RefusedError(f"ERROR: {name} was not found")
        self.power_off(f"{name}-w")
        del self.rows[kind][name]

    def boot(self, name, index):
        home = self.root / "hosts" / f"{name}-w{index}"
        home.mkdir(parents=True, exist_ok=True)
        with self.lock, open(home / "serial", "a") as serial:
            self.hosts[home.name] = subprocess.Popen(
                ["bash", self.scripts[name]],
                env=self.env | {"HOSTNAME": home.name, "SELDJAX_HOME": str(home)},
                stdout=serial,
                stderr=serial,
                start_new_session=True,
            )

    def power_off(self, start_of_name):
        with self.lock:
            for name in [name for name in self.hosts if name.startswith(start_of_name)]:
                host = self.hosts.pop(name)
                os.killpg(host.pid, signal.SIGKILL)
                host.wait()
