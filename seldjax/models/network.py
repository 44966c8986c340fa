"""Every network is a front end, a temporal module and a head."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import numpy as np
from flax import nnx

from seldjax.models.blocks import BLOCKS
from seldjax.models.conformer import Conformer
from seldjax.models.gru import BiGru
from seldjax.models.heads import HEADS
from seldjax.models.mode import Mode
from seldjax.models.spec import ModelSpec

TEMPORAL: dict[str, Callable] = {
    "conformer": Conformer,
    "gru": BiGru,
    "gru_product": functools.partial(BiGru, multiply=True),
}


class Network(nnx.Module):
    def __init__(self, spec: ModelSpec, bins: int, maps: int, classes: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        sizes = (maps, *spec.channels)
        self.front = nnx.List(
            BLOCKS[spec.block](sizes[i], sizes[i + 1], pool, spec, rng)
            for i, pool in enumerate(zip(spec.time_pools, spec.bin_pools, strict=True))
        )
        flattened = sizes[-1] * (bins // math.prod(spec.bin_pools))
        self.temporal = TEMPORAL[spec.temporal](flattened, spec, rng)
        self.head = HEADS[spec.head](self.temporal.outputs, classes, spec, rng)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        """From (batch, frames, bins, maps) to (batch, pooled frames, tracks, classes, values)."""
        chex.assert_rank(x, 4)
        for block in self.front:
            x = block(x, mode).astype(mode.backend.dtype)
        return self.head(self.temporal(x.reshape(*x.shape[:2], -1), mode), mode)


class Weights(NamedTuple):
    """Arrays by path, such as "front.0.conv.kernel". Checkpoints hold them under these names."""

    params: dict[str, Any]
    stats: dict[str, Any]


def _named(state: nnx.State) -> dict[str, Any]:
    return {".".join(map(str, path)): v.get_value() for path, v in nnx.to_flat_state(state)}


def weights_of(network: nnx.Module) -> Weights:
    return Weights(*map(_named, nnx.state(network, nnx.Param, nnx.BatchStat)))


def apply(
    network: nnx.Module, weights: Weights, x: jax.Array, mode: Mode
) -> tuple[jax.Array, dict[str, Any]]:
    """The outputs of `network` with other weights, and its new batch statistics. Pure."""
    graph, state = nnx.split(network)
    values = weights.params | weights.stats
    state = jax.tree.unflatten(jax.tree.structure(state), [values[name] for name in _named(state)])
    network = nnx.merge(graph, state, copy=True)
    return network(x, mode), weights_of(network).stats
