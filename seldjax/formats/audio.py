"""Audio from files or arrays, as float32 blocks at one rate and in one channel layout."""

import math
import wave
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import soxr

from seldjax.display.phrases import counted
from seldjax.errors import UserError, require
from seldjax.formats import ambisonics as ambi
from seldjax.formats import files
from seldjax.formats.audio_sources import AudioInfo as AudioInfo
from seldjax.formats.audio_sources import Samples as Samples
from seldjax.formats.audio_sources import Source, name_of, open_audio
from seldjax.formats.channels import check_channels
from seldjax.microphones import TETRAHEDRON, MicArray

Layout = Literal["mono", "foa", "mic"]

FORMATS: dict[str, tuple[Layout, ...]] = {"foa": ("foa",), "mic": ("mic",), "both": ("foa", "mic")}
AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".amb", ".aif", ".aiff", ".caf"}
    | {".flac", ".ogg", ".oga", ".opus", ".mp3"}
)
_BLOCK_VALUES = 2**19  # 2 MB of float32, which stays in the processor's cache


class Channels(NamedTuple):
    """Holds what the user has said about the channels of their audio."""

    ambisonics: ambi.Convention | None = None
    channel: int | None = None  # SED: the only one to hear, counted from 1
    chosen: tuple[int, ...] | None = None  # those of an array's microphones, counted from 1

    def checked_for(self, layouts: Sequence[str]) -> "Channels":
        """Returns itself, unless it chooses channels in a way that these layouts do not."""
        require(
            self.channel is None or "mono" in layouts,
            "--channel is for SED runs. SELD needs all the channels, or an array's --channels.",
        )
        require(
            self.chosen is None or "mic" in layouts,
            "--channels (data.channels) chooses the microphones of an array. Set data.array, or "
            "for one channel in SED use --channel.",
        )
        return self


def format_of(layouts: Sequence[str]) -> str:
    """Returns the value of `data.format` for these layouts, such as "both" for FOA and MIC."""
    return "both" if len(layouts) > 1 else layouts[0]


def find_audio(path: Path) -> list[Path]:
    """Lists the audio files at any depth of a folder, sorted, or `path` alone if it is a file."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(f"{path} does not exist. Give an audio file or a folder of them.")
    if found := files.find_files(path, AUDIO_SUFFIXES):
        return found
    raise UserError(f"{path} holds no audio files. Use WAV, FLAC, Ogg, AIFF, CAF or MP3.")


def info(source: Source) -> AudioInfo:
    """Reads the audio's size from its header. Refuses an empty, cut-off or oversized file."""
    with open_audio(source) as reader:
        return reader.info


def channel_mixer(
    name: object, count: int, layout: str, channels: Channels, array: MicArray
) -> Callable[[np.ndarray], np.ndarray]:
    """Returns what turns (samples, `count`) of the audio `name` into the channels of `layout`.

    It refuses a `count` that they cannot come from. Mono comes from any, and is not yet mixed down.
    """
    found = f"{name} has {counted(count, 'channel')}"
    if layout == "foa":
        require(
            count >= 4 and math.isqrt(count) ** 2 == count,
            f"{found}, but FOA needs 4 (or 9, 16, ... for higher-order ambisonics). For the "
            "microphones of an array or a stereo pair, set data.array.",
        )
        return lambda block: ambi.to_ambix(block, channels.ambisonics)
    if layout == "mic":
        chosen = _microphones_among(count, channels.chosen, array, found)
    else:
        chosen = (channels.channel,) if channels.channel is not None else ()
        require(
            all(1 <= channel <= count for channel in chosen),
            f"--channel (data.channel) is {channels.channel}, but {found}. They count from 1.",
        )
    return lambda block: block[:, np.subtract(chosen, 1)] if chosen else block


def _microphones_among(
    count: int, chosen: Sequence[int] | None, array: MicArray, found: str
) -> Sequence[int]:
    """The channels to take, counted from 1. With none, a file holds just the microphones."""
    if chosen:
        require(
            len(set(chosen)) == len(chosen) == len(array) and min(chosen) >= 1,
            f"--channels (data.channels) is {','.join(map(str, chosen))}, but must name one "
            f"channel for each of the array's {len(array)} microphones. They count from 1.",
        )
        if max(chosen) <= count:
            return chosen
    elif count == array.file_channels:
        return array.wiring
    require(
        count == len(array),
        f"{found}, but the array ({array.name or 'data.array'}) has {len(array)} microphones. Give "
        "data.array a position for each channel, or choose among them with --channels.",
    )
    return ()


def check_same_length(foa: Source, mic: Source) -> None:
    """Refuses a pair whose lengths differ by more than resampling explains."""
    a, b = info(foa), info(mic)
    if abs(a.seconds - b.seconds) > 1e-3:
        raise UserError(
            f"{name_of(foa)} (FOA) lasts {a.seconds:.3f} s but {name_of(mic)} (MIC) lasts "
            f"{b.seconds:.3f} s. Give two recordings of the same scene, cut alike."
        )


