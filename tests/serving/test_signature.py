"""What MLflow does to rows by the signature, before the model sees them."""

import json
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.pyfunc.scoring_server import invocations
from packaging.version import Version

from pipeline.tracking.package import save_model
from tests.samples import QUICK, fit


def as_pyfunc(frame, **given):
    save_model(fit(frame, **QUICK, **given).model, Path("model"))
    return mlflow.pyfunc.load_model("model")


def request(model, body, content_type):
    answer = invocations(body, content_type, model, model.metadata.get_input_schema())
    return json.loads(answer.response)["predictions"]


def test_columns_named_by_numbers_are_taken_as_numbers_and_as_text():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=[5, 0])
    expected = 3 * frame[5] - frame[0]
    model = as_pyfunc(frame.assign(y=expected))
    for rows in (frame, frame[[0, 5]].assign(extra=1), frame.rename(columns=str)):
        np.testing.assert_allclose(model.predict(rows), expected, atol=0.01)
    assert request(model, "0,5\n1,2\n", "text/csv") == pytest.approx([5], abs=0.01)
    body = json.dumps({"inputs": {"0": [1], "5": [2]}})
    assert request(model, body, "application/json") == pytest.approx([5], abs=0.01)
    with pytest.raises(ValueError, match='needs the column "5"'):
        model.predict(frame[[0]])


def test_levels_that_are_one_number_stay_apart_in_a_request():
    worth = {"007": 10, "7": 20, "07": 30, "x": 40}
    code, other = np.resize(list(worth), 240), np.resize(["001", "002", "z"], 240)
    model = as_pyfunc(pd.DataFrame({"code": code, "other": other, "y": map(worth.get, code)}))
    body = json.dumps({"dataframe_records": [{"code": each, "other": 1} for each in worth]})
    assert request(model, body, "application/json") == pytest.approx([10, 20, 30, 40], abs=0.5)
    # A column with no such levels still takes any type.
    rows = pd.DataFrame({"code": ["007"], "other": pd.Categorical([1])})
    assert model.predict(rows) == pytest.approx([10], abs=0.5)
    if Version(mlflow.__version__) >= Version("3.19"):  # earlier servers refuse the type "any"
        answer = request(model, "code,other\n007,001\n7,002\n07,001\n", "text/csv")
        assert answer == pytest.approx([10, 20, 30], abs=0.5)


def test_cells_of_any_type_pass_mlflows_check_with_their_meaning():
    rng = np.random.default_rng(0)
    kinds = {
        "bins": pd.cut([1, 5, 9], 3),
        "tenths": pd.Categorical(np.float32([0.1, 0.2, 0.7])),
        "floats": np.float32([0.1, 0.2, 0.7]),
        "months": pd.period_range("2024-01", periods=3, freq="M"),
        "waits": pd.to_timedelta([1, 90, None], unit="s"),
        "zoned": pd.to_datetime(["2024-01-01", "2024-06-01", None]).tz_localize("Asia/Tokyo"),
        "lists": [[1], [1, 2], []],
        "bytes": [b"a", b"b", None],
        "counts": pd.array([1, 2, None], "Int64"),
        "regions": ["NA", "EU", None],
    }
    picked = {name: rng.integers(3, size=300) for name in kinds}
    frame = pd.DataFrame({name: pd.Series(kinds[name]).array[picked[name]] for name in kinds})
    model = as_pyfunc(frame.assign(y=sum(picked.values())), categorical=["floats"])
    assert set(model.metadata.get_input_schema().input_names()) == set(kinds)
    np.testing.assert_allclose(model.predict(frame), model.get_raw_model().predict(frame))
