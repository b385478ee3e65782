"""Scoring a model on rows that it was not fitted to, beside two yardsticks."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pipeline.evaluation.correcting import Corrected, require_finite
from pipeline.evaluation.scores import Score, rmse_gain, score
from pipeline.fitting.least_squares import fit_least_squares
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.training import Trained, predict_rows
from pipeline.serving.model import Model

COVERAGE = 0.9
MOST_INTERVAL_ROWS = 100_000


@dataclass(frozen=True)
class Coverage:
    share: float  # of the labels that the 90% intervals hold
    width: float  # their mean


@dataclass(frozen=True)
class Scored:
    kind: Literal["test", "val", "train"]  # the best rows that the split has
    rows: np.ndarray
    prediction: np.ndarray
    own: Score
    yardsticks: dict[str, Score]  # "least squares" and "the mean"
    gains: dict[str, tuple[float, float]]  # in RMSE over each, with the standard error
    coverage: Coverage | None


def score_trained(prepared: Prepared, trained: Trained, corrected: Corrected) -> Scored:
    split, model = prepared.split, corrected.model
    matrix, target = prepared.matrix, prepared.target
    kind: Literal["test", "val", "train"]
    if len(split.test) or len(trained.held_out) == 0:
        kind, rows = ("test", split.test) if len(split.test) else ("train", split.rows)
        prediction = predict_rows(model, matrix, rows)
        line = prepared.least_squares.predict(matrix, rows)
        mean = np.full(len(rows), target[split.rows].mean())
    else:
        kind, rows = "val", trained.held_out
        prediction = corrected.correction.apply(trained.held_out_prediction)
        line, mean = np.empty((2, len(rows)))
        for fitted, held in split.folds:
            places = rows.searchsorted(held)
            line[places] = fit_least_squares(matrix, target, fitted).predict(matrix, held)
            mean[places] = target[fitted].mean()
    require_finite(prediction)
    actual, rivals = target[rows], {"least squares": line, "the mean": mean}
    groups = split.units[rows] if trained.settings.group else None
    coverage = None
    if kind == "test":
        few = slice(None, None, len(rows) // MOST_INTERVAL_ROWS + 1)
        coverage = measure_coverage(model, matrix[rows[few]], prediction[few], actual[few])
    return Scored(
        kind,
        rows,
        prediction,
        score(actual, prediction),
        {name: score(actual, each) for name, each in rivals.items()},
        {
            name: rmse_gain(actual - prediction, actual - each, groups)
            for name, each in rivals.items()
        },
        coverage,
    )


def measure_coverage(
    model: Model, matrix: np.ndarray, prediction: np.ndarray, actual: np.ndarray
) -> Coverage | None:
    if not model.intervals.supports(COVERAGE):
        return None
    lower, upper = model.bounds(matrix, prediction, COVERAGE)
    held = (lower <= actual) & (actual <= upper)
    return Coverage(float(held.mean()), float(np.mean(upper - lower)))
