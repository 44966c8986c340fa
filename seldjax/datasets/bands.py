"""The band of frequencies in which a class's labelled sound stands out from its surroundings."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np

from seldjax import limits
from seldjax.datasets.dataset import Recording, spread
from seldjax.datasets.labels import spans_of
from seldjax.events import Spans
from seldjax.formats.audio_sources import Reader, open_audio

Band = tuple[float, float]  # in hertz

EDGES = 20 * 2 ** np.arange(0, np.log2(limits.MAX_SAMPLE_RATE / 40), 1 / 4)  # quarter octaves
_EVENTS_PER_CLASS, _EVENTS_IN_ALL = 32, 1500
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.004, 0.5  # of an event, that are listened to
_CLIP_SECONDS, _CLIP_PIECE_SECONDS = 10.0, 0.05
_LEAST_DB = 2.0


def class_bands(
    recordings: Sequence[Recording], classes: int, channel: int | None = None
) -> list[Band | None]:
    """Finds the (low, high) hertz between which each class stands out, or None if nowhere.

    It reads a sample of events, and compares each with the nearest stretch of its recording that
    has no event of its class. In a clip with no times, it compares the most unusual moment with the
    usual one.
    """
    examples: list[list[tuple[Recording, int | None]]] = [[] for _ in range(classes)]
    for recording in recordings:
        for label in recording.tags or ():
            examples[label].append((recording, None))
        if recording.frames or recording.spans:
            for row, label in enumerate(spans_of(recording).label.tolist()):
                examples[label].append((recording, row))
    wanted = collections.defaultdict(list)
    most = min(_EVENTS_PER_CLASS, max(_EVENTS_IN_ALL // classes, 4))
    for label, own in enumerate(examples):
        for recording, event in spread(own, most):
            wanted[recording].append((label, event))
    contrasts: list[list[np.ndarray]] = [[] for _ in range(classes)]
    for recording, rows in wanted.items():
        for label, contrast in _contrasts(recording, rows, channel):
            contrasts[label].append(contrast)
    return [_band(*np.array(own).swapaxes(0, 1)) if own else None for own in contrasts]


def _contrasts(
    recording: Recording, rows: Sequence[tuple[int, int | None]], channel: int | None
) -> Iterator[tuple[int, np.ndarray]]:
    """For each row, by band: the decibels of the sound and of its background, and `_chance`."""
    spans = spans_of(recording)
    with open_audio(next(iter(recording.audio.values()))) as reader:
        for label, row in rows:
            if row is None:
                yield label, _clip_contrast(reader, channel)
            elif times := _event_and_background(spans, row, recording.seconds):
                start, quiet, length = times
                (event,), (background,) = (
                    _decibels(reader, time, length, 1, channel) for time in (start, quiet)
                )
                yield label, np.array([event, background, _chance(length)])


def _event_and_background(spans: Spans, row: int, seconds: float) -> tuple[float, ...] | None:
    """The starts of a stretch in the middle of an event and of one outside it, and their length."""
    onset, offset = spans.onset[row], min(spans.offset[row], seconds)
    longest = min(max(offset - onset, _SHORTEST_SECONDS), _LONGEST_SECONDS)
    for others in (spans, spans[spans.label == spans.label[row]]) if onset < seconds else ():
        for length in (longest, max(longest / 4, _SHORTEST_SECONDS)):
            start = max((onset + offset - length) / 2, 0)
            quiet = _nearest_gap(others.onset, others.offset, start, length, seconds)
            if quiet is not None:
                return start, quiet, length
    return None


def _clip_contrast(reader: Reader, channel: int | None) -> np.ndarray:
    seconds = reader.info.seconds
    piece = min(_CLIP_PIECE_SECONDS, seconds / 4)
    pieces = int(min(seconds, _CLIP_SECONDS) / piece) - 1
    levels = _decibels(reader, (seconds - pieces * piece) / 2, piece, pieces, channel)
    usual, chance = np.median(levels, axis=0), _chance(piece)
    unusual = np.nan_to_num((levels - usual) / chance).max(axis=1).argmax()
    return np.array([levels[unusual], usual, chance])


def _nearest_gap(
    onsets: np.ndarray, offsets: np.ndarray, near: float, length: float, seconds: float
) -> float | None:
    """The start of a stretch of `length` seconds with no event. It keeps clear of their echoes."""
    order = np.argsort(onsets)
    starts = np.r_[0, np.maximum.accumulate(offsets[order])]
    room = np.minimum(np.r_[onsets[order], seconds], seconds) - starts - length
    margin = np.minimum(room / 2, 0.25)
    candidates = np.clip(near, starts + margin, starts + room - margin)[room >= 0]
    return float(candidates[abs(candidates - near).argmin()]) if len(candidates) else None


def _decibels(
    reader: Reader, start: float, length: float, pieces: int, channel: int | None
) -> np.ndarray:
    """(pieces, bands), with NaN for the bands that are too narrow or past the audio's."""
    frames, _, rate = reader.info
    size = max(min(int(length * rate), frames // pieces), 1)
    audio = reader.read(min(int(start * rate), frames - size * pieces), size * pieces)
    audio = audio[:, channel - 1 : channel] if channel else audio[:, :4]
    spectra = np.fft.rfft(audio.T.reshape(-1, pieces, size) * np.blackman(size))
    power = (spectra.real**2 + spectra.imag**2).sum(axis=0)
    band = np.searchsorted(EDGES, np.fft.rfftfreq(size, 1 / rate)) - 1
    inside = (band >= 0) & (band < len(EDGES) - 1)
    sums = np.array([np.bincount(band[inside], row[inside], len(EDGES) - 1) for row in power])
    heard = np.bincount(band[inside], minlength=len(EDGES) - 1) > 0
    return np.where(heard, 10 * np.log10(sums + 1e-20), np.nan)


def _chance(seconds: float) -> np.ndarray:
    """The standard deviation, in decibels, of the ratio of two stretches of the same noise."""
    return 4.34 * np.sqrt(2 / np.maximum(np.diff(EDGES) * seconds / 2, 0.6))


def _band(sound: np.ndarray, background: np.ndarray, chance: np.ndarray) -> Band | None:
    """The span of the bands that clearly stand out, from (examples, bands) decibels."""
    excess = (sound - background).clip(-40, 40)
    heard = np.isfinite(excess)
    count = np.maximum(heard.sum(axis=0), 1)
    mean = np.nansum(excess, axis=0) / count
    error = np.sqrt((chance**2 * heard).sum(axis=0)) / count
    clear = mean > _LEAST_DB + 3 * error
    if not clear.any():
        return None
    bands = np.flatnonzero(clear & (mean >= mean[clear].max() / 3))
    return float(EDGES[bands[0]]), float(EDGES[bands[-1] + 1])
