"""Whether a model still holds on new rows, and what to do if it does not."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pipeline.evaluation.bias import Bias
from pipeline.evaluation.correcting import measure_bias
from pipeline.evaluation.drift import Drift, find_drift
from pipeline.evaluation.scores import Coverage, Score, measure_coverage, score
from pipeline.evaluation.truth import TruthScore, score_against_truth
from pipeline.fitting.predicting import require_finite
from pipeline.serving.encoding import encode, features
from pipeline.serving.model import Model
from pipeline.settings import Generator
from pipeline.tables.generator import input_names, true_values
from pipeline.tables.unseen import UnseenRows

WORSE = 1.2  # times the RMSE that the model had when it was made
SIGNIFICANT = 3  # standard errors
Recommendation = Literal["keep", "check", "correct", "retrain"]


@dataclass(frozen=True)
class Evaluation:
    model: Model
    rows: UnseenRows
    matrix: np.ndarray  # (row, feature), encoded
    prediction: np.ndarray
    own: Score
    bias: Bias
    corrected_rmse: float  # leave-one-out
    expected_rmse: float | None
    coverage: Coverage | None
    drift: list[Drift]
    recommendation: Recommendation
    truth: TruthScore | None  # for generated data whose labels are noisy


def evaluate_model(
    model: Model, rows: UnseenRows, overruled: bool, generator: Generator | None
) -> Evaluation:
    """Labels that trusted rows have `overruled` may show a change of shape, but not a bias."""
    matrix, actual = encode(model.plan, rows.table.frame), rows.labels
    prediction = model.predict_encoded(matrix)
    require_finite(prediction)
    weights = rows.table.weights
    own = score(actual, prediction, weights)
    bias = measure_bias(model, actual, prediction, weights)
    corrected_rmse = score(actual, bias.left_out, weights).rmse
    expected = model.facts.get("expected_rmse")

    # An RMSE from few rows is itself uncertain.
    tolerated = (expected or math.inf) * max(WORSE, 1 + SIGNIFICANT / math.sqrt(2 * len(actual)))
    size = abs(bias.correction.factor - 1 if model.log_target else bias.correction.offset)
    biased = size > SIGNIFICANT * bias.standard_error and corrected_rmse < 0.97 * own.rmse
    recommendation: Recommendation = "check" if overruled else "correct" if biased else "keep"
    if (corrected_rmse if biased else own.rmse) > tolerated:
        recommendation = "retrain"
    coverage = measure_coverage(model, matrix, prediction, actual, weights)
    drift = find_drift(model.facts["profile"], matrix, features(model.plan))
    truth = None
    if generator:
        exact = true_values(generator, rows.table.frame[input_names(generator)].to_numpy())
        if not np.allclose(exact, actual):
            truth = score_against_truth(model, matrix, exact, rows.hashes)
    return Evaluation(
        model,
        rows,
        matrix,
        prediction,
        own,
        bias,
        corrected_rmse,
        expected,
        coverage,
        drift,
        recommendation,
        truth,
    )
