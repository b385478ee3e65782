"""Scoring a new model on rows that it was not fitted to, beside yardsticks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from pipeline.engine.skew import kurtosis
from pipeline.evaluation.comparison import CLEAR, LARGE, Comparison, compare
from pipeline.evaluation.drift import profile_inputs
from pipeline.evaluation.naive import naive_forecasts
from pipeline.evaluation.scores import Coverage, Score, measure_coverage, score
from pipeline.fitting.predicting import predict_rows, require_finite
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.training import Trained
from pipeline.serving.model import Model
from pipeline.settings import Settings

MOST_SCORED_ROWS = 100_000  # for the intervals' coverage, and for the truth
Rival = Callable[[Prepared, np.ndarray, np.ndarray], np.ndarray]  # rows to fit, rows to predict


@dataclass(frozen=True)
class Scored:
    model: Model  # which now knows its score and its inputs, to be compared with new rows later
    kind: Literal["test", "val", "train"]  # the best rows that the split has
    rows: np.ndarray
    uncorrected_prediction: np.ndarray
    prediction: np.ndarray
    own: Score
    uncorrected: Score
    validation: Score | None  # of the out-of-fold predictions
    coverage: Coverage | None
    mean: np.ndarray  # what always predicting the mean gives for the rows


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
        before = predict_rows(trained.model, matrix, rows)
    else:
        kind, rows, before = "val", trained.held_out, trained.held_out_prediction
    prediction = model.correction.apply(before)
    require_finite(prediction)
    actual, weights, coverage = target[rows], weights[rows], None
    if kind == "test":
        few = slice(None, None, len(rows) // MOST_SCORED_ROWS + 1)
        coverage = measure_coverage(
            model, matrix[rows[few]], before[few], actual[few], weights[few]
        )
    own, uncorrected = (score(actual, each, weights) for each in (prediction, before))
    settings = trained.resolved.given
    mean, groups = _refitted(prepared, kind, rows, _mean_of), groups_of(prepared, settings, rows)
    against_mean = compare(actual, prediction, mean, weights, groups, trained.resolved.metric)
    facts: dict[str, Any] = {
        "worse_than_mean": against_mean.standing(CLEAR) < 0 and against_mean.share < -LARGE
    }
    facts |= {} if kind == "train" else {"expected_rmse": own.rmse, "expected_rows": len(rows)}
    if validation:  # its rows outnumber the test rows, and so show more of the rare large errors
        errors = target[held_out] - out_of_fold
        facts["error_kurtosis"] = kurtosis(errors, prepared.weights[held_out])
    model = with_its_inputs(replace(model, facts=model.facts | facts), prepared, trained)
    return Scored(
        model, kind, rows, before, prediction, own, uncorrected, validation, coverage, mean
    )


def with_its_inputs(model: Model, prepared: Prepared, trained: Trained) -> Model:
    """The model with the facts about its rows by which new rows, and other models, are compared."""
    settings, rows = trained.resolved.given, prepared.split.rows
    facts: dict[str, Any] = {
        "profile": profile_inputs(prepared.matrix, rows, prepared.features),
        "metric": trained.resolved.metric,
        "weight": prepared.table.weight,
        "split": _split_kind(prepared, settings),
    }
    if settings.time:
        facts["latest_time"] = float(prepared.table.times(settings.time)[rows].max())
    return replace(model, facts=model.facts | facts)


def yardsticks(prepared: Prepared, scored: Scored, settings: Settings) -> dict[str, Comparison]:
    """Simple rivals, fitted and scored on the same rows as the model."""
    split, rows = prepared.split, scored.rows
    rivals = {
        "least_squares": _refitted(prepared, scored.kind, rows, _least_squares_of),
        "mean": scored.mean,
    }
    if settings.time and scored.kind != "train":
        past = split.rows if scored.kind == "test" else split.search.rows
        rivals |= naive_forecasts(prepared, settings.time, past, rows)
    actual, weights = prepared.target[rows], prepared.weights[rows]
    groups = groups_of(prepared, settings, rows)
    return {
        name: compare(actual, scored.prediction, rival, weights, groups)
        for name, rival in rivals.items()
    }


def _refitted(prepared: Prepared, kind: str, rows: np.ndarray, rival: Rival) -> np.ndarray:
    """A rival's predictions for the scored rows: out of fold, where the model's are."""
    if kind != "val":
        return rival(prepared, prepared.split.rows, rows)
    prediction = np.empty(len(rows))
    for fitted, held in prepared.split.folds:
        prediction[rows.searchsorted(held)] = rival(prepared, fitted, held)
    return prediction


def _mean_of(prepared: Prepared, fitted: np.ndarray, rows: np.ndarray) -> np.ndarray:
    mean = np.average(prepared.target[fitted], weights=prepared.weights[fitted])
    return np.full(len(rows), mean)


def _least_squares_of(prepared: Prepared, fitted: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if fitted is prepared.split.rows:
        return prepared.least_squares.predict(prepared.matrix, rows)
    line = prepared.least_squares_on(fitted)
    return line.predict(prepared.matrix, rows)


def groups_of(prepared: Prepared, settings: Settings, rows: np.ndarray) -> np.ndarray | None:
    """Under --group, the rows whose errors go together."""
    return prepared.split.units[rows] if settings.group else None


def _split_kind(prepared: Prepared, settings: Settings) -> str:
    """As a model stores it, for the gate to compare."""
    for kind in ("group", "time"):
        if name := getattr(settings, kind):
            return f'by --{kind} "{prepared.table.column(name)}"'
    return "by rows"
