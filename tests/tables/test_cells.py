"""What the cells of one column are taken to mean."""

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import PipelineError

GAP = np.nan


def column(*cells, separator=","):
    rows = (f'"{cell}"{separator}{at * at}\n' for at, cell in enumerate(cells))
    return f"x{separator}y\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.5e3", "+2", ".5", "3504."], [1500, 2, 0.5, 3504]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1\u202f234,5", "12\xa0000"], [1234.5, 12000]),
        (["1'234.50", "1,23,456"], [1234.5, 123456]),
        (["1,23E+05", "2,5"], [123000, 2.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["−3", "4-", "(5)", "１２"], [-3, -4, -5, 12]),
        ([" $ 1,200 ", " $ (300.00)", " $ -   ", "($5)", "-$7", "8"], [1200, -300, 0, -5, -7, 8]),
        (["1.200,50 €", "(300,00) €", " -   € "], [1200.5, -300, 0]),
        (["5%", "(3%)", "12.5 %"], [5, -3, 12.5]),
        (["12 kg", "7.5 kg"], [12, 7.5]),
        (["18:30", "7:05:10", "12:01 AM"], [66600, 25510, 60]),
        (["1", "", "NA", "n/a", "?", "-", "null", "#DIV/0!", "#NV"], [1, *[GAP] * 8]),
    ],
)
def test_numbers(read, cells, numbers):
    table = read(column(*cells))
    np.testing.assert_array_equal(table.frame["x"], numbers)
    assert not table.notes


@pytest.mark.parametrize(
    ("cells", "moments"),
    [
        (["2024-01-31", "2024-02-01"], ["2024-01-31", "2024-02-01"]),
        (["31/01/2024", "01/02/2024"], ["2024-01-31", "2024-02-01"]),
        (["1/31/2024", "1/2/2024"], ["2024-01-31", "2024-01-02"]),
        (["31.01.24", "01.02.24"], ["2024-01-31", "2024-02-01"]),
        (["31-Jan-24", "March 3rd, 1999", "May 2020"], ["2024-01-31", "1999-03-03", "2020-05-01"]),
        (["1/31/2024 2:30 PM", "2/1/2024 12:05:00 AM"], ["2024-01-31T14:30", "2024-02-01T00:05"]),
        (["2024-03-31T01:30:00+01:00", "2024-03-31T00:30Z"], ["2024-03-31T00:30"] * 2),
        (["2024-03-10 01:30 EST", "Sun, 10 Mar 2024 06:30:00 GMT"], ["2024-03-10T06:30"] * 2),
        (["2024-01-31", "NA", ""], ["2024-01-31", "NaT", "NaT"]),
    ],
)
def test_dates(read, cells, moments):
    found = read(column(*cells)).frame["x"].to_numpy()
    np.testing.assert_array_equal(found, np.array(moments, "datetime64[us]"))


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["North", " north ", "NORTH.", "Ｎorth"], ["north"] * 4),
        (["Zu\u0308rich", "ZÜRICH", "O’Neil"], ["zürich", "zürich", "o'neil"]),
        (["007", "012", "7"], ["007", "012", "7"]),
        (["Yes", "y", "TRUE", "WAHR", "0", "No"], ["true"] * 4 + ["false"] * 2),
        (["M", "F", "F"], ["m", "f", "f"]),
        (["2WD", "4WD", "4WD"], ["2wd", "4wd", "4wd"]),
        (["1.2.10", "1.2.11"], ["1.2.10", "1.2.11"]),
        (["two\nlines", "a, b"], ["two lines", "a, b"]),
    ],
)
def test_categories(read, cells, labels):
    assert read(column(*cells)).frame["x"].tolist() == labels


@pytest.mark.parametrize(
    ("text", "option", "first"),
    [
        (column("1,234", "2,345"), {"decimal": "point"}, 1234),
        (column("1,234", "2,345"), {"decimal": "comma"}, 1.234),
        (column("1.234", "999", separator=";"), {"decimal": "comma"}, 1234),
        (column("1.234", "999", separator="\t"), {"decimal": "point"}, 1.234),
        (column("1,234", "1,5", "2.5"), {"decimal": "point"}, 1234),
        (column("03/04/2024", "04/05/2024"), {"date_order": "dmy"}, pd.Timestamp("2024-04-03")),
        (column("03/04/2024", "04/05/2024"), {"date_order": "mdy"}, pd.Timestamp("2024-03-04")),
        (column("24-01-31", "24-02-01"), {"date_order": "dmy"}, pd.Timestamp("2031-01-24")),
    ],
)
def test_an_ambiguous_column_names_the_option_that_settles_it(read, text, option, first):
    ((name, value),) = option.items()
    with pytest.raises(PipelineError, match=f'"x".* row 1.*--{name.replace("_", "-")} {value}'):
        read(text)
    assert read(text, **option).frame["x"][0] == first


