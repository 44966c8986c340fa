"""Mixing each row of a batch with its neighbour. Rows are random, so any pairing will do."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import scipy  # whose modules load on first use
from jax.typing import ArrayLike

from seldjax.features.arrays import DEFAULT
from seldjax.features.spec import FeatureSpec
from seldjax.features.spectral import from_decibels, to_decibels


def _neighbour(x: jax.Array) -> jax.Array:
    return jnp.roll(x, 1, axis=0)


def _where_row(rows: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.where(rows.reshape(-1, *[1] * (a.ndim - 1)), a, b)


def _blend_added(features: jax.Array, power: jax.Array) -> jax.Array:
    """Added features have no rule for a sum, so they are blended by the power in each frame."""
    energy = power.sum(axis=(2, 3), keepdims=True)
    share = energy / (energy + _neighbour(energy))
    return share * features + (1 - share) * _neighbour(features)


def add_sound(
    features: jax.Array, level: jax.Array, spatial: ArrayLike, kinds: list[str], spec: FeatureSpec
) -> jax.Array:
    """Adds to one layout's maps, which are of these `kinds`, a sound with linear mels `level`.

    Levels add, and each sound's spatial maps count by its share of them.
    """
    mels = kinds.count("mel")
    own = from_decibels(features[..., :mels], spec)
    total = own + level
    share = own.sum(axis=-1, keepdims=True) / total.sum(axis=-1, keepdims=True)
    if "gcc" in kinds:  # which weighs all frequencies alike
        share = jnp.where(np.isin(kinds[mels:], "gcc"), share.mean(axis=-2, keepdims=True), share)
    blended = share * features[..., mels:] + (1 - share) * spatial
    return jnp.concatenate([to_decibels(total, spec), blended], axis=-1)


def _add_scenes(features: jax.Array, kinds: list[str], spec: FeatureSpec) -> jax.Array:
    level, spatial = jnp.split(_neighbour(features), [kinds.count("mel")], axis=-1)
    return add_sound(features, from_decibels(level, spec), spatial, kinds, spec)


def mix_scenes(
    key: jax.Array,
    features: jax.Array,
    labels: jax.Array,
    spec: FeatureSpec = DEFAULT,
    *,
    chance: ArrayLike = 0.5,
) -> tuple[jax.Array, jax.Array]:
    """Lets two SELD scenes sound at once, unless a class would have more sources than tracks.

    `features` is (batch, frames, mels, maps) in decibels, and `labels` is (batch, label frames,
    tracks, classes, values). Each row is mixed with probability `chance`.
    """
    chex.assert_rank([features, labels], [4, 5])
    tracks = labels.shape[2]
    both = jnp.concatenate([labels, _neighbour(labels)], axis=2)
    active = jnp.any(both != 0, axis=-1, keepdims=True)
    rank = jnp.cumsum(active, axis=2)
    packed = jnp.stack([(both * (rank == t + 1)).sum(axis=2) for t in range(tracks)], axis=2)
    fits = rank.max(axis=(1, 2, 3, 4)) <= tracks
    chosen = fits & (jax.random.uniform(key, fits.shape) < chance)
    *parts, added = spec.by_layout(features)
    mixed = [
        _add_scenes(x, spec.kinds_of(n), spec) for x, n in zip(parts, spec.layouts, strict=True)
    ]
    mixed.append(_blend_added(added, from_decibels(features[..., :1], spec)))
    return (
        _where_row(chosen, jnp.concatenate(mixed, axis=-1), features),
        _where_row(chosen, packed, labels),
    )


def mix_clips(
    key: jax.Array, features: jax.Array, labels: jax.Array, *, chance: ArrayLike = 0.5
) -> tuple[jax.Array, jax.Array]:
    """Lets two SED clips sound at once. Their powers add, and the events of both count in full.

    `features` is (batch, frames, mels, maps), whose first map is a log-mel in decibels.
    `labels` is (batch, label frames, classes). Each row is mixed with probability `chance`.
    """
    chex.assert_rank([features, labels], [4, 3])
    chosen = jax.random.uniform(key, (len(labels),)) < chance
    power = jnp.exp(features[..., :1] * (np.log(10) / 10))
    mixed = [10 * jnp.log10(power + _neighbour(power)), _blend_added(features[..., 1:], power)]
    return (
        _where_row(chosen, jnp.concatenate(mixed, axis=-1), features),
        _where_row(chosen, jnp.maximum(labels, _neighbour(labels)), labels),
    )


def mixup(
    key: jax.Array,
    features: jax.Array,
    labels: jax.Array,
    spec: FeatureSpec = DEFAULT,
    *,
    chance: ArrayLike = 0.5,
) -> tuple[jax.Array, jax.Array]:
    """Blends two SED clips' linear mels, and their labels, by a share drawn from Beta(0.2, 0.2).

    The arguments are as for `mix_clips`.
    """
    chex.assert_rank([features, labels], [4, 3])
    # Beta's quantiles from a table: its sampler is a loop that is slow to compile.
    grid = np.linspace(0, 1, 257)
    table = scipy.special.betaincinv(0.2, 0.2, grid)
    chosen, quantile = jax.random.uniform(key, (2, len(labels), 1, 1))
    share = jnp.where(chosen < chance, jnp.interp(quantile, grid, table), 1)
    linear = jnp.concatenate([from_decibels(features[..., :1], spec), features[..., 1:]], axis=-1)
    mixed = share[..., None] * linear + (1 - share[..., None]) * _neighbour(linear)
    mixed = jnp.concatenate([to_decibels(mixed[..., :1], spec), mixed[..., 1:]], axis=-1)
    return mixed, share * labels + (1 - share) * _neighbour(labels)
