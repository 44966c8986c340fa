"""How a kind of device is best used. It is a value, so a CPU can lower an accelerator's program."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from seldjax.ops.accelerator import require_usable_accelerator
from seldjax.ops.program_cache import drop_damaged_programs

Tree = TypeVar("Tree")
KERNELS = ("attention", "conv_pool", "convolution", "pooling", "recurrence")  # in `ops.kernels`


@jax.custom_vjp
def _barrier(arrays: Any) -> Any:
    return jax.lax.optimization_barrier(arrays)


_barrier.defvjp(lambda arrays: (_barrier(arrays), None), lambda _, d: (_barrier(d),))


@dataclasses.dataclass(frozen=True)
class Backend:
    """Every choice here keeps the mathematics. The defaults are the plain forms."""

    dtype: Any = jnp.float32  # of activations; parameters, statistics and losses stay float32
    pool_first: bool = False  # normalise after max pooling, with statistics taken before it
    fold_to_channels: int = 0  # widen narrower convolutions by folding bins into channels
    winograd_channels: int = 0  # 5-frame kernels over at least as many use minimal filtering
    channel_multiple: int = 1  # pad a convolution's input channels to suit the matrix units
    depthwise: str = "grouped"  # or "shifted" products, or a "banded" matmul
    hoist_recurrence: bool = False  # take a GRU's weight gradients outside its loop
    kernels: tuple[str, ...] = ()  # those of `KERNELS` to use, where they fit
    swap_by_gather: bool = False  # index with the channel swap's matrices instead of multiplying
    wide: bool = True  # augment all waveforms at once, rather than in loops that stay in cache
    barriers: bool = False  # against fusions that a CPU runs slowly
    join_gradients: bool = False  # to take their norm in one kernel
    stack_replicas: bool = True  # under vmap, rather than in turn
    stacked_predictors: int = 4  # networks that predict under one vmap
    steps_per_call: int = 25  # in a loop on the device, where the data is resident
    calls_ahead: int = 3  # how far the host may run ahead of the device
    chunk_seconds: float = 10.0  # of audio in one call of the feature extractor
    predict_seconds: float = 600.0  # of audio in one batch of prediction
    compiler_options: tuple[tuple[str, Any], ...] = ()

    def barrier(self, arrays: Tree) -> Tree:
        """Has `arrays`, and their cotangents, computed once rather than inside each user."""
        return _barrier(arrays) if self.barriers else arrays

    def jit(self, function: Callable, **options: Any) -> Any:
        """Returns `jax.jit(function)`, with this backend's compiler options."""
        return jax.jit(function, compiler_options=dict(self.compiler_options), **options)


BACKENDS = {
    "cpu": Backend(
        pool_first=True,
        fold_to_channels=4,
        winograd_channels=32,
        depthwise="banded",
        hoist_recurrence=True,
        swap_by_gather=True,
        wide=False,
        barriers=True,
        stack_replicas=False,
        stacked_predictors=1,
        steps_per_call=1,
        calls_ahead=2,
        chunk_seconds=2.0,
        predict_seconds=48.0,
        compiler_options=(
            # Leaves convolutions to Eigen, which is up to three times faster at them.
            (
                "xla_cpu_experimental_ynn_fusion_type",
                "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE",
            ),
            ("xla_cpu_prefer_vector_width", 512),
            ("xla_disable_hlo_passes", "cse_barrier_expander"),  # or barriers go before fusion
        ),
    ),
    "gpu": Backend(
        dtype=jnp.bfloat16,
        pool_first=True,
        fold_to_channels=64,
        channel_multiple=8,
        depthwise="banded",
        hoist_recurrence=True,
        kernels=("attention", "convolution", "pooling", "recurrence"),  # those that a GPU has run
        swap_by_gather=True,
        join_gradients=True,
        compiler_options=(
            # Loops and convolutions join the CUDA graph, so that the host waits for none of them.
            (
                "xla_gpu_enable_command_buffer",
                "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONVOLUTION,CONDITIONAL,WHILE",
            ),
            ("xla_gpu_command_buffer_scheduling_mode", "CONCURRENT"),  # small kernels overlap
            ("xla_gpu_enable_triton_gemm", False),  # cuBLAS is quicker, and needs less compiling
        ),
    ),
    "tpu": Backend(dtype=jnp.bfloat16, pool_first=True, depthwise="shifted", hoist_recurrence=True),
}


def default_backend() -> Backend:
    """Returns the backend of JAX's default device."""
    require_usable_accelerator()
    if folder := jax.config.values["jax_compilation_cache_dir"]:
        drop_damaged_programs(folder)
    backend = BACKENDS.get(jax.default_backend(), Backend())
    return for_card(backend, getattr(jax.local_devices()[0], "compute_capability", None))


def for_card(backend: Backend, capability: str | None) -> Backend:
    """Leaves out of a GPU's backend what a card of this CUDA compute capability lacks."""
    if capability != "9.0":  # the kernels are sized for the H100 and H200, and have run on no other
        backend = dataclasses.replace(backend, kernels=())
    if str(capability).startswith(("5.", "6.", "7.")):  # such as Colab's T4, which has no bfloat16
        backend = dataclasses.replace(backend, dtype=jnp.float32)
    return backend
