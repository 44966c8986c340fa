"""One checked reader over audio files and arrays. `formats.audio` is the public face."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from seldjax import limits
from seldjax.errors import UserError

# libsndfile shortens a cut-off file in silence, and tells only its log.
_CHUNK_SIZE = re.compile(
    r"^ *(?:RIFF|RIFX|riff|Riff size|FORM) : (\d+) \(should be (\d+)\)", re.MULTILINE
)
_WHOLE_DATA = re.compile(r"^ *(?:data|SSND) : \d+$", re.MULTILINE)
# What programs that write to a pipe, and so cannot go back, give as the size.
_UNKNOWN_SIZES = (range(2**31 - 2**13, 2**31 + 2**8), range(2**32 - 2**8, 2**32))
_OTHER_CHUNK = re.compile(
    r"^(?:\*+ )?(?!RIFF|RIFX|riff|FORM|data|SSND)\S.{3} : (\d+)", re.MULTILINE
)
SAMPLE_BYTES = {"PCM_S8": 1, "PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4}
SAMPLE_BYTES |= {"FLOAT": 4, "DOUBLE": 8, "ULAW": 1, "ALAW": 1}
_HEADER_BYTES = 4096  # more than any header has besides its listed chunks
_UNKNOWN_FRAMES = 2**63 - 1
_MP3_LENGTH_TAG = re.compile(rb"\0{4}(?:Xing|Info)\0{3}")
_MP3_RUN_UP = 2**15  # samples; a frame borrows bits from those before it


class AudioInfo(NamedTuple):
    """Holds the size of some audio. `frames` counts the samples of one channel."""

    frames: int
    channels: int
    sample_rate: int

    @property
    def seconds(self) -> float:
        """Returns the length in seconds."""
        return self.frames / self.sample_rate


class Samples(NamedTuple):
    """Holds (samples,) or (samples, channels) audio. Integers span their type's range."""

    values: np.ndarray
    sample_rate: int


class Excerpt(NamedTuple):
    """Names a stretch of a file, from `start` to `stop` seconds."""

    path: Path
    start: float
    stop: float


Source = Path | Excerpt | Samples


def file_of(source: Path | Excerpt) -> Path:
    """Returns the path of a file, or of the file that an excerpt is cut from."""
    return source.path if isinstance(source, Excerpt) else source


def name_of(source: Source) -> str:
    """Returns what messages call the audio: its path, or "The audio array"."""
    return "The audio array" if isinstance(source, Samples) else str(file_of(source))


def check_rate(name: str, rate: float) -> None:
    """Refuses a sample rate outside the limits."""
    if not rate >= limits.MIN_SAMPLE_RATE:
        raise UserError(
            f"{name} has a sample rate of {rate} Hz, below the limit of {limits.MIN_SAMPLE_RATE:,}."
        )
    limits.check(rate, limits.MAX_SAMPLE_RATE, f"{name}: the sample rate")


@dataclasses.dataclass(frozen=True)
class Reader:
    """Reads any part of a file or an array. It refuses audio that is empty or past the limits."""

    name: str
    info: AudioInfo
    read_raw: Callable[[int, int], np.ndarray]
    declares_fuma: bool = False

    def __post_init__(self) -> None:
        frames, channels, rate = self.info
        if not frames or not channels:
            raise UserError(f"{self.name} is empty: it holds no samples. Replace or remove it.")
        check_rate(self.name, rate)
        limits.check(channels, limits.MAX_CHANNELS, f"{self.name}: the number of channels")
        limits.check(self.info.seconds, limits.MAX_SECONDS, f"{self.name}: the length in seconds")

    def read(self, start: int, count: int) -> np.ndarray:
        """Reads finite float32 (count, channels) from sample `start`, with full scale at 1."""
        raw = self.read_raw(start, count)
        with np.errstate(over="ignore"):
            block = raw.astype(np.float32)
        if raw.dtype.kind != "f":
            block *= 2.0 ** (1 - 8 * raw.itemsize)
            return block - 1 if raw.dtype.kind == "u" else block
        peak = np.maximum(block.max(initial=0), -block.min(initial=0))
        if not np.isfinite(peak):
            at = (start + np.isfinite(block).all(axis=1).argmin()) / self.info.sample_rate
            raise UserError(
                f"{self.name} holds NaN or infinite samples, at {at:.3f} s. "
                "Repair the audio or leave it out."
            )
        if peak > limits.MAX_PEAK:
            raise UserError(
                f"{self.name} holds floats as large as {peak:,.0f}, but full scale is 1. If they "
                "were 16-bit integers, divide them by 32,768."
            )
        return block


