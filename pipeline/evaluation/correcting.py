"""Correcting a model's bias, on the table's own labels or on trusted rows."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from pipeline.errors import PipelineError
from pipeline.evaluation.bias import Bias, Form, Residuals, clearly_lower, fit_bias
from pipeline.evaluation.forms import candidates, choose_bias
from pipeline.evaluation.harm import harms_most
from pipeline.evaluation.scores import COVERAGE, measure_coverage, score
from pipeline.fitting.predicting import predict_rows, require_finite
from pipeline.serving.correction import Correction, Uncertainty
from pipeline.serving.intervals import normal_quantile, rows_needed
from pipeline.serving.model import Model
from pipeline.settings import Settings
from pipeline.tables.split import sample
from pipeline.tables.table import Table

if TYPE_CHECKING:  # these import torch, which judging a stored model does without
    from pipeline.fitting.prepared import Prepared
    from pipeline.fitting.training import Trained

MOST_OWN_ROWS = 1_000_000
NEGLIGIBLE = 0.1  # of the error on the training labels: exact rows show every ripple of a fit

Objection = Literal["declined", "robust", "own loss", "refitted", "unproven"]


@dataclass(frozen=True)
class Estimate:
    """A correction, and what it does on the rows that gave it."""

    source: str  # out-of-fold, train or reference
    rows: Residuals
    bias: Bias
    rmse_before: float
    objection: Objection | None = None  # why it is not applied
    interval_width: float = math.nan  # the mean on trusted rows

    @property
    def rmse_after(self) -> float:
        """Leave-one-out; NaN from too few rows."""
        return math.sqrt(np.average(self.bias.errors**2, weights=self.rows.weights))


@dataclass(frozen=True)
class Corrected:
    model: Model
    estimate: Estimate | None  # None where no rows could give one


def correct_on_labels(prepared: "Prepared", trained: "Trained") -> Corrected:
    """Remove the model's own bias against the table's labels. Trusted rows come after this."""
    settings, model = trained.resolved.given, trained.model
    if settings.correction == "train":
        chosen, source = sample(prepared.split.rows, MOST_OWN_ROWS), "train"
        prediction = predict_rows(model, prepared.matrix, chosen)
    else:
        some, source = sample(np.arange(len(trained.held_out)), MOST_OWN_ROWS), "out-of-fold"
        chosen, prediction = trained.held_out[some], trained.held_out_prediction[some]
    require_finite(prediction, model.predict_encoded(prepared.matrix[prepared.sample]))
    if len(chosen) == 0:
        return Corrected(model, None)
    rows = Residuals(prepared.target[chosen], prediction, prepared.weights[chosen])
    bias = fit_bias(
        rows, Form("factor" if model.is_multiplicative else "offset"), model.non_negative
    )
    objection = None if source == "train" else _objection(settings, model, rows, bias)
    estimate = Estimate(source, rows, bias, score(*rows).rmse, objection)
    correction = bias.correction
    if objection == "refitted" and model.log_target:
        correction = Correction(correction.factor / _typical_ratio(rows))
    elif objection:
        return Corrected(model, estimate)
    return Corrected(model.corrected(correction, {"correction": source}), estimate)


def correct_on_reference(model: Model, trusted: Table, settings: Settings) -> Corrected:
    """The new correction replaces any that the model has, and the intervals are for these rows."""
    matrix = model.encode(trusted.frame)
    rows = residuals(model, trusted, matrix)
    if model.log_target and rows.actual.sum() <= 0:
        raise PipelineError(
            "the model has a log target, and these labels do not add up to more than 0. Check them."
        )
    if shows_no_size(model, rows):
        raise PipelineError(
            f"all {len(rows.actual)} trusted labels are 0, which shows nothing of how large the "
            "others are. Add trusted rows."
        )
    bias = find_bias(model, trusted, rows, settings.form, settings.by)
    before = score(rows.actual, model.correct(rows.prediction, matrix), rows.weights).rmse
    estimate = Estimate("reference", rows, bias, before)
    facts = {
        "correction": "reference",
        "choice": [settings.form, settings.by],
        "non_negative": bias.correction.non_negative,
        "label_rmse": label_rmse(model),
    }
    if math.isfinite(after := estimate.rmse_after):
        fitted = bias.correction.apply(rows.prediction, bias.form.features)
        within = score(rows.actual, fitted, rows.weights).rmse
        facts |= {"expected_rmse": after, "expected_rows": len(fitted)}
        facts |= {"optimism": after / within if within else 1}
    uncertainty = _calibrated(model, matrix, rows, bias)
    model = model.corrected(bias.correction, facts, bias.form.by, uncertainty)
    matrix = model.encode(trusted.frame)  # now with the correction's column
    if coverage := measure_coverage(model, matrix, rows.prediction, rows.actual, rows.weights):
        estimate = replace(estimate, interval_width=coverage.width)
    return Corrected(model, estimate)


def residuals(model: Model, table: Table, matrix: np.ndarray) -> Residuals:
    prediction = model.predict_uncorrected(matrix)
    require_finite(prediction)
    return Residuals(table.labels, prediction, table.weights)


def find_bias(
    model: Model, table: Table, rows: Residuals, form: str = "auto", by: str | None = None
) -> Bias:
    """One label below zero shows that the floor came from the bias of the training labels."""
    non_negative = model.non_negative and bool(rows.actual.min() >= 0)
    negligible = NEGLIGIBLE * (label_rmse(model) or 0)
    return choose_bias(rows, candidates(model, table, form, by), non_negative, negligible)


def shows_no_size(model: Model, rows: Residuals) -> bool:
    """A few rows of rare counts may all be 0. Corrected on them, it would predict 0 for ever."""
    return model.non_negative and not rows.actual.any()


def label_rmse(model: Model) -> float | None:
    """The error that it was announced with on labels like those that it was trained on."""
    return model.facts.get("label_rmse", model.facts.get("expected_rmse"))


def left_out_errors(
    model: Model, table: Table, errors: np.ndarray, corrected: np.ndarray, rows: int
) -> np.ndarray:
    """The errors on those of the table's rows that corrected the model, had each been left out.

    Where the table has only some of those `rows`, each is raised as they all were on average.
    """
    if corrected.sum() < rows:
        return errors[corrected] * model.facts.get("optimism", rows / (rows - 1))
    table = replace(table, frame=table.frame[corrected])
    found = residuals(model, table, model.encode(table.frame))
    choice = model.facts.get("choice", ["factor" if model.log_target else "offset"])
    return find_bias(model, table, found, *choice).errors


def _objection(settings: Settings, model: Model, rows: Residuals, bias: Bias) -> Objection | None:
    if settings.correction == "none":
        return "declined"
    if settings.loss in ("mae", "huber"):  # the mean would bring back the outliers that it ignored
        return "robust"
    if ":" in settings.loss:  # which may aim at a quantile, say, rather than the mean
        return "own loss"
    if settings.time:  # the members that erred never saw these rows, and those that serve have
        return "refitted"
    compared = bias.errors, rows.actual - rows.prediction, rows.weights
    harms = harms_most(rows.actual, *compared, model.is_multiplicative)
    return None if model.log_target or (clearly_lower(*compared) and not harms) else "unproven"


def _typical_ratio(rows: Residuals) -> float:
    """The part of a log target's factor that training on the rows removes: their geometric mean."""
    return float(np.exp(np.average(np.log(rows.actual / rows.prediction), weights=rows.weights)))


