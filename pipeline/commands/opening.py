"""Reads and checks all that a fitting command was given, before any run is created."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.commands.context import Context
from pipeline.commands.handoff import read_handoff
from pipeline.commands.naming import run_name
from pipeline.commands.provenance import describe_request, log_code
from pipeline.commands.recording import Heading, Recording
from pipeline.commands.stored import as_labelled
from pipeline.errors import PipelineError
from pipeline.evaluation.forms import column_to_vary_with
from pipeline.fitting.prepared import Prepared, prepare
from pipeline.fitting.training import untrained_model
from pipeline.models import kind_of
from pipeline.present.findings.data import describe_task
from pipeline.present.result import Result
from pipeline.request import Request, check
from pipeline.search.machines import check_machine
from pipeline.settings import COLUMNS, READING, Generator, Settings, names_in
from pipeline.tables import generator
from pipeline.tables.reading.layout import LayoutError
from pipeline.tables.reading.reader import read_for_model, read_table
from pipeline.tables.reading.sources import STANDARD_INPUT
from pipeline.tables.table import Table
from pipeline.tables.unseen import UnseenRows, unseen_rows
from pipeline.task import Handoff, Task
from pipeline.text import count
from pipeline.tracking.datasets import describe_dataset
from pipeline.tracking.export import check_exportable
from pipeline.tracking.registry import check_name
from pipeline.tracking.store import open_store

# Variants that differ only in these share one prepared table.
AFTER_PREPARING = (
    *("model", "scaler", "hidden", "frequency_scale", "optimizer", "lr", "momentum", "nesterov"),
    *("dampening", "weight_decay", "schedule", "epochs", "batch_size", "trials", "correction"),
)


def open_tasks(request: Request, source: str | None, context: Context) -> dict[str, Task]:
    """A task for each variant, or one named "". `source` is the run that --from gives."""
    with context.timing("read"):
        handed = read_handoff(open_store(create=False), source) if source else Handoff()
        request = request.inheriting(handed.given)
        choices = {(v.settings.drop, v.settings.keep) for v in request.variants.values()}
        if len(choices) > 1:  # to be ranked, variants with different inputs need the same rows
            request = request.inheriting({"split_on": "all"})
        check(request)
        tables = _Tables()
        requests = request.variants or {"": request}
        return {name: _open_task(each, handed, tables) for name, each in requests.items()}


def open_task(request: Request, source: str | None, context: Context) -> Task:
    if request.variants:
        raise PipelineError(
            f"{request.file} has variants, and this stage takes one model. Use `pipeline run`."
        )
    return open_tasks(request, source, context)[""]


def task_heading(stage: str, request: Request, task: Task) -> Heading:
    """The subject is the experiment file's name, else the table's, without a suffix."""
    file = request.file.name if request.file else task.prepared.table.name
    subject, settings = Path(file.removesuffix(".gz")).stem, task.settings
    variants = f"{count(len(request.variants), 'variant')} ({subject})"
    name = variants if request.variants else run_name(stage, task, subject)
    return Heading(stage, subject, settings.experiment, settings.name or subject, name)


def log_task(task: Task, recording: Recording) -> Result:
    """The opening of a run that fits something."""
    table, split = task.prepared.table, task.prepared.split
    recording.log_dataset(describe_dataset(table, split.digest, task.request.data))
    experiment = Result(params={"experiment": recording.run.experiment})
    origin = describe_request({"": task}, recording.run.store) + log_code(task, recording)
    return recording.log(recording.opening + describe_task(task) + experiment + origin)


class _Tables:
    """Variants that read and split alike share one table."""

    def __init__(self) -> None:
        self._read: dict[str, Table] = {}
        self._prepared: dict[str, Prepared] = {}

    def prepared(self, data: Any, settings: Settings) -> Prepared:
        names = names_in(READING, COLUMNS)
        source = id(data) if isinstance(data, pd.DataFrame) else data
        reading = repr([source, *(getattr(settings, name) for name in names)])
        if reading not in self._read:
            if self._read and str(data) == STANDARD_INPUT:
                raise PipelineError(
                    "these variants read the table in different ways, and standard input can be "
                    "read only once. Save it as a file."
                )
            self._read[reading] = _read(data, settings)
        key = reading + repr(
            [each for each in vars(settings).items() if each[0] not in AFTER_PREPARING]
        )
        if key not in self._prepared:
            self._prepared[key] = prepare(self._read[reading], settings)
        return self._prepared[key]


def _open_task(request: Request, handed: Handoff, tables: _Tables) -> Task:
    data, settings = request.data, request.settings
    if is_generated := isinstance(data, Generator):
        settings = replace(settings, target=settings.target or generator.TARGET)
    kind = kind_of(settings.model)(settings.model, request.file.parent if request.file else Path())
    _check_before_reading(request, settings)
    kind.check()
    truth = generator.truth_of(data, str(settings.target).strip().lower())
    # Generated labels are never mistakes.
    prepared = tables.prepared(data, replace(settings, wild_labels="keep") if truth else settings)
    task = Task(prepared, settings, kind, request.ranges, truth=truth, is_generated=is_generated)
    task = task.continuing(handed, request.given)
    task.check_size()
    if kind.is_users_code:
        check_exportable(untrained_model(kind, settings, task.prepared, task.ends_of_ranges(0)))
    return replace(task, request=request, reference=_read_reference(data, task))


def _check_before_reading(request: Request, settings: Settings) -> None:
    if request.data is None:
        where = f' or as data = "…" in {request.file}' if request.file else ""
        raise PipelineError(f"there is no data. Give a file after the command{where}.")
    if isinstance(request.data, Path) and request.data.suffix == ".toml":
        raise PipelineError(
            f"{request.data} is not a table. If it is an experiment file, give --config."
        )
    if settings.target is None:
        raise PipelineError("which column is to be predicted? Name it with --target.")
    if settings.name is not None:
        check_name(settings.name)
    generated = isinstance(request.data, Generator) and request.data.reference_rows
    if settings.correction == "reference" and not (settings.reference or generated):
        raise PipelineError("--correction reference needs trusted rows. Give --reference FILE.")
    check_machine(settings.device, settings.ray)


def _read(data: Any, settings: Settings) -> Table:
    if isinstance(data, Generator):
        return replace(read_table(generator.generate(data).data, settings), name="generated")
    return read_table(pd.DataFrame(data) if isinstance(data, dict) else data, settings)


def _read_reference(data: Any, task: Task) -> UnseenRows | None:
    settings = task.settings
    if not (settings.reference or settings.correction == "reference"):
        return None
    source = settings.reference or generator.generate(data).reference
    # These options locate the rows within one file, and say nothing about another.
    # But where the table has no header, its columns are known by their place in any file.
    header = 0 if settings.header == 0 else None
    own_layout = replace(settings, sheet=None, skip_lines=(), header=header)
    try:
        table = read_for_model(source, task.shipped_from.columns.plan, own_layout)
    except LayoutError as error:
        raise PipelineError(
            f"{error} That option does not apply to --reference: save the trusted rows as a plain "
            "table, or train without them and give the option to `pipeline correct`."
        ) from None
    if settings.by:
        column_to_vary_with(table, settings.by)
    return unseen_rows(as_labelled(table, source, task.prepared.table.weight, settings), task.seen)
