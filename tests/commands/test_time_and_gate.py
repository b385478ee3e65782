"""Forecasts under --time, and what it takes to become the champion."""

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.evaluation.comparison import CLEAR, compare
from pipeline.evaluation.gate import Contender, knows_newer_rows
from pipeline.settings import Settings
from pipeline.tables.reading.reader import read_table
from pipeline.tables.seen import Seen
from tests.samples import QUICK, QUICK_OPTIONS, fit, houses, line, save


def days(rows=400, seed=0):
    """y = 2x + 1, on consecutive days."""
    return line(rows, seed).assign(day=pd.date_range("2024-01-01", periods=rows))[["day", "x", "y"]]


def test_the_score_is_for_the_future_and_the_shipped_model_knows_the_last_rows():
    frame = days().assign(shop=lambda frame: np.where(frame.index >= 340, "new", "old"))
    frame["y"] += 5 * (frame["shop"] == "new")
    found = fit(
        frame, target="y", time="day", **QUICK | {"epochs": 400, "lr": 0.1, "correction": "none"}
    )
    assert found.scored.own.rmse == pytest.approx(5 * (60 / 80) ** 0.5, rel=0.05)
    assert np.abs(found.model.predict(frame[340:]) - frame["y"][340:]).max() < 0.5
    assert found.model.facts["expected_rmse"] == found.scored.own.rmse


@pytest.mark.parametrize("time", ["day", "number"])
def test_a_forecast_starts_from_the_latest_level(time):
    frame = days(860).assign(number=np.arange(860) * 1.5)[[time, "x", "y"]]
    frame["y"] += 3 * (frame.index >= 700)
    found = fit(frame[:800], time=time, epochs=10, folds=1, correction="none")
    assert np.abs(found.model.predict(frame[800:]) - frame["y"][800:]).mean() < 0.2
    shifts = [
        each.get("shifts") for m in (found.scored.model, found.model) for each in m.plan["columns"]
    ]
    assert [len(each) for each in shifts if each] == [1]  # and none before it happened


def test_the_yardsticks_repeat_each_series_own_last_value_and_last_week():
    dates = pd.date_range("2024-01-01", periods=70)
    frame = pd.DataFrame([(day, city) for day in dates for city in "ab"], columns=["day", "city"])
    frame["y"] = 100 * (frame["city"] == "b") + frame["day"].dt.day_of_week
    yardsticks = fit(frame, time="day", **QUICK).yardsticks
    # The last day learned from is a Sunday, 6, and the two weeks after it have 0 to 6.
    assert yardsticks["last_value"].rival.rmse == pytest.approx(np.mean(np.arange(7) ** 2) ** 0.5)
    assert yardsticks["last_week"].rival.rmse == 0


@pytest.mark.slow
def test_a_weekly_job_works_by_itself_and_a_worse_recipe_does_not_get_through(cli, client):
    frame = days(500)

    def job(rows, *options):
        command = "train", save(frame[:rows]), "--target=y", "--time=day", "--name=m"
        return cli(*command, *QUICK_OPTIONS, *options, "--json").json

    weeks = [job(400), job(407), job(407), job(414, "--drop=x"), job(414)]
    assert [each["promoted"] for each in weeks] == [True, True, False, False, True]
    assert "trained on newer rows" in weeks[1]["reason"] and "is worse" in weeks[3]["reason"]
    assert weeks[3]["gate"]["champion_rmse"] == pytest.approx(weeks[4]["metrics"]["test_rmse"])
    assert "fitted on all 414 rows" in cli("evaluate", "models:/m@champion", "table.csv").err
    handed = cli("train", "table.csv", "--from", f"runs:/{weeks[4]['run_id']}", "--json").json
    assert handed["metrics"]["test_rmse"] == weeks[4]["metrics"]["test_rmse"]


