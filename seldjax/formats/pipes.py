"""Audio from a pipe, as `arecord`, `sox` and `ffmpeg` write it: a header, then samples."""

import contextlib
import os
from collections.abc import Iterator

import numpy as np
import soundfile

from seldjax.errors import UserError, require
from seldjax.formats.audio_sources import SAMPLE_BYTES

_BLOCK_SECONDS = 0.05
_STAND_IN_BYTES = 2**31 - 2**13  # a header that states as many does not know its length


@contextlib.contextmanager
def open_pipe(descriptor: int) -> Iterator[tuple[int, Iterator[np.ndarray]]]:
    """Gives the sample rate, and float32 (samples, channels) blocks until the pipe ends."""
    require(not os.isatty(descriptor), "--input - reads audio from a pipe, but none is connected.")
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(soundfile.SoundFile(descriptor, closefd=False))
        except soundfile.LibsndfileError as error:
            raise UserError(
                f"The pipe does not start with a WAV header ({error.error_string}). Give its "
                "writer -t wav."
            ) from None
        size = file.frames * file.channels * SAMPLE_BYTES.get(file.subtype, 0)
        is_wav = file.format in ("WAV", "WAVEX") and file.subtype in SAMPLE_BYTES
        if is_wav and not file.seekable() and not 0 < size < _STAND_IN_BYTES:
            form = file.samplerate, file.channels, file.subtype, "LITTLE", "RAW"
            file = stack.enter_context(soundfile.SoundFile(descriptor, "r", *form, closefd=False))

        def blocks() -> Iterator[np.ndarray]:
            count = round(_BLOCK_SECONDS * file.samplerate)
            while len(block := file.read(count, "float32", always_2d=True)):
                yield block

        yield file.samplerate, blocks()
