"""Choosing settings on a small validation split without fitting its noise."""

import numpy as np

MIN_EXAMPLES = 10  # A class with fewer reference events keeps its defaults.


def smooth(merit: np.ndarray) -> np.ndarray:
    """Averages (thresholds, ...) with its neighbours, so that a plateau beats a lucky spike."""
    padded = np.concatenate([merit[:1], merit, merit[-1:]])
    return (padded[:-2] + 2 * merit + padded[2:]) / 4


def clear_gain(examples: np.ndarray, scale: float) -> np.ndarray:
    """The gain that a class must show, which shrinks as chance does with more examples."""
    return np.where(examples >= MIN_EXAMPLES, scale / np.sqrt(np.maximum(examples, 1)), np.inf)