def test_a_champion_that_does_not_know_its_latest_time_is_dated_by_its_rows():
    frame, settings = days(), Settings(target="y", time="day")
    found = fit(frame[:300], time="day", **QUICK)
    model, seen = (
        found.model,
        Seen().trained_on(found.task.prepared.table, found.model.plan, np.arange(300)),
    )
    del model.facts["latest_time"]
    newer = [
        knows_newer_rows(read_table(frame[:n], settings), Contender(model, seen), settings)
        for n in (200, 300, 301)
    ]
    assert newer == [False, False, True]


@pytest.mark.slow
def test_a_better_recipe_wins_on_the_same_file_under_time(client):
    poor, good = (
        pipeline.run(days(), "y", time="day", name="m", drop=drop, **QUICK) for drop in (["x"], [])
    )
    assert good.promoted and "last_value_rmse" in good.metrics
    assert good.details["gate"]["champion_rmse"] == pytest.approx(poor.metrics["test_rmse"])


def test_without_time_the_headline_names_the_dates_that_it_is_for(client):
    assert '"day" from 2024-01-01 to 2024-04-09' in pipeline.run(days(100), "y", **QUICK).verdict


@pytest.mark.parametrize(
    "change", [lambda frame: frame.drop(columns="age"), lambda frame: frame.assign(age="old")]
)
def test_a_champion_is_scored_with_gaps_where_the_table_has_lost_its_column(client, change):
    frame = houses(600).fillna(40)
    old = pipeline.run(frame[:300], "price", name="m", drop=["side"], **QUICK)
    new = pipeline.run(change(frame), "price", name="m", **QUICK)
    assert new.promoted and 'cannot read "age"' in new.reason
    assert new.details["gate"]["champion_rmse"] == pytest.approx(old.metrics["test_rmse"], rel=0.2)


def test_a_model_with_other_test_rows_is_judged_on_all_of_the_champions(client):
    old = pipeline.run(houses(), "price", name="m", drop=["garden"], **QUICK)
    new = pipeline.run(houses(), "price", name="m", seed=1, **QUICK)
    gate = new.details["gate"]
    assert new.promoted and gate["rows"] == min(old.rows["test"], new.rows["test"])
    assert gate["champion_rmse"] == pytest.approx(old.metrics["test_rmse"], rel=0.1)
    assert gate["rmse"] == pytest.approx(5, rel=0.3)


def test_a_sure_gain_that_is_too_small_to_matter_promotes_nothing(client):
    frame = line(30_000, noise=1).assign(z=np.random.default_rng(5).normal(size=30_000))
    frame["y"] += 0.1 * frame["z"]  # knowing z lowers the RMSE by half a percent
    given = {"name": "m", "split_on": "all", "batch_size": 0, "folds": 1, **QUICK}
    pipeline.run(frame, "y", drop=["z"], **given)
    gate = pipeline.run(frame, "y", **given).details["gate"]
    assert gate["champion_rmse"] - gate["rmse"] > 2 * gate["standard_error"]
    assert not gate["promoted"]


def test_a_model_clearly_worse_than_the_mean_is_not_the_first_champion(client):
    backwards = QUICK | {"epochs": 1, "lr": 1e-6, "initial_weights": -1}
    result = pipeline.run(line(), "y", name="m", **backwards)
    assert (result.version, result.promoted, result.champion_version) == (1, False, None)
    assert client.get_registered_model("m").aliases == {}
    assert pipeline.run(line(), "y", name="m", **QUICK).champion_version == 2


def test_a_few_large_labels_do_not_hide_skill_and_do_not_fake_it():
    actual, ones = np.append(np.linspace(1, 50, 199), 1e5), np.ones(200)
    exact = compare(actual, actual, np.full(200, 300.0), ones)
    assert exact.gain < CLEAR * exact.standard_error and exact.standing(CLEAR) == 1
    assert compare(actual, np.full(200, 25.0), np.full(200, 300.0), ones).standing(CLEAR) == 0
