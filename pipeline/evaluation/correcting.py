"""Correcting a model's bias."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pipeline.errors import PipelineError
from pipeline.evaluation.bias import Bias, estimate_bias
from pipeline.evaluation.scores import score
from pipeline.fitting.predicting import predict_rows, require_finite
from pipeline.serving.encoding import encode
from pipeline.serving.model import Model
from pipeline.tables.table import Table

if TYPE_CHECKING:  # these import torch, which judging a stored model does without
    from pipeline.fitting.prepared import Prepared
    from pipeline.fitting.training import Trained

NOTABLE_TREND = 0.1  # of the model's RMSE


@dataclass(frozen=True)
class Estimate:
    """A correction, and what it does on the rows that gave it."""

    source: str  # out-of-fold, train or reference
    rows: int
    bias: Bias
    by_factor: bool
    applied: bool
    rmse_before: float
    rmse_after: float  # leave-one-out; NaN from one row


@dataclass(frozen=True)
class Corrected:
    model: Model
    estimate: Estimate | None  # None where no rows could give one


def correct_on_labels(prepared: "Prepared", trained: "Trained") -> Corrected:
    """Remove the model's own bias against the table's labels. Trusted rows come after this."""
    settings, model = trained.resolved.given, trained.model
    rows, prediction, source = trained.held_out, trained.held_out_prediction, "out-of-fold"
    if settings.correction == "train":
        rows, source = prepared.split.rows, "train"
        prediction = predict_rows(model, prepared.matrix, rows)
    require_finite(prediction, model.predict_encoded(prepared.matrix[prepared.sample]))
    if len(rows) == 0:
        return Corrected(model, None)
    # The mean residual would bring back the outliers that a robust loss ignored.
    applied = source == "train" or (settings.correction != "none" and settings.loss == "mse")
    estimate = _estimate(
        model, prepared.target[rows], prediction, prepared.weights[rows], source, applied
    )
    return Corrected(_applying(estimate, model), estimate)


def correct_on_reference(model: Model, trusted: Table) -> Corrected:
    """The new correction replaces any that the model has."""
    actual = trusted.frame[trusted.target].to_numpy()
    if model.log_target and actual.sum() <= 0:
        raise PipelineError(
            "the model has a log target, and these labels do not add up to more than 0. Check them."
        )
    prediction = model.predict_encoded(encode(model.plan, trusted.frame))
    require_finite(prediction)
    estimate = _estimate(
        model, actual, model.uncorrected(prediction), trusted.weights, "reference", applied=True
    )
    estimate = replace(estimate, rmse_before=score(actual, prediction, trusted.weights).rmse)
    return Corrected(_applying(estimate, model), estimate)


def measure_bias(
    model: Model, actual: np.ndarray, prediction: np.ndarray, weights: np.ndarray | None
) -> Bias:
    """Exact labels show every trend, so one that is lost in the model's own error is none."""
    bias = estimate_bias(actual, prediction, model.log_target, weights)
    if abs(bias.slope) * prediction.std() < NOTABLE_TREND * model.facts.get("expected_rmse", 0):
        return replace(bias, slope=0.0)
    return bias


def _estimate(
    model: Model,
    actual: np.ndarray,
    uncorrected: np.ndarray,
    weights: np.ndarray,
    source: str,
    applied: bool,
) -> Estimate:
    bias = measure_bias(model, actual, uncorrected, weights)
    before, after = (score(actual, each, weights).rmse for each in (uncorrected, bias.left_out))
    return Estimate(source, len(actual), bias, model.log_target, applied, before, after)


def _applying(estimate: Estimate, model: Model) -> Model:
    if not estimate.applied:
        return model
    facts = {**model.facts, "correction": estimate.source}
    return replace(model, correction=estimate.bias.correction, facts=facts)
