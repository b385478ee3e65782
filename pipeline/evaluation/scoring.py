"""Scoring a new model on rows that it was not fitted to, beside two yardsticks."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pipeline.evaluation.drift import profile_inputs
from pipeline.evaluation.scores import Coverage, Score, measure_coverage, paired_gain, score
from pipeline.fitting.least_squares import fit_least_squares
from pipeline.fitting.predicting import predict_rows, require_finite
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.training import Trained
from pipeline.serving.model import Model
from pipeline.settings import Settings

MOST_SCORED_ROWS = 100_000  # for the intervals' coverage, and for the truth


@dataclass(frozen=True)
class Scored:
    model: Model  # which now knows its score and its inputs, to be compared with new rows later
    kind: Literal["test", "val", "train"]  # the best rows that the split has
    rows: np.ndarray
    prediction: np.ndarray
    own: Score
    uncorrected: Score
    validation: Score | None  # of the out-of-fold predictions
    coverage: Coverage | None


@dataclass(frozen=True)
class Yardstick:
    score: Score
    gain: float  # by how much the model's RMSE is lower
    standard_error: float  # of the gain


def score_model(prepared: Prepared, trained: Trained, model: Model) -> Scored:
    split, matrix, target = prepared.split, prepared.matrix, prepared.target
    weights, held_out = prepared.weights, trained.held_out
    out_of_fold = model.correction.apply(trained.held_out_prediction)
    validation = (
        score(target[held_out], out_of_fold, weights[held_out]) if len(out_of_fold) else None
    )
    kind: Literal["test", "val", "train"]
    if len(split.test) or validation is None:
        kind, rows = ("test", split.test) if len(split.test) else ("train", split.rows)
        prediction = predict_rows(model, matrix, rows)
    else:
        kind, rows, prediction = "val", trained.held_out, out_of_fold
    require_finite(prediction)
    actual, weights, coverage = target[rows], weights[rows], None
    if kind == "test":
        few = slice(None, None, len(rows) // MOST_SCORED_ROWS + 1)
        coverage = measure_coverage(
            model, matrix[rows[few]], prediction[few], actual[few], weights[few]
        )
    own, uncorrected = (
        score(actual, each, weights) for each in (prediction, model.uncorrected(prediction))
    )
    facts = {
        "profile": profile_inputs(matrix, split.rows, prepared.features),
        "metric": trained.resolved.metric,
        "weight": prepared.table.weight,
        "split": _split_kind(prepared, trained.resolved.given),
        **({} if kind == "train" else {"expected_rmse": own.rmse}),
    }
    model = replace(model, facts=model.facts | facts)
    return Scored(model, kind, rows, prediction, own, uncorrected, validation, coverage)


def yardsticks(prepared: Prepared, scored: Scored, grouped: bool) -> dict[str, Yardstick]:
    """Least squares and the mean, fitted and scored on the same rows as the model."""
    split, matrix, target, rows = prepared.split, prepared.matrix, prepared.target, scored.rows
    weights = prepared.weights
    if scored.kind == "val":
        line, mean = np.empty((2, len(rows)))
        for fitted, held in split.folds:
            places = rows.searchsorted(held)
            line[places] = fit_least_squares(matrix, target, weights, fitted).predict(matrix, held)
            mean[places] = np.average(target[fitted], weights=weights[fitted])
    else:
        line = prepared.least_squares.predict(matrix, rows)
        mean = np.full(len(rows), np.average(target[split.rows], weights=weights[split.rows]))
    actual, groups = target[rows], split.units[rows] if grouped else None
    errors, weights = actual - scored.prediction, weights[rows]
    return {
        name: Yardstick(
            score(actual, rival, weights), *paired_gain(errors, actual - rival, weights, groups)
        )
        for name, rival in (("least_squares", line), ("mean", mean))
    }


def _split_kind(prepared: Prepared, settings: Settings) -> str:
    """As a model stores it, for the gate to compare."""
    for kind in ("group", "time"):
        if name := getattr(settings, kind):
            return f'by --{kind} "{prepared.table.column(name)}"'
    return "by rows"
