"""Streams a table through a model, a batch at a time."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa

from pipeline.data.batches import Batch, Source, checked_batches
from pipeline.data.cells import as_text
from pipeline.data.names import quoted, require_names
from pipeline.data.output import write_file, write_stream
from pipeline.data.parsing import OPTIONS
from pipeline.data.reader import parser_for_model
from pipeline.data.sources import STANDARD_INPUT, Input, open_source
from pipeline.encoding import Plan
from pipeline.errors import PipelineError
from pipeline.settings import Settings


def write_predictions(
    source: Input,
    output: Path | None,
    plan: Plan,
    settings: Settings,
    predict: Callable[[pd.DataFrame], pd.DataFrame],
    carry: bool,
    stream: BinaryIO,
) -> int:
    """Write one row for each of the source's, to `output` or else to `stream`, and count them."""
    if output is not None and _is_same_file(source, output):
        raise PipelineError(f"--output {quoted(output)} is the input. Name another file.")
    written = 0

    def results(opened: Source) -> Iterator[pa.RecordBatch]:
        nonlocal written
        for batch, inputs in _inputs(opened, plan, settings):
            predicted = predict(inputs)
            columns = _carried(opened, batch, list(predicted.columns)) if carry else {}
            yield pa.record_batch(
                columns | {name: predicted[name].to_numpy() for name in predicted}
            )
            written += len(inputs)

    with open_source(source, [column["name"] for column in plan["columns"]], settings) as opened:
        if output is None:
            write_stream(results(opened), stream)
        else:
            write_file(results(opened), output)
    return written


def _is_same_file(source: Input, output: Path) -> bool:
    if isinstance(source, pd.DataFrame):
        return False
    with suppress(OSError, AttributeError):
        piped = str(source) == STANDARD_INPUT
        read = os.fstat(sys.stdin.fileno()) if piped else Path(source).expanduser().stat()
        return os.path.samestat(read, output.stat())
    return False


def _inputs(source: Source, plan: Plan, settings: Settings) -> Iterator[tuple[Batch, pd.DataFrame]]:
    """Each batch, with the model's columns parsed. What one batch settles holds for the next."""
    found = require_names([column["name"] for column in plan["columns"]], source.names, source.name)
    place_of = {name: place for place, name in enumerate(source.names)}
    parser = parser_for_model(source, plan, settings)
    assumed: dict[str, str | None] = {}
    for batch in checked_batches(source, parser.levels):
        columns = {name: parser.gatherer(name) for name in found}
        for ours, theirs in found.items():
            columns[ours].add(batch[place_of[theirs]])
        parsed = parser.parse(columns)
        known, shown = dict(parser.known), set(parser.shown_before)
        for name, column in parsed.items():
            kind, convention = column.reading["type"], column.reading["convention"]
            if column.proved or column.assumed:
                known[name] = column.reading
                if assumed.get(name, convention or "point") != (convention or "point"):
                    raise PipelineError(
                        f"column {quoted(name)} of {source.name} shows only after row "
                        f"{parser.rows_before:,} how it is to be read. "
                        f"Give {OPTIONS[kind]} {convention}."
                    )
            if column.proved:
                shown.add(convention)
            if column.assumed:
                assumed[name] = convention or "point"
        frame = pd.DataFrame({name: column.values for name, column in parsed.items()}, copy=False)
        yield batch, frame
        rows = parser.rows_before + len(frame)
        parser = replace(parser, known=known, rows_before=rows, shown_before=shown)


def _carried(source: Source, batch: Batch, added: list[str]) -> dict[str, pa.Array]:
    columns = {}
    for name, cells in zip(source.names, batch, strict=True):
        free = name
        while free in added or (free != name and free in source.names):
            free = f"input_{free}"
        columns[free] = cells if source.typed else as_text(cells)
    return columns
