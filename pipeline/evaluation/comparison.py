"""Whether one model's errors are smaller than another's, on the same rows."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.evaluation.scores import Score, paired_gain, score

CLEAR = 2  # standard errors, by which a difference is called clear
# A few huge errors can make the standard error as large as any gain. A difference of this share
# then still counts, if the rows one by one agree on it by so many deviations of their rank sum.
LARGE, AGREED = 0.05, 3.0


@dataclass(frozen=True)
class Comparison:
    metric: str
    own: Score
    rival: Score
    gain: float  # by how much the own error is lower, in the metric
    standard_error: float  # of the gain
    agreement: float  # Wilcoxon's signed rank sum of |rival's error| - |own|, in its deviations

    @property
    def share(self) -> float:
        """The gain, as a share of the rival's error."""
        return self.gain / (getattr(self.rival, self.metric) or getattr(self.own, self.metric) or 1)

    def standing(self, standard_errors: float) -> int:
        """1 if the own error is clearly lower, -1 if it is clearly higher, and else 0."""
        sign = int(np.sign(self.gain))
        by_mean = abs(self.gain) > standard_errors * self.standard_error
        by_ranks = abs(self.share) > LARGE and sign * self.agreement > AGREED
        return sign if by_mean or by_ranks else 0


def compare(
    actual: np.ndarray,
    prediction: np.ndarray,
    rival: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None = None,
    metric: str = "rmse",
) -> Comparison:
    """The rows of a group err together, so they count as one observation."""
    errors, rival_errors = actual - prediction, actual - rival
    closer = np.abs(rival_errors) - np.abs(errors)
    signed = np.sign(closer) * (1.0 + np.abs(closer).argsort().argsort()) * weights
    if groups is not None:
        signed = np.bincount(np.unique(groups, return_inverse=True)[1], signed)
    return Comparison(
        metric,
        score(actual, prediction, weights),
        score(actual, rival, weights),
        *paired_gain(errors, rival_errors, weights, groups, metric),
        agreement=signed.sum() / (math.sqrt(signed @ signed) or 1),
    )
