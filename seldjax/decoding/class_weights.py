"""The class-based ensemble: a mean of its members' outputs, with weights for each class."""

from collections.abc import Iterable

import numpy as np

from seldjax.decoding.tracks import align_tracks

PULL_TO_EQUAL = 0.1  # as a share of the best member's squared error


def aligned(outputs: np.ndarray) -> np.ndarray:
    """(members, frames, tracks, classes, values), with tracks in the first member's order."""
    return align_tracks(outputs, outputs[:1])


def combine(outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The ensemble's outputs, from its members' and their (members, classes) weights."""
    if len(outputs) == 1:
        return outputs[0]
    return np.einsum("mftcv,mc->ftcv", aligned(outputs), weights.astype(np.float32))


def fit_class_weights(residuals: Iterable[np.ndarray]) -> np.ndarray:
    """The (members, classes) weights of least squared error, from (members, n, classes) errors.

    They are not negative and sum to 1, and are pulled towards equal ones, since a class has few
    held-out events.
    """
    from scipy.optimize import nnls

    products = sum(np.einsum("mnc,knc->cmk", r, r, dtype=np.float64) for r in residuals)
    columns = []
    for errors in np.asarray(products):
        errors = errors / (errors.diagonal().max() + 1e-30)
        ridge = PULL_TO_EQUAL * errors.diagonal().min() + 1e-9
        factor = np.linalg.cholesky(errors + ridge * np.eye(len(errors)))
        # Minimising w'Ew - 2 sum(w) over w >= 0 gives the simplex's answer, up to its scale.
        weights, _ = nnls(factor.T, np.linalg.solve(factor, np.ones(len(errors))))
        columns.append(weights / weights.sum())
    return np.transpose(columns)
