"""Scores SED files: an events table, frame scores, both, or a table for each operating point."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from seldjax import limits
from seldjax.commands.score.names import files_by_name, match, unmatched_notes
from seldjax.commands.score.parts import ScoredParts
from seldjax.commands.score.reference import read_reference
from seldjax.decoding.sed import DEFAULT_THRESHOLD, threshold
from seldjax.display.phrases import counted, some
from seldjax.errors import UserError, require
from seldjax.events import ANNOTATED, Event, FrameScores, Spans, annotated_spans
from seldjax.formats import event_tables
from seldjax.formats.classes import ADD_CLASS, DESED
from seldjax.formats.files import find_files
from seldjax.formats.frame_scores import read_scores
from seldjax.formats.label_files import LabelOptions, read_label_file
from seldjax.formats.outputs import SED_TABLE, OutputFolder
from seldjax.formats.tables import read_first_row, read_table
from seldjax.metrics import psds, sed
from seldjax.metrics.report import Report

_RAVEN_COLUMNS = {"selection": (), "begin file": ("begin path",)}


@dataclasses.dataclass
class _Truth:
    """The reference, which reads predictions into its own numbering of clips and classes."""

    path: Path
    classes: tuple[str, ...]
    spans: Spans
    clips: list[str]  # the reference's own, then those that only the durations table has
    listed: int  # how many are its own
    durations: np.ndarray | None
    spans_of: dict[int, list[tuple[float, float]]]  # the `annotated` spans of clips that have any
    tags: dict[int, list[str]]  # of the weakly labelled clips
    notes: list[str]
    strangers: set[str] = dataclasses.field(default_factory=set)  # predicted, but in no table

    def scored_parts(self) -> ScoredParts:
        """Each clip whole, or its `annotated` spans. A weakly labelled one has no times."""
        whole = [(0.0, np.inf)]
        timed = (clip for clip in range(len(self.clips)) if clip not in self.tags)
        rows = [(clip, *span) for clip in timed for span in self.spans_of.get(clip, whole)]
        clips, starts, stops = np.array(rows, float).reshape(-1, 3).T
        return ScoredParts(clips.astype(int), starts, stops)

    def places(self, names: Sequence[str], source: Path) -> dict[str, int]:
        places = match(names, self.clips, source)
        if names and not places:
            raise UserError(
                f"No clip of {source} ({some(names, 1)}) is in {self.path} (which has "
                f"{some(self.clips, 1)}). Check that both are of the same set."
            )
        self.strangers.update(name for name in names if name not in places)
        return places

    def read_events(self, path: Path) -> Spans:
        if selections := _read_raven(path, self.classes):
            names = list(selections)
            spans = event_tables.to_spans(selections.values(), self.classes)
        else:
            names, spans = event_tables.read_spans(path, self.classes)
        places = self.places(names, path)
        clip = np.array([places.get(name, -1) for name in names], np.int64)[spans.clip]
        return dataclasses.replace(spans, clip=clip)[clip >= 0]

    def read_scores(self, path: Path) -> FrameScores:
        scores, names = read_scores(path)
        if unknown := [name for name in names if name not in self.classes]:
            raise UserError(f"{path}: {some(unknown)} is no class. Correct it, or {ADD_CLASS}.")
        needed = (self.classes[label] for label in np.unique(self.spans.label))
        if absent := [name for name in needed if name not in names]:
            raise UserError(f"{path} has no scores for {some(absent)}. Add a column for each.")
        values = np.zeros((len(scores.values), len(self.classes)))
        values[:, [self.classes.index(name) for name in names]] = scores.values
        return FrameScores(scores.edges, values)


def _read_raven(path: Path, classes: Sequence[str] | None = None) -> dict[str, list[Event]]:
    """Each file's events, if this is a Raven selection table that names its files."""
    if not read_first_row(path, _RAVEN_COLUMNS, _RAVEN_COLUMNS):
        return {}
    found = read_label_file(path, LabelOptions(min_confidence=0), classes=classes)
    return {str(name): labels.events for name, labels in found.items()}


