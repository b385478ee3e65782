"""Turns buffered columns into values, settling what is ambiguous or else refusing it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.errors import PipelineError
from pipeline.serving.encoding import LARGEST, level_of
from pipeline.serving.quantities import (
    Reading,
    conventions_shown,
    is_ambiguous,
    is_dotted,
    value_of,
    without_codes,
)
from pipeline.serving.spelling import label
from pipeline.settings import Settings
from pipeline.tables.names import quoted
from pipeline.tables.reading.arrays import labels
from pipeline.tables.reading.column_buffer import ColumnBuffer, Distinct
from pipeline.tables.reading.inference import Guess, infer, reading_of
from pipeline.text import number

CATEGORIES = 10_000  # with more labels than this, a pandas category is slow to build
OPTIONS = {"number": "--decimal", "date": "--date-order"}
UNUSUAL_MARK: dict[str | None, str] = {",": "comma", ";": "point"}  # by separator
CONVENTIONS = {"number": ("point", "comma"), "date": ("dmy", "mdy")}
_CHOICES = {
    kind: " or ".join(f"{option} {each}" for each in CONVENTIONS[kind])
    for kind, option in OPTIONS.items()
}
_SHORT_DATE = re.compile(r" *(\d\d)[-/.]\d\d[-/.](\d\d)(?!\d)")
_SERIAL_DATE = re.compile(r"[2-5]\d{4}([.,]\d+)?")
_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)  # pandas 2 takes "str" to spell a gap "None"


class AmbiguousError(PipelineError):
    """Nothing in the column says which way to read it."""


@dataclass(frozen=True)
class Parsed:
    values: Any  # a NumPy or pandas array
    reading: Reading
    note: str | None = None
    proved: bool = False  # the column's own cells showed its convention
    assumed: bool = False  # they did not, and some value depends on it
    respelt: bool = False  # text, some of which had been taken for numbers, dates or their gaps


@dataclass(frozen=True)
class Conventions:
    """The conventions that a table's columns prove, and those of them that surprise the model."""

    shown: set[str | None] = field(default_factory=set)
    unexpected: set[str | None] = field(default_factory=set)


