import numpy as np
import pandas as pd
import pytest

from pipeline.settings import Settings
from pipeline.tables.columns import plan_columns

ROWS = 300
COUNT = np.arange(1, ROWS + 1)
A, B, NOISE = np.random.default_rng(0).normal(size=(3, ROWS))
PLAIN = pd.DataFrame({"a": A, "b": B, "y": 3 * A + NOISE})
SORTED = PLAIN.sort_values("y")
GAPPY = np.random.default_rng(1).integers(1, 40, ROWS).cumsum()


@pytest.fixture
def left_out(read):
    def left_out(frame, **options):
        table = read(frame, **options)
        settings = Settings(target="y", **options)
        return plan_columns(table, np.arange(len(table.frame)), settings).left_out

    return left_out


COUNTERS = {
    "sorted by the target": SORTED.assign(parcel=COUNT),
    "counting down": SORTED.assign(parcel=9000 - COUNT),
    "in tens": SORTED.assign(parcel=10 * COUNT),
    "with holes": SORTED.assign(parcel=GAPPY),
    "shuffled afterwards": SORTED.assign(parcel=COUNT).sample(frac=1, random_state=0),
    "whole labels": SORTED.round({"y": 0}).assign(parcel=COUNT),
    "useless inputs": SORTED.drop(columns="a").assign(parcel=COUNT),
    "nearly sorted": PLAIN.iloc[np.argsort(PLAIN.y + B)].assign(parcel=COUNT),
    "sorted by an input": PLAIN.sort_values("a").assign(parcel=COUNT),
    "within towns": SORTED.assign(town=np.where(B > 0, "ayr", "rye"))
    .sort_values(["town", "y"])
    .assign(parcel=COUNT),
    "not sorted": PLAIN.assign(parcel=COUNT),
    "appended twice": pd.concat([SORTED.assign(parcel=COUNT)] * 2),
}


@pytest.mark.parametrize("frame", COUNTERS.values(), ids=COUNTERS)
def test_a_row_number_under_any_name_is_no_input(left_out, frame):
    assert left_out(frame) == {"parcel": "a row number"}


@pytest.mark.parametrize("name", ["house_id", "OrderNo", "customer key"])
def test_an_identifier_is_no_input_even_where_the_target_drifts_along_it(left_out, name):
    drifting = PLAIN.assign(**{name: GAPPY, "y": PLAIN.y + COUNT / 10})
    assert left_out(drifting) == {name: "a row number"}


INPUTS = {
    "a day number": SORTED.assign(day_number=COUNT),
    "years": SORTED.head(60).assign(Jahr=1960 + COUNT[:60]),
    "a setting": PLAIN.assign(depth=5 * COUNT, y=PLAIN.y + 9 * np.sin(COUNT / 40)),
    "an exact line": PLAIN.assign(x=COUNT, y=2.0 * COUNT + 1),
    "the only input": SORTED[["y"]].assign(x=COUNT),
    "a sorted quantity": PLAIN.assign(area=GAPPY, b=GAPPY / 100 + B, y=GAPPY + 30 * NOISE),
    "a count that repeats": PLAIN.assign(dose=COUNT % 100),
}


@pytest.mark.parametrize("frame", INPUTS.values(), ids=INPUTS)
def test_a_quantity_that_counts_up_stays_an_input(left_out, frame):
    assert left_out(frame) == {}


@pytest.mark.parametrize("options", [{"keep": ("parcel",)}, {"time": "parcel"}])
def test_the_user_overrules(left_out, options):
    assert left_out(SORTED.assign(parcel=COUNT), **options) == {}
