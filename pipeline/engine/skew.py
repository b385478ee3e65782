"""Skewed inputs on a logarithmic scale, where their small values differ as much as their large."""

import numpy as np
import torch
from torch import Tensor

from pipeline.engine.networks import DTYPE, Weights

SKEWED = 1.0  # the skewness from which the logarithm is tried
EVENED = 0.7  # of the skewness, which is the most that it may leave


def fit_logarithms(x: np.ndarray, zeros: np.ndarray) -> Weights:
    """For a (row, feature) sample, with each input's raw 0 at `zeros`. Empty if none is skewed.

    The logarithm is ±log(1 + |x - origin| / knee), which takes zeros and negative values too.
    """
    origin, centre = np.zeros((2, x.shape[1]))
    knee, scale = np.ones((2, x.shape[1]))
    logged = np.zeros(x.shape[1])
    for place in np.flatnonzero(np.abs(_skewness(x)) > SKEWED):
        values = x[:, place]
        is_amount = values.min() > zeros[place] - 1e-5
        start = zeros[place] if is_amount else np.median(values)
        away = np.abs(values - start)
        if not (away > 1e-5).any():
            continue
        low, middle = np.quantile(away[away > 1e-5], [0.05, 0.5])
        bend = low / 2 if is_amount else middle
        logs = np.sign(values - start) * np.log1p(away / bend)
        if abs(_skewness(logs)) < EVENED * abs(_skewness(values)):
            logged[place], origin[place], knee[place] = 1, start, bend
            # About an interquartile range, but never so small that rare values are all clipped.
            centre[place], scale[place] = logs.mean(), max(1.35 * logs.std(), np.ptp(logs) / 8)
    fitted = {"on": logged, "origin": origin, "knee": knee, "centre": centre, "scale": scale}
    tensors = {f"log_{name}": torch.tensor(row[None], dtype=DTYPE) for name, row in fitted.items()}
    return tensors if logged.any() else {}


def with_logarithms(weights: Weights, x: Tensor) -> Tensor:
    if "log_on" not in weights:
        return x
    away = ((x - weights["log_origin"]) / weights["log_knee"]).clamp(-1e30, 1e30)
    logs = (away.abs().log1p() * away.sign() - weights["log_centre"]) / weights["log_scale"]
    return torch.where(weights["log_on"] > 0, logs, x)


def _skewness(x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(0)
    squares = centred * centred
    return (squares * centred).mean(0) / (squares.mean(0) ** 1.5 + 1e-30)
