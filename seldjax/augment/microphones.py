"""What real microphones and rooms do to sound, done to features: (batch, frames, mels, maps).

Each row has a microphone or a room of its own. Labels do not change.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from seldjax.augment.mixing import add_sound
from seldjax.features.spec import SILENCE_DB, FeatureSpec
from seldjax.features.spectral import band_hertz, exact_matmul, from_decibels, mel_bank, to_decibels
from seldjax.geometry import SPEED_OF_SOUND
from seldjax.ops.backend import Backend

_KNOTS = 8  # at which an error is drawn, evenly over the mel bands
_ALIASED_HZ = 8000  # twice the frequency at which a capsule's radius of 14 mm is a radian

# Each error's standard deviation at 0 Hz, and from `_ALIASED_HZ`. Below aliasing, capsules that
# match within 1 dB and a few degrees leak a twentieth of each channel into the others.
_GAIN_DB, _PHASE, _LEAKAGE = (1, 2), (0.08, 0.38), (0.06, 0.26)
_DIPOLE_GAIN_DB, _DIPOLE_PHASE = (2, 4.5), (0.15, 0.65)  # of all three, against W
_CAPSULE_PHASE = 0.03  # radians, of an array's microphones


def _curves(key: jax.Array, count: int, batch: int, spec: FeatureSpec) -> jax.Array:
    """Smooth random (count, batch, 1, mels). Each row has its own spread, of at most 1."""
    weights = np.maximum(1 - abs(np.linspace(0, _KNOTS - 1, spec.mels) - np.c_[:_KNOTS]), 0)
    weights = (weights / np.linalg.norm(weights, axis=0)).astype(np.float32)
    size_key, knot_key = jax.random.split(key)
    spread = jnp.sqrt(jax.random.uniform(size_key, (batch, 1, 1)))
    return exact_matmul(jax.random.normal(knot_key, (count, batch, 1, _KNOTS)), weights) * spread


def _by_band(deviations: tuple[float, float], spec: FeatureSpec) -> np.ndarray:
    return np.interp(band_hertz(spec), [0, _ALIASED_HZ], deviations).astype(np.float32)


def _ambisonic_response(draws: jax.Array, spec: FeatureSpec) -> jax.Array:
    """A complex (4, 4, batch, 1, mels) matrix near the identity, from 42 curves."""
    leak, gains, phases, dipoles = jnp.split(draws, [32, 36, 40])
    is_dipole = np.reshape([0, 1, 1, 1], (4, 1, 1, 1))

    def of_channels(each: jax.Array, own: tuple, common: jax.Array, shared: tuple) -> jax.Array:
        return each * _by_band(own, spec) + is_dipole * common * _by_band(shared, spec)

    decibels = of_channels(gains, _GAIN_DB, dipoles[0], _DIPOLE_GAIN_DB)
    radians = of_channels(phases, _PHASE, dipoles[1], _DIPOLE_PHASE)
    leak = (leak[:16] + 1j * leak[16:]).reshape(4, *decibels.shape) * _by_band(_LEAKAGE, spec)
    mixing = np.eye(4, dtype=np.float32)[..., None, None, None] + leak
    return jnp.exp(decibels * (np.log(10) / 20) + 1j * radians)[:, None] * mixing


def through_matrix(
    features: jax.Array, matrix: jax.Array, spec: FeatureSpec, backend: Backend, hiss: ArrayLike = 0
) -> jax.Array:
    """Returns FOA's 7 maps as if the channels had passed a complex (4, 4, batch, 1, mels) matrix.

    A band is taken for one plane wave, which its intensity gives, and unrelated sound in each
    dipole, which makes up the level. Of a lone plane wave the result is exact. Up to `hiss` times
    each channel's least power is the recorder's own noise, which the matrix does not reach.
    """
    real, imaginary = backend.barrier((matrix.real, matrix.imag))
    maps, area = backend.barrier(jnp.moveaxis(features, -1, 0)), mel_bank(spec).sum(axis=0) + 1e-20
    power = from_decibels(maps[:4], spec) ** (2 / spec.power)
    energy = sum(power) / 2
    noise = backend.barrier(jnp.minimum(hiss * power.min(axis=2, keepdims=True), power) / energy)
    shares = jnp.maximum(power / energy - noise, 0)
    flow = maps[np.array([5, 6, 4])] / area  # the intensity, in the channels' order Y, Z, X
    omni, most = jnp.sqrt(shares[:1]), jnp.sqrt(shares[1:])
    wave = jnp.concatenate([omni, jnp.clip(flow / (omni + 1e-12), -most, most)])
    wave, rest = backend.barrier((wave, jnp.maximum(shares - wave**2, 0)))

    def times(weights: jax.Array, channels: jax.Array) -> jax.Array:
        """Written out, as a CPU is slow at so small a product."""
        return jnp.asarray(sum(weights[:, i] * channels[i] for i in range(4)))

    x, y = backend.barrier((times(real, wave), times(imaginary, wave)))
    shares = backend.barrier(x**2 + y**2 + times(real**2 + imaginary**2, rest) + noise)
    cross = x[0] * x + y[0] * y + times(real[0] * real + imaginary[0] * imaginary, rest)
    flow += cross[1:] / (sum(shares) / 2) - wave[0] * wave[1:]
    levels = to_decibels((shares * energy) ** (spec.power / 2), spec)
    maps = jnp.concatenate([levels, flow[np.array([2, 0, 1])] * area])
    return jnp.moveaxis(backend.barrier(maps), 0, -1)


def _mismatched(draws: jax.Array, features: jax.Array, spec: FeatureSpec) -> jax.Array:
    """An array's maps, from 2 x channels curves. GCC-PHAT hardly feels such errors."""
    kinds, channels = np.array(spec.kinds_of("mic")), len(spec.array)
    gain, phase = jnp.split(jnp.moveaxis(draws, 0, -1), 2, axis=-1)
    levels, others = features[..., :channels], features[..., channels:]
    parts = [levels + gain * _by_band(_GAIN_DB, spec)[:, None], others]
    if "phase" in kinds:
        hertz = np.maximum(band_hertz(spec), 50)[:, None]
        metres = phase * np.float32(_CAPSULE_PHASE * SPEED_OF_SOUND / (2 * np.pi * hertz))
        metres -= metres.mean(axis=-1, keepdims=True)
        parts[1:] = [others[..., :-channels], others[..., -channels:] + metres]
    return jnp.concatenate(parts, axis=-1)


