"""What one forward pass needs besides weights, so that no module holds a flag or a key."""

import dataclasses
import math

import jax
import jax.numpy as jnp
from jax import lax

from seldjax.backend import Backend
from seldjax.settings import is_on


@dataclasses.dataclass
class Mode:
    """With a `key` the pass is a training one: dropout is on, and batch statistics are used."""

    backend: Backend
    key: jax.Array | None = None
    dropout: float | jax.Array = 0.0
    _masks: int = 0

    @property
    def train(self) -> bool:
        return self.key is not None

    def drop(self, x: jax.Array) -> jax.Array:
        if self.key is None or not is_on(self.dropout):
            return x
        self._masks += 1
        words = jax.random.key_data(self.key)
        salt = _mix(words[0] + jnp.uint32(self._masks)) ^ words[1]
        position = lax.iota(jnp.uint32, math.prod(x.shape)).reshape(x.shape)
        draws = _mix(position * jnp.uint32(0x9E3779B9) + salt)
        keep = draws >= (jnp.float32(self.dropout) * 2.0**32).astype(jnp.uint32)
        return jnp.where(keep, x * jnp.asarray(1 / (1 - self.dropout), x.dtype), 0)


def _mix(x: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser. Unlike threefry, it is cheap enough to fuse into every mask."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
