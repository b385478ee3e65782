"""The Optuna study and the machines that a fitting command takes for itself."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from pipeline import __version__
from pipeline.commands.recording import Recording
from pipeline.commands.users_code import code_digest
from pipeline.efforts import EFFORTS
from pipeline.present.result import Result, plain
from pipeline.request import Request
from pipeline.search.machines import stay_connected
from pipeline.search.storage import Storage
from pipeline.search.study import Study, own_study
from pipeline.search.tuning import search_space
from pipeline.settings import COLUMNS, MODEL, TRAINING, Settings, names_in
from pipeline.task import Task
from pipeline.tracking.store import check_server
from pipeline.tracking.trial_runs import trial_runs
from pipeline.workflow import Observer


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


def claim_study(task: Task, caller: str) -> AbstractContextManager[Study | None]:
    """None where there is nothing to search. `caller` names the table or the experiment file."""
    if not search_space(task):
        return nullcontext()
    settings, target = task.settings, task.prepared.table.target
    # Defaults are left out, so that a setting added later leaves old studies as they are.
    chosen = {
        name: value for name, value in vars(settings).items() if value != getattr(Settings, name)
    }
    chosen.pop("split_on", None)  # the split's digest says whether that has moved any row
    if settings.folds == EFFORTS[settings.effort].folds:
        del chosen["folds"]
    fitting = names_in(COLUMNS, MODEL, TRAINING)
    subject = plain(
        {name: chosen[name] for name in chosen if name in fitting}
        | {f"search.{name}": span for name, span in task.ranges.items()}
        | {"target": target, "data": task.prepared.split.digest}
        | ({"code": code} if (code := code_digest(settings)) else {})
    )
    name = settings.study or f"{target[:40]}-{_digest([__version__, subject])}"
    # Commands that differ only in, say, --name need the same search: one waits, then reuses it.
    claim = None if settings.study else _digest([caller, chosen | {"trials": None}])
    return own_study(settings.storage, name, subject, claim)


def observer_for(recording: Recording) -> Observer:
    """Shows the progress, times the steps, and gives each trial a run under this one."""

    def link(holder: str) -> None:
        said = f"reused from runs:/{holder}"
        recording.log(Result(tags={"optuna.reused_from": holder}, facts={"Trials": said}))

    context = recording.context
    return Observer(context.progress, context.timing, partial(trial_runs, recording.run, link))


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:12]
