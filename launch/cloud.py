"""Calls to gcloud. Arguments go as a list, so no shell reads them."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

Runner = Callable[..., str]  # `gcloud`, or `show` for a dry run

TIMEOUT_SECONDS = 1200  # deleting a TPU takes minutes


class LaunchError(Exception):
    """A user's mistake or a refusal from Google Cloud. Shown without a traceback."""


def _command(args: Sequence[str]) -> list[str]:
    """On Windows the program is gcloud.cmd, which only a search of PATH finds."""
    if not (program := shutil.which("gcloud")):
        raise LaunchError("gcloud is not on PATH. Install the Google Cloud CLI.")
    if program.lower().endswith(".cmd"):  # cmd.exe reads its arguments, whatever their quoting
        for argument in args:
            if re.search('[&|<>^%!"]', argument):
                raise LaunchError(f'On Windows, gcloud would misread {argument}. Avoid &|<>^%!".')
    return [os.path.abspath(program), *args, "--quiet"]


def gcloud(*args: str, files: Mapping[str, bytes] | None = None) -> str:
    """Runs gcloud in a new folder that holds `files`, and returns what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (files or {}).items():
            Path(folder, name).write_bytes(content)
        try:
            result = subprocess.run(
                _command(args),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise LaunchError(str(error)) from None
    if result.returncode:
        raise LaunchError(result.stderr.strip())
    return result.stdout


def show(*args: str, files: Mapping[str, bytes] | None = None) -> str:
    """Prints the command that `gcloud` would run."""
    print(shlex.join(["gcloud", *args, "--quiet"]))
    return ""


def read(url: str, *flags: str) -> str:
    """The text of the objects that match `url`, joined. Empty if there are none."""
    try:
        return gcloud("storage", "cat", url, *flags)
    except LaunchError as error:
        if "matched no objects" in str(error):
            return ""
        raise


def write(url: str, content: bytes, run: Runner = gcloud) -> None:
    name = url.rpartition("/")[2]
    run("storage", "cp", name, url, files={name: content})
