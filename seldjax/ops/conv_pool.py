"""A convolution, then max pooling with batch statistics.

In a network's first block the convolution's result is by far the largest array of a step. A GPU
can do without it.
"""

import functools
import math

import jax
import jax.numpy as jnp

from seldjax.ops import convolution, pooling
from seldjax.ops.backend import Backend
from seldjax.ops.pooling import Moments, Size

MOST_MAPS, CHANNELS = 20, 64  # what fits a kernel's registers, and fills the matrix units


def extremes_and_moments(
    x: jax.Array,
    kernel: jax.Array,
    bias: jax.Array,
    sign: jax.Array,
    size: Size,
    backend: Backend,
    *,
    rectify: bool,
) -> tuple[jax.Array, Moments]:
    """Returns `pooling.extremes_and_moments` of `convolution.conv2d(x, kernel)`."""
    *taps, maps, channels = kernel.shape
    fits = taps == [3, 3] and maps <= MOST_MAPS and channels == CHANNELS and math.prod(size) <= 32
    form = _fused if "conv_pool" in backend.kernels and fits else _in_turn
    x, kernel = x.astype(backend.dtype), kernel.astype(backend.dtype)
    return form(rectify, size, backend, x, kernel, bias, sign)


def _in_turn(
    rectify: bool, size: Size, backend: Backend, *arrays: jax.Array
) -> tuple[jax.Array, Moments]:
    x, kernel, bias, sign = arrays
    convolved = convolution.conv2d(x, kernel, backend)
    return pooling.extremes_and_moments(convolved, bias, sign, size, backend, rectify=rectify)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1, 2))
def _fused(
    rectify: bool, size: Size, backend: Backend, *arrays: jax.Array
) -> tuple[jax.Array, Moments]:
    return _forward(rectify, size, backend, *arrays)[0]


def _forward(rectify: bool, size: Size, backend: Backend, *arrays: jax.Array) -> tuple:
    from seldjax.ops.kernels import conv_pool

    take = functools.partial(pooling.take_member, rectify)
    extremes, where, *sums = conv_pool.scan(take, size, *arrays)
    count = math.prod(arrays[0].shape[:-1])
    return (extremes, tuple(partial.sum(axis=(0, 1)) / count for partial in sums)), (arrays, where)


def _backward(
    rectify: bool, size: Size, backend: Backend, saved: tuple, cotangents: tuple
) -> tuple:
    from seldjax.ops.kernels import conv_pool

    ((x, kernel, bias, sign), where), (d_extreme, d_moments) = saved, cotangents
    slope = functools.partial(pooling.member_slope, rectify)
    d_sums = [d / math.prod(x.shape[:-1]) for d in d_moments]
    d_kernel, d_bias = conv_pool.spread(slope, size, x, kernel, where, d_extreme, bias, *d_sums)
    # The features seldom need a gradient, and then XLA drops this.
    _, back = jax.vjp(lambda x: _in_turn(rectify, size, backend, x, kernel, bias, sign), x)
    return back(cotangents)[0], d_kernel, d_bias, jnp.zeros_like(sign)


_fused.defvjp(_forward, _backward)
