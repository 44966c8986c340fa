"""What each layer of our own gains over the stock NNX layer, in a whole training step.

`python -m benchmarks.layers [CONFIG ...]` times each config's step with one kind of layer replaced.
On a GPU it also switches each of our kernels on or off.
"""

import argparse
import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
from flax import nnx

from benchmarks import machine
from benchmarks.systems import System
from benchmarks.timing import in_turn
from seldjax.configs import get_config
from seldjax.models import blocks, conformer, gru, layers
from seldjax.ops import pooling
from seldjax.ops.allocator import keep_freed_memory
from seldjax.ops.backend import KERNELS, default_backend
from seldjax.ops.pooling import Size


class BatchNorm(nnx.BatchNorm):
    def __init__(self, channels: int, epsilon: float = 1e-5) -> None:
        super().__init__(channels, epsilon=epsilon, momentum=0.9, rngs=nnx.Rngs(0))

    def pool_after(self, conv: Any, x: jax.Array, size: Size, rectify_at: Any = None) -> jax.Array:
        x = conv(x)
        return nnx.max_pool(self(x if rectify_at is None else nnx.relu(x + rectify_at)), size, size)


class GruLayer(nnx.Bidirectional):
    def __init__(self, inputs: int, width: int, rngs: nnx.Rngs) -> None:
        forward, backward = (nnx.RNN(nnx.GRUCell(inputs, width, rngs=rngs)) for _ in range(2))
        super().__init__(forward, backward, merge_fn=lambda *both: jnp.stack(both, axis=2))


class Conv(nnx.Conv):
    def __init__(
        self, inputs: int, outputs: int, size: Size, rngs: nnx.Rngs, groups: int = 1
    ) -> None:
        super().__init__(
            inputs, outputs, size, feature_group_count=groups, use_bias=False, rngs=rngs
        )

    def extremes_and_moments(self, x: jax.Array, *others: Any, **options: Any) -> tuple:
        options["backend"] = default_backend()
        return pooling.extremes_and_moments(self(x), *others, **options)


STOCK: dict[str, Any] = {
    "Conv": Conv,
    "DepthwiseConv": lambda channels, size, rngs: Conv(channels, channels, size, rngs, channels),
    "BatchNorm": BatchNorm,
    "Dropout": lambda rate, rngs: nnx.Dropout(rate, rngs=rngs),
    "GruLayer": GruLayer,
    "_flat_dot": jax.lax.dot_general,
}


@contextlib.contextmanager
def stock(name: str) -> Iterator[None]:
    """Builds networks with the stock layer in place of ours."""
    with contextlib.ExitStack() as stack:
        for module in (blocks, conformer, gru, layers):
            if hasattr(module, name):
                stack.enter_context(mock.patch.object(module, name, STOCK[name]))
        yield


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.layers", description=__doc__)
    parser.add_argument("configs", nargs="*", default=["seld", "sed", "sed:small"])
    keep_freed_memory()
    for name in parser.parse_args().configs:
        config = get_config(name, {"train.batch_size": 8} if machine.on_cpu() else {})
        system = System.of(config, default_backend(), minutes=8)
        used = {type(module).__name__ for _, module in nnx.iter_modules(system.task.network)}
        others = {}
        for layer in (layer for layer in STOCK if layer in used or layer == "_flat_dot"):
            with stock(layer):
                others[f"stock {layer}"] = System.of(config, default_backend(), minutes=8).side()
        for kernel in KERNELS if jax.default_backend() == "gpu" else ():
            kernels = tuple(set(default_backend().kernels) ^ {kernel})
            backend = dataclasses.replace(default_backend(), kernels=kernels)
            label = f"{kernel} kernel {'on' if kernel in kernels else 'off'}"
            others[label] = System.of(config, backend, minutes=8).side()
        row = in_turn(system.side(), others, repeats=5)
        slower = (
            f"{layer} {time / row['seconds']:.2f}x" for layer, time in row["baselines"].items()
        )
        print(f"{name}: {row['seconds'] * 1e3:.1f} ms a step. Otherwise: {', '.join(slower)}")


if __name__ == "__main__":
    main()
