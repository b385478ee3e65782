"""Finds the table among the lines of a text file or a sheet: its header, and what is not data."""

import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from pipeline.errors import PipelineError
from pipeline.serving.quantities import read_date, read_number
from pipeline.serving.spelling import MISSING, fold, label, spell
from pipeline.settings import Settings
from pipeline.tables.names import bare, quoted

SAMPLE_LINES = 120
TITLE_LINES = 60  # the header is looked for among this many
REMARKS = ("#", "//", "```")  # a comment, or the fence of a table copied from Markdown


class LayoutError(PipelineError):
    """The rows were not found, and the advice is --sheet, --header or --skip-lines."""


class NumberedRow(NamedTuple):
    number: int  # from 1, as an editor or a spreadsheet shows it
    cells: Sequence[Any]


@dataclass(frozen=True)
class Layout:
    names: list[str]
    first_line: int  # of the data


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_remark(line: NumberedRow) -> bool:
    return str(line.cells[0]).lstrip().startswith(REMARKS)


def without_skipped(
    lines: Iterable[NumberedRow], skipped: Collection[int]
) -> Iterator[NumberedRow]:
    """Negative numbers count back from the last line that holds anything."""
    held: deque[NumberedRow] = deque()
    from_end = -min([0, *skipped])
    for line in lines:
        if line.number in skipped or (from_end and all(map(is_blank, line.cells))):
            continue
        held.append(line)
        if len(held) > from_end:
            yield held.popleft()
    yield from (line for at, line in enumerate(held, -len(held)) if at not in skipped)


def find_header(sample: Sequence[NumberedRow], wanted: Collection[str]) -> tuple[int, int]:
    """The likeliest header's place in the sample, and how many of the wanted names it has."""
    keys = set(map(bare, wanted))
    top = sample[:TITLE_LINES]
    filled = [sum(not is_blank(cell) for cell in line.cells) for line in sample]
    usual = Counter(filter(None, filled)).most_common(1)
    full = [at for at in range(len(top)) if usual and 2 * filled[at] > usual[0][0]] or [0]
    found = {}
    for at in full:
        found[at] = len(keys & {bare(spell(cell)) for cell in top[at].cells})
        if found[at] == len(keys) and filled[at] == max(filled):
            break
    best = max(found, key=lambda at: (found[at], filled[at] if found[at] else 0))
    return best, found[best]


def find_layout(
    table: str, sample: Sequence[NumberedRow], wanted: Collection[str], settings: Settings
) -> Layout:
    lines, sample = sample, [line for line in sample if not all(map(is_blank, line.cells))]
    if settings.header and (not sample or sample[0].number != settings.header):
        raise LayoutError(f"line {settings.header} of {table} is empty. Check --header.")
    if not sample:
        raise PipelineError(f"{table} is empty. Check the export that made it.")
    if settings.header == 0:
        first = next((line for line in sample if not is_remark(line)), sample[0])
        return Layout([f"column_{at + 1}" for at in range(len(first.cells))], first.number)

    at, found = (0, 0) if settings.header else find_header(sample, wanted)
    header = sample[at]
    below = [
        line
        for line in lines
        if line.number > header.number and (not is_remark(line) or _fits(line, header))
    ]
    body = [line for line in below if not all(map(is_blank, line.cells))]
    names = _names(header, body)
    numeric = _numeric_places(body[1:] or body, len(names))
    if settings.header is None and _is_data(names, numeric, found):
        raise LayoutError(
            f"line {header.number} of {table} looks like data, not column names. Give --header 0 "
            f"to name the columns column_1, column_2, …, or --header {header.number} if it is "
            "the header."
        )
    if len(body) > 1 and (units := _units(body[0], numeric, settings)):
        shown = quoted(units[0])
        raise LayoutError(
            f"line {body[0].number} of {table} looks like a row of units ({shown}), not data. "
            f"Leave it out with --skip-lines {body[0].number}, or give --na-value {shown} if that "
            "means missing."
        )
    return Layout(names, below[0].number if below else lines[-1].number + 1)


def _fits(line: NumberedRow, header: NumberedRow) -> bool:
    return len(line.cells) == len(header.cells)


def _names(header: NumberedRow, body: Sequence[NumberedRow]) -> list[str]:
    """One name for each cell of a row, where the header is short or long for a known reason."""
    names = ["" if is_blank(cell) else spell(cell) for cell in header.cells]
    widths = {len(line.cells) for line in body}
    if len(widths) != 1:
        return names
    (width,) = widths
    if width == len(names) - 1 and names[0] == "#":  # NumPy's savetxt
        return names[1:]
    if width < len(names) and not any(names[width:]):
        return names[:width]
    if all(is_blank(cell) for line in body for cell in line.cells[len(names) :]):
        return names + [""] * (width - len(names))
    counted = [[str(start + at) for at in range(len(body))] for start in (0, 1)]
    if width == len(names) + 1 and len(body) > 2 and [line.cells[0] for line in body] in counted:
        return ["", *names]  # R gives its row names no heading
    return names


def is_value(cell: Any) -> bool:
    text = fold(spell(cell))
    return bool(read_number(text).meanings or read_date(text).meanings)


def _is_gap(cell: Any) -> bool:
    return fold(spell(cell)) in MISSING


def _numeric_places(body: Sequence[NumberedRow], width: int) -> list[int]:
    places = []
    for place, cells in enumerate(zip_longest(*(line.cells[:width] for line in body[:20]))):
        filled = [cell for cell in cells if not _is_gap(cell)]
        if filled and sum(map(is_value, filled)) >= 0.8 * len(filled):
            places.append(place)
    return places


def _is_data(names: list[str], numeric: list[int], wanted_found: int) -> bool:
    above_numbers = [names[at] for at in numeric if not _is_gap(names[at])]
    if not above_numbers or not all(map(is_value, above_numbers)):
        return False
    # pandas numbers columns from 0, and a wide table has years for names.
    numbered = above_numbers == [str(at) for at in range(len(above_numbers))]
    years = all(re.fullmatch(r"(19|20)\d\d", name) for name in above_numbers)
    return wanted_found < (1 if numbered or years else 2)


def _units(line: NumberedRow, numeric: list[int], settings: Settings) -> list[Any]:
    """The words that a line has above numbers, if it has no number there."""
    under_numbers = [line.cells[at] for at in numeric if at < len(line.cells)]
    codes = set(map(label, settings.na_value))
    words = [
        cell
        for cell in under_numbers
        if label(cell) not in codes and (set(spell(cell).strip()) == {"-"} or not _is_gap(cell))
    ]
    return [] if any(map(is_value, words)) else words
