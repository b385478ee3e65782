"""Streams a table through a model, a batch at a time."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

import pandas as pd
import pyarrow as pa

from pipeline.errors import PipelineError
from pipeline.serving.encoding import Plan
from pipeline.settings import Settings
from pipeline.signals import raise_if_stopped
from pipeline.tables.names import quoted, require_names
from pipeline.tables.reading.arrays import as_text
from pipeline.tables.reading.batches import CellBatch, RawTable, checked_batches, map_ahead
from pipeline.tables.reading.parsing import OPTIONS, Parsed, Parser
from pipeline.tables.reading.reader import parser_for_model
from pipeline.tables.reading.sources import STANDARD_INPUT, Input, open_source
from pipeline.tables.writing import write_file, write_stream

ROWS_SAMPLED = 200  # of each column that is no input


class Check(Protocol):
    def __call__(self, is_done: bool) -> None: ...


class Written(NamedTuple):
    rows: int
    mean_prediction: float


def write_predictions(
    source: Input,
    output: Path | None,
    plan: Plan,
    settings: Settings,
    predict: Callable[[pd.DataFrame], pd.DataFrame],
    carry: bool,
    stream: BinaryIO,
    threads: int = 1,
    check: Check = lambda is_done: None,
) -> Written:
    """Write one row for each of the source's, to `output` or else to `stream`.

    Nothing reaches either until all are predicted. `check` may raise: it is called after each
    batch, and once more when all are done.
    """
    if output is not None and _is_same_file(source, output):
        raise PipelineError(f"--output {quoted(output)} is the input. Name another file.")
    rows, total = 0, 0.0

    def results(opened: RawTable) -> Iterator[pa.RecordBatch]:
        nonlocal rows, total
        inputs = _inputs(opened, plan, settings)
        for batch, predicted in map_ahead(
            lambda each: (each[0], predict(each[1])), inputs, threads
        ):
            columns = _carried(opened, batch, list(predicted.columns)) if carry else {}
            yield pa.record_batch(
                columns | {name: predicted[name].to_numpy() for name in predicted}
            )
            rows, total = rows + len(predicted), total + predicted["prediction"].sum()
            raise_if_stopped()
            check(is_done=False)
        check(is_done=True)

    with open_source(source, [column["name"] for column in plan["columns"]], settings) as opened:
        if output is None:
            write_stream(results(opened), stream)
        else:
            write_file(results(opened), output)
    return Written(rows, total / rows if rows else math.nan)


def _is_same_file(source: Input, output: Path) -> bool:
    if not isinstance(source, str | Path):
        return False
    with suppress(OSError, AttributeError):
        piped = str(source) == STANDARD_INPUT
        read = os.fstat(sys.stdin.fileno()) if piped else Path(source).expanduser().stat()
        return os.path.samestat(read, output.stat())
    return False


def _inputs(
    source: RawTable, plan: Plan, settings: Settings
) -> Iterator[tuple[CellBatch, pd.DataFrame]]:
    """Each batch, with the model's columns parsed. What one batch settles holds for the next."""
    found = require_names([column["name"] for column in plan["columns"]], source.names, source.name)
    renamed = {theirs: ours for ours, theirs in found.items()}
    names = [renamed.get(name, name) for name in source.names]
    parser = parser_for_model(source, plan, settings)
    assumed: dict[str, str] = {}
    for batch in checked_batches(source, parser.levels):
        columns = {}
        for name, cells in zip(names, batch, strict=True):
            # The first cells of the other columns may show the decimal mark or the order of dates.
            if name in found or not parser.rows_before:
                columns[name] = parser.new_buffer(name)
                columns[name].add(cells if name in found else cells[:ROWS_SAMPLED])
        parsed = parser.parse(columns)
        for name in found:
            _require_steady(parser, name, parsed[name], assumed)
        yield batch, pd.DataFrame({name: parsed[name].values for name in found}, copy=False)
        parser = parser.after(parsed, len(batch[0]))


def _require_steady(parser: Parser, name: str, column: Parsed, assumed: dict[str, str]) -> None:
    """Earlier rows are already predicted, by the conventions in `assumed`, which this extends."""
    convention = column.reading["convention"] or "point"
    if (column.proved or column.assumed) and assumed.get(name, convention) != convention:
        raise PipelineError(
            f"column {quoted(name)} of {parser.table} can be read in two ways, and only the rows "
            f"after row {parser.rows_before:,} show which is right. "
            f"Give {OPTIONS[column.reading['type']]} {convention}."
        )
    if column.assumed:
        assumed[name] = convention


def _carried(source: RawTable, batch: CellBatch, added: list[str]) -> dict[str, pa.Array]:
    columns = {}
    for name, cells in zip(source.names, batch, strict=True):
        free = name
        while free in added or (free != name and free in source.names):
            free = f"input_{free}"
        columns[free] = cells if source.typed else as_text(cells)
    return columns
