import shutil
import sys
import time
from pathlib import Path

import pytest

STAND_INS = {"gcloud": "gcloud.sh", "uv": "uv.sh", "trainer": "trainer.py", "python": "trainer.py"}
STAND_INS |= dict.fromkeys(("sbatch", "srun", "scancel", "scontrol"), "slurm.py")
REAL_TOOLS = ("bash", "cp", "date", "dirname", "gzip", "ln", "mkdir", "realpath", "sleep", "tar")


@pytest.fixture
def tools(tmp_path):
    """A folder to use as the whole of PATH, so that no real cloud tool is within reach."""
    if sys.platform != "linux":
        pytest.skip("the scripts are for Linux machines")
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in REAL_TOOLS:
        (folder / name).symlink_to(shutil.which(name))
    (folder / "python3").symlink_to(Path(sys.executable).resolve())
    for name, source in STAND_INS.items():
        code = (Path(__file__).parent / "stand_ins" / source).read_text()
        program = "bash" if source.endswith(".sh") else "python3 -IS"
        (folder / name).write_text(f"#!{folder}/{program}\n{code}")
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture
def wait_for():
    """Returns a condition's first true value. The time limit only ends a hang."""

    def wait(condition):
        limit = time.monotonic() + 90
        while not (value := condition()):
            assert time.monotonic() < limit, "gave up waiting"
            time.sleep(0.02)
        return value

    return wait


@pytest.fixture
def awkward_text():
    return """it's "a" $(mkdir oops) `mkdir oops` $HOME; a,b=c \\ * é\nsecond line"""
