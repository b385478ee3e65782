"""However a table is spelt, it has the same values, and a model sees the same matrix."""

import csv
import gzip
import io
import unicodedata
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from pipeline.errors import PipelineError
from pipeline.serving.encoding import category_of, encode
from pipeline.serving.quantities import read_cell
from pipeline.settings import Settings
from pipeline.tables.columns import plan_columns
from pipeline.tables.reading.arrays import labels, plain_numbers
from pipeline.tables.reading.inference import reading_of
from pipeline.tables.reading.reader import read_table
from tests.tables.predicting import encoded_for_prediction

SETTINGS = Settings(target="price")
NAMES = ["sold on", "town", "code", "garden", "balance", "income", "price"]
TOWNS = ["Zürich", "São Paulo", "O'Fallon", "Washington, DC", 'The "Hub"']


def quick(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # shrinking a failure takes minutes, and the tables are small
        suppress_health_check=list(HealthCheck),
    )


amounts = st.integers(-(10**9), 10**9).map(lambda cents: cents / 100)
rows = st.tuples(
    st.dates(date(1970, 1, 1), date(2060, 1, 1)) | st.none(),
    st.sampled_from(TOWNS) | st.none(),
    st.sampled_from(["007", "012", "120"]),
    st.booleans(),
    amounts | st.none(),
    st.integers(0, 10**7),
    amounts,
)
# It settles every convention, and thrice is enough for its categories to be learnt.
ANCHOR = [(date(2024, 1, 31), "Zürich", "007", True, -0.5, 1234, 2.25)] * 3
tables = st.lists(rows, min_size=1, max_size=8).map(lambda drawn: drawn + ANCHOR)


@dataclass(frozen=True)
class Style:
    marks: tuple[str, str]  # decimal, and between thousands
    negative: str
    money: str
    dates: str
    truths: tuple[str, str]
    gap: str
    text: str
    separator: str
    line_end: str
    quoting: int
    above: str
    spare_columns: int
    blank_rows: int
    index: bool
    order: list[int]
    encoding: str
    zipped: bool

    def number(self, value, places, form="{}"):
        decimal, group = self.marks
        digits = f"{abs(value):,.{places}f}".translate({ord("."): decimal, ord(","): group})
        return form.format(self.negative.format(digits) if value < 0 else digits)

    def words(self, text):
        spellings = {"as is": text, "upper": text.upper(), "spaced": f" {text}  "}
        if self.text == "decomposed" and self.encoding != "cp1252":
            return unicodedata.normalize("NFD", text)
        return spellings.get(self.text, text)

    def cells(self, day, town, code, garden, balance, income, price):
        return [
            self.gap if day is None else day.strftime(self.dates),
            self.gap if town is None else self.words(town),
            code,
            self.truths[garden],
            self.gap if balance is None else self.number(balance, 2),
            self.number(income, 0),
            self.number(price, 2, self.money),
        ]

    def save(self, table):
        lines = [list(map(self.words, NAMES)), *(self.cells(*row) for row in table)]
        lines = [
            [at - 1 if at else ""] * self.index
            + [line[place] for place in self.order]
            + [""] * self.spare_columns
            for at, line in enumerate(lines)
        ]
        text = io.StringIO(newline="")
        text.write(self.above.replace("\n", self.line_end))
        writer = csv.writer(
            text, delimiter=self.separator, lineterminator=self.line_end, quoting=self.quoting
        )
        writer.writerows(lines + [[""] * len(lines[0])] * self.blank_rows)
        content = text.getvalue().encode(self.encoding)
        path = Path("respelt")
        path.write_bytes(gzip.compress(content) if self.zipped else content)
        return path


styles = st.builds(
    Style,
    marks=st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0")]),
    negative=st.sampled_from(["-{}", "({})", "{}-"]),
    money=st.sampled_from(["{}", "{} €", "EUR {}", "{}%"]),
    dates=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y 00:00", "%b %d, %Y"]),
    truths=st.sampled_from([("false", "true"), ("No", "Yes"), ("N", "Y"), ("FALSCH", "WAHR")]),
    gap=st.sampled_from(["", "NA", "n/a", "?", "NULL", "#N/A", " "]),
    text=st.sampled_from(["as is", "upper", "spaced", "decomposed"]),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    above=st.sampled_from(["", "\n", "House prices\n\n", "Exported: 2024-01-31\nBy: me, again\n"]),
    spare_columns=st.integers(0, 2),
    blank_rows=st.integers(0, 2),
    index=st.booleans(),
    order=st.permutations(range(len(NAMES))),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    zipped=st.booleans(),
)


def frame_of(table):
    return pd.DataFrame(table, columns=NAMES).astype({"sold on": "datetime64[us]"})


def learn(source):
    """The plan, and the matrix with the target as its last column."""
    table = read_table(source, SETTINGS)
    plan = plan_columns(table, np.arange(len(table.frame)), SETTINGS).plan
    assert not table.notes
    return plan, np.column_stack([encode(plan, table.frame), table.frame[table.target]])


@quick(50)
@given(tables, styles)
def test_respelling_changes_neither_training_nor_prediction(table, style):
    plan, clean = learn(frame_of(table))
    assert clean[:, -1].tolist() == [row[-1] for row in table]
    path = style.save(table)
    own_plan, respelt = learn(path)
    np.testing.assert_array_equal(respelt, clean)
    for model in (plan, own_plan):
        np.testing.assert_array_equal(encoded_for_prediction(path, model), clean[:, :-1])


@quick(10)
@given(tables)
def test_every_format_holds_the_same_table(table):
    frame = frame_of(table)
    frame.to_parquet("table.parquet")
    frame.to_excel("table.xlsx", index=False)
    frame.to_json("table.jsonl", orient="records", lines=True, date_format="iso")
    _, clean = learn(frame)
    for name in ("table.parquet", "table.xlsx", "table.jsonl"):
        np.testing.assert_array_equal(learn(Path(name))[1], clean, name)


@quick(150)
@given(st.lists(st.text("-+.,019eE naif", max_size=6), min_size=1, max_size=3))
def test_the_shortcuts_for_arrays_agree_with_reading_each_cell(cells):
    array = pa.array(cells)
    for kind in ("text", "boolean"):
        reading = reading_of(kind, ["9"])
        expected = [category_of(cell, reading) or None for cell in cells]
        assert labels(array, reading).to_pylist() == expected
    if plain := plain_numbers(array, ()):
        meanings = [read_cell(cell, reading_of("number", [])).meanings for cell in cells]
        expected = [each[plain.shown or "point"] for each in meanings]
        np.testing.assert_array_equal(plain.values, expected)


@quick(120)
@given(st.lists(st.sampled_from([*',;"\n\n\r\t -(#{é\0', "price", "1", "2.5", "1,234", "3/4/24"])))
def test_any_text_is_read_or_refused_but_never_crashes(pieces):
    path = Path("any.csv")
    path.write_bytes(("x,price\n" * (len(pieces) % 2) + "".join(pieces)).encode())
    try:
        table = read_table(path, SETTINGS)
    except PipelineError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite(table.frame[table.target]).all()
