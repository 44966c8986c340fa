"""From stored SELD rows to a network's inputs and labels: every augmentation, in order."""

import functools
from collections.abc import Mapping

import jax
import jax.numpy as jnp

from seldjax.augment.microphones import imperfect_microphones, lose_treble, reverberate
from seldjax.augment.mixing import mix_scenes
from seldjax.augment.spec import AugmentSpec
from seldjax.augment.spectrogram import gains, shift_frequency_maps, stripe_mask
from seldjax.augment.speed import perturb_speed
from seldjax.augment.swap import swaps_of
from seldjax.features.level import normalise_level
from seldjax.features.scaler import Scaler
from seldjax.features.spec import FeatureSpec
from seldjax.features.spectral import apply_floor
from seldjax.ops.backend import Backend
from seldjax.settings import is_on


def augment_scenes(
    key: jax.Array,
    rows: Mapping[str, jax.Array],
    scaler: Scaler,
    settings: AugmentSpec,
    spec: FeatureSpec,
    backend: Backend,
    *,
    window: int,
) -> tuple[jax.Array, jax.Array]:
    """Returns standardised (batch, frames, mels, maps), and labels for `window` label frames."""
    keys = iter(jax.random.split(key, 7))
    x, labels, is_mel, swaps = rows["features"], rows["labels"], spec.maps_of("mel"), swaps_of(spec)
    batch = len(x)

    speed_key = next(keys)
    if "places" in rows:
        perturb = functools.partial(perturb_speed, window=window, change=settings.speed)
        row_keys = jax.random.split(speed_key, batch)
        x, labels = jax.vmap(perturb)(row_keys, x, labels, rows["places"][:, 0])

    chosen, draw = jax.random.uniform(next(keys), (2, batch))
    which = jnp.where(chosen < settings.swap, draw * len(swaps), 0).astype(jnp.int32)
    x, labels = swaps.features(x, which, backend), swaps.vectors(labels, which)
    lowpass_key, reverb_key, microphone_key = jax.random.split(jax.random.fold_in(key, 100), 3)
    if is_on(settings.lowpass):  # which changes the level that is taken out
        x = lose_treble(lowpass_key, x, spec, chance=settings.lowpass)
    if spec.normalise:
        x = normalise_level(x, spec)

    shift_key = next(keys)
    if is_on(settings.bin_shift):
        x = shift_frequency_maps(shift_key, x, spec, most=settings.bin_shift)
    x += is_mel * gains(
        next(keys), batch, spec.mels, level_db=settings.level_db, band_db=settings.band_gain_db
    )
    mix_key = next(keys)
    if is_on(settings.mix):
        x, labels = mix_scenes(mix_key, x, labels, spec, chance=settings.mix)
    if is_on(settings.reverb):
        x = reverberate(reverb_key, x, spec, backend, chance=settings.reverb)
    if is_on(settings.microphone):
        x = imperfect_microphones(microphone_key, x, spec, backend, size=settings.microphone)

    x = scaler(apply_floor(x, spec))
    frames = stripe_mask(
        next(keys), batch, x.shape[1], count=settings.time_masks, size=settings.time_mask
    )
    bins = stripe_mask(
        next(keys), batch, spec.mels, count=settings.bin_masks, size=settings.bin_mask
    )
    masked = (frames[:, :, None] | bins[:, None, :])[..., None] & spec.maps_of("mel", "map")
    return jnp.where(masked, 0, x).astype(backend.dtype), labels