class _Stream(soundfile.SoundFile):
    """A file that seeks only when told. soundfile's own seek after each read corrupts MP3."""

    def seekable(self) -> bool:
        return False


@contextlib.contextmanager
def open_audio(source: Source) -> Iterator[Reader]:
    """Opens a file, an excerpt or an array as a `Reader`. A damaged file raises `UserError`."""
    if isinstance(source, Samples):
        yield _array_reader(source)
        return
    path = Path(file_of(source))
    try:
        with _open(path) as file:
            reader = _file_reader(path, file)
            yield _excerpt_reader(reader, source) if isinstance(source, Excerpt) else reader
    except soundfile.LibsndfileError as error:
        raise _unreadable(path, error) from None


def _open(path: Path) -> _Stream:
    # A POSIX name is bytes, which soundfile cannot encode again unless they are UTF-8.
    return _Stream(os.fsencode(path) if os.name == "posix" else path)


def _excerpt_reader(whole: Reader, excerpt: Excerpt) -> Reader:
    frames, _, rate = whole.info
    first, end = (min(round(time * rate), frames) for time in (excerpt.start, excerpt.stop))
    return dataclasses.replace(
        whole,
        info=whole.info._replace(frames=end - first),
        read_raw=lambda start, count: whole.read_raw(first + start, count),
    )


def checked_block(samples: Samples) -> np.ndarray:
    """Returns a copy of a stream's block as `Reader.read` would. It may have any length."""
    if not np.size(samples.values):
        return np.zeros((0, 1), np.float32)
    reader = _array_reader(samples, may_be_short=True)
    return reader.read(0, reader.info.frames)


def _array_reader(samples: Samples, *, may_be_short: bool = False) -> Reader:
    name, values = name_of(samples), np.asarray(samples.values)
    if values.ndim not in (1, 2) or values.dtype.kind not in "fiu":
        raise UserError(
            f"{name} is {values.dtype} of shape {values.shape}. "
            "Give real numbers, as (samples,) or (samples, channels)."
        )
    if values.dtype.kind != "f" and values.itemsize == 8:
        raise UserError(
            f"{name} is {values.dtype}, whose full scale is unclear. "
            "Give floats, or the type that was recorded, such as int16."
        )
    table = values[:, None] if values.ndim == 1 else values
    frames, channels = table.shape
    if 0 < frames < channels and (channels > limits.MAX_CHANNELS or not may_be_short):
        raise UserError(
            f"{name} has shape {values.shape}, which looks like (channels, samples). "
            "Transpose it to (samples, channels)."
        )
    info = AudioInfo(frames, channels, round(samples.sample_rate))
    return Reader(name, info, lambda start, count: table[start : start + count])


