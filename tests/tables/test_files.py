"""Finding the table in a file."""

import gzip
import io
import json
import sys
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from pipeline.errors import PipelineError
from pipeline.settings import Settings
from pipeline.tables import limits
from pipeline.tables.reading.layout import LayoutError
from pipeline.tables.reading.reader import read_table

CLEAN = "x,town,y\n1.5,São Paulo,10\n2,Oslo,20\n4,Oslo,35\n"
VALUES = [[1.5, "são paulo", 10], [2, "oslo", 20], [4, "oslo", 35]]
RECORDS = [{"x": x, "town": town, "y": y} for x, town, y in VALUES]
LINES = CLEAN.splitlines()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


SAVED = {
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "titles": "Report, 2024\n\nTarget:,y,\n" + CLEAN,
    "group names above the names": ",place,\n" + CLEAN,
    "a title of two lines in one cell": '"Report\n2024",,\n\n' + CLEAN,
    "separators that end the rows only": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",\n",
    "a separator that ends the header only": CLEAN.replace("y\n", "y,\n"),
    "empty rows and columns": "".join(f",{line},,\n,,,,,\n" for line in LINES),
    "comments and a fence": f"```csv\n# exported\n{CLEAN}# end\n```\n",
    "spaces before quotes": 'x, "town", y\n1.5, "São Paulo", 10\n2, Oslo, 20\n4, Oslo, 35',
    "aligned": "  x  town        y\n1.5  São Paulo  10\n  2  Oslo       20\n  4  Oslo       35\n",
    "spaces and tabs": '# x town y\n1.5 "São Paulo"\t10\n2   Oslo\t20\n4 Oslo 35\n',
    "JSON Lines": "// exported\n" + ",\n".join(map(json.dumps, RECORDS)),
    "a JSON array": json.dumps(RECORDS, indent=2),
    "gzipped JSON": gzip.compress(json.dumps(RECORDS).encode()),
    "a later sheet": workbook(notes=[["read me"]], data=[[], ["x", "town", "y"], *VALUES]),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_saved_holds_the_clean_table(read, how):
    table = read(SAVED[how])
    assert table.frame.to_dict("records") == RECORDS
    assert (table.rows_read, table.notes) == (3, {})


@pytest.mark.parametrize(
    ("encoding", "words", "named"),
    [
        ("utf-8", ["Москва", "São Paulo"], None),
        ("utf-8-sig", ["a", "b"], None),
        ("utf-16", ["a", "b"], "utf-16"),
        ("utf-32", ["é", "b"], "utf-32"),
        ("cp1252", ["£ cheap", "µg"], "cp1252"),
        ("cp1252", ["Größe", "O’Neil"], "cp1252"),
        ("cp1251", ["Москва", "Казань"], "cp1251"),
        ("cp1253", ["Αθήνα", "Θεσσαλονίκη"], "cp1253"),
        ("shift_jis", ["東京", "さいたま"], "shift_jis"),
        ("gb18030", ["北京市朝阳区", "广东省深圳市"], "gb18030"),
    ],
)
def test_a_code_page_is_recognised_and_named(read, encoding, words, named):
    text = "x,y\n" + "".join(f"{word},1\n" for word in words * 5)
    table = read(text.encode(encoding))
    assert table.frame["x"][:2].tolist() == [word.casefold().replace("’", "'") for word in words]
    assert table.encoding == named


class TestShortRows:
    """Rows of year, town, rooms, y and then either a remark or a second number."""

    def lines(self, last, filled):
        full = [f"{1900 + n},{'ab'[n % 2]},{n % 5},{10_000 + 7 * n},{last}" for n in range(300)]
        rows = [line if filled(n) else line.rpartition(",")[0] for n, line in enumerate(full)]
        return ["year,town,rooms,y,last", *rows]

    @pytest.mark.parametrize(
        ("last", "filled"),
        [
            ("", lambda n: n < 200),
            ("sold", lambda n: n % 9 == 0),
            ("sold", lambda n: n > 250),
            ("sold", lambda n: n != 150),
            ("2.5", lambda n: n % 50),
            ("10500", lambda n: n % 50),
        ],
    )
    def test_empty_last_cells_may_be_left_off(self, read, last, filled):
        short = self.lines(last, filled)
        padded = [line + "," * (4 - line.count(",")) for line in short]
        pd.testing.assert_frame_equal(read("\n".join(short)).frame, read("\n".join(padded)).frame)

    @pytest.mark.parametrize("filled", [lambda n: True, lambda n: n % 3], ids=["alone", "among"])
    @pytest.mark.parametrize("row", [7, 201])
    @pytest.mark.parametrize(
        "damaged", ["1950,3,10500,sold", "a,3,10500,sold", "1950,a,10500", "Source: a survey"]
    )
    def test_a_lost_cell_is_refused(self, read, filled, row, damaged):
        lines = self.lines("sold", filled)
        lines[row] = damaged
        with pytest.raises(LayoutError, match=f"line {row + 1} "):
            read("\n".join(lines))

    def test_one_short_row_among_columns_that_look_alike_is_refused(self, read):
        with pytest.raises(LayoutError, match="line 5 "):
            read("a,b,y\n" + "1,2,3\n" * 3 + "1,2\n" + "1,2,3\n")


def test_a_cell_merged_downwards_holds_for_each_row(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=[["x", "town", "y"], *VALUES])))
    book["data"].merge_cells("B3:B4")
    book.save("merged.xlsx")
    assert read(Path("merged.xlsx")).frame.to_dict("records") == RECORDS


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert read_table("-", Settings(target="y")).frame.to_dict("records") == RECORDS


