"""The straight part of the default model: ridge regression, with its penalty by leave-one-out."""

import numpy as np
import torch
from torch import Tensor

from pipeline.engine.losses import Loss
from pipeline.engine.networks import Weights

PENALTIES = torch.logspace(-6, 5, 23, dtype=torch.float64)  # in rows
ONWARD = 2.0  # interquartile ranges past the rows: the whole span again, for evenly spread values
TAMED = 3.0  # interquartile ranges from the median
REWEIGHTINGS = 5  # under a robust loss
DOUBT = 4.0  # squared standard errors: what the choice of checkpoints alone can seem to gain


def follow_trend(weights: Weights, x: Tensor) -> Tensor:
    """(member, row, feature) -> (member, row, 1)."""
    bounded = x.clamp(weights["trend_from"], weights["trend_to"])
    return torch.baddbmm(weights["intercept"], bounded, weights["slopes"])


def fit_trend(x: Tensor, y: Tensor, loss: Loss, bias: bool = True) -> Weights:
    """One member's fixed weights, from a sample of its own (row, feature) inputs, scaled."""
    x, y = x.double(), y.double()
    lowest, highest = x.aminmax(dim=0)
    low, median, high = torch.from_numpy(np.quantile(x.numpy(), [0.25, 0.5, 0.75], axis=0))
    # The trend stops some way past the rows, so that a wild value does bounded harm.
    onward = torch.where(high > low, ONWARD * (high - low), (highest - lowest) / 2)
    whole = lowest - onward, highest + onward
    candidates = [whole]
    # Where a few far rows would tilt the line, it may be better off not following them.
    reach = TAMED * (high - low)
    tamed_variance = x.clamp(median - reach, median + reach).var(0, correction=0)
    has_tails = (reach > 0) & (tamed_variance < 0.95 * x.var(0, correction=0))
    if has_tails.any():
        start, end = (
            (median - reach).where(has_tails, whole[0]),
            (median + reach).where(has_tails, whole[1]),
        )
        candidates.append((start, end))
    fits = [(*_robust_ridge(x.clamp(*each), y, loss, bias), each) for each in candidates]
    _, slopes, intercept, (start, end) = min(fits, key=lambda fit: fit[0])
    bounds = {"lowest": lowest, "highest": highest, "trend_from": start, "trend_to": end}
    line = {"slopes": slopes[:, None], "intercept": intercept.view(1, 1)}
    return {name: each[None] for name, each in bounds.items()} | line


def _robust_ridge(x: Tensor, y: Tensor, loss: Loss, bias: bool) -> tuple[float, Tensor, Tensor]:
    """The leave-one-out loss, the slopes and the intercept. Outliers are weighted down in turns."""
    weight = torch.ones_like(y)
    for _ in range(1 if loss.kind == "mse" else REWEIGHTINGS):
        errors, slopes, intercept = _ridge(x, y, weight, bias)
        size = errors.abs()
        size = size.clamp(min=0.1 * size.median() + 1e-12)
        weight = loss.slope(size) / size
        weight /= weight.mean()
    return float(loss.value(errors).mean()), slopes, intercept


def _ridge(x: Tensor, y: Tensor, weight: Tensor, bias: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's leave-one-out error, the slopes and the intercept, at the best penalty."""
    share = weight / len(y) * bias  # of each row in the means
    mean_x, mean_y, root = share @ x, share @ y, weight.sqrt()
    # An indicator keeps its size, so that a rare category is shrunk more than a common one.
    is_indicator = ((x == 0) | (x == 1)).all(0)
    deviation = (x - mean_x).square().mean(0).sqrt()
    deviation = torch.where(is_indicator | (deviation < 1e-12), 0.5, deviation)
    design, target = (x - mean_x) / deviation * root[:, None], (y - mean_y) * root

    # One decomposition, on the shorter side, serves every penalty.
    if len(design) < design.shape[1]:
        strengths, vectors = torch.linalg.eigh(design @ design.T)
        components = vectors * strengths.clamp(min=0).sqrt()
    else:
        strengths, vectors = torch.linalg.eigh(design.T @ design)
        components = design @ vectors  # (row, component)
    shrinkage = 1 / (strengths.clamp(min=0)[:, None] + PENALTIES)  # (component, penalty)
    residuals = target[:, None] - components @ (shrinkage * (target @ components)[:, None])
    leverages = components.square() @ shrinkage + share[:, None]
    left_out = residuals / (1 - leverages).clamp(min=1e-12)
    best = int(left_out.square().sum(0).argmin())
    if len(design) < design.shape[1]:
        slopes = design.T @ (vectors @ (shrinkage[:, best] * (target @ vectors))) / deviation
    else:
        slopes = vectors @ (shrinkage[:, best] * (target @ components)) / deviation
    return left_out[:, best] / root, slopes, mean_y - mean_x @ slopes


def trusted_share(left_over: Tensor, added: Tensor) -> float:
    """How much of what the layers add to the trend holds on rows that they were not fitted to.

    `left_over` is the target less the trend. The share falls to zero as chance comes to explain
    the agreement of the two, so that a straight truth gets a straight fit.
    """
    agreement = float(left_over @ added)
    if agreement <= 0:
        return 0.0
    slope = agreement / float(added @ added)
    unexplained = left_over - added * slope
    variance = float((unexplained * added).square().sum())
    # Past twice the slope, a member would do worse than the trend alone.
    return max(0.0, min(1 - DOUBT * variance / agreement**2, 2 * slope))