def imperfect_microphones(
    key: jax.Array, features: jax.Array, spec: FeatureSpec, backend: Backend, *, size: ArrayLike
) -> jax.Array:
    """Gives each channel errors of gain and phase by band, and in FOA leaks it into the others.

    At a `size` of 1, the worst rows are those of a tetrahedral microphone that nobody calibrated.
    """
    *parts, added = spec.by_layout(features)
    for i, (layout, own_key) in enumerate(zip(spec.layouts, jax.random.split(key), strict=False)):
        if layout == "foa":
            matrix = _ambisonic_response(_curves(own_key, 42, len(features), spec) * size, spec)
            hiss = 1.5 * (jnp.arange(len(features)) % 2)[:, None, None]  # in every other row
            parts[i] = through_matrix(parts[i], matrix, spec, backend, hiss)
        else:
            draws = _curves(own_key, 2 * len(spec.array), len(features), spec) * size
            parts[i] = _mismatched(draws, parts[i], spec)
    return jnp.concatenate([*parts, added], axis=-1)


def lose_treble(
    key: jax.Array, features: jax.Array, spec: FeatureSpec, *, chance: ArrayLike
) -> jax.Array:
    """Silences up to the top octave of some rows, as a lower sample rate or a codec does."""
    chosen, octaves = jax.random.uniform(key, (2, len(features), 1, 1, 1))
    is_lost = (chosen < chance) & (band_hertz(spec)[:, None] > spec.top_hz * 2**-octaves)
    silence = np.where(spec.maps_of("mel"), SILENCE_DB, 0)
    return jnp.where(is_lost & spec.maps_of("mel", "intensity", "phase"), silence, features)


def reverberate(
    key: jax.Array, features: jax.Array, spec: FeatureSpec, backend: Backend, *, chance: ArrayLike
) -> jax.Array:
    """Adds a diffuse tail to what stands above the steady noise of some rows.

    Its RT60 is 0.4 to 4 s. At 1 kHz it has -12 to 3 dB of the sound's energy, and it falls by up to
    4 dB an octave, as air and walls take more of the treble.
    """
    chosen, length, level, tilt = jax.random.uniform(key, (4, len(features), 1, 1))
    kept = 10 ** (-6 * spec.frame_samples / spec.sample_rate / (0.4 * 10**length))  # by a frame
    lag = np.subtract.outer(*[np.arange(features.shape[1])] * 2)
    # Sound leaves its source in the middle of a frame.
    decay = jnp.where(lag > 0, (1 - kept) * kept ** (abs(lag) - 0.5), (lag == 0) * (1 - kept**0.5))
    octaves = np.log2(np.maximum(band_hertz(spec), 20) / 1000).astype(np.float32)
    gain = (chosen < chance) * from_decibels(15 * level - 12 - 4 * tilt * octaves, spec)
    *parts, added = spec.by_layout(features)
    for i, (layout, microphone) in enumerate(spec.microphones.items()):
        first = backend.barrier(from_decibels(parts[i][..., 0], spec))
        sound = jnp.maximum(first - 3 * first.min(axis=1, keepdims=True), 0)
        diffuse = microphone.diffuse_covariance.diagonal()
        omni = backend.barrier(jnp.matmul(decay, sound, precision="highest") * gain)
        tail = omni[..., None] * np.float32(diffuse / diffuse[0])
        parts[i] = add_sound(parts[i], tail, 0, spec.kinds_of(layout), spec)
    return jnp.concatenate([*parts, added], axis=-1)
