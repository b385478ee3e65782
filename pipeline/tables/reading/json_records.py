"""JSON Lines, or a JSON array of objects."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.errors import PipelineError
from pipeline.settings import Settings
from pipeline.tables.limits import require_columns
from pipeline.tables.reading.batches import CellBatch, RawTable, batched
from pipeline.tables.reading.layout import REMARKS, NumberedRow, without_skipped
from pipeline.tables.reading.textfile import TextFile

_START = re.compile(r'(?:\s*(?:```|//|#).*\n)*\s*(\[\s*)?\{\s*["}]')


def is_json(file: TextFile) -> bool:
    return _start(file) is not None


def read_records(table: str, file: TextFile, settings: Settings) -> RawTable:
    """Takes two passes, since any record may bring a new key."""
    keys: dict[str, None] = {}
    count = 0
    for record in _records(table, file, settings):
        keys |= dict.fromkeys(record)
        count += 1
        require_columns(len(keys), table)
    if count == 1 and keys and all(isinstance(each, dict | list) for each in record.values()):
        raise PipelineError(
            f"{table} is JSON with one entry for each column. Write one object a row, as pandas "
            'does with orient="records".'
        )

    def batches() -> Iterator[CellBatch]:
        rows = ([record.get(key) for key in keys] for record in _records(table, file, settings))
        return batched(rows, len(keys))

    return RawTable(table, list(keys), batches, count)


def _start(file: TextFile) -> re.Match[str] | None:
    with file.open_text() as text:
        return _START.match(text.read(1000))


def _records(table: str, file: TextFile, settings: Settings) -> Iterator[dict[str, Any]]:
    start = _start(file)
    with file.open_text() as text:
        if start and start[1]:
            yield from _objects(table, NumberedRow(1, ["".join(_without_remarks(text))]))
            return
        numbered = enumerate(_without_remarks(text), 1)
        lines = (NumberedRow(number, [line]) for number, line in numbered if line.strip())
        for line in without_skipped(lines, settings.skip_lines):
            yield from _objects(table, line)


def _without_remarks(text: Iterable[str]) -> Iterator[str]:
    return ("\n" if line.lstrip().startswith(REMARKS) else line for line in text)


def _objects(table: str, line: NumberedRow) -> list[dict[str, Any]]:
    number, fault = line.number, ""
    try:
        found = json.loads(line.cells[0].rstrip().removesuffix(","))
        objects = found if isinstance(found, list) else [found]
        if all(isinstance(each, dict) for each in objects):
            return objects
    except (ValueError, RecursionError) as error:
        number += getattr(error, "lineno", 1) - 1
        if isinstance(error, json.JSONDecodeError):
            fault = f" (at character {error.colno}: {error.msg})"
    raise PipelineError(
        f"line {number} of {table} is not a JSON object{fault}. Write one object a line, or "
        "one array of objects, with no comma before a closing bracket."
    )
