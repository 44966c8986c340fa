"""What is wrong with a dataset, before hours are spent on it."""

import collections
from collections.abc import Sequence

import numpy as np

from seldjax import microphones
from seldjax.datasets.dataset import Dataset, Recording, spread
from seldjax.datasets.directions import check_directions
from seldjax.datasets.labels import events_of, late_labels, spans_of, tags_of
from seldjax.display.phrases import counted, some
from seldjax.errors import UserError
from seldjax.formats.audio import Channels
from seldjax.formats.channels import check_channels


def check(dataset: Dataset, channels: Channels) -> list[str]:
    """Checks a dataset before training, and returns notes on what may spoil the run.

    It refuses times that are not in seconds, audio whose channels are not what they are taken for,
    and labels that clearly have the wrong axes.
    """
    notes = []
    for name, split in dataset.splits.items():
        _refuse_other_units(name, split.recordings)
        if late := late_labels(split.recordings):
            worst = max(late, key=lambda recording: late[recording])
            notes.append(
                f"{name}: labels run past the end of {counted(len(late), 'recording')}, "
                f"by up to {late[worst]:.3g} s (in {worst})."
            )
    notes += _check_audio(dataset, channels)
    if "train" not in dataset.splits:
        return notes
    training = dataset.splits["train"].recordings
    seen = {*events_of(training).label.tolist(), *tags_of(training).tolist()}
    if unseen := [name for i, name in enumerate(dataset.classes) if i not in seen]:
        notes.append(f"No training example of {some(unseen, 20)}.")
    frames = [r.frames for r in training if r.frames]
    size = len(dataset.classes)
    if dropped := sum(len(f) - len(np.unique(f.frame * size + f.label)) for f in frames):
        notes.append(
            f"{dropped:,} of {sum(map(len, frames)):,} training labels share a frame with another "
            "of their class. model.tracks=1 drops these, and model.tracks=3 learns them."
        )
    return notes


def _check_audio(dataset: Dataset, channels: Channels) -> list[str]:
    # Each root may have a convention of its own. An extra one prefixes its sources.
    by_root, notes = collections.defaultdict(list), []
    for recording in (r for s in dataset.splits.values() for r in s.recordings if r.audio):
        by_root[recording.source.rpartition("/")[0]].append(recording)
    for recordings in by_root.values():
        for layout, microphone in microphones.by_layout(dataset.layouts, dataset.array).items():
            sources = [r.audio[layout] for r in spread(recordings, 1000)]
            check_channels(sources, layout, channels.ambisonics, microphone)
            if layout == "foa" or dataset.knows_array:
                notes += check_directions(recordings, layout, microphone, channels)
    return notes


def _refuse_other_units(name: str, recordings: Sequence[Recording]) -> None:
    starts = {r: spans_of(r).onset for r in recordings if r.frames or r.spans}
    late = {r: np.count_nonzero(onsets >= r.seconds) for r, onsets in starts.items()}
    if 2 * sum(late.values()) > (total := sum(map(len, starts.values()))):
        worst = max(late, key=late.__getitem__)
        raise UserError(
            f"{name}: {sum(late.values()):,} of {total:,} events start after their audio ends, "
            f"as at {starts[worst].max():g} s in {worst.name}, which lasts {worst.seconds:g} s. "
            "Give times in seconds, not milliseconds or samples, from the start of each file."
        )
