"""Features of audio of any length, in chunks of one size so that nothing compiles twice."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

import chex
import jax
import jax.numpy as jnp
import numpy as np

from seldjax.features.added import added_frames
from seldjax.features.spatial import SPATIAL
from seldjax.features.spec import FeatureSpec
from seldjax.features.spectral import downmix, log_mel, stft, window_of
from seldjax.formats.audio import Channels, Layout, check_same_length, decode_blocks, downmixed
from seldjax.formats.audio_sources import Source
from seldjax.ops.backend import Backend

Audio = Mapping[str, Source]  # by layout


def compute(audio: Mapping[str, jax.Array], spec: FeatureSpec) -> jax.Array:
    """Maps each layout's padded (samples, channels) to our own (frames, stored bins, maps)."""
    chex.assert_rank(list(audio.values()), 2)
    parts = []
    for layout in spec.layouts:
        spectrum = stft(audio[layout].T, window_of(spec), spec.hop)
        parts.append(log_mel(downmix(spectrum) if layout == "mono" else spectrum, spec))
        parts += [of(spectrum, spec) for k, of in SPATIAL.items() if k in spec.kinds_of(layout)]
    parts = [jnp.pad(p, [(0, 0), (0, 0), (0, spec.stored_bins - p.shape[2])]) for p in parts]
    # Fused with the joining, the transposition would take a CPU several times as long.
    return jax.lax.optimization_barrier(jnp.concatenate(parts)).transpose(1, 2, 0)


@functools.cache
def _compiled(spec: FeatureSpec, backend: Backend, dtype: type) -> Callable:
    return backend.jit(lambda audio: compute(audio, spec).astype(dtype))


def _chunks(
    blocks: Iterable[np.ndarray], spec: FeatureSpec, frames: int
) -> Iterator[tuple[np.ndarray, int]]:
    """Overlapping, padded stretches for `frames` frames each, and how many of those are real."""
    margin, advance = spec.fft_size // 2, frames * spec.frame_samples
    size = advance - spec.hop + spec.fft_size
    held: list[np.ndarray] = []
    waiting, started = 0, False

    def join() -> np.ndarray:
        audio = held[0] if len(held) == 1 else np.concatenate(held)
        return audio if started else np.pad(audio, [(margin, 0), (0, 0)], spec.padding)

    for block in blocks:
        held.append(block)
        waiting += len(block)
        if waiting >= advance + spec.fft_size:
            audio, started = join(), True
            while waiting >= advance + spec.fft_size:
                yield audio[:size], frames
                audio, waiting = audio[advance:], waiting - advance
            held = [audio]
    left = -(-(waiting // spec.hop) // spec.average)
    if left:
        audio = np.pad(join(), [(0, margin), (0, 0)], spec.padding)
        for first in range(0, left, frames):
            chunk = audio[first * spec.frame_samples :][:size]
            if len(chunk) < size:
                chunk = np.pad(chunk, [(0, size - len(chunk)), (0, 0)])
            yield chunk, min(frames, left - first)


def extract_blocks(
    audio: Audio,
    spec: FeatureSpec,
    backend: Backend,
    channels: Channels = Channels(),  # noqa: B008
    *,
    dtype: type = np.float16,
) -> Iterator[np.ndarray]:
    """Gives a recording's (frames, stored bins, maps), a block at a time, before the 80 dB floor.

    The caller has checked the audio's channels, with those of the command's other recordings.
    """
    if len(spec.layouts) > 1:
        check_same_length(*audio.values())
    frames = max(1, round(backend.chunk_seconds * spec.sample_rate / spec.frame_samples))

    def decode(layout: Layout) -> Iterator[np.ndarray]:
        options = {"sample_rate": spec.sample_rate, "channels": channels, "array": spec.array}
        return decode_blocks(audio[layout], layout=layout, **options)  # type: ignore[arg-type]

    readers = [_chunks(decode(layout), spec, frames) for layout in spec.layouts]
    function = _compiled(spec, backend, dtype)
    first = spec.layouts[0]
    waveform = decode(first)
    added = added_frames(downmixed(waveform) if first == "mono" else waveform, spec)
    for parts in zip(*readers, strict=False):  # resampling can leave one a sample longer
        chunks, counts = zip(*parts, strict=True)
        block = np.asarray(function(dict(zip(spec.layouts, chunks, strict=True))))[: min(counts)]
        if spec.added:
            block = np.dstack([block, np.array([*itertools.islice(added, len(block))], dtype)])
        yield block