class Converter:
    """Turns one recording's blocks, in order, into a layout's channels at another rate."""

    def __init__(
        self,
        name: str,
        count: int,
        rate: int,
        layout: str,
        channels: Channels,
        array: MicArray,
        new_rate: int,
    ) -> None:
        self.count, self._mix = count, channel_mixer(name, count, layout, channels, array)
        self._empty = self._mix(np.zeros((0, count), np.float32))
        width = self._empty.shape[1]
        self._resampler = None if rate == new_rate else soxr.ResampleStream(rate, new_rate, width)

    def __call__(self, block: np.ndarray) -> np.ndarray:
        block = np.ascontiguousarray(self._mix(block))
        return self._resampler.resample_chunk(block) if self._resampler else block

    def flush(self) -> np.ndarray:
        """Returns what the resampler still holds at the end."""
        resampler, empty = self._resampler, np.ascontiguousarray(self._empty)
        return resampler.resample_chunk(empty, last=True) if resampler else empty


def decode_blocks(
    source: Source,
    *,
    sample_rate: int,
    layout: Layout,
    channels: Channels,
    array: MicArray = TETRAHEDRON,
) -> Iterator[np.ndarray]:
    """Yields float32 (samples, channels) blocks at `sample_rate`, without `check_channels`.

    FOA comes out as first-order AmbiX, and "mic" as the microphones of `array`. "mono" keeps all
    the channels, or the chosen one.
    """
    with open_audio(source) as reader:
        frames, count, rate = reader.info
        convert = Converter(name_of(source), count, rate, layout, channels, array, sample_rate)
        step = max(1, _BLOCK_VALUES // count // math.ceil(sample_rate / rate))
        blocks = (convert(reader.read(at, min(step, frames - at))) for at in range(0, frames, step))
        yield from filter(len, blocks)
        yield from filter(len, [convert.flush()])


def read_blocks(
    source: Source,
    *,
    sample_rate: int,
    layout: Layout,
    ambisonics: ambi.Convention | None = None,
    channel: int | None = None,
) -> Iterator[np.ndarray]:
    """Reads audio as float32 (samples, channels) blocks of about 2 MB, at `sample_rate`.

    FOA comes out as first-order AmbiX. With no `ambisonics` it is taken as AmbiX, and refused if it
    is clearly something else. Mono is `channel`, counted from 1, or else a downmix that cancels no
    channel against another.
    """
    check_channels([source], layout, ambisonics)
    blocks = decode_blocks(
        source, sample_rate=sample_rate, layout=layout, channels=Channels(ambisonics, channel)
    )
    return downmixed(blocks) if layout == "mono" else blocks


def downmixed(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Ambisonics gives W. Other channels are averaged, each with the polarity of the first."""
    agreement: np.ndarray | float = 0.0
    for block in blocks:
        count = block.shape[1]
        if math.isqrt(count) ** 2 == count:
            yield block[:, :1]
        else:
            agreement = agreement + block[:, 0] @ block
            yield block @ np.float32(np.where(agreement < 0, -1, 1)[:, None] / count)


def read(
    source: Source,
    *,
    sample_rate: int,
    layout: Layout,
    ambisonics: ambi.Convention | None = None,
    channel: int | None = None,
) -> np.ndarray:
    """Reads all of the audio as one float32 (samples, channels) array. See `read_blocks`."""
    blocks = read_blocks(
        source, sample_rate=sample_rate, layout=layout, ambisonics=ambisonics, channel=channel
    )
    frames, _, rate = info(source)
    audio = np.empty((frames * sample_rate // rate + 1, 1 if layout == "mono" else 4), np.float32)
    end = 0
    for block in blocks:
        audio[end : end + len(block)] = block
        end += len(block)
    return audio[:end]


def write_wav(path: Path, audio: np.ndarray, sample_rate: int) -> None:
    """Writes float (samples,) or (samples, channels) audio as 16-bit WAV, clipped to [-1, 1)."""
    columns = audio.reshape(len(audio), -1).T
    pcm = np.empty(columns.shape[::-1], np.int16)
    for channel, column in enumerate(columns):
        scaled = np.multiply(column, 2**15, dtype=np.float32)
        pcm[:, channel] = np.rint(scaled.clip(-(2**15), 2**15 - 1, out=scaled), out=scaled)
    # Not soundfile, which waits for the disk as it closes each file.
    with files.replacing(path) as partial, partial.open("wb") as file, wave.open(file, "wb") as wav:
        wav.setparams((pcm.shape[1], 2, sample_rate, len(pcm), "NONE", ""))
        wav.writeframes(pcm.data)
