"""Whether a model still holds on new rows, and what to do if it does not."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pipeline.evaluation.bias import Bias
from pipeline.evaluation.correcting import measure_bias, require_finite
from pipeline.evaluation.drift import Drift, find_drift
from pipeline.evaluation.scores import Score, score
from pipeline.evaluation.scoring import Coverage, measure_coverage
from pipeline.serving.encoding import features
from pipeline.serving.model import Model

WORSE = 1.2  # times the RMSE that the model had when it was made
SIGNIFICANT = 3  # standard errors
Recommendation = Literal["keep", "check", "correct", "retrain"]


@dataclass(frozen=True)
class Health:
    prediction: np.ndarray
    own: Score
    bias: Bias
    corrected_rmse: float  # leave-one-out
    expected_rmse: float | None
    coverage: Coverage | None
    drift: list[Drift]
    recommendation: Recommendation


def check_health(model: Model, matrix: np.ndarray, actual: np.ndarray, overruled: bool) -> Health:
    """Labels that trusted rows have `overruled` may show a change of shape, but not a bias."""
    prediction = model.predict_encoded(matrix)
    require_finite(prediction)
    own = score(actual, prediction)
    bias = measure_bias(model, actual, prediction)
    corrected_rmse = score(actual, bias.left_out).rmse
    expected = model.facts.get("expected_rmse")

    # An RMSE from few rows is itself uncertain.
    tolerated = (expected or math.inf) * max(WORSE, 1 + SIGNIFICANT / math.sqrt(2 * len(actual)))
    size = abs(bias.correction.factor - 1 if model.log_target else bias.correction.offset)
    biased = size > SIGNIFICANT * bias.standard_error and corrected_rmse < 0.97 * own.rmse
    recommendation: Recommendation = "check" if overruled else "correct" if biased else "keep"
    if (corrected_rmse if biased else own.rmse) > tolerated:
        recommendation = "retrain"
    coverage = measure_coverage(model, matrix, prediction, actual)
    drift = find_drift(model.facts["profile"], matrix, features(model.plan))
    return Health(prediction, own, bias, corrected_rmse, expected, coverage, drift, recommendation)
