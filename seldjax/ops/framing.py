"""The overlapping frames of an STFT, in the form that each device computes quickest."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def windowed_frames(audio: jax.Array, window: np.ndarray, hop: int) -> jax.Array:
    """Maps (..., samples) to (..., frames, len(window)), times the window, with no padding."""
    frames = (audio.shape[-1] - len(window)) // hop + 1
    return lax.platform_dependent(
        audio,
        cpu=lambda audio: _gathered_frames(audio, window, hop, frames),
        default=lambda audio: _shifted_frames(audio, window, hop, frames),
    )


def _gathered_frames(audio: jax.Array, window: np.ndarray, hop: int, frames: int) -> jax.Array:
    audio = lax.optimization_barrier(audio)  # or each frame would repeat the work that made it

    def cut(start: jax.Array) -> jax.Array:
        return lax.dynamic_slice_in_dim(audio, start, len(window), -1, allow_negative_indices=False)

    return jax.vmap(cut, out_axes=-2)(hop * jnp.arange(frames)) * window


def _shifted_frames(audio: jax.Array, window: np.ndarray, hop: int, frames: int) -> jax.Array:
    """From slices of hop-sized blocks, since gathering frames is slow on a TPU."""
    (*leading, samples), reach = audio.shape, -(-len(window) // hop)
    size = (frames + reach - 1) * hop
    padded = jnp.pad(audio, [(0, 0)] * len(leading) + [(0, max(0, size - samples))])
    blocks = padded[..., :size].reshape(*leading, -1, hop)
    pieces = enumerate(np.split(window, hop * np.arange(1, reach)))
    framed = [blocks[..., i : i + frames, : len(piece)] * piece for i, piece in pieces]
    return jnp.concatenate(framed, axis=-1)
