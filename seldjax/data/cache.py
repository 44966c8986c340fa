"""Features and resampled audio on disk, made once and shared between runs.

An entry is named by its settings and its audio's content, and appears whole or not at all. So
runs can fill one cache at once, and a file replaced under the same name gets a new entry.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from seldjax.datasets.dataset import Recording
from seldjax.features.extract import extract_blocks
from seldjax.features.spec import FeatureSpec
from seldjax.formats.audio import Channels, read_blocks
from seldjax.formats.audio_sources import file_of
from seldjax.formats.files import replacing
from seldjax.formats.identity import content_id, digest, id_of_part
from seldjax.ops.backend import Backend
from seldjax.threads import in_threads

VERSION = 2  # of what the entries hold
FULL_SCALE = 16384  # of int16 audio, which leaves room for peaks above 1


def write_entry(path: Path, blocks: Iterable[np.ndarray]) -> None:
    """Writes the blocks end to end, as raw values."""
    with replacing(path) as partial, partial.open("wb") as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block).data)


def read_entry(path: Path, like: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Reads those of the frames that exist, each like `like`. Nothing stays open or mapped."""
    values = np.fromfile(path, like.dtype, (stop - start) * like.size, offset=start * like.nbytes)
    return values[: len(values) - len(values) % like.size].reshape(-1, *like.shape)


@dataclasses.dataclass(frozen=True, eq=False)
class Cache:
    """Finds and fills the entries of one kind of features."""

    folder: Path
    spec: FeatureSpec
    backend: Backend
    channels: Channels = Channels()  # noqa: RUF009
    identity: str = "samples"  # what recordings are known by: a key of `identity.HASHES`
    _ids: dict[tuple[str, Path], str] = dataclasses.field(default_factory=dict)

    def ids(
        self, recordings: Sequence[Recording], kind: str | None = None
    ) -> list[tuple[str, ...]]:
        """Returns the content ids of each recording's files, by default of the cache's `kind`."""
        kind = kind or self.identity
        files = {file_of(source) for recording in recordings for source in recording.audio.values()}
        new = [(kind, file) for file in sorted(files) if (kind, file) not in self._ids]
        found = in_threads(lambda key: content_id(key[1], self.folder / "ids", key[0]), new)
        self._ids.update(zip(new, found, strict=True))
        return [
            tuple(id_of_part(self._ids[kind, file_of(s)], s) for s in recording.audio.values())
            for recording in recordings
        ]

    def paths(self, kind: str, recordings: Sequence[Recording]) -> list[Path]:
        """Returns where the "features" or the "audio" of each recording belong."""
        settings = self.spec if kind == "features" else self.spec.sample_rate
        folder = self.folder / kind / digest(VERSION, settings, self.channels)
        return [folder / digest(ids) for ids in self.ids(recordings)]

    def fill(
        self,
        kind: str,
        recordings: Sequence[Recording],
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """Makes the entries that are missing or cut short."""
        entries = zip(self.paths(kind, recordings), recordings, strict=True)
        missing = [entry for entry in entries if not self._is_whole(kind, *entry)]
        for done, _ in enumerate(in_threads(functools.partial(self._make, kind), missing), 1):
            if progress:
                progress(done, len(missing))

    def _is_whole(self, kind: str, path: Path, recording: Recording) -> bool:
        spec = self.spec
        size, samples = (
            (spec.silence().nbytes, spec.frame_samples) if kind == "features" else (2, 1)
        )
        frames = (recording.seconds * spec.sample_rate - 1) // samples
        return path.exists() and path.stat().st_size >= frames * size

    def _make(self, kind: str, entry: tuple[Path, Recording]) -> None:
        path, audio = entry[0], entry[1].audio
        if kind == "features":
            blocks = extract_blocks(audio, self.spec, self.backend, self.channels)
        else:
            samples = read_blocks(
                audio["mono"],
                sample_rate=self.spec.sample_rate,
                layout="mono",
                channel=self.channels.channel,
            )
            blocks = (
                (b * FULL_SCALE).round().clip(-32767, 32767).astype(np.int16) for b in samples
            )
        write_entry(path, blocks)
