"""Scores SELD label files."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seldjax import limits
from seldjax.commands.score.names import files_by_name, match, unmatched_notes
from seldjax.commands.score.reference import read_reference
from seldjax.datasets import tau_starss
from seldjax.decoding.accdoa import events_to_frames
from seldjax.display.phrases import counted, folds_named, some
from seldjax.errors import UserError, require
from seldjax.events import FRAME_SECONDS, Frames, annotated_spans, events_within
from seldjax.formats.classes import STARSS, TAU_NIGENS_2020, TAU_NIGENS_2021
from seldjax.formats.label_files import LabelOptions
from seldjax.formats.outputs import COUNTS, TABLE
from seldjax.formats.seld_labels import has_stereo_header, read_frame_files
from seldjax.metrics import seld
from seldjax.metrics.report import Report
from seldjax.microphones import STEREO, MicArray

_OUR_TABLES = (TABLE, COUNTS)
_PRESETS = {
    "dcase2020": TAU_NIGENS_2020,
    "dcase2021": TAU_NIGENS_2021,
    "dcase2022": STARSS,
    "dcase2024": STARSS,
    "dcase2025": STARSS,
}


def score_seld(
    ref: Path,
    pred: Path,
    metric: str | None,
    classes: int | tuple[str, ...] | None,
    columns: Mapping[str, str | None],
    intervals: bool,
    array: MicArray,
) -> Report:
    """Scores the challenges' files. With no `metric`, their names and columns choose one."""
    ref_files, pred_files, unmatched = _pair_files(ref, pred)

    def read(side: str, **options: Any) -> list[Frames]:
        paths = list((ref_files if side == "ref" else pred_files).values())
        flag, is_ref = f"--{side}-columns", side == "ref"
        return read_frame_files(
            paths, columns=columns[side], flag=flag, centimetres=is_ref, **options
        )

    if metric is None:
        edition = tau_starss.identify(list(ref_files), [Path(name).stem for name in ref_files])
        metric = edition.metric
        if metric != "dcase2025" and all(_have_distance(read(side)) for side in columns):
            is_stereo = has_stereo_header(next(iter(ref_files.values())))
            metric = seld.with_distance(STEREO if is_stereo else array)
    notes = []
    if classes is None:
        classes = len(_PRESETS[metric])
        notes.append(f"{classes} classes, the default of {metric}. --classes sets another number.")
    if isinstance(classes, int):
        if not 1 <= classes <= limits.MAX_CLASSES:
            raise UserError(f"--classes is {classes}, but must be 1 to {limits.MAX_CLASSES:,}.")
        classes = tuple(map(str, range(classes)))
    form = {"need_distance": seld.METRICS[metric].distance, "stereo": metric == "dcase2025"}
    references, predictions = (read(side, classes=len(classes), **form) for side in columns)
    by_name = dict(zip(pred_files, predictions, strict=True))
    pairs = [(r, by_name.get(n, Frames.of())) for n, r in zip(ref_files, references, strict=True)]
    report = _report(pairs, metric, classes, [*notes, *unmatched], intervals, array)
    if folds := {fold for name in ref_files if (fold := _fold(name)) is not None}:
        return dataclasses.replace(report, title=f"{report.title}, {folds_named(folds)}")
    return report


