"""The yardstick against NumPy's own least squares."""

import numpy as np
import pytest

from pipeline.fitting.least_squares import fit_least_squares


@pytest.mark.parametrize("count", [10, 60])
def test_it_is_the_shortest_weighted_fit_with_fewer_rows_than_inputs_or_more(count):
    rng = np.random.default_rng(0)
    matrix = np.float32(rng.normal(size=(80, 30)) * rng.lognormal(size=30))
    target, weights, rows = rng.normal(size=80), rng.random(80) + 0.1, np.arange(count)
    line = fit_least_squares(matrix, target, weights, rows)

    root = np.sqrt(weights[rows])
    x = matrix - np.average(matrix[rows], 0, weights[rows])
    x /= np.linalg.norm(x[rows] * root[:, None], axis=0)
    mean = np.average(target[rows], weights=weights[rows])
    slopes = np.linalg.lstsq(x[rows] * root[:, None], root * (target[rows] - mean), rcond=1e-9)[0]
    np.testing.assert_allclose(line.predict(matrix, np.arange(80)), mean + x @ slopes, atol=1e-5)
