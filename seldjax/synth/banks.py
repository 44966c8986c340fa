"""Where sounds come from: the built-in ones, or a folder of recordings for each class."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from seldjax import limits
from seldjax.errors import UserError
from seldjax.formats import audio, audio_sources, files
from seldjax.synth import output, procedural

_HOP_SECONDS = 0.02
_ACTIVE_DB = 30  # a file is active where it is within this of its loudest moment
_SILENCE_POWER = 1e-9
_BRIDGE_SECONDS = 0.3  # shorter pauses belong to the sound
_LONGEST_SECONDS = 10  # longer sounds give an excerpt, which bounds memory
_HELD_OUT_SHARE = 0.15
_DESED_FOLDERS = (".", "soundbank", "train/soundbank", "audio/train/soundbank")

T = TypeVar("T")


class Sound(NamedTuple):
    """Holds mono float32 audio. One with no natural onset or offset belongs at a scene's edge."""

    audio: np.ndarray
    has_onset: bool = True
    has_offset: bool = True


class Bank(Protocol):
    """Supplies the isolated sounds and the backgrounds from which scenes are mixed."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Names the classes, in the order of their indices."""

    @property
    def sample_rate(self) -> int:
        """Gives the rate of all the bank's audio, in Hz."""

    def sound(self, rng: np.random.Generator, label: int) -> Sound:
        """Draws a random sound of the class with the index `label`."""

    def background(self, rng: np.random.Generator, length: int) -> np.ndarray | None:
        """Draws `length` samples of a recorded background, or None if the bank has none."""


@dataclasses.dataclass(frozen=True)
class ProceduralBank:
    """Supplies the built-in sounds of `procedural`, so it needs no files."""

    sample_rate: int
    classes: tuple[str, ...] = procedural.CLASSES

    def sound(self, rng: np.random.Generator, label: int) -> Sound:
        """Synthesises a new sound of the class with the index `label`."""
        return Sound(procedural.make(rng, self.classes[label], self.sample_rate))

    def background(self, rng: np.random.Generator, length: int) -> None:
        """Returns None, since no background is built in."""


class _Clip(NamedTuple):
    path: Path
    spans: np.ndarray  # (n, 2): the seconds at which each active part starts and ends
    has_onset: bool
    has_offset: bool


@dataclasses.dataclass(frozen=True)
class FolderBank:
    """Supplies sounds from audio files. It holds no audio: each draw reads its few seconds."""

    sample_rate: int
    classes: tuple[str, ...]
    clips: Sequence[Sequence[_Clip]]  # by class
    backgrounds: Sequence[Path]

    def sound(self, rng: np.random.Generator, label: int) -> Sound:
        """Reads up to 10 s from an active part of a random file of the class `label`."""
        clip = _pick(rng, self.clips[label])
        start, end = clip.spans[rng.integers(len(clip.spans))]
        excerpt = self._excerpt(rng, clip.path, start, end, _LONGEST_SECONDS)
        return Sound(excerpt, clip.has_onset, clip.has_offset)

    def background(self, rng: np.random.Generator, length: int) -> np.ndarray | None:
        """Reads `length` samples of a random background file, or gives None if there is none."""
        if not self.backgrounds:
            return None
        path = _pick(rng, self.backgrounds)
        excerpt = self._excerpt(rng, path, 0, audio.info(path).seconds, length / self.sample_rate)
        return np.resize(excerpt, length)  # loops a short one

    def _excerpt(
        self, rng: np.random.Generator, path: Path, start: float, end: float, longest: float
    ) -> np.ndarray:
        seconds = min(end - start, longest)
        start += rng.random() * (end - start - seconds)
        with audio_sources.open_audio(path) as reader:
            frames, _, rate = reader.info
            first = int(start * rate)
            mono = reader.read(first, min(round(seconds * rate), frames - first)).mean(axis=1)
        samples = audio.Samples(mono - mono.mean(), rate)
        return audio.read(samples, sample_rate=self.sample_rate, layout="mono")[:, 0]


