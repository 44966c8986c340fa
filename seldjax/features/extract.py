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
def compiled(spec: FeatureSpec, backend: Backend, dtype: type) -> Callable:
    """Returns `compute` for one spec, jitted, with its result as `dtype`."""
    return backend.jit(lambda audio: compute(audio, spec).astype(dtype))


class Chunker:
    """Cuts audio into overlapping, padded stretches for `frames` frames each.

    With each stretch comes the number of its frames that are real.
    """

    def __init__(self, spec: FeatureSpec, frames: int) -> None:
        self._spec, self._frames, self._advance = spec, frames, frames * spec.frame_samples
        self._size = self._advance - spec.hop + spec.fft_size
        self._held: list[np.ndarray] = []
        self._waiting, self._started = 0, False

    def _joined(self) -> np.ndarray:
        spec, held = self._spec, self._held
        audio = held[0] if len(held) == 1 else np.concatenate(held)
        margins = [(spec.fft_size // 2, 0), (0, 0)]
        return audio if self._started else np.pad(audio, margins, spec.padding)

    def push(self, block: np.ndarray) -> list[tuple[np.ndarray, int]]:
        """Takes (samples, channels), and returns the stretches that are then whole."""
        self._held.append(block)
        self._waiting += len(block)
        if (count := (self._waiting - self._spec.fft_size) // self._advance) < 1:
            return []
        audio, self._started = self._joined(), True
        self._held = [audio[count * self._advance :]]
        self._waiting -= count * self._advance
        return [(audio[i * self._advance :][: self._size], self._frames) for i in range(count)]

    def close(self) -> list[tuple[np.ndarray, int]]:
        """Returns the stretches that the end of the audio leaves."""
        spec, chunks = self._spec, []
        if left := -(-(self._waiting // spec.hop) // spec.average):
            audio = np.pad(self._joined(), [(0, spec.fft_size // 2), (0, 0)], spec.padding)
            for first in range(0, left, self._frames):
                chunk = audio[first * spec.frame_samples :][: self._size]
                if len(chunk) < self._size:
                    chunk = np.pad(chunk, [(0, self._size - len(chunk)), (0, 0)])
                chunks.append((chunk, min(self._frames, left - first)))
        return chunks

    def of(self, blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, int]]:
        """Gives the stretches of a whole recording."""
        for block in blocks:
            yield from self.push(block)
        yield from self.close()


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

    readers = [Chunker(spec, frames).of(decode(layout)) for layout in spec.layouts]
    function = compiled(spec, backend, dtype)
    first = spec.layouts[0]
    waveform = decode(first)
    added = added_frames(downmixed(waveform) if first == "mono" else waveform, spec)
    for parts in zip(*readers, strict=False):  # resampling can leave one a sample longer
        chunks, counts = zip(*parts, strict=True)
        block = np.asarray(function(dict(zip(spec.layouts, chunks, strict=True))))[: min(counts)]
        if spec.added:
            block = np.dstack([block, np.array([*itertools.islice(added, len(block))], dtype)])
        yield block
