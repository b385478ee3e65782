"""How far off the predictions are, and how well the intervals hold."""

from typing import TYPE_CHECKING

import numpy as np

from pipeline.evaluation.comparison import CLEAR, Comparison
from pipeline.evaluation.scores import COVERAGE, Coverage, Score
from pipeline.evaluation.truth import TruthScore
from pipeline.present.findings.ranking import HEADLINE, SCORED_ROWS
from pipeline.present.result import Result
from pipeline.present.text import count, number, sentence
from pipeline.serving.intervals import rows_needed
from pipeline.serving.model import Model
from pipeline.tables.identity import digest

if TYPE_CHECKING:
    from pipeline.evaluation.scoring import Scored

LEVEL = 0.05  # share by which two errors may differ and yet be called level
YARDSTICKS = {"least_squares": "least squares", "mean": "the mean"} | {
    "last_value": "the last value",
    "last_week": "the last week repeated",
    "last_year": "the last year repeated",
}


def score_metrics(prefix: str, found: Score | None) -> dict[str, float]:
    return {f"{prefix}_{name}": value for name, value in vars(found).items()} if found else {}


def headline(metric: str, row_hashes: np.ndarray, target: str) -> Result:
    """Which metric `compare` ranks this run by, among those that were scored on the same rows."""
    rows = f"{digest(np.sort(row_hashes))} {target}"
    return Result(tags={HEADLINE: metric, SCORED_ROWS: rows})


def against_yardsticks(
    scored: "Scored", yardsticks: dict[str, Comparison], rows: str, row_hashes: np.ndarray
) -> Result:
    rivals = {name: each.rival for name, each in yardsticks.items()}
    metric = scored.model.facts["metric"]
    return headline(f"{scored.kind}_{metric}", row_hashes, scored.model.plan["target"]) + Result(
        verdict=verdict(yardsticks, len(scored.rows), rows),
        scored_rows=rows,
        scores={"this model": scored.own} | {YARDSTICKS[name]: rivals[name] for name in rivals},
        metrics=score_metrics("val", scored.validation)
        | score_metrics(scored.kind, scored.own)
        | {f"{name}_rmse": each.rmse for name, each in rivals.items()}
        | {f"{scored.kind}_rmse_uncorrected": scored.uncorrected.rmse},
    )


def verdict(yardsticks: dict[str, Comparison], amount: int, rows: str) -> str:
    line, mean = yardsticks["least_squares"], yardsticks["mean"]
    line_rmse, mean_rmse = number(line.rival.rmse), number(mean.rival.rmse)
    opening = f"RMSE {number(mean.own.rmse)} on {rows}"
    if mean.standing(CLEAR) > 0:
        said = (
            f"{opening}: {_standing(line)} least squares ({line_rmse}); the mean has {mean_rmse}."
        )
    elif amount < 30 and mean.share > 0.2:
        said = f"{opening}, against {line_rmse} for least squares and {mean_rmse} for the mean."
    else:
        said = (
            f"No skill: {opening} is not clearly below that of predicting the mean ({mean_rmse})."
        )
    if naive := [name for name in yardsticks if name.startswith("last_")]:
        best = yardsticks[naive[-1]]
        said += f" It is {_standing(best)} {YARDSTICKS[naive[-1]]} ({number(best.rival.rmse)})."
    return said


def _standing(found: Comparison) -> str:
    if abs(found.share) >= 0.01 and (clearly := found.standing(CLEAR)):
        return f"{min(found.share, 0.99):.0%} below" if clearly > 0 else "worse than"
    if abs(found.share) >= LEVEL:
        return f"not clearly {'below' if found.gain > 0 else 'above'}"
    return "about level with"


def intervals(prefix: str, model: Model, coverage: Coverage | None, rows: str) -> Result:
    calibrated, metrics = count(len(model.intervals.scores), "validation row"), {}
    if coverage:
        metrics = {f"{prefix}_coverage": coverage.share, f"{prefix}_interval_width": coverage.width}
        said = (
            f"{COVERAGE:.0%} intervals cover {coverage.share:.1%} of {rows}, "
            f"and are {number(coverage.width, 3)} wide on average"
        )
    elif model.intervals.supports(COVERAGE):
        said = f"calibrated on {calibrated}; no test rows measure their coverage"
    else:
        needed = rows_needed(COVERAGE)
        said = f"too few rows: {COVERAGE:.0%} takes {needed}, and there are {calibrated}"
    return Result(
        metrics=metrics, facts={"Intervals": said}, sections={"Intervals": [sentence(said)]}
    )


def against_truth(truth: TruthScore, rows: str, model: Model, leads: bool) -> Result:
    """It `leads` where trusted rows have overruled the labels."""
    before, after = truth.uncorrected, truth.corrected
    uncorrected = {"truth_rmse_uncorrected": before.rmse, "truth_mae_uncorrected": before.mae}
    metrics = score_metrics("truth", after) | uncorrected
    error = f"{number(after.mae, 3)} (RMSE {number(after.rmse, 3)})"
    if not leads:
        return Result(metrics=metrics, facts={"Truth": f"mean absolute error {error}, on {rows}"})
    return headline("truth_rmse", truth.hashes, model.plan["target"]) + Result(
        metrics=metrics,
        verdict=f"Against the truth, on {rows}, the correction brings the mean absolute error "
        f"from {number(before.mae, 3)} to {error}.",
    )
