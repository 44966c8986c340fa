"""Features of plain arrays of audio, which work under `jit`, `vmap` and `grad`."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from seldjax.errors import require
from seldjax.features import spatial, spectral
from seldjax.features.spec import FeatureSpec

DEFAULT = FeatureSpec()


def _spectrum(audio: ArrayLike, spec: FeatureSpec, channels: int | None = None) -> jax.Array:
    """The STFT as (channels, frames, FFT bins), padded as the stored features are."""
    audio = jnp.asarray(audio)
    shape, audio = audio.shape, audio[:, None] if audio.ndim == 1 else audio
    require(
        audio.ndim == 2 and len(audio) > audio.shape[1] and channels in (None, audio.shape[1]),
        f"The audio has shape {shape}, but must have shape (samples, {channels or 'channels'}). "
        "For a batch, use jax.vmap.",
    )
    require(jnp.issubdtype(audio.dtype, jnp.floating), "Give audio as floats, scaled to 1.")
    margin, frames = spec.fft_size // 2, -(-(len(audio) // spec.hop) // spec.average)
    padded = jnp.pad(audio.T.astype(jnp.float32), [(0, 0), (margin, margin)], spec.padding)
    padded = jnp.pad(padded, [(0, 0), (0, spec.frame_samples)])
    return spectral.stft(padded, spectral.window_of(spec), spec.hop)[:, : frames * spec.average]


def log_mel(audio: ArrayLike, spec: FeatureSpec = DEFAULT) -> jax.Array:
    """Returns each channel's log-mel spectrogram, 10 log10(M |STFT|^2), with librosa's mel bank M.

    It maps (samples,) or (samples, channels) at `spec.sample_rate` to (frames, mels, channels), in
    decibels. Frames are `spec.frame_samples` apart, which by default is 20 ms at 24 kHz.
    """
    return spectral.log_mel(_spectrum(audio, spec), spec).transpose(1, 2, 0)


def intensity_vectors(audio: ArrayLike, spec: FeatureSpec = DEFAULT) -> jax.Array:
    """Returns the direction that sound comes from in each band: Re(conj(W) [X, Y, Z]) / energy.

    It maps AmbiX audio (samples, 4) to (frames, mels, 3), as the DCASE 2021 baseline does.
    """
    return spatial.intensity_vectors(_spectrum(audio, spec, 4), spec).transpose(1, 2, 0)


def gcc_phat(audio: ArrayLike, spec: FeatureSpec = DEFAULT) -> jax.Array:
    """Returns the generalised cross-correlation with phase transform of each pair of channels.

    It maps (samples, channels) of `spec.array` to (frames, mels + 1, pairs). The bins are lags from
    -mels/2 to mels/2, in steps of `spec.lag_step` samples. A network sees all but the last, which
    `augment.swap_channels` needs.
    """
    return spatial.gcc_phat(_spectrum(audio, spec, len(spec.array)), spec).transpose(1, 2, 0)


def salsa_lite(audio: ArrayLike, spec: FeatureSpec = DEFAULT) -> jax.Array:
    """Returns SALSA-Lite's phases in mel bands: how much sooner each channel hears the sound.

    It maps (samples, channels) of `spec.array` to (frames, mels, channels), in metres. A plane wave
    from the unit direction u gives r . u at the microphone r from the array's centre. Above
    343 / (2 x the widest spacing) hertz a phase can wrap, so there the sound must be broadband.
    """
    require(spec.array.aperture > 0, "SALSA-Lite needs an array of spaced microphones.")
    return spatial.salsa_lite(_spectrum(audio, spec, len(spec.array)), spec).transpose(1, 2, 0)
