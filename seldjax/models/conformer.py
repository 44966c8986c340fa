"""The Conformer of Gulati et al. (2020), over (batch, time, width)."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from seldjax.models.layers import BatchNorm, Dense, DepthwiseConv, LayerNorm, Rng, constant
from seldjax.models.mode import Mode
from seldjax.models.spec import ModelSpec


class FeedForward(nnx.Module):
    def __init__(self, spec: ModelSpec, rng: Rng) -> None:
        self.norm = LayerNorm(spec.width)
        self.expand = Dense(spec.width, spec.expansion * spec.width, rng)
        self.contract = Dense(spec.expansion * spec.width, spec.width, rng)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        hidden = mode.drop(jax.nn.silu(self.expand(self.norm(x), mode)))
        return mode.drop(self.contract(hidden, mode))


def relative_sinusoids(time: int, width: int) -> np.ndarray:
    """Encodings of query minus key position, from `time - 1` down to `-time`."""
    angles = np.arange(time - 1, -time - 1, -1)[:, None] / 1e4 ** (np.arange(0, width, 2) / width)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(np.float32)


def _by_key(scores: jax.Array) -> jax.Array:
    """From (..., query, distance) to (..., query, key): re-cutting the rows shifts each by one."""
    *leading, time, distances = scores.shape
    flat = scores.reshape(*leading, -1)[..., time - 1 : -1]
    return flat.reshape(*leading, time, distances - 1)[..., :time]


class RelativeAttention(nnx.Module):
    """Multi-head self-attention with Transformer-XL's relative positions."""

    def __init__(self, spec: ModelSpec, rng: Rng) -> None:
        width, heads = spec.width, spec.attention_heads
        self.norm = LayerNorm(width)
        self.project = Dense(width, 3 * width, rng)
        self.position = Dense(width, width, rng, bias=False)
        self.content_bias = constant((heads, width // heads))
        self.position_bias = constant((heads, width // heads))
        self.output = Dense(width, width, rng)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        batch, time, width = x.shape
        heads, size = self.content_bias.shape
        projected = self.project(self.norm(x), mode).reshape(batch, time, 3, heads, size)
        query, key, value = jnp.unstack(projected.transpose(2, 3, 0, 1, 4))  # heads first
        positions = self.position(jnp.asarray(relative_sinusoids(time, width)), mode)
        for_content = query + self.content_bias[...][:, None, None].astype(x.dtype)
        for_position = query + self.position_bias[...][:, None, None].astype(x.dtype)
        scores = jnp.einsum("hbqd,hbkd->hbqk", for_content, key) + _by_key(
            jnp.einsum("hbqd,phd->hbqp", for_position, positions.reshape(-1, heads, size))
        )
        weights = jax.nn.softmax(scores.astype(jnp.float32) * size**-0.5).astype(x.dtype)
        mixed = jnp.einsum("hbqk,hbkd->bqhd", weights, value)
        return mode.drop(self.output(mixed.reshape(x.shape), mode))


class Convolution(nnx.Module):
    def __init__(self, spec: ModelSpec, rng: Rng) -> None:
        self.norm = LayerNorm(spec.width)
        self.expand = Dense(spec.width, 2 * spec.width, rng)
        self.depthwise = DepthwiseConv(spec.width, (spec.conv_kernel, 1), rng)
        self.batch_norm = BatchNorm(spec.width)
        self.output = Dense(spec.width, spec.width, rng)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        gated = jax.nn.glu(self.expand(self.norm(x), mode))
        mixed = self.depthwise(gated[:, :, None], mode)[:, :, 0]
        return mode.drop(self.output(jax.nn.silu(self.batch_norm(mixed, mode)), mode))


class ConformerBlock(nnx.Module):
    def __init__(self, spec: ModelSpec, rng: Rng) -> None:
        self.first = FeedForward(spec, rng)
        self.attention = RelativeAttention(spec, rng)
        self.convolution = Convolution(spec, rng)
        self.second = FeedForward(spec, rng)
        self.norm = LayerNorm(spec.width)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        x += self.first(x, mode) / 2
        x += self.attention(x, mode)
        x += self.convolution(x, mode)
        return self.norm(x + self.second(x, mode) / 2)


class Conformer(nnx.Module):
    def __init__(self, inputs: int, spec: ModelSpec, rng: Rng) -> None:
        self.embed = Dense(inputs, spec.width, rng) if inputs != spec.width else None
        self.blocks = nnx.List(ConformerBlock(spec, rng) for _ in range(spec.layers))
        self.outputs = spec.width

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        if self.embed is not None:
            x = self.embed(x, mode)
        for block in self.blocks:
            x = block(x, mode)
        return x
