"""Intervals are judged by the labels of new rows, drawn from the same known law."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

from pipeline.evaluation.calibration import calibrate
from pipeline.evaluation.horizons import measure_horizon
from pipeline.settings import Generator
from pipeline.tables.generator import generate
from tests.samples import QUICK, fit, houses, line

GRID = pd.DataFrame({"x": np.linspace(0, 1, 21)})


def misses(model, fresh, coverage=0.9):
    """Whether each label lies below its interval, and whether above."""
    bounds, labels = model.predict(fresh, coverage), fresh[model.plan["target"]]
    return pd.DataFrame({"below": labels < bounds["lower"], "above": labels > bounds["upper"]})


def widths(model, rows):
    bounds = model.predict(rows, 0.9)
    return (bounds["upper"] - bounds["lower"]).to_numpy()


def test_intervals_cover_both_halves_where_the_noise_grows():
    noisy = {"rows": 5000, "noise_scale": 0.05, "noise_growth": 9}
    model = fit(generate(Generator(**noisy)).data, **QUICK).model
    fresh = generate(Generator(**noisy, seed=1)).data
    for aim in (0.5, 0.9):
        bounds = model.predict(fresh, aim)
        held = fresh["y"].between(bounds["lower"], bounds["upper"])
        assert list(held.groupby(fresh["x"] > 0.5).mean()) == pytest.approx([aim, aim], abs=0.04)


def test_too_few_rows_for_a_coverage_is_said():
    model = fit(line(25), **QUICK).model
    assert (model.predict(GRID, 0.9)["upper"] > model.predict(GRID)).all()
    with pytest.raises(ValueError, match="needs 99 validation rows, and this model has 25"):
        model.predict(GRID, 0.99)


def test_a_log_targets_intervals_are_relative_at_both_ends():
    def wide(seed):
        frame = line(6000, seed, noise=0.1)
        return frame.assign(y=np.exp(3 * frame["y"]))

    fresh = wide(1)
    bounds = fit(wide(0), **QUICK, target_transform="log").model.predict(fresh, 0.9)
    held = fresh["y"].between(bounds["lower"], bounds["upper"])
    ends = [held[fresh["x"] < 0.05].mean(), held[fresh["x"] > 0.95].mean()]
    assert ends == pytest.approx([0.9, 0.9], abs=0.06)


@pytest.mark.parametrize("coverage", [0.8, 0.9])
def test_misses_are_split_evenly_where_the_skew_turns_round(coverage):
    def skewed(seed):
        frame, rng = line(8000, seed, noise=0), np.random.default_rng(seed + 10)
        noise = rng.exponential(0.1, 8000) - 0.1
        return frame.assign(y=frame["y"] + np.where(frame["x"] < 0.5, noise, -noise))

    fresh, tail = skewed(1), (1 - coverage) / 2
    found = misses(fit(skewed(0), **QUICK).model, fresh, coverage)
    for end in (fresh["x"] < 0.3, fresh["x"] > 0.7):
        assert list(found[end].mean()) == pytest.approx([tail, tail], abs=0.03)


def test_a_pile_of_zeros_is_inside_the_intervals_and_the_coverage_is_still_that_asked_for():
    def claims(seed):
        rng = np.random.default_rng(seed)
        x = rng.random(6000)
        return pd.DataFrame({"x": x, "y": (rng.random(6000) < 0.6) * rng.gamma(2, 1 + 4 * x)})

    found, fresh = fit(claims(0), **QUICK), claims(1)
    model = replace(found.model, facts=found.model.facts | {"non_negative": True})
    model = calibrate(found.task.prepared, found.trained, model)
    assert (model.predict(fresh, 0.9)["lower"] == 0).all()
    by_fifth = misses(model, fresh)["above"].groupby(pd.qcut(fresh["x"], 5)).mean()
    assert list(by_fifth) == pytest.approx([0.1] * 5, abs=0.03)


def test_every_level_is_covered_where_twenty_differ_in_their_noise():
    def shops(seed):
        frame, rng = line(8000, seed, noise=0), np.random.default_rng(seed + 10)
        shop = rng.integers(0, 20, 8000)
        noisy = frame["y"] + rng.normal(0, 0.1 * 1.12**shop)
        return frame.assign(shop=[f"s{n}" for n in shop], y=noisy)

    fresh = shops(1)
    found = misses(fit(shops(0), **QUICK, target="y").model, fresh)
    assert found.any(axis=1).groupby(fresh["shop"]).mean().between(0.04, 0.17).all()


def test_new_groups_are_covered_after_twenty_groups():
    def clinics(groups, each, seed):
        rng, group = np.random.default_rng(seed), np.repeat(np.arange(groups), each)
        *traits, own = rng.normal(size=(5, groups))[:, group]
        frame = pd.DataFrame(np.transpose(traits)).add_prefix("x")
        return frame.assign(g=group, y=traits[0] + own + rng.normal(0, 0.3, len(group)))

    fresh = clinics(2000, 1, seed=99)
    models = [fit(clinics(20, 30, seed), **QUICK, group="g").model for seed in range(12)]
    assert 0.05 < np.mean([misses(each, fresh).any(axis=1).mean() for each in models]) < 0.14


def test_an_interval_widens_beyond_an_inputs_range_and_only_there():
    frame = houses(600)
    frame.loc[:4, "age"] = 999_999  # the way to a wild value is not known ground
    model, row = fit(frame, **QUICK).model, houses(1, seed=1).assign(age=40)
    usual = widths(model, row)[0]
    edge, near, far = (widths(model, row.assign(area=area))[0] for area in (202, 400, -999_999))
    assert edge < 1.2 * usual and 10 * usual < near < far
    assert widths(model, row.assign(age=50_000))[0] > 3 * usual


def test_an_unseen_level_is_as_uncertain_as_the_levels_differ():
    def towns(rows, count, seed):
        frame, rng = line(rows, seed), np.random.default_rng(seed + 10)
        town = rng.integers(0, count, rows)
        names = {"town": [f"t{seed} {n}" for n in town], "side": rng.choice(["a", "b"], rows)}
        effects = [NormalDist().inv_cdf((n + 0.5) / count) for n in town]
        return frame.assign(**names, y=frame["y"] + effects)

    frame = towns(2000, 30, seed=0)
    model = fit(frame, **QUICK | {"epochs": 300}, target="y").model
    assert 0.06 < misses(model, towns(3000, 1000, seed=1)).any(axis=1).mean() < 0.14
    assert widths(model, frame).mean() < 0.4
    assert widths(model, frame.assign(side="c")).mean() < 0.4  # a column without an effect


def series(seed, step, days=700, shops=1):
    """A row a day for each shop, with noise of 1 around a level of its own that takes steps."""
    rng = np.random.default_rng(seed)
    level = rng.normal(0, step, (days, shops)).cumsum(0).ravel()
    x, noise = rng.normal(size=(2, days * shops))
    day = np.repeat(np.arange(days), shops)
    dated = {"date": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"), "x": x}
    return pd.DataFrame(dated).assign(y=100 + level + 2 * x + noise)


@pytest.mark.parametrize("time", ["date", "number", None])
@pytest.mark.slow
def test_intervals_widen_with_the_horizon_and_cover_a_wandering_level(time):
    missed, growth = [], []
    for seed in range(8):
        frame = series(seed, step=0.5)
        if time == "number":
            frame["date"] = np.arange(700) / 4
        model = fit(frame[:640], **QUICK, time=time and "date").model
        missed.append(misses(model, frame[640:]).any(axis=1).mean())
        ahead = widths(model, frame[640:].assign(x=0.0))
        growth.append(ahead[-1] / ahead[0])
    assert 0.02 < np.mean(missed) < 0.2 and np.median(growth) > 1.15


@pytest.mark.parametrize("time", ["date", None])
def test_neither_a_steady_trend_nor_a_real_season_widens_the_intervals(time):
    frame, day = series(0, step=0, days=1600), np.arange(1600)
    frame["y"] += day / 100 + 5 * np.sin(2 * np.pi * day / 365.25)
    model = fit(frame[:1400], **QUICK | {"epochs": 100}, time=time).model
    assert widths(model, frame[1400:]).mean() == pytest.approx(2 * 1.645, rel=0.15)
    assert model.facts["dates"] == {"column": "date", "first": "2020-01-01", "last": "2023-10-31"}


def test_a_column_of_times_is_not_taken_for_a_season_by_its_name():
    frame, hour = series(0, step=0), np.arange(700.0)
    frame = frame.assign(date=hour, y=frame["y"] + 5 * np.sin(hour / 15) * (hour < 300))
    found = fit(frame, **QUICK, time="date")  # a season's last year would be left out as memorised
    model, (clock, *others) = found.model, found.model.plan["columns"]

    def doubts(name):
        named = replace(model, plan=model.plan | {"columns": [clock | {"name": name}, *others]})
        return measure_horizon(found.shipped.prepared, named, model.intervals, 0, [], None)

    assert doubts("time (hour of year)") == doubts("time")


def test_shops_that_each_wander_their_own_way_are_covered():
    frame = series(0, step=0.3, days=130, shops=30)
    frame = frame.assign(shop=np.tile([f"s{n}" for n in range(30)], 130))
    model = fit(frame[:3000], **QUICK | {"epochs": 100}, target="y").model
    assert 0.02 < misses(model, frame[3000:]).any(axis=1).mean() < 0.17


@pytest.mark.parametrize("given", [{}, {"time": "date"}, {"time": "date", "drop": ("date",)}])
@pytest.mark.parametrize("days", [3, 40])
def test_a_table_of_few_dates_has_finite_intervals(given, days):
    frame = series(0, step=1, days=days, shops=120 // days)
    later = frame.assign(date=frame["date"] + pd.Timedelta(days=50))
    assert np.isfinite(fit(frame, **QUICK, **given).model.predict(later, 0.8)).all(axis=None)
