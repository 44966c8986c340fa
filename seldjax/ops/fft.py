"""Real FFTs over the last axis, which cannot deadlock.

From jax 0.11 a large FFT on a CPU waits for helpers in XLA's thread pool, and waits for ever once
such FFTs fill the pool. The FFT library does small ones in its own thread, so large ones are cut.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

# In one call. From 2**15 the library starts helpers, and it is quickest on rows in fours.
_MOST_VALUES = 3 * 2**13
_CAN_DEADLOCK = jax.__version_info__ >= (0, 11)


def rfft(x: jax.Array) -> jax.Array:
    """Maps (..., samples) to (..., samples / 2 + 1)."""
    return _transform(jnp.fft.rfft, x, x.shape[-1])


def irfft(spectrum: jax.Array, size: int) -> jax.Array:
    """Maps (..., bins) to (..., size)."""
    return _transform(functools.partial(jnp.fft.irfft, n=size), spectrum, size)


def _transform(function: Callable, x: jax.Array, size: int) -> jax.Array:
    if not _CAN_DEADLOCK:
        return function(x)

    def in_pieces(x: jax.Array) -> jax.Array:
        rows, piece = x.reshape(-1, x.shape[-1]), max(_MOST_VALUES // size, 1)
        padded = jnp.pad(rows, [(0, -len(rows) % piece), (0, 0)])  # a remainder would cost a copy
        return lax.map(function, padded, batch_size=piece)[: len(rows)].reshape(*x.shape[:-1], -1)

    # A batch makes more pieces, not larger ones.
    batched = jax.custom_batching.custom_vmap(in_pieces)
    batched.def_vmap(lambda _size, _is_batched, x: (batched(x), True))
    # A function with its own batching rule has no transpose, so tangents take the plain one.
    linear = jax.custom_jvp(lambda x: batched(x))
    linear.defjvp(lambda x, tangent: (linear(*x), in_pieces(*tangent)))
    return lax.platform_dependent(x, cpu=linear, default=function)
