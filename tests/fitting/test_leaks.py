"""Nothing that is fitted may depend on the test rows, whatever the kind of split."""

import numpy as np
import pandas as pd
import pytest

from pipeline import workflow
from pipeline.settings import SCALERS, Settings
from pipeline.tables.reading.reader import read_table
from pipeline.tables.split import split_table
from tests.samples import QUICK, fit, houses, task


def table():
    days = pd.date_range("2024-01-01", periods=300)
    return houses().assign(street=[f"s{n % 25}" for n in range(300)], day=days)


def everything_fitted(frame, settings, split, monkeypatch):
    # A row's values choose its side, so the sides are pinned while the values change.
    monkeypatch.setattr("pipeline.fitting.prepared.split_table", lambda *_: split)
    found = workflow.fit(task(frame, **vars(settings)))
    tuned, model = found.tuned, found.scored.model
    return (
        [(trial.values, trial.score) for trial in tuned.trials],
        model.plan,
        model.intervals,
        model.facts | dict.fromkeys(["expected_rmse", "worse_than_mean"], "from the test score"),
        model.correction,
        {name: each.tolist() for name, each in model.network.module.state_dict().items()},
    )


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"folds": 1},
        {"group": "street"},
        {"time": "day"},
        {"loss": "huber", "correction": "train"},
        {"target_transform": "log", "model": "mlp", "optimizer": "sgd"},
    ],
    ids=str,
)
def test_wild_test_rows_change_nothing_that_is_fitted(given, monkeypatch):
    frame, settings = table(), Settings(target="price", epochs=3, trials=4, **given)
    split = split_table(read_table(frame, settings), settings)
    wild, rows = frame.copy(), frame.index[split.test]
    wild.loc[rows, ["area", "price"]] *= 1000
    wild.loc[rows, ["age", "garden", "side"]] = np.nan, True, "moon"
    wild.loc[rows, "day"] += pd.Timedelta(days=4000, hours=5)
    clean = everything_fitted(frame, settings, split, monkeypatch)
    assert len(rows) > 20
    assert everything_fitted(wild, settings, split, monkeypatch) == clean

    wild.loc[split.rows[0], "price"] += 1
    assert everything_fitted(wild, settings, split, monkeypatch) != clean


@pytest.mark.parametrize("name", SCALERS)
def test_a_scaler_has_the_statistics_of_the_rows_to_learn_from(name):
    ready = task(frame := houses()).prepared
    area = frame["area"].iloc[ready.split.rows]
    expected = {
        "none": area,
        "max": area / area.max(),
        "minmax": (area - area.min()) / (area.max() - area.min()),
        "standard": (area - area.mean()) / area.std(),
        "robust": (area - area.median()) / (area.quantile(0.75) - area.quantile(0.25)),
    }[name]
    scaler = ready.scaler(name)
    scaled = (ready.matrix[ready.split.rows] - scaler.shift) / scaler.scale
    np.testing.assert_allclose(scaled[:, ready.in_table_order[0]], expected, rtol=1e-5, atol=1e-6)


def test_a_target_that_only_the_group_predicts_shows_no_skill_under_group():
    rng = np.random.default_rng(0)
    patient = rng.integers(0, 30, 900)
    frame = pd.DataFrame({"patient": [f"p{n}" for n in patient], "x": rng.random(900)})
    frame["y"] = rng.normal(size=30)[patient] + rng.normal(0, 0.05, 900)
    settings = {**QUICK, "epochs": 200}
    assert fit(frame, **settings).scored.own.r2 > 0.95
    assert fit(frame, **settings, group="patient").scored.own.r2 < 0.1


def test_under_time_the_members_are_refitted_on_all_rows_before_the_test():
    trained = fit(table(), target="price", time="day", folds=3, **QUICK).trained
    assert [list(member.rows) for member in trained.members] == [list(range(240))] * 3
    assert len({member.seed for member in trained.members}) == 3
    assert list(trained.held_out) == list(range(192, 240))