def test_another_column_may_show_the_convention(read):
    frame = read("x;from;to;y\n1.234;03/04/2024;25/04/2024;0,5\n").frame
    assert (frame["x"][0], frame["from"][0]) == (1234, pd.Timestamp("2024-04-03"))


def test_a_column_that_mixes_conventions_borrows_none(read):
    with pytest.raises(PipelineError, match="--decimal"):
        read('x,y\n"1,5",0.5\n2.5,1\n"1,234",2\n')


def test_a_few_words_among_numbers_are_gaps_and_are_pointed_out(read):
    table = read(column(*range(20), "ask Ann"))
    np.testing.assert_array_equal(table.frame["x"], [*range(20), GAP])
    assert '"ask Ann" in row 21' in table.notes["x"]


def test_numbers_with_too_many_words_are_refused_or_pointed_out(read):
    with pytest.raises(PipelineError, match=r'"word 0".*--na-value'):
        read(column(*range(400), *(f"word {at}" for at in range(30))))
    table = read(column(*[1, 2] * 10, *["3+"] * 8))
    assert set(table.frame["x"]) == {"1", "2", "3+"}
    assert "read as categories" in table.notes["x"]


def test_a_code_for_a_gap_is_found_however_it_is_spelt(read):
    text = "x;z;y\n-200;a;1\n-200,0;?x;2\n1,5;a;3\n7;a;-200\n"
    table = read(text, na_value=("-200", "?X"))
    np.testing.assert_array_equal(table.frame["x"], [GAP, GAP, 1.5])
    assert table.frame["z"].isna().tolist() == [False, True, False]
    assert (table.rows_read, table.rows_without_target) == (4, 1)


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e39"])
def test_a_number_beyond_float32_is_refused_unless_dropped(read, cell):
    with pytest.raises(PipelineError, match=r"row 2.*too large"):
        read(column("", cell))
    assert len(read(column("", cell), drop=("x",)).frame) == 2


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1", "2", "abc"], 'row 3, holds "abc"'),
        (["a", "b"], "holds text"),
        (["2024-01-31"], "holds dates"),
        (["NA", ""], "has no values"),
    ],
)
def test_a_target_must_be_numbers(read, cells, cause):
    with pytest.raises(PipelineError, match=cause):
        read(column(*cells), target="x")


@pytest.mark.usefixtures("small_batches")
class TestLateSurprises:
    ROWS = 6000

    def test_a_word(self, read):
        table = read(column(*np.arange(self.ROWS) / 4, "broken", 7))
        np.testing.assert_array_equal(table.frame["x"], [*np.arange(self.ROWS) / 4, GAP, 7])
        assert "row 6,001" in table.notes["x"]

    def test_words_in_every_batch(self, read):
        numbers = np.where(np.arange(self.ROWS) % 50 == 49, GAP, np.arange(self.ROWS) / 8)
        table = read(column(*("off" if np.isnan(each) else each for each in numbers)))
        np.testing.assert_array_equal(table.frame["x"], numbers)
        assert '"off" in row 50' in table.notes["x"]

    def test_a_decimal_comma(self, read):
        table = read(column(*["1.234"] * self.ROWS, "2,5", separator=";"))
        assert table.frame["x"].tolist() == [1234] * self.ROWS + [2.5]

    def test_a_day_above_twelve(self, read):
        table = read(column(*["03/04/2024"] * self.ROWS, "13/04/2024"))
        assert set(table.frame["x"].dt.month) == {4}

    def test_text_below_numbers(self, read):
        cells = ["1", "2"] * (self.ROWS // 2) + ["a", "b"] * (self.ROWS // 2)
        assert read(column(*cells)).frame["x"].tolist() == cells

    def test_a_first_value(self, read):
        found = read(column(*[""] * self.ROWS, "2024-01-31")).frame["x"]
        assert found.dropna().to_dict() == {self.ROWS: pd.Timestamp("2024-01-31")}

    def test_a_comment(self, read):
        table = read(column(*range(self.ROWS)) + "# a comment\n-1,0\n")
        assert table.frame["x"].tolist() == [*range(self.ROWS), -1]

    def test_a_ragged_line(self, read):
        with pytest.raises(PipelineError, match="--skip-lines 6002"):
            read(column(*range(self.ROWS)) + "1,2,3\n")

    def test_a_first_accent(self, read, monkeypatch):
        monkeypatch.setattr("pipeline.tables.reading.textfile.SAMPLE_BYTES", 1000)
        content = column(*["a plain cell, and a long one"] * self.ROWS, "café").encode("cp1252")
        assert read(content).frame["x"].iloc[-1] == "café"
        with pytest.raises(PipelineError, match="--encoding"):
            read(column("thé").encode() + content[4:])
