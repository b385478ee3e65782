"""Results as sentences."""

import math

from pipeline.evaluation.correcting import Estimate
from pipeline.evaluation.explaining import Coefficients
from pipeline.evaluation.scoring import COVERAGE, Coverage, Scored
from pipeline.fitting.prepared import Prepared
from pipeline.present.text import number, show
from pipeline.search.tuning import Tuned
from pipeline.serving.intervals import Intervals, rows_needed
from pipeline.settings import Settings

CLEAR = 2  # standard errors
LEVEL = 0.05  # share by which two errors may differ and yet be called level
MOST_NAMED = 8


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(items: list[str]) -> str:
    more = len(items) - MOST_NAMED
    return ", ".join(items[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def data_facts(prepared: Prepared, settings: Settings) -> dict[str, str]:
    table, split, columns = prepared.table, prepared.split, prepared.columns
    data = f"{count(len(table.frame), 'row')}, {count(len(columns.plan['columns']), 'input')}"
    if table.rows_without_target:
        data += f"; left out {count(table.rows_without_target, 'row')} with no target"
    parts = f"{len(split.rows):,} to learn from, {len(split.test):,} to test"
    if settings.group:
        parts += f', with each group of "{settings.group}" on one side'
    if settings.time:
        parts += f'; trained on "{settings.time}" up to {split.last_time}'
    facts = {"Data": data, "Split": parts}
    if columns.left_out:
        facts["Left out"] = listing([f'"{name}" ({why})' for name, why in columns.left_out.items()])
    return facts


def search(tuned: Tuned) -> str:
    best = ", ".join(f"{name} {show(value)}" for name, value in tuned.best.values.items())
    total, ran = len(tuned.trials), len(tuned.trials) - tuned.reused
    history = f" ({tuned.reused:,} reused, {ran:,} new)" if tuned.reused else ""
    if ran == 0:
        history = " (a finished study, reused)"
    return f"{count(total, 'trial')} in {tuned.study}{history}; best {best}"


def scored_rows(scored: Scored, settings: Settings) -> str:
    amount = len(scored.rows)
    if scored.kind == "test":
        return count(amount, "test row")
    if scored.kind == "train":
        return f"{count(amount, 'training row')} (optimistic: none was held back)"
    kind = "validation row" if settings.time else "out-of-fold row"
    return f"{count(amount, kind)} (slightly optimistic: there are no test rows)"


def verdict(scored: Scored, rows: str) -> str:
    line, mean = (number(scored.yardsticks[name].rmse) for name in ("least squares", "the mean"))
    opening = f"RMSE {number(scored.own.rmse)} on {rows}"
    gain, error = scored.gains["the mean"]
    if not gain > CLEAR * error:
        if len(scored.rows) < 30 and gain > 0.2 * scored.yardsticks["the mean"].rmse:
            return f"{opening}, against {line} for least squares and {mean} for the mean."
        return f"No skill: {opening} is not clearly below that of predicting the mean ({mean})."
    gain, error = scored.gains["least squares"]
    share = abs(gain) / (scored.yardsticks["least squares"].rmse or 1)
    standing = "about level with"
    if abs(gain) > CLEAR * error and share >= 0.01:
        standing = f"{min(share, 0.99):.0%} below" if gain > 0 else "worse than"
    elif share >= LEVEL:
        standing = f"not clearly {'below' if gain > 0 else 'above'}"
    return f"{opening}: {standing} least squares ({line}); the mean has {mean}."


def correction(estimate: Estimate, loss: str = "mse") -> str:
    bias = estimate.bias
    size = (
        f"a factor of {number(bias.correction.factor)}"
        if estimate.by_factor
        else f"an offset of {number(bias.correction.offset)}"
    )
    if math.isfinite(bias.standard_error):
        size += f" ± {number(bias.standard_error, 2)}"
    kind = {"train": "training", "reference": "trusted"}.get(estimate.source, estimate.source)
    rows = count(estimate.rows, f"{kind} row")
    if not estimate.applied:
        why = "--correction is none" if loss == "mse" else "it would bring the outliers back"
        return f"{size} on {rows}, not applied: {why}"
    if math.isnan(estimate.rmse_after):
        return f"{size}, from {rows}, which cannot also measure it"
    before, after = number(estimate.rmse_before), number(estimate.rmse_after)
    return f"{size}, from {rows}; their RMSE goes from {before} to {after} (leave-one-out)"


def correction_meaning(estimate: Estimate) -> str:
    if estimate.source == "reference":
        return (
            "Trusted rows overrule the training labels, so the correction removes a bias in those "
            "labels, or a drift since. It is only as right as the trusted rows are."
        )
    return (
        "This is the model's own bias against these labels. A bias in the labels themselves cannot "
        "be seen from them: that takes trusted rows."
    )


def trend(slope: float, by_factor: bool) -> list[str]:
    if not slope:
        return []
    return [
        f"The residuals trend with the prediction (slope {number(slope, 2)}), and "
        f"{'a factor' if by_factor else 'an offset'} cannot fix that. Retrain, on fresh rows "
        "or for longer."
    ]


def intervals(fitted: Intervals, coverage: Coverage | None, rows: str) -> str:
    if coverage:
        return (
            f"{COVERAGE:.0%} intervals cover {coverage.share:.1%} of {rows}, "
            f"and are {number(coverage.width, 3)} wide on average"
        )
    calibrated = count(len(fitted.scores), "validation row")
    if fitted.supports(COVERAGE):
        return f"calibrated on {calibrated}; no test rows measure their coverage"
    return f"too few rows: {COVERAGE:.0%} takes {rows_needed(COVERAGE)}, and there are {calibrated}"


def equation(target: str, line: Coefficients, log: bool) -> str:
    terms = [f"{number(weight, 5)} × {name}" for name, weight in line.weights.items()]
    terms = terms if len(terms) <= MOST_NAMED else [*terms[:MOST_NAMED], "…"]
    right = " + ".join([*terms, number(line.intercept, 5)]).replace("+ −", "− ")
    return f"{f'log({target})' if log else target} = {right}"
