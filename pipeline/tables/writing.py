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
import pyarrow.parquet

from pipeline.errors import PipelineError
from pipeline.tables.names import quoted
from pipeline.tables.reading.cells import as_text, holds, is_number, joined, starts_with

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
    """Arrow's own writer quotes all text, and so every number that is carried along."""
    for at, batch in enumerate(batches):
        if at == 0:
            stream.write(_lines([pa.array([name]) for name in batch.schema.names], separator))
        stream.write(_lines(batch.columns, separator))


def _lines(columns: list[pa.Array], separator: str) -> bytes:
    *first, last = (_escaped(cells, separator) for cells in columns)
    ended = pc.binary_join_element_wise(last, "\n", "")
    return joined(pc.binary_join_element_wise(*first, ended, separator))


def _escaped(cells: pa.Array, separator: str) -> pa.Array:
    text = as_text(cells).fill_null("")
    if is_number(cells.type):
        return text
    if (suspect := starts_with(text, b"=@+- \t\r\n")).any():
        some = text.filter(suspect)
        signed = pc.match_substring_regex(some, _FORMULA)
        formula = pc.and_not(signed, pc.match_substring_regex(some, _HARMLESS))
        some = pc.if_else(formula, pc.binary_join_element_wise("'", some, ""), some)
        text = pc.replace_with_mask(text, pa.array(suspect), some)
    if holds(text, f'{separator}"\r\n'.encode()):
        enclosed = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(pc.match_substring_regex(text, f'[{separator}"\r\n]'), enclosed, text)
    return text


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
            raise PipelineError(f"--output {quoted(output)} is not a file. Name one, or omit it.")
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
