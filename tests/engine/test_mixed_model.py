"""The closed-form fits, against dense linear algebra and against known truths."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import PoissonRegressor, TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

from pipeline.engine.losses import POWERS, Loss
from pipeline.engine.mixed_model import fit_mixed
from pipeline.engine.screening import forward_selection
from tests.samples import labelled


def crossed(rows=1500, seed=0):
    """100 students with effects of deviation 1, 40 lecturers with 2, and noise of 1."""
    rng = np.random.default_rng(seed)
    student = rng.integers(100, size=rows)
    lecturer = (student // 3 + rng.integers(8, size=rows)) % 40  # each meets only a few
    x = rng.normal(size=(40, 1))[lecturer] + 0.2 * rng.normal(size=(rows, 1))
    y = rng.normal(size=100)[student] + rng.normal(0, 2, 40)[lecturer] + 3 * x[:, 0]
    return x, [1 + student, 102 + lecturer], (101, 41), y + rng.normal(size=rows)


def test_crossed_effects_solve_the_weighted_penalised_equations():
    x, codes, sizes, y = crossed()
    weight = np.random.default_rng(1).uniform(0.2, 1.8, len(y))
    weight /= weight.mean()
    fit = fit_mixed(torch.tensor(x), labelled(y, codes, sizes, weight), Loss(), bias=True)
    design = np.eye(142)[codes[0]] + np.eye(142)[codes[1]]
    rest = y - x @ fit.slopes.numpy() - float(fit.intercept)
    gram = design.T * weight @ design + np.diag(fit.penalties.numpy())
    np.testing.assert_allclose(
        fit.effects, np.linalg.solve(gram, design.T * weight @ rest), atol=0.05
    )
    assert float(fit.slopes) == pytest.approx(3, abs=0.3)


def test_a_penalty_is_the_variance_of_the_noise_over_that_of_the_effects():
    x, codes, sizes, y = crossed()
    useless = 143 + np.random.default_rng(2).integers(60, size=len(y))
    rows = labelled(y, [*codes, useless], (*sizes, 61))
    penalties = fit_mixed(torch.tensor(x), rows, Loss(), bias=True).penalties
    assert 0.5 < penalties[1] < 2 and 0.1 < penalties[102] < 0.6 and penalties[143] > 50


def test_without_its_own_pull_an_effect_is_that_of_the_other_rows():
    rng = np.random.default_rng(3)
    level = rng.integers(50, size=200)  # level 0 stands for unseen ones
    y = rng.normal(size=50)[level] + rng.normal(size=200)
    fit = fit_mixed(torch.empty(200, 0).double(), labelled(y, [level], (50,)), Loss(), bias=False)
    others = (level[:, None] == level) & ~np.eye(200, dtype=bool)
    expected = others @ y / (others.sum(1) + float(fit.penalties[1])) * (level > 0)
    np.testing.assert_allclose(fit.effects[level] - fit.own_pull[0], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "theirs"),
    [("poisson", PoissonRegressor(alpha=0)), ("tweedie", TweedieRegressor(power=1.5, alpha=0))],
)
def test_a_log_link_agrees_with_scikit_learn(kind, theirs):
    rng = np.random.default_rng(4)
    x = rng.normal(size=(3000, 2))
    y = rng.poisson(np.exp(x @ [0.8, -0.4] - 0.4)).astype(float)
    fit = fit_mixed(torch.tensor(x), labelled(y), Loss(kind), bias=True)
    np.testing.assert_allclose(fit.slopes, theirs.fit(x, y).coef_, atol=0.01)

    output = fit.output.clone().requires_grad_()
    values = Loss(kind).value(output, torch.tensor(y))
    deviance = mean_tweedie_deviance(y, fit.output.exp(), power=POWERS[kind])
    assert values.mean().item() == pytest.approx(deviance)
    positive = y > 0  # autograd cannot pass 0 log 0
    [slope] = torch.autograd.grad(values.sum(), output)
    expected = Loss(kind).slope(fit.output, torch.tensor(y))
    torch.testing.assert_close(slope[positive], expected[positive])


def test_selection_finds_the_inputs_that_matter_and_none_in_noise():
    rng = np.random.default_rng(5)
    x, noise = torch.tensor(rng.normal(size=(200, 1000))), torch.tensor(rng.normal(size=200))
    weight = torch.ones_like(noise)
    assert sorted(forward_selection(x, x[:, [3, 500, 999]].sum(1) + noise, weight)) == [3, 500, 999]
    assert forward_selection(x, noise, weight) == []
