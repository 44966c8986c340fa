"""Stand-ins for sbatch, srun, scancel and scontrol, chosen by the name this is called by.

REFERENCE is a part of each tool's options in the Slurm 22.05 manual. Any other is refused.
sbatch stays in the foreground and becomes the batch shell.
"""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

HOME = Path(os.environ["SELDJAX_HOME"])
REFERENCE = {
    "sbatch": r"--job-name=\w+|--(nodes|ntasks-per-node|cpus-per-task)=\d+|--gres=gpu:\d+"
    r"|--mem-per-cpu=\d+[KMGT]|--time=[\d:]+|--requeue|--open-mode=(append|truncate)"
    r"|--signal=([RB]:)?\w+(@\d+)?",
    "srun": r"--cpus-per-task=\d+|--kill-on-bad-exit(=[01])?|--wait=\d+",
    "scancel": r"--signal=\w+",
    "scontrol": r"",
}

tool, arguments, options = Path(sys.argv[0]).name, sys.argv[1:], []
while arguments[0].startswith("-"):
    options.append(arguments.pop(0))
if tool == "sbatch":
    # Like the real one, it reads no directive after the first command.
    header = re.match(r"(#.*\n|\n)*", Path(arguments[0]).read_text())[0]
    options = re.findall(r"^#SBATCH (\S+)", header, re.MULTILINE) + options
for option in options:
    if not re.fullmatch(REFERENCE[tool], option):
        sys.exit(f"{tool}: unrecognized option '{option}'")
values = dict(option.partition("=")[::2] for option in options)

match [tool, *arguments]:
    case ["sbatch", *script]:
        (HOME / "job.json").write_text(json.dumps(values))
        job = {"SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": values["--cpus-per-task"]}
        os.execvpe("bash", ["bash", *script], os.environ | job)
    case ["srun", *command]:
        task = subprocess.Popen(command)
        signal.signal(signal.SIGTERM, lambda *_: task.kill())  # "forcing job termination"
        code = task.wait()
        sys.exit(code if code >= 0 else 128 - code)
    case ["scancel", "7"]:
        pid = json.loads((HOME / "trainer.json").read_text())["pid"]
        os.kill(pid, signal.Signals[f"SIG{values['--signal']}"])
    case ["scontrol", "show", "job", "7"]:
        when = "2026-01-01T10:00:00" if (HOME / "preempted").exists() else "None"
        print(f"JobId=7\n   PreemptEligibleTime=2026-01-01T09:00:00 PreemptTime={when}")
    case ["scontrol", "requeue", "7"] if "--requeue" in json.loads((HOME / "job.json").read_text()):
        (HOME / "requeued").touch()
    case _:
        sys.exit(f"{tool}: invalid arguments {arguments}")