def test_typed_columns_keep_their_values(read):
    frame = pd.DataFrame(
        {
            "money": [Decimal("1.234"), None],
            "spelt": ["1,5", "2,5"],
            "count": pd.array([None, 2], "Int64"),
            "when": pd.to_datetime(["2024-01-31 12:00", None]).tz_localize("Europe/Oslo"),
            "took": pd.to_timedelta(["90s", "1h"]),
            "code": pd.Categorical(["007", "012"]),
            "y": [1, 2],
        }
    )
    found = read(frame.to_parquet()).frame
    assert found.iloc[0].dropna().to_dict() == {
        "money": 1.234,
        "spelt": 1.5,
        "when": pd.Timestamp("2024-01-31 11:00"),
        "took": 90,
        "code": "007",
        "y": 1,
    }


@pytest.mark.parametrize(
    ("content", "advice", "options"),
    [
        ("\n".join(LINES[1:]), "--header 0", {"header": 0, "target": "column_3"}),
        (CLEAN.replace("y\n", "y\nm,,€\n"), "units.*--skip-lines 2", {"skip_lines": (2,)}),
        (CLEAN + "Total,,65\n,,\n", "total.*--skip-lines=-1", {"skip_lines": (-1,)}),
        (CLEAN + "\nSource: a survey\n", "--skip-lines 6", {"skip_lines": (6,)}),
        (CLEAN.replace("2,", "1,000,Oslo,5\n2,"), "line 3 .* 4 cells", {"skip_lines": (3,)}),
        (CLEAN.replace(",", ":"), 'no column "y"', {"separator": ":"}),
        (workbook(a=[["y"], [1]], b=[["x", "town", "y"], *VALUES]), "--sheet", {"sheet": "B"}),
    ],
    ids=["no header", "units", "total", "footer", "ragged", "colons", "two sheets"],
)
def test_an_ambiguous_layout_is_refused_until_an_option_settles_it(read, content, advice, options):
    with pytest.raises(PipelineError, match=advice):
        read(content)
    assert read(content, **options).frame.to_numpy().tolist() == VALUES


