"""The default model, with nothing given, against least squares and against known truths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import Regressor
from pipeline.fitting.ensembling import paired_rows, without_paired
from pipeline.fitting.recipes import build_recipe
from pipeline.fitting.resolving import resolve
from pipeline.tables.split import Fold
from tests.samples import places, task

SHORT = {"lr": 0.03, "frequency_scale": 0.3, "epochs": 40}


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def least_squares(x, y, new):
    slopes = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[0]
    return np.c_[new, np.ones(len(new))] @ slopes


@pytest.mark.slow
def test_a_noisy_line_is_fitted_straight_and_goes_on_past_the_rows():
    rng = np.random.default_rng(0)
    x, new = rng.random((5000, 1)), np.linspace(-0.3, 1.3, 200)[:, None]
    y = 2 * x[:, 0] + 1 + rng.normal(0, 1.2, 5000)
    assert np.abs(Regressor().fit(x, y).predict(new) - least_squares(x, y, new)).max() < 0.03


def test_a_trend_under_a_wave_goes_on_past_the_rows():
    rng = np.random.default_rng(1)
    x, new = rng.random((600, 2)), rng.random((200, 2)) * [0.4, 1] + [1, 0]

    def truth(x):
        return 10 * x[:, 0] + np.sin(8 * x[:, 1])

    model = Regressor(**SHORT).fit(x, truth(x) + rng.normal(0, 0.1, 600))
    assert rmse(model.predict(new) - truth(new)) < 0.25  # standing still would make it 2.3


@pytest.mark.slow
def test_few_noisy_rows_with_idle_columns_do_no_worse_than_least_squares():
    rng = np.random.default_rng(2)
    x, new = rng.normal(size=(150, 15)), rng.normal(size=(2000, 15))
    y = x[:, 0] - x[:, 1] + rng.normal(0, 2, 150)
    truth = new[:, 0] - new[:, 1]
    own = Regressor(trials=2).fit(x, y).predict(new)
    assert rmse(own - truth) < rmse(least_squares(x, y, new) - truth)


@pytest.mark.slow
def test_a_wide_linear_table_falls_back_on_the_trend():
    rng = np.random.default_rng(8)
    x, slopes = (rng.random((2600, 140)) < 0.3).astype(float), rng.normal(size=140)
    y = x[:600] @ slopes + rng.normal(0, 0.5, 600)
    own = Regressor(**SHORT).fit(x[:600], y).predict(x[600:])
    truth = x[600:] @ slopes
    assert rmse(own - truth) < 1.15 * rmse(least_squares(x[:600], y, x[600:]) - truth)


def test_it_learns_a_nonlinear_function_and_its_intervals_cover():
    rng = np.random.default_rng(3)
    x = rng.random((4000, 6))
    truth = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3]
    y = truth + rng.normal(0, 1, 4000)
    found = Regressor().fit(x[:1000], y[:1000]).predict(x[1000:], coverage=0.9)
    assert rmse(found["prediction"] - truth[1000:]) < 0.55  # a line leaves 2.4
    assert 0.87 < np.mean((found["lower"] <= y[1000:]) & (y[1000:] <= found["upper"])) < 0.935


@pytest.mark.parametrize(
    "given",
    [
        {"optimizer": "sgd", "lr": 0.1, "momentum": 0.9},
        {"optimizer": "adam", "lr": 0.01},
        {"optimizer": "adagrad", "lr": 0.1},
        {"scaler": "standard"},
        {"loss": "mae"},
        {"target_transform": "log"},
        {"hidden": (32,), "bias": False},
    ],
    ids=str,
)
def test_it_learns_with_the_users_choices(given):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"x": rng.uniform(-1, 1, 400), "kind": rng.choice(["a", "b"], 400)})
    y = 3 + frame["x"] ** 2 * np.where(frame["kind"] == "a", 1, 3)
    model = Regressor(**SHORT | given, folds=2).fit(frame, y)
    assert rmse(model.predict(frame) - y) < 0.2 * y.std()


@pytest.mark.parametrize("loss", ["huber", "mae"])
def test_a_robust_loss_keeps_outliers_out_of_the_trend(loss):
    rng = np.random.default_rng(5)
    x, new = rng.random((500, 1)), np.array([[0.0], [0.5], [1.5]])
    y = 2 * x[:, 0] + rng.normal(0, 0.1, 500) + 20 * (rng.random(500) < 0.15 * x[:, 0])
    model = Regressor(**SHORT, loss=loss, folds=2).fit(x, y)
    assert model.predict(new) == pytest.approx(2 * new[:, 0], abs=0.15)


@pytest.mark.parametrize(("rows", "columns"), [(5, 1), (12, 300)])
def test_tiny_tables_give_sane_predictions(rows, columns):
    rng = np.random.default_rng(6)
    x = rng.normal(size=(rows, columns))
    y = 3 * x[:, 0] + 10
    prediction = Regressor(**SHORT).fit(x, y).predict(x)
    assert rmse(prediction - y) < y.std()


def test_paired_rows_are_whole_units_that_two_members_leave_out():
    rows = np.arange(1500)
    units = np.random.default_rng(7).permutation(500)[rows // 3]
    folds = [Fold(rows[units % 5 != each], rows[units % 5 == each]) for each in range(5)]
    paired = paired_rows(folds, units)
    members = without_paired(folds, paired)
    for number, own in enumerate(paired):
        assert len(own) == 36
        seen = [np.isin(units[own], units[member.rows]).mean() for member in members]
        assert seen == [each not in (number, (number - 1) % 5) for each in range(5)]


def test_a_trend_is_fitted_once_for_a_fold_whatever_the_layers():
    own = task(places(300, 5))
    kind, prepared = own.kind, own.prepared

    def prefit(fold=0, prepared=prepared, **given):
        resolved = resolve(kind, replace(own.settings, **given), prepared, {})
        recipe = build_recipe(kind, resolved, prepared)
        return kind.prefit(recipe, prepared, prepared.split.folds[fold])

    first = prefit()
    assert prefit(hidden=(8,), lr=0.001, epochs=3) is first
    usual = prepared.scaler("robust+clip")
    rescaled = replace(prepared, scalers={usual.name: replace(usual, scale=2 * usual.scale)})
    for other in ({"fold": 1}, {"loss": "mae"}, {"bias": False}, {"prepared": rescaled}):
        assert prefit(**other) is not first
