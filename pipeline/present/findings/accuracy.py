"""How far off the predictions are, and how well the intervals hold."""

import math
from typing import TYPE_CHECKING

import numpy as np

from pipeline.evaluation.comparison import CLEAR, Comparison
from pipeline.evaluation.scores import COVERAGE, Coverage, Score
from pipeline.evaluation.truth import TruthScore
from pipeline.present.findings.ranking import HEADLINE, SCORED_ROWS
from pipeline.present.result import Result
from pipeline.serving.intervals import rows_needed
from pipeline.serving.model import Model
from pipeline.tables.identity import digest
from pipeline.tables.names import quoted
from pipeline.text import count, number, sentence

if TYPE_CHECKING:
    from pipeline.evaluation.scoring import Scored

LEVEL = 0.05  # share by which two errors may differ and yet be called level
YARDSTICKS = {
    "least_squares": "a straight-line fit",
    "mean": "always the mean",
    "last_value": "repeating the last value",
    "last_week": "repeating the last week",
    "last_year": "repeating the last year",
}


def score_metrics(prefix: str, found: Score | None) -> dict[str, float]:
    return {f"{prefix}_{name}": value for name, value in vars(found).items()} if found else {}


def headline(metric: str, row_hashes: np.ndarray, target: str) -> Result:
    """Which metric `compare` ranks this run by, among those that were scored on the same rows."""
    rows = f"{digest(np.sort(row_hashes))} {target}"
    return Result(tags={HEADLINE: metric, SCORED_ROWS: rows})


def against_yardsticks(
    scored: "Scored",
    yardsticks: dict[str, Comparison],
    rows: str,
    row_hashes: np.ndarray,
    labels: np.ndarray,
) -> Result:
    rivals = {name: each.rival for name, each in yardsticks.items()}
    metric, target = scored.model.facts["metric"], scored.model.plan["target"]
    return headline(f"{scored.kind}_{metric}", row_hashes, target) + Result(
        verdict=verdict(yardsticks, target, labels, rows),
        scored_rows=rows,
        scores={"this model": scored.own} | {YARDSTICKS[name]: rivals[name] for name in rivals},
        metrics=score_metrics("val", scored.validation)
        | score_metrics(scored.kind, scored.own)
        | {f"{name}_rmse": each.rmse for name, each in rivals.items()}
        | {f"{scored.kind}_rmse_uncorrected": scored.uncorrected.rmse},
    )


def typical_error(target: str, mae: float, labels: np.ndarray) -> str:
    """An error means little without the size of the values: here, of the middle 80% of them."""
    low, high = np.quantile(labels, [0.1, 0.9])
    values = number(low)
    if high > low:
        places = 1 - math.floor(math.log10(high - low))  # two digits of their distance
        values = "between " + " and ".join(number(round(end, places), 12) for end in (low, high))
    return (
        f"Predictions of {quoted(target)} are typically off by {number(mae)}, "
        f"on values that are mostly {values}."
    )


def verdict(yardsticks: dict[str, Comparison], target: str, labels: np.ndarray, rows: str) -> str:
    line, mean = yardsticks["least_squares"], yardsticks["mean"]
    line_rmse, mean_rmse = number(line.rival.rmse), number(mean.rival.rmse)
    typical = typical_error(target, mean.own.mae, labels)
    error = f"On {rows}, the error (RMSE {number(mean.own.rmse)})"
    if mean.standing(CLEAR) > 0:
        said = f"{typical} {error} is {_standing(line)} a straight-line fit's ({line_rmse})."
    elif len(labels) < 30 and mean.share > 0.2:
        said = (
            f"{typical} {error} compares with {line_rmse} for a straight-line fit and {mean_rmse} "
            "for always predicting the mean, but so few rows prove little."
        )
    else:
        said = (
            "No skill: the model does not clearly beat always predicting the mean. "
            f"{error} compares with the mean's {mean_rmse}. {typical}"
        )
    if naive := [name for name in yardsticks if name.startswith("last_")]:
        best, name = yardsticks[naive[-1]], YARDSTICKS[naive[-1]]
        said += f" The error is {_standing(best)} that of {name} ({number(best.rival.rmse)})."
    return said


def _standing(found: Comparison) -> str:
    if abs(found.share) >= 0.01 and (clearly := found.standing(CLEAR)):
        return f"{min(found.share, 0.99):.0%} smaller than" if clearly > 0 else "larger than"
    if abs(found.share) >= LEVEL:
        return f"not clearly {'smaller' if found.gain > 0 else 'larger'} than"
    return "about the same as"


def intervals(prefix: str, model: Model, coverage: Coverage | None, rows: str) -> Result:
    amount, metrics = len(model.intervals.scores), {}
    calibrated = count(amount, "validation row")
    if coverage:
        metrics = {f"{prefix}_coverage": coverage.share, f"{prefix}_interval_width": coverage.width}
        said = (
            f"{COVERAGE:.0%} intervals hold the actual value in {coverage.share:.1%} of {rows}, "
            f"and are {number(coverage.width, 3)} wide on average"
        )
    elif model.intervals.supports(COVERAGE):
        said = f"their widths come from {calibrated}, but there are no test rows to check them on"
    else:
        needed = rows_needed(COVERAGE)
        said = (
            f"none: {COVERAGE:.0%} intervals need {needed} validation rows, and there are {amount}"
        )
    return Result(
        metrics=metrics, facts={"Intervals": said}, sections={"Intervals": [sentence(said)]}
    )


def against_truth(truth: TruthScore, rows: str, model: Model, leads: bool) -> Result:
    """It `leads` where trusted rows have overruled the labels."""
    before, after = truth.uncorrected, truth.corrected
    uncorrected = {"truth_rmse_uncorrected": before.rmse, "truth_mae_uncorrected": before.mae}
    metrics = score_metrics("truth", after) | uncorrected
    error = f"typically off by {number(after.mae, 3)} (RMSE {number(after.rmse, 3)})"
    if not leads:
        said = f"against the exact values of {rows}, predictions are {error}"
        return Result(metrics=metrics, facts={"Truth": said})
    return headline("truth_rmse", truth.hashes, model.plan["target"]) + Result(
        metrics=metrics,
        verdict=f"Against the true values of {rows}, predictions are {error}. "
        f"Before the bias was corrected, they were off by {number(before.mae, 3)}.",
    )
