"""A dataset as the tasks see it, however its folders are arranged."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from seldjax.events import Frames, Spans
from seldjax.formats.audio import Channels
from seldjax.formats.audio_sources import Excerpt
from seldjax.microphones import TETRAHEDRON, MicArray

SPLITS = ("train", "val", "test")
ALL = "all"  # asked for alone, one split of every labelled recording


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """Describes one scene, clip or excerpt. With no labels it is unlabeled, which is not silent."""

    name: str  # unique in its dataset, and the same wherever the dataset is moved
    audio: dict[str, Path | Excerpt]  # by layout: "foa", "mic" or both, in that order; or "mono"
    seconds: float
    frames: Frames | None = None  # SELD labels
    spans: Spans | None = None  # strong SED labels, with `clip` 0
    tags: tuple[int, ...] | None = None  # weak SED labels
    source: str = ""  # its fold or set, such as "fold3" or "synthetic20"
    group: str = ""  # recordings of one group stay in one split, and in one cross-validation part
    sample_rate: int = 0  # of its file

    @property
    def labelled(self) -> bool:
        """Tells whether it has labels of any kind. Labels with no event count."""
        return any(labels is not None for labels in (self.frames, self.spans, self.tags))


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Holds the recordings of one split, and where they came from."""

    recordings: tuple[Recording, ...] = ()
    origin: str = ""  # for people: "folds 1, 2, 3, 4", or "10% of the training clips, held out"
    missing: tuple[str, ...] = ()  # listed in a table, but with no audio


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Holds a dataset's classes and splits, with labels read and audio still on disk."""

    name: str  # such as "TAU-NIGENS 2021"
    classes: tuple[str, ...]
    metric: str  # its own scorer, such as "dcase2021" or "sed"
    layouts: tuple[str, ...]  # the keys of every recording's `audio`
    splits: dict[str, Split]  # of "train", "val" and "test", those that were asked for
    notes: tuple[str, ...] = ()  # what the user should be told, a line each
    is_custom: bool = False  # the user's own, rather than a challenge's
    array: MicArray = TETRAHEDRON  # that of the "mic" layout
    knows_array: bool = True  # or else it has four channels, from anywhere


@dataclasses.dataclass(frozen=True)
class Request:
    """Says how to read a dataset: `config.data`, and what a saved run knows of it."""

    extra_roots: Sequence[Path] = ()  # other datasets, whose training recordings join ours
    splits: Collection[str] = SPLITS  # only these are read and checked
    classes: Sequence[str] | None = None  # a run's, onto which the labels are mapped by name
    split_seed: int = 0
    held_out: float = 0.1  # the share of training recordings in each split that is lacking
    recorded: Mapping[str, Collection[str]] | None = None  # a saved run's names, by split
    fully_labelled: bool = False  # long stretches with no event are silence
    label_column: str | None = None
    min_confidence: float | None = None
    array: MicArray | None = None
    channels: Channels = Channels()  # noqa: RUF009


def spread(items: Sequence, most: int) -> list:
    """Picks at most `most` of the items, evenly spaced."""
    return [items[i * len(items) // min(most, len(items))] for i in range(min(most, len(items)))]
