"""Whether a model still holds on new rows, and what to do if it does not."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from pipeline.evaluation.bias import Form, Residuals, clearly_lower, effective_rows
from pipeline.evaluation.correcting import find_bias, label_rmse, residuals, shows_no_size
from pipeline.evaluation.drift import Drift, find_drift
from pipeline.evaluation.harm import harms_most
from pipeline.evaluation.scores import COVERAGE, Coverage, Score, measure_coverage, score
from pipeline.evaluation.segments import Outcomes, outcomes_of
from pipeline.evaluation.truth import TruthScore, score_against_truth
from pipeline.serving.encoding import features
from pipeline.serving.model import Model
from pipeline.settings import Generator
from pipeline.tables.generator import input_names, true_values
from pipeline.tables.split import sample
from pipeline.tables.table import Table
from pipeline.tables.unseen import UnseenRows

# A fault must be this large, and beyond chance.
WORSE = 1.2  # times the RMSE that the model was announced with
LOW_COVERAGE, LOW_TRUSTED_COVERAGE = 0.85, 0.8  # a few trusted rows set a width only roughly
WRONG_TOTAL = 0.1  # share of the labels' sum
SIGNIFICANT = 2.6  # standard errors
NORMAL_KURTOSIS = 3.0
MOST_BY_RARE_ERRORS = 2.0  # times the RMSE that is tolerated without them
WORTHWHILE = 0.97  # times the RMSE, after a correction
MOST_TRIAL_ROWS = 100_000

Fault = Literal["error", "coverage", "total"]
Recommendation = Literal["keep", "check", "correct", "retrain"]


@dataclass(frozen=True)
class TriedCorrection:
    """What `pipeline correct` would do to these rows, each left out in turn."""

    form: Form
    rmse: float
    helps: bool
    harms_most: bool  # although the RMSE falls


@dataclass(frozen=True)
class Evaluation:
    model: Model
    rows: UnseenRows
    matrix: np.ndarray  # (row, feature), encoded
    uncorrected: np.ndarray
    outcomes: Outcomes
    own: Score
    coverage: Coverage | None
    total: float | None  # the predictions' sum over the labels', where none is negative
    faults: list[Fault]
    trial: TriedCorrection
    overruled: bool  # the labels have the bias that the model's correction removes
    recommendation: Recommendation
    drift: list[Drift]
    strays: list[str]  # inputs that may explain a fault: mostly out of range, as in another unit
    truth: TruthScore | None  # for generated data whose labels are noisy


def evaluate_model(
    model: Model, rows: UnseenRows, overruled: bool, generator: Generator | None
) -> Evaluation:
    """Labels that trusted rows have `overruled` may show a change of shape, but not a bias."""
    table, matrix = rows.table, model.encode(rows.table.frame)
    labelled = actual, uncorrected, weights = residuals(model, table, matrix)
    outcomes = outcomes_of(model, matrix, *labelled)
    own = score(actual, actual - outcomes.errors, weights)
    coverage = measure_coverage(model, matrix, uncorrected, actual, weights)
    mean = float(np.average(actual, weights=weights))
    total = 1 - own.mean_residual / mean if actual.min() >= 0 and mean else None
    faults = _faults(model, own, coverage, total, outcomes)
    drift = _drift(model, matrix)
    strays = [each.column for each in drift if faults and each.outside > len(matrix) / 2]
    trial = _try_correcting(model, table, labelled, outcomes.errors, own)

    if model.facts["correction"] == "reference" and trial.helps:
        overruled |= trial.rmse > WORTHWHILE * score(*labelled).rmse  # it would only undo the last
    announced = label_rmse(model) if overruled else model.facts.get("expected_rmse")
    is_mended = trial.rmse <= _tolerated(model, announced, weights)
    recommendation: Recommendation = "retrain" if faults else "keep"
    if overruled:
        recommendation = "check" if is_mended or math.isnan(trial.rmse) else "retrain"
    elif rows.left_out and math.isclose(own.rmse, announced or 0, rel_tol=1e-4):
        recommendation = "check" if faults else "keep"  # its own test rows: nothing has changed
    elif trial.helps and (faults or not model.uncertainty):  # else it was announced with that bias
        recommendation = "correct" if is_mended and not strays else "retrain"

    truth = None
    if generator:
        exact = true_values(generator, table.frame[input_names(generator)].to_numpy())
        if not np.allclose(exact, actual):
            truth = score_against_truth(model, matrix, exact, rows.hashes)
    measures = outcomes, own, coverage, total, faults, trial, overruled, recommendation
    return Evaluation(model, rows, matrix, uncorrected, *measures, drift, strays, truth)


def _time_columns(model: Model) -> set[str]:
    """New rows are later rows, so these always move."""
    return {
        column["name"]
        for column in model.plan["columns"]
        if column["kind"] == "date" or model.facts["split"] == f'by --time "{column["name"]}"'
    }


def _faults(
    model: Model, own: Score, coverage: Coverage | None, total: float | None, outcomes: Outcomes
) -> list[Fault]:
    errors, _, weights = outcomes
    chance = SIGNIFICANT / math.sqrt(effective_rows(weights))
    low = LOW_TRUSTED_COVERAGE if model.uncertainty else LOW_COVERAGE
    lowest = min(low, COVERAGE - chance * math.sqrt(COVERAGE * (1 - COVERAGE)))
    # Rows that happen to hold no rare event understate the noise.
    is_off = abs(own.mean_residual) > chance * max(own.rmse, model.facts.get("expected_rmse") or 0)
    tolerated = _tolerated(model, model.facts.get("expected_rmse"), weights)
    if model.uncertainty and coverage and coverage.share >= low:
        # The rows that corrected it may have missed rare large errors, which its own labels showed.
        tolerated = max(tolerated, WORSE * (label_rmse(model) or 0))
    found: dict[Fault, bool] = {
        "error": own.rmse > tolerated and not _is_bad_luck(model, own, errors, weights),
        "coverage": coverage is not None and coverage.share < lowest,
        "total": total is not None and abs(total - 1) > WRONG_TOTAL and is_off,
    }
    return [fault for fault in found if found[fault]]


def _tolerated(
    model: Model, announced: float | None, weights: np.ndarray, kurtosis: float = NORMAL_KURTOSIS
) -> float:
    """An RMSE from few rows is itself uncertain: today's, and that which was announced.

    Over n rows, the variance of its logarithm is (the errors' kurtosis - 1) / 4n.
    """
    rows = effective_rows(weights), model.facts.get("expected_rows", math.inf)
    variance = sum((kurtosis - 1) / (4 * each) for each in rows)
    rise = min(SIGNIFICANT * math.sqrt(variance), 100)  # a wild label's kurtosis could overflow
    return (announced or math.inf) * max(WORSE, math.exp(rise))


def _is_bad_luck(model: Model, own: Score, errors: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the RMSE rose by a few rare errors, which the test rows happened to miss.

    The validation errors must have had a tail that long. One wild label makes any tail long, so the
    rise is also limited, and must vanish once those few errors are cut down to the next largest.
    """
    facts = model.facts
    kurtosis = facts.get("error_kurtosis", NORMAL_KURTOSIS)
    if model.uncertainty or kurtosis <= NORMAL_KURTOSIS:
        return False
    tolerated = partial(_tolerated, model, facts["expected_rmse"], weights)
    if own.rmse > min(tolerated(kurtosis), MOST_BY_RARE_ERRORS * tolerated()):
        return False
    # Of n new errors and m test errors, the k largest are all new with a chance of (n / (n + m))ᵏ.
    few = math.ceil(math.log(20) / math.log1p(facts["expected_rows"] / len(errors)))  # 1 in 20
    sizes = np.abs(errors)
    cut = np.sort(sizes)[max(len(sizes) - few - 1, 0)]
    return math.sqrt(np.average(np.minimum(sizes, cut) ** 2, weights=weights)) <= tolerated()


def _try_correcting(
    model: Model, table: Table, rows: Residuals, errors: np.ndarray, own: Score
) -> TriedCorrection:
    some = sample(np.arange(len(errors)), MOST_TRIAL_ROWS)
    rows, errors = rows.take(some), errors[some]
    bias = find_bias(model, replace(table, frame=table.frame.iloc[some]), rows)
    rmse = math.sqrt(np.average(bias.errors**2, weights=rows.weights))
    compared = bias.errors, errors, rows.weights
    lower = rmse < WORTHWHILE * own.rmse and not shows_no_size(model, rows)
    harms = harms_most(rows.actual, *compared, model.is_multiplicative)
    helps = clearly_lower(*compared) and not harms
    return TriedCorrection(bias.form, rmse, lower and helps, lower and harms)


def _drift(model: Model, matrix: np.ndarray) -> list[Drift]:
    found = find_drift(model.facts["profile"], matrix, features(model.network_plan))
    moving = _time_columns(model)
    return [each for each in found if each.column not in moving]
