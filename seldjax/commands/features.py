"""`features`: the input maps of audio files, as NumPy arrays."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from seldjax.display.progress import progress, warn
from seldjax.errors import UserError
from seldjax.features.extract import Audio, extract_blocks
from seldjax.features.spec import FeatureSpec
from seldjax.features.spectral import apply_floor
from seldjax.formats.ambisonics import Convention
from seldjax.formats.audio import Channels
from seldjax.formats.inputs import Input, check_inputs, find_inputs, notes_on_folder, raise_failures
from seldjax.formats.outputs import OutputFolder
from seldjax.microphones import TETRAHEDRON
from seldjax.ops.backend import default_backend
from seldjax.tasks import TASKS
from seldjax.tasks.base import array_of, channels_of
from seldjax.threads import in_threads

Place = str | os.PathLike


def compute_features(
    audio: Audio, spec: FeatureSpec, ambisonics: Convention | None = None
) -> np.ndarray:
    """Returns unscaled float32 (frames, mels, maps), floored over the whole recording."""
    check_inputs([audio], Channels(ambisonics), spec.array)
    return _features(audio, spec, Channels(ambisonics))


def _features(audio: Audio, spec: FeatureSpec, channels: Channels) -> np.ndarray:
    blocks = extract_blocks(audio, spec, default_backend(), channels, dtype=np.float32)
    parts = [block[:, : spec.mels] for block in blocks]
    if not parts:
        return np.zeros((0, spec.mels, spec.maps), np.float32)
    return apply_floor(np.concatenate(parts), spec)


def write_features(
    config: ConfigDict,
    input: Place,
    output: Place,
    *,
    mic: Place | None = None,
    ambisonics: Convention | None = None,
    channel: int | None = None,
    channels: Sequence[int] | None = None,
) -> None:
    """Writes `<stem>.npy` for a file, or for each in a folder."""
    task = TASKS[config.task]
    task.check(config)
    layouts = task.layouts_for(config, has_mic=mic is not None)
    spec = task.feature_spec(config, layouts, array_of(config) or TETRAHEDRON)
    given = zip((ambisonics, channel, channels), channels_of(config), strict=True)
    stated = Channels._make(flag or field for flag, field in given).checked_for(layouts)
    inputs = find_inputs(Path(input), None if mic is None else Path(mic), spec.layouts)
    warn(*notes_on_folder(Path(input)))
    folder, lock = OutputFolder(Path(output)), threading.Lock()

    def write(item: Input) -> UserError | None:
        try:
            features = _features(item.audio, spec, stated)
        except UserError as error:
            return error
        with lock, folder.writing(f"{item.stem}.npy") as path:
            np.save(path, features[..., spec.seen])
        return None

    failures = []
    with folder.claimed([f"{item.stem}.npy" for item in inputs]), progress("features") as show:
        check_inputs([item.audio for item in inputs], stated, spec.array)
        for done, failure in enumerate(in_threads(write, inputs), 1):
            failures += [failure] if failure else []
            show(done, len(inputs))
    raise_failures(failures, len(inputs))
