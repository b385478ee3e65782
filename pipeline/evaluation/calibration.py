"""Fits the intervals, on residuals of rows that the model did not learn from."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from pipeline.evaluation.doubts import input_ranges, with_unseen_doubt
from pipeline.evaluation.widths import (
    Residuals,
    WidthTerms,
    cross_scores,
    fit_widths,
    hat_functions,
)
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.training import Trained
from pipeline.serving.intervals import Category, Intervals, Zeros
from pipeline.serving.model import Model
from pipeline.tables.split import sample

MOST_ROWS = 20_000  # enough for a model this small, and for any coverage up to 99.99%
GROUPS_FOR_RATIO = 200  # with so many, half of the ensemble's measured gain is believed
ZERO_KNOTS = np.linspace(0.05, 0.95, 7)


def calibrate(prepared: Prepared, trained: Trained, model: Model) -> Model:
    """The corrected model, with intervals from its out-of-fold residuals."""
    some = sample(np.arange(len(trained.held_out)), MOST_ROWS)
    if len(some) == 0:
        return model
    known, time = _residuals(prepared, trained, model, some), trained.resolved.given.time
    categories = _categories(prepared)
    # Within one block of time, numbers go with the error in ways that do not last beyond it.
    numbers = [] if time else [n for n, each in enumerate(prepared.features) if each.numeric]
    terms = WidthTerms(numbers, categories, model.log_target)

    intervals, scores = fit_widths(known, terms), cross_scores(known, terms)
    order = _by_weight(scores, known.weights)
    labels = prepared.target[trained.held_out[some]]
    levelled = _inputs(prepared, "category")
    intervals = replace(
        intervals,
        scores=scores[order].tolist(),
        zeros=_zeros(model, intervals, labels[order], known.prediction[order]),
        ranges=input_ranges(prepared, trained.model, _inputs(prepared, "number")),
        categories=[
            with_unseen_doubt(each, known.matrix, trained.model, intervals)
            if each["start"] in levelled
            else each
            for each in intervals.categories
        ],
    )
    return replace(model, intervals=intervals)


def _residuals(prepared: Prepared, trained: Trained, model: Model, some: np.ndarray) -> Residuals:
    """Of some of the held-out rows, at the size that the whole ensemble's would have."""
    rows, prediction = trained.held_out[some], trained.held_out_prediction[some]
    groups, units = np.unique(prepared.split.units[rows], return_inverse=True)
    ratio = trained.error_ratio
    if trained.resolved.given.group:  # few groups measure it badly, and also flatter the members
        ratio **= len(groups) / (len(groups) + GROUPS_FOR_RATIO)
    residual = prepared.target[rows] - model.correction.apply(prediction)
    residual *= ratio / model.correction.factor
    return Residuals(prepared.matrix[rows], prediction, residual, prepared.weights[rows], units)


def _inputs(prepared: Prepared, kind: str) -> list[int]:
    """The first column in the matrix of each of the table's inputs of that kind."""
    first = {each.column: n for n, each in reversed(list(enumerate(prepared.features)))}
    columns = prepared.columns.plan["columns"]
    return [first[column["name"]] for column in columns if column["kind"] == kind]


def _categories(prepared: Prepared) -> list[Category]:
    """Each category column, and each other input that is no quantity, such as a flag for gaps."""
    features = prepared.features
    whole = {features[n].column for n in _inputs(prepared, "category") if not features[n].codes}
    others = (n for n, each in enumerate(features) if not each.numeric)
    runs = groupby(others, lambda n: features[n].column if features[n].column in whole else n)
    spans = [list(run) for _, run in runs]
    return [{"start": span[0], "stop": span[-1] + 1, "effects": [], "doubt": 0} for span in spans]


def _by_weight(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """As many rows as there are, by ascending score, each about as often as its weight says."""
    order = np.argsort(scores)
    reached = np.cumsum(weights[order])
    return order[reached.searchsorted((np.arange(len(order)) + 0.5) * reached[-1] / len(order))]


def _zeros(
    model: Model, intervals: Intervals, labels: np.ndarray, prediction: np.ndarray
) -> Zeros | None:
    """The share of labels that are 0, as a curve of the prediction."""
    if not model.facts.get("non_negative") or labels.all():
        return None
    knots = np.unique(np.quantile(prediction, ZERO_KNOTS, method="nearest"))
    hats = hat_functions(prediction, knots)
    shares = np.interp(intervals.knots[0], knots, (labels == 0) @ hats / hats.sum(0))
    return {
        "at": -model.correction.offset / model.correction.factor,
        "shares": shares.tolist(),
        "shares_of_scores": np.interp(prediction, intervals.knots[0], shares).round(4).tolist(),
    }
