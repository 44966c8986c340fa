"""Stops where JAX cannot use the machine's accelerator. JAX itself would only log a line."""

import functools
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import jax
from jax._src.hardware_utils import num_available_tpu_chips_and_device_id

from seldjax.errors import UserError, first_line
from seldjax.ops import nvidia

GPU_DEVICE = Path("/dev/nvidia0")
_NO_DEVICES = ("", "-1", "NoDevFiles")  # the last is from older versions of Slurm
_SLURM_GPUS = ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")


@functools.cache
def require_usable_accelerator() -> None:
    """Starts JAX, and refuses to go on beside an idle GPU or TPU unless the CPU was chosen."""
    try:
        device = jax.local_devices()[0]
    except RuntimeError as error:
        raise _refusal(_diagnosis(), f"JAX says: {first_line(error)}") from None
    if device.platform == "cpu":
        # JAX has builds for accelerators on Linux alone.
        if sys.platform == "linux" and not _cpu_was_chosen() and (diagnosis := _diagnosis()):
            raise _refusal(diagnosis)
    elif _installed_extras() == ["cuda13"]:  # which may start on a card that it cannot compile for
        least = nvidia.NEEDS["cuda13"][1]
        if float(getattr(device, "compute_capability", least)) < least:
            raise _refusal(_diagnosis())


def _refusal(*reasons: str | None) -> UserError:
    return UserError("\n".join([*filter(None, reasons), "To use the CPU, set JAX_PLATFORMS=cpu."]))


def _cpu_was_chosen() -> bool:
    settings = jax.config.values
    if (settings["jax_platforms"] or settings["jax_platform_name"]).startswith("cpu"):
        return True
    in_job_without_gpus = "SLURM_JOB_ID" in os.environ and not any(map(os.getenv, _SLURM_GPUS))
    return in_job_without_gpus or os.getenv("CUDA_VISIBLE_DEVICES") in _NO_DEVICES


def _installed_extras() -> list[str]:
    return [extra for extra in nvidia.NEEDS if find_spec(f"jax_{extra}_plugin")]


def _install(extra: str) -> str:
    return f'pip install ".[{extra}]" in the clone of seldjax'


def _diagnosis() -> str | None:
    """The likely cause and its remedy, or None if the machine shows no accelerator."""
    if num_available_tpu_chips_and_device_id()[0]:
        if find_spec("libtpu"):
            return "JAX cannot use this machine's TPU. End any other process that holds it."
        return f"This machine has a TPU, but JAX's build for it is missing. Run {_install('tpu')}."
    if gpus := nvidia.find_gpus():
        return _gpu_diagnosis(gpus)
    if _can_open(GPU_DEVICE):
        return (
            "This machine has an NVIDIA GPU, but nvidia-smi fails or is missing. Mend the driver: "
            "after an update, it needs a reboot."
        )
    return None


def _can_open(device: Path) -> bool:
    """A scheduler may leave the file of another job's GPU in sight, and forbid opening it."""
    try:
        device.open("rb").close()
    except OSError:
        return False
    return True


def _gpu_diagnosis(gpus: list[nvidia.Gpu]) -> str:
    oldest = min(gpus, key=lambda gpu: gpu.capability or 0)
    start = f"JAX cannot use this machine's {oldest.name} (driver {oldest.driver})"
    extra, installed = nvidia.extra_for(gpus), _installed_extras()
    if extra is None:
        driver, capability = nvidia.NEEDS["cuda12"]
        return f"{start}: it needs driver {driver} and compute capability {capability}, or later."
    if not installed:
        return f"{start}: its CUDA build is missing. Run {_install(extra)}."
    if "cuda13" in installed and extra == "cuda12":
        driver, capability = nvidia.NEEDS["cuda13"]
        return (
            f"{start}: CUDA 13 needs driver {driver} and compute capability {capability}. Run "
            f"pip uninstall jax-cuda13-plugin jax-cuda13-pjrt, then {_install(extra)}."
        )
    return (
        f"{start}: its CUDA plugin did not start. If it is not of jax's release, run "
        f"{_install(installed[0])}. Otherwise check CUDA_VISIBLE_DEVICES, and that "
        "LD_LIBRARY_PATH names no other CUDA."
    )
