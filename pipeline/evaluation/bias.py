"""Correction by the mean residual or, for a log target, by the ratio of the sums."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.serving.correction import Correction


@dataclass(frozen=True)
class Bias:
    correction: Correction
    standard_error: float  # of the factor or the offset; NaN from one row
    left_out: np.ndarray  # each prediction, corrected by the other rows alone; NaN from one row
    slope: float  # of the corrected residuals against the prediction; 0 unless it is clear


def estimate_bias(
    actual: np.ndarray, prediction: np.ndarray, by_factor: bool, weights: np.ndarray | None = None
) -> Bias:
    rows = len(actual)
    weights = np.ones(rows) if weights is None else weights / weights.mean()
    if by_factor:
        correction = Correction(factor=float(weights @ actual / (weights @ prediction)))
    else:
        correction = Correction(offset=float(weights @ (actual - prediction) / rows))
    corrected = correction.apply(prediction)
    residual = actual - corrected
    standard_error = math.sqrt(np.sum((weights * residual) ** 2) / (rows - 1 or math.nan) / rows)
    if by_factor:
        standard_error /= float(weights @ prediction / rows)
    left_out = actual - left_out_residual(residual, prediction, weights, by_factor, rows)
    return Bias(correction, standard_error, left_out, _clear_slope(corrected, residual))


def left_out_residual(
    residual: np.ndarray, prediction: np.ndarray, weights: np.ndarray, by_factor: bool, rows: int
) -> np.ndarray:
    """Each corrected residual, had its row been left out of the `rows` that gave the correction.

    A row pulls the correction towards itself by its share. Those not given count as average ones.
    """
    pull = weights * prediction if by_factor else weights
    total = pull.mean() * max(len(pull), rows)
    return residual * total / np.where(pull < total, total - pull, np.nan)


def _clear_slope(prediction: np.ndarray, residual: np.ndarray) -> float:
    """The slope, if it is beyond chance and explains enough of the error to matter."""
    centred = prediction - prediction.mean()
    spread, error, freedom = centred @ centred, residual @ residual, len(residual) - 2
    if freedom < 2 or spread == 0 or error == 0:
        return 0.0
    slope = float(centred @ residual / spread)
    explained = slope**2 * spread / error
    # Student's t at about 1 in 200, two-sided: 2.8 for many rows and more for few.
    threshold = 2.8 + 6 / freedom + 30 / freedom**2
    beyond_chance = explained * freedom > threshold**2 * (1 - explained)
    return slope if beyond_chance and explained > 0.05 and abs(slope) > 0.02 else 0.0
