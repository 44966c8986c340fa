"""Features of audio that is pushed in blocks of any size."""

from collections.abc import Iterator, Sequence

import numpy as np

from seldjax.errors import require
from seldjax.features.extract import Chunker, compiled
from seldjax.features.spec import FeatureSpec
from seldjax.formats.audio import Channels, Converter
from seldjax.formats.audio_sources import Samples, check_rate, checked_block
from seldjax.formats.inputs import check_inputs
from seldjax.ops.backend import Backend

_CHECKED_SECONDS = 10  # of the start, by which the channels are judged as a file's are


class LiveFeatures:
    """Gives the features of a file, `frames` at a time, as soon as their audio is there."""

    def __init__(
        self,
        spec: FeatureSpec,
        backend: Backend,
        channels: Channels,
        sample_rate: float,
        frames: int,
    ) -> None:
        require(
            not spec.added,
            "Registered and pretrained features need long stretches of audio, so this run cannot "
            "stream. Use predict on files.",
        )
        check_rate("The stream", sample_rate)
        self._spec, self._channels, self._rate = spec, channels, round(sample_rate)
        self._function = compiled(spec, backend, np.float16)
        self._chunkers = [Chunker(spec, frames) for _ in spec.layouts]
        self._converters: list[Converter] = []
        self._start: list[list[np.ndarray]] | None = []  # the blocks, until they are checked
        self._samples = 0
        self.delay = spec.fft_size / spec.sample_rate

    @property
    def seconds(self) -> float:
        """The length of all the audio so far."""
        return self._samples / self._rate

    def push(self, given: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Takes a block of each layout, or if it refuses them changes nothing."""
        spec, blocks = self._spec, [checked_block(Samples(b, self._rate)) for b in given]
        require(
            len(blocks) == len(spec.layouts) and len({len(block) for block in blocks}) == 1,
            "This run hears FOA and MIC, so give as many samples as mic=."
            if len(spec.layouts) > 1
            else "This run hears one recording. Leave mic out.",
        )
        if not len(blocks[0]):
            return iter(())
        converters = self._converters or [
            Converter(
                "The block",
                block.shape[1],
                self._rate,
                layout,
                self._channels,
                spec.array,
                spec.sample_rate,
            )
            for block, layout in zip(blocks, spec.layouts, strict=True)
        ]
        for block, converter in zip(blocks, converters, strict=True):
            require(
                block.shape[1] == converter.count,
                f"The block has shape {block.shape}, but this stream takes (samples, "
                f"{converter.count}), as its first block was.",
            )
        self._check_start(blocks)
        self._converters, self._samples = converters, self._samples + len(blocks[0])
        return self._features([convert(b) for convert, b in zip(converters, blocks, strict=True)])

    def close(self) -> Iterator[np.ndarray]:
        """Gives the rest, of which the last may have fewer frames."""
        return self._features([each.flush() for each in self._converters], last=True)

    def _check_start(self, blocks: list[np.ndarray]) -> None:
        if self._start is None:
            return
        self._start.append(blocks)
        if self._samples + len(blocks[0]) >= _CHECKED_SECONDS * self._rate:
            start, self._start = zip(*self._start, strict=True), None
            audio = (Samples(np.concatenate(each), self._rate) for each in start)
            sources = dict(zip(self._spec.layouts, audio, strict=True))
            check_inputs([sources], self._channels, self._spec.array)

    def _features(self, blocks: list[np.ndarray], *, last: bool = False) -> Iterator[np.ndarray]:
        each = [
            chunker.push(block) + (chunker.close() if last else [])
            for chunker, block in zip(self._chunkers, blocks, strict=True)
        ]
        for parts in zip(*each, strict=True):
            chunks, counts = zip(*parts, strict=True)
            audio = dict(zip(self._spec.layouts, chunks, strict=True))
            yield np.asarray(self._function(audio))[: counts[0]]
