"""All that is said of a new model. A function that is listed in `FINDINGS` is shown everywhere."""

from collections.abc import Callable
from dataclasses import replace

from pipeline.errors import DivergedError
from pipeline.fit import Fit
from pipeline.fitting.diagnosis import cure
from pipeline.fitting.training import TrainingDiverged
from pipeline.present.findings.accuracy import against_truth, against_yardsticks, intervals
from pipeline.present.findings.corrections import correction, on_trusted_rows
from pipeline.present.findings.of_segments import worst_of_fit
from pipeline.present.findings.searches import search, why_no_search
from pipeline.present.plotting import loss_curves
from pipeline.present.result import Result
from pipeline.tables.names import quoted
from pipeline.text import MOST_NAMED, count, listing, number


def describe_fit(fit: Fit) -> Result:
    return sum((finding(fit) for finding in FINDINGS), Result(model=fit.model))


def describe_divergence(error: DivergedError) -> Result:
    if not isinstance(error, TrainingDiverged):  # in the search, or on predicting
        return Result(notes=[str(error)])
    curves = {"train_loss": error.outcome.train_losses, "val_rmse": error.outcome.val_rmses}
    return Result(params=error.resolved.values(), curves=curves, notes=[str(error)])


def searched(fit: Fit) -> Result:
    settings = fit.task.settings
    if fit.task.searches and fit.tuned is None and (settings.trials or settings.study):
        return Result(notes=[why_no_search(settings)])
    return search(fit.tuned)


def blend(fit: Fit) -> Result:
    if fit.trained.finalists == 1:
        return Result()
    parts = fit.trained.blend
    shares = listing([f"{share:.0%}" for _, share in parts])
    chosen = f"a blend of {len(parts)} ({shares})" if len(parts) > 1 else "one alone"
    said = (
        f"{fit.trained.finalists} of the best trials were trained in full, with "
        f"{count(len(fit.trained.members), 'network')} each, and the validation rows chose {chosen}"
    )
    details = [{"share": share, "values": values} for values, share in parts]
    return Result(facts={"Ensemble": said}, details={"ensemble": details})


def training(fit: Fit) -> Result:
    trained, estimate = fit.trained, fit.estimate
    source = estimate.source if estimate and fit.task.settings.correction != "none" else "none"
    curves = loss_curves("", trained.outcomes, trained.validated)
    return Result(
        params=trained.resolved.values() | {"device": trained.device, "correction": source},
        curves={"train_loss": curves.train_loss, "val_rmse": curves.val_rmse},
    )


def scores(fit: Fit) -> Result:
    """Labels that were declared biased can only judge the model before its reference correction."""
    scored, rows, tags = fit.scored, _scored_rows(fit), {}
    if fit.trusted:
        rows += " (before the correction)"
        tags["test_scores"] = "before the reference correction"
    prepared = fit.task.prepared
    hashes, labels = prepared.split.hashes[scored.rows], prepared.target[scored.rows]
    found = against_yardsticks(scored, fit.yardsticks, rows, hashes, labels)
    return (
        replace(found, verdict=found.verdict + _dates_scored(fit))
        + intervals("test", scored.model, scored.coverage, rows)
        + Result(tags=tags)
    )


def refit(fit: Fit) -> Result:
    if (whole := fit.task.through_last_row) is None:
        return Result()
    split = fit.task.prepared.split
    said = (
        f'{len(split.rows):,} rows to learn from ("{fit.task.settings.time}" up to '
        f"{split.last_time}), and the {len(split.test):,} later ones to test. After the test, the "
        f"model was trained again on all rows, up to {whole.split.last_time}"
    )
    return Result(facts={"Split": said})


def bias(fit: Fit) -> Result:
    if fit.estimate is None:
        return Result()
    found = correction(fit.estimate, fit.model)
    reference = fit.task.reference
    return found + on_trusted_rows(fit.estimate, reference) if reference else found


