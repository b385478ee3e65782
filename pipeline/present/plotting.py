"""Chooses what the figures show: samples of the rows, and the course of the search and training."""

import math
from typing import TYPE_CHECKING

import numpy as np

from pipeline.engine.curves import average
from pipeline.evaluation.correcting import measure_bias
from pipeline.evaluation.truth import TruthScore
from pipeline.present.figures.plots import Curves, LineFit, Plots, Predictions, SearchPlot, TrialRow
from pipeline.serving.encoding import encode
from pipeline.serving.model import Model
from pipeline.tables.generator import input_names, true_values
from pipeline.tables.split import sample
from pipeline.tables.unseen import UnseenRows

if TYPE_CHECKING:  # these import torch, which `evaluate` does without
    from pipeline.engine.job import Outcome
    from pipeline.fit import Fit
    from pipeline.search.tuning import Tuned

MOST_POINTS = 1500
GRID_POINTS = 120
ROWS = {"test": "test rows", "val": "validation rows", "train": "training rows"}
OBJECTIVES = {
    "val_rmse": "validation RMSE",
    "val_mae": "validation MAE",
    "val_loss": "validation loss",
    "train_loss": "training loss",
}


def plot_fit(fit: "Fit", label: str) -> Plots:
    prepared, scored = fit.task.prepared, fit.scored
    if fit.task.reference:
        predictions = plot_trusted(fit.model, fit.task.reference, fit.truth)
    else:
        few = sample(np.arange(len(scored.rows)), MOST_POINTS)
        rows, prediction = scored.rows[few], scored.prediction[few]
        matrix = prepared.matrix[rows] if scored.kind == "test" else None
        predictions = plot_predictions(
            ROWS[scored.kind], scored.model, prepared.target[rows], prediction, matrix
        )
    return Plots(
        target=prepared.table.target,
        search=plot_search(fit.tuned),
        curves=[loss_curves(label, fit.trained.outcomes, fit.trained.validated)],
        predictions=predictions,
        line_fit=_line_fit(fit),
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
    return SearchPlot(tuned.study, OBJECTIVES[tuned.objective], rows)


def loss_curves(label: str, outcomes: "list[Outcome]", validated: "list[Outcome]") -> Curves:
    return Curves(
        label,
        average([outcome.train_losses for outcome in outcomes]),
        average([outcome.val_rmses for outcome in validated]),
        diverged=any(outcome.ending == "diverged" for outcome in outcomes),
    )


def plot_predictions(
    rows: str, model: Model, actual: np.ndarray, prediction: np.ndarray, matrix: np.ndarray | None
) -> Predictions:
    """With the rows' `matrix`, intervals are shown too."""
    few = sample(np.arange(len(actual)), MOST_POINTS)
    lower = upper = None
    if matrix is not None and model.intervals.supports(0.9):
        lower, upper = model.bounds(matrix[few], prediction[few], 0.9)
    prediction = prediction[few]
    return Predictions(rows, actual[few], model.uncorrected(prediction), prediction, lower, upper)


def plot_trusted(model: Model, trusted: UnseenRows, truth: TruthScore | None) -> Predictions:
    """A corrected model is shown against the truth if that is known, else its trusted rows."""
    if truth:
        return plot_predictions(
            "rows, against the truth", model, truth.exact, truth.prediction, None
        )
    prediction = model.predict(trusted.table.frame)
    return plot_predictions("trusted rows", model, trusted.labels, prediction, None)


def _line_fit(fit: "Fit") -> LineFit | None:
    """The fit by epoch, for a table with one numeric input."""
    task, model = fit.task, fit.model
    prepared, (feature, *others) = task.prepared, task.prepared.features
    if others or not feature.numeric:
        return None
    rows = sample(prepared.split.rows, MOST_POINTS)
    matrix, labels = prepared.matrix[rows], prepared.target[rows]
    grid = np.linspace(matrix.min(0), matrix.max(0), GRID_POINTS, dtype=np.float32)

    def raw(encoded: np.ndarray) -> np.ndarray:
        return encoded[:, 0].astype(float) + feature.centre

    trusted, judges = None, (matrix, labels)
    if task.reference:
        few = sample(np.arange(len(task.reference.labels)), MOST_POINTS)
        judges = (
            encode(model.plan, task.reference.table.frame.iloc[few]),
            task.reference.labels[few],
        )
        trusted = raw(judges[0]), judges[1]
    models = fit.models_by_epoch()
    fits = np.array([each.predict_encoded(grid) for each in models.values()])
    corrected = None
    if model.facts["correction"] != "none":
        at_judges = (np.interp(judges[0][:, 0], grid[:, 0], each) for each in fits)
        corrections = [measure_bias(model, judges[1], each, None).correction for each in at_judges]
        corrected = np.array([own.apply(each) for own, each in zip(corrections, fits, strict=True)])
        corrected[-1] = model.predict_encoded(grid)
    truth = None
    if task.truth and input_names(task.truth) == [feature.column]:
        truth = true_values(task.truth, raw(grid)[:, None])
    return LineFit(
        feature.name, raw(matrix), labels, raw(grid), list(models), fits, corrected, truth, trusted
    )
