from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from pipeline.serving import encoding
from pipeline.serving.encoding import categories, encode, features
from pipeline.serving.quantities import DAY
from pipeline.tables.reading.inference import reading_of


def column(name, kind, spelt, convention=None, unit="", missing=(), **fitted):
    reading = {"type": spelt, "convention": convention, "unit": unit, "missing": list(missing)}
    return {"name": name, "kind": kind, "reading": reading, **fitted}


def plan_of(*columns):
    return {"target": "y", "columns": list(columns)}


AREA = column("area", "number", "number", missing=["-200"], median=50.0, gap_flag=True)
CODE = column("code", "category", "text", levels=["", "007", "12", "north"])
FLAG = column("flag", "category", "boolean", levels=["false", "true"])
FLOOR = column("floor", "category", "number", levels=["1", "2.5"])
# 1 January 1970 was a Thursday, so day 7 starts the weekly cycle again.
WHEN = column("when", "date", "date", "dmy", median=7 * DAY, gap_flag=False, cycles=["week", "day"])


def encoded(spec, values):
    return encode(plan_of(spec), pd.DataFrame({spec["name"]: values})).tolist()


def test_features_name_the_columns_of_the_matrix():
    plan = plan_of(AREA, FLAG, WHEN)
    frame = pd.DataFrame({"when": ["1970-01-08 06:00"], "z": [0], "flag": [True], "area": [80]})
    matrix = encode(plan, frame)
    assert matrix.dtype == np.float32
    assert dict(zip([each.name for each in features(plan)], matrix[0], strict=True)) == {
        "area": 30,
        "area is missing": 0,
        "flag = false": 0,
        "flag = true": 1,
        "when (days)": 0.25,
        "when (sine of week)": pytest.approx(np.sin(2 * np.pi / 28)),
        "when (cosine of week)": pytest.approx(np.cos(2 * np.pi / 28)),
        "when (sine of day)": 1,
        "when (cosine of day)": 0,
    }


@pytest.mark.parametrize(
    "values",
    [
        [52.0, np.nan],
        [52, -200],
        ["52", "n/a"],
        ["$52.00", "-200.0"],
        [Decimal(52), None],
        *(
            pd.Series([52, None], dtype=kind)
            for kind in (object, "Int64", "Float32", "category", "string", "int64[pyarrow]")
        ),
        pd.Series([52, pd.NA], dtype=object),
    ],
)
def test_a_number_and_a_gap_in_any_type(values):
    assert encoded(AREA, values) == [[2, 0], [0, 1]]


@pytest.mark.parametrize(
    "values",
    [
        ["1970-01-15", None],
        ["15/01/1970", ""],
        ["1970-01-15T01:00:00.000+01:00", "NaT"],
        [date(1970, 1, 15), pd.NaT],
        pd.to_datetime(["1970-01-15", None]).as_unit("ns"),
        pd.to_datetime(["1970-01-15 09:00", None]).tz_localize("Asia/Tokyo"),
        pd.Categorical(pd.to_datetime(["1970-01-15", None])),
        pd.Series([date(1970, 1, 15), None], dtype="date32[pyarrow]"),
    ],
)
def test_a_date_and_a_gap_in_any_type(values):
    assert encoded(WHEN, values) == [[7, 0, 1, 0, 1], [0, 0, 1, 0, 1]]


@pytest.mark.parametrize(
    ("spec", "values", "levels"),
    [
        (CODE, ["007", " NORTH", "12.0", None, "unseen"], ["007", "north", "12", "", None]),
        (CODE, [7, 12, 5], ["007", "12", None]),
        (CODE, [7.0, np.nan], ["007", ""]),
        (CODE, pd.Categorical(["north", None], ["unused", "north"]), ["north", ""]),
        ({**CODE, "levels": ["007", "7"]}, ["007", "7", 7], ["007", "7", "7"]),
        (FLAG, ["Yes", 0, "maybe"], ["true", "false", None]),
        (FLAG, pd.array([True, None], "boolean"), ["true", None]),
        (FLOOR, ["01", "2,5", "attic"], ["1", "2.5", None]),
    ],
)
def test_categories(spec, values, levels):
    assert encoded(spec, values) == [[each == level for each in spec["levels"]] for level in levels]


def test_an_ambiguous_cell_is_read_as_in_training():
    assert encoded(WHEN, ["02/01/1970"])[0][0] == -6
    for convention, value in (("point", 1234), ("comma", 1.234)):
        spec = column("x", "number", "number", convention, median=0.0, gap_flag=False)
        assert encoded(spec, ["1,234"]) == [[pytest.approx(value)]]


@pytest.mark.parametrize(
    ("spec", "values", "cause"),
    [
        (AREA, ["big"], '"area" holds "big"'),
        (AREA, ["1,234"], "not clearly a number"),
        (AREA, ["12%"], "not clearly a number"),
        (AREA, [np.nan, np.inf], "too large"),
        (AREA, pd.Series([10**400], dtype=object), "too large"),
        (AREA, [[1, 2]], "not clearly a number"),
        (WHEN, [45_000], "not clearly a date"),
    ],
)
def test_what_cannot_be_read_is_refused(spec, values, cause):
    with pytest.raises(ValueError, match=cause):
        encoded(spec, values)


def test_names_must_be_exact_and_single():
    with pytest.raises(ValueError, match='needs the columns "area", "code"'):
        encode(plan_of(AREA, CODE), pd.DataFrame({"Area": [1]}))
    with pytest.raises(ValueError, match='two columns are named "area"'):
        encode(plan_of(AREA), pd.DataFrame([[1, 2]], columns=["area", "area"]))


def test_a_row_is_the_same_alone_as_in_a_batch(monkeypatch):
    monkeypatch.setattr(encoding, "ROWS_AT_ONCE", 110)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "area": rng.choice([1.5, 70, np.nan], 150),
            "code": rng.choice(["007", "north", "other", None], 150),
            "when": rng.choice(["02/01/1970", "1999-12-31 23:59", None], 150),
        },
        index=rng.permutation(150),
    )
    plan = plan_of(AREA, CODE, WHEN)
    alone = [encode(plan, frame.iloc[at : at + 1]) for at in range(len(frame))]
    np.testing.assert_array_equal(encode(plan, frame), np.concatenate(alone))
    assert encode(plan, frame[:0]).shape == (0, 11)


def test_a_label_that_one_column_has_settled_is_not_taken_over_by_another():
    cells = np.array(["Yes", "x"], object)
    readings = [reading_of("text", []), reading_of("boolean", []), reading_of("text", ["x"])]
    found = [categories(cells, reading)[1] for reading in readings]
    assert found == [["yes", "x"], ["true", "x"], ["yes", ""]]