def truth(fit: Fit) -> Result:
    if fit.truth is None:
        return Result()
    rows = count(len(fit.truth.exact), "test row" if fit.scored.kind == "test" else "row")
    return against_truth(fit.truth, rows, fit.model, leads=fit.trusted is not None)


def stall(fit: Fit) -> Result:
    if not fit.has_stalled:
        return Result()
    advice = cure(fit.task.prepared, fit.trained.resolved, diverged=False)
    return Result(notes=[f"Training stalled: a straight-line fit does much better. {advice}"])


def link(fit: Fit) -> Result:
    is_chosen = _has_log_link(fit) and fit.task.settings.loss != "poisson"
    fact = "the inputs' effects multiply rather than add (a log link), which fitted better"
    return Result(
        params={"link": fit.model.facts["link"]}, facts={"Link": fact} if is_chosen else {}
    )


def _has_log_link(fit: Fit) -> bool:
    return fit.task.prepared.dataset.target_scale.log_link


def hedge(fit: Fit) -> Result:
    """Each part of a blend has its own. This is the largest part's."""
    trained = fit.shipped.trained
    weights = trained.outcomes[0].weights
    if fit.task.kind.is_users_code or "hedge" not in weights:
        return Result()
    leeway = float(weights["leeway"]) * fit.shipped.prepared.dataset.target_scale.scale
    part = "in the blend's largest part, " if len(trained.blend) > 1 else ""
    fact = (
        f"{part}a prediction more than {number(leeway, 3)} from a straight-line fit is pulled "
        f"toward that line, by {float(weights['hedge']):.0%} of the distance beyond. The "
        "validation rows did not clearly support going so far"
    )
    return Result(facts={"Hedge": fact})


def equation(fit: Fit) -> Result:
    if (line := fit.coefficients) is None:
        return Result()
    terms = [
        f"{number(weight, 5)} × {f'({name})' if ' ' in name else name}"
        for name, weight in line.weights.items()
    ]
    terms = terms if len(terms) <= MOST_NAMED else [*terms[:MOST_NAMED], "…"]
    right = " + ".join([*terms, number(line.intercept, 5)]).replace("+ −", "− ")
    target = fit.model.plan["target"]
    left, effect = target, f"adds its coefficient to {quoted(target)}, in that column's units"
    if fit.model.log_target or _has_log_link(fit):
        left = f"log({target})"
        effect = (
            f"adds its coefficient to the natural logarithm of {quoted(target)}. So a coefficient "
            "of 0.01 raises the prediction by about 1%"
        )
    return Result(
        facts={"Equation": f"{left} = {right}"},
        sections={"Equation": [f"With the other terms fixed, one more unit of a term {effect}."]},
        details={"coefficients": vars(line)},
        files={"coefficients.json": vars(line)},
    )


def importance(fit: Fit) -> Result:
    return Result(files={"importance.json": fit.importance})


# In the order of the summary. Of several verdicts, the last holds.
FINDINGS: list[Callable[[Fit], Result]] = [
    searched,
    blend,
    training,
    link,
    hedge,
    scores,
    refit,
    bias,
    truth,
    worst_of_fit,
    stall,
    equation,
    importance,
]


def _dates_scored(fit: Fit) -> str:
    """Without --time, test rows lie among the dates learned, and say nothing of later ones."""
    dates = [each["name"] for each in fit.model.plan["columns"] if each["kind"] == "date"]
    if fit.task.settings.time or not dates:
        return ""
    cells = fit.task.prepared.table.frame[dates[0]]
    return (
        f' This holds for "{dates[0]}" from {cells.min():%Y-%m-%d} to {cells.max():%Y-%m-%d}. '
        "To see how well it predicts later dates, give --time."
    )


def _scored_rows(fit: Fit) -> str:
    amount = len(fit.scored.rows)
    if fit.scored.kind == "test":
        return count(amount, "test row")
    if fit.scored.kind == "train":
        return f"{count(amount, 'training row')} (optimistic: none was held back)"
    return f"{count(amount, 'validation row')} (slightly optimistic: there are no test rows)"
