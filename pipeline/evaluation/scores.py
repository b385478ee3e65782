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


def score(actual: np.ndarray, prediction: np.ndarray) -> Score:
    residual = actual - prediction
    squared, variance = float(np.mean(residual**2)), float(actual.var())
    r2 = 1 - squared / variance if variance else math.nan
    return Score(math.sqrt(squared), float(np.abs(residual).mean()), r2, float(residual.mean()))


def measure_coverage(
    model: Model, matrix: np.ndarray, prediction: np.ndarray, actual: np.ndarray
) -> Coverage | None:
    if not model.intervals.supports(COVERAGE):
        return None
    lower, upper = model.bounds(matrix, prediction, COVERAGE)
    held = (lower <= actual) & (actual <= upper)
    return Coverage(float(held.mean()), float(np.mean(upper - lower)))


def rmse_gain(
    errors: np.ndarray, rival_errors: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """By how much the RMSE is below a rival's on the same rows, and that gain's standard error.

    The rows of a group err together, so they count as one observation.
    """
    own, rival = math.sqrt(np.mean(errors**2)), math.sqrt(np.mean(rival_errors**2))
    # rival - own = mean(rival_errors² - errors²) / (rival + own), a mean of paired differences.
    differences = (rival_errors**2 - errors**2) / (rival + own or 1)
    deviations = differences - differences.mean()
    if groups is not None:
        deviations = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
    if (count := len(deviations)) < 2:
        return rival - own, math.inf
    return rival - own, math.sqrt(deviations @ deviations * count / (count - 1)) / len(errors)
