"""Layers, with the defaults of PyTorch, on which the papers' systems were built.

They are stock NNX layers, except where `python -m benchmarks.layers` shows a gain. Weights are
drawn on the host, so that building a network compiles almost nothing.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax

from seldjax.ops import conv_pool, convolution, noise, pooling
from seldjax.ops.backend import Backend
from seldjax.settings import is_on


class Module(nnx.Module):
    """A module that computes in the forms and the precision of a `Backend`."""

    backend: Backend = Backend()


def use_backend(network: nnx.Module, backend: Backend) -> None:
    """Sets the backend of our modules within `network`, and the dtype of their stock layers."""
    for _, module in nnx.iter_modules(network):
        if isinstance(module, Module):
            module.set_attributes(backend=backend, dtype=backend.dtype, raise_if_not_found=False)


def uniform(key: jax.Array, shape: tuple[int, ...], dtype: Any = None, fan_in: int = 0) -> Any:
    """Draws float32 weights within 1 / sqrt(fan_in) of 0. By default the last axis is outputs."""
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    bound = (fan_in or math.prod(shape[:-1])) ** -0.5
    return (2 * rng.random(shape, np.float32) - 1) * np.float32(bound)


def filled(value: float) -> Any:
    """Returns an initialiser that gives every weight this value."""
    return lambda key, shape, dtype: np.full(shape, value, dtype)


def constant(shape: int | tuple[int, ...], value: float = 0.0) -> nnx.Param:
    """Returns a float32 parameter that starts at `value`."""
    return nnx.Param(np.full(shape, value, np.float32))


def _flat_dot(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    """Two dimensions reach the fastest matmul, in the gradient too."""
    return (x.reshape(-1, x.shape[-1]) @ kernel).reshape(*x.shape[:-1], -1)


def linear(inputs: int, outputs: int, rngs: nnx.Rngs, *, bias: float | None = 0.0) -> nnx.Linear:
    """Returns an `nnx.Linear` whose bias starts at `bias`, or that has none."""
    return nnx.Linear(
        inputs,
        outputs,
        use_bias=bias is not None,
        kernel_init=uniform,
        bias_init=filled(bias or 0),
        dot_general=_flat_dot,
        rngs=rngs,
    )


def layer_norm(width: int, rngs: nnx.Rngs) -> nnx.LayerNorm:
    """Returns an `nnx.LayerNorm` with PyTorch's epsilon."""
    return nnx.LayerNorm(width, epsilon=1e-5, scale_init=filled(1), bias_init=filled(0), rngs=rngs)


class Conv(Module):
    """A convolution over (batch, time, bins, inputs), with a stride of 1 and "same" padding.

    It has no bias, which the batch norm that follows would remove.
    """

    def __init__(self, inputs: int, outputs: int, size: tuple[int, int], rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(uniform(rngs.params(), (*size, inputs, outputs)))

    def __call__(self, x: jax.Array) -> jax.Array:
        return convolution.conv2d(x, jnp.asarray(self.kernel[...]), self.backend)

    def extremes_and_moments(
        self, x: jax.Array, bias: jax.Array, sign: jax.Array, size: pooling.Size, *, rectify: bool
    ) -> tuple[jax.Array, pooling.Moments]:
        """Returns `pooling.extremes_and_moments` of `self(x)`."""
        kernel, backend = jnp.asarray(self.kernel[...]), self.backend
        return conv_pool.extremes_and_moments(x, kernel, bias, sign, size, backend, rectify=rectify)


class DepthwiseConv(Module):
    """A convolution of each channel of (batch, time, bins, channels) with a kernel of its own."""

    def __init__(self, channels: int, size: tuple[int, int], rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(uniform(rngs.params(), (*size, channels)))

    def __call__(self, x: jax.Array) -> jax.Array:
        return convolution.depthwise(x, jnp.asarray(self.kernel[...]), self.backend)


class Dropout(Module):
    """Dropout whose mask is a hash of each position, and whose rate may be a traced value."""

    def __init__(self, rate: Any, rngs: nnx.Rngs) -> None:
        self.rate, self.deterministic, self.rngs = rate, False, rngs.dropout.fork()

    def __call__(self, x: jax.Array) -> jax.Array:
        if self.deterministic or not is_on(self.rate):
            return x
        self.rngs.count[...] += 1
        draws = noise.bits(self.rngs.key[...], x.shape, use=self.rngs.count[...])
        keep = draws >= (jnp.float32(self.rate) * 2.0**32).astype(jnp.uint32)
        return jnp.where(keep, x * jnp.asarray(1 / (1 - self.rate), x.dtype), 0)


class BatchNorm(Module):
    """Batch normalisation of the last axis, which can be fused with max pooling."""

    MOMENTUM = 0.1  # the weight of the new batch

    def __init__(self, channels: int, epsilon: float = 1e-5) -> None:
        self.scale, self.bias = constant(channels, 1.0), constant(channels)
        self.mean = nnx.BatchStat(np.zeros(channels, np.float32))
        self.variance = nnx.BatchStat(np.ones(channels, np.float32))
        self.epsilon, self.use_running_average = epsilon, False

    def __call__(self, x: jax.Array, of: pooling.Moments | None = None) -> jax.Array:
        """Normalises `x`, into float32. In training it uses the moments `of`, or else x's own."""
        mean, variance = self.mean[...], self.variance[...]
        if not self.use_running_average:
            old_mean, old_variance = mean, variance
            mean, square = of or self.backend.barrier(pooling.moments(x))
            variance = jnp.maximum(square - mean**2, 0)
            new = lax.stop_gradient((mean, variance))
            self.mean.set_value(old_mean + self.MOMENTUM * (new[0] - old_mean))
            self.variance.set_value(old_variance + self.MOMENTUM * (new[1] - old_variance))
        gain = self.scale[...] * lax.rsqrt(variance + self.epsilon)
        gain, shift = self.backend.barrier((gain, self.bias[...] - mean * gain))
        return x * gain + shift

    def pool_after(
        self, conv: Conv, x: jax.Array, size: pooling.Size, *, rectify_at: jax.Array | None = None
    ) -> jax.Array:
        """Returns `max_pool(self(conv(x)))`.

        With `rectify_at`, it returns `max_pool(self(relu(conv(x) + rectify_at)))`.
        """
        rectify = rectify_at is not None
        bias = jnp.zeros(self.scale.shape) if rectify_at is None else rectify_at
        if not self.backend.pool_first:
            normalised = self(jax.nn.relu(conv(x) + bias) if rectify else conv(x))
            return pooling.max_pool(normalised, size, self.backend)
        sign = jnp.where(self.scale[...] < 0, -1.0, 1.0)
        extremes, moments = conv.extremes_and_moments(x, bias, sign, size, rectify=rectify)
        return self(extremes, of=moments)
