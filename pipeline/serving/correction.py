"""The bias correction: the last step from a network's output to a prediction."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Correction:
    """`prediction * factor + offset`, of which one may vary with a column. The default is none.

    That column's features are the last of the encoded matrix, after the network's own.
    """

    factor: float = 1.0
    offset: float = 0.0
    by: list[float] = field(default_factory=list)  # what each such feature adds to the offset
    by_is_relative: bool = False  # or to the factor
    non_negative: bool = False

    def apply(self, prediction: Any, features: Any = None) -> Any:
        """Takes arrays or tensors, since exporting a model traces this same code."""
        corrected = prediction * self.factor + self.offset
        if len(self.by):
            change = features @ self.by
            corrected = corrected + (prediction * change if self.by_is_relative else change)
        return corrected.clip(min=0) if self.non_negative else corrected

    def gain(self, features: Any = None) -> Any:
        """By how much it stretches each row's errors."""
        varies = len(self.by) and self.by_is_relative
        return np.abs(self.factor + (features @ self.by if varies else 0))

    def terms(self, prediction: np.ndarray, features: np.ndarray, centre: float) -> np.ndarray:
        """(row, 2 + feature): what the offset, the factor and `by` each multiply."""
        varying = features * prediction[:, None] if self.by_is_relative else features
        return np.column_stack([np.ones(len(prediction)), prediction - centre, varying])


@dataclass(frozen=True)
class Uncertainty:
    """How well a correction on trusted rows is known, and how noisy those rows are."""

    centre: float  # of the predictions, in `Correction.terms`
    covariance: list[list[float]]  # (term, term), of the coefficients
    new_level: float  # the variance among levels, for one that no row had; else 0
    interval_scale: float = 1.0  # the width of their intervals over that of the training labels'

    def standard_error(
        self, correction: Correction, prediction: np.ndarray, features: np.ndarray
    ) -> np.ndarray:
        terms = correction.terms(prediction, features, self.centre)
        variance = (terms @ np.array(self.covariance) * terms).sum(1)
        unit = prediction if correction.by_is_relative else 1
        return np.sqrt(variance.clip(min=0) + ~features.any(1) * self.new_level * unit**2)