@dataclass(frozen=True)
class Parser:
    table: str  # its name, for messages
    settings: Settings
    separator: str | None
    strict: Collection[str]  # any other column that cannot be read becomes text
    known: Mapping[str, Reading] = field(default_factory=dict)  # what a model has settled
    target: str | None = None
    codes: Collection[str] = ()  # columns whose values name things, however they look
    levels: Collection[str] = ()  # the model's categories
    rows_before: int = 0  # in earlier batches of a stream
    shown_before: Collection[str | None] = ()  # the conventions that they proved

    def new_buffer(self, name: str, rows: int = 0) -> ColumnBuffer:
        kind = self.known[name]["type"] if name in self.known else None
        return ColumnBuffer("text" if name in self.codes or kind == "boolean" else kind, rows)

    def parse(self, columns: dict[str, ColumnBuffer]) -> dict[str, Parsed]:
        """Empties `columns` as it goes, so that a table's text is not held beside its values."""
        order = list(columns)
        parsed: dict[str, Parsed] = {}
        for name in order:
            try:
                parsed[name] = self._parse(name, columns[name], None)
                del columns[name]
            except AmbiguousError:
                continue
        conventions = self._conventions(parsed)
        for name in list(columns):
            parsed[name] = self._parse(name, columns.pop(name), conventions)
        for name, column in parsed.items():
            if not column.proved:
                convention = self._convention(name, column.reading["type"], conventions)
                parsed[name] = replace(column, reading={**column.reading, "convention": convention})
        return {name: parsed[name] for name in order}

    def after(self, parsed: Mapping[str, Parsed], rows: int) -> "Parser":
        """The parser for the next batch of a stream."""
        readings = {name: column.reading for name, column in parsed.items()}
        return replace(
            self,
            known={**self.known, **{k: v for k, v in readings.items() if v["convention"]}},
            rows_before=self.rows_before + rows,
            shown_before=self._conventions(parsed).shown,
        )

    def _conventions(self, parsed: Mapping[str, Parsed]) -> Conventions:
        conventions = Conventions(set(self.shown_before))
        for name, column in parsed.items():
            if column.proved:
                convention = column.reading["convention"]
                conventions.shown.add(convention)
                if convention != self._settled(name):
                    conventions.unexpected.add(convention)
        return conventions

    def _settled(self, name: str) -> str | None:
        return self.known[name]["convention"] if name in self.known else None

    def _given(self, kind: str) -> str | None:
        return {"number": self.settings.decimal, "date": self.settings.date_order}.get(kind)

    def _convention(self, name: str, kind: str, conventions: Conventions) -> str | None:
        """For a column that shows none: the user's, the other columns', or else the model's."""
        if given := self._given(kind):
            return given
        shown = conventions.shown & set(CONVENTIONS.get(kind, ()))
        if len(shown) == 1 and shown <= conventions.unexpected:
            return shown.pop()
        settled = self._settled(name)
        foreign = settled == UNUSUAL_MARK.get(self.separator) and settled not in conventions.shown
        return None if foreign else settled

    def _parse(self, name: str, column: ColumnBuffer, conventions: Conventions | None) -> Parsed:
        """With `conventions` None, an ambiguous column is put off until the others are read."""
        distinct = Distinct.of(column.texts)
        guess = self._guess(name, column, distinct)
        if guess.reading["type"] in OPTIONS:
            try:
                return self._quantities(name, column, distinct, guess, conventions)
            except PipelineError as error:
                if name in self.strict or (
                    conventions is None and isinstance(error, AmbiguousError)
                ):
                    raise
                guess = Guess(reading_of("text", guess.reading["missing"]))
        values = _categories(column, distinct, guess.reading)
        return Parsed(values, guess.reading, guess.note, respelt=column.has_plain_cells)

    def _guess(self, name: str, column: ColumnBuffer, distinct: Distinct) -> Guess:
        missing = [label(code) for code in self.settings.na_value]
        if known := self.known.get(name):
            return Guess({**known, "missing": list(dict.fromkeys(known["missing"] + missing))})
        role = "target" if name == self.target else "codes" if name in self.codes else "input"
        return infer(column, distinct, missing, role)

    def _quantities(
        self,
        name: str,
        column: ColumnBuffer,
        distinct: Distinct,
        guess: Guess,
        conventions: Conventions | None,
    ) -> Parsed:
        reading, kind = guess.reading, guess.reading["type"]
        cells = guess.cells or distinct.read(reading)
        if kind == "date" and not (name in self.known or self._given(kind)):
            self._refuse_year_first(name, distinct)
        shown = column.shown | conventions_shown(cells)
        proved = len(shown) == 1
        assumed = not proved and bool(column.dotted or any(map(is_ambiguous, cells)))
        if assumed and conventions is None:
            raise AmbiguousError
        if shown:  # a column that shows both is not like any other
            convention = next(iter(shown)) if proved else self._given(kind)
        else:
            convention = self._convention(name, kind, conventions or Conventions())
        reading = {**reading, "convention": convention}

        in_doubt = assumed and convention is None and (bool(shown) or self._may_group(name, column))
        if column.dotted and (convention == "comma" or in_doubt):
            dotted = [(start, run.dictionary_encode()) for start, run in column.dotted]
            distinct = Distinct.of(column.texts + dotted)
            cells = distinct.read(reading)
        found = [value_of(cell, reading) for cell in cells]
        for at, cell in enumerate(cells):
            if convention is None and is_ambiguous(cell) and (in_doubt or not is_dotted(cell)):
                raise AmbiguousError(
                    f"{self._place(name, distinct, at)}, which can be read in two ways. "
                    f"Say which with {_CHOICES[kind]}."
                )
            if found[at] is None:
                raise self._unreadable(name, distinct, at, reading)
        values = column.values.copy() if found else column.values
        values[distinct.rows] = np.array(found, np.float64)[distinct.codes]
        values = without_codes(values, reading)
        if kind == "date":
            values = _moments(values)
        else:
            self._require_finite(name, values)
        return Parsed(values, reading, guess.note, proved, assumed)

    def _unreadable(self, name: str, cells: Distinct, at: int, reading: Reading) -> PipelineError:
        cell = cells.cells[at].as_py()
        wanted = f"a {reading['type']}" + (f" in {reading['unit']}" if reading["unit"] else "")
        advice = f"Fix it, or give --na-value {quoted(cell)} if it means missing."
        if reading["type"] == "date" and _SERIAL_DATE.fullmatch(cell):
            advice = "If it is a spreadsheet's serial number, format the column as dates."
        elif name != self.target and name not in self.known:
            advice += " If the column holds categories, give --categorical."
        return PipelineError(f"{self._place(name, cells, at)}, which is not {wanted}. {advice}")

    def _refuse_year_first(self, name: str, distinct: Distinct) -> None:
        """24-01-31 reads well as a day in 2031, but days vary more than years do."""
        matches = map(_SHORT_DATE.match, distinct.cells.to_pylist())
        parts = {at: match.groups() for at, match in enumerate(matches) if match}
        firsts, lasts = ({part[end] for part in parts.values()} for end in (0, 1))
        if len(firsts) < len(lasts) and max(lasts) <= "31":
            raise PipelineError(
                f"{self._place(name, distinct, next(iter(parts)))}, which may start with the year. "
                f"If so, write years in full; if not, give {_CHOICES['date']}."
            )

    def _may_group(self, name: str, column: ColumnBuffer) -> bool:
        """Whether 1.234 may be a thousand and more. Semicolons come with decimal commas."""
        if self._settled(name) == "comma":
            return True
        if self.separator in (None, ",", " ", "  "):
            return False
        whole = column.values == np.round(column.values)
        return self.separator == ";" or whole.mean() > 0.05

    def _require_finite(self, name: str, values: np.ndarray) -> None:
        if name not in self.strict or -LARGEST <= values.min() <= values.max() <= LARGEST:
            return
        if (beyond := (values > LARGEST) | (values < -LARGEST)).any():  # else there were gaps
            row = int(beyond.argmax())
            raise PipelineError(
                f"{self._row(name, row)} holds {number(values[row])}, which is too large to "
                f"compute with. Fix it, or give --na-value={label(values[row])} if it means "
                "missing."
            )

    def _place(self, name: str, distinct: Distinct, at: int) -> str:
        return f"{self._row(name, distinct.first_row(at))} holds {quoted(distinct.cells[at])}"

    def _row(self, name: str, row: int) -> str:
        return f"column {quoted(name)} of {self.table}, in row {self.rows_before + row + 1:,},"


