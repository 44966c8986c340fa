"""Thresholds that a user states, or that meet a stated precision or recall."""

import difflib
from collections.abc import Mapping, Sequence

import numpy as np

from seldjax.decoding import tuning
from seldjax.display.phrases import some
from seldjax.errors import UserError, require
from seldjax.formats.classes import spelt_as
from seldjax.metrics.arrays import ratio

Threshold = float | str | Mapping[str, float]
SWEEP = np.r_[0.03, np.arange(1, 20) / 20, 0.98]


def stated(threshold: Threshold, classes: Sequence[str], own: Sequence[float]) -> list[float]:
    """Returns each class's threshold. A class that is not named keeps its `own`.

    `threshold` is one number, a number by name, or either as text: "0.4", "dog=0.3,cat=0.6", or
    "0.4,dog=0.3" for every other class too.
    """
    given: Mapping = {None: threshold}
    if isinstance(threshold, str | Mapping):
        given = _parse(threshold) if isinstance(threshold, str) else threshold
    values = [_checked(given[None])] * len(classes) if None in given else list(own)
    names = [name for name in given if name is not None]
    for name, spelt in zip(names, spelt_as(list(map(str, names)), classes), strict=True):
        if spelt not in classes:
            close = difflib.get_close_matches(spelt, classes, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"They are {some(classes, 20)}."
            raise UserError(f"--threshold names {name!r}, which is no class of this run. {hint}")
        values[classes.index(spelt)] = _checked(given[name])
    return values


def _parse(text: str) -> dict[str | None, str]:
    found: dict[str | None, str] = {}
    held = ""
    for part in text.split(","):
        name, equals, value = (held + part).rpartition("=")
        if equals or not (held or found or part.strip(" .0123456789")):
            found[name.strip() if equals else None], held = value, ""
        else:  # a comma within a name
            held += f"{part},"
    return {None: text} if held else found


def _checked(value: object) -> float:
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        number = np.nan
    require(
        0 <= number <= 1,
        f"--threshold has {value!r}. Give a number from 0 to 1, or some by class: dog=0.3,cat=0.6.",
    )
    return number


def meeting(tallies: np.ndarray, goal: str, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Chooses from `SWEEP` each class's threshold for a "precision" or "recall" of `least`.

    `tallies` is (thresholds, 3, classes): hits, references and detections. Of the thresholds that
    reach the goal, the best in the other score wins, and if none does, the one that comes nearest.
    A class with few references follows all classes together. Also returns which reach the goal.
    """
    is_rare = tallies[:, 1].max(axis=0) < tuning.MIN_EXAMPLES
    tallies = np.where(is_rare, tallies.sum(axis=2, keepdims=True), tallies)
    hits, references, detections = tallies.swapaxes(0, 1)
    precision, recall = ratio(hits, detections, 0), ratio(hits, references, 0)
    wanted, other = (precision, recall) if goal == "precision" else (recall, precision)
    merit = np.where(wanted >= least, 2 + other + wanted / 1e6, wanted + other / 1e6)
    return SWEEP[[*map(tuning.middle_of_best, merit.T)]], wanted.max(axis=0) >= least
