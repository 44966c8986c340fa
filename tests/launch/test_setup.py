import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

LAUNCH = Path(__file__).parents[2] / "launch"


def pins():
    lines = (LAUNCH / "constraints.txt").read_text().splitlines()
    return {line for line in lines if not line.startswith("#")}


def test_the_scripts_pass_shellcheck():
    shellcheck = shutil.which("shellcheck", path=Path(sys.executable).parent)
    if not shellcheck:
        pytest.skip("shellcheck comes with the dev extra")
    subprocess.run([shellcheck, *LAUNCH.glob("*.sh"), *LAUNCH.glob("*.sbatch")], check=True)


def test_pins_are_exact_versions_without_urls():
    assert pins()
    assert all(re.fullmatch(r"[\w-]+==[\w.]+", line) for line in pins())


def test_every_dependency_is_pinned_within_its_range():
    project = tomllib.loads((LAUNCH.parent / "pyproject.toml").read_text())["project"]
    extras = (project["optional-dependencies"][name] for name in ("cuda12", "cuda13", "tpu"))
    versions = dict(line.split("==") for line in pins())
    for needed in map(Requirement, sum(extras, project["dependencies"])):
        if not needed.marker or needed.marker.evaluate({"python_version": "3.12"}):
            assert versions[canonicalize_name(needed.name)] in needed.specifier, needed