def score_sed(
    ref: Path,
    pred: Path,
    classes: tuple[str, ...] | None,
    durations: Path | None,
    options: LabelOptions,
) -> Report:
    """Scores SED predictions: an events table, frame scores, or a table for each threshold.

    `durations` is a table of each clip's length in seconds. With no `classes`, they are the
    reference's labels and DESED's ten.
    """
    tables, scores = _find_predictions(pred)
    finished = {*OutputFolder(pred).finished}
    predicted = finished or {
        n for table in tables[:1] for n in _read_raven(table) or event_tables.read_filenames(table)
    }
    truth = _read_truth(ref, classes, durations, sorted(predicted or scores), options)
    if finished and not scores:  # an events table alone does not show which clips were left out
        heard = set(match(sorted(finished), truth.clips, pred).values())
        missing = [truth.clips[place] for place in range(truth.listed) if place not in heard]
        truth.notes += unmatched_notes(missing, [])
    if len(tables) > 1:
        report = _score_operating_points(truth, tables, pred)
    elif scores:
        report = _score_frames(truth, tables, scores, pred)
    else:
        report = _score_events(truth, truth.read_events(tables[0]), truth.durations)
    # DESED's classes are accepted by default, but get no row unless the reference has them.
    shown = classes or {truth.classes[i] for i in truth.spans.label}.union(*truth.tags.values())
    by_class = {name: row for name, row in report.by_class.items() if name in shown}
    notes = [*report.notes, *truth.notes, *unmatched_notes([], sorted(truth.strangers))]
    if classes is None:
        notes.append(f"{len(truth.classes)} classes: the reference's labels and DESED's ten.")
    title = f"sed, {counted(truth.listed, 'clip')}"
    return Report(report.overall, by_class, title, tuple(notes))


def _read_truth(
    path: Path,
    classes: tuple[str, ...] | None,
    durations: Path | None,
    predicted: Sequence[str],
    options: LabelOptions,
) -> _Truth:
    labels, notes = read_reference(path, predicted, options, classes=classes)
    classes = classes or tuple(sorted(set(DESED).union(*(e.classes for e in labels.values()))))
    limits.check(len(classes), limits.MAX_CLASSES, f"The number of classes in {path} and DESED")
    if any(each.split for each in labels.values()):  # as in SELD only the predicted folds count
        stated = [each.split for each in labels.values()]
        splits = {stated[place] for place in match(predicted, list(labels), path).values()}
        labels = {name: each for name, each in labels.items() if each.split in splits} or labels
        notes.append(
            f"Only the splits that have predictions count: {some(sorted(map(str, splits)))}."
        )
    clips, each_clip = list(labels), list(enumerate(labels.values()))
    events = ([e for e in each.events if e.label != ANNOTATED] for each in labels.values())
    own = functools.partial(
        _Truth,
        path=path,
        classes=classes,
        spans=event_tables.to_spans(events, classes),
        listed=len(labels),
        spans_of={i: spans for i, each in each_clip if (spans := annotated_spans(each.events))},
        tags={i: each.tags for i, each in each_clip if each.tags is not None},
        notes=notes,
    )
    if durations is None:
        return own(clips=clips, durations=None)
    seconds = event_tables.read_durations(durations)
    places = match(list(seconds), clips, durations)
    names = {clips[place]: name for name, place in places.items()}
    if absent := [clip for clip in clips if clip not in names]:
        raise UserError(f"{durations} has no duration for {some(absent)}. Add a row for each.")
    clips += [name for name in seconds if name not in places]
    lengths = np.array([seconds[names.get(clip, clip)] for clip in clips])
    return own(clips=clips, durations=lengths)


def _find_predictions(pred: Path) -> tuple[list[Path], dict[str, Path]]:
    """The events tables at `pred`, and its frame scores by name."""
    if not pred.is_dir():
        return [pred], {}
    if (pred / SED_TABLE).is_file():
        scores = pred / "scores"
        has_scores = find_files(scores, [".tsv"])
        return [pred / SED_TABLE], files_by_name(scores, [".tsv"]) if has_scores else {}
    files = files_by_name(pred, [".tsv", ".csv"])
    first = read_table(next(iter(files.values())), ("onset", "offset"), event_tables.SYNONYMS)
    return (list(files.values()), {}) if "file" in first and "label" in first else ([], files)


