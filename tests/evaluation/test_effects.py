"""`predict --explain`, importance and dependence, on models whose true effects are known."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.evaluation.dependence import dependence
from pipeline.evaluation.effects import Explainer, features_by_column
from pipeline.evaluation.importance import importance
from pipeline.evaluation.typical_rows import typical_rows
from pipeline.present.figures.dependence_plot import plot_dependence
from pipeline.serving.correction import Correction
from pipeline.serving.encoding import features
from tests.samples import QUICK, QUICK_OPTIONS, fit, houses, save


def normal_table(columns, rows=2000):
    values = np.random.default_rng(0).normal(3, 1, (rows, columns + 1))
    return pd.DataFrame(values, columns=[f"x{n:04}" for n in range(columns)] + ["y"])


def computing(formula, fitted):
    """The fitted model's plan and profile, around a formula of the raw features."""
    centres = np.array([feature.centre for feature in features(fitted.model.plan)])
    return replace(
        fitted.model, network=lambda matrix: formula(matrix + centres), correction=Correction()
    )


def untrained(frame):
    return fit(frame, **QUICK | {"epochs": 1, "folds": 1, "lr": 1e-4})


def test_a_linear_models_effects_are_its_slopes_times_the_distance_from_the_mean(cli, client):
    table, new = houses(2000), houses(300, seed=1).drop(columns="price")
    options = (*QUICK_OPTIONS, "--epochs=200", "--folds=1", "--json")
    uri = cli("train", save(table), "--target=price", *options).json["model_uri"]
    asked = ("predict", uri, save(new, "new.csv"), "--coverage=0.9")
    plain = pd.read_csv(io.StringIO(cli(*asked).out))
    found = pd.read_csv(io.StringIO(cli(*asked, "--carry", "--explain").out))
    effects = [f"effect_{name}" for name in sorted(new)]
    assert list(found) == [*new, "prediction", "lower", "upper", "baseline", *effects]
    pd.testing.assert_frame_equal(found[list(plain)], plain)
    np.testing.assert_allclose(found[["baseline", *effects]].sum(axis=1), found["prediction"], 1e-5)
    assert found["baseline"].to_numpy() == pytest.approx(table["price"].mean(), rel=0.02)
    for name, part in {
        "area": lambda rows: 3 * rows["area"],
        "garden": lambda rows: 20 * rows["garden"],
        "side": lambda rows: 50 * (rows["side"] == "north"),
        "age": lambda rows: 0 * rows["area"],
    }.items():
        expected = part(new) - part(table).mean()
        np.testing.assert_allclose(found[f"effect_{name}"], expected, atol=1 + expected.std() / 30)


@pytest.mark.parametrize("columns", [3, 100])
def test_an_additive_model_is_explained_exactly_however_few_the_walks(columns):
    frame = normal_table(columns, 400)
    parts = [np.square, np.sin, np.abs]
    model = computing(lambda x: sum(f(x[:, n]) for n, f in enumerate(parts)), untrained(frame))
    explainer = Explainer(model)
    found = explainer.predict(frame.head(20))
    for n, part in enumerate(parts):
        typical = explainer.typical[:, n] + features(model.plan)[n].centre
        expected = part(frame[f"x{n:04}"].head(20)) - part(typical).mean()
        np.testing.assert_allclose(found[f"effect_x{n:04}"], expected, atol=1e-4)
    assert not found.iloc[:, 5:].to_numpy().any()


def test_two_columns_share_their_product_and_a_row_is_explained_alike_in_any_batch():
    frame = normal_table(40)
    explainer = Explainer(computing(lambda x: (x[:, 0] - 3) * (x[:, 1] - 3), untrained(frame)))
    found = explainer.predict(frame.head(300))
    for name in ("effect_x0000", "effect_x0001"):
        assert (found[name] - found["prediction"] / 2).abs().mean() < 0.05
    alone = Explainer(explainer.model).predict(frame.iloc[[299]])
    pd.testing.assert_frame_equal(alone, found.iloc[[299]], check_exact=True)
    assert list(explainer.predict(frame.head(0))) == list(found)


def varied_table(rows=3000):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, rows), "D")
    return pd.DataFrame(
        {
            "skewed": rng.lognormal(0, 1, rows),
            "rooms": rng.integers(1, 30, rows),
            "gappy": np.where(rng.random(rows) < 0.3, np.nan, rng.normal(50, 5, rows)),
            "side": rng.choice(["north", "south", None], rows, p=[0.7, 0.2, 0.1]),
            "day": days,
            "shop": np.where(rng.random(rows) < 0.4, "main", rng.integers(0, 99, rows).astype(str)),
            "y": rng.normal(size=rows),
        }
    )


def test_typical_rows_are_like_the_training_rows_in_every_feature():
    frame = varied_table()
    model = untrained(frame).model
    made_up, real = typical_rows(model, 2000), model.encode(frame)
    assert (abs(made_up.mean(0) - real.mean(0)) <= 0.1 * real.std(0)).all()
    rooms = features_by_column(model.plan)["rooms"]
    assert np.isin(made_up[:, rooms], real[:, rooms]).all()


def test_dependence_follows_the_truth_for_numbers_levels_and_dates():
    frame = varied_table()
    fitted = untrained(frame)
    at = {feature.name: n for n, feature in enumerate(features(fitted.model.plan))}
    a, b, c = at["rooms"], at["side = north"], at["day (days)"]
    model = computing(lambda x: np.sqrt(x[:, a]) + 7 * x[:, b] + x[:, c] / 100, fitted)
    shown = dependence(model, fitted.task.prepared.table.frame, ["rooms", "side", "day"])
    rooms, side, day = shown
    assert np.ptp(rooms.mean - np.sqrt(rooms.values)) < 1e-4 and np.ptp(rooms.values) > 25
    assert list(side.values) == ["north", "south", "(missing)"]
    assert side.mean - side.mean[1] == pytest.approx([7, 0, 0], abs=1e-4)
    assert np.ptp(day.mean - (day.values - day.values[0]) / np.timedelta64(100, "D")) < 0.2
    assert len({plot_dependence(each, shown, "y").axes[0].get_ylim() for each in shown}) == 1


def test_the_leading_of_very_many_columns_are_found_with_few_predictions():
    frame, leading, predicted = normal_table(1500, 300), [1400, 3, 777], []

    def formula(x):
        predicted.append(len(x))
        return x[:, leading] @ [9, 3, 1] + x.sum(1) / 100

    frame["y"] = formula(frame.to_numpy()[:, :-1])
    fitted = untrained(frame)
    found = importance(fitted.task.prepared, computing(formula, fitted), np.arange(300))
    assert list(found)[:3] == [f"x{n:04}" for n in leading]
    assert sum(predicted) < 15_000


def test_a_corrections_own_column_gets_its_effect_and_the_report_draws_the_leading(client):
    trusted = houses(200, seed=3)
    trusted["price"] += 60 * (trusted["side"] == "east")
    given = {"reference": save(trusted, "trusted.csv"), "by": "side", "drop": "side", "folds": 1}
    result = pipeline.run(houses(), "price", **QUICK, **given)
    found = result.predict(trusted, explain=True)
    by_side = found["effect_side"].groupby(trusted["side"]).mean()
    assert list(by_side - by_side["south"]) == pytest.approx([60, 50, 0], abs=5)
    figures = {each.path for each in client.list_artifacts(result.run_id, "figures")}
    assert "figures/dependence_1.png" in figures and "figures/dependence_4.png" not in figures
