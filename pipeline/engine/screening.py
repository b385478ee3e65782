"""Finding the few inputs that matter among many."""

import math

import torch
from torch import Tensor

MOST_SELECTED = 60
PATIENCE = 6  # steps that gain nothing


def forward_selection(x: Tensor, y: Tensor, weight: Tensor) -> list[int]:
    """Adds the input that explains most of what is left, while chance could not have done as well.

    Of p useless inputs, the k-th best lowers n log(squared error) by about 2 log(p / k). A step
    must gain that, and 2 for its slope as in Akaike's criterion.
    """
    rows, inputs = x.shape
    x, residual = _centred(x, weight), _centred(y[:, None], weight)[:, 0]
    basis = x[:, :0]  # orthonormal, and spans the chosen inputs
    fresh = x.new_ones(inputs)  # each input's squared length outside the basis
    chosen: list[int] = []
    cost, lowest, best = 0.0, 0.0, 0
    while len(chosen) < min(MOST_SELECTED, rows // 5, inputs, best + PATIENCE):
        gains = (residual @ x).square() / fresh.clamp(min=1e-6) * (fresh > 1e-6)
        chosen.append(int(gains.argmax()))
        direction = x[:, chosen[-1]] - basis @ (x[:, chosen[-1]] @ basis)
        direction /= direction.norm() + 1e-30
        basis = torch.column_stack([basis, direction])
        residual = residual - direction * (direction @ residual)
        fresh -= (direction @ x).square()
        cost += 2 * math.log(inputs / len(chosen)) + 2
        if (criterion := rows * math.log(residual @ residual + 1e-12) + cost) < lowest:
            lowest, best = criterion, len(chosen)
    return chosen[:best]


def bends_beyond_chance(x: Tensor, residual: Tensor, weight: Tensor) -> Tensor:
    """(feature,): whether an input's distance from its middle goes with the residual."""
    distances = _centred((x - x.median(0).values).abs(), weight)
    correlations = _centred(residual[:, None], weight)[:, 0] @ distances
    return len(x) * correlations.square() > 2 * math.log(x.shape[1])


def _centred(x: Tensor, weight: Tensor) -> Tensor:
    """Columns of length 1, whose products are weighted correlations."""
    centred = (x - weight @ x / weight.sum()) * weight.sqrt()[:, None]
    return centred.div_(centred.norm(dim=0) + 1e-12)
