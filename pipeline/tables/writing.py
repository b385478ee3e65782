"""Writes batches as CSV or Parquet, whole or not at all."""

import gzip
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from pipeline.errors import PipelineError
from pipeline.tables.names import quoted
from pipeline.tables.reading.arrays import as_text, is_number, starts_with

SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
PARQUET = (".parquet", ".pq")
HELD_IN_MEMORY = 1 << 23  # bytes
# A spreadsheet runs a cell that starts with one of these signs, unless it is just a number.
_FORMULA = r"^\s*[=@+-]"
_HARMLESS = r"^\s*(-+|[-+][\p{Sc}\p{Zs}\d.,']*([eE][-+]?\d+)?\s?[%°\p{Sc}]?\pL{0,12})\s*$"


def write_file(batches: Iterable[pa.RecordBatch], output: Path) -> None:
    name = output.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if not name.endswith(PARQUET) and suffix not in SEPARATORS:
        raise PipelineError(
            f"cannot write a {suffix} file. End --output in .csv, .tsv, .csv.gz or .parquet."
        )
    with _replacing(output) as file:
        if name.endswith(PARQUET):
            _write_parquet(batches, file)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 1, file) as compressed:
                _write_csv(batches, compressed, SEPARATORS[suffix])
        else:
            _write_csv(batches, file, SEPARATORS[suffix])


def write_stream(batches: Iterable[pa.RecordBatch], stream: IO[bytes]) -> None:
    """CSV, held back until it is complete: whatever reads a pipe cannot tell that it broke off."""
    with SpooledTemporaryFile(HELD_IN_MEMORY) as held:
        _write_csv(batches, held, ",")
        held.seek(0)
        shutil.copyfileobj(held, stream)


def _write_csv(batches: Iterable[pa.RecordBatch], stream: Any, separator: str) -> None:
    for at, batch in enumerate(batches):
        if at == 0:
            stream.write(_lines([pa.array([name]) for name in batch.schema.names], separator))
        stream.write(_lines(batch.columns, separator))


def _lines(columns: list[pa.Array], separator: str) -> pa.Buffer:
    """Arrow quotes all text or none, and carried numbers are text: so none, where that will do."""
    table = pa.table({str(at): _without_formulas(cells) for at, cells in enumerate(columns)})

    def written(quoting: str) -> pa.Buffer:
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=separator, quoting_style=quoting
        )
        pyarrow.csv.write_csv(table, sink := pa.BufferOutputStream(), options)
        return sink.getvalue()

    try:
        return written("none")
    except pa.ArrowInvalid:  # a cell holds the separator, a quote or a line break
        return written("needed")


def _without_formulas(cells: pa.Array) -> pa.Array:
    if is_number(cells.type):
        return cells
    text = as_text(cells)
    suspect = starts_with(text, b"=@+- \t\r\n")
    if not suspect.any():
        return text
    some = text.filter(suspect)
    signed = pc.match_substring_regex(some, _FORMULA)
    formula = pc.and_not(signed, pc.match_substring_regex(some, _HARMLESS))
    some = pc.if_else(formula, pc.binary_join_element_wise("'", some, ""), some)
    return pc.replace_with_mask(text, pa.array(suspect), some)


def _write_parquet(batches: Iterable[pa.RecordBatch], file: IO[bytes]) -> None:
    batches = iter(batches)
    first = next(batches)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)


@contextmanager
def _replacing(output: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `output` once it is complete."""
    final = output.resolve()
    partial = final.parent / f".{uuid.uuid4().hex}.partial"
    try:
        if final.exists() and not final.is_file():
            raise PipelineError(
                f"--output {quoted(output)} is not a file. Name one, or leave it out."
            )
        with partial.open("xb") as file:
            try:
                if final.exists():
                    partial.chmod(final.stat().st_mode)
                yield file
                file.close()
                partial.replace(final)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise PipelineError(
            f"cannot write {quoted(output)}: {error.strerror or error}. Check its folder."
        ) from None
