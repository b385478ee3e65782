"""A caller's `torch.set_default_dtype(torch.float64)` changes no result, and stays in force."""

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch

import pipeline
from pipeline.engine.custom_network import Custom

SHORT = {"lr": 0.03, "epochs": 15, "folds": 2}
# Not a line, or the default model would keep only its trend.
CURVE = pd.DataFrame({"x": np.linspace(-1, 1, 300), "y": np.linspace(-1, 1, 300) ** 2})


def under_float64(action):
    torch.set_default_dtype(torch.float64)
    try:
        result = action()
        assert torch.get_default_dtype() == torch.float64
        return result
    finally:
        torch.set_default_dtype(torch.float32)


def own_network(inputs):
    return torch.nn.Sequential(torch.nn.LazyLinear(4), torch.nn.Dropout(), torch.nn.Linear(4, 1))


@pytest.mark.parametrize(
    "given",
    [{"frequency_scale": 0.3}, {"model": "mlp"}, {"model": "linear", "initial_weights": (0.1,)}],
    ids=str,
)
def test_the_regressor_predicts_the_same(given):
    x, y = CURVE[["x"]], CURVE["y"]

    def predictions():
        return pipeline.Regressor(**SHORT | given).fit(x, y).predict(x, coverage=0.8)

    np.testing.assert_array_equal(under_float64(predictions), predictions())


def test_a_users_network_starts_the_same():
    def initial():
        return Custom(3, own_network).initial(seed=5, frequency_scale=1.0)

    torch.testing.assert_close(under_float64(initial), initial(), rtol=0, atol=0)


def test_a_run_stores_a_model_that_predicts_the_same(client):
    def predictions():
        result = pipeline.run(CURVE, "y", **SHORT, frequency_scale=0.3)
        return mlflow.pyfunc.load_model(result.model_uri).predict(CURVE[["x"]])

    np.testing.assert_array_equal(under_float64(predictions), predictions())
