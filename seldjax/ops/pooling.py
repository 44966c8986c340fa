"""Pooling over (time, bins) tiles of (batch, time, bins, channels), and batch statistics."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from seldjax.ops.backend import Backend

Size = tuple[int, int]
Moments = tuple[jax.Array, jax.Array]  # each channel's mean and mean square


def _tiles(x: jax.Array, size: Size, backend: Backend) -> jax.Array:
    batch, time, bins, channels = x.shape
    shape = (batch, time // size[0], size[0], bins // size[1], size[1], channels)
    return backend.barrier(backend.barrier(x).reshape(shape))


def _channel_sums(x: jax.Array) -> jax.Array:
    return x.sum(axis=tuple(range(x.ndim - 1)))


def moments(x: jax.Array) -> Moments:
    """Returns the float32 mean and mean square of each channel, which is the last axis."""
    x, count = x.astype(jnp.float32), x.size // x.shape[-1]
    return _channel_sums(x) / count, _channel_sums(x * x) / count


def max_pool(x: jax.Array, size: Size, backend: Backend) -> jax.Array:
    """Takes the maximum of each (time, bins) tile of (batch, time, bins, channels)."""
    # The gradient of `jnp.max` looks for the member that equals the maximum. If XLA computes the
    # members again with other rounding, none does, and the gradient is NaN.
    if not backend.pool_first:
        window = (1, *size, 1)
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, window, window, "VALID")
    zeros = jnp.zeros(x.shape[-1])
    return extremes_and_moments(x, zeros, zeros + 1, size, backend, rectify=False)[0]


def average_pool(x: jax.Array, size: Size, backend: Backend) -> jax.Array:
    """Takes the mean of each (time, bins) tile of (batch, time, bins, channels)."""
    return _tiles(x, size, backend).mean(axis=(2, 4))


def extremes_and_moments(
    x: jax.Array, bias: jax.Array, sign: jax.Array, size: Size, backend: Backend, *, rectify: bool
) -> tuple[jax.Array, Moments]:
    """Returns each tile's extreme and all the moments of `x + bias`, after a ReLU if `rectify`.

    The extreme is the maximum for channels whose `sign` is 1, and the minimum where it is -1.
    Batch norm is monotonic, so it can then be applied to the pooled array alone, and the large
    one is read once in each direction.
    """
    fits = x.shape[-1].bit_count() == 1 and math.prod(size) <= 32
    in_kernels = "pooling" in backend.kernels and fits
    return backend.barrier(_one_pass(rectify, in_kernels, _tiles(x, size, backend), bias, sign))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _one_pass(rectify: bool, in_kernels: bool, *arrays: jax.Array) -> tuple[jax.Array, Moments]:
    return _forward(rectify, in_kernels, *arrays)[0]


def _activate(rectify: bool, x: jax.Array, bias: jax.Array) -> jax.Array:
    x = x.astype(jnp.float32) + bias
    return jnp.maximum(x, 0) if rectify else x


def take_member(
    rectify: bool, found: tuple, index: Any, member: jax.Array, bias: jax.Array, sign: jax.Array
) -> tuple:
    """Adds a member to each tile's best signed value, its place, the sum and the sum of squares."""
    (best, where, total, squares), value = found, _activate(rectify, member, bias)
    where = jnp.where(value * sign > best, index, where)
    return jnp.maximum(best, value * sign), where, total + value, squares + value**2


def _scan_members(
    rectify: bool, members: Sequence[jax.Array], bias: jax.Array, sign: jax.Array
) -> tuple[jax.Array, ...]:
    """Each tile's extreme, which member that is, and the sums of its values and their squares."""
    first = _activate(rectify, members[0], bias)
    where = jnp.zeros(first.shape, jnp.int8 if len(members) <= 128 else jnp.int32)
    found: tuple = (first * sign, where, first, first**2)
    for index, member in enumerate(members[1:], 1):
        found = take_member(rectify, found, index, member, bias, sign)
    return (found[0] * sign).astype(members[0].dtype), *found[1:]


def member_slope(
    rectify: bool, x: jax.Array, d_own: jax.Array, bias: jax.Array, *d_sums: jax.Array
) -> jax.Array:
    """Returns a member's cotangent. `d_own` is the extreme's where it is that, and otherwise 0."""
    value, (d_total, d_squares) = _activate(rectify, x, bias), d_sums
    d = d_total + 2 * d_squares * value + d_own
    return jnp.where(value > 0, d, 0) if rectify else d


def _forward(
    rectify: bool, in_kernels: bool, tiles: jax.Array, bias: jax.Array, sign: jax.Array
) -> tuple[tuple[jax.Array, Moments], tuple]:
    scan = functools.partial(_scan_members, rectify)
    if in_kernels:
        from seldjax.ops.kernels import pooling

        extremes, where, total, squares = pooling.scan(scan, tiles, bias, sign)
    else:  # slices fuse into one loop, where each reduction would be a pass of its own
        members = [tiles[:, :, i, :, j] for i, j in np.ndindex(tiles.shape[2::2])]
        extremes, where, total, squares = scan(members, bias, sign)
    count = tiles.size // tiles.shape[-1]
    whole = _channel_sums(total) / count, _channel_sums(squares) / count
    return (extremes, whole), (tiles, bias, where)


def _backward(rectify: bool, in_kernels: bool, saved: tuple, cotangents: tuple) -> tuple:
    (tiles, bias, where), (d_extreme, d_moments) = saved, cotangents
    slope, (height, width) = functools.partial(member_slope, rectify), tiles.shape[2::2]
    d_sums = [d * (tiles.shape[-1] / tiles.size) for d in d_moments]
    if in_kernels:
        from seldjax.ops.kernels import pooling

        d, total = pooling.spread(slope, tiles, where, d_extreme, bias, *d_sums)
    else:
        index = jnp.arange(height * width, dtype=where.dtype).reshape(height, 1, width, 1)
        d_own = jnp.where(where[:, :, None, :, None] == index, d_extreme[:, :, None, :, None], 0)
        d = total = slope(tiles, d_own, bias, *d_sums).astype(tiles.dtype)
    return d, _channel_sums(total.astype(jnp.float32)), jnp.zeros_like(bias)


_one_pass.defvjp(_forward, _backward)
