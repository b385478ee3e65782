"""`Tabular`'s forward pass against a plain NumPy version, one member and one row at a time."""

import numpy as np
import pytest
import torch

from pipeline.engine.losses import Loss
from pipeline.engine.tabular_network import Tabular
from tests.samples import labelled

NETWORKS = {
    "mixed inputs": Tabular(4, numeric=(0, 3), hidden=(6, 5)),
    "indicators alone": Tabular(3, numeric=(), hidden=(6,)),
    "no bias": Tabular(4, numeric=(1, 2), hidden=(6, 5), bias=False),
    "no clip": Tabular(4, numeric=(0, 3), hidden=(6, 5), clips=False),
    "a wide first layer": Tabular(14, numeric=tuple(range(12)), hidden=(5, 4, 3)),
    "more numbers than are embedded": Tabular(52, numeric=tuple(range(51)), hidden=(4,)),
}


def member(network, seed):
    """Weights as after some training: none is still zero or one. Its rows lie within ±2."""
    rng = np.random.default_rng(seed)
    x = torch.tensor(rng.uniform(-2, 2, (80, network.inputs)))
    weights = {
        name: each.detach().double() + torch.tensor(rng.normal(0, 0.3, each.shape))
        for name, each in network.initial(seed, frequency_scale=0.5).items()
    }
    return weights | network.prefitted(x, labelled(x.sum(1) + 1), Loss())


def forward(network, members, x):
    """`x` is (member, row, feature)."""
    stacked = {name: torch.stack([each[name] for each in members]) for name in members[0]}
    return network(stacked, torch.tensor(x)).numpy()


def plain_forward(network, weights, row):
    w = {name: each.numpy() for name, each in weights.items()}
    trend = w["intercept"][0] + sum(
        np.clip(row, w[f"{part}_from"][0], w[f"{part}_to"][0]) @ w[f"{part}_slopes"]
        for part in ("straight", "shaped")
    )
    if network.clips:
        row = np.clip(row, w["rows_from"][0], w["rows_to"][0])
        row = row / np.sqrt(1 + (row / 3) ** 2)
    features = list(row)
    for number, column in enumerate(np.nonzero(w["picker"])[1]):
        angles = w["radians"].item() * w["frequency"][number, :, 0] * row[column]
        features.extend(w["mix"][number] @ np.cos(angles + w["phase"][number, :, 0]))
    units = np.array(features) * w["gain"][:, 0] * min(1, 48 / len(features))
    for layer in range(len(network.hidden) + 1):
        if layer:
            units = units / (1 + np.exp(-units))  # SiLU
        units = units @ w[f"weight{layer}"] + (w[f"bias{layer}"][0] if network.bias else 0)
    return (units + w["trend_share"].item() * trend).item()


@pytest.mark.parametrize("name", NETWORKS)
def test_each_member_gives_what_the_plain_version_gives(name):
    network = NETWORKS[name]
    members = [member(network, seed) for seed in range(3)]
    # Within the training rows, past them, and past where the trend stops.
    spread = np.repeat([1, 4, 20], 4)[:, None]
    x = np.random.default_rng(9).normal(size=(3, 12, network.inputs)) * spread
    expected = [
        [plain_forward(network, weights, row) for row in rows]
        for weights, rows in zip(members, x, strict=True)
    ]
    np.testing.assert_allclose(forward(network, members, x), expected, rtol=1e-9, atol=1e-9)


def test_past_the_training_rows_only_the_trend_moves_and_then_nothing():
    network = NETWORKS["mixed inputs"]
    weights = member(network, seed=0) | {"trend_share": torch.ones(1, 1).double()}
    x = np.zeros((1, 4, 4))
    x[0, :, 0] = [2, 3, 1e3, 1e9]
    [[edge, beyond, far, wild]] = forward(network, [weights], x)
    assert beyond - edge == pytest.approx(1, abs=1e-4)  # the slope of the truth
    assert far == wild


def test_damping_keeps_that_share_of_the_difference_from_the_trend():
    network = NETWORKS["mixed inputs"]
    weights = member(network, seed=1)
    x = np.random.default_rng(2).uniform(-2, 2, (1, 10, 4))
    trend, whole = x.sum(2) + 1, forward(network, [weights], x)
    damped = forward(network, [network.damped(weights, 0.25)], x)
    np.testing.assert_allclose(damped, trend + 0.25 * (whole - trend), atol=1e-4)
