"""An experiment file's variants, as sibling runs under one parent."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from pipeline.commands import wording
from pipeline.commands.compare import differing_keys
from pipeline.commands.context import Context
from pipeline.commands.handoff import write_handoff
from pipeline.commands.hints import open_ui
from pipeline.commands.record import Record, open_record
from pipeline.commands.register import register_fitted
from pipeline.commands.report import Reporter
from pipeline.commands.result import Result
from pipeline.commands.task import Task, log_task
from pipeline.commands.train import Fitted
from pipeline.errors import DivergedError, PipelineError
from pipeline.present.content import VariantRow
from pipeline.present.text import number
from pipeline.search.study import Study
from pipeline.tables.identity import digest, hash_rows
from pipeline.tracking.store import Store

SHOWN = ("val_rmse", "train_rmse", "test_rmse", "truth_rmse", "trusted_rmse")


def compare_variants(
    tasks: dict[str, Task],
    stage: str,
    store: Store,
    context: Context,
    claim: Callable[[Task], AbstractContextManager[Study | None]],
    fit: Callable[[Task, Study | None, Record], Fitted],
) -> Result:
    first = next(iter(tasks.values()))
    metric = _common_metric(list(tasks.values()))
    if metric is None and first.settings.name:
        raise PipelineError(
            "--name registers the best variant, but no one set of rows judges all of these. "
            "Leave it out, then use `pipeline register` on the one that you choose."
        )
    records: dict[str, Record] = {}
    fits: dict[str, Fitted] = {}
    with open_record(store, first.experiment, stage, first.subject, context) as parent:
        for name, task in tasks.items():
            if study := task.settings.study:
                task = replace(task, settings=replace(task.settings, study=f"{study} {name}"))
            try:
                with claim(task) as claimed, parent.variant(name) as records[name]:
                    log_task(task, records[name])
                    fits[name] = fit(task, claimed, records[name])
            except DivergedError as error:
                records[name].summary.notes.append(cause := str(error))
            records[name].log(tags={"state": "finished" if name in fits else "diverged"})
        if not fits:
            raise DivergedError(f"every variant diverged. The last: {cause}")
        _describe(parent, records, fits, metric)
        reporter = Reporter(parent, first.prepared.table.target)
        if metric:
            best = min(fits, key=lambda name: records[name].result.metrics[metric])
            parent.report["best_variant"] = best
            _adopt(parent, best, records[best].result, metric)
            write_handoff(parent, fits[best].handoff)
            register_fitted(tasks[best], fits[best], parent)
        parent.log(tags={"mlflow.note.content": parent.summary.verdict})
        parent.summary.commands += open_ui(store)
        reporter.write()
    return parent.result


def _common_metric(tasks: list[Task]) -> str | None:
    """What ranks the variants, if the same rows can judge them all. Test rows never do."""

    def judges(task: Task) -> tuple[object, ...]:
        split, trusted = task.prepared.split, task.reference
        validating = sum(len(fold.validation) for fold in split.folds)
        trusted_rows = trusted and digest(hash_rows(trusted.frame, trusted.frame.columns))
        rows = split.digest, split.rows.tobytes(), validating
        return task.prepared.table.target, *rows, trusted_rows

    if len(set(map(judges, tasks))) > 1:
        return None
    if trusted := tasks[0].reference:
        return "trusted_rmse" if len(trusted.frame) > 1 else None
    rows = "val" if len(tasks[0].prepared.split.search.validation) else "train"
    # RMSE would choose the variant that follows the outliers.
    return f"{rows}_rmse" if all(task.settings.loss == "mse" for task in tasks) else f"{rows}_mae"


def _describe(
    parent: Record, records: dict[str, Record], fits: dict[str, Fitted], metric: str | None
) -> None:
    results = {name: record.result for name, record in records.items()}
    example = results[next(iter(fits))]
    differing = differing_keys([result.params for result in results.values()])
    metrics = [key for key in SHOWN if any(key in each.metrics for each in results.values())]
    if metric and metric not in metrics:
        metrics.append(metric)
    rows, table = [], []
    for name, result in results.items():
        curves = records[name].report.get("curves", [])
        parent.report.setdefault("curves", []).extend(curves)
        state, loss = "diverged", None
        if name in fits:
            state, loss = "finished", curves[0].train_loss[-1][1]
        own = {key: result.params.get(key) for key in differing}
        scores = {key: result.metrics.get(key) for key in metrics}
        rows.append(VariantRow(name, own, state, scores[metrics[0]], loss))
        table.append({"variant": name, "state": state, "train_loss": loss, **scores})
    parent.summary.tables.append(("Variants", table))
    parent.summary.verdict = (
        f"{wording.count(len(results), 'variant')}, not ranked: no one set of rows judges all."
    )
    parent.summary.notes += _merged_notes(results)
    parent.report["variants"] = rows
    parent.result.rows = example.rows
    parent.result.details["variants"] = [
        {"name": row.name, "state": row.state, **results[row.name].to_dict()} for row in rows
    ]
    parent.log(
        {
            key: value
            for key, value in example.params.items()
            if all(each.params.get(key, value) == value for each in results.values())
            and key not in (*differing, "study")
        }
    )


def _merged_notes(results: dict[str, Result]) -> list[str]:
    """Each note once, after the variants that it is about."""
    about: dict[str, list[str]] = {}
    for name, result in results.items():
        for note in result.summary.notes:
            about.setdefault(note, []).append(name)
    return [
        note if len(names) == len(results) else f"{wording.listing(names)}: {note}"
        for note, names in about.items()
    ]


def _adopt(parent: Record, name: str, best: Result, metric: str) -> None:
    parent.log({"best_variant": name}, best.metrics)
    assert best.model_uri
    parent.run.log_output(best.model_uri)
    parent.result.model_uri, parent.result.model = best.model_uri, best.model
    parent.result.study = best.study
    rows, measure = metric.split("_")
    kind = {"val": "validation", "train": "training", "trusted": "trusted-row"}[rows]
    error = f"{kind} {measure.upper()} of {number(best.metrics[metric])}"
    parent.summary.verdict = f'The best variant is "{name}", with a {error}.'
    parent.summary.facts |= {key: best.summary.facts[key] for key in ("Data", "Split", "Model")}
