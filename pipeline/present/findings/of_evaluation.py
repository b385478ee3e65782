"""All that is said of a stored model on new rows."""

import math

from pipeline.evaluation.monitoring import WORSE, Evaluation
from pipeline.evaluation.scores import COVERAGE
from pipeline.present.findings.accuracy import (
    against_truth,
    headline,
    intervals,
    score_metrics,
    typical_error,
)
from pipeline.present.findings.corrections import form_in_words
from pipeline.present.findings.of_segments import by_column, worst
from pipeline.present.result import Result
from pipeline.serving.encoding import column_names
from pipeline.text import count, listing, number


def describe_evaluation(found: Evaluation, by: str | None) -> Result:
    model, rows = found.model, count(len(found.matrix), "new row")
    return (
        headline(
            f"eval_{model.facts.get('metric', 'rmse')}", found.rows.hashes, model.plan["target"]
        )
        + Result(model=model, scored_rows=rows, scores={"this model": found.own})
        + intervals("eval", model, found.coverage, rows)
        + (against_truth(found.truth, rows, model, leads=False) if found.truth else Result())
        + recommendation(found, rows)
        + segments(found, by)
        + drift(found)
    )


def recommendation(found: Evaluation, rows: str) -> Result:
    expected = None if found.overruled else found.model.facts.get("expected_rmse")
    then = f", against {number(expected)} when the model was made" if expected else ""
    said = [
        typical_error(found.model.plan["target"], found.own.mae, found.rows.labels),
        f"On {rows}, the error (RMSE) is {number(found.own.rmse)}{then}.",
    ]
    if found.coverage and "coverage" in found.faults and not found.overruled:
        said.append(
            f"Its {COVERAGE:.0%} intervals hold only {found.coverage.share:.0%} of the values."
        )
    if "total" in found.faults and not found.overruled:
        said.append(f"Its predictions add up to {found.total:.0%} of the actual total.")
    measured = {"eval_rmse_if_corrected": found.trial.rmse, "eval_total_ratio": found.total}
    return Result(
        verdict=" ".join([*said, _advice(found)]),
        metrics=score_metrics("eval", found.own)
        | {name: math.nan if value is None else value for name, value in measured.items()},
        tags={"recommendation": found.recommendation},
        details={"recommendation": found.recommendation, "faults": found.faults},
    )


def segments(found: Evaluation, by: str | None) -> Result:
    table = found.rows.table
    if by:
        return by_column(table.frame[table.column(by)], found.outcomes)
    if found.overruled:
        return Result()
    return worst(table.frame, column_names(found.model.plan), found.outcomes)


def drift(found: Evaluation) -> Result:
    drifted = [
        f'"{each.column}" ({each.shift:.0%} of its values have shifted)'
        for each in found.drift
        if each.drifted
    ]
    outside = [
        f'"{each.column}" ({count(each.outside, "row")})'
        for each in sorted(found.drift, key=lambda each: -each.outside)
        if each.outside
    ]
    entries = [vars(each) for each in found.drift]
    return Result(
        metrics={"drifted_inputs": len(drifted)},
        facts={
            "Drifted": listing(drifted) or "none of the inputs",
            "Out of range": listing(outside) or "none of the inputs",
        },
        details={"drift": entries},
        files={"drift.json": entries},
    )


def limits(found: Evaluation, max_rmse: float | None, min_coverage: float | None) -> Result:
    passed = []
    if max_rmse is not None and not found.own.rmse <= max_rmse:
        rmse = _apart(found.own.rmse, max_rmse)
        passed.append(f"the RMSE of {rmse} is above --max-rmse {number(max_rmse, 12)}")
    if min_coverage is not None and found.coverage is None:
        passed.append("the model has too few validation rows for the intervals of --min-coverage")
    elif min_coverage and found.coverage and found.coverage.share < min_coverage:
        share = _apart(found.coverage.share, min_coverage)
        passed.append(f"the coverage of {share} is below --min-coverage {number(min_coverage, 12)}")
    failure = f"{', and '.join(passed)}." if passed else None
    return Result(params={"max_rmse": max_rmse, "min_coverage": min_coverage}, failure=failure)


def _apart(value: float, limit: float) -> str:
    """With more digits, if the usual ones would make it look equal to the limit."""
    return number(value, 12 if number(value) == number(limit) else 4)


def _advice(found: Evaluation) -> str:
    trial, corrected = found.trial, number(found.trial.rmse)
    match found.recommendation:
        case "keep" if found.own.rmse > WORSE * found.model.facts.get("expected_rmse", math.inf):
            return "The model still holds: a difference of that size may be chance."
        case "keep":
            return "The model still holds."
        case "correct":
            return (
                f"The model is biased: `pipeline correct` would lower the RMSE to {corrected}, "
                f"with {form_in_words(trial.form)}."
            )
        case "check" if found.overruled:
            return (
                "These labels have the same bias as the training labels, which the trusted rows "
                "corrected. Evaluate on trusted rows instead. If these labels are the right ones "
                "after all, run `pipeline correct` on them."
            )
        case "check":
            return "These are the model's own test rows, so this was already so when it was made."
    if found.strays:
        return (
            f'Most values of "{found.strays[0]}" are outside the range that it was trained on. '
            "Check that column's unit. If that is right, retrain on recent rows."
        )
    if trial.helps:
        effect = f"would bring the RMSE only to {corrected}"
    else:
        effect = "would make most rows worse" if trial.harms_most else "would not help"
    by_medians = "total" in found.faults and found.model.facts.get("metric") == "mae"
    return f"A correction {effect}: retrain on recent rows" + (
        ". If totals matter, give `pipeline run` --loss mse." if by_medians else "."
    )
