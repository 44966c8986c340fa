"""The `score` command: any system's files in, a report out. No model and no JAX."""

import dataclasses
import os
from pathlib import Path

from seldjax.commands.score.reference import find_beside, kind_of_reference
from seldjax.commands.score.sed import score_sed
from seldjax.commands.score.seld import score_located_events, score_seld
from seldjax.errors import UserError, require
from seldjax.events import ANNOTATED
from seldjax.formats.classes import read_classes
from seldjax.formats.label_files import LabelOptions
from seldjax.formats.outputs import SED_TABLE, OutputFolder
from seldjax.formats.positions import ARRAY_FILE, read_array
from seldjax.metrics.report import Report
from seldjax.metrics.seld import METRICS as SELD_METRICS
from seldjax.microphones import TETRAHEDRON

METRICS = (*SELD_METRICS, "sed")


def score(
    ref: Path,
    pred: Path,
    *,
    metric: str | None = None,
    classes: int | Path | None = None,
    durations: Path | None = None,
    ref_columns: str | None = None,
    pred_columns: str | None = None,
    intervals: bool = False,
    label_column: str | None = None,
    min_confidence: float | None = None,
    array: str | os.PathLike | None = None,
) -> Report:
    """Scores the files at `pred` against those at `ref`. `docs/formats.md` says what they can be.

    Args:
        metric: by default the one that fits the labels.
        classes: their number (SELD only), or a file of their names. By default any
            `classes.txt` in or beside `ref`.
        durations: SED only: a table of each clip's seconds, for PSDS.
        ref_columns, pred_columns: SELD only: whether six columns are "polar" or "cartesian".
        intervals: SELD only: adds jackknife bounds, such as `seld_low` and `seld_high`.
        label_column, min_confidence: how to read a reference of events, as in `config.data`.
        array: SELD only: folds both sides to what this `data.array` can tell. By default any
            `array.csv` in or beside `ref`.
    """
    if metric not in (None, *METRICS):
        raise UserError(f"--metric is {metric!r}, but must be one of {', '.join(METRICS)}.")
    ref, pred = Path(ref), Path(pred)
    for flag, path in [("--ref", ref), ("--pred", pred)]:
        if not path.exists():
            raise UserError(f"{flag} {path} does not exist.")
    found = find_beside(ref, "classes.txt") if classes is None else None
    known = _read_classes(found or classes)
    if len(set(OutputFolder(pred).models.values())) > 1:
        raise UserError(f"A predict into {pred} has not finished. Run it again first.")
    options = LabelOptions(label_column, min_confidence)
    kind = kind_of_reference(ref, options)
    if metric is None and (kind == "events" or (pred / SED_TABLE).is_file()):
        metric = "sed"
    if metric != "sed":
        require(kind != "events", f"{ref} has events with no directions. Use --metric sed.")
        if durations:
            raise UserError("--durations is for SED, not for SELD. Add --metric sed.")
        given = array or find_beside(ref, ARRAY_FILE)
        stated = read_array(os.fspath(given)) if given else TETRAHEDRON
        columns = {"ref": ref_columns, "pred": pred_columns}
        if kind == "directions":
            report = score_located_events(
                ref, pred, metric, known, pred_columns, intervals, options, stated
            )
        else:
            report = score_seld(ref, pred, metric, known, columns, intervals, stated)
    elif ref_columns or pred_columns or intervals or array:
        raise UserError("--ref-columns, --pred-columns, --intervals and --array are for SELD.")
    elif isinstance(known, int):
        raise UserError("SED classes have names. Give --classes a file with one on each line.")
    else:
        report = score_sed(ref, pred, known, Path(durations) if durations else None, options)
    notes = [f"The classes are those of {found}. --classes gives others."] * bool(found)
    return dataclasses.replace(report, notes=(*report.notes, *notes))


def _read_classes(classes: int | Path | None) -> int | tuple[str, ...] | None:
    if classes is None or isinstance(classes, int):
        return classes
    return tuple(name for name in read_classes(Path(classes)) if name.lower() != ANNOTATED)
