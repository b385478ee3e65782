"""How well predictions match labels. A residual is the label minus the prediction."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.serving.model import Model

COVERAGE = 0.9  # at which intervals are checked


@dataclass(frozen=True)
class Score:
    rmse: float
    mae: float
    r2: float  # NaN where the labels do not vary
    mean_residual: float


@dataclass(frozen=True)
class Coverage:
    share: float  # of the labels that the intervals hold
    width: float  # their mean


def score(actual: np.ndarray, prediction: np.ndarray, weights: np.ndarray | None = None) -> Score:
    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    residual = actual - prediction
    squared, variance = mean(residual**2), mean((actual - mean(actual)) ** 2)
    r2 = 1 - squared / variance if variance and np.ptp(actual) else math.nan
    return Score(math.sqrt(squared), mean(np.abs(residual)), r2, mean(residual))


def measure_coverage(
    model: Model,
    matrix: np.ndarray,
    uncorrected: np.ndarray,
    actual: np.ndarray,
    weights: np.ndarray,
) -> Coverage | None:
    if not model.intervals.supports(COVERAGE):
        return None
    lower, upper = model.bounds(matrix, uncorrected, COVERAGE)
    held = (lower <= actual) & (actual <= upper)
    return Coverage(*(float(np.average(each, weights=weights)) for each in (held, upper - lower)))


def paired_gain(
    errors: np.ndarray,
    rival_errors: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None = None,
    metric: str = "rmse",
) -> tuple[float, float]:
    """By how much the metric is below a rival's on the same rows, and that gain's standard error.

    The rows of a group err together, so they count as one observation.
    """
    share = weights / weights.sum()
    differences = np.abs(rival_errors) - np.abs(errors)
    if metric == "rmse":
        # rival - own = mean(rival_errors² - errors²) / (rival + own), a mean of differences too.
        both = math.sqrt(share @ errors**2) + math.sqrt(share @ rival_errors**2)
        differences = (rival_errors**2 - errors**2) / (both or 1)
    gain = float(share @ differences)
    deviations = share * (differences - gain)
    if groups is not None:
        deviations = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
    if (count := len(deviations)) < 2:
        return gain, math.inf
    return gain, math.sqrt(deviations @ deviations * count / (count - 1))
