"""A GPU or TPU that JAX cannot use, with a stand-in for nvidia-smi."""

import os
import subprocess
import sys
import types

import jax
import pytest

from seldjax import UserError
from seldjax.ops import accelerator, nvidia
from seldjax.ops.backend import BACKENDS, default_backend, for_card

H100, V100 = ("NVIDIA H100", "580.65.06", "9.0"), ("Tesla V100", "580.65.06", "7.0")
OLD_DRIVER, OLDER_DRIVER = ("NVIDIA A100", "535.104.05", "8.0"), ("Tesla T4", "470.57.02", None)


class Machine:
    def __init__(self, folder):
        self.folder, self.modules, self.tpus = folder, set(), 0
        self.settings = {"jax_platforms": None, "jax_platform_name": ""}
        self.device = types.SimpleNamespace(platform="cpu")

    def add_gpus(self, *gpus):
        names = "\n".join(f"{name}, {driver}" for name, driver, _ in gpus)
        capabilities = "\n".join(str(gpu[2]) for gpu in gpus)
        answer = f"echo '{capabilities}'" if gpus[0][2] else "exit 2"
        self.set_nvidia_smi(f"case $1 in *=compute_cap) {answer};; *) echo '{names}';; esac")

    def set_nvidia_smi(self, script):
        (self.folder / "nvidia-smi").write_text(f"#!/bin/sh\n{script}")
        (self.folder / "nvidia-smi").chmod(0o755)

    def local_devices(self):
        if isinstance(self.device, Exception):
            raise self.device
        return [self.device]

    def refusal(self):
        accelerator.require_usable_accelerator.cache_clear()
        try:
            default_backend()
        except UserError as error:
            return str(error)
        return None


@pytest.fixture
def machine(tmp_path, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("JAX has builds for accelerators on Linux alone")
    machine = Machine(tmp_path)
    for name in [name for name in os.environ if name.startswith(("SLURM_", "CUDA_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(tmp_path))
    config = types.SimpleNamespace(values=machine.settings)
    stand_in = types.SimpleNamespace(config=config, local_devices=machine.local_devices)
    jax.devices()  # started now, so that it takes no notice of the test's environment
    monkeypatch.setattr(accelerator, "jax", stand_in)
    monkeypatch.setattr(accelerator, "find_spec", machine.modules.__contains__)
    monkeypatch.setattr(accelerator, "GPU_DEVICE", tmp_path / "nvidia0")
    monkeypatch.setattr(
        accelerator, "num_available_tpu_chips_and_device_id", lambda: (machine.tpus, None)
    )
    yield machine
    accelerator.require_usable_accelerator.cache_clear()


@pytest.mark.parametrize(
    ("gpus", "extra"),
    [
        ([H100], "cuda13"),
        ([H100, V100], "cuda12"),
        ([OLD_DRIVER], "cuda12"),
        ([OLDER_DRIVER], ""),
        ([], ""),
    ],
)
def test_the_makefiles_script_chooses_by_driver_and_card(machine, gpus, extra):
    if gpus:
        machine.add_gpus(*gpus)
    command = [sys.executable, "-IS", nvidia.__file__]
    assert subprocess.check_output(command, text=True).strip() == extra


@pytest.mark.parametrize(
    ("gpu", "installed", "cause", "remedy"),
    [
        (H100, None, "CUDA build is missing", ".[cuda13]"),
        (V100, None, "CUDA build is missing", ".[cuda12]"),
        (V100, "cuda13", "CUDA 13 needs", ".[cuda12]"),
        (OLD_DRIVER, "cuda13", "(driver 535): CUDA 13 needs", "uninstall jax-cuda13-plugin"),
        (OLDER_DRIVER, "cuda12", "(driver 470)", "needs driver 525"),
        (H100, "cuda12", "plugin did not start", ".[cuda12]"),
    ],
)
def test_an_idle_gpu_stops_with_the_cause_and_the_remedy(machine, gpu, installed, cause, remedy):
    machine.add_gpus(gpu)
    machine.modules.add(f"jax_{installed}_plugin")
    for part in (gpu[0], cause, remedy, "JAX_PLATFORMS=cpu"):
        assert part in machine.refusal()


@pytest.mark.parametrize(
    ("settings", "environment", "stops"),
    [
        ({"jax_platforms": "cpu"}, {}, False),
        ({"jax_platform_name": "cpu"}, {}, False),
        ({"jax_platforms": "cuda,cpu"}, {}, True),
        ({}, {"CUDA_VISIBLE_DEVICES": ""}, False),
        ({}, {"CUDA_VISIBLE_DEVICES": "-1"}, False),
        ({}, {"SLURM_JOB_ID": "7"}, False),
        ({}, {"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "0"}, True),
        ({}, {"SLURM_JOB_ID": "7", "SLURM_STEP_GPUS": "0"}, True),
    ],
)
def test_a_cpu_chosen_on_purpose_is_allowed(machine, monkeypatch, settings, environment, stops):
    machine.add_gpus(H100)
    machine.settings |= settings
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert bool(machine.refusal()) == stops


def test_a_failing_nvidia_smi_matters_only_beside_a_gpu(machine):
    assert machine.refusal() is None
    machine.set_nvidia_smi("echo Failed to initialize NVML; exit 18")
    assert machine.refusal() is None
    accelerator.GPU_DEVICE.touch()
    assert "Mend the driver" in machine.refusal()


def test_cuda_13_is_refused_where_it_starts_on_too_old_a_card(machine):
    machine.add_gpus(V100)
    machine.device = types.SimpleNamespace(platform="gpu", compute_capability="7.0")
    machine.modules.add("jax_cuda12_plugin")
    assert machine.refusal() is None
    machine.modules.clear()
    machine.modules.add("jax_cuda13_plugin")
    assert ".[cuda12]" in machine.refusal()
    machine.device.compute_capability = "10.0"
    assert machine.refusal() is None


def test_a_tpu_that_is_idle_or_busy_stops(machine):
    machine.tpus = 4
    assert ".[tpu]" in machine.refusal()
    machine.modules.add("libtpu")
    machine.device = RuntimeError("Unable to initialize backend 'tpu': in use by process 12")
    assert "End any other process" in machine.refusal()
    assert "in use by process 12" in machine.refusal()


@pytest.mark.parametrize(
    ("capability", "bits", "has_kernels"),
    [
        ("7.0", 32, False),
        ("7.5", 32, False),
        ("8.0", 16, False),
        ("9.0", 16, True),
        ("10.0", 16, False),
    ],
)
def test_a_card_gets_only_what_it_has(capability, bits, has_kernels):
    backend = for_card(BACKENDS["gpu"], capability)
    assert (jax.numpy.finfo(backend.dtype).bits, bool(backend.kernels)) == (bits, has_kernels)
