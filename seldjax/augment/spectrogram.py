"""Masks, gains and shifts of (batch, frames, bins, maps). Each row has its own draw."""

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from seldjax.features.spec import FeatureSpec
from seldjax.ops import noise
from seldjax.settings import is_on


def stripe_mask(
    key: jax.Array, batch: int, length: int, *, count: int, size: ArrayLike
) -> jax.Array:
    """Draws SpecAugment's mask along one axis, as booleans of shape (batch, length).

    It is true inside `count` stripes, each from 0 to `size` wide.
    """
    draws = jax.random.uniform(key, (2, batch, count, 1))
    width = jnp.minimum(jnp.floor(draws[0] * (size + 1)), length)
    offset = jnp.arange(length) - jnp.floor(draws[1] * (length - width + 1))
    return ((offset >= 0) & (offset < width)).any(axis=1)


def spec_augment(
    key: jax.Array,
    features: jax.Array,
    *,
    time_masks: int = 2,
    time_mask: int = 20,
    bin_masks: int = 2,
    bin_mask: int = 8,
) -> jax.Array:
    """Sets random stripes of standardised features to 0: SpecAugment (Park et al. 2019).

    There are `time_masks` of up to `time_mask` frames, and `bin_masks` of up to `bin_mask` bins.
    """
    chex.assert_rank(features, 4)
    (batch, frames, bins, _), keys = features.shape, jax.random.split(key)
    in_time = stripe_mask(keys[0], batch, frames, count=time_masks, size=time_mask)
    in_bins = stripe_mask(keys[1], batch, bins, count=bin_masks, size=bin_mask)
    return jnp.where((in_time[:, :, None] | in_bins[:, None, :])[..., None], 0, features)


def filter_augment(key: jax.Array, log_mel: jax.Array, *, decibels: ArrayLike = 6.0) -> jax.Array:
    """Adds a random curve over frequency to log-mels: linear FilterAugment (Nam et al. 2022)."""
    chex.assert_rank(log_mel, 4)
    return log_mel + band_gains(key, len(log_mel), log_mel.shape[2], decibels=decibels)


def band_gains(key: jax.Array, batch: int, bins: int, *, decibels: ArrayLike) -> jax.Array:
    """Draws the gains of linear FilterAugment, as (batch, 1, bins, 1) in decibels.

    There are 3 to 5 bands, at least 6 bins wide where that fits. The gain at each edge is uniform
    within `decibels` of 0, and is interpolated in between.
    """
    most, narrowest = 5, min(6, (bins - 1) // 5)
    bands, cuts, gains = jnp.split(jax.random.uniform(key, (batch, 2 * most + 1)), [1, most], 1)
    bands = 3 + jnp.floor(bands * 3)
    cuts = jnp.sort(jnp.where(jnp.arange(1, most) < bands, cuts, 1), axis=1)
    shares = jnp.pad(cuts, [(0, 0), (1, 1)], constant_values=(0, 1))
    edges = shares * (bins - 1 - bands * narrowest) + jnp.arange(most + 1) * narrowest
    ramps = (jnp.arange(bins) - edges[:, :-1, None]) / jnp.diff(edges)[..., None]
    curve = gains[:, :1] + (jnp.clip(ramps, 0, 1) * jnp.diff(gains)[..., None]).sum(axis=1)
    return ((2 * curve - 1) * decibels)[:, None, :, None]


def gains(
    key: jax.Array, batch: int, bins: int, *, level_db: ArrayLike, band_db: ArrayLike
) -> jax.Array | float:
    """Draws decibels to add: a level within `level_db` of 0, and FilterAugment within `band_db`."""
    level_key, band_key = jax.random.split(key)
    total: jax.Array | float = 0.0
    if is_on(level_db):
        total += jax.random.uniform(level_key, (batch, 1, 1, 1), minval=-1) * level_db
    if is_on(band_db):
        total += band_gains(band_key, batch, bins, decibels=band_db)
    return total


def shift_bins(key: jax.Array, features: jax.Array, *, most: ArrayLike = 3) -> jax.Array:
    """Moves everything up or down by at most `most` bins, repeating the edge bin."""
    chex.assert_rank(features, 4)
    batch, _, bins, _ = features.shape
    shift = jnp.floor(jax.random.uniform(key, (batch, 1)) * (2 * most + 1) - most)
    source = (jnp.arange(bins) - shift).astype(jnp.int32)
    return jax.vmap(lambda x, i: jnp.take(x, i, axis=1, mode="clip"))(features, source.clip(0))


def shift_frequency_maps(
    key: jax.Array, features: jax.Array, spec: FeatureSpec, *, most: ArrayLike
) -> jax.Array:
    """Applies `shift_bins` to the maps whose bins are frequencies, rather than lags or values."""
    return jnp.where(spec.maps_of("gcc", "vector"), features, shift_bins(key, features, most=most))


def roll_frames(x: jax.Array, shift: jax.Array) -> jax.Array:
    """Delays each row of (batch, frames, ...) by its own `shift`, circularly."""
    return jax.vmap(lambda row, by: jnp.roll(row, by, axis=0))(x, shift)


def add_noise(key: jax.Array, mel: jax.Array, *, snr: jax.Array | float) -> jax.Array:
    """Adds Gaussian noise to linear mels, `snr` decibels under each band's RMS over time."""
    rms = jnp.sqrt(jnp.mean(mel**2, axis=1, keepdims=True))
    return abs(mel + noise.normal(key, mel.shape) * rms * 10 ** (-snr / 20))
