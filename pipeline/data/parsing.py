"""Turns gathered columns into values, settling what is ambiguous or else refusing it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.data.cells import labels
from pipeline.data.gathering import Distinct, Gathered
from pipeline.data.inference import Guess, infer, reading_of
from pipeline.data.names import quoted
from pipeline.encoding import (
    LARGEST,
    Cell,
    Reading,
    conventions_shown,
    is_ambiguous,
    is_dotted,
    label,
    level_of,
    read_cell,
    value_of,
    without_codes,
)
from pipeline.errors import PipelineError
from pipeline.settings import Settings

CATEGORIES = 10_000  # with more labels than this, a pandas category is slow to build
OPTIONS = {"number": "--decimal", "date": "--date-order"}
_CHOICES = {
    "number": "--decimal point or --decimal comma",
    "date": "--date-order dmy or --date-order mdy",
}


class AmbiguousError(PipelineError):
    """Nothing in the column says which way to read it."""


@dataclass(frozen=True)
class Parsed:
    values: Any  # a NumPy or pandas array
    reading: Reading
    note: str | None = None
    proved: bool = False  # the column's own cells showed its convention
    assumed: bool = False  # they did not, and some value depends on it


@dataclass(frozen=True)
class Parser:
    table: str  # its name, for messages
    settings: Settings
    separator: str | None
    strict: Collection[str]  # any other column that cannot be read becomes text
    known: Mapping[str, Reading] = field(default_factory=dict)  # what a model has settled
    target: str | None = None
    codes: Collection[str] = ()  # columns whose values name things, however they look
    rows_before: int = 0

    def gatherer(self, name: str) -> Gathered:
        kind = self.known[name]["type"] if name in self.known else None
        return Gathered("text" if name in self.codes or kind == "boolean" else kind)

    def parse(self, columns: dict[str, Gathered]) -> dict[str, Parsed]:
        """Empties `columns` as it goes, so that a table's text is not held beside its values."""
        order = list(columns)
        parsed: dict[str, Parsed] = {}
        for name in order:
            try:
                parsed[name] = self._parse(name, columns[name], None)
                del columns[name]
            except AmbiguousError:
                continue
        witnessed = self._witnessed(parsed)
        for name in list(columns):
            parsed[name] = self._parse(name, columns.pop(name), witnessed)
        for name, column in parsed.items():
            if not column.proved:
                convention = self._convention(name, column.reading["type"], witnessed)
                parsed[name] = replace(column, reading={**column.reading, "convention": convention})
        return {name: parsed[name] for name in order}

    def _witnessed(self, parsed: Mapping[str, Parsed]) -> dict[str, str | None]:
        """By type, the convention that the columns agree on, if the model did not expect it."""
        shown: dict[str, set[str | None]] = {"number": set(), "date": set()}
        for name, column in parsed.items():
            if column.proved and column.reading["convention"] != self._settled(name):
                shown[column.reading["type"]].add(column.reading["convention"])
        return {kind: found.pop() for kind, found in shown.items() if len(found) == 1}

    def _settled(self, name: str) -> str | None:
        return self.known[name]["convention"] if name in self.known else None

    def _convention(self, name: str, kind: str, witnessed: Mapping[str, str | None]) -> str | None:
        given = {"number": self.settings.decimal, "date": self.settings.date_order}
        return given.get(kind) or witnessed.get(kind) or self._settled(name)

    def _parse(
        self, name: str, column: Gathered, witnessed: Mapping[str, str | None] | None
    ) -> Parsed:
        """With `witnessed` None, an ambiguous column is put off until the others are read."""
        distinct = Distinct.of(column.texts)
        guess = self._guess(name, column, distinct)
        if guess.reading["type"] in OPTIONS:
            try:
                return self._quantities(name, column, distinct, guess, witnessed)
            except PipelineError as error:
                if name in self.strict or (witnessed is None and isinstance(error, AmbiguousError)):
                    raise
                guess = Guess(reading_of("text", guess.reading["missing"]))
        return Parsed(_categories(column, distinct, guess.reading), guess.reading, guess.note)

    def _guess(self, name: str, column: Gathered, distinct: Distinct) -> Guess:
        missing = [label(code) for code in self.settings.na_value]
        if known := self.known.get(name):
            return Guess({**known, "missing": list(dict.fromkeys(known["missing"] + missing))})
        role = "target" if name == self.target else "codes" if name in self.codes else "input"
        return infer(column, distinct, missing, role)

    def _quantities(
        self,
        name: str,
        column: Gathered,
        distinct: Distinct,
        guess: Guess,
        witnessed: Mapping[str, str | None] | None,
    ) -> Parsed:
        reading, kind = guess.reading, guess.reading["type"]
        cells = guess.cells or _read(distinct, reading)
        shown = column.shown | conventions_shown(cells)
        proved = len(shown) == 1
        assumed = not proved and bool(column.dotted or any(map(is_ambiguous, cells)))
        if assumed and witnessed is None:
            raise AmbiguousError
        convention = shown.pop() if proved else self._convention(name, kind, witnessed or {})
        reading = {**reading, "convention": convention}

        in_doubt = assumed and convention is None and (bool(shown) or self._may_group(column))
        if column.dotted and (convention == "comma" or in_doubt):
            distinct = Distinct.of(column.texts + column.dotted)
            cells = _read(distinct, reading)
        found = [value_of(cell, reading) for cell in cells]
        for at, cell in enumerate(cells):
            if convention is None and is_ambiguous(cell) and (in_doubt or not is_dotted(cell)):
                raise AmbiguousError(
                    f"{self._place(name, distinct, at)}, which can be read in two ways. "
                    f"Say which with {_CHOICES[kind]}."
                )
            if found[at] is None:
                wanted = f"a {kind}" + (f" in {reading['unit']}" if reading["unit"] else "")
                raise PipelineError(
                    f"{self._place(name, distinct, at)}, which is not {wanted}. Mend it, or give "
                    f"--na-value {quoted(distinct.cells[at])} if it means missing."
                )
        values = column.values.copy() if found else column.values
        values[distinct.rows] = np.array(found, np.float64)[distinct.codes]
        values = without_codes(values, reading)
        if kind == "date":
            values = values.astype("datetime64[us]")
        else:
            self._require_finite(name, values)
        return Parsed(values, reading, guess.note, proved, assumed)

    def _may_group(self, column: Gathered) -> bool:
        """Whether 1.234 may be a thousand and more. Semicolons come with decimal commas."""
        if self.separator in (None, ",", " "):
            return False
        whole = column.values == np.round(column.values)
        return self.separator == ";" or whole.mean() > 0.05

    def _require_finite(self, name: str, values: np.ndarray) -> None:
        if name in self.strict and (beyond := (values > LARGEST) | (values < -LARGEST)).any():
            row = int(beyond.argmax())
            raise PipelineError(
                f"{self._row(name, row)} holds {values[row]:g}, which is too large to compute "
                f"with. Mend it, or give --na-value={label(values[row])} if it means missing."
            )

    def _place(self, name: str, distinct: Distinct, at: int) -> str:
        return f"{self._row(name, distinct.first_row(at))} holds {quoted(distinct.cells[at])}"

    def _row(self, name: str, row: int) -> str:
        return f"column {quoted(name)} of {self.table}, in row {self.rows_before + row + 1:,},"


def _read(distinct: Distinct, reading: Reading) -> list[Cell]:
    return [read_cell(cell, reading) for cell in distinct.cells.to_pylist()]


def _categories(column: Gathered, distinct: Distinct, reading: Reading) -> Any:
    """Folded text. Batches that happened to hold only numbers or dates are spelt out again."""
    codes, plain = pd.factorize(column.values)
    codes[distinct.rows] = len(plain) + distinct.codes
    as_plain = reading_of(column.type, [])
    respelt = pa.array([level_of(value, as_plain) for value in plain], pa.string())
    named = labels(pa.concat_arrays([respelt, distinct.cells]), reading)
    if len(named) > CATEGORIES:
        return pd.array(named.take(pa.array(codes, mask=codes < 0)), dtype="str")
    return pd.Categorical(pd.array(named, dtype="str")).take(codes, allow_fill=True)
