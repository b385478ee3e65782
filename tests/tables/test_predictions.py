"""Files through a stand-in model, whose prediction is its input x."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import PipelineError
from pipeline.serving.encoding import encode
from pipeline.settings import Settings
from pipeline.tables.columns import plan_columns
from pipeline.tables.prediction_files import write_predictions
from pipeline.tables.reading.reader import read_for_model

TRAINING = "grade,x,y\n" + "Average,-0.5,1\ngood,0.5,2\n" * 3  # the median of x is 0
GERMAN = TRAINING.replace(",", ";").replace(".", ",")
LONG = "grade,x\n" + "".join(f"good,{at}\n" for at in range(6000))
INPUT = Path("new.csv")


@pytest.fixture
def plan_of(read):
    def plan_of(training=TRAINING, **options):
        table = read(training, **options)
        return plan_columns(table, np.arange(len(table.frame)), Settings()).plan

    return plan_of


@pytest.fixture
def predict(plan_of):
    def predict(text, output=None, carry=False, plan=None, stream=None, **options):
        plan, stream = plan or plan_of(), stream or io.BytesIO()
        INPUT.write_text(text, encoding="utf-8")

        def model(frame):
            return pd.DataFrame({"prediction": encode(plan, frame)[:, -1]})

        write_predictions(INPUT, output, plan, Settings(**options), model, carry, stream)
        return list(csv.reader(io.StringIO(stream.getvalue().decode(), newline="")))

    return predict


def numbers(rows):
    return [float(row[-1]) for row in rows[1:]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("grade,x\ngood,3\n", [3]),
        ("other, X ,GRADE\nz,3,unseen\n", [3]),
        ("grade,x\ngood,\ngood,\n", [0, 0]),
        ("grade,x\n,3\n,4\n", [3, 4]),
        ("grade,x\n,\n", [0]),
        ("grade,x\n,\ngood,3\n,\ngood,4\n,\n,\n", [0, 3, 0, 4]),
        ("grade,x,y\ngood,3,not yet\n", [3]),
        ("grade,x\ngood,1\ngood,2\nAverage,3\n", [1, 2, 3]),
        ('grade,x\ngood,"1,234"\n', [1234]),
        ("grade;x\ngood;1.234\ngood;2,5\n", [1234, 2.5]),
        ('grade,x,unused\ngood,1.234,"2,5"\n', [1234]),
        ('grade,x,unused,y\ngood,1.234,"2,5",0.5\n', [1.234]),
    ],
)
def test_one_prediction_for_each_row(predict, text, expected):
    assert numbers(predict(text)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("grade,z\ngood,1\n", 'no column "x"'),
        ("grade,x\n", "no rows"),
        ("grade,x\ngood,1\ngood,big\n", 'row 2, holds "big".*--na-value'),
        ("grade,x\ngood,5%\n", "not a number"),
        ("grade,x\ngood,1\ngood,2\nTotal,3\n", "--skip-lines=-1"),
    ],
)
def test_refusals(predict, text, cause):
    with pytest.raises(PipelineError, match=cause):
        predict(text)


@pytest.mark.parametrize(
    ("training", "alike", "foreign"),
    [
        (TRAINING, 'grade,x\ngood,"1,234"\n', "grade;x\ngood;1,234\n"),
        (GERMAN, "grade;x\ngood;1.234\n", "grade,x\ngood,1.234\n"),
    ],
)
def test_the_model_s_decimal_mark_holds_only_for_files_like_its_own(
    predict, plan_of, training, alike, foreign
):
    plan = plan_of(training)
    assert numbers(predict(alike, plan=plan)) == [1234]
    with pytest.raises(PipelineError, match="--decimal"):
        predict(foreign, plan=plan)


def test_serial_dates_are_named_as_such(predict, plan_of):
    plan = plan_of("day,y\n2024-01-31,1\n2024-02-01,2\n")
    with pytest.raises(PipelineError, match="serial number"):
        predict("day\n45322\n", plan=plan)


def test_columns_without_names_cannot_shift(predict, plan_of):
    plan = plan_of("1,-0.5,a\n2,0.5,b\n", header=0, target="column_1")
    assert numbers(predict(",3,c\n", plan=plan, header=0)) == [3]
    with pytest.raises(PipelineError, match="trained on 3"):
        predict("3,4\n", plan=plan, header=0)


def test_carried_cells_stay_as_they_were_and_never_become_formulas(predict):
    kept = ["007", "-5", "+1,234.50", "-", 'a "b"\nc', "a=b", ""]
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", " =1", "\t=1"]
    frame = pd.DataFrame({"=name": kept + formulas, "prediction": "old", "grade": "a", "x": 1})
    header, *rows = predict(frame.to_csv(index=False), carry=True)
    assert header == ["'=name", "input_prediction", "grade", "x", "prediction"]
    assert [row[0] for row in rows] == kept + [f"'{cell}" for cell in formulas]


@pytest.mark.usefixtures("small_batches")
class TestStreaming:
    @pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.tsv", "out.parquet"])
    def test_order_and_count_are_kept(self, predict, name):
        predict(LONG, Path(name), carry=True)
        if name.endswith("parquet"):
            written = pd.read_parquet(name)
        else:
            written = pd.read_csv(name, sep="\t" if name.endswith("tsv") else ",")
        assert list(written) == ["grade", "x", "prediction"]
        assert written["prediction"].tolist() == list(range(6000))

    def test_a_late_fault_leaves_nothing(self, predict):
        output, stream = Path("out.csv"), io.BytesIO()
        output.write_text("earlier")
        for where in (output, None):
            with pytest.raises(PipelineError, match="row 6,001"):
                predict(LONG + "good,big\n", where, stream=stream)
        assert (output.read_text(), stream.getvalue()) == ("earlier", b"")
        assert {path.name for path in Path().iterdir()} == {"table.csv", "new.csv", "out.csv"}

    def test_what_the_first_batch_shows_holds_for_the_last(self, predict):
        text = "grade\tx\tunused\n" + "good\t1\t2,5\n" * 6000 + "good\t1.234\t\n"
        assert numbers(predict(text))[-1] == 1234

    def test_a_convention_that_shows_late_is_not_applied_to_half_the_file(self, predict):
        text = "grade\tx\n" + "good\t1.234\n" * 6000 + "good\t2,5\n"
        with pytest.raises(PipelineError, match="Give --decimal comma"):
            predict(text)
        assert numbers(predict(text, decimal="comma")) == [1234] * 6000 + [2.5]


def test_the_output_is_never_the_input(predict):
    INPUT.touch()
    Path("soft.csv").symlink_to(INPUT)
    Path("hard.csv").hardlink_to(INPUT)
    for name in ("./new.csv", "soft.csv", "hard.csv"):
        with pytest.raises(PipelineError, match="is the input"):
            predict("grade,x\ngood,3\n", Path(name))
    assert INPUT.read_text() == "grade,x\ngood,3\n"


@pytest.mark.parametrize(("name", "cause"), [("a/b.csv", "folder"), ("b.xlsx", "End --output")])
def test_an_output_that_cannot_be_written(predict, name, cause):
    with pytest.raises(PipelineError, match=cause):
        predict("grade,x\ngood,3\n", Path(name))


def test_labelled_rows_are_read_as_the_model_s_were(plan_of):
    plan = plan_of(GERMAN)
    INPUT.write_text("Y;X;Grade\n1.000;;7\n;5;7\n")
    table = read_for_model(INPUT, plan, Settings())
    assert table.frame.fillna({"x": -1}).to_dict("records") == [{"y": 1000, "x": -1, "grade": "7"}]
    assert table.rows_without_target == 1
