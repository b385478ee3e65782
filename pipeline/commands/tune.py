"""tune: search for the learning rate, with every trial in both Optuna and MLflow."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from pipeline import __version__
from pipeline.commands import wording
from pipeline.commands.context import Context
from pipeline.commands.handoff import write_handoff
from pipeline.commands.hints import next_stage, open_ui
from pipeline.commands.record import Record, owner_tags
from pipeline.commands.report import Reporter
from pipeline.commands.result import Result, plain
from pipeline.commands.task import Task, open_task, record_task
from pipeline.engine.job import Ending, Outcome
from pipeline.engine.workers import Workers
from pipeline.present.figures.plots import SearchPlot, TrialRow
from pipeline.present.text import number
from pipeline.request import Request
from pipeline.search import tuning
from pipeline.search.machines import open_workers, stay_connected
from pipeline.search.space import Values
from pipeline.search.storage import Storage
from pipeline.search.study import Study, own_study
from pipeline.search.waves import TrialLog
from pipeline.settings import COLUMNS, MODEL, TRAINING, Settings, rules
from pipeline.tracking.failures import AwayError, StoreError
from pipeline.tracking.runs import Run, end_dead_run
from pipeline.tracking.store import check_server, open_store

STATUSES: dict[Ending, str] = {"complete": "FINISHED", "pruned": "FINISHED", "diverged": "FAILED"}


def tune(request: Request, source: str | None, context: Context) -> Result:
    check_servers(request)
    task, store = open_task(request, source, context), open_store()
    with (
        workers_for(task) as workers,
        claim_study(task) as study,
        record_task(task, "tune", store, context) as record,
    ):
        values = search(task, study, workers, record)
        settings = tuning.with_values(task.settings, values, task.prepared)
        record.log(vars(settings) | {"device": workers.device})
        write_handoff(record, replace(task.handoff, values=values))
        if study is None or study.best is None:
            record.summary.verdict = "Nothing is left to search: every value was given."
        else:
            objective = tuning.objective_name(task.settings, task.prepared)
            record.summary.verdict = (
                f"The best trial has a {objective} of {number(study.best.score)}."
            )
            record.log(metrics={tuning.OBJECTIVES[objective]: study.best.score})
        record.summary.commands += next_stage("train", task, record) + open_ui(store)
        Reporter(record, task.prepared.table.target).write()
    return record.result


def check_servers(request: Request) -> None:
    """Before the table is read, which can take minutes."""
    check_server()
    if storage := request.given.get("storage"):
        Storage(storage).check_server()


def cluster_for(tasks: Iterable[Task]) -> AbstractContextManager[None]:
    """One connection for all of a command's tasks, made before any run is, if they share it."""
    machines = {(task.settings.device, task.settings.ray) for task in tasks if task.settings.ray}
    shared = len({address for _, address in machines}) == 1
    return stay_connected(*machines.pop()) if shared else nullcontext()


def workers_for(task: Task) -> AbstractContextManager[Workers]:
    return open_workers(task.prepared.dataset, task.settings.device, task.settings.ray)


@contextmanager
def claim_study(task: Task) -> Iterator[Study | None]:
    """None where there is nothing to search."""
    settings = task.settings
    if not tuning.search_space(settings, task.request.ranges, task.prepared):
        yield None
        return
    # Defaults are left out, so that a setting added later leaves old studies as they are.
    chosen = {
        name: value for name, value in vars(settings).items() if value != getattr(Settings, name)
    }
    sections = {name: rule.section for name, rule in rules(Settings).items()}
    subject = plain(
        {name: chosen[name] for name in chosen if sections[name] in (COLUMNS, MODEL, TRAINING)}
        | {f"search.{name}": span for name, span in task.request.ranges.items()}
        | {"target": task.prepared.table.target, "data": task.prepared.split.digest}
    )
    name = settings.study or f"{task.prepared.table.target[:40]}-{_digest([__version__, subject])}"
    # Commands that differ only in, say, --name need the same search: one waits, then reuses it.
    claim = None if settings.study else _digest([task.subject, chosen | {"trials": None}])
    with own_study(settings.storage, name, subject, claim) as study:
        yield study


def search(task: Task, study: Study | None, workers: Workers, record: Record) -> Values:
    """The best values, or none where there is no study."""
    if study is None:
        return {}
    context, prepared = record.context, task.prepared
    with context.timing("search"):
        record.log({"study": study.name}, tags={"optuna.study": study.name})
        space = tuning.search_space(task.settings, task.request.ranges, prepared)
        with _trial_runs(record.run, study) as log:
            progress = partial(context.progress, "Searching")
            tuned = tuning.tune(prepared, task.settings, space, study, workers, log, progress)
        best = {f"best_{name}": value for name, value in tuned.best.values.items()}
        record.log(
            {"trials": len(tuned.trials), **best},
            tags={"optuna.best_trial": tuned.best.number},
        )
    record.result.study = study.name
    record.result.details["trials"] = {"finished": len(tuned.trials), "reused": tuned.reused}
    record.summary.facts["Search"] = wording.search(tuned)
    record.summary.notes.extend(tuned.notes)
    rows = [
        TrialRow(
            each.number,
            each.values,
            each.ending,
            each.score if math.isfinite(each.score) else None,
            best=each is tuned.best,
        )
        for each in tuned.trials
    ]
    record.report["search"] = SearchPlot(study.name, tuned.objective, rows)
    return tuned.best.values


@contextmanager
def _trial_runs(parent: Run, study: Study) -> Iterator[TrialLog]:
    log = _TrialRuns(parent, study.name)
    try:
        # The study is ours, so its last driver is gone, on whatever machine it ran.
        if study.driver:
            end_dead_run(parent.store, study.driver, _statuses(study))
        study.set_driver(parent.id)
        yield log
    except StoreError as error:
        log.abandon(_statuses(study))
        raise StoreError(
            f"{error} Then run the same command again: finished trials are kept."
        ) from None
    except BaseException:
        log.abandon(_statuses(study))
        raise


def _statuses(study: Study) -> dict[str, str]:
    """The study alone says which trials finished: a kill may fall before their runs are ended."""
    return {trial.run_id: STATUSES[trial.ending] for trial in study.trials if trial.run_id}


class _TrialRuns(TrialLog):
    """A nested run a trial."""

    def __init__(self, parent: Run, study: str) -> None:
        self._parent, self._tags = parent, {"optuna.study": study, **owner_tags()}
        self._open: dict[int, tuple[Run, Values]] = {}

    def start(self, number: int, values: Values) -> str:
        rate = f" lr={values['lr']:.2g}" if "lr" in values else ""
        tags = {**self._tags, "optuna.trial": number}
        run = self._parent.open_child(f"trial {number}{rate}", "trial", tags)
        self._open[number] = run, values
        return run.id

    def record(self, number: int, outcome: Outcome) -> None:
        run, values = self._open[number]
        kept = {} if outcome.ending == "diverged" else {"val_rmse": outcome.val_rmse}
        curves = {"train_loss": outcome.train_losses, "val_rmse": outcome.val_rmses}
        run.log(values, kept, curves, {"state": outcome.ending})

    def close(self, number: int, ending: Ending) -> None:
        self._open[number][0].end(STATUSES[ending])
        del self._open[number]

    def abandon(self, statuses: dict[str, str]) -> None:
        """End the open runs, if that takes no waiting. Else the next command does."""
        self._parent.store.given_up.set()
        for run, _ in self._open.values():
            try:
                run.end(statuses.get(run.id, "KILLED"))
            except AwayError:
                return
            except StoreError:  # someone may have deleted this one
                continue


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:12]
