"""The programs that users run, compiled by XLA's CUDA compiler for H100s that are not there."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies

from benchmarks.systems import System
from seldjax.configs import get_config
from seldjax.features.extract import compute
from seldjax.ops.backend import BACKENDS
from seldjax.runs import state as run_state
from seldjax.training.inference import Models, Predictor
from seldjax.training.loader import Call, Loader
from seldjax.training.mesh import Devices
from seldjax.training.state import stack
from seldjax.training.step import make_train_step

H100 = """platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 12 } runtime_version { major: 13 }
gpu_device_info { cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128
  clock_rate_ghz: 1.98 device_memory_size: 84942979072 memory_bandwidth: 3352320000000
  l2_cache_size: 52428800 threads_per_warp: 32 threads_per_block_limit: 1024
  threads_per_core_limit: 2048 shared_memory_per_block: 49152 shared_memory_per_core: 233472
  shared_memory_per_block_optin: 232448 registers_per_core_limit: 65536
  registers_per_block_limit: 65536 block_dim_limit_x: 2147483647 block_dim_limit_y: 65535
  block_dim_limit_z: 65535 }"""
UNTIMED = ("xla_gpu_autotune_level", 0)  # nothing can be timed
BACKEND = dataclasses.replace(
    BACKENDS["gpu"], compiler_options=(*BACKENDS["gpu"].compiler_options, UNTIMED)
)


def _devices(count: int) -> Devices:
    found = topologies.get_topology_desc(
        "h100", "cuda", target_config=H100, topology=f"1x1x{count}"
    )
    return Devices.of(found.devices)


def _placed(tree: Any, devices: Devices, *axes: str | None) -> Any:
    sharding = devices.sharding(*axes)
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)


def _system(name: str, fields: Mapping[str, Any] = {}, **forms: Any) -> System:
    config = get_config(name, fields)
    return System.of(config, dataclasses.replace(BACKEND, **forms), minutes=8)


def step(name: str, fields: Mapping[str, Any] = {}, *, gpus: int = 1, **forms: Any) -> Any:
    """Lowers a config's steps, with its data resident.

    `fields` changes the config, and `forms` the backend.
    """
    task, streams, train_config, scaler = _system(name, fields, **forms)
    replicas = train_config.replicas
    devices, host = _devices(gpus).spread(replicas), Devices.of(jax.devices()[:1])
    loaders = [Loader.of(stream.store, host, streamed=False) for stream in streams]
    rows = [len(devices.own_rows(np.arange(stream.rows))) for stream in streams]
    requests = [{"first": np.zeros((BACKEND.steps_per_call, replicas, n), np.int32)} for n in rows]
    call = Call(_placed(np.int32(1), devices), _placed(requests, devices, None, "replica", "data"))
    return make_train_step(task, train_config, streams, loaders, devices).lower(
        _placed(run_state.first_state(task, train_config, scaler).train_state, devices, "replica"),
        call,
        _placed([loader.resident for loader in loaders], devices),
    )


def prediction(name: str) -> Any:
    """Lowers one batch of prediction."""
    task, _, _, scaler = _system(name)
    devices = _devices(1)
    predictor, frame = Predictor(task, devices), task.features.silence()
    shape = (predictor.batch_size, task.window * task.model.time_pool, *frame.shape)
    models = stack([Models(task.init(0), scaler)])
    arguments = (models, jax.ShapeDtypeStruct(shape, frame.dtype), np.zeros(shape[0], np.int32))
    return predictor.forward.lower(*_placed(arguments, devices))


def features(name: str) -> Any:
    """Lowers the features of one chunk of audio."""
    spec = _system(name).task.features
    samples = round(BACKEND.chunk_seconds * spec.sample_rate) + spec.fft_size
    audio = {
        layout: np.empty((samples, 1 if layout == "mono" else 4), np.float32)
        for layout in spec.layouts
    }
    function = BACKEND.jit(lambda audio: compute(audio, spec).astype(np.float16))
    return function.lower(_placed(audio, _devices(1)))


PROGRAMS: dict[str, Callable[[], Any]] = {
    "seld_step": functools.partial(step, "seld"),
    "sed_step": functools.partial(step, "sed"),
    "seld_best": functools.partial(step, "seld:best"),
    "sed_best": functools.partial(step, "sed:best"),
    "seld_replicas": functools.partial(step, "seld", {"train.replicas": 7}),
    "seld_8_gpus": functools.partial(step, "seld", gpus=8),
    "sed_8_gpus": functools.partial(step, "sed", gpus=8),
    "seld_predict": functools.partial(prediction, "seld"),
    "sed_predict": functools.partial(prediction, "sed"),
    "seld_features": functools.partial(features, "seld"),
    "sed_features": functools.partial(features, "sed"),
}
