"""An experiment file's variants and their repeats, as sibling runs under one parent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from pipeline.commands.context import Context
from pipeline.commands.handoff import write_handoff
from pipeline.commands.recording import Heading, Recording, open_recording
from pipeline.commands.studies import claim_study
from pipeline.commands.train import fit_and_record, register_fit
from pipeline.errors import DivergedError, PipelineError
from pipeline.evaluation.repeats import paired_difference
from pipeline.evaluation.scores import paired_gain, score
from pipeline.evaluation.scoring import groups_of
from pipeline.fit import Fit
from pipeline.fitting.resolving import metric_of
from pipeline.present.figures.plots import Curves, Plots
from pipeline.present.findings.accuracy import score_metrics
from pipeline.present.findings.data import describe_task
from pipeline.present.findings.of_fit import describe_divergence
from pipeline.present.findings.of_variants import (
    USE_REPEATS,
    Repeats,
    describe_repeats,
    describe_variants,
)
from pipeline.present.result import Result
from pipeline.tables.identity import digest
from pipeline.task import Task
from pipeline.tracking.store import Store


@dataclass(frozen=True)
class Attempt:
    """One variant on one seed."""

    fit: Fit | None  # None if it diverged
    result: Result
    error: DivergedError | None = None


def run_variants(
    tasks: dict[str, Task], heading: Heading, store: Store, context: Context
) -> Result:
    """A single model that is only repeated is the one task named ""."""
    first, is_single = next(iter(tasks.values())), list(tasks) == [""]
    metric = _common_metric(list(tasks.values()))
    if metric is None and first.settings.name and not is_single:
        seeds = {task.settings.seed for task in tasks.values()}
        advice = "Leave it out, then use `pipeline register` on the one that you choose."
        raise PipelineError(
            "--name registers the best variant, but these are not all scored on the same rows. "
            + (USE_REPEATS if len(seeds) > 1 else advice)
        )
    with open_recording(store, heading, context) as parent:
        attempts = {
            name: [_run(*each, heading, parent) for each in _repeats(name, task)]
            for name, task in tasks.items()
        }
        if metric and metric.startswith("val_"):
            attempts = _on_shared_rows(attempts)
        variants = {name: Repeats([each.result for each in own]) for name, own in attempts.items()}
        if not any(each.finished for each in variants.values()):
            what = "repeat" if is_single else "variant"
            cause = list(attempts.values())[-1][-1].error
            raise DivergedError(f"every {what} diverged. The last: {cause}")
        best, found = (
            ("", describe_repeats(variants[""])) if is_single else _rank(attempts, variants, metric)
        )
        result = parent.log(parent.opening + found)
        if best is not None and result.model_uri:
            fit = next(each.fit for each in attempts[best] if each.fit)
            parent.run.log_output(result.model_uri)
            write_handoff(fit.handoff, parent, fit.seen)
            result += register_fit(fit, result, parent)
        drawn = attempts[""] if is_single else [own[0] for own in attempts.values()]
        curves = [
            Curves(each.result.title, own["train_loss"], own["val_rmse"], each.fit is None)
            for each in drawn
            if (own := each.result.curves)
        ]
        parent.report(result, Plots(target=first.prepared.table.target, curves=curves))
    return result + parent.closing


def _repeats(name: str, task: Task) -> Iterator[tuple[str, Task]]:
    """All keep the split, so that no repeat validates on the rows that another tests on."""
    count = task.settings.repeats
    for number in range(count):
        seed = (task.settings.seed_of_training + number) % 2**32
        own: dict[str, Any] = {"repeats": 1} | ({"training_seed": seed} if number else {})
        handoff = replace(task.handoff, given={**task.handoff.given, **own})
        label = f"{name} repeat {number + 1}".strip() if count > 1 else name
        yield label, replace(task, settings=replace(task.settings, **own), handoff=handoff)


def _on_shared_rows(attempts: dict[str, list[Attempt]]) -> dict[str, list[Attempt]]:
    """With validation scores that can be compared: --effort quick validates on only some folds."""
    held_out = [each.fit.trained.held_out for own in attempts.values() for each in own if each.fit]
    if len(set(map(len, held_out))) < 2:
        return attempts
    rows = reduce(np.intersect1d, held_out)
    note = (
        "The variants validate on different rows, so the validation errors here are those of the "
        f"{len(rows):,} rows that all of them share."
    )

    def rescored(attempt: Attempt) -> Attempt:
        found = Result(notes=[note])
        if fit := attempt.fit:
            prepared = fit.task.prepared
            own = score(prepared.target[rows], _out_of_fold(fit, rows), prepared.weights[rows])
            found += Result(metrics=score_metrics("val", own))
        return replace(attempt, result=attempt.result + found)

    return {name: list(map(rescored, own)) for name, own in attempts.items()}


def _out_of_fold(fit: Fit, rows: np.ndarray) -> np.ndarray:
    """The corrected predictions for some of its validation rows."""
    places = fit.trained.held_out.searchsorted(rows)
    return fit.scored.model.correction.apply(fit.trained.held_out_prediction[places])


def _rank(
    attempts: dict[str, list[Attempt]], variants: dict[str, Repeats], metric: str | None
) -> tuple[str | None, Result]:
    """The best variant, if there is one. To diverge on some seeds is worse than any error."""
    if metric is None:
        return None, describe_variants(variants, None, None, {})
    best = min(
        variants, key=lambda name: (variants[name].diverged, variants[name].mean(metric) or 0)
    )
    behind = {}
    for name, own in attempts.items():
        pairs = [
            (a.result.metrics[metric], b.result.metrics[metric], _error(a.fit, b.fit, metric))
            for a, b in zip(own, attempts[best], strict=True)
            if a.fit and b.fit and name != best and len(own) > 1
        ]
        if pairs:
            behind[name] = paired_difference(*zip(*pairs, strict=True))
    return best, describe_variants(variants, metric, best, behind)


def _error(one: Fit, other: Fit, metric: str) -> float:
    """The standard error, over the validation rows, of the difference between two fits."""
    kind, measure = metric.split("_")
    if kind != "val":
        return 0.0
    prepared, rows = one.task.prepared, np.intersect1d(one.trained.held_out, other.trained.held_out)
    errors, others = (prepared.target[rows] - _out_of_fold(each, rows) for each in (one, other))
    groups = groups_of(prepared, one.task.settings, rows)
    return paired_gain(errors, others, prepared.weights[rows], groups, measure)[1]


def _run(name: str, task: Task, heading: Heading, parent: Recording) -> Attempt:
    """One that diverges is recorded as such, and the rest go on."""
    if study := task.settings.study:
        task = replace(task, settings=replace(task.settings, study=f"{study} {name}"))
    fit, diverged = None, None
    try:
        with claim_study(task, heading.subject) as claimed, parent.variant(name) as recording:
            fit, result = fit_and_record(task, claimed, recording, registers=False)
    except DivergedError as error:
        diverged = error
        result = recording.opening + describe_task(task) + describe_divergence(error)
    recording.run.log(tags={"state": "finished" if fit else "diverged"})
    return Attempt(fit, parent.context.timed(result), diverged)


def _common_metric(tasks: list[Task]) -> str | None:
    """What ranks the variants, if the same rows can judge them all. Test rows never do."""

    def judges(task: Task) -> tuple[object, ...]:
        split, trusted = task.prepared.split, task.reference
        validating = len(split.rows if len(split.folds) > 1 else split.folds[0].validation)
        rows = split.digest, split.rows.tobytes(), validating, task.prepared.table.weight
        return task.prepared.table.target, *rows, trusted and digest(trusted.hashes)

    if len(set(map(judges, tasks))) > 1:
        return None
    if trusted := tasks[0].reference:
        return "trusted_rmse" if len(trusted.labels) > 1 else None
    rows = "val" if len(tasks[0].prepared.split.search.validation) else "train"
    by_rmse = all(metric_of(task.settings) == "rmse" for task in tasks)
    return f"{rows}_rmse" if by_rmse else f"{rows}_mae"
