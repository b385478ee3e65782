"""What is settled for the ensemble as a whole. The trained members are altered in a known way."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline import Regressor
from pipeline.engine.dispatch import train

FIXED = {"frequency_scale": 0.3, "hidden": (16,), "folds": 5, "correction": "none"}


@pytest.fixture
def alter_members(monkeypatch):
    """`change(weights, number, units)` gives a member's best and last weights.

    `units` has, for each input, the trend's slope that means one of the target for one of it.
    """

    def install(change):
        def altered(dataset, job, progress):
            units = job.recipe.scaler.scale / dataset.target_scale.scale
            outcomes = train(dataset, job, progress)
            pairs = [change(each.weights, number, units) for number, each in enumerate(outcomes)]
            return [
                replace(outcome, weights=best, last_weights=last)
                for outcome, (best, last) in zip(outcomes, pairs, strict=True)
            ]

        monkeypatch.setattr("pipeline.engine.workers.train", altered)

    return install


def tilted(weights, column, slope):
    slopes = weights["straight_slopes"].clone()
    slopes[column] += slope
    return weights | {"straight_slopes": slopes}


def table(rows, seed):
    """y = 3·x₅ + noise of deviation 1. The first five inputs are idle."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 6))
    return x, 3 * x[:, 5] + rng.normal(size=rows)


@pytest.mark.parametrize(
    ("best_error", "last_error"),
    [(0, 2), (2, 0), (2, -2)],
    ids=["the best", "the last", "those midway"],
)
def test_the_weights_that_predict_best_are_kept(alter_members, best_error, last_error):
    alter_members(
        lambda weights, number, units: [
            tilted(weights, 0, error * units[0]) for error in (best_error, last_error)
        ]
    )
    model = Regressor(**FIXED, lr=1e-9, epochs=1).fit(*table(600, seed=0))
    x, _ = table(1000, seed=1)
    assert np.std(model.predict(x) - 3 * x[:, 5]) < 0.3  # either other choice leaves 1 or more


@pytest.mark.parametrize("independent", [True, False])
@pytest.mark.slow
def test_intervals_are_as_wide_as_the_ensembles_error_not_a_members(alter_members, independent):
    """A member's error has the variance 1 + 1. Five independent ones leave 1 + 1/5 in their mean.

    Intervals of a member's width would then cover 90% for 80%. Members that err alike gain nothing
    from their mean, and narrower intervals would cover 68%.
    """

    def with_an_error(weights, number, units):
        column = number if independent else 0
        return [tilted(weights, column, units[column])] * 2

    alter_members(with_an_error)
    model = Regressor(**FIXED, lr=1e-9, epochs=1).fit(*table(8000, seed=2))
    x, y = table(20_000, seed=3)
    found = model.predict(x, coverage=0.8)
    variance = np.var(found["prediction"] - y)
    assert variance == pytest.approx(1.2 if independent else 2, rel=0.05)
    assert 0.76 < np.mean((found["lower"] <= y) & (y <= found["upper"])) < 0.84
