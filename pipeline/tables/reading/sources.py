"""Opens a table of any format, told by its content, and names what stops that."""

import csv
import os
import shutil
import sys
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from pipeline.errors import PipelineError
from pipeline.settings import Settings
from pipeline.tables.limits import SMALLER, require_columns
from pipeline.tables.names import quoted
from pipeline.tables.reading.arrays import from_series, to_series
from pipeline.tables.reading.batches import CellBatch, RawTable, rows_at_once
from pipeline.tables.reading.delimited import read_delimited
from pipeline.tables.reading.json_records import is_json, read_records
from pipeline.tables.reading.textfile import TextFile
from pipeline.tables.reading.workbook import read_workbook

Input: TypeAlias = Path | str | pd.DataFrame

STANDARD_INPUT = "-"
PARQUET = b"PAR1"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def as_input(data: object) -> Input:
    """A path as a `Path`, and a table of pandas, polars or Arrow as a pandas frame."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser()
    if hasattr(data, "__arrow_c_stream__"):
        with suppress(pa.ArrowInvalid):  # a single column has that method too
            table = pa.table(data)
            frame = pd.DataFrame(dict(enumerate(map(to_series, table.columns))), copy=False)
            return frame.set_axis(table.column_names, axis="columns")
    raise PipelineError(
        f"data must be a path, or a table of pandas, polars or Arrow, not {type(data).__name__}."
    )


@contextmanager
def open_source(source: Input, wanted: Collection[str], settings: Settings) -> Iterator[RawTable]:
    """`wanted` are columns that the table should have: they show which line is its header."""
    if not isinstance(source, str):
        source = as_input(source)
    if isinstance(source, pd.DataFrame):
        with _within_memory("the table"):
            yield _named(_read_frame(source))
        return
    table = "stdin" if str(source) == STANDARD_INPUT else Path(source).name or str(source)
    with _within_memory(table), ExitStack() as stack:
        with _explained(table, source):
            path = _seekable(source, stack)
            opened = _named(_read_file(table, path, wanted, settings))

        def batches() -> Generator[CellBatch]:
            with _explained(table, source):
                yield from opened.batches()

        # Closed here, so that no thread is still reading when the file's copy is removed.
        yield replace(opened, batches=lambda: stack.enter_context(closing(batches())))


@contextmanager
def _within_memory(table: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, pa.ArrowCapacityError):
        raise PipelineError(f"{table} does not fit in memory. {SMALLER}") from None
    finally:
        pa.default_memory_pool().release_unused()


@contextmanager
def _explained(table: str, source: Path | str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise PipelineError(f"there is no file {quoted(source)}. Check the path.") from None
    except IsADirectoryError:
        raise PipelineError(f"{quoted(source)} is a folder. Name a file in it.") from None
    except UnicodeError:
        raise PipelineError(
            f"part of {table} is not text in the encoding of the rest, or in the one that "
            "--encoding names. Name its --encoding, such as cp1252, or save it as UTF-8."
        ) from None
    except csv.Error:
        raise PipelineError(
            f"{table} has a cell of over {csv.field_size_limit():,} characters. "
            "Look for a quote that is not closed."
        ) from None
    except MemoryError:
        raise
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise PipelineError(
            f"cannot read {table}: {cause.rstrip('.')}. Check that it is complete, and that you "
            "may read it."
        ) from None


def _seekable(source: Path | str, stack: ExitStack) -> Path:
    """A pipe can be read only once, so it is copied to a file."""
    if str(source) != STANDARD_INPUT:
        path = Path(source).expanduser()
        if path.is_file():
            return path
        stream: BinaryIO = stack.enter_context(path.open("rb"))
    elif sys.stdin is None or sys.stdin.isatty():
        raise PipelineError("nothing is piped to standard input. Pipe a table in, or name a file.")
    else:
        stream = sys.stdin.buffer
    copy = Path(stack.enter_context(TemporaryDirectory()), "table")
    with copy.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return copy


def _read_file(table: str, path: Path, wanted: Collection[str], settings: Settings) -> RawTable:
    with path.open("rb") as stream:
        start = stream.read(8)
    if start.startswith(PARQUET):
        return _read_parquet(table, path)
    if start.startswith(WORKBOOKS):
        return read_workbook(table, path, wanted, settings)
    file = TextFile.at(path, table, start, settings.encoding)
    if is_json(file):
        opened = read_records(table, file, settings)
    else:
        opened = read_delimited(table, file, wanted, settings)
    return replace(opened, encoding=None if file.is_utf8 else file.encoding)


def _read_parquet(table: str, path: Path) -> RawTable:
    # Until pandas has converted a period, Arrow reads its periods and intervals as bare numbers.
    pa.array(pd.Series([], dtype="period[D]"))
    # With a buffer, a row group of any size is read a page at a time.
    file = pyarrow.parquet.ParquetFile(
        pa.OSFile(os.fsencode(path)), buffer_size=1 << 16, pre_buffer=False
    )
    schema = file.schema_arrow
    described = (schema.pandas_metadata or {}).get("columns", [])
    categorical = {each.name for each in schema if pa.types.is_dictionary(each.type)}
    categorical |= {each["name"] for each in described if each["pandas_type"] == "categorical"}

    def batches() -> Iterator[CellBatch]:
        return (batch.columns for batch in file.iter_batches(rows_at_once(len(schema))))

    rows = file.metadata.num_rows
    return RawTable(table, schema.names, batches, rows, typed=True, categorical=categorical)


def _read_frame(frame: pd.DataFrame) -> RawTable:
    def batches() -> Iterator[CellBatch]:
        step = rows_at_once(frame.shape[1])
        for start in range(0, len(frame), step):
            yield [from_series(series) for _, series in frame.iloc[start : start + step].items()]

    names = [str(name) for name in frame.columns]
    categorical = {str(name) for name, dtype in frame.dtypes.items() if _is_category(dtype)}
    return RawTable("table", names, batches, len(frame), categorical=categorical)


def _is_category(dtype: object) -> bool:
    if isinstance(dtype, pd.ArrowDtype):
        return bool(pa.types.is_dictionary(dtype.pyarrow_dtype))
    return isinstance(dtype, pd.CategoricalDtype)


def _named(source: RawTable) -> RawTable:
    """Blank names become what pandas makes of them, so that its frames suit the model."""
    require_columns(len(source.names), source.name)
    names = [name if name.strip() else f"Unnamed: {at}" for at, name in enumerate(source.names)]
    for name, count in Counter(names).items():
        if count > 1:
            raise PipelineError(
                f"{source.name} has {count} columns named {quoted(name)}. Rename or remove the "
                "duplicates."
            )
    return replace(source, names=names)
