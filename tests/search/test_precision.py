"""Trials in bfloat16. Torch emulates it where the processor lacks it, so these run anywhere."""

import pytest
import torch

from pipeline import workflow
from pipeline.engine import dispatch, networks
from pipeline.engine.levels import Decoded
from pipeline.engine.networks import Network, Perceptron
from tests import samples as tables

WIDE = Perceptron(3, (128, 128))


def error_of_gradients(network, rows):
    """The largest for any of the weights, relative to autograd's gradient in float64."""
    weights = {name: own[None] for name, own in network.initial(0, 1.0).items()}
    x = torch.randn(1, rows, 3, generator=torch.Generator().manual_seed(0))
    _, found = network.backpropagate(weights, x, torch.ones_like)
    doubled = {name: each.double() for name, each in weights.items()}
    _, exact = Network.backpropagate(network, doubled, x.double(), torch.ones_like)
    return max((found[name] - exact[name]).norm() / exact[name].norm() for name in exact)


@pytest.mark.parametrize(
    "network", [WIDE, Perceptron(3, (128, 128), bias=False), Decoded(WIDE, 3, ())]
)
def test_a_wide_trial_has_nearly_the_true_gradients(network):
    assert 1e-4 < error_of_gradients(network.rounded(128), rows=128) < 0.03
    assert error_of_gradients(network, rows=128) < 1e-5


def test_only_large_products_between_hidden_layers_are_rounded():
    network = Decoded(Perceptron(4000, (128, 128, 16, 4000)), 4000, ())
    assert network.rounded(rows=20).rounded_layers == ()
    assert network.rounded(rows=92).rounded_layers == (1, 3)
    assert network.rounded(rows=10_000).rounded_layers == (1, 2, 3)


@pytest.mark.parametrize(
    ("scaler", "in_hardware", "rounds"),
    [("standard", True, True), ("standard", False, False), ("none", True, False)],
)
def test_only_trials_are_rounded_and_never_the_model(scaler, in_hardware, rounds, monkeypatch):
    def fit():
        given = {"model": "mlp", "hidden": (8, 8), "epochs": 8, "trials": 1, "folds": 1}
        return workflow.fit(tables.task(tables.line(), scaler=scaler, **given))

    exact = fit()
    monkeypatch.setattr(networks, "LARGE_PRODUCT", 1)
    monkeypatch.setattr(dispatch, "has_bfloat16", lambda: in_hardware)
    rounded = fit()
    assert (rounded.tuned.best.score != exact.tuned.best.score) == rounds
    assert rounded.tuned.best.score == pytest.approx(exact.tuned.best.score, rel=0.05)
    rows = tables.line(seed=1)
    assert list(rounded.model.predict(rows)) == list(exact.model.predict(rows))
