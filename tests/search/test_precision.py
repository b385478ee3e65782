"""Trials in bfloat16. Torch emulates it where the processor lacks it, so these run anywhere."""

import pytest
import torch

from pipeline import workflow
from pipeline.engine import precision
from pipeline.engine.levels import Decoded
from pipeline.engine.networks import Network, Perceptron
from tests import samples as tables

WIDE = Perceptron(3, (128, 128))


@pytest.fixture(autouse=True)
def with_bfloat16(monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda: True)


def error_of_gradients(network, rows, members=1):
    """The largest for any of the weights, relative to autograd's gradient in float64."""
    weights = {name: torch.stack([own] * members) for name, own in network.initial(0, 1.0).items()}
    x = torch.randn(members, rows, 3, generator=torch.Generator().manual_seed(0))
    _, found = network.backpropagate(weights, x, torch.ones_like)
    doubled = {name: each.double() for name, each in weights.items()}
    _, exact = Network.backpropagate(network, doubled, x.double(), torch.ones_like)
    return max((found[name] - exact[name]).norm() / exact[name].norm() for name in exact)


@pytest.mark.parametrize(
    "network", [WIDE, Perceptron(3, (128, 128), bias=False), Decoded(WIDE, 3, ())]
)
def test_a_wide_trial_has_nearly_the_true_gradients(network):
    assert 1e-4 < error_of_gradients(network.for_trials(), rows=128) < 0.03
    assert error_of_gradients(network, rows=128) < 1e-5


def test_small_products_stay_exact_however_many_members_there_are():
    assert error_of_gradients(WIDE.for_trials(), rows=64, members=4) < 1e-5


def test_the_first_and_last_layers_stay_exact(monkeypatch):
    monkeypatch.setattr(precision, "LARGE_PRODUCT", 1)
    assert error_of_gradients(Perceptron(3, (16,)).for_trials(), rows=32) < 1e-5


def test_nothing_is_emulated(monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda: False)
    assert error_of_gradients(WIDE.for_trials(), rows=128) < 1e-5


@pytest.mark.parametrize(("scaler", "rounds"), [("standard", True), ("none", False)])
def test_only_trials_on_scaled_inputs_are_rounded_and_never_the_model(scaler, rounds, monkeypatch):
    def fit():
        given = {"model": "mlp", "hidden": (8, 8), "epochs": 8, "trials": 1, "folds": 1}
        return workflow.fit(tables.task(tables.line(), scaler=scaler, **given))

    exact = fit()
    monkeypatch.setattr(precision, "LARGE_PRODUCT", 1)
    rounded = fit()
    assert (rounded.tuned.best.score != exact.tuned.best.score) == rounds
    assert rounded.tuned.best.score == pytest.approx(exact.tuned.best.score, rel=0.05)
    rows = tables.line(seed=1)
    assert list(rounded.model.predict(rows)) == list(exact.model.predict(rows))
