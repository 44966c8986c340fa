"""Front-end blocks. Each maps (batch, time, bins, inputs) to `outputs` channels and pools.

A block's `pool` is (time, bins). Blocks without dropout, or with one size of kernel, ignore those.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from seldjax.models.layers import BatchNorm, Conv, DepthwiseConv, Dropout, Module, constant, linear
from seldjax.ops.pooling import Size, average_pool, max_pool


class CnnBlock(Module):
    """The CNN-Conformer's block: convolution, ReLU, batch norm, max pooling."""

    def __init__(self, inputs: int, outputs: int, pool: Size, rngs: nnx.Rngs, **_: Any) -> None:
        self.conv = Conv(inputs, outputs, (3, 3), rngs)
        self.bias = constant(outputs)
        self.norm = BatchNorm(outputs)
        self.pool = pool

    def __call__(self, x: jax.Array) -> jax.Array:
        bias = jnp.asarray(self.bias[...])
        return self.norm.pool_after(self.conv, x, self.pool, rectify_at=bias)


class SeldnetBlock(Module):
    """Convolution, batch norm, ReLU, max pooling, dropout. The ReLU commutes with the pooling."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        pool: Size,
        rngs: nnx.Rngs,
        *,
        dropout: float = 0.0,
        **_: Any,
    ) -> None:
        self.conv = Conv(inputs, outputs, (3, 3), rngs)
        self.norm = BatchNorm(outputs)
        self.dropout = Dropout(dropout, rngs)
        self.pool = pool

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.dropout(jax.nn.relu(self.norm.pool_after(self.conv, x, self.pool)))


class FrequencyDynamicConv(Module):
    """Frequency-dynamic convolution (Nam et al. 2022): each bin mixes four kernels its own way."""

    KERNELS = 4
    TEMPERATURE = 31.0

    def __init__(self, inputs: int, outputs: int, size: Size, rngs: nnx.Rngs) -> None:
        hidden = max(inputs // 4, 4)
        self.conv = Conv(inputs, self.KERNELS * outputs, size, rngs)
        self.bias = constant((self.KERNELS, outputs))
        self.summary = Conv(inputs, hidden, (1, 3), rngs)
        self.norm = BatchNorm(hidden)
        self.choice = linear(hidden, self.KERNELS, rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        summary = self.summary(x.mean(axis=1, keepdims=True))
        logits = self.choice(jax.nn.relu(self.norm(summary)))
        shares = jax.nn.softmax(logits.astype(jnp.float32) / self.TEMPERATURE)
        each = self.conv(x).reshape(*x.shape[:3], self.KERNELS, -1) + self.bias[...]
        return (each * shares[..., None]).sum(axis=3).astype(self.backend.dtype)


class GluBlock(Module):
    """The DCASE 2020 SED baseline's block: convolution, batch norm, GLU, dropout, mean pooling."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        pool: Size,
        rngs: nnx.Rngs,
        *,
        dropout: float = 0.0,
        dynamic: bool = False,
        **_: Any,
    ) -> None:
        # The first block, which sees the spectrogram itself, is never dynamic.
        conv = FrequencyDynamicConv if dynamic and inputs > 1 else Conv
        self.conv = conv(inputs, outputs, (3, 3), rngs)
        self.bias = constant(outputs)  # the baseline has it, though the norm removes it
        self.norm = BatchNorm(outputs, epsilon=1e-3)
        self.linear = linear(outputs, outputs, rngs)
        self.dropout = Dropout(dropout, rngs)
        self.pool = pool

    def __call__(self, x: jax.Array) -> jax.Array:
        x = self.norm(self.conv(x) + self.bias[...])
        gated = self.linear(x) * jax.nn.sigmoid(x)
        return average_pool(self.dropout(gated), self.pool, self.backend)


class SeparableConv(Module):
    """Xception's convolution: depthwise, then pointwise."""

    def __init__(self, inputs: int, outputs: int, size: Size, rngs: nnx.Rngs) -> None:
        self.depthwise = DepthwiseConv(inputs, size, rngs)
        self.pointwise = Conv(inputs, outputs, (1, 1), rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.pointwise(self.depthwise(x))


class NormedConv(Module):
    """A square convolution, then batch norm."""

    def __init__(
        self, inputs: int, outputs: int, size: int, rngs: nnx.Rngs, conv: Callable = Conv
    ) -> None:
        self.conv = conv(inputs, outputs, (size, size), rngs)
        self.norm = BatchNorm(outputs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.norm(self.conv(x))


class SqueezeExcite(Module):
    """Gates each channel by the whole map's averages (Hu et al. 2018)."""

    def __init__(self, channels: int, rngs: nnx.Rngs) -> None:
        hidden = max(channels // 16, 4)
        self.squeeze, self.excite = linear(channels, hidden, rngs), linear(hidden, channels, rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        summary = jax.nn.relu(self.squeeze(x.mean(axis=(1, 2), keepdims=True)))
        return x * jax.nn.sigmoid(self.excite(summary))


class ResidualBlock(Module):
    """A shortcut plus a branch of two convolutions for each of `kernels`, then a ReLU.

    With one size it is ResNet's basic block. It ends in max pooling.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        pool: Size,
        rngs: nnx.Rngs,
        *,
        kernels: Sequence[int] = (3,),
        dropout: float = 0.0,
        conv: Callable = Conv,
        excite: bool = False,
    ) -> None:
        self.first = nnx.List(NormedConv(inputs, outputs, k, rngs, conv) for k in kernels)
        self.second = nnx.List(NormedConv(outputs, outputs, k, rngs, conv) for k in kernels)
        self.shortcut = NormedConv(inputs, outputs, 1, rngs) if inputs != outputs else None
        self.excite = SqueezeExcite(outputs, rngs) if excite else None
        self.dropout = Dropout(dropout, rngs)  # which only the multi-scale block applies
        self.pool = pool

    def __call__(self, x: jax.Array) -> jax.Array:
        branches = (
            second(jax.nn.relu(first(x)))
            for first, second in zip(self.first, self.second, strict=True)
        )
        y = functools.reduce(jnp.add, branches)
        if self.excite is not None:
            y = self.excite(y)
        y = jax.nn.relu(y + (x if self.shortcut is None else self.shortcut(x)))
        return self.downsample(y)

    def downsample(self, x: jax.Array) -> jax.Array:
        """Pools (batch, time, bins, channels)."""
        return max_pool(x, self.pool, self.backend)


class MultiScaleResidualBlock(ResidualBlock):
    """The residual CRNN's block: a branch for each kernel size, dropout and average pooling."""

    def downsample(self, x: jax.Array) -> jax.Array:
        return average_pool(self.dropout(x), self.pool, self.backend)


BLOCKS: dict[str, Callable] = {
    "cnn": CnnBlock,
    "seldnet": SeldnetBlock,
    "resnet": ResidualBlock,
    "seresnet": functools.partial(ResidualBlock, excite=True),
    "xception": functools.partial(ResidualBlock, conv=SeparableConv),
    "residual": MultiScaleResidualBlock,
    "glu": GluBlock,
    "dynamic": functools.partial(GluBlock, dynamic=True),
}
