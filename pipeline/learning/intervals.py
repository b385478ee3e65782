"""Conformal intervals, whose width follows a small model of the absolute residual.

Copied into each logged model, so it imports NumPy alone.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

MOST_ROWS = 20_000  # enough for a model this small, and for any coverage up to 99.99%
MOST_INPUTS = 8
KNOTS = (0.01, 0.25, 0.5, 0.75, 0.99)
RIDGE = 20.0  # in rows: a bend needs about this much evidence
PARTS = 4


@dataclass(frozen=True)
class Intervals:
    """log width = level + a piecewise-linear term for the prediction and for a few inputs."""

    level: float
    inputs: list[int]  # columns of the encoded matrix
    knots: list[list[float]]  # (1 + input, knot); the prediction comes first
    heights: list[list[float]]
    scores: list[float]  # |residual| / width on rows that the width was not fitted to, ascending

    def width(self, matrix: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        columns = [prediction, *matrix[:, self.inputs].T]
        terms = map(np.interp, columns, self.knots, self.heights)
        return np.exp(self.level + sum(terms))

    def supports(self, coverage: float) -> bool:
        return len(self.scores) >= rows_needed(coverage)

    def half_width(self, matrix: np.ndarray, prediction: np.ndarray, coverage: float) -> np.ndarray:
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be above 0 and below 1, such as 0.9, not {coverage}.")
        if not self.supports(coverage):
            raise ValueError(
                f"a coverage of {coverage:g} needs {rows_needed(coverage):,} validation rows, and "
                f"this model has {len(self.scores):,}. Ask for less, or train with more rows "
                "or a larger --validation-fraction."
            )
        rank = math.ceil(round((len(self.scores) + 1) * coverage, 9))
        return self.scores[max(rank, 1) - 1] * self.width(matrix, prediction)


def rows_needed(coverage: float) -> int:
    return max(1, math.ceil(round(coverage / (1 - coverage), 9)))


def fit_intervals(matrix: np.ndarray, prediction: np.ndarray, residual: np.ndarray) -> Intervals:
    """Calibrate on at most `MOST_ROWS` rows that the predictions were not fitted to."""
    error = np.abs(residual)
    if len(error) < PARTS or not error.any():
        return Intervals(0.0, [], [], [], np.sort(error).tolist())
    part = np.arange(len(error)) % PARTS
    scores = np.empty(len(error))
    for held in (part == number for number in range(PARTS)):
        fitted = _fit_width(matrix[~held], prediction[~held], error[~held] + 0.01 * error.mean())
        scores[held] = error[held] / fitted.width(matrix[held], prediction[held])
    whole = _fit_width(matrix, prediction, error + 0.01 * error.mean())
    return replace(whole, scores=np.sort(scores).tolist())


def _fit_width(matrix: np.ndarray, prediction: np.ndarray, error: np.ndarray) -> Intervals:
    """A ridge-penalised gamma regression of the error on hat functions."""
    inputs = _related_inputs(matrix, error)
    columns = [prediction, *matrix[:, inputs].T]
    knots = [np.unique(np.quantile(column.astype(float), KNOTS)) for column in columns]
    hats = [
        np.interp(column, at, unit)
        for column, at in zip(columns, knots, strict=True)
        for unit in np.eye(len(at))
    ]
    basis = np.column_stack(hats)  # (row, hat)
    level = math.log(error.mean())
    inverse = np.linalg.inv(basis.T @ basis + RIDGE * np.eye(len(hats)))
    heights = np.zeros(len(hats))
    for _ in range(12):
        surprise = np.minimum(error / np.exp(level + basis @ heights) - 1, 5)  # tame outliers
        heights += inverse @ (basis.T @ surprise - RIDGE * heights)
    pieces = np.split(heights, np.cumsum([len(at) for at in knots])[:-1])
    return Intervals(level, inputs, [k.tolist() for k in knots], [p.tolist() for p in pieces], [])


def _related_inputs(matrix: np.ndarray, error: np.ndarray) -> list[int]:
    """Inputs whose value, or distance from the middle, goes with the error beyond chance."""
    rank = error.argsort().argsort().astype(np.float32)
    rank = (rank - rank.mean()) / (rank.std() or 1)
    reach = np.abs(matrix).max(0)
    unit = matrix / np.where(reach > 0, reach, 1)  # squares of raw values can overflow
    strength = np.maximum(
        *(np.abs(rank @ form) / (form.std(0) + 1e-3) for form in (unit, np.abs(unit)))
    ) / math.sqrt(len(error))
    return [int(i) for i in np.argsort(-strength)[:MOST_INPUTS] if strength[i] > 2.5]
