"""run: every stage in one process. `train` is the same without the search."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from pipeline.commands import train
from pipeline.commands.context import Context
from pipeline.commands.hints import after_fitting
from pipeline.commands.models import Publisher, keeping
from pipeline.commands.record import Record
from pipeline.commands.register import register_fitted
from pipeline.commands.report import Reporter
from pipeline.commands.result import Result
from pipeline.commands.task import Task, open_tasks, record_task
from pipeline.commands.tune import check_servers, claim_study, cluster_for, search, workers_for
from pipeline.commands.variants import compare_variants
from pipeline.engine.threads import one_thread_each
from pipeline.request import DEMONSTRATION, Request
from pipeline.search.study import Study
from pipeline.tracking.store import open_store


def run(
    request: Request, context: Context, stage: str = "run", source: str | None = None
) -> Result:
    check_servers(request)
    tasks = open_tasks(_or_demonstration(request) if stage == "run" else request, source, context)
    with context.timing("store"):
        store = open_store()
    claim = claim_study if stage == "run" else lambda task: nullcontext()
    with cluster_for(tasks.values()):
        if request.variants:
            fit = partial(fit_one, registers=False)
            return compare_variants(tasks, stage, store, context, claim, fit)
        task = tasks[""]
        with claim(task) as study, record_task(task, stage, store, context) as record:
            fit_one(task, study, record, registers=True)
            record.summary.commands += after_fitting(task, record)
            if stage == "run" and study is None and (task.settings.trials or task.settings.study):
                record.summary.notes.append(
                    "Every value was given, so there was nothing to search."
                )
            if task.request.data is DEMONSTRATION:
                record.summary.facts["Data"] += "; generated for this demonstration"
    return record.result


def fit_one(task: Task, study: Study | None, record: Record, registers: bool) -> train.Fitted:
    with workers_for(task) as workers:
        values = search(task, study, workers, record) if study else task.handoff.values
        fitted = train.fit(task, values, workers, record)
    # The other core is the side process's from here on.
    with keeping(fitted.model, fitted.seen, task.settings.name), one_thread_each():
        publisher = Publisher(record, fitted.model, fitted.seen)
        findings = train.describe(task, fitted, record)
        reporter = Reporter(record, task.prepared.table.target)
        train.explain(task, fitted, record)
        record.log(findings.params)
        publisher.log(findings.tags)
        findings.log()
        if registers:
            register_fitted(task, fitted, record)
    reporter.write()
    return fitted


def _or_demonstration(request: Request) -> Request:
    """With no data and no target: biased labels, and a few trusted rows that undo the bias."""
    if request.data is not None or request.file or "target" in request.given:
        return request
    chosen = {"name": "demo", "correction": "reference", **request.given}
    return replace(request, data=DEMONSTRATION, given=chosen)
