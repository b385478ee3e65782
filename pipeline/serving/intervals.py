"""Conformal intervals, whose width follows a small model of the absolute residual."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Intervals:
    """log width = level + a piecewise-linear term for the prediction and for a few inputs."""

    level: float
    inputs: list[int]  # columns of the encoded matrix
    knots: list[list[float]]  # (1 + input, knot); the prediction comes first
    heights: list[list[float]]
    scores: list[float]  # |residual| / width on rows that the width was not fitted to, ascending

    def width(self, matrix: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        columns = [prediction, *matrix[:, self.inputs].T]
        terms = map(np.interp, columns, self.knots, self.heights)
        return np.exp(self.level + sum(terms))

    def supports(self, coverage: float) -> bool:
        return len(self.scores) >= rows_needed(coverage)

    def half_width(self, matrix: np.ndarray, prediction: np.ndarray, coverage: float) -> np.ndarray:
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be above 0 and below 1, such as 0.9, not {coverage}.")
        if not self.supports(coverage):
            raise ValueError(
                f"a coverage of {coverage:g} needs {rows_needed(coverage):,} validation rows, and "
                f"this model has {len(self.scores):,}. Ask for less, or train with more rows "
                "or a larger --validation-fraction."
            )
        rank = math.ceil(round((len(self.scores) + 1) * coverage, 9))
        return self.scores[max(rank, 1) - 1] * self.width(matrix, prediction)


def rows_needed(coverage: float) -> int:
    return max(1, math.ceil(round(coverage / (1 - coverage), 9)))