def _score_events(
    truth: _Truth,
    events: Spans,
    durations: np.ndarray | None,
    scores: Sequence[FrameScores] | None = None,
) -> Report:
    if durations is not None and len(spans := truth.spans):
        require(
            np.mean(spans.onset > durations[spans.clip]) <= 0.5,
            f"{truth.path}: most events start after their clip ends. Give times and durations in "
            "seconds, not milliseconds or samples, from the start of each file.",
        )
    tags = None
    if truth.tags:  # a weakly labelled clip holds the classes that have an event in it
        listed = np.array([np.isin(truth.classes, names) for names in truth.tags.values()])
        heard = np.zeros((len(truth.clips), len(truth.classes)), bool)
        heard[events.clip, events.label] = True
        tags = sed.count_tags(listed, heard[list(truth.tags)])
    scored = truth.scored_parts()
    reference, found = scored.events(truth.spans), scored.events(events)
    report = sed.report(
        reference,
        found,
        truth.classes,
        durations=None if durations is None else scored.durations(durations),
        scores=scored.scores(scores) if scores and len(reference) else None,
        tags=tags,
    )
    annotated = events.clip < truth.listed
    if annotated.all():
        return report
    # psds_eval takes a clip that only the durations table has as silent; sed_eval skips it.
    own = sed.report(reference, scored.events(events[annotated]), truth.classes)
    rows = [report.overall, *report.by_class.values()]
    for row, source in zip(rows, [own.overall, *own.by_class.values()], strict=True):
        row.update({key: source[key] for key in source if key.startswith(("event", "segment"))})
    note = "Detections in clips that only --durations lists count in the intersection scores alone."
    return dataclasses.replace(report, notes=(*report.notes, note))


def _score_frames(truth: _Truth, tables: list[Path], files: dict[str, Path], pred: Path) -> Report:
    places = truth.places(list(files), pred)
    found = {place: truth.read_scores(files[name]) for name, place in places.items()}
    nothing = FrameScores(np.zeros(1), np.zeros((0, len(truth.classes))))
    scores = [found.get(place, nothing) for place in range(len(truth.clips))]
    missing = [truth.clips[place] for place in range(truth.listed) if place not in found]
    notes = unmatched_notes(missing, [])
    if truth.durations is None:
        durations = np.array([clip.edges[-1] for clip in scores])
        unscored = truth.spans[~np.isin(truth.spans.clip, list(found))]
        np.maximum.at(durations, unscored.clip, unscored.offset)
        notes.append("With no --durations, each clip lasts until the end of its frame scores.")
    else:  # A clip with neither a reference nor scores is not part of the set.
        used = [place < truth.listed or place in found for place in range(len(scores))]
        durations = truth.durations * used
    if not tables:
        notes.append(f"F-scores are at a threshold of {DEFAULT_THRESHOLD}, with no filter.")
    events = truth.read_events(tables[0]) if tables else threshold(scores)
    report = _score_events(truth, events, durations, scores)
    return dataclasses.replace(report, notes=(*report.notes, *notes))


def _score_operating_points(truth: _Truth, tables: list[Path], pred: Path) -> Report:
    if truth.durations is None:
        raise UserError(
            f"{pred} holds {len(tables)} events tables, whose PSDS needs the clips' lengths. "
            "Add --durations, or give one table as --pred."
        )
    scored = truth.scored_parts()
    reference, durations = scored.events(truth.spans), scored.durations(truth.durations)
    points = [scored.events(truth.read_events(table)) for table in tables]
    rocs = psds.over_operating_points(
        reference,
        points,
        durations,
        classes=len(truth.classes),
        scenarios=psds.scenarios_for(durations) | psds.DCASE2020,
    )
    notes = [f"PSDS is over {len(points)} operating points. For F-scores, give one table."]
    for side, group in [("reference", [reference]), ("predicted", points)]:
        merged = sum(np.sum(s.offset > s.onset) - len(sed.merge_overlaps(s)) for s in group)
        if merged:
            notes.append(f"Merged {merged} of the {side} events into others of their class.")
    return Report({name: roc.value for name, roc in rocs.items()}, {}, notes=tuple(notes))
