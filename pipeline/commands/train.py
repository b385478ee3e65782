"""train: fit the final model, correct it, score it and log it. It never searches."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.commands import findings, report, wording
from pipeline.commands.handoff import Handoff, write_handoff
from pipeline.commands.record import Record
from pipeline.commands.task import Task
from pipeline.engine.workers import Workers
from pipeline.evaluation import explaining
from pipeline.evaluation.correcting import Corrected, correct_on_reference, correct_trained
from pipeline.evaluation.scores import score
from pipeline.evaluation.scoring import MOST_INTERVAL_ROWS, Scored, score_trained
from pipeline.fitting.diagnosis import stall
from pipeline.fitting.training import Trained, TrainingDiverged, train_model
from pipeline.search.space import Values
from pipeline.serving.encoding import encode
from pipeline.serving.model import Model
from pipeline.tables.generator import input_names, true_values
from pipeline.tables.seen import Seen
from pipeline.tables.split import sample


@dataclass(frozen=True)
class Fitted:
    trained: Trained
    own: Corrected  # on the table's labels
    scored: Scored  # that model's
    final: Corrected  # on trusted rows if there are any, else the same
    handoff: Handoff

    @property
    def seen(self) -> Seen:
        return self.handoff.seen

    @property
    def model(self) -> Model:
        return self.final.model


def fit(task: Task, values: Values, workers: Workers, record: Record) -> Fitted:
    """Touches no store unless it diverges, so that a store that drops out costs no training."""
    prepared, context = task.prepared, record.context
    try:
        with context.timing("train"):
            trained = train_model(
                prepared,
                task.settings,
                values,
                workers,
                lambda done: context.progress("Training", done),
            )
    except TrainingDiverged as error:
        curves = report.curves(record.summary.title, [error.outcome], [error.outcome])
        record.report["curves"] = [curves]
        record.log(vars(error.settings), {}, {"train_loss": curves.train_loss})
        raise
    with context.timing("correct"):
        own = final = correct_trained(prepared, trained)
    with context.timing("evaluate"):
        scored = score_trained(prepared, trained, own)
    own.model.facts["split"] = _split_kind(task)
    if scored.kind != "train":
        own.model.facts["expected_rmse"] = scored.own.rmse
    seen, plan = task.handoff.seen, prepared.columns.plan
    if (reference := task.reference) is not None:
        labels = reference.frame[reference.target].to_numpy()
        final = correct_on_reference(own.model, encode(plan, reference.frame), labels)
        seen = seen.corrected_on(reference, plan, np.arange(len(labels)))
    trained = replace(trained, settings=replace(trained.settings, device=workers.device))
    handoff = replace(task.handoff, values=values, seen=seen)
    write_handoff(record, handoff)
    return Fitted(trained, own, scored, final, handoff)


def describe(task: Task, fitted: Fitted, record: Record) -> findings.Findings:
    """Put the fit into the summary and the report, and give what is to be logged."""
    prepared, trained, scored = task.prepared, fitted.trained, fitted.scored
    settings, summary = trained.settings, record.summary
    estimate = fitted.final.estimate
    correction = estimate.source if estimate and settings.correction != "none" else "none"
    found = findings.Findings(record, prepared.table.target)
    found.params |= vars(settings) | {"correction": correction, "experiment": record.run.experiment}
    curves = report.curves(summary.title, trained.outcomes, trained.validated)
    found.curves |= {"train_loss": curves.train_loss, "val_rmse": curves.val_rmse}
    if len(trained.held_out):
        prediction = fitted.own.correction.apply(trained.held_out_prediction)
        found.add_score("val", score(prepared.target[trained.held_out], prediction))
    _describe_scores(task, fitted, found)
    if estimate:
        found.add_correction(estimate, settings.loss)
    if estimate and (reference := task.reference) is not None:
        found.add_trusted(reference, fitted.model, estimate)
    if task.truth:
        rows = sample(scored.rows, MOST_INTERVAL_ROWS)
        inputs = prepared.table.frame[input_names(task.truth)].iloc[rows].to_numpy()
        found.add_truth(
            wording.count(len(rows), "test row" if scored.kind == "test" else "row"),
            prepared.split.hashes[rows],
            fitted.model,
            prepared.matrix[rows],
            true_values(task.truth, inputs),
            leads=task.reference is not None,
        )
    if note := stall(prepared, settings, trained.model):
        summary.notes.append(note)
    if settings.model == "linear":
        line = explaining.coefficients(prepared, trained, fitted.model)
        log = settings.target_transform == "log"
        summary.facts["Equation"] = wording.equation(prepared.table.target, line, log)
        record.result.details["coefficients"] = vars(line)
        record.write_json("coefficients.json", vars(line))
        record.report["coefficients"] = {**line.weights, "(intercept)": line.intercept}
    record.report["curves"] = [curves]
    record.report["line_fit"] = report.line_fit(task, trained, fitted.model)
    return found


def explain(task: Task, fitted: Fitted, record: Record) -> None:
    with record.context.timing("report"):
        rises = explaining.importance(task.prepared, fitted.own.model, fitted.scored.rows)
    record.report["importance"] = rises
    record.write_json("importance.json", rises)


def _split_kind(task: Task) -> str:
    for kind in ("group", "time"):
        if name := getattr(task.settings, kind):
            return f'by --{kind} "{task.prepared.table.column(name)}"'
    return "by rows"


def _describe_scores(task: Task, fitted: Fitted, found: findings.Findings) -> None:
    prepared, scored, model = task.prepared, fitted.scored, fitted.own.model
    record, actual = found.record, prepared.target[scored.rows]
    rows = wording.scored_rows(scored, task.settings)
    if task.reference is not None:
        rows += ", before the reference correction"
        found.tags["test_scores"] = "before the reference correction"
    found.add_score(scored.kind, scored.own)
    for name, each in scored.yardsticks.items():
        found.metrics[f"{name.removeprefix('the ').replace(' ', '_')}_rmse"] = each.rmse
    uncorrected = score(actual, model.uncorrected(scored.prediction))
    found.metrics[f"{scored.kind}_rmse_uncorrected"] = uncorrected.rmse
    found.lead_with(f"{scored.kind}_rmse", prepared.split.hashes[scored.rows])
    found.add_scores(rows, {"this model": scored.own, **scored.yardsticks})
    found.add_intervals("test", model, scored.coverage, rows)
    record.summary.verdict = wording.verdict(scored, rows)
    few = sample(np.arange(len(actual)), report.MOST_POINTS)
    matrix = prepared.matrix[scored.rows[few]] if scored.kind == "test" else None
    label = {"test": "test rows", "val": "validation rows", "train": "training rows"}[scored.kind]
    record.report["predictions"] = report.predictions(
        label, model, actual[few], scored.prediction[few], matrix
    )
