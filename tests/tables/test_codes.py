"""Codes for many levels, for their words, and for the calendar."""

import json

import numpy as np
import pandas as pd

from pipeline.serving.codes import hash_of
from pipeline.serving.encoding import encode, features
from tests.samples import task


def plan_of(cells, **given):
    frame = pd.DataFrame({"c": cells, "y": np.random.default_rng(0).normal(size=len(cells))})
    return task(frame, test_fraction=0, **given).prepared.columns.plan


def encoded(plan, *cells):
    matrix = encode(plan, pd.DataFrame({"c": list(cells)}))
    return pd.DataFrame(matrix, columns=[feature.name for feature in features(plan)])


def test_each_repeated_level_has_a_code_and_nothing_is_kept_of_one_seen_once():
    names = [f"name{number}" for number in range(40)]
    plan = plan_of([*names, *names, "loner", None, None])
    codes = encoded(plan, *names, None, " NAME7", "NA", "loner", "stranger")["c"].tolist()
    assert sorted(codes[:41]) == list(range(1, 42))
    assert codes[41:] == [codes[7], codes[40], 0, 0]
    assert "name7" not in json.dumps(plan) and hash_of("loner") not in json.dumps(plan)


def test_leading_zeros_may_be_lost_unless_they_tell_levels_apart():
    plan = plan_of([f"{number:03}" for number in range(40)] * 2 + ["x"] * 30, categorical=["c"])
    first, second = encoded(plan, "007", 7)["c"]
    assert first == second > 0 and not plan["columns"][0]["exact_digits"]
    plan = plan_of(([f"a{number}" for number in range(40)] + ["007", "7"]) * 2)
    first, second = encoded(plan, "007", "7")["c"]
    assert 0 < first != second > 0 and plan["columns"][0]["exact_digits"]


def test_copies_of_a_row_do_not_make_its_name_a_level():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"c": [f"n{n}" for n in range(200)], "x": rng.random(200)})
    frame["y"] = rng.random(200)
    assert "c" in task(pd.concat([frame, frame[:60]])).prepared.columns.left_out


def test_a_new_label_shares_the_code_of_a_common_word():
    kinds = ("college", "academy", "school")
    plan = plan_of([f"town{number} {kind}" for number in range(15) for kind in kinds] * 2)
    rows = encoded(plan, "town1 academy", "Faraway Academy", "town1 school", "faraway inn")
    known, new, other, strange = rows["c (last word)"]
    assert rows["c"][1] == 0 and 0 < known == new != other and strange == 0


def test_days_that_the_calendar_repeats_share_a_code():
    plan = plan_of(pd.date_range("2019-01-01", "2021-12-31"))
    thanksgivings, ends = ["2019-11-28", "2030-11-28", "2021-11-25"], ["2020-02-29", "1969-04-30"]
    rows = encoded(plan, *thanksgivings, *ends, None)
    assert rows["c is a Thursday"].tolist() == [1, 1, 1, 0, 0, 0]
    assert rows["c is a Wednesday"][4] == 1
    for part, same in [
        ("weekday of month", [0, 1, 2]),
        ("day of year", [0, 1]),
        ("day of month", [3, 4]),
    ]:
        codes = rows[f"c ({part})"]
        assert codes.index[codes == codes[same[0]]].tolist() == same and codes[5] == 0


def test_single_days_have_codes_where_rows_share_them_but_not_in_a_forecast():
    days = pd.date_range("2020-01-01", periods=40).repeat(4)
    rows = encoded(plan_of(days), "2019-12-31", "2020-01-01", "2020-02-09", "2020-02-10")
    assert rows["c (day)"].tolist() == [0, 1, 40, 0]
    assert "days" not in plan_of(days, time="c")["columns"][0]
