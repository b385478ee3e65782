"""Scheduled jobs, over weeks and months."""

import mlflow
import numpy as np
import pandas as pd
import pytest

from pipeline.settings import Generator
from pipeline.tables.generator import generate
from tests.samples import line, save

pytestmark = pytest.mark.slow


def error_of_champion(name, truth):
    predicted = mlflow.pyfunc.load_model(f"models:/{name}@champion").predict(truth)
    return np.sqrt(np.mean((predicted - truth["y"]) ** 2))


def test_weekly_retraining_on_a_growing_file(cli, client):
    rows = generate(Generator(function="friedman", rows=3000, noise_scale=1)).data
    truth = generate(Generator(function="friedman", seed=1)).truth
    broken = ["--epochs", 1, "--lr", 1e-5]
    weeks = [(150, ["--model", "linear"]), (400, broken), (800, []), (1200, broken), (3000, [])]
    errors, promotions = [], []
    for count, options in weeks:
        save(rows.iloc[:count].sample(frac=1, random_state=count), "weekly.csv")
        result = cli(
            "run", "weekly.csv", "--target", "y", "--name", "weekly", *options, "--json"
        ).json
        if errors:  # exactly the rows that this week holds back, which no earlier week learned from
            assert result["gate"]["rows"] == result["rows"]["test"]
            assert result["gate"]["rmse"] == pytest.approx(result["metrics"]["test_rmse"])
            assert result["gate"]["champion_rmse"] > 0.9  # no better than the noise allows
        promotions.append(result["promoted"])
        errors.append(error_of_champion("weekly", truth))
    assert promotions[:4] == [True, False, True, False]
    assert errors == sorted(errors, reverse=True) and errors[-1] < errors[0] / 3


def test_monthly_recalibration_of_a_drifting_sensor(cli, client):
    cli("run", save(line(1000)), "--target", "y", "--name", "sensor")
    grid = pd.DataFrame({"x": np.linspace(0, 1, 50)})
    for month in range(1, 7):
        drift = 0.3 * month
        trusted = save(line(8, seed=month, noise=0.05, offset=drift), "trusted.csv")
        result = cli(
            "correct", "models:/sensor@champion", trusted, "--name", "sensor", "--json"
        ).json
        assert (result["promoted"], result["champion_version"]) == (True, month + 1)
        assert error_of_champion("sensor", grid.assign(y=2 * grid["x"] + 1 + drift)) < 0.07
