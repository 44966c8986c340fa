"""From listings to a dataset: holds out the splits that are lacking, then reads those asked for."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence

from seldjax import limits
from seldjax.datasets import holdout
from seldjax.datasets.dataset import ALL, SPLITS, Dataset, Recording, Request, Split
from seldjax.datasets.listing import Entry, Listing
from seldjax.display.phrases import counted, some
from seldjax.errors import UserError
from seldjax.events import Frames, Spans
from seldjax.formats import audio
from seldjax.metrics.sed import merge_overlaps
from seldjax.microphones import TETRAHEDRON, MicArray


def make_dataset(main: Listing, extras: Sequence[Listing], request: Request) -> Dataset:
    """Holds out the splits that `main` lacks, then reads those that `request` asks for.

    The training recordings of `extras` join the training split. Of the audio, only headers are
    read.
    """
    splits = request.splits
    for split in splits:
        if split not in (*SPLITS, ALL):
            raise UserError(f"There is no split {split!r}. Use train, val or test.")
        if split in main.faults:
            raise UserError(main.faults[split])
    if not 0 < request.held_out < 0.5:
        raise UserError(f"data.held_out is {request.held_out}. Give a share between 0 and 0.5.")
    classes = tuple(request.classes or main.classes)
    if not classes:
        raise UserError(f"{main.root} has no labelled event. Label some, or list classes.txt.")
    limits.check(len(classes), limits.MAX_CLASSES, f"The number of classes in {main.root}")
    array = main.array or TETRAHEDRON
    read = functools.partial(_read, classes=classes, array=array, channels=request.channels)
    if ALL in splits:  # nothing is held out or merged, as `score` reads a reference
        labelled = [entry for entry in main.entries if entry.labels or entry.fault]
        labelled.sort(key=lambda entry: entry.name)
        everything = _read_split(labelled, "every labelled recording", read)
        return _dataset(main, classes, {ALL: everything}, main.notes)

    made = {split for entry in main.entries for split in entry.spare_for}
    placed, how = holdout.hold_out(main.entries, request)
    entries: dict[str, list[Entry]] = {split: [] for split in SPLITS}
    for entry in sorted(placed, key=lambda entry: entry.name):
        entries[entry.split].append(entry)
    origins = {split: [main.origins[split]] if split in main.origins else [] for split in SPLITS}
    notes = list(main.notes)
    for number, extra in enumerate(extras, start=1):
        added = _training_entries(extra, f"extra{number}")
        entries["train"] += added
        origins["train"].append(f"{extra.origins['train']} of extra root {number}")
        notes.append(f"{extra.root} adds {counted(len(added), 'training recording')}.")
        notes += [f"{extra.root}: {note}" for note in extra.notes]

    found = {}
    for split in (split for split in SPLITS if split in splits):
        if split in made:
            origins[split].append(f"{how}, held out")
        found[split] = _read_split(entries[split], " + ".join(origins[split]), read)
        if origins[split] or split == "train":
            _refuse_empty(main, split, found[split], made)
        if split in made and (held := sum(bool(e.audio and e.spare_for) for e in entries[split])):
            notes.append(
                f"Held out {counted(held, 'training recording')} as the {split} split: {how}, "
                f"chosen by name with data.split_seed={request.split_seed}."
            )
        if missing := found[split].missing:
            total = len(missing) + len(found[split].recordings)
            notes.append(
                f"{split}: left out {len(missing):,} of {total:,} recordings, whose audio is "
                f"missing ({some(missing)})."
            )
        found[split] = _merge_overlaps(found[split], split, notes)
    return _dataset(main, classes, found, notes)


def _dataset(
    main: Listing, classes: tuple[str, ...], splits: dict[str, Split], notes: Sequence[str]
) -> Dataset:
    fields = main.name, classes, main.metric, main.layouts, splits, tuple(notes), main.is_custom
    return Dataset(*fields, array=main.array or TETRAHEDRON, knows_array=main.array is not None)


def _training_entries(extra: Listing, prefix: str) -> list[Entry]:
    """Another dataset's own val and test sets stay unused: they may be ours too."""
    entries = [
        dataclasses.replace(
            e,
            name=f"{prefix}/{e.name}",
            source=f"{prefix}/{e.source}",
            group=e.group and f"{prefix}/{e.group}",
        )
        for e in sorted(extra.entries, key=lambda entry: entry.name)
        if e.split == "train"
    ]
    if not any(entry.audio for entry in entries):
        raise UserError(f"data.extra_roots: {extra.root} has no training audio. Leave it out.")
    return entries


def _read_split(entries: Sequence[Entry], origin: str, read: Callable[[Entry], Recording]) -> Split:
    if faults := [entry.fault for entry in entries if entry.fault]:
        others = f" ({counted(len(faults), 'recording')} cannot be used.)" * (len(faults) > 1)
        raise UserError(faults[0] + others)
    recordings = tuple(read(entry) for entry in entries if entry.audio)
    return Split(recordings, origin, tuple(entry.name for entry in entries if not entry.audio))


def _read(
    entry: Entry, classes: Sequence[str], array: MicArray, channels: audio.Channels
) -> Recording:
    seconds = []
    for layout, path in entry.audio.items():
        info = audio.info(path)
        name = audio.name_of(path)
        audio.channel_mixer(name, info.channels, layout, channels, array)  # which checks them
        seconds.append(info.seconds)
    if len(set(seconds)) > 1:
        audio.check_same_length(*entry.audio.values())
    labels = entry.labels(classes) if entry.labels else None
    return Recording(
        entry.name,
        dict(entry.audio),
        seconds[0],
        frames=array.fold_frames(labels) if isinstance(labels, Frames) else None,
        spans=labels if isinstance(labels, Spans) else None,
        tags=labels if isinstance(labels, tuple) else None,
        source=entry.source,
        group=entry.group,
        sample_rate=info.sample_rate,
    )


def _refuse_empty(main: Listing, name: str, split: Split, made: Collection[str]) -> None:
    if any(recording.labelled for recording in split.recordings):
        return
    if name in made or (made and name == "train"):
        remedy = "Add recordings, change data.split_seed or data.held_out, or add a split column."
    else:
        remedy = "Add recordings and their labels."
    if split.missing:
        remedy += f" The audio of {some(split.missing)} is missing."
    raise UserError(f"{main.root}: the {name} split has no labelled audio. {remedy}")


def _merge_overlaps(split: Split, name: str, notes: list[str]) -> Split:
    """Joins overlapping events of one class. The test reference stays as `score` reads it."""
    recordings, overlaps, clips = list(split.recordings), 0, []
    for i, recording in enumerate(recordings):
        spans = recording.spans
        if spans is None or len(set(spans.label.tolist())) == len(spans):
            continue
        merged = merge_overlaps(spans)
        if len(merged) < len(spans):
            overlaps += len(spans) - len(merged)
            clips.append(recording.name)
            if name != "test":
                recordings[i] = dataclasses.replace(recording, spans=merged)
    if clips:
        action = "left as they are for the scorer" if name == "test" else "merged"
        notes.append(
            f"{name}: {counted(overlaps, 'same-class overlap')} in {some(clips)}, {action}."
        )
    return dataclasses.replace(split, recordings=tuple(recordings))