def _calibrated(model: Model, matrix: np.ndarray, rows: Residuals, bias: Bias) -> Uncertainty:
    """With the scale at which the labels' intervals hold the trusted rows, each left out."""
    known = bias.uncertainty
    count, measured = len(rows.actual), np.isfinite(bias.errors + bias.standard_errors)
    few_rows = math.sqrt(1 + 1 / count)  # the error of a mean of so many labels
    if not model.intervals.supports(COVERAGE) or not measured.any():
        return replace(known, interval_scale=few_rows)
    below, above = model.intervals.bounds(model.split(matrix)[0], rows.prediction, COVERAGE)
    reach = np.where(bias.errors < 0, below, above) * bias.correction.gain(bias.form.features)
    doubt = normal_quantile(COVERAGE) * bias.standard_errors
    needed = np.sqrt(np.maximum(bias.errors**2 - doubt**2, 0)) / np.where(reach > 0, reach, np.inf)
    needed, weights = needed[measured], rows.weights[measured]
    if len(needed) < rows_needed(COVERAGE):  # too few to show that they are less noisy
        return replace(known, interval_scale=float(max(needed.max(), few_rows)))
    order = needed.argsort()
    held = weights[order].cumsum() / (weights.sum() + weights.mean())  # a new row makes one more
    return replace(known, interval_scale=float(np.interp(COVERAGE, held, needed[order])))
