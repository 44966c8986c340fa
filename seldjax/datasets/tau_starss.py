"""TAU-NIGENS and STARSS: `foa_dev`, `mic_dev` or `stereo_dev`, and `metadata_dev`, by fold."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from seldjax.datasets.dataset import SPLITS
from seldjax.datasets.listing import Entry, Folder, Listing, renumbered
from seldjax.display.phrases import folds_named
from seldjax.errors import UserError
from seldjax.events import Frames
from seldjax.formats import classes as presets
from seldjax.formats.seld_labels import read_frames

Folds = Mapping[str, Sequence[int] | None]  # by split; None for the dataset's own


class _Edition(NamedTuple):
    name: str
    classes: tuple[str, ...]
    metric: str
    folds: dict[str, tuple[int, ...]]


_TAU_2020 = _Edition(
    "TAU-NIGENS 2020",
    presets.TAU_NIGENS_2020,
    "dcase2020",
    {"train": (3, 4, 5, 6), "val": (2,), "test": (1,)},
)
_TAU_2021 = _Edition(
    "TAU-NIGENS 2021",
    presets.TAU_NIGENS_2021,
    "dcase2021",
    {"train": (1, 2, 3, 4), "val": (5,), "test": (6,)},
)
# Folds 1 and 2 are the challenge's synthetic training set, and SpatialScaper writes fold 5.
_STARSS_REAL = 3
_STARSS = _Edition(
    "STARSS22/23", presets.STARSS, "dcase2022", {"train": (1, 2, 3, 5), "val": (), "test": (4,)}
)
_STEREO = _Edition(
    "DCASE 2025 stereo", presets.STARSS, "dcase2025", {"train": (1, 2, 3), "val": (), "test": (4,)}
)

# The synthetic set's folders have no `_dev`.
_FILE = re.compile(
    r"(?:.*/)?(foa|mic|stereo(?=_dev)|metadata|labels)(?:_dev)?/(?:.*/)?([^/]+)\.\w+", re.IGNORECASE
)
_FOLD = re.compile(r"fold(\d+)_(?:room(\d+))?", re.IGNORECASE)
_CHALLENGE_AUDIO = re.compile(r"(^|/)(foa|mic)(_dev/|_eval/|/(.*/)?fold\d+_)", re.IGNORECASE)
_STEREO_AUDIO = re.compile(r"(^|/)stereo_(dev|eval)/", re.IGNORECASE)
_CLIP = re.compile(r"_deg\d+_start\d+$", re.IGNORECASE)  # which ends a stereo clip's name
_OTHER_NAMES = {"labels": "metadata", "stereo": "mic"}  # the first is SpatialScaper's
EVALUATION_SET = re.compile(r"_eval/", re.IGNORECASE)


def recognises(folder: Folder) -> bool:
    """Tells whether the folder has audio laid out as in the SELD challenges."""
    return is_stereo(folder) or any(map(_CHALLENGE_AUDIO.search, folder.audio))


def is_stereo(folder: Folder) -> bool:
    """Tells whether the folder has audio laid out as in DCASE 2025."""
    return any(map(_STEREO_AUDIO.search, folder.audio))


def list_extra(folder: Folder, main: Listing) -> Listing:
    """Lists an extra root. Synthetic mixtures, which have no `_dev` folders, all join training."""
    asked: dict[str, Sequence[int] | None] = dict.fromkeys(SPLITS, None)
    if not any(
        re.search(r"(^|/)(foa|mic|stereo)_dev/", file, re.IGNORECASE) for file in folder.audio
    ):
        folder = dataclasses.replace(folder, classes=folder.classes or main.classes)
        asked |= {"val": (), "test": ()}
    return list_folds(folder, main.layouts, False, asked)


def list_folds(
    folder: Folder, layouts: tuple[str, ...] | None, prefer_foa: bool, asked: Folds
) -> Listing:
    """Pairs audio with label files, and puts each fold in its split.

    `asked` gives each split's folds, or None for the dataset's own. With no `layouts`, it uses
    those present, or only the first if `prefer_foa`.
    """
    files = _files_by_name(folder)
    layouts = _choose_layouts(folder.root, files, layouts, prefer_foa)
    names = {name for kind in (*layouts, "metadata") for name in files[kind]}
    recorded = {name for layout in layouts for name in files[layout]}
    fold_of = {name: int(match[1]) for name in names if (match := _FOLD.match(name))}
    if unnamed := sorted(recorded - fold_of.keys()):
        path = next(files[kind][unnamed[0]] for kind in layouts if unnamed[0] in files[kind])
        raise UserError(f"{path} is in no fold. Name it like fold1_room1_mix001, or move it away.")

    edition = identify(folder.audio, recorded)
    classes = folder.classes or edition.classes
    chosen, faults = _choose_folds(folder.root, edition, {fold_of[n] for n in recorded}, asked)
    split_of = {fold: split for split, folds in chosen.items() for fold in folds}
    hold_out = not chosen["val"] and not trains_on_everything(asked)
    # Validation is held out from real recordings, where there are some.
    is_starss = edition in (_STARSS, _STEREO)
    real = {_STARSS_REAL} & chosen["train"] if is_starss else set()
    entries = []
    for name, fold in fold_of.items():
        if not (split := split_of.get(fold)):
            continue
        audio = {layout: files[layout][name] for layout in layouts if name in files[layout]}
        absent = " or ".join(layout.upper() for layout in layouts if layout not in audio)
        table, fault = files["metadata"].get(name), ""
        if not table:
            fault = (
                f"{next(iter(audio.values()))} has no labels. Add {name}.csv to metadata_dev (an "
                "empty file if it is silent), or move the audio away."
            )
        elif absent and split != "test":
            remedy = f"set data.format={next(iter(audio))}" if audio else "move the labels away"
            fault = f"{table} has no {absent} audio. Add it, or {remedy}."
        labels = functools.partial(_read_labels, table, classes) if table else None
        spare_for = ("val",) if hold_out and fold in (real or chosen["train"]) else ()
        group = name[: clip.start()] if (clip := _CLIP.search(name)) else ""  # its clips overlap
        found = {} if absent else audio
        entries.append(Entry(name, found, f"fold{fold}", split, labels, spare_for, fault, group))

    notes = []
    lacking = set(edition.folds["train"]) - set(chosen["train"]) - ({5} if is_starss else set())
    if lacking and asked["train"] is None and folder.classes is None:
        why = ", the synthetic set that the challenge baseline adds" * (lacking <= {1, 2})
        notes.append(f"No audio of training {folds_named(lacking)}{why * is_starss}.")
    if unused := {fold_of[name] for name in recorded} - split_of.keys():
        notes.append(f"Not used, being in no split: {folds_named(unused)}. See data.train_folds.")
    used = [path for kind in (*layouts, "metadata") for path in files[kind].values()]
    notes += folder.unused_notes(used, "in another format or outside the development set")
    title = edition.name if classes == edition.classes else f"{edition.name} layout"
    origins = {split: folds_named(folds) for split, folds in chosen.items() if folds}
    return Listing(
        folder.root, title, classes, edition.metric, layouts, entries, origins, notes, faults
    )


def is_emptied(folds: Sequence[int] | None) -> bool:
    """Tells whether a split was set to no folds, as against left at its default of None."""
    return folds is not None and len(folds) == 0


def trains_on_everything(asked: Folds) -> bool:
    """Tells whether both val and test were set to no folds, so that nothing is held out."""
    return is_emptied(asked["val"]) and is_emptied(asked["test"])


def _files_by_name(folder: Folder) -> dict[str, dict[str, Path]]:
    """The "foa", "mic" and "metadata" files of the development set, by stem."""
    files: dict[str, dict[str, Path]] = {"foa": {}, "mic": {}, "metadata": {}}
    tables = {text for text in folder.texts if text.lower().endswith(".csv")}
    for file in (*folder.audio, *sorted(tables)):
        if not (match := _FILE.fullmatch(file)) or EVALUATION_SET.search(file):
            continue
        kind, name, path = match[1].lower(), match[2], folder.root / file
        kind = _OTHER_NAMES.get(kind, kind)
        if (kind == "metadata") == (file in tables) and files[kind].setdefault(name, path) != path:
            raise UserError(
                f"{files[kind][name]} and {path} have the same name. Keep one, or give the "
                "folder of a single dataset."
            )
    return files


def _choose_layouts(
    root: Path, files: Mapping[str, object], asked: tuple[str, ...] | None, prefer_foa: bool
) -> tuple[str, ...]:
    present = tuple(layout for layout in ("foa", "mic") if files[layout])
    if not present:
        raise UserError(
            f"{root} has no foa_dev, mic_dev or stereo_dev. An evaluation set is never trained "
            "on: use predict on its audio, then score."
        )
    for layout in asked or ():
        if layout not in present:
            raise UserError(
                f"{root} has no {layout.upper()} audio. Download {layout}_dev there, or train "
                f"with data.format={present[0]}."
            )
    return asked or (present[:1] if prefer_foa else present)


def identify(audio: Sequence[str], names: Collection[str]) -> _Edition:
    """Tells the challenges' datasets apart by the audio's paths and stems (`names`)."""
    if any(map(_CLIP.search, names)):
        return _STEREO
    if any(re.search(r"_ov\d$", name) for name in names):
        return _TAU_2020
    if any(re.search(r"dev-(train|test)-(sony|tau)/", file) for file in audio):
        return _STARSS
    # Flattened: TAU-NIGENS has six folds of rooms 1 and 2; STARSS numbers its rooms throughout.
    places = [(int(m[1]), int(m[2] or 1)) for name in names if (m := _FOLD.match(name))]
    folds, rooms = zip(*([p for p in places if p[0] != 5] or places or [(6, 1)]), strict=True)
    return _STARSS if max(folds) <= 4 and max(rooms) > 2 else _TAU_2021


def _choose_folds(
    root: Path, edition: _Edition, present: set[int], asked: Folds
) -> tuple[dict[str, set[int]], dict[str, str]]:
    """The folds of each split, and the error for each split whose folds are not there."""
    own = {**edition.folds, "train": present} if trains_on_everything(asked) else edition.folds
    wanted = {s: set(own[s] if asked[s] is None else asked[s] or ()) for s in SPLITS}
    chosen = {split: folds & present for split, folds in wanted.items()}
    for a, b in itertools.combinations(SPLITS, 2):
        if shared := chosen[a] & chosen[b]:
            raise UserError(
                f"data.{a}_folds ({folds_named(wanted[a])}) and data.{b}_folds "
                f"({folds_named(wanted[b])}) share {folds_named(shared)}. Set both, so that each "
                "fold is in one split."
            )
    faults = {}
    for split in SPLITS:
        absent = wanted[split] - present
        # Of the dataset's own folds, training needs any one, and validation can be held out.
        if absent and (asked[split] is not None or (split != "val" and not chosen[split])):
            faults[split] = (
                f"{root} has no audio of {folds_named(absent)}, which the {split} split needs; it "
                f"has {folds_named(present)}. Add it, or set data.{split}_folds."
            )
    if not wanted["train"]:
        faults["train"] = f"data.train_folds is empty. Choose from {folds_named(present)}."
    return chosen, faults


def _read_labels(path: Path, own: Sequence[str], classes: Sequence[str]) -> Frames:
    return renumbered(read_frames(path, centimetres=True, classes=len(own)), own, path, classes)
