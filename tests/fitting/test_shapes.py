"""Columns and targets of the kinds that real tables have, against known truths."""

import numpy as np
import pandas as pd
import pytest
import torch

from pipeline.engine.scalers import fit_target_scale
from pipeline.errors import PipelineError
from tests.samples import QUICK, fit, places, task

SHORT = {"lr": 0.03, "frequency_scale": 0.3, "folds": 3, "test_fraction": 0}


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def table(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def own_network(inputs):
    return torch.nn.Linear(inputs, 1)


@pytest.mark.parametrize(
    "given",
    [
        {**SHORT, "epochs": 4},
        QUICK,
        {"model": "mlp", "lr": 0.003, "epochs": 8, "folds": 2},
        {"model": f"{__name__}:own_network", "lr": 0.03, "epochs": 8, "folds": 2},
    ],
    ids=["tabular", "linear", "mlp", "own"],
)
def test_every_kind_of_model_learns_every_level_and_pools_a_new_one(given):
    model, new = fit(places(3000, 200), **given).model, places(2000, 200, seed=1)
    assert rmse(model.predict(new) - new["y"]) < 1.15  # the noise is 1, and 32 levels leave 4.6
    pooled = model.predict(new.assign(place="unheard of")) - new["x"]
    assert abs(pooled.mean() - new["y"].mean()) < 1


def test_the_yardstick_and_the_equation_have_every_level():
    found, new = fit(places(3000, 200), **QUICK), places(50, 200, seed=1)
    assert found.yardsticks["least_squares"].rival.rmse < 1.15
    line = found.coefficients
    effects = np.array([line.weights[f"place = {place}"] for place in new["place"]])
    by_hand = line.intercept + line.weights["x"] * new["x"] + effects
    np.testing.assert_allclose(by_hand, found.model.predict(new), atol=1e-4)


def test_an_unseen_level_gets_a_wider_interval():
    model, new = fit(places(3000, 200), **QUICK).model, places(1000, 200, seed=1)
    told = model.predict(new.assign(place="unheard of"), coverage=0.9)
    assert new["y"].between(told["lower"], told["upper"]).mean() == pytest.approx(0.9, abs=0.05)


def test_rare_levels_are_trusted_no_more_than_new_rows_bear_out():
    frame, new = places(1500, 600, noise=5), places(6000, 600, seed=1, noise=5)
    prediction = fit(frame, **QUICK).model.predict(new)
    assert 0.95 < np.polyfit(prediction, new["y"], 1)[0] < 1.3  # under 1 is too much trust


def test_a_level_can_change_the_slope_of_another_input():
    def draw(seed):
        frame = places(2500, 50, seed, noise=0.3)
        return frame.assign(
            y=frame["y"] + frame["x"] * (frame["place"].str[5:].astype(int) % 5 - 2)
        )

    new = draw(1)
    assert rmse(fit(draw(0), **SHORT).model.predict(new) - new["y"]) < 0.6  # one slope leaves 1.45


def test_weights_decide_the_trend_and_the_levels():
    frame = places(1500, 50)
    spoilt = places(1500, 50, seed=1).assign(y=lambda rows: 10 * rows["x"] - rows["y"])
    both = pd.concat([frame.assign(w=1.0), spoilt.assign(w=1e-4)])
    model = fit(both, target="y", weight="w", **SHORT, epochs=1).model
    assert rmse(model.predict(frame) - frame["y"]) < 1.1


def test_holidays_paydays_and_weekdays_are_learned_for_the_years_to_come():
    days = pd.date_range("2010-01-01", "2017-12-31")
    truth = (
        5.0 * (days.day_of_week == 2)
        + 8 * (days.day == 15)
        - 30 * (days.strftime("%m%d") == "1225")
    )
    frame = pd.DataFrame(
        {"day": days, "y": truth + np.random.default_rng(0).normal(size=len(days))}
    )
    errors = fit(frame[:-365], **SHORT, epochs=5).model.predict(frame[-365:]) - truth[-365:]
    assert rmse(errors) < 0.7 and abs(errors[-7]) < 4


@pytest.mark.parametrize("multiplies", [True, False])
@pytest.mark.slow
def test_the_link_follows_the_truth_and_predictions_are_means(multiplies):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(4000, 3))
    mean = x.prod(1) if multiplies else x.sum(1)
    y = (
        mean * rng.lognormal(-0.045, 0.3, 4000)
        if multiplies
        else mean + rng.uniform(-0.1, 0.1, 4000)
    )
    model = fit(table(x, y)[:1000], **SHORT, correction="none").model
    prediction = model.predict(table(x, y)[1000:])
    assert model.facts["link"] == ("log" if multiplies else "identity")
    assert rmse(prediction / mean[1000:] - 1) < 0.06
    assert np.mean(prediction / mean[1000:]) == pytest.approx(1, abs=0.025)  # medians are 0.956


