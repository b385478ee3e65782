"""Conformal intervals: how far a new label may lie below and above its prediction.

On each side, the distance is √((quantile · width)² + (z · doubt)²). The first term is the error
that validation rows showed. The second is the error that they could not show: that of an input
beyond its range, an unseen level or a later date. z is the normal quantile for the coverage.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, TypedDict

import numpy as np

TAIL_ROWS = 3  # with so many scores in each tail, half of the tails' difference is believed
MOST_IN_A_TAIL = 0.7  # of the misses: a larger share of zeros is taken into the interval
FEWEST_MISSES = 5  # among scores that calibrate a kind of row by themselves
BEND = 0.5  # of an input's range: past it, the doubt grows as a square up to here, then linearly


class Category(TypedDict):
    """Adjacent columns of the encoded matrix: one of codes, or an indicator for each level."""

    start: int
    stop: int
    effects: list[float]  # on the log width, by level. The last holds for all later levels.
    doubt: float  # of an unseen level, in widths


class Zeros(TypedDict):
    """Where labels pile up at 0, a bound just above 0 would miss the whole pile."""

    at: float  # the uncorrected prediction that stands for 0
    shares: list[float]  # of the labels that are 0, at the prediction's knots
    shares_of_scores: list[float]  # the same, at the row of each score


class Ranges(TypedDict):
    """An entry for each column of the encoded matrix."""

    low: list[float]
    high: list[float]
    effect: list[float]  # by how much the prediction changes across the range


class Horizon(TypedDict):
    input: int  # the column of the encoded matrix that holds a time
    first: float
    last: float
    lags: list[float]  # distances from the times that were learned, ascending
    doubts: list[float]  # at each lag, in widths


@dataclass(frozen=True)
class Intervals:
    """log width = level + a curve for the prediction and for a few inputs + levels' effects."""

    level: float
    inputs: list[int]  # columns of the encoded matrix
    knots: list[list[float]]  # (1 + input, knot); the prediction comes first
    heights: list[list[float]]
    scores: list[float]  # residual / width on rows that the width was not fitted to, ascending
    relative: bool = False  # widths are multiples of the prediction, and follow its logarithm
    # At the prediction's knots: added to the log width above, and taken from that below. It is
    # empty in format 1, whose scores have no sign and whose two sides are equal.
    lean: list[float] = field(default_factory=list)
    categories: list[Category] = field(default_factory=list)
    zeros: Zeros | None = None
    ranges: Ranges | None = None
    horizons: list[Horizon] = field(default_factory=list)

    @classmethod
    def read(cls, stored: dict[str, Any], log_target: bool) -> "Intervals":
        """Format 1 did not store `relative`."""
        return replace(cls(**stored), relative=log_target)

    def supports(self, coverage: float) -> bool:
        return len(self.scores) >= rows_needed(coverage)

    def bounds(
        self, matrix: np.ndarray, prediction: np.ndarray, coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distances below and above an uncorrected prediction, in its units."""
        self._check(coverage)
        width, lean = self.width(matrix, prediction), self.leaning(prediction)
        if self.zeros:
            below, above = self._beside_zeros(self.zeros, prediction, width, lean, coverage)
        else:
            down, up = _two_sided(self._scores, coverage, signed=bool(self.lean))
            below, above = down * width / lean, up * width * lean
        doubt = normal_quantile(coverage) * self._doubt(matrix, width)
        return np.hypot(below, doubt), np.hypot(above, doubt)

    def width(self, matrix: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """The typical size of each row's residual."""
        columns = [self.position(prediction), *matrix[:, self.inputs].T]
        log_width = self.level + sum(map(np.interp, columns, self.knots, self.heights))
        for category, effects in self._effects:
            log_width += effects.take(levels(matrix, category), mode="clip")
        return np.exp(log_width) * (prediction if self.relative else 1)

    def leaning(self, prediction: np.ndarray) -> np.ndarray:
        """A positive residual is typically this many widths, and a negative one its reciprocal."""
        if not self.lean:
            return np.ones(len(prediction))
        return np.exp(np.interp(self.position(prediction), self.knots[0], self.lean))

    def position(self, prediction: np.ndarray) -> np.ndarray:
        """On the prediction's knots."""
        return np.log(np.maximum(prediction, 1e-300)) if self.relative else prediction

    @cached_property
    def _scores(self) -> np.ndarray:
        return np.array(self.scores)

    @cached_property
    def _effects(self) -> list[tuple[Category, np.ndarray]]:
        return [(each, np.array(each["effects"])) for each in self.categories if each["effects"]]

    def _check(self, coverage: float) -> None:
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be above 0 and below 1, such as 0.9, not {coverage}.")
        if not self.supports(coverage):
            raise ValueError(
                f"a coverage of {coverage:g} needs {rows_needed(coverage):,} validation rows, and "
                f"this model has {len(self.scores):,}. Ask for less, or train with more rows "
                "or a larger --validation-fraction."
            )

    def _beside_zeros(
        self,
        zeros: Zeros,
        prediction: np.ndarray,
        width: np.ndarray,
        lean: np.ndarray,
        coverage: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row that is often 0 reaches down to 0, and has all its misses above."""
        most = MOST_IN_A_TAIL * (1 - coverage)
        piled = np.interp(prediction, self.knots[0], zeros["shares"]) > most
        was_piled = np.array(zeros["shares_of_scores"]) > most
        of_piled, of_others = (
            self._scores[kind if kind.sum() >= FEWEST_MISSES * rows_needed(coverage) else ...]
            for kind in (was_piled, ~was_piled)
        )
        down, up = _two_sided(of_others, coverage, signed=True)
        to_zero = (prediction - zeros["at"]).clip(0) * (1 + 1e-9)  # however the sum is rounded
        return (
            np.where(piled, to_zero, down * width / lean),
            np.where(piled, max(_conformal(of_piled, coverage), 0), up) * width * lean,
        )

    def _doubt(self, matrix: np.ndarray, width: np.ndarray) -> np.ndarray:
        """The deviation of the error that no validation row could show, in target units."""
        variance = np.zeros(len(matrix))  # in widths
        for category in self.categories:
            if category["doubt"]:
                variance += (levels(matrix, category) == 0) * category["doubt"] ** 2
        if self.horizons:  # several dates tell of the same drift
            variance += np.max([_drift(each, matrix) for each in self.horizons], axis=0) ** 2
        doubt = width * np.sqrt(variance)
        return np.hypot(doubt, _extrapolation(self.ranges, matrix, width)) if self.ranges else doubt


def normal_quantile(coverage: float) -> float:
    """z: so many deviations on either side hold that share of a normal distribution."""
    return NormalDist().inv_cdf((1 + coverage) / 2)


def rows_needed(coverage: float) -> int:
    return max(1, math.ceil(round(coverage / (1 - coverage), 9)))


def levels(matrix: np.ndarray, category: Category) -> np.ndarray:
    """Each row's code, or the place of its indicator counted from 1. An unseen level is 0."""
    columns = matrix[:, category["start"] : category["stop"]]
    return (columns @ np.arange(1, columns.shape[1] + 1, dtype=np.float32)).astype(int)


def _conformal(scores: np.ndarray, coverage: float) -> float:
    """The least value that a new score stays within, with that probability."""
    rank = max(math.ceil(round((len(scores) + 1) * coverage, 9)), 1)
    return float(np.partition(scores, rank - 1)[rank - 1])


def _two_sided(scores: np.ndarray, coverage: float, signed: bool) -> np.ndarray:
    """How many widths to go below and above, from ascending scores.

    Their ratio splits the misses evenly, as far as the tails have rows to show how. Their size is
    the conformal one for that ratio.
    """
    tail = int(len(scores) * (1 - coverage) / 2) if signed else 0
    ends = np.maximum([-scores[tail], scores[-1 - tail]], 1e-3)
    sides = ends ** (tail / (tail + TAIL_ROWS))
    return sides * _conformal(np.maximum(-scores / sides[0], scores / sides[1]), coverage)


def _drift(horizon: Horizon, matrix: np.ndarray) -> np.ndarray:
    """Past the longest lag that was measured, the doubt grows as that of a random walk."""
    times, lags = matrix[:, horizon["input"]].astype(float), horizon["lags"]
    lag = np.maximum(times - horizon["last"], horizon["first"] - times)
    onward = np.sqrt(np.maximum(lag / lags[-1], 1))
    return np.where(lag > 0, np.interp(lag, lags, horizon["doubts"]) * onward, 0)


def _extrapolation(ranges: Ranges, matrix: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Beyond its range, an input may keep its effect, lose it, or have one that it never showed."""
    low, high = np.array(ranges["low"], np.float32), np.array(ranges["high"], np.float32)
    rows = np.flatnonzero(((matrix < low) | (matrix > high)).any(1))
    far = matrix[rows].astype(float)
    beyond = np.maximum(low - far, far - high).clip(0) / (high.astype(float) - low)  # in ranges
    bent, doubt = beyond**2 / (beyond + BEND), np.zeros(len(matrix))
    doubt[rows] = np.hypot(bent * ranges["effect"], np.log1p(bent) * width[rows, None]).max(1)
    return doubt
