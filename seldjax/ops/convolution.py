"""Convolutions with stride 1 and "same" zero padding."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from seldjax.ops import winograd
from seldjax.ops.backend import Backend

FEWEST_FOLDED_BINS = 16  # with fewer, folding adds more products than it speeds up


def _convolve(x: jax.Array, kernel: jax.Array, groups: int = 1) -> jax.Array:
    if x.shape[2] == kernel.shape[1] == 1:  # an axis of 1 would hide its gradient from cuDNN
        axes = ("NHC", "HIO", "NHC")
        return lax.conv_general_dilated(
            x[:, :, 0], kernel[:, 0], (1,), "SAME", None, None, axes, groups
        )[:, :, None]
    return lax.conv_general_dilated(
        x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"), groups
    )


def _bins_to_fold(bins: int, kernel: jax.Array, backend: Backend) -> int:
    _, width, inputs, _ = kernel.shape
    if not backend.fold_to_channels:
        return 1
    # Much of such a kernel meets only padding, and XLA misses cuDNN's own form of its gradient.
    if bins <= width:
        return bins
    fold = 1
    while (
        backend.fold_to_channels % (inputs * fold * 2) == 0
        and bins % (fold * 2) == 0
        and bins // (fold * 2) >= FEWEST_FOLDED_BINS
    ):
        fold *= 2
    return fold


def _fold(kernel: jax.Array, fold: int, bins: int) -> jax.Array:
    """The kernel that does the same work when `fold` neighbouring bins are one bin's channels."""
    height, width, inputs, outputs = kernel.shape
    reach = min(-(-(width // 2) // fold), bins // fold - 1)
    tap, group, source, target = np.ogrid[:width, -reach : reach + 1, :fold, :fold]
    uses = group * fold + source - target == tap - width // 2
    # As a product and a sum, which fuse, to (height, groups, sources, inputs, targets, outputs).
    folded = (uses[:, :, :, None, :, None] * kernel[:, :, None, None, :, None]).sum(axis=1)
    return folded.reshape(height, -1, fold * inputs, fold * outputs)


def conv2d(x: jax.Array, kernel: jax.Array, backend: Backend) -> jax.Array:
    """Convolves (batch, time, bins, inputs) with an odd (time, bins, inputs, outputs) kernel."""
    batch, time, bins, inputs = x.shape
    x, kernel = x.astype(backend.dtype), kernel.astype(backend.dtype)
    if kernel.shape[:2] == (1, 1):
        if inputs == 1:
            return x * kernel[0, 0]
        return (x.reshape(-1, inputs) @ kernel[0, 0]).reshape(batch, time, bins, -1)
    if (
        len(kernel) == winograd.TAPS
        and time % winograd.TILE == 0
        and 0 < backend.winograd_channels <= inputs
    ):
        return backend.barrier(winograd.convolve_tiles(x, kernel, _convolve, backend.barrier))
    if (fold := _bins_to_fold(bins, kernel, backend)) > 1:
        x, kernel = x.reshape(batch, time, bins // fold, -1), _fold(kernel, fold, bins)
    if spare := -x.shape[-1] % backend.channel_multiple:
        x = jnp.pad(x, [(0, 0), (0, 0), (0, 0), (0, spare)])
        kernel = jnp.pad(kernel, [(0, 0), (0, 0), (0, spare), (0, 0)])
    return backend.barrier(_convolve(backend.barrier(x), kernel).reshape(batch, time, bins, -1))


def depthwise(x: jax.Array, kernel: jax.Array, backend: Backend) -> jax.Array:
    """Convolves (batch, time, bins, channels) with an odd (time, bins, channels) kernel."""
    _, time, bins, channels = x.shape
    height, width, _ = kernel.shape
    x, kernel = x.astype(backend.dtype), kernel.astype(backend.dtype)
    if "convolution" in backend.kernels and bins == width == 1:
        from seldjax.ops.kernels import convolution

        return convolution.depthwise(x[:, :, 0], kernel[:, 0])[:, :, None]
    if backend.depthwise == "grouped":
        return _convolve(x, kernel[:, :, None], groups=channels)
    if backend.depthwise == "banded" and bins == width == 1:
        tap, source, target = np.ogrid[:height, :time, :time]
        band = (source - target == tap - height // 2).astype(x.dtype)
        matrices = jnp.einsum("kc,kst->cst", kernel[:, 0], band)
        return jnp.einsum("bsc,cst->btc", x[:, :, 0], matrices)[:, :, None]
    padded = jnp.pad(x, [(0, 0), (height // 2,) * 2, (width // 2,) * 2, (0, 0)])
    products = [
        (padded[:, i : i + time, j : j + bins] * kernel[i, j]).astype(jnp.float32)
        for i, j in np.ndindex(height, width)
    ]
    return sum(products[1:], products[0]).astype(x.dtype)
