"""Chooses what the figures show: samples of the rows, and the course of the search and training."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pipeline.engine.curves import average
from pipeline.evaluation.bias import Form, Residuals, fit_bias
from pipeline.evaluation.correcting import Estimate
from pipeline.evaluation.scores import COVERAGE
from pipeline.evaluation.truth import TruthScore
from pipeline.present.figures.plots import (
    BiasPlot,
    Curves,
    LineFit,
    Plots,
    Predictions,
    SearchPlot,
    TrialRow,
)
from pipeline.serving.model import Model
from pipeline.serving.quantities import DAY
from pipeline.tables.generator import input_names, true_values
from pipeline.tables.split import sample
from pipeline.text import heading

if TYPE_CHECKING:  # these import torch, which `evaluate` does without
    from pipeline.engine.job import Outcome
    from pipeline.fit import Fit
    from pipeline.search.tuning import Tuned

MOST_POINTS = 1500
GRID_POINTS = 120
ROWS = {"test": "test rows", "val": "validation rows", "train": "training rows"}


def plot_fit(fit: "Fit", label: str) -> Plots:
    prepared, scored = fit.task.prepared, fit.scored
    trusted = fit.trusted.estimate if fit.trusted else None
    if trusted:
        predictions = plot_trusted(trusted, fit.truth)
    else:
        few = sample(np.arange(len(scored.rows)), MOST_POINTS)
        rows, uncorrected = scored.rows[few], scored.uncorrected_prediction[few]
        labelled = prepared.matrix[rows], prepared.target[rows], uncorrected
        predictions = plot_predictions(ROWS[scored.kind], scored.model, *labelled)
        if scored.kind != "test":  # these rows calibrated the intervals
            predictions = replace(predictions, lower=None, upper=None)
    return Plots(
        target=prepared.table.target,
        search=plot_search(fit.tuned),
        curves=[loss_curves(label, fit.trained.outcomes, fit.trained.validated)],
        predictions=predictions,
        bias=plot_bias(trusted) if trusted else None,
        line_fit=(line_fit := _line_fit(fit)),
        dependence=[] if line_fit else fit.dependence(),
    )


def plot_search(tuned: "Tuned | None") -> SearchPlot | None:
    if tuned is None:
        return None
    rows = [
        TrialRow(
            each.number,
            each.values,
            each.ending,
            each.score if math.isfinite(each.score) else None,
            best=each is tuned.best,
        )
        for each in tuned.trials
    ]
    return SearchPlot(tuned.study, heading(tuned.objective), rows)


def loss_curves(label: str, outcomes: "list[Outcome]", validated: "list[Outcome]") -> Curves:
    return Curves(
        label,
        average([outcome.train_losses for outcome in outcomes]),
        average([outcome.val_rmses for outcome in validated]),
        diverged=any(outcome.ending == "diverged" for outcome in outcomes),
    )


def plot_predictions(
    rows: str, model: Model, matrix: np.ndarray, actual: np.ndarray, uncorrected: np.ndarray
) -> Predictions:
    few = sample(np.arange(len(actual)), MOST_POINTS)
    uncorrected, matrix = uncorrected[few], matrix[few]
    lower = upper = None
    if model.intervals.supports(COVERAGE):
        lower, upper = model.bounds(matrix, uncorrected, COVERAGE)
    corrected = model.correct(uncorrected, matrix)
    return Predictions(rows, actual[few], uncorrected, corrected, lower, upper)


def plot_trusted(estimate: Estimate, truth: TruthScore | None) -> Predictions:
    """A corrected model is shown against the truth if that is known, else its trusted rows."""
    (actual, before, _), bias, rows = estimate.rows, estimate.bias, "rows used for the correction"
    after = bias.correction.apply(before, bias.form.features)
    if truth:
        actual, before, after = truth.exact, truth.uncorrected_prediction, truth.prediction
        rows = "rows with their true values"
    few = sample(np.arange(len(actual)), MOST_POINTS)
    return Predictions(rows, actual[few], before[few], after[few], None, None)


def plot_bias(estimate: Estimate) -> BiasPlot:
    """Along the correction's column, at the mean prediction; without one, along the prediction."""
    (actual, prediction, _), bias = estimate.rows, estimate.bias
    by, features, correction = bias.form.by, bias.form.features, bias.correction
    few, levels = sample(np.arange(len(actual)), MOST_POINTS), by.get("levels", []) if by else []
    if features is None:
        x = prediction
        places = at = np.linspace(x.min(), x.max(), GRID_POINTS)
        grid = np.empty((GRID_POINTS, 0))
    elif levels:
        x, few = features.argmax(1), few[features[few].any(1)]
        places, grid = np.arange(len(levels)), np.eye(len(levels))
        at = prediction @ features / features.sum(0).clip(min=1)
    else:
        x = features[:, 0].astype(float)
        places = np.linspace(x.min(), x.max(), GRID_POINTS)
        at, grid = np.full(GRID_POINTS, prediction.mean()), places[:, None]
    too_high = at - correction.apply(at, grid)
    standard_error = bias.uncertainty.standard_error(correction, at, grid)
    residual = actual - correction.apply(prediction, features)
    x, y = x[few], np.interp(x[few], places, too_high) - residual[few]
    if by and by["kind"] == "number":
        x, places = x + by["median"], places + by["median"]
    elif by and by["kind"] == "date":
        x, places = ((days * DAY + by["median"]).astype("datetime64[us]") for days in (x, places))
    return BiasPlot(by and by["name"], levels, places, at, too_high, standard_error, x, y)


def _line_fit(fit: "Fit") -> LineFit | None:
    """The fit by epoch, for a table with one numeric input."""
    task, model = fit.task, fit.model
    prepared, (feature, *others) = fit.shipped.prepared, fit.shipped.prepared.features
    if others or not feature.numeric or model.correction.by:
        return None
    rows = sample(prepared.split.rows, MOST_POINTS)
    matrix, labels = prepared.matrix[rows], prepared.target[rows]
    grid = np.linspace(matrix.min(0), matrix.max(0), GRID_POINTS, dtype=np.float32)

    def raw(encoded: np.ndarray) -> np.ndarray:
        return encoded[:, 0].astype(float) + feature.centre

    trusted, judges = None, (matrix, labels)
    if task.reference:
        few = sample(np.arange(len(task.reference.labels)), MOST_POINTS)
        judges = model.encode(task.reference.table.frame.iloc[few]), task.reference.labels[few]
        trusted = raw(judges[0]), judges[1]
    models = fit.models_by_epoch()
    fits = np.array([each.predict_encoded(grid) for each in models.values()])
    corrected = None
    if fit.estimate and model.facts["correction"] != "none":
        corrected, form = np.empty_like(fits), Form(fit.estimate.bias.form.name)
        for snapshot, each in enumerate(fits):  # as it would have been corrected then
            at_judges = np.interp(judges[0][:, 0], grid[:, 0], each)
            judged = Residuals(judges[1], at_judges, np.ones(len(at_judges)))
            corrected[snapshot] = fit_bias(judged, form).correction.apply(each)
        corrected[-1] = model.predict_encoded(grid)
    truth = None
    if task.truth and input_names(task.truth) == [feature.column]:
        truth = true_values(task.truth, raw(grid)[:, None])
    return LineFit(
        feature.name, raw(matrix), labels, raw(grid), list(models), fits, corrected, truth, trusted
    )