def load(
    folder: Path | None, sample_rate: int, splits: Sequence[str]
) -> tuple[dict[str, Bank], tuple[str, ...]]:
    """Opens a bank for each of `splits`, and returns them by name, with notes for the user.

    `folder` has a folder of audio for each class, or is DESED's sound bank. None gives the built-in
    sounds. The first split gets most files, and a file serves one split only, unless its class has
    fewer files than there are splits.
    """
    if folder is None:
        return dict.fromkeys(splits, ProceduralBank(sample_rate)), ()
    foreground, backgrounds = _locate(folder)
    clips, notes = _index(foreground)
    groups: Mapping[str, Sequence[object]] = {**clips, "the backgrounds": backgrounds}
    if few := [name for name, group in groups.items() if 0 < len(group) < len(splits)]:
        notes.append(
            f"The splits share the source files of {', '.join(few)}, so held-out scores will be "
            f"too high. Give each at least {len(splits)} files."
        )
    banks: dict[str, Bank] = {
        split: FolderBank(
            sample_rate,
            tuple(clips),
            [share(group, index, len(splits)) for group in clips.values()],
            share(backgrounds, index, len(splits)),
        )
        for index, split in enumerate(splits)
    }
    return banks, tuple(notes)


def _locate(folder: Path) -> tuple[Path, list[Path]]:
    """Finds the folder that holds the class folders, and the background files."""
    if not folder.is_dir():
        raise UserError(f"The bank {folder} is not a folder. Give one with a folder per class.")
    for root in (folder / inner for inner in _DESED_FOLDERS):
        if (root / "foreground").is_dir():
            return root / "foreground", files.find_files(root / "background", audio.AUDIO_SUFFIXES)
    return folder, []


def _index(foreground: Path) -> tuple[dict[str, list[_Clip]], list[str]]:
    """Lists each class's files that hold sound, by name, with a note on those that do not."""
    paths = [p for p in audio.find_audio(foreground) if p.parent != foreground]
    if not paths:
        raise UserError(f"{foreground} has no class folders. Put each class's sounds in a folder.")
    clips: dict[str, list[_Clip]] = {}
    silent = []
    for path, spans in zip(paths, output.run_jobs(_active_spans, paths), strict=True):
        folder = path.relative_to(foreground).parts[0]
        name = re.sub(r"(?<=.)(_nOn|_nOff)+$", "", folder)
        marks = folder.removeprefix(name)
        clips.setdefault(name, [])
        if len(spans):
            clips[name].append(_Clip(path, spans, "_nOn" not in marks, "_nOff" not in marks))
        else:
            silent.append(path)
    limits.check(len(clips), limits.MAX_CLASSES, f"{foreground}: the number of classes")
    if mute := [name for name, group in clips.items() if not group]:
        raise UserError(f"Every file of {foreground / mute[0]} is silent. Remove the folder.")
    notes = [f"Left out silent files: {len(silent)}, such as {silent[0]}."] if silent else []
    # By file name first, so that each split gets its share of DESED's _nOn and _nOff folders.
    return {n: sorted(clips[n], key=lambda clip: clip.path.name) for n in sorted(clips)}, notes


def _active_spans(path: Path) -> np.ndarray:
    with audio_sources.open_audio(path) as reader:
        frames, _, rate = reader.info
        hop = round(rate * _HOP_SECONDS)
        step, powers = 100 * hop, []
        for start in range(0, frames, step):
            mono = reader.read(start, min(step, frames - start)).mean(axis=1)
            powers.append(np.pad(mono, (0, -len(mono) % hop), "edge").reshape(-1, hop).var(axis=1))
    power = np.concatenate(powers)
    loud = np.flatnonzero(power > max(power.max() * 10 ** (-_ACTIVE_DB / 10), _SILENCE_POWER))
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > _BRIDGE_SECONDS / _HOP_SECONDS) + 1)
    spans = np.reshape([(run[0], run[-1] + 1) for run in runs if len(run)], (-1, 2))
    spans = np.minimum(spans * hop, frames) / rate
    # A stray click beside a real sound is not an example of the class.
    lengths = spans[:, 1] - spans[:, 0]
    return spans[lengths >= max(min(0.1, lengths.max(initial=0)), 0.001)]


def share(group: Sequence[T], index: int, splits: int) -> Sequence[T]:
    """Takes one split's run of files. Runs keep takes with like names together, for any seed."""
    if len(group) < splits:
        return group
    held_out = max(1, round(_HELD_OUT_SHARE * len(group)))
    end = len(group) - held_out * (splits - 1 - index)
    return group[end - held_out if index else 0 : end]


def _pick(rng: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]
