"""Correcting a model's bias, and calibrating its intervals."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.errors import DivergedError, PipelineError
from pipeline.evaluation import calibration
from pipeline.evaluation.bias import Bias, estimate_bias
from pipeline.evaluation.scores import score
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.training import Trained, predict_rows
from pipeline.serving.correction import Correction
from pipeline.serving.model import Model
from pipeline.tables.split import sample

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

    @property
    def correction(self) -> Correction:
        return self.model.correction


def correct_trained(prepared: Prepared, trained: Trained) -> Corrected:
    """Correct on the table's own labels, and calibrate. Trusted rows come after this."""
    settings, model = trained.settings, trained.model
    rows, prediction, source = trained.held_out, trained.held_out_prediction, "out-of-fold"
    if settings.correction == "train":
        rows, source = prepared.split.rows, "train"
        prediction = predict_rows(model, prepared.matrix, rows)
    require_finite(prediction, model.predict_encoded(prepared.matrix[prepared.sample]))
    if len(rows) == 0:
        return Corrected(model, None)
    # The mean residual would bring back the outliers that a robust loss ignored.
    applied = source == "train" or (settings.correction != "none" and settings.loss == "mse")
    corrected = _correct(model, prepared.target[rows], prediction, source, applied)

    some = sample(np.arange(len(trained.held_out)), calibration.MOST_ROWS)
    rows = trained.held_out[some]
    prediction = corrected.correction.apply(trained.held_out_prediction[some])
    position, unit = corrected.model.interval_scale(prediction)
    residual = trained.error_ratio * (prepared.target[rows] - prediction) / unit
    # Within one block of time, inputs go with the error in ways that do not last beyond it.
    inputs = prepared.matrix[rows, :0] if settings.time else prepared.matrix[rows]
    fitted = calibration.fit_intervals(inputs, position, residual)
    return replace(corrected, model=replace(corrected.model, intervals=fitted))


def correct_on_reference(model: Model, matrix: np.ndarray, actual: np.ndarray) -> Corrected:
    """The new correction replaces any that the model has."""
    if model.log_target and actual.sum() <= 0:
        raise PipelineError(
            "the model has a log target, and these labels do not add up to more than 0. Check them."
        )
    prediction = model.predict_encoded(matrix)
    require_finite(prediction)
    corrected = _correct(model, actual, model.uncorrected(prediction), "reference", applied=True)
    assert corrected.estimate
    before = score(actual, prediction).rmse
    return replace(corrected, estimate=replace(corrected.estimate, rmse_before=before))


def measure_bias(model: Model, actual: np.ndarray, prediction: np.ndarray) -> Bias:
    """Exact labels show every trend, so one that is lost in the model's own error is none."""
    bias = estimate_bias(actual, prediction, by_factor=model.log_target)
    if abs(bias.slope) * prediction.std() < NOTABLE_TREND * model.facts.get("expected_rmse", 0):
        return replace(bias, slope=0.0)
    return bias


def require_finite(*predictions: np.ndarray) -> None:
    if not all(np.isfinite(each).all() for each in predictions):
        raise DivergedError(
            "the model predicts NaN or infinity on some rows, so it was not kept. "
            "Look for extreme values, or try --scaler standard and a lower --lr."
        )


def _correct(
    model: Model, actual: np.ndarray, uncorrected: np.ndarray, source: str, applied: bool
) -> Corrected:
    bias = measure_bias(model, actual, uncorrected)
    before, after = (score(actual, each).rmse for each in (uncorrected, bias.left_out))
    estimate = Estimate(source, len(actual), bias, model.log_target, applied, before, after)
    if not applied:
        return Corrected(model, estimate)
    facts = {**model.facts, "correction": source}
    return Corrected(replace(model, correction=bias.correction, facts=facts), estimate)