def test_a_poisson_line_has_the_true_coefficients():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(4000, 2))
    frame = table(x, rng.poisson(np.exp(1 + 0.5 * x[:, 0] - 0.3 * x[:, 1])))
    line = fit(frame, model="linear", loss="poisson", lr=0.05, epochs=150).coefficients
    assert [line.intercept, *line.weights.values()] == pytest.approx([1, 0.5, -0.3], abs=0.03)
    with pytest.raises(PipelineError, match="0 or more, and it is not in 4,000"):
        task(frame.assign(y=-1 - frame["y"]), loss="poisson")


@pytest.mark.parametrize(
    ("draw", "bounded"),
    [
        (lambda rng: rng.poisson(1, 500), True),
        (lambda rng: rng.lognormal(10, 0.7, 500), True),
        (lambda rng: rng.weibull(2.5, 500), True),
        (lambda rng: rng.uniform(1, 50, 500), False),
        (lambda rng: rng.normal(100, 5, 500), False),
        (lambda rng: rng.poisson(1, 500) - (np.arange(500) < 9), False),
    ],
)
def test_zero_is_a_bound_only_where_the_labels_show_one(draw, bounded):
    target = draw(np.random.default_rng(2)).astype(float)
    assert fit_target_scale(target, "standard", log=False).non_negative == bounded


def test_a_line_through_counts_predicts_nothing_negative():
    x = np.random.default_rng(3).normal(size=(300, 1))
    frame = table(x, np.round(3 * x[:, 0]).clip(0))
    assert fit(frame, **QUICK, correction="none").model.predict(frame).min() == 0


def test_a_few_inputs_are_found_among_many_and_followed_past_the_rows():
    rng = np.random.default_rng(4)
    x = rng.normal(size=(700, 400))
    x[200:, 0] *= 2
    frame = table(x, x[:, :4].sum(1) + rng.normal(0, 0.5, 700))
    model = fit(frame[:200], **SHORT, epochs=3).model
    assert rmse(model.predict(frame[200:]) - frame["y"][200:]) < 0.65  # ridge leaves 2


def test_layers_that_learn_alone_hand_over_to_the_trend_past_the_rows():
    rng = np.random.default_rng(5)
    x = np.c_[rng.random((2700, 2)), rng.random((2700, 130)) < 0.1]
    frame = table(x, 10 * x[:, 0] + 3 * np.sin(9 * x[:, 1]))
    model = fit(frame, **SHORT | {"folds": 1}, epochs=6).model
    near, far = (model.predict(frame[:200].assign(x0=value)) for value in (1.0, 1.5))
    assert np.mean(far - near) == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize("wild", [False, True])
def test_a_line_goes_on_through_mostly_zero_inputs(wild):
    rng = np.random.default_rng(6)
    x = (rng.random((4000, 6)) < 0.012) * rng.lognormal(3, 1, (4000, 6))
    frame = table(x, 0.2 * x.sum(1) + rng.normal(size=4000))
    frame.loc[0, "x0"] += 1e6 * wild
    model = fit(frame[:1500], **SHORT, epochs=3, correction="none").model
    assert rmse(model.predict(frame[1500:]) - frame["y"][1500:]) < 1.2
    far = frame[:1].assign(x0=0.0, x1=2.5 * x[:1500, 1].max(), x2=0.0, x3=0.0, x4=0.0, x5=0.0)
    assert model.predict(far) == pytest.approx(0.2 * far["x1"].to_numpy(), rel=0.1)


@pytest.mark.parametrize("model", ["linear", "mlp", "tabular", f"{__name__}:own_network"])
def test_an_input_that_no_member_saw_vary_has_no_effect(model):
    given = {"target": "y", "model": model, "lr": 0.01, "epochs": 2, "folds": 1, "test_fraction": 0}
    frame = places(200, 3).assign(flag=0.0)
    for row in frame.index:  # until the one flagged row only validates
        flagged = frame.assign(flag=9.0 * (frame.index == row))
        if row in task(flagged, **given).prepared.split.search.validation:
            break
    fitted = fit(flagged, **given).model
    assert [column["name"] for column in fitted.plan["columns"]] == ["flag", "place", "x"]
    np.testing.assert_allclose(fitted.predict(frame.assign(flag=9.0)), fitted.predict(frame))
