"""Fits the intervals, on residuals of rows that the model did not learn from."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from pipeline.evaluation.doubts import input_ranges, with_unseen_doubts
from pipeline.evaluation.horizons import measure_horizon, separate_drift
from pipeline.evaluation.widths import (
    HeldOutErrors,
    WidthTerms,
    cross_scores,
    fit_widths,
    hat_functions,
)
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.training import Trained
from pipeline.serving.encoding import column_names
from pipeline.serving.intervals import Category, Intervals, Zeros
from pipeline.serving.model import Model
from pipeline.tables.split import sample
from pipeline.text import moment

MOST_ROWS = 20_000  # enough for a model this small, and for any coverage up to 99.99%
GROUPS_FOR_RATIO = 200  # with so many, half of the ensemble's measured gain is believed
ZERO_KNOTS = np.linspace(0.05, 0.95, 7)


def calibrate(prepared: Prepared, trained: Trained, model: Model) -> Model:
    """The corrected model, with intervals from its out-of-fold residuals."""
    time = trained.resolved.given.time and prepared.table.column(trained.resolved.given.time)
    clocks = _clocks(prepared, time)
    some = sample(np.arange(len(trained.held_out)), MOST_ROWS)
    if len(some) == 0:
        return _with_dates(prepared, model, time)
    known, forecast = _residuals(prepared, trained, model, some), None
    terms = _width_terms(prepared, model, time)
    if time and clocks:
        forecast = separate_drift(known, fit_widths(known, terms), clocks[0])
        known = forecast.noise
    widths, scores = fit_widths(known, terms), cross_scores(known, terms)
    order = _by_weight(scores, known.weights)
    labels = prepared.target[trained.held_out[some]]

    levelled = _inputs(prepared, "category")
    segments = [each for each in terms.categories if each["start"] in levelled]
    can_be_new = {*levelled, *(n for n, each in enumerate(prepared.features) if each.part == "day")}
    numbers = [n for n in _inputs(prepared, "number") if n not in clocks]
    intervals = replace(
        widths,
        scores=scores[order].tolist(),
        zeros=_zeros(model, widths, labels[order], known.prediction[order]),
        ranges=input_ranges(prepared, trained.model, numbers),
        categories=with_unseen_doubts(widths, trained.model, known.matrix, can_be_new),
        horizons=[
            measure_horizon(prepared, trained.model, widths, clock, segments, forecast)
            for clock in clocks
        ],
    )
    return _with_dates(prepared, replace(model, intervals=intervals), time)


def _residuals(
    prepared: Prepared, trained: Trained, model: Model, some: np.ndarray
) -> HeldOutErrors:
    """Of some of the held-out rows, at the size that the whole ensemble's would have."""
    rows, prediction = trained.held_out[some], trained.held_out_prediction[some]
    groups, units = np.unique(prepared.split.units[rows], return_inverse=True)
    ratio = trained.error_ratio
    if trained.resolved.given.group:  # few groups measure it badly, and also flatter the members
        ratio **= len(groups) / (len(groups) + GROUPS_FOR_RATIO)
    residual = prepared.target[rows] - model.correction.apply(prediction)
    residual *= ratio / model.correction.factor
    return HeldOutErrors(prepared.matrix[rows], prediction, residual, prepared.weights[rows], units)


def _inputs(prepared: Prepared, kind: str) -> list[int]:
    """The columns of the matrix that come from the table's inputs of that kind."""
    names = set(column_names(prepared.columns.plan, kind))
    return [n for n, each in enumerate(prepared.features) if each.column in names]


def _clocks(prepared: Prepared, time: str | None) -> list[int]:
    """The column of the matrix that holds --time or, without that option, those of the dates."""
    first = {each.column: n for n, each in reversed(list(enumerate(prepared.features)))}
    return [
        first[name]
        for name in ([time] if time else column_names(prepared.columns.plan, "date"))
        if name in first
        and prepared.features[first[name]].numeric
        and np.ptp(prepared.matrix[prepared.split.rows, first[name]]) > 0
    ]


def _width_terms(prepared: Prepared, model: Model, time: str | None) -> WidthTerms:
    """Besides the category columns, each input that is no quantity counts as a category."""
    features = prepared.features
    numbers = [n for n, each in enumerate(features) if each.numeric]
    others = [n for n, each in enumerate(features) if not each.numeric]
    if time:  # in one block of time, these go with the error in ways that do not last beyond it
        dates = _inputs(prepared, "date")
        numbers, others = [], [n for n in others if n not in dates and features[n].column != time]
    indicators = {n for n in _inputs(prepared, "category") if not features[n].codes}
    runs = groupby(others, lambda n: features[n].column if n in indicators else n)
    categories = [
        Category(start=span[0], stop=span[-1] + 1, effects=[], doubt=0)
        for span in (list(run) for _, run in runs)
    ]
    return WidthTerms(numbers, categories, model.log_target)


def _with_dates(prepared: Prepared, model: Model, time: str | None) -> Model:
    """Notes which times were learned: of --time, or else of the date that drifts most."""
    horizons = sorted(model.intervals.horizons, key=lambda each: -each["doubts"][-1])
    clocks = [each["input"] for each in horizons] or _clocks(prepared, time)
    if not (time or clocks):
        return model
    column = time or prepared.features[clocks[0]].column
    times = prepared.table.frame[column].iloc[prepared.split.rows]
    dates = {"column": column, "first": moment(times.min()), "last": moment(times.max())}
    return replace(model, facts=model.facts | {"dates": dates})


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
