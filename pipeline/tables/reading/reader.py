"""Reads a whole table: to train on, or to score or correct a model with."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.errors import PipelineError
from pipeline.serving.encoding import Plan
from pipeline.settings import Settings
from pipeline.tables.limits import SMALLER, require_memory, require_rows
from pipeline.tables.names import find_names, quoted, require_names
from pipeline.tables.reading.batches import RawTable, checked_batches, threads
from pipeline.tables.reading.column_buffer import ColumnBuffer
from pipeline.tables.reading.layout import LayoutError
from pipeline.tables.reading.parsing import Parsed, Parser
from pipeline.tables.reading.sources import Input, open_source
from pipeline.tables.table import Table

BYTES_TO_START = 60_000_000  # for blocks of the file, and the stacks of threads
BYTES_PER_CELL = 10  # a float64, and room to work on one column
CELLS_BETWEEN_CHECKS = 20_000_000


def read_table(source: Input, settings: Settings) -> Table:
    """Read a file, a frame or "-" for standard input, working out what each column holds."""
    assert settings.target is not None
    codes = [*settings.categorical, *filter(None, [settings.group])]
    with open_source(source, [settings.target, *settings.drop, *codes], settings) as opened:
        target = require_names([settings.target], opened.names, opened.name)[settings.target]
        dropped = find_names(settings.drop, opened.names, opened.name)
        needed = find_names([settings.time] if settings.time else [], opened.names, opened.name)
        declared = set(opened.categorical) - {target, *needed.values()}
        parser = Parser(
            opened.name,
            settings,
            opened.separator,
            strict=set(opened.names) - set(dropped.values()) | {target, *needed.values()},
            target=target,
            codes=declared | set(find_names(codes, opened.names, opened.name).values()) - {target},
        )
        table = _labelled(opened, _parse(opened, parser), target, kept=())
        return replace(table, categorical=frozenset(declared))


def read_for_model(source: Input, plan: Plan, settings: Settings) -> Table:
    """Read labelled rows as the model's own were read, and under its names."""
    wanted = [*(column["name"] for column in plan["columns"]), plan["target"]]
    with open_source(source, wanted, settings) as opened:
        if not find_names(wanted, opened.names, opened.name).get(plan["target"]):
            require_names(wanted[:-1], opened.names, opened.name)
            raise PipelineError(
                f"{opened.name} has no column {quoted(plan['target'])}, and this command needs the "
                "actual values. Add it; for rows without labels, use `pipeline predict`."
            )
        found = require_names(wanted, opened.names, opened.name)
        spare = [name for name in opened.names if name not in found.values()]
        others = [name for name in plan.get("others", {}) if name not in found]
        found |= find_names(others, spare, opened.name)
        renamed = {theirs: ours for ours, theirs in found.items()}
        opened = replace(opened, names=[renamed.get(name, name) for name in opened.names])
        parser = parser_for_model(opened, plan, settings)
        parser = replace(parser, target=plan["target"], strict={*parser.strict, plan["target"]})
        return _labelled(opened, _parse(opened, parser), plan["target"], kept=set(wanted))


def parser_for_model(source: RawTable, plan: Plan, settings: Settings) -> Parser:
    columns = plan["columns"]
    if settings.header == 0 and source.has_lines:
        _require_same_places(source, plan)
    return Parser(
        source.name,
        settings,
        source.separator,
        strict={column["name"] for column in columns if column["kind"] != "category"},
        known=plan.get("others", {}) | {column["name"]: column["reading"] for column in columns},
        levels={level for column in columns for level in column.get("levels", ())},
    )


def _require_same_places(source: RawTable, plan: Plan) -> None:
    """Columns without names are known by their place, so one left out would shift the rest."""
    names = [*(column["name"] for column in plan["columns"]), *plan.get("others", {})]
    if set(names) - {*source.names, plan["target"]}:
        raise PipelineError(
            f"{source.name} has {len(source.names)} columns and no header, and the model was "
            f"trained on {len(names)}. Give them all, in that order; the target may be empty."
        )


