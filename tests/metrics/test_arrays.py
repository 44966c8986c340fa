import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from seldjax.metrics.arrays import assign


@pytest.mark.parametrize("levels", [3, 1000])
def test_assignment_is_scipys_even_in_ties(levels):
    rng = np.random.default_rng(levels)
    a, b = np.sort(rng.integers(0, 300, (2, 900)))
    costs = rng.integers(0, levels, (900, 900)).astype(float)
    expected = []
    for key in range(300):
        i, j = np.flatnonzero(a == key), np.flatnonzero(b == key)
        rows, columns = linear_sum_assignment(costs[np.ix_(i, j)])
        expected += zip(i[rows], j[columns], costs[i[rows], j[columns]], strict=True)
    assert list(zip(*assign(a, b, lambda i, j: costs[i, j]), strict=True)) == expected
