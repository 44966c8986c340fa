"""What the launcher meets on Windows, as far as another system can show it."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parents[2] / "launch"


@pytest.fixture
def tpu(monkeypatch, tmp_path, tools):
    """The launcher, on a machine whose only gcloud is gcloud.cmd."""
    program = tmp_path / "gcloud.CMD"
    program.write_text(f'#!{tools}/bash\necho "$@"')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(shutil, "which", {"gcloud": str(program)}.get)  # as PATHEXT makes it
    monkeypatch.syspath_prepend(LAUNCH)
    yield importlib.import_module("tpu")
    for path in LAUNCH.glob("*.py"):
        sys.modules.pop(path.stem, None)


def test_gcloud_cmd_is_found_and_gets_nothing_that_cmd_would_read(tpu):
    assert tpu.gcloud("storage", "ls", "gs://b/my run") == "storage ls gs://b/my run --quiet\n"
    with pytest.raises(tpu.LaunchError, match="misread gs://b/r&d"):
        tpu.gcloud("storage", "ls", "gs://b/r&d")


def test_a_drive_letter_is_not_taken_for_a_variant(tpu, monkeypatch, tmp_path):
    checkout = tmp_path / "C:"
    (checkout / "configs").mkdir(parents=True)
    (checkout / "configs/mine.py").touch()
    monkeypatch.setattr(tpu, "CHECKOUT", checkout)
    flags = tpu.check_train_flags([f"--config={checkout}/configs/mine.py:small"])
    assert flags == ["--config=configs/mine.py:small"]
