import json

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import PipelineError
from pipeline.serving.encoding import encode, features
from pipeline.settings import Settings
from pipeline.tables.columns import plan_columns

ROWS = 60
COUNT = np.arange(ROWS)
NOISE = np.random.default_rng(0).normal(size=ROWS)


@pytest.fixture
def planned(read):
    def planned(columns, rows=None, **options):
        table = read(pd.DataFrame({"x": COUNT % 7, "y": NOISE, **columns}), **options)
        rows = np.arange(len(table.frame)) if rows is None else rows
        return plan_columns(table, rows, Settings(target="y", **options))

    return planned


def names(columns):
    return [feature.name for feature in features(columns.plan)]


def test_columns_that_teach_nothing_are_left_out_and_named(planned):
    columns = planned(
        {
            "": COUNT,
            "ID": COUNT + 1,
            "year": COUNT + 1960,
            "index": COUNT * 2.5,
            "unit": "kg",
            "one": 1,
            "name": [f"house {chr(200 + at)}{at}" for at in COUNT],
            "blank": None,
        }
    )
    assert columns.left_out == {
        "Unnamed: 2": "a row number",
        "ID": "a row number",
        "unit": "constant",
        "one": "constant",
        "name": "every value is different",
        "blank": "empty",
    }
    assert names(columns) == ["index", "x", "year"]


def test_options_overrule_what_a_column_looks_like(planned):
    columns = planned(
        {"id": COUNT, "floor": COUNT % 2, "shop": COUNT % 5},
        keep=("ID",),
        drop=("X",),
        categorical=("floor",),
        group="shop",
    )
    assert names(columns) == ["floor = 0", "floor = 1", "id"]
    assert columns.left_out == {"x": "dropped with --drop", "shop": "the --group column"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"drop": ("x",)}, 'no input column is left.*"x" \\(dropped'),
        ({"drop": ("y",)}, "is the target"),
        ({"drop": ("x",), "keep": ("x",)}, "both"),
        ({"keep": ("xx",)}, 'Did you mean "x"'),
    ],
)
def test_impossible_choices_are_refused(planned, options, cause):
    with pytest.raises(PipelineError, match=cause):
        planned({}, **options)


@pytest.mark.parametrize(
    ("step", "cycles"),
    [("h", ["day"]), ("D", ["week"]), ("10D", ["year", "week"]), ("MS", ["year"]), ("YS", [])],
)
def test_dates_get_the_cycles_that_they_can_show(planned, step, cycles):
    columns = planned({"when": pd.date_range("2001-01-01", periods=ROWS, freq=step)})
    assert columns.plan["columns"][0]["cycles"] == cycles


def test_timestamps_keep_their_small_differences(planned):
    stamps = 1_700_000_000_000 + COUNT
    plan = planned({"stamp": stamps}, keep=("stamp",)).plan
    encoded = encode(plan, pd.DataFrame({"stamp": stamps, "x": 0}))
    np.testing.assert_array_equal(encoded[:, 0], COUNT - 29.5)


@pytest.mark.parametrize(
    ("name", "values", "note"),
    [
        ("tax", NOISE * -0.2 + 3, "is almost a copy of the target"),
        ("ozone", np.where(COUNT % 10, COUNT, -200), "--na-value=-200"),
        ("date", 45_000 + COUNT, "serial dates"),
    ],
)
def test_suspicious_numbers_stay_and_are_pointed_out(planned, name, values, note):
    columns = planned({name: values})
    assert name in names(columns)
    assert [note in each for each in columns.notes] == [True]


def test_the_plan_ignores_the_values_of_the_test_rows(planned):
    learnt = COUNT < 40
    columns = {
        "id": COUNT,
        "size": COUNT * 1.5,
        "flat": np.ones(ROWS),
        "town": np.where(COUNT % 2, "a", "b"),
        "when": np.datetime64("2024-01-01") + COUNT,
    }
    others = {
        "id": 5,
        "size": np.nan,
        "flat": COUNT,
        "town": "c",
        "when": np.datetime64("1990-01-01"),
    }
    changed = {name: np.where(learnt, columns[name], others[name]) for name in columns}
    first, second = (planned(each, COUNT[learnt]) for each in (columns, changed))
    assert (first.plan, first.left_out) == (second.plan, second.left_out)
    assert planned(changed).plan != first.plan


def test_the_plan_holds_no_text_but_common_categories(planned):
    columns = planned(
        {
            "size": [*COUNT[1:], "ask secret"],
            "town": ["oslo"] * 30 + ["rome"] * 28 + ["secret"] * 2,
            "owner": [f"secret {chr(200 + at)}" for at in COUNT],
            "dropped": ["secret"] * 30 + ["secret too"] * 30,
        },
        drop=("dropped",),
    )
    stored = json.dumps(columns.plan)
    assert "oslo" in stored and "secret" not in stored
    row = pd.DataFrame({"size": ["Ask Secret"], "town": ["oslo"], "x": [3]})
    assert encode(json.loads(stored), row).tolist() == [[0, 1, 0, 0]]