def test_a_total_with_no_label_is_known_by_its_sum(read):
    rows = "x,y\n" + "".join(f"{at},{at}\n" for at in range(1, 13))
    with pytest.raises(PipelineError, match="sum of the others"):
        read(rows + ",78\n")
    assert len(read(rows + ",79\n").frame) == 13


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,x,y\n1,2,3\n", '2 columns named "x"'),
        ("x,yy\n1,2\n", 'Did you mean "yy"'),
        ("Y, Y\n1,2\n", "could be"),
        ('x,y,z\n1,3,"abc\n2,4,d\n3,5,e\n', "quote .* not closed"),
        ('{"x": 1, "y": 2}\n{"x": 1, "y": 2,}\n', "line 2 .* not a JSON object"),
        ('{"x": [1, 2], "y": [3, 4]}', "one entry for each column"),
        (bytes(range(256)) * 9, "not text"),
        (gzip.compress(b"x,y\n" + b"1,2\n" * 999)[:-12], "that it is complete"),
        (pd.DataFrame(RECORDS).to_parquet()[:-9], "that it is complete"),
        (SAVED["a later sheet"][:-99], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(PipelineError, match=cause):
        read(content)


def test_a_path_that_is_no_file(read):
    with pytest.raises(PipelineError, match="no file"):
        read(Path("absent.csv"))
    with pytest.raises(PipelineError, match="a folder"):
        read(Path())


def test_odd_names_are_kept_as_they_are(read):
    names = ["area\n(m²)", "a,b", "=1+1", "2019", "名前", " ", "Sale Price "]
    header = ",".join(f'"{name}"' for name in names)
    table = read(f"{header}\n1,2,3,4,5,6,7\n", target="sale_price")
    assert list(table.frame) == [*names[:5], "Unnamed: 5", "Sale Price "]
    assert table.target == "Sale Price "


def test_a_line_may_be_longer_than_the_longest_cell(read):
    names = [f"{'measurement_' * 40}{at}" for at in range(300)]
    table = read(",".join([*names, "y"]) + "\n" + ",".join(["1"] * 301))
    assert table.frame.shape == (1, 301)


class TestLimits:
    def test_columns(self, read):
        header = ",".join(f"x{at}" for at in range(limits.MAX_COLUMNS))
        with pytest.raises(PipelineError, match="10,001 columns, and the limit is 10,000"):
            read(f"{header},y\n")

    @pytest.mark.parametrize("pack", [bytes, gzip.compress])
    def test_rows(self, read, monkeypatch, pack):
        monkeypatch.setattr(limits, "MAX_ROWS", 500)
        assert len(read(pack(b"x,y\n" + b"1,2\n" * 499)).frame) == 499
        with pytest.raises(PipelineError, match="over 500 rows"):
            read(pack(b"x,y\n" + b"1,2\n" * 501))

    def test_a_container_s_memory(self, read, monkeypatch, tmp_path):
        group = tmp_path / "cgroup" / "job"
        (group / "step").mkdir(parents=True)
        (group / "memory.max").write_text("69000000\n")
        (group / "memory.current").write_text("8500000\n")
        (group / "memory.stat").write_text("anon 8000000\nfile 500000\n")
        (tmp_path / "membership").write_text("0::/job/step\n")
        monkeypatch.setattr(limits, "CGROUP", group.parent)
        monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "membership")
        assert len(read("x,y\n" + "1,2\n" * 40_000).frame) == 40_000
        with pytest.raises(PipelineError, match="about 62 MB of memory, and 61 MB is free"):
            read("x,y\n" + "1,2\n" * 100_000)


PUBLIC = {
    "winequality-red.csv": {},
    "auto-mpg.data": {"header": 0, "target": "column_1"},
    "Auto.data": {},
    "ENB2012_data.xlsx": {},
    "Concrete_Data.xlsx": {},
    "AirQualityUCI.csv": {"na_value": ("-200",)},
    "SeoulBikeData.csv": {},
    "airquality.csv": {},
    "montreal_bikes_cp1252.csv": {},
    "special-elections.csv": {},
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_files_as_saved(read, shared_data, name):
    facts = json.loads((shared_data / "index.json").read_text())["as_saved"][name]
    table = read(shared_data / "as-saved" / name, **{"target": facts["target"], **PUBLIC[name]})
    assert (table.rows_read, len(table.frame)) == (facts["rows"], facts["rows_with_target"])
    assert table.frame[table.target].mean() == pytest.approx(facts["target_mean"], abs=1e-6)
