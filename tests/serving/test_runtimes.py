"""A saved network predicts what the trained one did, whichever runtime serves it."""

import pickle
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from torch import nn

from pipeline.serving.codes import hash_of
from pipeline.serving.correction import Correction
from pipeline.serving.encoding import encode
from pipeline.tracking.export import can_travel
from pipeline.tracking.onnx_export import was_traced
from pipeline.tracking.package import load_model, save_model
from tests.samples import QUICK, fit, houses, line, places, save

ROWS = houses(40, seed=1)
LARGE = Correction(factor=1.1234567891, offset=1_700_000_001.123)  # float32 would be off by 1.1


class Reshaping(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, 4), nn.BatchNorm1d(4), nn.Dropout())
        self.register_buffer("scale", torch.ones(2, 2))

    def forward(self, x):
        return (self.layers(x).view(x.shape[0], 2, 2).mT * self.scale).sum((1, 2))


class Inexpressible(nn.Linear):
    def __init__(self, inputs):
        super().__init__(inputs, 1)

    def forward(self, x):
        return torch.special.i0e(super().forward(x))


def saved(model, name="model"):
    save_model(model, Path(name))
    return load_model(Path(name), name)


def from_the_files(folder, matrix):
    """By ONNX Runtime and by torch, with nothing of this project."""
    session = onnxruntime.InferenceSession(f"{folder}/data/model.onnx")
    module = torch.export.load(f"{folder}/data/model.pt2").module()
    return session.run(["prediction"], {"matrix": matrix})[0], module(torch.tensor(matrix)).numpy()


def requirements(folder="model"):
    return {pin.partition("==")[0] for pin in Path(folder, "requirements.txt").read_text().split()}


@pytest.mark.parametrize(
    "given",
    [{}, {"model": "mlp", "target_transform": "log"}, QUICK],
    ids=["tabular", "mlp", "line"],
)
def test_a_built_in_network_is_traced_and_predicts_the_same_for_any_number_of_rows(given, capfd):
    model = fit(houses(), **{"epochs": 4, **given}).model
    loaded = saved(model)
    assert can_travel(model) and was_traced(loaded.network.onnx)
    assert capfd.readouterr() == ("", "")
    assert requirements() == {"mlflow", "numpy", "pandas", "onnxruntime"}
    far = ROWS.assign(area=ROWS["area"] * 2, side="unheard of")
    for rows in (ROWS[:0], ROWS[:1], far, houses(2500, seed=2)):
        np.testing.assert_allclose(loaded.predict(rows, 0.9), model.predict(rows, 0.9), 1e-5, 1e-3)


@pytest.mark.parametrize(
    "given",
    [{"loss": "poisson"}, QUICK, {"model": f"{__name__}:Reshaping"}],
    ids=["tabular", "line", "own"],
)
def test_codes_and_a_log_link_are_served_as_they_were_scored(given, capfd):
    def table(rows, seed):
        frame = places(rows, 40, seed)
        when = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(rows) * 7 % 800, "D")
        return frame.assign(x=np.exp(2 * frame["x"]), when=when, amount=np.exp(frame.pop("y") / 9))

    model = fit(table(900, 0), **{**given, "epochs": 2, "folds": 2}).model
    loaded = saved(model)
    assert can_travel(loaded) and capfd.readouterr() == ("", "")
    assert ":" in given.get("model", "") or was_traced(loaded.network.onnx)
    new = table(300, 1)
    for rows in (new[:0], new[:1], new, new.assign(place="unheard of", when=pd.NaT)):
        np.testing.assert_allclose(loaded.predict(rows), model.predict(rows), 1e-4, 1e-4)
    stored = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert hash_of("place17").encode() in stored and b"place17" not in stored


