"""Everything that can be read and checked before a run is created."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.commands import wording
from pipeline.commands.context import Context
from pipeline.commands.handoff import Handoff, adopt_scaler, read_handoff
from pipeline.commands.record import Record, open_record
from pipeline.errors import PipelineError
from pipeline.fitting import defaults
from pipeline.fitting.factories import import_factory
from pipeline.fitting.prepared import Prepared, prepare
from pipeline.fitting.recipes import build_recipe, check_size
from pipeline.fitting.training import assemble
from pipeline.request import Request, check
from pipeline.search.machines import check_machine
from pipeline.search.tuning import with_values
from pipeline.settings import COLUMNS, READING, Generator, Settings, option, rules
from pipeline.tables import generator as generate
from pipeline.tables.reading.reader import read_for_model, read_table
from pipeline.tables.reading.sources import STANDARD_INPUT
from pipeline.tables.seen import Seen
from pipeline.tables.table import Table
from pipeline.tracking.export import check_exportable
from pipeline.tracking.registry import check_name
from pipeline.tracking.store import Store, open_store

SET_THE_RATE = ("target", "model", "optimizer", "scaler", "scale_target", "reduction")
SHAPE_THE_DATASET = ("loss", "scale_target", "target_transform", "initial_weights")


@dataclass(frozen=True)
class Task:
    """One model to fit."""

    request: Request
    settings: Settings
    prepared: Prepared
    truth: Generator | None
    reference: Table | None  # its trusted rows, none of them trained on
    handoff: Handoff  # what it will hand on: what it was handed, and its own rows and settings
    notes: list[str]

    @property
    def subject(self) -> str:
        """The experiment file's name, else the table's, without a suffix."""
        name = self.request.file.name if self.request.file else self.prepared.table.name
        return Path(name.removesuffix(".gz")).stem

    @property
    def experiment(self) -> str:
        return self.settings.experiment or self.settings.name or self.subject


def open_tasks(request: Request, source: str | None, context: Context) -> dict[str, Task]:
    """A task for each variant, or one named "". `source` is the run that --from gives."""
    with context.timing("read"):
        handed = read_handoff(open_store(create=False), source) if source else Handoff()
        request = request.inheriting(handed.given)
        check(request)
        tables: dict[str, Table] = {}
        ready: dict[str, Prepared] = {}
        return {
            name: _open_task(each, handed, tables, ready)
            for name, each in (request.variants or {"": request}).items()
        }


def open_task(request: Request, source: str | None, context: Context) -> Task:
    if request.variants:
        raise PipelineError(
            f"{request.file} has variants, and this stage takes one model. Use `pipeline run`."
        )
    return open_tasks(request, source, context)[""]


@contextmanager
def record_task(task: Task, stage: str, store: Store, context: Context) -> Iterator[Record]:
    with open_record(store, task.experiment, stage, task.subject, context) as record:
        log_task(task, record)
        yield record


def log_task(task: Task, record: Record) -> None:
    prepared = task.prepared
    table, split = prepared.table, prepared.split
    made = asdict(task.truth) if isinstance(task.request.data, Generator) and task.truth else {}
    record.log(
        {**task.request.given, "target": table.target, "data": table.name}
        | {f"generate.{name}": value for name, value in made.items()},
        tags={"data_digest": split.digest},
    )
    record.run.log_dataset(table.name, split.digest, len(table.frame), list(table.frame.columns))
    record.write_json("columns.json", prepared.columns.described)
    record.result.rows = {
        "read": table.rows_read,
        "used": len(table.frame),
        "train": len(split.rows),
        "test": len(split.test),
    }
    record.result.details["left_out"] = prepared.columns.left_out
    record.summary.facts.update(wording.data_facts(prepared, task.settings))
    record.summary.notes.extend([*prepared.columns.notes, *task.notes])
    record.report["columns"] = prepared.columns.described


def _open_task(
    request: Request, handed: Handoff, tables: dict[str, Table], ready: dict[str, Prepared]
) -> Task:
    """Variants that read and split alike share one table, through `tables` and `ready`."""
    data, settings = request.data, request.settings
    if isinstance(data, Generator):
        settings = replace(settings, target=settings.target or generate.TARGET)
    _check_before_reading(request, settings)
    key = _key(data, settings, (READING, COLUMNS))
    if key not in tables:
        if tables and str(data) == STANDARD_INPUT:
            raise PipelineError(
                "these variants read the table in different ways, and standard input can be read "
                "only once. Save it as a file."
            )
        tables[key] = _read(data, settings)
    table = tables[key]
    key += repr([getattr(settings, name) for name in SHAPE_THE_DATASET])
    if key not in ready:
        ready[key] = prepare(table, settings)
    prepared = ready[key]
    _check_network(request, settings, prepared)

    plan, split, notes = prepared.columns.plan, prepared.split, []
    if split.replicates:
        notes.append(
            "Most rows repeat another, so they count as replicates, and fall on both sides of each "
            "split. If they are mere copies, the scores are too good: remove them."
        )
    own = Seen().trained_on(table, plan, split.rows)
    seen = handed.seen.trained_on(table, plan, split.rows) if handed.seen.parts else own
    if seen is not own and (count := int((seen.mask(table) > own.mask(table))[split.test].sum())):
        raise PipelineError(
            f"the run that --from gives was fitted on {count:,} of these test rows. Keep its "
            "--seed, --test-fraction and kind of split, or leave out --from."
        )
    scaler = handed.scaler
    if scaler and not adopt_scaler(scaler, prepared):
        scaler = None
        notes.append("The inputs differ from those of --from, so the scaler was fitted again.")
    values = {name: value for name, value in handed.values.items() if _is_open(name, settings)}
    if values and (changed := _outdating(handed, settings, prepared)):
        values = {}
        notes.append(f"The search of --from had another {option(changed)}, so it was not used.")
    handoff = Handoff({**request.given, "target": table.target}, values, scaler, seen)
    reference = _read_reference(data, settings, prepared, seen, notes)
    return Task(request, settings, prepared, known_truth(data, table), reference, handoff, notes)


def known_truth(data: Any, table: Table) -> Generator | None:
    if table.target != generate.TARGET:
        return None
    if isinstance(data, Path):
        return generate.generator_of(data)
    return data if isinstance(data, Generator) else None


def unseen_rows(table: Table, seen: Seen | None, notes: list[str]) -> Table:
    """The table without the rows that a model has seen, which are counted in a note."""
    if seen is None:
        notes.append("There is no record of the rows that the model has seen, so all were used.")
        return table
    mask = seen.mask(table)
    if mask.any() and seen.is_chance(table, int(mask.sum())):
        notes.append(
            f"{mask.sum():,} of the rows of {table.name} equal one that the model was fitted on. "
            "New rows of so few values do that by chance, so none was left out."
        )
        return table
    if mask.all():
        raise PipelineError(
            f"the model was fitted on all {len(mask):,} rows of {table.name}. Give new rows."
        )
    if mask.any():
        notes.append(
            f"Left out {wording.count(int(mask.sum()), 'row')} of {table.name} "
            "that the model was fitted on."
        )
    return replace(table, frame=table.frame[~mask].reset_index(drop=True))


def _check_before_reading(request: Request, settings: Settings) -> None:
    if request.data is None:
        where = f' or as data = "…" in {request.file}' if request.file else ""
        raise PipelineError(f"there is no data. Give a file after the command{where}.")
    if isinstance(request.data, Path) and request.data.suffix == ".toml":
        raise PipelineError(f"{request.data} is no table. Give an experiment file with --config.")
    if settings.target is None:
        raise PipelineError("which column is to be predicted? Name it with --target.")
    if settings.name is not None:
        check_name(settings.name)
    generated = isinstance(request.data, Generator) and request.data.reference_rows
    if settings.correction == "reference" and not (settings.reference or generated):
        raise PipelineError("--correction reference needs trusted rows. Give --reference FILE.")
    if ":" in settings.model:
        import_factory(settings.model, request.file.parent if request.file else Path())
    check_machine(settings.device, settings.ray)


def _check_network(request: Request, settings: Settings, prepared: Prepared) -> None:
    resolved = defaults.resolve(settings, prepared)
    if "width" in request.ranges and resolved.hidden:
        resolved = replace(resolved, hidden=request.ranges["width"][-1:] * len(resolved.hidden))
    check_size(resolved, prepared)
    if ":" in settings.model:
        recipe = build_recipe(resolved, prepared)
        untrained = assemble(prepared, recipe, [(0, recipe.network.initial(0, 1.0))])
        check_exportable(untrained)


def _read(data: Any, settings: Settings) -> Table:
    if isinstance(data, Generator):
        return replace(read_table(generate.generate(data).data, settings), name="generated")
    return read_table(pd.DataFrame(data) if isinstance(data, dict) else data, settings)


def _read_reference(
    data: Any, settings: Settings, prepared: Prepared, seen: Seen, notes: list[str]
) -> Table | None:
    if not (settings.reference or settings.correction == "reference"):
        return None
    source = settings.reference or generate.generate(data).reference
    # These options locate the rows within one file, and say nothing about another.
    # But where the table has no header, its columns are known by their place in any file.
    header = 0 if settings.header == 0 else None
    own_layout = replace(settings, sheet=None, skip_lines=(), header=header)
    try:
        table = read_for_model(source, prepared.columns.plan, own_layout)
    except PipelineError as error:
        if not any(option(name) in str(error) for name in ("sheet", "skip_lines", "header")):
            raise
        raise PipelineError(
            f"{error} That option does not reach --reference: save the trusted rows as a plain "
            "table, or train without them and give the option to `pipeline correct`."
        ) from None
    return unseen_rows(table, seen, notes)


def _is_open(name: str, settings: Settings) -> bool:
    """Whether a value from an earlier search still has a place."""
    if name == "frequency_scale" and settings.model != "tabular":
        return False
    return not getattr(settings, "hidden" if name == "width" else name)


def _outdating(handed: Handoff, settings: Settings, prepared: Prepared) -> str | None:
    """A setting that has changed since the search, and on which a good rate depends."""
    then = with_values(Settings(**handed.given), handed.values, prepared)
    still = {name: value for name, value in handed.values.items() if _is_open(name, settings)}
    now = with_values(replace(settings, target=prepared.table.target), still, prepared)
    return next((name for name in SET_THE_RATE if getattr(then, name) != getattr(now, name)), None)


def _key(data: Any, settings: Settings, sections: tuple[str, ...]) -> str:
    names = [name for name, rule in rules(Settings).items() if rule.section in sections]
    source = id(data) if isinstance(data, pd.DataFrame) else data
    return repr([source, *(getattr(settings, name) for name in names)])
