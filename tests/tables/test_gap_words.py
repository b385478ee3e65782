"""NA and None are values in a column of text, though pandas and R take them for gaps."""

import io

import numpy as np
import pandas as pd
import pytest

from pipeline.serving.encoding import encode, features
from pipeline.settings import Settings
from pipeline.tables.columns import plan_columns
from pipeline.tables.identity import hash_rows


def text_of(cells):
    return "region,y\n" + "".join(f"{cell},{at + 1}\n" for at, cell in enumerate(cells))


@pytest.fixture
def plan_of(read):
    def plan_of(source, **options):
        table = read(source, **options)
        return plan_columns(table, np.arange(len(table.frame)), Settings()).plan

    return plan_of


def levels(plan, cells):
    """The level that each cell sets, if any."""
    known = plan["columns"][0]["levels"]
    matrix = encode(plan, pd.DataFrame({"region": cells}))
    return [known[row.argmax()] if row.any() else None for row in matrix]


@pytest.mark.parametrize(
    ("trained", "options", "expected"),
    [
        (["NA", "None", "", "EU"], {}, ["na", "none", "", ""]),
        (["NA", "EU"], {}, ["na"] * 4),
        (["NA", "None", "None", "EU"], {}, ["na", "none", "none", "none"]),
        (["", "?", "EU"], {}, [""] * 4),
        (["NA", "None", "EU"], {"na_value": ("NA",)}, ["", "none", "", ""]),
        (["US", "EU"], {}, [None] * 4),
        (["yes", "no", "None", ""], {}, ["", "none", "", ""]),
    ],
)
def test_they_are_told_apart_where_training_did(plan_of, trained, options, expected):
    plan = plan_of(text_of(trained * 3), **options)
    assert levels(plan, ["NA", "None", None, "null"]) == expected


@pytest.mark.parametrize("word", ["NA", "None", "null"])
def test_pandas_may_read_the_file_for_training_or_for_prediction(plan_of, word):
    cells = [word, "EU", "Asia"] * 3
    through_pandas = pd.read_csv(io.StringIO(text_of(cells)))
    assert through_pandas["region"].isna().sum() == 3
    for plan in (plan_of(text_of(cells)), plan_of(through_pandas)):
        for frame in (through_pandas, pd.DataFrame({"region": cells})):
            assert encode(plan, frame).tolist() == [[1, 0, 0], [0, 0, 1], [0, 1, 0]] * 3


def test_namibia_among_many_countries_is_no_gap(plan_of):
    plan = plan_of(text_of([f"c{at}" for at in range(40)] * 4 + ["NA"] * 3 + [""] * 9))
    namibia, gap = encode(plan, pd.DataFrame({"region": ["NA", None]}))[:, 0]
    assert 0 < namibia != gap > 0


def test_a_column_of_nothing_else_but_different_values_is_left_out(read):
    table = read(pd.DataFrame({"region": [*"abcd", *["NA"] * 4], "x": range(8), "y": 1}))
    columns = plan_columns(table, np.arange(8), Settings())
    assert [each.name for each in features(columns.plan)] == ["x"]


def test_a_plan_of_format_1_still_merges_them():
    reading = {"type": "text", "convention": None, "unit": "", "missing": []}
    column = {"name": "region", "kind": "category", "reading": reading, "levels": ["", "eu"]}
    plan = {"target": "y", "columns": [column]}
    assert levels(plan, ["NA", "None", "-", None, "EU", "US"]) == ["", "", "", "", "eu", None]


def test_their_rows_keep_the_hashes_of_format_1(read):
    frame = read(text_of(["NA", "None", "", "EU", "-", "etc..."])).frame
    assert hash_rows(frame, ["region", "y"]).tolist() == [
        10260303810104698845,
        7505461145872794079,
        15906281285708412640,
        11205595329726416992,
        1027311453558430289,
        5211518098892826691,
    ]
