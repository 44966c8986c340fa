"""Pooling over (time, bins) tiles of (batch, time, bins, channels), and batch statistics."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

Size = tuple[int, int]
Moments = tuple[jax.Array, jax.Array]  # each channel's mean and mean square


def _tiles(x: jax.Array, size: Size) -> jax.Array:
    batch, time, bins, channels = x.shape
    return x.reshape(batch, time // size[0], size[0], bins // size[1], size[1], channels)


def _members(x: jax.Array, size: Size) -> list[jax.Array]:
    """Slices fuse with their neighbours, where a reduction would be a pass of its own."""
    tiles = _tiles(x, size)
    return [tiles[:, :, i, :, j].astype(jnp.float32) for i, j in np.ndindex(size)]


def _spread(pooled: jax.Array) -> jax.Array:
    return pooled[:, :, None, :, None]


def _channel_sums(x: jax.Array) -> jax.Array:
    return x.reshape(-1, x.shape[-1]).sum(axis=0)


def moments(x: jax.Array) -> Moments:
    x, count = x.astype(jnp.float32), x.size // x.shape[-1]
    return _channel_sums(x) / count, _channel_sums(x * x) / count


def max_pool(x: jax.Array, size: Size) -> jax.Array:
    return _tiles(x, size).max(axis=(2, 4))


def average_pool(x: jax.Array, size: Size) -> jax.Array:
    return _tiles(x, size).mean(axis=(2, 4))


@functools.partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def extremes_and_moments(
    x: jax.Array, bias: jax.Array, sign: jax.Array, size: Size, rectify: bool
) -> tuple[jax.Array, Moments]:
    """Of `x + bias`, after a ReLU if `rectify`: each tile's extreme, and the moments of the whole.

    The extreme is the maximum for channels whose `sign` is 1, and the minimum where it is -1.
    Batch norm is monotonic, so it can then be applied to the pooled array alone, and the large
    one is read once in each direction.
    """
    return _forward(x, bias, sign, size, rectify)[0]


def _activate(x: jax.Array, bias: jax.Array, rectify: bool) -> jax.Array:
    return jnp.maximum(x + bias, 0) if rectify else x + bias


def _forward(
    x: jax.Array, bias: jax.Array, sign: jax.Array, size: Size, rectify: bool
) -> tuple[tuple[jax.Array, Moments], tuple]:
    members = [_activate(member, bias, rectify) for member in _members(x, size)]
    best, where = members[0] * sign, jnp.zeros(members[0].shape, jnp.int8)
    total, squares = members[0], members[0] ** 2
    for index, member in enumerate(members[1:], 1):
        where = jnp.where(member * sign > best, jnp.int8(index), where)
        best = jnp.maximum(best, member * sign)
        total, squares = total + member, squares + member**2
    count = x.size // x.shape[-1]
    whole = _channel_sums(total) / count, _channel_sums(squares) / count
    return ((best * sign).astype(x.dtype), whole), (x, bias, where)


def _backward(size: Size, rectify: bool, saved: tuple, cotangents: tuple) -> tuple:
    (x, bias, where), (d_extreme, (d_mean, d_square)) = saved, cotangents
    value = _activate(_tiles(x, size).astype(jnp.float32), bias, rectify)
    index = np.arange(size[0] * size[1], dtype=np.int8).reshape(size[0], 1, size[1], 1)
    d = (d_mean + 2 * d_square * value) / (x.size // x.shape[-1])
    d += jnp.where(_spread(where) == index, _spread(d_extreme), 0)
    d = (jnp.where(value > 0, d, 0) if rectify else d).astype(x.dtype).reshape(x.shape)
    return d, _channel_sums(d.astype(jnp.float32)), jnp.zeros_like(bias)


extremes_and_moments.defvjp(_forward, _backward)
