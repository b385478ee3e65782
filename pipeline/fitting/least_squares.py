"""Linear fits in closed form: the yardstick, and the scale of the noise."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from pipeline.engine.levels import Coded, codes_of
from pipeline.engine.losses import Loss
from pipeline.engine.minibatches import DeviceData
from pipeline.fitting.prefitting import effects_beside_a_line
from pipeline.tables.split import in_blocks

BLOCK_FLOATS = 2**22
RIDGE = 1e-9  # this trace picks the shortest solution where columns are redundant


@dataclass(frozen=True)
class Line:
    weights: np.ndarray  # (feature,), on the encoded matrix
    intercept: float
    coded: tuple[Coded, ...]
    effects: np.ndarray  # (code,); a coded column's own weight is 0

    def predict(self, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
        blocks = (matrix[block] for block in _blocks(rows, matrix.shape[1]))
        parts = [x @ self.weights + _by_row(self.effects, self.coded, x) for x in blocks]
        return np.concatenate(parts) + self.intercept


def _by_row(effects: np.ndarray, coded: tuple[Coded, ...], matrix: np.ndarray) -> np.ndarray:
    return effects[codes_of(coded, torch.from_numpy(matrix)).numpy()].sum(1)


def _blocks(rows: np.ndarray, width: int) -> list[np.ndarray]:
    return in_blocks(rows, max(1, BLOCK_FLOATS // width))


def fit_least_squares(
    matrix: np.ndarray,
    target: np.ndarray,
    row_weights: np.ndarray,
    rows: np.ndarray,
    coded: tuple[Coded, ...] = (),
) -> Line:
    """By the normal equations, summed in float64 a block at a time.

    The levels of coded columns get shrunken effects, since many have too few rows for a mean.
    """
    effects = _level_effects(matrix, target, row_weights, rows, coded)
    target = target - _by_row(effects, coded, matrix)
    width, count = matrix.shape[1], row_weights[rows].sum()
    mean_target = row_weights[rows] @ target[rows] / count
    if len(rows) < width:
        x = matrix[rows].astype(float)
        x[:, [each.place for each in coded]] = 0
        weights, mean = _through_the_rows(x, target[rows] - mean_target, row_weights[rows])
        return Line(weights, float(mean_target - mean @ weights), coded, effects)
    gram, moment, total = np.zeros((width, width)), np.zeros(width), np.zeros(width)
    for block in _blocks(rows, width):
        root = np.sqrt(row_weights[block])
        x = matrix[block] * root[:, None]
        x[:, [each.place for each in coded]] = 0
        gram += x.T @ x
        moment += (root * (target[block] - mean_target)) @ x
        total += root @ x
    mean = total / count
    gram -= count * np.outer(mean, mean)
    length = np.sqrt(np.maximum(gram.diagonal(), 0))
    length[length == 0] = 1
    unit = gram / np.outer(length, length) + RIDGE * np.eye(width)
    weights = np.linalg.solve(unit, moment / length) / length
    return Line(weights, float(mean_target - mean @ weights), coded, effects)


def _through_the_rows(
    x: np.ndarray, centred_target: np.ndarray, row_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same slopes, and the inputs' means, from an equation a row: w = Xᵀ(XXᵀ + λI)⁻¹y."""
    mean, root = np.average(x, 0, row_weights), np.sqrt(row_weights)
    centred = (x - mean) * root[:, None]
    length = np.where(np.ptp(x, 0) > 0, np.linalg.norm(centred, axis=0), np.inf)
    unit = centred / length
    dual = np.linalg.solve(unit @ unit.T + RIDGE * np.eye(len(x)), root * centred_target)
    return dual @ unit / length, mean


def _level_effects(
    matrix: np.ndarray,
    target: np.ndarray,
    row_weights: np.ndarray,
    rows: np.ndarray,
    coded: tuple[Coded, ...],
) -> np.ndarray:
    if not coded:
        return np.empty(0)
    x, y = torch.from_numpy(matrix), torch.tensor(target)
    data = DeviceData(x, y, x.new_zeros(()), x.new_ones(()), row_weights)
    return effects_beside_a_line(data, rows, coded, Loss()).effects.numpy()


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
