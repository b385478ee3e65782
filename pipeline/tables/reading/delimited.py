"""CSV, TSV and space-aligned text.

Arrow splits a UTF-8 file, a block on each core, as far as its rows have the header's width.
Python's csv module reads the rest, because it can leave lines out and can name the one at fault.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pipeline.errors import PipelineError
from pipeline.settings import Settings
from pipeline.tables.limits import require_columns
from pipeline.tables.names import quoted
from pipeline.tables.reading.arrays import bytes_of
from pipeline.tables.reading.batches import (
    CellBatch,
    RawTable,
    batched,
    map_ahead,
    threads,
    without_blank_end,
)
from pipeline.tables.reading.layout import (
    SAMPLE_LINES,
    Layout,
    NumberedRow,
    find_header,
    find_layout,
    is_value,
    without_skipped,
)
from pipeline.tables.reading.ragged import full_rows
from pipeline.tables.reading.textfile import TextFile

WIDE_GAP = "  "  # or wider: aligned columns whose cells have single spaces in them
# A comma or a space is the likelier to be inside a cell, so they lose ties.
SEPARATORS = ["\t", ";", "|", ",", " ", WIDE_GAP]
NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
FEWEST_LINES, SAMPLE_LETTERS = 4, 1 << 17  # the sample of a very wide table has few lines
BLOCK = 1 << 21  # bytes
END = "0"


@dataclass(frozen=True)
class Dialect:
    separator: str
    padded: bool  # spaces may stand between a separator and a quote

    def split(self, text: Iterable[str], settings: Settings) -> Iterator[NumberedRow]:
        """The lines from the header on, but for empty ones and those that the user skips."""
        lines = dropwhile(lambda line: line.number < (settings.header or 0), self._lines(text))
        return without_skipped(lines, settings.skip_lines)

    def sample(self, head: list[str], settings: Settings) -> list[NumberedRow]:
        return list(islice(self.split(head, settings), SAMPLE_LINES))

    def _lines(self, text: Iterable[str]) -> Iterator[NumberedRow]:
        delimiter = self.separator
        if delimiter == " ":
            text = (line.replace("\t", " ").strip() + "\n" for line in text)
        elif delimiter == WIDE_GAP:
            text = (re.sub(r"\s{2,}", "\t", line.strip()) + "\n" for line in text)
            delimiter = "\t"
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=self.padded)
        number = 1
        for cells in reader:
            if cells and (len(cells) > 1 or not cells[0].isspace()):
                yield NumberedRow(number, cells)
            number = reader.line_num + 1


def read_delimited(
    table: str, file: TextFile, wanted: Collection[str], settings: Settings
) -> RawTable:
    with file.open_text() as text:
        head = list(islice(text, (settings.header or 0) + FEWEST_LINES))
        head += text.readlines(SAMPLE_LETTERS)
    dialect = _find_dialect(table, head, wanted, settings)
    sample = dialect.sample(head, settings)
    layout = find_layout(table, sample, wanted, settings)
    skips_data = any(not 0 <= line < layout.first_line for line in settings.skip_lines)
    suits_arrow = file.is_utf8 and not dialect.padded and not skips_data

    def batches() -> Iterator[CellBatch]:
        done = 0
        if suits_arrow:
            with suppress(pa.ArrowInvalid):
                for batch in _regular_batches(table, file, dialect, layout):
                    yield batch
                    done += len(batch[0])
                    if len(batch) == 1:  # to `Dialect.split`, a line of spaces is no row
                        done -= pc.utf8_is_space(batch[0]).true_count
                return
        with file.open_text() as text:
            rows = full_rows(table, dialect.split(text, settings), layout, sample)
            for batch in batched(islice(rows, done, None), len(layout.names)):
                yield _require_closed_quotes(table, batch, dialect)

    rows = file.path.stat().st_size * len(head) // len("".join(head).encode(file.encoding))
    return RawTable(
        table,
        layout.names,
        lambda: without_blank_end(batches()),
        rows,
        dialect.separator,
        has_lines=True,
    )


def _find_dialect(
    table: str, head: list[str], wanted: Collection[str], settings: Settings
) -> Dialect:
    separators = SEPARATORS
    if settings.separator is not None:
        given = NAMED_SEPARATORS.get(settings.separator.lower(), settings.separator)
        separators = [" ", WIDE_GAP] if given == " " else [given]
        if len(given) != 1 or given in '"\r\n' or not given.isascii():
            raise PipelineError(
                f"--separator must be one character, tab or space, not {settings.separator!r}."
            )
    sample = "".join(head[: (settings.header or 0) + SAMPLE_LINES])
    dialects = [
        Dialect(each, each in (" ", WIDE_GAP) or bool(re.search(f'{re.escape(each)} +"', sample)))
        for each in separators
    ]

    def fit(dialect: Dialect) -> tuple[int, bool, float, bool]:
        try:
            lines = dialect.sample(head, settings)
        except csv.Error:  # with the wrong separator, a long line is one overlong cell
            lines = []
        if not lines:
            return 0, False, 0, False
        if not dialect.padded:  # before the search, which is slow among so many names
            require_columns(min(len(line.cells) for line in lines[-3:]), table)
        at, found = find_header(lines, wanted)
        widths = [len(line.cells) for line in lines[at:]]
        regular = widths.count(widths[0]) / len(widths)
        has_values = any(is_value(cell) for line in lines[at : at + 5] for cell in line.cells)
        return found, widths[0] > 1 and regular > 0.5, regular, has_values

    return max(dialects, key=fit)


def _regular_batches(
    table: str, file: TextFile, dialect: Dialect, layout: Layout
) -> Iterator[CellBatch]:
    """Raises ArrowInvalid at the first block that Arrow cannot split."""
    names = [str(at) for at in range(len(layout.names))]
    # Put after each block. If it does not come out as a row, the block ended within quotes.
    last_row = f"\n{dialect.separator.join(END * len(names))}".encode()
    parse = pyarrow.csv.ParseOptions(delimiter=dialect.separator, newlines_in_values=True)
    as_text = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        check_utf8=False,  # cell by cell, it takes a fifth of the time
    )

    def split(numbered: tuple[int, bytearray]) -> CellBatch:
        at, block = numbered
        if not block.isascii():
            block.decode()  # or raise a UnicodeError
        block += last_row
        skipped = 0 if at else layout.first_line - 1
        read = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(block), skip_rows=skipped, column_names=names
        )
        cells = pyarrow.csv.read_csv(pa.BufferReader(block), read, parse, as_text)
        if cells.columns[-1][-1:].to_pylist() != [END]:
            raise pa.ArrowInvalid
        batch = [column.chunk(0)[:-1] for column in cells.combine_chunks().columns]
        return _require_closed_quotes(table, batch, dialect) if b'"' in block else batch

    blocks = _blocks(file, max(BLOCK, 8192 * len(names)))
    yield from (batch for batch in map_ahead(split, enumerate(blocks), threads()) if len(batch[0]))


def _blocks(file: TextFile, size: int) -> Iterator[bytearray]:
    """Of whole rows, unless a stray quote hides where they end."""
    with file.open_bytes() as stream:
        block = bytearray(stream.read_buffer(size))
        while more := stream.read_buffer(size):
            end = _end_of_rows(block)
            rest = block[end:]
            del block[end:]
            yield block
            block = rest + more
        yield block


def _end_of_rows(block: bytearray) -> int:
    """After the last line break that follows an even number of quotes, or else the very last."""
    line_break = b"\n" if b"\n" in block else b"\r"
    last = end = block.rfind(line_break) + 1
    quotes = block.count(b'"', 0, end) if b'"' in block else 0
    while quotes % 2:
        earlier = block.rfind(line_break, 0, block.rfind(b'"', 0, end)) + 1
        quotes, end = quotes - block.count(b'"', earlier, end), earlier
    if not last:
        raise pa.ArrowInvalid
    return end or last


def _require_closed_quotes(table: str, batch: CellBatch, dialect: Dialect) -> CellBatch:
    """A stray quote makes one cell of the rows that follow it, and no parser objects."""
    for cells in batch:
        if bytes_of(cells).min(initial=255) > ord("\r"):  # no line break, found at a glance
            continue
        for cell in cells.filter(pc.match_substring_regex(cells, "[\r\n]")).to_pylist():
            first, *rest = cell.splitlines()
            swallowed = [line.count(dialect.separator) == len(batch) - 1 for line in rest]
            if rest and all(swallowed) and (cell[-1] in "\r\n" or len(rest) * len(batch) > 4):
                raise PipelineError(
                    f"a quote in {table}, before {quoted(first)}, is not closed on its line, so it "
                    "swallows the rows below. Close it or remove it."
                )
    return batch