def _parse(source: RawTable, parser: Parser) -> dict[str, Parsed]:
    """A column that proves to be text only in a late batch is read again, to be spelt as served."""
    parsed = _parse_columns(source, parser, source.names)
    if late := {name: column.reading for name, column in parsed.items() if column.respelt}:
        again = _parse_columns(source, replace(parser, known=late), late)
        parsed |= {name: replace(parsed[name], values=again[name].values) for name in late}
    return parsed


def _parse_columns(source: RawTable, parser: Parser, names: Collection[str]) -> dict[str, Parsed]:
    width, what = len(names), f"reading {source.name}"
    require_rows(source.rows, source.name)
    require_memory(BYTES_TO_START + source.rows * width * BYTES_PER_CELL, what, SMALLER)
    expected = source.rows + source.rows // 16  # of text, it is an estimate
    columns = {name: parser.new_buffer(name, expected) for name in names}
    rows = checked = 0
    with ThreadPoolExecutor(cores := threads()) as pool:
        for batch in checked_batches(source, parser.levels):
            named = zip(source.names, batch, strict=True)
            pairs = [(columns[name], cells) for name, cells in named if name in columns]
            list(pool.map(_add_cells, (pairs[at::cores] for at in range(cores))))
            rows += len(batch[0])
            require_rows(rows, source.name)
            if (rows - checked) * width > CELLS_BETWEEN_CHECKS:  # a compressed file hides its size
                checked = rows
                require_memory(CELLS_BETWEEN_CHECKS * BYTES_PER_CELL, f"{what} further", SMALLER)
    return parser.parse(columns)


def _add_cells(pairs: list[tuple[ColumnBuffer, pa.Array]]) -> None:
    for column, cells in pairs:
        column.add(cells)


def _labelled(
    source: RawTable, parsed: dict[str, Parsed], target: str, kept: Collection[str]
) -> Table:
    labelled = _require_target(source.name, parsed[target], target)
    has_gaps = not labelled.all()
    filled = labelled.copy()
    readings = {name: column.reading for name, column in parsed.items()}
    notes = {name: column.note for name, column in parsed.items() if column.note}
    columns = {}
    for name in readings:
        values = parsed.pop(name).values  # one column at a time is held twice
        if has_gaps:
            filled |= ~pd.isna(values)
        if name in kept or not (pd.isna(values[0]) and pd.isna(values).all()):
            columns[name] = values[labelled] if has_gaps else values
    frame = pd.DataFrame(columns, copy=False)
    _refuse_sum(source.name, target, frame[target].to_numpy())
    rows = int(filled.sum())
    empty = tuple(name for name in readings if name not in columns)
    return Table(
        source.name, frame, rows, rows - len(frame), target, readings, notes, empty, source.encoding
    )


def _require_target(table: str, column: Parsed, target: str) -> np.ndarray:
    labelled = ~pd.isna(column.values)
    if not labelled.any():
        raise PipelineError(f"the target {quoted(target)} has no values in {table}. Fill it in.")
    if column.reading["type"] != "number":
        held = "dates" if column.reading["type"] == "date" else "text"
        raise PipelineError(
            f"the target {quoted(target)} holds {held}, such as "
            f"{quoted(column.values[labelled.argmax()])}, and regression needs numbers. "
            "Choose another --target."
        )
    return labelled


def _refuse_sum(table: str, target: str, values: np.ndarray) -> None:
    """A total that has no label, known by its arithmetic. Among few rows that may be chance."""
    above, last = values[:-1], values[-1]
    if len(above) >= 10 and abs(above.sum() - last) < 1e-6 * last and last > 2 * abs(above).max():
        raise LayoutError(
            f"the last row of {table} looks like a total: its {quoted(target)} is the sum of the "
            "others. Remove it or, from a file, leave it out with --skip-lines=-1."
        )
