"""Mono soundscapes, written in the layout of DESED 2020."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy  # whose modules load on first use

from seldjax.errors import UserError
from seldjax.events import Event
from seldjax.formats import event_tables, tables
from seldjax.formats.audio import write_wav
from seldjax.formats.classes import write_classes
from seldjax.settings import between, count, setting
from seldjax.synth import banks, checks, signals
from seldjax.synth.output import Progress, new_folder, run_jobs
from seldjax.synth.placement import SHORTEST_SECONDS, place

# Each set's folder under audio/ and table under metadata/, and the part of the bank that it uses.
_SETS = {
    "strong": ("train/synthetic20/soundscapes", "train/synthetic20/soundscapes.tsv", "train"),
    "weak": ("train/weak", "train/weak.tsv", "train"),
    "unlabeled": ("train/unlabel_in_domain", "train/unlabel_in_domain.tsv", "train"),
    "validation": ("validation", "validation/validation.tsv", "test"),
}
_METER_SECONDS = 0.5  # shorter audio is repeated, to fill the meter's 400 ms block
_METER_FLOOR = -70.0


@dataclasses.dataclass(frozen=True)
class SoundscapeSettings:
    """The defaults are the paper's, where it states them."""

    strong_clips: int = setting(
        3_237, checks.RECORDINGS, "The clips of `train/synthetic20`, with onsets and offsets"
    )
    weak_clips: int = setting(0, checks.RECORDINGS, "The clips of `train/weak`")
    unlabeled_clips: int = setting(0, checks.RECORDINGS, "The clips of `train/unlabel_in_domain`")
    validation_clips: int = setting(
        0,
        checks.RECORDINGS,
        "The clips of `validation`, which is the `test` split and has source files of its own",
    )
    seconds: float = setting(10.0, checks.LENGTH, "The length of a clip")
    sample_rate: int = setting(22_050, count(16_000, 96_000), "The clips' sample rate")
    background_lufs: float = setting(
        -35.0,
        between(_METER_FLOOR, 0),
        "The loudness of the background: the bank's, or else coloured noise",
    )
    snr_db: tuple[float, float] = setting(
        (2.0, 30.0), checks.SNR, "An event's loudness over the background's"
    )
    polyphony: int = setting(3, checks.POLYPHONY, "The most events at once")
    gap_seconds: float = setting(
        9.0,
        checks.GAP,
        "The mean silence on each of `polyphony` tracks. The default gives about three built-in "
        "events a clip",
    )

    def __post_init__(self) -> None:
        checks.check(self, *(f"{kind}_clips" for kind in _SETS))


class Soundscape(NamedTuple):
    """One clip's samples, and its events."""

    audio: np.ndarray
    events: list[Event]


def write_dataset(
    output: Path,
    settings: SoundscapeSettings,
    *,
    bank: Path | None,
    seed: int,
    progress: Progress | None = None,
) -> tuple[str, ...]:
    """Writes a new dataset from `bank`, or from the built-in sounds. Returns notes for the user."""
    counts = {kind: clips for kind in _SETS if (clips := getattr(settings, f"{kind}_clips"))}
    jobs = [(kind, index) for kind in counts for index in range(counts[kind])]
    splits = list(dict.fromkeys(_SETS[kind][2] for kind in counts))
    with new_folder(output, len(jobs) * round(settings.seconds * settings.sample_rate) * 2) as root:
        sounds, notes = banks.load(bank, settings.sample_rate, splits)
        classes = sounds[splits[0]].classes
        if "weak" in counts and (listed := [name for name in classes if "," in name]):
            raise UserError(f"Weak labels are joined by commas. Rename {listed[0]!r} in {bank}.")
        write_classes(root / "classes.txt", classes)

        def write(job: tuple[str, int]) -> tuple[str, list[Event]]:
            kind, index = job
            folder, _, split = _SETS[kind]
            rng = checks.generator(seed, list(_SETS).index(kind), index)
            clip, name = make_soundscape(rng, sounds[split], settings), f"{kind}_{index:05d}.wav"
            write_wav(root / "audio" / folder / name, clip.audio, settings.sample_rate)
            return name, clip.events

        clips = dict(zip(jobs, run_jobs(write, jobs, progress), strict=True))
        for kind, total in counts.items():
            events = dict(clips[kind, index] for index in range(total))
            _write_labels(root / "metadata" / _SETS[kind][1], kind, events, settings.seconds)
    return notes


def make_soundscape(
    rng: np.random.Generator, bank: banks.Bank, settings: SoundscapeSettings
) -> Soundscape:
    """Mixes one clip from a background and events of the bank."""
    rate = settings.sample_rate
    length = round(settings.seconds * rate)
    placed = place(
        rng, bank, length, polyphony=settings.polyphony, gap_seconds=settings.gap_seconds
    )
    background = bank.background(rng, length)
    if background is None:
        background = _noise(rng, length, rate)
    mixture = at_loudness(background, settings.background_lufs, rate)
    events = []
    for event in placed:
        lufs = settings.background_lufs + rng.uniform(*settings.snr_db)
        mixture[event.start : event.end] += at_loudness(event.audio, lufs, rate)
        onset = event.start / rate
        offset = max(event.end / rate, onset + SHORTEST_SECONDS)  # DESED's annotation rule
        offset = min(round(offset, 3), settings.seconds)
        events.append(Event(round(onset, 3), offset, bank.classes[event.label]))
    return Soundscape(mixture * signals.headroom_gain(mixture), events)


def at_loudness(audio: np.ndarray, lufs: float, sample_rate: int) -> np.ndarray:
    """`audio` scaled to an integrated loudness (ITU-R BS.1770). Silence stays silent."""
    import pyloudnorm

    audio = signals.unit_rms(audio)  # well above the meter's absolute gate
    measured = np.resize(audio, max(len(audio), round(_METER_SECONDS * sample_rate)))
    loudness = pyloudnorm.Meter(sample_rate).integrated_loudness(measured)
    return audio * signals.amplitude(lufs - max(loudness, _METER_FLOOR))


def _noise(rng: np.random.Generator, length: int, sample_rate: int) -> np.ndarray:
    size = signals.fast_size(length)
    slope = signals.ambient_slope(rng, signals.frequencies(size, sample_rate))
    return scipy.fft.irfft(signals.white_spectrum(rng, len(slope)) * slope)[:length]


def _write_labels(path: Path, kind: str, events: Mapping[str, list[Event]], seconds: float) -> None:
    if kind == "unlabeled":
        tables.write_table(path, [("filename",), *((name,) for name in events)], "\t")
    elif kind == "weak":
        event_tables.write_weak(path, {name: [e.label for e in events[name]] for name in events})
    else:
        event_tables.write_events(path, events, list_empty=True)
    if kind == "validation":
        durations = dict.fromkeys(events, seconds)
        event_tables.write_durations(path.with_name("validation_durations.tsv"), durations)
