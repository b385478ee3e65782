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
    origin, centre, gain = np.zeros((3, x.shape[1]))
    knee = np.ones(x.shape[1])
    has_three_values = ((x.min(0) < x) & (x < x.max(0))).any(0)
    for place in np.flatnonzero(has_three_values & (np.abs(skewness(x)) > SKEWED)):
        values = x[:, place]
        is_amount = values.min() > zeros[place] - 1e-5
        start = zeros[place] if is_amount else np.median(values)
        away = np.abs(values - start)
        if not (away > 1e-5).any():
            continue
        low, middle = np.quantile(away[away > 1e-5], [0.05, 0.5])
        knees = [low / 2 if is_amount else middle]
        if is_amount and away.min() > 1e-5:  # all but a true logarithm: a power law becomes a line
            knees.append(low / 50)
        tried = np.sign(values - start)[:, None] * np.log1p(away[:, None] / knees)
        best = np.abs(skewness(tried)).argmin()
        bend, logs = knees[best], tried[:, best]
        if abs(skewness(logs)) < EVENED * abs(skewness(values)):
            origin[place], knee[place], centre[place] = start, bend, logs.mean()
            # About an interquartile range, but never so small that rare values are all clipped.
            gain[place] = 1 / max(1.35 * logs.std(), np.ptp(logs) / 8)
    fitted = {"origin": origin, "knee": knee, "centre": centre, "gain": gain, "off": gain == 0}
    tensors = {f"log_{name}": torch.tensor(row[None], dtype=DTYPE) for name, row in fitted.items()}
    return tensors if gain.any() else {}


def with_logarithms(weights: Weights, x: Tensor) -> Tensor:
    if "log_gain" not in weights:
        return x
    # Every step does this, so it works in place, and multiplies where `torch.where` would be slow.
    away = x - weights["log_origin"]
    logs = away.abs().add_(weights["log_knee"]).log_().sub_(weights["log_knee"].log())
    logs = logs.mul_(away.sign()).sub_(weights["log_centre"]).mul_(weights["log_gain"])
    return logs.addcmul_(x, weights["log_off"])


def skewness(x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(0)
    squares = centred * centred
    return (squares * centred).mean(0) / (squares.mean(0) ** 1.5 + 1e-30)


def kurtosis(deviations: np.ndarray, weights: np.ndarray | None = None) -> float:
    """mean(d⁴) / mean(d²)², or 0 if all are 0. The higher, the more a few rows decide mean(d²)."""
    if not (squared := np.average(deviations**2, weights=weights)):
        return 0.0
    return float(np.average((deviations**2 / squared) ** 2, weights=weights))
