"""Whatever type holds a column, a model is served the inputs that it learned from."""

import json
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from pipeline.errors import PipelineError
from pipeline.serving.encoding import encode, features
from pipeline.serving.spelling import in_seconds
from pipeline.settings import Settings
from pipeline.tables.columns import plan_columns
from pipeline.tables.reading.reader import read_for_model, read_table
from pipeline.tables.reading.sources import as_input
from tests.tables.predicting import encoded_for_prediction

ROWS = 40


def samples(rng):
    """Four different values of each sort."""
    whole = rng.choice(np.arange(1, 120), 4, replace=False).tolist()
    moments = [datetime(2020, 1, 1) + timedelta(days=40 * n, seconds=n) for n in whole]
    return {
        "whole": whole,
        "long": [2**62 + 4096 * n + 1 for n in whole],
        "fractions": [n + round(rng.random(), places) for places, n in enumerate(whole, 1)],
        "decimals": [Decimal(1000 * n + 1) / 1000 for n in whole],
        "moments": moments,
        "zoned": [moment.replace(tzinfo=UTC) for moment in moments],
        "days": [moment.date() for moment in moments],
        "times": [time(n % 24, n % 60, n // 2) for n in whole],
        "durations": [timedelta(hours=n, milliseconds=n) for n in whole],
        "text": ["NA", "None", "etc...", "mg L⁻¹"],
        "bytes": [b"north", b"caf\xc3\xa9", b"\xff\xfe", b"\xff\xfd"],
        "lists": [[], [whole[0]], [whole[0], None], whole],
        "float lists": [[n / 10] for n in whole],
        "text lists": [["a"], ["a", "b"], ["a, b"], []],
        "dicts": [{"a": 1}, {"b": "x"}, {"b": "x", "a": 1}, {"a": 2}],
        "pairs": [[("a", n)] for n in whole],
        "ids": [uuid.UUID(int=n) for n in whole],
        "mixed": [True, 2, 2.5, "two"],
        "intervals": [pd.Interval(n, n + 0.5) for n in whole],
        "sets": [{1}, {2, 1}, {"a"}, set()],
    }


PANDAS = {
    "whole": ["int8", "uint64", "Int64", "category", "Sparse[int]", "complex128", object],
    "long": ["int64", "Int64", "category", object],
    "fractions": ["float16", "float32", "float64", "Float32", "category", "Sparse[float]", object],
    "decimals": ["category", object],
    "moments": ["datetime64[s]", "datetime64[ns]", "category", object, "period[h]", "period[M]"],
    "zoned": ["datetime64[ns, Asia/Tokyo]", "category", object],
    "days": ["period[W]", "period[D]", object],
    "durations": ["timedelta64[ms]", "timedelta64[ns]", "category", object],
    "text": ["string[python]", "string[pyarrow]", "category", object],
    "bytes": ["category", object],
    "intervals": ["interval", "category", object],
    **{sort: [object] for sort in ("times", "lists", "dicts", "ids", "mixed", "sets")},
}
ARROW = {
    "whole": [pa.int8(), pa.uint32()],
    "long": [pa.int64()],
    "fractions": [pa.float32(), pa.float64()],
    "decimals": [pa.decimal128(9, 3), pa.decimal256(40, 5)],
    "moments": [pa.timestamp("s"), pa.timestamp("ns")],
    "zoned": [pa.timestamp("us", "America/New_York")],
    "days": [pa.date32(), pa.date64()],
    "times": [pa.time32("s"), pa.time64("ns")],
    "durations": [pa.duration("ms"), pa.duration("ns")],
    "text": [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
    "bytes": [pa.binary(), pa.large_binary()],
    "lists": [pa.list_(pa.int64()), pa.large_list(pa.int8())],
    "float lists": [pa.list_(pa.float32())],
    "text lists": [pa.list_(pa.string())],
    "dicts": [pa.struct({"a": pa.int64(), "b": pa.string()})],
    "pairs": [pa.map_(pa.string(), pa.int64())],
}


def cases(types):
    return [(sort, kind) for sort, kinds in types.items() for kind in kinds]


def draw(sort, kind, gaps):
    """A column's cells, and which of its four or five values each is."""
    rng = np.random.default_rng(list(f"{sort} {kind}".encode()))
    values = [*samples(rng)[sort], None]
    which = rng.permutation(np.arange(ROWS) % (4 + gaps))
    return [values[at] for at in which], which


def learn(source, **options):
    settings = Settings(target="y", **options)
    table = read_table(source, settings)
    plan = plan_columns(table, np.arange(len(table.frame)), settings).plan
    return json.loads(json.dumps(plan)), encode(plan, table.frame)


def assert_served_as_learned(source, frames, which):
    for options in ({}, {"categorical": ("x",)}):
        plan, learned = learn(source, **options)
        inputs = np.unique(learned, axis=0, return_inverse=True)[1]
        assert len(set(inputs)) == len(set(zip(inputs, which, strict=True))) == len(set(which))
        scored = read_for_model(source, plan, Settings()).frame
        served = [
            encoded_for_prediction(source, plan, carry=True),
            *(encode(plan, each) for each in [scored, *frames]),
        ]
        for matrix in served:
            np.testing.assert_allclose(matrix, learned, rtol=1e-6, atol=1e-5)
        np.testing.assert_allclose(encode(plan, frames[0][3:4]), learned[3:4], atol=1e-5)


@pytest.mark.parametrize(("sort", "kind"), cases(PANDAS), ids=str)
def test_a_column_of_pandas(sort, kind):
    cells, which = draw(sort, kind, gaps=kind not in ("int8", "uint64", "int64", "Sparse[int]"))
    frame = pd.DataFrame({"x": pd.Series(cells, dtype=kind), "y": which})
    assert_served_as_learned(frame, [frame, frame.astype(object)], which)


@pytest.mark.parametrize(("sort", "kind"), cases(ARROW), ids=str)
def test_a_column_of_arrow(sort, kind):
    cells, which = draw(sort, kind, gaps=sort != "long")  # or `to_pandas` rounds them
    table = pa.table({"x": pa.array(cells, kind), "y": which})
    pyarrow.parquet.write_table(table, "table.parquet")
    frames = [table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)]
    for source in (table, Path("table.parquet"), frames[1]):
        assert_served_as_learned(source, frames, which)


@pytest.mark.parametrize(("sort", "kind"), [("days", "period[W]"), ("intervals", "interval")])
def test_a_type_of_pandas_in_parquet(sort, kind):
    cells, which = draw(sort, kind, gaps=True)
    frame = pd.DataFrame({"x": pd.Series(cells, dtype=kind), "y": which})
    frame.to_parquet("table.parquet")
    assert_served_as_learned(Path("table.parquet"), [frame], which)


def test_text_that_starts_like_numbers_or_dates_keeps_its_spelling(small_batches):
    for early in (["1,5", "2,5", "None"], ["2024-01-31 10:00", "2024-02-01 11:00", "NA"]):
        frame = pd.DataFrame({"x": early * 500 + [*"abcd"] * 1000, "y": 1})
        plan, learned = learn(frame)
        assert plan["columns"][0]["levels"][:3] == [early[2].lower(), *early[:2]]
        np.testing.assert_array_equal(encode(plan, frame), learned)


def test_a_category_of_numbers_is_no_quantity():
    codes = pd.Categorical([1012, 2290, 5471] * 3)
    frame = pd.DataFrame({"x": codes, "y": codes})
    frame.to_parquet("table.parquet")
    for source in (frame, Path("table.parquet"), pa.table(frame)):
        plan, _ = learn(source)
        assert [each.name for each in features(plan)] == ["x = 1012", "x = 2290", "x = 5471"]


@pytest.mark.parametrize(
    "durations",
    [
        pd.Series(pd.to_timedelta(["90s", "1h"])),
        pd.Series([timedelta(seconds=90), timedelta(hours=1)], dtype="duration[ms][pyarrow]"),
        np.array([90, 3600], "timedelta64[s]"),
        [timedelta(seconds=90), timedelta(hours=1)],
    ],
)
def test_durations_are_seconds(durations):
    table = read_table(pd.DataFrame({"y": durations}), Settings(target="y"))
    assert table.frame["y"].tolist() == in_seconds(durations).tolist() == [90, 3600]


def test_what_counts_as_input():
    assert as_input("~/a.csv") == Path.home() / "a.csv"
    table = pa.table({"id": [2**62 + 1, None], "day": [date(2024, 1, 31), None]})
    assert as_input(table).iloc[0].tolist() == [2**62 + 1, datetime(2024, 1, 31)]
    for wrong in ([1], pa.chunked_array([[1]]), pd.Series([1])):
        with pytest.raises(PipelineError, match=f"not {type(wrong).__name__}"):
            as_input(wrong)