def test_a_loaded_model_takes_a_new_correction_in_place_of_its_old_one():
    model = replace(fit(houses(), epochs=4).model, correction=Correction(2.0, 50.0))
    matrix = encode(model.plan, ROWS)
    loaded = pickle.loads(pickle.dumps(saved(model)))
    again = saved(replace(loaded, correction=LARGE), "again")
    assert again.correction == LARGE and was_traced(again.network.onnx)
    expected = model.network(matrix) * LARGE.factor + LARGE.offset
    for predicted in (again.predict(ROWS)[:, None], *from_the_files("again", matrix)):
        np.testing.assert_allclose(predicted, expected[:, None], rtol=0, atol=1e-3)


def test_the_files_hold_a_correction_by_level_and_its_floor_and_give_both_up_for_the_next():
    model = fit(houses(), **QUICK).model
    own = model.predict_uncorrected(model.encode(ROWS))
    side = next(each for each in model.plan["columns"] if each["name"] == "side")
    by_side = Correction(offset=-400, by=[0, 100, 0], non_negative=True)
    assert side["levels"][1] == "north"
    expected = np.maximum(own - 400 + 100 * (ROWS["side"] == "north"), 0).to_numpy()
    first = saved(model.corrected(by_side, {}, side))
    relative = Correction(by=[0, 0.5, 0], by_is_relative=True)
    second = saved(first.corrected(relative, {}, side), "second")
    third = saved(second.corrected(Correction(offset=1), {}), "third")
    assert 0 < (expected == 0).sum() < len(ROWS)
    for name, loaded, right in (
        ("model", first, expected),
        ("second", second, own * np.where(ROWS["side"] == "north", 1.5, 1)),
        ("third", third, own + 1),
    ):
        for predicted in (
            loaded.predict(ROWS)[:, None],
            *from_the_files(name, loaded.encode(ROWS)),
        ):
            np.testing.assert_allclose(predicted, right[:, None], atol=1e-3)


def test_a_users_network_is_served_by_onnx_runtime_and_leaves_no_path(capfd):
    model = fit(houses(), model=f"{__name__}:Reshaping", epochs=2, folds=2).model
    model = replace(model, correction=LARGE)
    loaded = saved(model)
    assert not can_travel(model) and can_travel(loaded) and "torch" not in requirements()
    assert capfd.readouterr() == ("", "")
    for rows in (ROWS, ROWS[:1]):
        np.testing.assert_allclose(loaded.predict(rows), model.predict(rows), rtol=0, atol=1e-3)
    for place in (Path(__file__).parent, Path(torch.__file__).parent):
        assert str(place).encode() not in loaded.network.onnx + loaded.network.pt2


def test_a_network_that_onnx_cannot_express_is_served_by_torch_and_the_summary_says_so(cli, client):
    options = [f"--model={__name__}:Inexpressible", "--epochs=2", "--folds=1", "--lr=0.01"]
    done = cli("train", save(line()), "--target=y", "--name=odd", *options)
    assert done.status == 0 and "served by torch" in " ".join(done.out.split())
    folder = Path(mlflow.artifacts.download_artifacts("models:/odd/1", dst_path="model"))
    assert requirements(folder) == {"mlflow", "numpy", "pandas", "torch"}
    assert not (folder / "data/model.onnx").exists()
    assert cli("predict", "models:/odd/1", "table.csv", "--output=out.csv").status == 0
    served = mlflow.pyfunc.load_model(str(folder)).predict(line()[["x"]])
    assert served.std() > 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], served)


def test_short_weights_are_expanded_before_they_meet_the_rows():
    graph = onnx.load_from_string(saved(fit(houses(), epochs=1).model).network.onnx).graph
    makers = {node.output[0]: node.op_type for node in graph.node}
    assert {makers.get(node.input[1]) for node in graph.node if node.op_type == "Max"} == {"Expand"}


def test_a_graph_that_predicts_something_else_is_not_kept(monkeypatch):
    export = torch.onnx.export

    def faulty(module, *arguments, **options):
        return export(nn.Sequential(module, nn.Hardtanh(0, 2.9)), *arguments, **options)

    monkeypatch.setattr(torch.onnx, "export", faulty)
    model = fit(line(), **QUICK).model
    np.testing.assert_allclose(saved(model).predict(line()), model.predict(line()))
    assert "torch" in requirements()
