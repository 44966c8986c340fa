"""Checks of the synthesisers' settings, which users know as `synth.<field>`."""

from numbers import Integral, Real

import numpy as np

from seldjax.errors import UserError

MAX_RECORDINGS = 100_000
MAX_SECONDS = 600
MAX_POLYPHONY = 16


def _within(value: object, low: float, high: float, kind: type = Real) -> bool:
    return isinstance(value, kind) and low <= value <= high  # type: ignore[operator]


def number(settings: object, field: str, low: float, high: float, *, whole: bool = False) -> None:
    if not _within(value := getattr(settings, field), low, high, Integral if whole else Real):
        kind = "a whole number" if whole else "a number"
        raise UserError(f"synth.{field} is {value!r}. Give {kind} from {low:,} to {high:,}.")


def interval(settings: object, field: str, low: float, high: float) -> None:
    value = getattr(settings, field)
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    if not (is_pair and _within(value[0], low, high) and _within(value[1], value[0], high)):
        raise UserError(
            f"synth.{field} is {value!r}. Give (lowest, highest), each from {low:,} to {high:,}."
        )


def counts(settings: object, *fields: str) -> None:
    for field in fields:
        number(settings, field, 0, MAX_RECORDINGS, whole=True)
    if not any(getattr(settings, field) for field in fields):
        names = ", ".join(f"synth.{field}" for field in fields)
        raise UserError(f"{names} are all 0, so there is nothing to make. Raise one of them.")


def placement(settings: object) -> None:
    """Checks the fields that both synthesisers have."""
    number(settings, "seconds", 1, MAX_SECONDS)
    number(settings, "polyphony", 1, MAX_POLYPHONY, whole=True)
    number(settings, "gap_seconds", 0, MAX_SECONDS)
    interval(settings, "snr_db", -20, 100)


def generator(seed: int, *key: int) -> np.random.Generator:
    """The random stream of one recording, so that no other recording or thread affects it."""
    if not _within(seed, 0, np.inf, Integral):
        raise UserError(f"seed is {seed!r}. Give a whole number, 0 or more.")
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