def _file_reader(path: Path, file: _Stream) -> Reader:
    log, container = file.extra_info, file.format
    besides_samples = _bytes_besides_samples(path, file)
    if _is_cut_off(log, container, besides_samples):
        raise _truncated(path)
    _refuse_unlisted_samples(path, file, besides_samples)
    if file.frames == _UNKNOWN_FRAMES:
        raise _unknown_length(path)
    # 16-bit samples come straight from the disk, and NumPy converts them faster than libsndfile.
    dtype = "int16" if file.subtype == "PCM_16" else "float32"

    def read_raw(start: int, count: int) -> np.ndarray:
        run_up = 0
        if start != file.tell():
            run_up = min(start, _MP3_RUN_UP) if container == "MP3" else 0
            file.seek(start - run_up)
        if len(block := file.read(run_up + count, dtype, always_2d=True)[run_up:]) < count:
            raise _truncated(path)
        return block

    frames = _mp3_frames(path) if container == "MP3" else file.frames
    declares_fuma = "Ambisonic B" in log or path.suffix.lower() == ".amb"
    info = AudioInfo(frames, file.channels, file.samplerate)
    reader = Reader(str(path), info, read_raw, declares_fuma)
    if container == "FLAC":  # its header gives no size in bytes to compare
        try:
            read_raw(frames - 1, 1)
        except soundfile.LibsndfileError:
            raise _truncated(path) from None
    return reader


def _mp3_frames(path: Path) -> int:
    """The true length. With no tag to give it, libsndfile guesses, and reads no further."""
    with path.open("rb") as raw:
        is_tagged = _MP3_LENGTH_TAG.search(raw.read(2**20))
        raw.seek(0)
        with _Stream(raw) as file:
            file.seek(file.frames - 1)
            if len(file.read(1)):
                if path.stat().st_size > 1.01 * raw.tell() + 2**13:
                    raise _unknown_length(path)
                return file.frames
    if is_tagged:
        raise _truncated(path)
    with _open(path) as file:
        return sum(iter(lambda: len(file.read(2**18, "float32")), 0))


def _frame_bytes(file: _Stream) -> int:
    """The size of one frame on the disk, or 0 if the samples are compressed."""
    is_plain = file.format in ("WAV", "WAVEX", "RF64", "W64", "AIFF")
    return is_plain * SAMPLE_BYTES.get(file.subtype, 0) * file.channels


def _bytes_besides_samples(path: Path, file: _Stream) -> int:
    size = _frame_bytes(file)
    return path.stat().st_size - file.frames * size if size else 0


def _refuse_unlisted_samples(path: Path, file: _Stream, spare: int) -> None:
    """A recorder that loses power leaves a header that covers only the start of its samples."""
    if spare <= _HEADER_BYTES:
        return
    tags = sum(size for size in map(int, _OTHER_CHUNK.findall(file.extra_info)) if size <= spare)
    if (unlisted := (spare - tags - _HEADER_BYTES) // _frame_bytes(file)) > file.frames // 100:
        room = file.frames + unlisted + _HEADER_BYTES // _frame_bytes(file)
        raise UserError(
            f"{path}: its header covers {file.frames / file.samplerate:.1f} s of a file that has "
            f"room for {room / file.samplerate:.1f} s, as when a recorder loses power. Repair it, "
            "for example with: sox --ignore-length IN.wav OUT.wav"
        )


def _is_cut_off(log: str, container: str, header_bytes: int) -> bool:
    if container == "OGG":
        return "lacks an end-of-stream bit" in log and "Junk after the last page" in log
    if not (sizes := _CHUNK_SIZE.search(log)):
        return False
    if container != "W64" and _WHOLE_DATA.search(log):  # a wrong total, but every sample is there
        return False
    stated, present = map(int, sizes.groups())
    is_unknown = any(stated in unknown for unknown in _UNKNOWN_SIZES)
    # Some recorders count the header in the sizes of every file.
    return stated > present + 8 + header_bytes and not is_unknown


def _truncated(path: Path) -> UserError:
    return UserError(f"{path} is truncated: it ends before its header says. Copy or save it again.")


def _unknown_length(path: Path) -> UserError:
    return UserError(f"{path} does not give its true length in its header. Save it again as WAV.")


def _unreadable(path: Path, error: soundfile.LibsndfileError) -> UserError:
    try:
        with path.open("rb") as file:
            cause = error.error_string.rstrip(".") if file.read(1) else "the file is empty"
    except OSError as system_error:
        return UserError(f"{path} cannot be opened: {system_error.strerror}.")
    return UserError(f"{path} cannot be read as audio ({cause}). Save it again as WAV or FLAC.")
