"""Whether labels point where the sound comes from."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from seldjax import doa, geometry
from seldjax.datasets.dataset import Recording, spread
from seldjax.errors import UserError
from seldjax.events import FRAME_SECONDS, Frames
from seldjax.formats.audio import Channels, channel_mixer
from seldjax.formats.audio_sources import name_of, open_audio
from seldjax.microphones import MicArray

_RECORDINGS = 16
_STRETCHES = 96  # in all; each is one source, heard alone
_STRETCH_FRAMES = 5
_FEWEST_STRETCHES = 6
_NO_FIT = 60  # degrees, median


def check_directions(
    recordings: Sequence[Recording], layout: str, microphone: MicArray, channels: Channels
) -> list[str]:
    """Compares the labelled directions with those of one layout's intensity vector or delays.

    It refuses labels that fit far better with their axes or the channels in another order, and
    returns a note if they fit badly either way.
    """
    sample = spread([r for r in recordings if r.frames], _RECORDINGS)
    pairs = [
        pair
        for recording in sample
        for pair in _listen(recording, _STRETCHES // len(sample), layout, microphone, channels)
    ]
    if len(pairs) < _FEWEST_STRETCHES:
        return []
    cues, labelled = map(np.array, zip(*pairs, strict=True))
    degrees, mistake, _ = doa.fit(cues, labelled, microphone)
    finding = (
        f"In {name_of(sample[0].audio[layout])} and others like it, the labels are "
        f"{degrees:.0f} degrees from the direction of the sound"
    )
    if mistake:
        raise UserError(f"{finding}, {mistake}")
    kind = "B-format" if layout == "foa" else "from the array that data.array states"
    advice = f"Check that the audio is {kind} and that the labels are its own."
    return [f"{finding}. {advice}"] if degrees > _NO_FIT else []


def _solo_stretches(frames: Frames, end: int) -> list[Frames]:
    """The first frames of each run, before frame `end`, in which one source is alone."""
    _, first, sources = np.unique(frames.frame, return_index=True, return_counts=True)
    solo = frames[first[sources == 1]]
    solo = solo[solo.frame < end]
    breaks = (np.diff(solo.frame) > 1) | (np.diff(solo.label) != 0) | (np.diff(solo.track) != 0)
    edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(solo)]
    return [solo[a : min(b, a + _STRETCH_FRAMES)] for a, b in itertools.pairwise(edges) if b > a]


def _listen(
    recording: Recording, most: int, layout: str, microphone: MicArray, channels: Channels
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The cues and the labelled unit direction of up to `most` lone sources."""
    assert recording.frames is not None
    with open_audio(recording.audio[layout]) as reader:
        samples, count, rate = reader.info
        mix = channel_mixer(reader.name, count, layout, channels, microphone)
        hop = rate * FRAME_SECONDS
        for stretch in spread(_solo_stretches(recording.frames, int(samples / hop)), most):
            block = mix(reader.read(int(stretch.frame[0] * hop), int(len(stretch) * hop)))
            labelled = geometry.to_cartesian(stretch.azimuth, stretch.elevation).mean(axis=0)
            if block.any() and labelled.any():
                yield doa.cues_of(block, rate, microphone), labelled / np.linalg.norm(labelled)
