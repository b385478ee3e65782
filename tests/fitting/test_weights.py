"""Row weights, and the metric that ranks."""

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.evaluation.scores import paired_gain, score
from tests.samples import QUICK, QUICK_OPTIONS, fit, line, save

GRID = pd.DataFrame({"x": [0.0, 0.5, 1.0]})


def two_instruments(rows=600, seed=0):
    """Half the labels read 4 too high and are 10 times as noisy, with a ninth of the weight."""
    frame, poor = line(rows, seed), np.arange(rows) % 2 == 1
    noise = np.random.default_rng(seed + 50).normal(0, 1, rows)
    return frame.assign(w=np.where(poor, 1.0, 9.0), y=frame["y"] + poor * (4 + noise))[
        ["x", "w", "y"]
    ]


def test_whole_weights_equal_repeated_rows_for_a_line():
    frame, weights = line(60, noise=1), np.random.default_rng(1).integers(0, 5, 60)
    repeated = frame.loc[frame.index.repeat(weights)]
    settings = QUICK | {"epochs": 200, "validation_fraction": 0}
    weighted = pipeline.Regressor(**settings).fit(frame[["x"]], frame["y"], sample_weight=weights)
    plain = pipeline.Regressor(**settings).fit(repeated[["x"]], repeated["y"])
    np.testing.assert_allclose(weighted.predict(GRID), plain.predict(GRID), atol=1e-5)
    exact = np.polyval(np.polyfit(repeated["x"], repeated["y"], 1), GRID["x"])
    np.testing.assert_allclose(weighted.predict(GRID), exact, atol=1e-5)


def test_weighted_scores_and_gains_equal_those_of_repeated_rows():
    actual, own, rival = np.random.default_rng(0).normal(size=(3, 20))
    weights = np.arange(20) % 4 + 1
    long = [each.repeat(weights) for each in (actual, own, rival)]
    assert vars(score(actual, own, weights)) == pytest.approx(vars(score(*long[:2])))
    for metric in ("rmse", "mae"):
        expected = getattr(score(long[0], long[2]), metric) - getattr(score(*long[:2]), metric)
        gain, _ = paired_gain(actual - own, actual - rival, weights, metric=metric)
        assert gain == pytest.approx(expected)


@pytest.mark.parametrize("settings", [QUICK, {"epochs": 20}], ids=["linear", "tabular"])
def test_weights_reach_the_fit_its_scores_and_its_intervals(settings):
    found = fit(frame := two_instruments(2000), weight="w", **settings)
    assert [each["name"] for each in found.model.plan["columns"]] == ["x"]
    np.testing.assert_allclose(found.model.predict(GRID), 2 * GRID["x"] + 1.4, atol=0.15)
    test = frame.iloc[found.scored.rows]
    errors = test["y"] - found.model.predict(test)
    assert found.scored.own.rmse == pytest.approx(np.average(errors**2, weights=test["w"]) ** 0.5)
    assert found.yardsticks["least_squares"].rival.rmse == pytest.approx(
        found.scored.own.rmse, 0.02
    )
    bounds = found.model.predict(fresh := two_instruments(4000, seed=1), 0.8)
    held = fresh["y"].between(bounds["lower"], bounds["upper"])
    assert np.average(held, weights=fresh["w"]) == pytest.approx(0.8, abs=0.04)


def test_a_stored_model_is_evaluated_and_corrected_with_its_weights(cli, client):
    uri = pipeline.run(two_instruments(), "y", weight="w", **QUICK).model_uri
    fresh = two_instruments(seed=1)
    save(fresh.assign(y=fresh["y"] + 10).rename(columns={"w": "W"}), "new.csv")
    bias = cli("evaluate", uri, "new.csv", "--json").json["metrics"]["eval_mean_residual"]
    assert bias == pytest.approx(10, abs=0.15)  # with equal weights it would be 11.6
    offset = cli("correct", uri, "new.csv", "--json").json["metrics"]["correction_offset"]
    assert offset == pytest.approx(10, abs=0.15)


@pytest.mark.parametrize(("cell", "said"), [(-1, "is −1 in labelled row 4"), (None, "is missing")])
def test_a_weight_that_cannot_be_one_is_named(cell, said):
    frame = two_instruments()
    frame.loc[3, "w"] = cell
    with pytest.raises(pipeline.PipelineError, match=said):
        fit(frame, weight="w", **QUICK)


def test_the_metric_decides_the_search_and_the_gate(cli, client):
    """Under one-sided outliers, least squares has the lower RMSE, and a robust fit the MAE."""
    frame = line(3000)
    save(frame.assign(y=frame["y"] + 10 * (np.arange(3000) % 5 == 0)))
    cli("run", "table.csv", "--target=y", "--name=m", *QUICK_OPTIONS)
    robust = ["run", "table.csv", "--target=y", "--name=m", "--model=linear", "--loss=mae"]
    robust += ["--epochs=100", "--trials=4", "--json"]
    by_rmse, by_default = cli(*robust, "--metric=rmse").json, cli(*robust).json
    assert (by_rmse["promoted"], by_default["promoted"]) == (False, True)
    assert by_default["gate"]["mae"] == pytest.approx(by_default["metrics"]["test_mae"])
    tuned = cli(
        "tune",
        "table.csv",
        "--target=y",
        "--model=linear",
        "--epochs=60",
        "--trials=2",
        "--metric=mae",
        "--json",
    )
    assert 1.9 < tuned.json["metrics"]["val_mae"] < 3.4  # the RMSE is 4
