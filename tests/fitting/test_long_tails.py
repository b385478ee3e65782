"""Amounts with a long tail and many zeros, against least squares and the known true mean."""

import numpy as np
import pandas as pd
import pytest
import torch

from pipeline import workflow
from pipeline.fitting.hedging import weigh_far_rows
from pipeline.present.findings.of_fit import describe_fit
from tests.samples import fit, task

SHORT = {"lr": 0.03, "frequency_scale": 0.3, "folds": 3, "epochs": 8, "test_fraction": 0}
NEW_ROWS = 20_000


def with_noise(columns, mean, rng):
    """A third of the labels are 0. Returns the table and each row's true mean."""
    noise = rng.lognormal(-0.125, 0.5, len(mean)) * (rng.random(len(mean)) > 0.32) / 0.68
    return pd.DataFrame(columns).assign(y=mean * noise), mean


def sales(rows, seed):
    """A sum: prices follow a long-tailed size, and many small sizes are recorded as 0."""
    rng = np.random.default_rng(seed)
    place, size = rng.integers(100, size=rows), 1000 * (1 + rng.pareto(1.5, rows)).clip(max=300)
    is_known = (size > 5000) | (rng.random(rows) > 0.4)
    columns = {
        "place": [f"place{each}" for each in place],
        "floor_area": size * is_known,
        "land": size**0.7 * rng.lognormal(2, 0.5, rows) * is_known,
    }
    return with_noise(columns, 300 * size + 4000 * place, rng)


def orders(rows, seed):
    """A sum with no categories. One input is mostly zero, and one has a flattening effect."""
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, [1.5, 1.2, 1.7], (rows, 3))
    x[:, 1] *= rng.random(rows) < 0.3
    mean = 2 * x[:, 0] + 4 * x[:, 1] + 2 * np.log1p(x[:, 2])
    return with_noise(dict(zip("abc", x.T, strict=True)), mean, rng)


def buildings(rows, seed):
    """A product of a neighbourhood's rate and a power of the area, which has gaps."""
    rates, rng = np.random.default_rng(0).lognormal(0, 0.6, 80), np.random.default_rng([1, seed])
    place, is_large = rng.integers(80, size=rows), rng.random(rows) < 0.15
    area = rng.lognormal(7.5 + 1.3 * is_large, 0.4 + 0.8 * is_large)
    columns = {
        "place": [f"place{each}" for each in place],
        "area": np.where(is_large | (rng.random(rows) > 0.2), area, np.nan),
        "units": np.ceil(area / 900 * rng.lognormal(0, 0.5, rows)),
        "land": area**0.5 * rng.lognormal(4, 1.2, rows),
    }
    return with_noise(columns, 900 * rates[place] * area**0.85, rng)


def against_least_squares(draw, seed):
    """The model, and the ratio of the two RMSEs, free of the luck of the new rows' noise."""
    (frame, _), (new, mean) = draw(2000, seed), draw(NEW_ROWS, 99)
    model = fit(frame, **SHORT).model
    line = task(frame, **SHORT).prepared.least_squares
    both = model.predict(new), line.predict(model.encode(new), np.arange(NEW_ROWS))
    own, rival = (np.mean((each - mean) ** 2 + (new["y"] - mean) ** 2) for each in both)
    return model, (own / rival) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("draw", "typical"), [(sales, 1.0), (orders, 1.01), (buildings, 0.95)])
def test_the_default_keeps_up_with_least_squares(draw, typical):
    ratios = [against_least_squares(draw, seed)[1] for seed in range(8)]
    assert np.mean(ratios) < typical and max(ratios) < 1.1


def test_a_noisy_product_gets_the_log_link_and_beats_the_line():
    model, ratio = against_least_squares(buildings, 0)
    assert model.facts["link"] == "log" and ratio < 0.97


def test_large_new_rows_follow_the_line_where_a_few_labels_spoke_against_it():
    frame, new = orders(2000, 0)[0], orders(NEW_ROWS, 99)[0]
    frame.loc[frame["a"].nlargest(3).index, "y"] *= [0, 0, 2]
    model, large = fit(frame, **SHORT).model, np.argsort(new["a"])[-10:]
    line = task(frame, **SHORT).prepared.least_squares.predict(model.encode(new), large.to_numpy())
    assert model.predict(new.iloc[large]).sum() == pytest.approx(line.sum(), rel=0.2)


def test_a_hedged_model_is_shown_by_epoch_though_its_members_stop_at_different_ones():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=600)
    frame = pd.DataFrame({"x": x, "y": x * rng.lognormal(0, 1.2, 600)})
    found = fit(frame, effort="quick", epochs=20, patience=2)
    outcomes = found.trained.outcomes
    assert "hedge" in outcomes[0].weights and len({len(each.snapshots) for each in outcomes}) > 1
    for model in found.models_by_epoch().values():
        assert np.isfinite(model.predict(frame[:5])).all()
    assert f" {float(outcomes[0].weights['hedge']):.0%} of" in describe_fit(found).facts["Hedge"]


@pytest.mark.parametrize(("truth", "noise", "taken_back"), [(0, 0.1, 0), (0, 1, 0), (1, 0.1, 1)])
def test_what_lies_far_from_the_line_is_taken_back_unless_the_labels_bear_it_out(
    truth, noise, taken_back
):
    rng = np.random.default_rng(0)
    line = torch.tensor(rng.uniform(10, 20, 1000))
    mean = line + torch.arange(1000) / 100
    y = (mean, line)[truth] + torch.tensor(rng.normal(0, noise, 1000))
    leeway, hedge = weigh_far_rows(mean, line, y, torch.ones(1000))
    assert leeway == pytest.approx(9.49) and hedge == pytest.approx(taken_back, abs=0.05)


@pytest.mark.parametrize(("sum_at_full_length", "is_log"), [(0.09, True), (0.02, False)])
def test_the_log_link_is_dropped_if_it_only_had_the_better_start(
    sum_at_full_length, is_log, monkeypatch
):
    """Pilots with known relative errors: the product's 5%, and the sum's 10% when it is short."""

    def pilot(kind, settings, prepared, folds, share):
        rows = folds[0].validation
        error = 0.1 if share < 1 else sum_at_full_length
        error = 0.05 if prepared.dataset.target_scale.log_link else error
        return rows, prepared.target[rows] * (1 + error)

    monkeypatch.setattr("pipeline.fitting.linking._pilot", pilot)
    x = np.random.default_rng(0).normal(size=2000)
    chosen = workflow.choose_link(task(pd.DataFrame({"x": x, "y": np.exp(x / 2)})))
    assert chosen.prepared.dataset.target_scale.log_link == is_log
