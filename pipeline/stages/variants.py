"""An experiment file's variants, as sibling runs under one parent."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from pipeline.errors import DivergedError, PipelineError
from pipeline.report.content import VariantRow
from pipeline.report.text import number
from pipeline.search.study import Study
from pipeline.stages import wording
from pipeline.stages.context import Context
from pipeline.stages.hints import open_ui
from pipeline.stages.record import Record, open_record
from pipeline.stages.register import register_fitted
from pipeline.stages.report import Reporter
from pipeline.stages.result import Result
from pipeline.stages.task import Task, log_task
from pipeline.stages.train import Fitted
from pipeline.tracking.store import Store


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
            "--name registers the best variant, but these are scored on different rows. "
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
                parent.summary.notes.append(f"{name}: {error}")
            records[name].log(tags={"state": "finished" if name in fits else "diverged"})
        if not fits:
            raise DivergedError(f"every variant diverged. {parent.summary.notes[0]}")
        _describe(parent, records, fits, metric)
        reporter = Reporter(parent, first.prepared.table.target)
        if metric:
            best = min(fits, key=lambda name: records[name].result.metrics[metric])
            _adopt(parent, best, records[best].result, metric)
            register_fitted(tasks[best], fits[best], parent)
        parent.log(tags={"mlflow.note.content": parent.summary.verdict})
        parent.summary.commands += open_ui(store)
        reporter.write()
    return parent.result


def _common_metric(tasks: list[Task]) -> str | None:
    """What ranks the variants, if they share their rows. Test rows never choose a winner."""
    splits = [task.prepared.split for task in tasks]
    if len({(split.digest, split.rows.tobytes()) for split in splits}) > 1:
        return None
    validating = {sum(len(fold.validation) for fold in split.folds) for split in splits}
    if len(validating) > 1:
        return None
    return "val_rmse" if validating.pop() else "train_rmse"


def _describe(
    parent: Record, records: dict[str, Record], fits: dict[str, Fitted], metric: str | None
) -> None:
    results = {name: record.result for name, record in records.items()}
    keys = dict.fromkeys(key for result in results.values() for key in result.params)
    finished = [results[name] for name in fits]
    differing = [
        key for key in keys if len({each.params.get(key) for each in results.values()}) > 1
    ]
    differing = [key for key in differing if key not in ("study", "experiment", "correction")]
    rows, table = [], []
    for name, result in results.items():
        shown = metric or next((m for m in ("val_rmse", "train_rmse") if m in result.metrics), "")
        curves = records[name].report.get("curves", [])
        parent.report.setdefault("curves", []).extend(curves)
        loss = curves[0].train_loss[-1][1] if name in fits else None
        own = {key: result.params.get(key) for key in differing if not key.startswith("best_")}
        state = "finished" if name in fits else "diverged"
        rows.append(VariantRow(name, own, state, result.metrics.get(shown), loss))
        extra = {key: result.metrics.get(key) for key in ("test_rmse", "truth_rmse")}
        table.append(
            {"variant": name, "state": state, "train_loss": loss, shown: rows[-1].rmse} | extra
        )
        parent.summary.notes += [f"{name}: {note}" for note in result.summary.notes]
    used = [
        key
        for key in dict.fromkeys(k for row in table for k in row)
        if any(row.get(key) is not None for row in table)
    ]
    parent.summary.tables.append(
        ("Variants", [{key: row.get(key) for key in used} for row in table])
    )
    parent.summary.verdict = f"{wording.count(len(results), 'variant')}, on different rows."
    parent.report["variants"] = rows
    parent.result.rows = finished[0].rows
    parent.result.details["variants"] = [
        {"name": row.name, "state": row.state, **results[row.name].to_dict()} for row in rows
    ]
    parent.log({key: finished[0].params.get(key) for key in keys if key not in differing})


def _adopt(parent: Record, name: str, best: Result, metric: str) -> None:
    parent.log({"best_variant": name}, best.metrics)
    parent.result.model_uri, parent.result.model = best.model_uri, best.model
    parent.result.study = best.study
    kind = "validation" if metric == "val_rmse" else "training"
    rmse = number(best.metrics[metric])
    parent.summary.verdict = f'The best variant is "{name}", with a {kind} RMSE of {rmse}.'
    parent.summary.facts |= {key: best.summary.facts[key] for key in ("Data", "Split", "Model")}
