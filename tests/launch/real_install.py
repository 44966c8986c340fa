"""launch/setup.sh for real. It is slow, so pytest runs it only when given this file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.launch.test_setup import LAUNCH, pins


def test_set_up_really_installs_the_pinned_versions_in_a_clean_folder(tmp_path):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    folders = [*map(str, pyenv.glob("versions/3.12*/bin")), os.environ["PATH"]]
    python = shutil.which("python3.12", path=os.pathsep.join(folders))
    if not python or sys.platform != "linux":
        pytest.skip("needs Linux and Python 3.12")
    # Exactly the files that a TPU gets.
    pack = "import sys, tpu; sys.stdout.buffer.write(tpu.pack_code())"
    code = subprocess.check_output([sys.executable, "-c", pack], cwd=LAUNCH)
    subprocess.run(["tar", "-xz"], input=code, cwd=tmp_path, check=True)
    env = os.environ | {
        "PATH": f"{Path(python).parent}:/usr/bin:/bin",
        "UV_PYTHON_DOWNLOADS": "never",
    }

    subprocess.run(["bash", "launch/setup.sh", "cpu", "an env"], cwd=tmp_path, env=env, check=True)

    check = """
from importlib.metadata import distributions
import grain, jax, optax, orbax.checkpoint, seldjax.geometry
from flax import nnx
assert jax.jit(lambda x: x @ x)(jax.numpy.arange(3)) == 5
for each in distributions():
    print(f"{each.name}=={each.version}")
"""
    listing = subprocess.check_output(
        [tmp_path / "an env/bin/python", "-I", "-c", check], text=True
    )
    installed = set(listing.lower().replace("_", "-").split())
    assert [line.partition("==")[0] for line in installed - pins()] == ["seldjax"]
    shutil.rmtree(tmp_path / "an env")
