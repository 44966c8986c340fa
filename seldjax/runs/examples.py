"""The worst mistakes of a run, each with a spectrogram to look at and audio to listen to."""

import dataclasses
import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from seldjax.data.store import overview
from seldjax.datasets.dataset import Recording
from seldjax.datasets.labels import spans_of
from seldjax.decoding.detections import Detections
from seldjax.events import Spans
from seldjax.formats import audio
from seldjax.formats.audio_sources import open_audio
from seldjax.formats.event_tables import to_spans
from seldjax.metrics import mistakes
from seldjax.runs.evaluation import SplitOutputs
from seldjax.threads import in_threads

MOST_OF_A_KIND = 60  # which bounds a report's size
_MOST_SECONDS = 8.0  # that a player plays
_PLAYER_RATE = 44_100


class Mistake(NamedTuple):
    """One missed event or false alarm, ready for a page."""

    label: int
    recording: str
    onset: float
    offset: float
    score: float  # its class's mean
    others: list[str]  # the classes that the other side has there
    start: float  # the seconds that the picture and the audio cover
    stop: float
    slowed: int  # by how many times the audio is, to bring ultrasound within hearing
    png: bytes
    mp3: bytes


class Mistakes(NamedTuple):
    """What a run gets wrong on a split."""

    counts: tuple[int, int]  # of all misses and false alarms
    misses: list[Mistake]
    false_alarms: list[Mistake]
    confusions: np.ndarray  # (true, predicted) classes


def _whole(recording: Recording, labels: Sequence[int]) -> Spans:
    return Spans.of([(0, label, 0, recording.seconds) for label in labels])


def _sides(held: SplitOutputs, recording: Recording, found: Detections) -> tuple[Spans, Spans]:
    """The true and the predicted events. A weakly labelled clip's last as long as it does."""
    if recording.tags is not None and found.tags is not None:
        return _whole(recording, recording.tags), _whole(
            recording, np.flatnonzero(found.tags).tolist()
        )
    events = held.task.events(found, recording.seconds)
    return spans_of(recording), to_spans([events], held.task.classes)


def find_mistakes(held: SplitOutputs) -> Mistakes:
    """Finds the longest misses with the lowest scores, and such false alarms with the highest."""
    each = [_sides(held, *pair) for pair in zip(held.recordings, held.detections, strict=True)]
    truth, found = map(Spans.of_clips, zip(*each, strict=True))

    def worst(side: int, spans: Spans, others: Spans) -> tuple[Spans, list[Mistake]]:
        scores = [d.scores.means(pair[side]) for d, pair in zip(held.detections, each, strict=True)]
        is_wrong = mistakes.unmatched(spans, others)
        wrong, score = spans[is_wrong], np.concatenate(scores)[is_wrong]
        badness = (score if side else 1 - score) * np.sqrt(wrong.offset - wrong.onset)
        chosen = mistakes.worst_of_each_class(wrong.label, badness, MOST_OF_A_KIND).tolist()
        return wrong, [
            *in_threads(lambda i: _example(held, wrong[i : i + 1], score[i], others), chosen)
        ]

    (missed, misses), (false, false_alarms) = worst(0, truth, found), worst(1, found, truth)
    confusions = mistakes.confusions(missed, false, len(held.task.classes))
    return Mistakes((len(missed), len(false)), misses, false_alarms, confusions)


def _example(held: SplitOutputs, span: Spans, score: float, others: Spans) -> Mistake:
    from seldjax.plots.canvas import spectrogram_png

    clip, label, onset, offset = (column.item() for column in dataclasses.astuple(span))
    task, recording, found = held.task, held.recordings[clip], held.detections[clip]
    slowed = math.ceil(min(task.features.top_hz, recording.sample_rate / 2) / 24_000) or 1
    most = _MOST_SECONDS / slowed
    margin = float(np.clip(offset - onset, most / 16, most / 8))
    first, end = found.scores.touched(onset - margin, min(offset + margin, onset - margin + most))
    start, stop = found.scores.edges[[first, end]].tolist()
    features = held.features_of(recording)
    image = overview(features, end, task.features.mels, first=first, columns=400)
    there = others[(others.clip == clip) & (others.onset < offset) & (others.offset > onset)]
    names = [task.classes[other] for other in np.unique(there.label) if other != label]
    sound = _mp3(
        recording, held.workspace.cache.channels.channel, start, min(stop, start + most), slowed
    )
    fields = label, recording.name, onset, offset, score, names, start, stop, slowed
    return Mistake(*fields, spectrogram_png(image), sound)


def _mp3(
    recording: Recording, channel: int | None, start: float, stop: float, slowed: int
) -> bytes:
    """A stretch in mono, at full level."""
    with open_audio(next(iter(recording.audio.values()))) as reader:
        frames, _, rate = reader.info
        first = min(int(start * rate), frames - 1)
        block = reader.read(first, max(min(int(stop * rate), frames) - first, 1))
    (mono,) = audio.downmixed([block[:, channel - 1, None] if channel else block])
    mono = soxr.resample(mono - mono.mean(), rate / slowed, _PLAYER_RATE)
    mono *= 0.7 / max(abs(mono).max(initial=0), 1e-6)
    soundfile.write(file := io.BytesIO(), mono, _PLAYER_RATE, format="MP3")
    return file.getvalue()
