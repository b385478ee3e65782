"""Linear fits in closed form: the yardstick, and the scale of the noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

BLOCK_FLOATS = 2**22


@dataclass(frozen=True)
class Line:
    weights: np.ndarray  # (feature,), on the encoded matrix
    intercept: float

    def predict(self, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
        parts = [matrix[block] @ self.weights for block in _blocks(rows, matrix.shape[1])]
        return np.concatenate([*parts, []]) + self.intercept


def _blocks(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    size = max(1, BLOCK_FLOATS // width)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def fit_least_squares(
    matrix: np.ndarray, target: np.ndarray, row_weights: np.ndarray, rows: np.ndarray
) -> Line:
    """By the normal equations, summed in float64 a block at a time."""
    width, count = matrix.shape[1], row_weights[rows].sum()
    mean_target = row_weights[rows] @ target[rows] / count
    gram, moment, total = np.zeros((width, width)), np.zeros(width), np.zeros(width)
    for block in _blocks(rows, width):
        root = np.sqrt(row_weights[block])
        x = matrix[block] * root[:, None]
        gram += x.T @ x
        moment += (root * (target[block] - mean_target)) @ x
        total += root @ x
    mean = total / count
    gram -= count * np.outer(mean, mean)
    length = np.sqrt(np.maximum(gram.diagonal(), 0))
    length[length == 0] = 1
    # The trace of ridge picks the shortest solution where columns are redundant.
    unit = gram / np.outer(length, length) + 1e-9 * np.eye(width)
    weights = np.linalg.solve(unit, moment / length) / length
    return Line(weights, float(mean_target - mean @ weights))


def noise_deviation(sample: np.ndarray, target: np.ndarray) -> float:
    """The deviation of the bulk of the rows around a line that ignores the outliers."""
    x = np.column_stack([sample / np.maximum(np.abs(sample).max(0), 1e-30), np.ones(len(sample))])
    residual = target - np.median(target)
    floor = 1e-3 * (np.median(np.abs(residual)) or np.abs(residual).mean() or 1)
    if 2 * x.shape[1] < len(x):  # with fewer rows, a line would pass through most of them
        for _ in range(10):  # least absolute deviations, by reweighting
            weighted = x.T / np.maximum(np.abs(residual), floor)
            gram = weighted @ x
            gram += 1e-10 * np.trace(gram) / math.sqrt(len(gram)) * np.eye(len(gram))
            residual = target - x @ np.linalg.solve(gram, weighted @ target)
    return float(max(1.4826 * np.median(np.abs(residual)), 10 * floor))