def _moments(values: np.ndarray) -> np.ndarray:
    """Microseconds as datetime64. NumPy's direct cast is several times slower."""
    with np.errstate(invalid="ignore"):
        moments = values.astype(np.int64).view("datetime64[us]")
    moments[np.isnan(values)] = np.datetime64("NaT", "us")
    return moments


def _categories(column: ColumnBuffer, distinct: Distinct, reading: Reading) -> Any:
    """Folded text. Batches that happened to hold only numbers or dates are spelt out again."""
    codes, spellings = distinct.codes, distinct.cells
    if len(codes) < column.rows:
        codes, plain = pd.factorize(column.values)
        codes[distinct.rows] = len(plain) + distinct.codes
        respelt = [level_of(value, reading_of(column.type, [])) for value in plain]
        spellings = pa.concat_arrays([pa.array(respelt, pa.string()), spellings])
    named = labels(spellings, reading)
    if len(named) > CATEGORIES:
        return pd.array(named.take(pa.array(codes, mask=codes < 0)), dtype=_TEXT)
    folded = pd.Categorical(pd.array(named, dtype=_TEXT))
    places = np.append(folded.codes, folded.codes.dtype.type(-1)).take(codes)
    return pd.Categorical.from_codes(places, dtype=folded.dtype, validate=False)