def score_located_events(
    ref: Path,
    pred: Path,
    metric: str | None,
    classes: int | tuple[str, ...] | None,
    pred_columns: str | None,
    intervals: bool,
    options: LabelOptions,
    array: MicArray,
) -> Report:
    """Scores the challenges' files against a user's own table of events with directions."""
    require(not isinstance(classes, int), f"{ref} names its classes. Give --classes a classes.txt.")
    given = None if isinstance(classes, int) else classes
    labels, notes = read_reference(ref, [], options, classes=given, directions=True)
    names = given or tuple(sorted(set().union(*(each.classes for each in labels.values()))))
    files = {n: p for n, p in files_by_name(pred, [".csv"]).items() if n not in _OUR_TABLES}
    places = match(list(files), list(labels), pred)
    require(bool(places), f"No file of {pred} has the name of a recording in {ref}.")
    paths = [files[name] for name in places]
    read = read_frame_files(paths, columns=pred_columns, flag="--pred-columns", classes=len(names))
    predictions = dict(zip(places.values(), read, strict=True))
    splits = {each.split for place, each in enumerate(labels.values()) if place in predictions}
    pairs, missing = [], []
    for place, (name, each) in enumerate(labels.items()):
        if each.split not in splits:  # as only the folds that are predicted count
            continue
        missing += [name] * (place not in predictions)
        found = predictions.get(place, Frames.of())
        for start, stop in annotated_spans(each.events) or [(0, limits.MAX_SECONDS)]:
            first, end = round(start / FRAME_SECONDS), round(stop / FRAME_SECONDS)
            inside = found[(found.frame >= first) & (found.frame < end)]
            truth = events_to_frames(events_within(each.events, start, stop), names)
            pairs.append((truth, dataclasses.replace(inside, frame=inside.frame - first)))
    has_distance = all(map(_have_distance, zip(*pairs, strict=True)))
    notes += unmatched_notes(missing, [name for name in files if name not in places])
    notes += ["Classes are the reference's labels in order. --classes gives the run's."] * (
        not given
    )
    metric = metric or (seld.with_distance(array) if has_distance else "dcase2021")
    require(
        has_distance or not seld.METRICS[metric].distance,
        f"{metric} needs distances on both sides.",
    )
    return _report(pairs, metric, names, notes, intervals, array)


def _have_distance(files: Sequence[Frames]) -> bool:
    distances = Frames.concatenate(files).distance
    return len(distances) > 0 and bool(np.isfinite(distances).all())


def _distance_notes(pairs: list[tuple[Frames, Frames]]) -> list[str]:
    true, found = (Frames.concatenate(side).distance for side in zip(*pairs, strict=True))
    if not len(true) or not len(found) or np.median(found) <= 30 * np.median(true):
        return []
    return [
        "The predicted distances seem to be centimetres, but are scored as metres, as the "
        "official tool does. Divide them by 100."
    ]


def _report(
    pairs: list[tuple[Frames, Frames]],
    metric: str,
    classes: Sequence[str],
    notes: Sequence[str],
    intervals: bool,
    array: MicArray,
) -> Report:
    pairs = [(array.fold_frames(truth), array.fold_frames(found)) for truth, found in pairs]
    report = seld.report(pairs, metric=metric, classes=classes, with_intervals=intervals)
    if metric == "dcase2024":
        notes = [*notes, *_distance_notes(pairs)]
    title = f"{metric}, {counted(len(pairs), 'file')}, {len(classes)} classes"
    return Report(report.overall, report.by_class, title, (*notes, *report.notes, *array.folding))


def _pair_files(ref: Path, pred: Path) -> tuple[dict[str, Path], dict[str, Path], list[str]]:
    """The references to score and their predictions, both by the reference's name, and notes."""
    references, predictions = (files_by_name(path, [".csv"]) for path in (ref, pred))
    if not ref.is_dir() and not pred.is_dir():
        return references, {ref.name: pred}, []
    predictions = {name: path for name, path in predictions.items() if name not in _OUR_TABLES}
    names = list(references)
    places = match(list(predictions), names, pred)
    if not places:
        raise UserError(
            f"No file of {pred} ({some(predictions, 1)}) has the name of one in "
            f"{ref} ({some(names, 1)}). Name each prediction after its reference."
        )
    paired = {names[place]: predictions[name] for name, place in places.items()}
    folds = set(map(_fold, paired))
    references = {name: path for name, path in references.items() if _fold(name) in folds}
    missing = [name for name in references if name not in paired]
    return references, paired, unmatched_notes(missing, [n for n in predictions if n not in places])


def _fold(name: str) -> int | None:
    found = re.match(r"fold(\d+)_", Path(name).name, re.IGNORECASE)
    return int(found[1]) if found else None
