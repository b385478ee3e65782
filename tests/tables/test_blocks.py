"""A text file is cut into blocks, which are split apart from each other."""

import pyarrow as pa
import pytest

from pipeline.errors import PipelineError
from pipeline.settings import Settings
from pipeline.tables.reading import delimited
from pipeline.tables.reading.sources import open_source

pytestmark = pytest.mark.usefixtures("small_batches")
ROWS = 6000


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(pa, "cpu_count", lambda: 4)


def cells_of(text, tmp_path):
    (tmp_path / "table.csv").write_bytes(text.encode())
    with open_source(tmp_path / "table.csv", ["y"], Settings()) as table:
        columns = ([cells.to_pylist() for cells in batch] for batch in table.batches())
        return [row for batch in columns for row in zip(*batch, strict=True)]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("note", ["plain", "é", 'one\n"two"\nthree\n\nfour\n'])
def test_arrow_alone_splits_a_regular_file_wherever_its_blocks_end(
    note, end, tmp_path, monkeypatch
):
    monkeypatch.delattr(delimited, "full_rows")
    note = note.replace("\n", end)
    written = '"{}"'.format(note.replace('"', '""')) if end in note else note
    text = end.join(["A title", "y,note", *(f"{row},{written}" for row in range(ROWS))])
    assert cells_of(text, tmp_path) == [(str(row), note) for row in range(ROWS)]


@pytest.mark.parametrize("stray", [0, 700, 3000])
def test_a_stray_quote_among_cells_of_several_lines_cuts_no_cell(stray, tmp_path):
    rows = [(str(row), "one\n0,0\nthree") for row in range(ROWS)]
    lines = [f'{y},"{note}"' for y, note in rows]
    rows[stray], lines[stray] = ("-1", '5" nails'), '-1,5" nails'
    assert cells_of("\n".join(["y,note", *lines]), tmp_path) == rows


@pytest.mark.parametrize("width", [1, 2])
def test_after_a_late_irregular_line_no_row_is_lost_or_repeated(width, tmp_path):
    lines = [str(row) + "\ta" * (width - 1) for row in range(2 * ROWS)]
    lines[-9] += "\t\t"
    lines[500:500] = ["", "  " if width == 1 else ""]
    rows = cells_of("\n".join(["y\tx" if width == 2 else "y", *lines]), tmp_path)
    assert [int(row[0]) for row in rows if row[0].strip()] == list(range(2 * ROWS))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,a,b", "line 5002 of table.csv has 3 cells"),
        ('1,"a', "is not closed on its line"),
    ],
)
def test_a_late_fault_is_named(line, cause, tmp_path):
    lines = [f"{row},some text" for row in range(ROWS)]
    lines[5000] = line
    with pytest.raises(PipelineError, match=cause):
        cells_of("\n".join(["y,x", *lines]), tmp_path)
