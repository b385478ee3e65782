"""Fits the intervals, on residuals of rows that the model did not learn from."""

import math
from dataclasses import replace

import numpy as np

from pipeline.fitting.prepared import Prepared
from pipeline.fitting.training import Trained
from pipeline.serving.intervals import Intervals
from pipeline.serving.model import Model
from pipeline.tables.split import sample

MOST_ROWS = 20_000  # enough for a model this small, and for any coverage up to 99.99%
MOST_INPUTS = 8
KNOTS = (0.01, 0.25, 0.5, 0.75, 0.99)
RIDGE = 20.0  # in rows: a bend needs about this much evidence
PARTS = 4


def calibrate(prepared: Prepared, trained: Trained, model: Model) -> Model:
    """The corrected model, with intervals from its out-of-fold residuals."""
    some = sample(np.arange(len(trained.held_out)), MOST_ROWS)
    rows = trained.held_out[some]
    prediction = model.correction.apply(trained.held_out_prediction[some])
    position, unit = model.interval_scale(prediction)
    residual = trained.error_ratio * (prepared.target[rows] - prediction) / unit
    # Within one block of time, inputs go with the error in ways that do not last beyond it.
    inputs = prepared.matrix[rows, :0] if trained.resolved.given.time else prepared.matrix[rows]
    return replace(
        model, intervals=fit_intervals(inputs, position, residual, prepared.weights[rows])
    )


def fit_intervals(
    matrix: np.ndarray, prediction: np.ndarray, residual: np.ndarray, weights: np.ndarray
) -> Intervals:
    """Calibrate on at most `MOST_ROWS` rows that the predictions were not fitted to."""
    error = np.abs(residual)
    if len(error) < PARTS or not error.any():
        return Intervals(0.0, [], [], [], _ascending(error, weights))
    part = np.arange(len(error)) % PARTS
    scores = np.empty(len(error))
    for held in (part == number for number in range(PARTS)):
        fitted = _fit_width(matrix[~held], prediction[~held], error[~held] + 0.01 * error.mean())
        scores[held] = error[held] / fitted.width(matrix[held], prediction[held])
    whole = _fit_width(matrix, prediction, error + 0.01 * error.mean())
    return replace(whole, scores=_ascending(scores, weights))


def _ascending(scores: np.ndarray, weights: np.ndarray) -> list[float]:
    """As many quantiles of the weighted scores as there are scores: under equal weights, them."""
    if len(scores) == 0:
        return []
    levels = (np.arange(len(scores)) + 0.5) / len(scores)
    return np.quantile(scores, levels, weights=weights, method="inverted_cdf").tolist()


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
