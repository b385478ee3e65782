"""Scaling of the inputs and the target, and what it does to gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pipeline.engine.losses import LOG_RANGE

RECIPE_SCALER = "robust+clip"  # what `tabular` uses unless the user names one


def _deviation(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0


def _robust(values: np.ndarray) -> tuple[float, float]:
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    if high > low or not (away := np.abs(values[values != median] - median)).size:
        return median, high - low
    # A mostly constant column has no quartiles, and one wild value may be all of its range.
    return median, min(np.ptp(values) / 2, 2 * np.median(away))


# A column's raw values -> (centre, scale).
STATISTICS: dict[str, Callable[[np.ndarray], tuple[float, float]]] = {
    "none": lambda values: (0, 1),
    "max": lambda values: (0, np.abs(values).max()),
    "minmax": lambda values: (values.min(), np.ptp(values)),
    "standard": lambda values: (values.mean(), _deviation(values)),
    "robust": _robust,
    RECIPE_SCALER: _robust,
}


@dataclass(frozen=True)
class Scaler:
    """`(encoded - shift) / scale`. The encoding has already taken off each column's median."""

    name: str
    shift: np.ndarray  # (feature,)
    scale: np.ndarray  # (feature,)

    @property
    def clips(self) -> bool:
        """Whether `tabular` clips the scaled inputs for its layers."""
        return self.name == RECIPE_SCALER

    @property
    def keeps_offsets(self) -> bool:
        """Whether scaled values may differ in their later digits alone, as years do."""
        return self.name in ("none", "max")


def fit_scaler(
    name: str, matrix: np.ndarray, rows: np.ndarray, centres: np.ndarray, numeric: np.ndarray
) -> Scaler:
    """Fit on `rows` alone, in raw units. Indicator columns stay 0 and 1."""
    shift, scale = np.zeros(len(centres)), np.ones(len(centres))
    for column in np.flatnonzero(numeric):
        centre, spread = STATISTICS[name](matrix[rows, column].astype(float) + centres[column])
        shift[column], scale[column] = centre - centres[column], spread or 1
    return Scaler(name, shift, scale)


def scale_inputs(matrix: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return (matrix - shift) / scale


def soft_clip(x: Tensor) -> Tensor:
    """Close to x near zero, and never past 3."""
    return x * (1 + x.square() / 9).rsqrt()


@dataclass(frozen=True)
class TargetScale:
    centre: float = 0.0
    scale: float = 1.0
    log: bool = False  # the network learns the labels' logarithms
    log_link: bool = False  # it learns the logarithm of the labels' mean
    non_negative: bool = False

    def apply(self, target: np.ndarray) -> np.ndarray:
        return ((np.log(target) if self.log else target) - self.centre) / self.scale

    def labels(self, scaled: Tensor) -> Tensor:
        """The inverse of `apply`. In float64, which keeps small differences between big targets."""
        unscaled = scaled.double() * self.scale + self.centre
        return unscaled.clamp(max=300).exp() if self.log else unscaled

    def undo(self, outputs: Tensor) -> Tensor:
        """The prediction of an ensemble, in target units, from its (member, …) outputs."""
        means = outputs.clamp(*LOG_RANGE).exp() if self.log_link else outputs
        prediction = self.labels(means.mean(0))
        return prediction.clamp(min=0) if self.non_negative else prediction


def fit_target_scale(target: np.ndarray, scaler: str, log: bool) -> TargetScale:
    centre, scale = STATISTICS[scaler](np.log(target) if log else target)
    non_negative = log or _is_bounded_by_zero(target)
    return TargetScale(float(centre), float(scale) or 1.0, log, non_negative=non_negative)


def _is_bounded_by_zero(target: np.ndarray) -> bool:
    """Whether the labels pile up at zero, or fall away toward it.

    Labels that merely happen to be positive, such as a falling line's, may go on below zero.
    """
    lowest, low, median = np.quantile(target, [0, 0.1, 0.5])
    if lowest < 0:
        return False
    piles_up = np.count_nonzero(target == 0) >= max(3, 0.02 * len(target))
    leans_on_zero = lowest < median / 2 and target.mean() > median + 0.15 * target.std()
    # The lowest tenth of evenly spread labels covers a fifth of the way to the median.
    falls_away = lowest < median / 3 and low - lowest > 0.3 * (median - lowest)
    return bool(piles_up or leans_on_zero or falls_away)


@dataclass(frozen=True)
class Conditioning:
    """Of a linear model's mean squared error, under full-batch gradient descent."""

    condition_number: float
    stable_rate: float


def conditioning(sample: np.ndarray, scaler: Scaler, bias: bool = True) -> Conditioning:
    shift, scale = torch.from_numpy(scaler.shift), torch.from_numpy(scaler.scale)
    scaled = scale_inputs(torch.from_numpy(sample), shift, scale)
    x = (soft_clip(scaled) if scaler.clips else scaled).numpy()
    if bias:
        x = np.column_stack([x, np.ones(len(x))])
    curvatures = 2 * np.linalg.svdvals(x) ** 2 / len(x)  # the Hessian's eigenvalues, descending
    # One-hot columns add up to the bias. No step is ever taken along such a flat direction.
    lengths = np.linalg.norm(x, axis=0)
    rank = np.linalg.matrix_rank(x / np.where(lengths > 0, lengths, 1), rtol=1e-6)
    if rank == 0:
        return Conditioning(1.0, 1.0)
    flattest = max(curvatures[rank - 1], np.finfo(float).tiny ** 0.5)
    return Conditioning(float(curvatures[0] / flattest), float(2 / curvatures[0]))
