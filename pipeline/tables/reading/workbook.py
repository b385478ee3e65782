"""Excel and OpenDocument workbooks."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum

from pipeline.errors import PipelineError, suggest
from pipeline.settings import Settings
from pipeline.tables.limits import require_memory
from pipeline.tables.names import find_name, quoted
from pipeline.tables.reading.batches import CellBatch, RawTable, batched
from pipeline.tables.reading.layout import (
    SAMPLE_LINES,
    LayoutError,
    NumberedRow,
    find_header,
    find_layout,
    is_blank,
    without_skipped,
)

GRID = SheetTypeEnum.WorkSheet  # as opposed to a chart
UNPACKED_SIZE = 20  # a workbook is read whole, into about this many times its file


def read_workbook(table: str, path: Path, wanted: Collection[str], settings: Settings) -> RawTable:
    needed = path.stat().st_size * UNPACKED_SIZE
    require_memory(needed, f"opening {table}", "Save the sheet as CSV.")
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            grids = [each.name for each in book.sheets_metadata if each.typ == GRID]
            names = _sheet_names(table, grids, settings.sheet)
            sheets = {name: _lines(book, name, settings) for name in names}
    except CalamineError as error:
        raise PipelineError(
            f"cannot read {table} as a workbook ({error}). If it is an archive, unpack it; if it "
            "is damaged or locked, save it again."
        ) from None
    lines = _choose(table, sheets, wanted)
    layout = find_layout(table, lines[:SAMPLE_LINES], wanted, settings)

    def batches() -> Iterator[CellBatch]:
        data = (line.cells for line in lines if line.number >= layout.first_line)
        rows = ([None if cell == "" else cell for cell in cells] for cells in data)
        return batched(rows, len(layout.names))

    return RawTable(table, layout.names, batches, len(lines), has_lines=True)


def _sheet_names(table: str, names: list[str], typed: str | None) -> list[str]:
    if typed is None:
        return names
    if (name := find_name(typed, names, table)) is None:
        raise PipelineError(f"{table} has no sheet {quoted(typed)}. {suggest(typed, names)}")
    return [name]


def _lines(book: CalamineWorkbook, name: str, settings: Settings) -> list[NumberedRow]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    grid = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in merged:
        if left == right and top < len(grid) and left < len(grid[top]):
            for row in grid[top + 1 : bottom + 1]:  # a cell merged downwards is meant for each
                row[left] = grid[top][left]
    rows = enumerate(grid, 1)
    from_header = islice(rows, (settings.header or 1) - 1, None)
    lines = (NumberedRow(*row) for row in from_header if not all(map(is_blank, row[1])))
    return list(without_skipped(lines, settings.skip_lines))


def _choose(
    table: str, sheets: dict[str, list[NumberedRow]], wanted: Collection[str]
) -> list[NumberedRow]:
    """The only sheet that holds anything, or else the only one with the columns wanted."""
    found = {
        name: find_header(lines[:SAMPLE_LINES], wanted)[1]
        for name, lines in sheets.items()
        if lines
    }
    best = [name for name, count in found.items() if count == max(found.values())]
    if len(best) > 1:
        raise LayoutError(
            f"{table} has data on the sheets {', '.join(map(quoted, best))}. "
            "Choose one with --sheet."
        )
    return sheets[best[0]] if best else []
