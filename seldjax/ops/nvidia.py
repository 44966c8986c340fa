"""Which CUDA build of JAX suits this machine's NVIDIA GPUs.

As a script it prints the extra to install, or nothing. It imports only the standard library,
because the Makefile runs it before anything is installed.
"""

import subprocess
from typing import NamedTuple

# The least driver and compute capability of each extra, from JAX's installation guide.
NEEDS = {"cuda13": (580, 7.5), "cuda12": (525, 5.2)}


class Gpu(NamedTuple):
    """A card, as nvidia-smi describes it."""

    name: str
    driver: int  # its major version
    capability: float | None  # old drivers do not tell


def _query(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    result = subprocess.run(command, capture_output=True, errors="replace", timeout=60, check=True)
    return [line.split(", ") for line in result.stdout.strip().splitlines()]


def find_gpus() -> list[Gpu]:
    """Lists the GPUs that this process may see. With no working nvidia-smi there are none."""
    try:
        gpus = [
            Gpu(name, int(driver.partition(".")[0]), None)
            for name, driver in _query("name,driver_version")
        ]
    except (OSError, ValueError, subprocess.SubprocessError):
        return []
    try:
        rows = zip(gpus, _query("compute_cap"), strict=True)
        return [gpu._replace(capability=float(value)) for gpu, (value,) in rows]
    except (ValueError, subprocess.SubprocessError):
        return gpus


def suits(extra: str, gpu: Gpu) -> bool:
    """Says whether the build of JAX that this extra installs can drive the GPU."""
    driver, capability = NEEDS[extra]
    return gpu.driver >= driver and (gpu.capability or capability) >= capability


def extra_for(gpus: list[Gpu]) -> str | None:
    """Returns the newest extra that suits all of the GPUs, if there is one."""
    return next((e for e in NEEDS if gpus and all(suits(e, gpu) for gpu in gpus)), None)


if __name__ == "__main__":
    print(extra_for(find_gpus()) or "")
