"""All that is said of a stored model on new rows."""

from pipeline.evaluation.monitoring import Evaluation
from pipeline.present.findings.accuracy import against_truth, headline, intervals, score_metrics
from pipeline.present.findings.corrections import residual_trend
from pipeline.present.result import Result
from pipeline.present.text import count, listing, number


def describe_evaluation(found: Evaluation, max_rmse: float | None) -> Result:
    model, rows = found.model, count(len(found.prediction), "new row")
    return (
        headline(
            f"eval_{model.facts.get('metric', 'rmse')}", found.rows.hashes, model.plan["target"]
        )
        + Result(model=model, scored_rows=rows, scores={"this model": found.own})
        + intervals("eval", model, found.coverage, rows)
        + (against_truth(found.truth, rows, model, leads=False) if found.truth else Result())
        + recommendation(found, rows)
        + drift(found)
        + limit(found, max_rmse)
    )


def recommendation(found: Evaluation, rows: str) -> Result:
    then = (
        f", against {number(found.expected_rmse)} when it was made" if found.expected_rmse else ""
    )
    corrected = number(found.corrected_rmse)
    helps = found.corrected_rmse < found.own.rmse
    too_little = f"would bring that only to {corrected}" if helps else "would not help"
    advice = {
        "keep": "The model holds.",
        "check": "These are labels that its trusted rows overruled, so they cannot judge its bias. "
        f"Apart from that, the RMSE is {corrected}. Evaluate on trusted rows.",
        "correct": f"It is biased: `pipeline correct` would bring that to {corrected}.",
        "retrain": f"A correction {too_little}: retrain on recent rows.",
    }[found.recommendation]
    return Result(
        verdict=f"RMSE {number(found.own.rmse)} on {rows}{then}. {advice}",
        metrics=score_metrics("eval", found.own) | {"eval_rmse_if_corrected": found.corrected_rmse},
        tags={"recommendation": found.recommendation},
        details={"recommendation": found.recommendation},
        notes=residual_trend(found.bias.slope, found.model.log_target),
    )


def drift(found: Evaluation) -> Result:
    drifted = [
        f'"{each.column}" ({each.shift:.0%} of rows moved)' for each in found.drift if each.drifted
    ]
    outside = [
        f'"{each.column}" ({count(each.outside, "row")})'
        for each in sorted(found.drift, key=lambda each: -each.outside)
        if each.outside
    ]
    entries = [vars(each) for each in found.drift]
    holds = drifted and found.recommendation == "keep"
    return Result(
        metrics={"drifted_inputs": len(drifted)},
        facts={
            "Drifted": listing(drifted) or "no input",
            "Out of range": listing(outside) or "no input",
        },
        notes=["Inputs have drifted. The error holds so far; plan to retrain."] if holds else [],
        details={"drift": entries},
        files={"drift.json": entries},
    )


def limit(found: Evaluation, max_rmse: float | None) -> Result:
    failure = None
    if max_rmse is not None and not found.own.rmse <= max_rmse:
        failure = f"the RMSE of {found.own.rmse:.6g} is above --max-rmse {max_rmse:g}."
    return Result(params={"max_rmse": max_rmse}, failure=failure)
