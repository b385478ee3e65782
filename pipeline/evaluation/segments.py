"""Error, bias and coverage by segment: the levels of a category, or the fifths of a quantity."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from pipeline.evaluation.scores import COVERAGE
from pipeline.serving.model import Model

PARTS, FEW_VALUES = 5, 12  # a quantity with no more values than this has a segment for each
MOST_CELLS = 2_000_000  # that a search looks at
FEWEST_ROWS = 8
FALSE_ALARMS = 0.01  # the share of sound tables in which some segment is named
# What matters: a bias as a share of the segment's RMSE, a coverage, an RMSE over that elsewhere.
NOTABLE_BIAS, NOTABLE_COVERAGE, NOTABLE_ERROR = 0.3, 0.8, 1.5

Fault = Literal["bias", "coverage", "error"]


class Outcomes(NamedTuple):
    """Each is (row,)."""

    errors: np.ndarray
    covered: np.ndarray  # 1 where the interval holds the label, else 0; NaN without intervals
    weights: np.ndarray


@dataclass(frozen=True)
class Segment:
    column: str
    ends: tuple[object, object]  # its lowest and highest value, or its level twice; None for gaps
    rows: int
    rmse: float
    mae: float
    mean_residual: float
    coverage: float
    faults: dict[Fault, float]  # those that matter, each with its evidence in standard errors


def outcomes_of(
    model: Model,
    matrix: np.ndarray,
    actual: np.ndarray,
    uncorrected: np.ndarray,
    weights: np.ndarray,
) -> Outcomes:
    covered = np.full(len(actual), np.nan)
    if model.intervals.supports(COVERAGE):
        lower, upper = model.bounds(matrix, uncorrected, COVERAGE)
        covered[:] = (lower <= actual) & (actual <= upper)
    return Outcomes(actual - model.correct(uncorrected, matrix), covered, weights)


def segments_of(cells: pd.Series, outcomes: Outcomes) -> list[Segment]:
    """In the order of their values."""
    parts, ends = _divide(cells)
    errors, covered, weights = outcomes
    total, counts = np.bincount(parts, weights), np.bincount(parts)
    rows = total**2 / np.bincount(parts, weights**2)  # effective

    def means(values: np.ndarray) -> np.ndarray:
        return np.bincount(parts, weights * values) / total

    def whole(values: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    squared, bias, coverage = means(errors**2), means(errors), means(covered)
    # Each fault is measured against the whole, whose own faults are told elsewhere.
    shift, usual = bias - whole(errors), min(whole(covered), COVERAGE)
    rank = pd.Series(np.abs(errors)).rank(pct=True).to_numpy() - 0.5
    with np.errstate(divide="ignore", invalid="ignore"):
        elsewhere = (whole(errors**2) * total.sum() - squared * total) / (total.sum() - total)
        # Twice the log of a likelihood ratio is about the square of a normal deviate.
        spread = np.maximum(squared - bias**2, 1e-12 * squared)
        of_bias = np.sqrt((rows - 1.5) * np.log1p(shift**2 / spread))
        of_coverage = np.sqrt(2 * rows * _divergence(coverage, usual))
        evidence: dict[Fault, np.ndarray] = {
            "bias": of_bias * (np.abs(bias) - abs(whole(errors)) > NOTABLE_BIAS * np.sqrt(squared)),
            "coverage": of_coverage * (coverage < min(NOTABLE_COVERAGE, usual)),
            "error": means(rank) * np.sqrt(12 * rows) * (squared > NOTABLE_ERROR**2 * elsewhere),
        }
    rmse, mae = np.sqrt(squared), means(np.abs(errors))
    return [
        Segment(
            column=str(cells.name),
            ends=ends[at],
            rows=int(counts[at]),
            rmse=float(rmse[at]),
            mae=float(mae[at]),
            mean_residual=float(bias[at]),
            coverage=float(coverage[at]),
            faults={fault: float(each[at]) for fault, each in evidence.items() if each[at] > 0},
        )
        for at in range(len(ends))
    ]


def worst_segments(
    frame: pd.DataFrame, columns: list[str], outcomes: Outcomes
) -> list[tuple[Segment, Fault]]:
    """Those with a fault beyond chance, given how many were looked at; the gravest first."""
    some = slice(None, None, math.ceil(len(frame) / max(MOST_CELLS // len(columns), 2000)))
    outcomes = Outcomes(*(each[some] for each in outcomes))
    found = [
        segment
        for name in columns
        for segment in segments_of(frame[name].iloc[some], outcomes)
        if segment.rows >= FEWEST_ROWS
    ]
    chance = NormalDist().inv_cdf(1 - FALSE_ALARMS / (4 * len(found) or 1))
    clear = [
        (segment, fault)
        for segment in found
        for fault in [each for each in segment.faults if segment.faults[each] > chance][:1]
    ]
    return sorted(clear, key=lambda pair: -_gravity(*pair))


def _gravity(segment: Segment, fault: Fault) -> float:
    """From 0 to 1. Large errors are no surprise where the intervals allow for them."""
    if fault == "bias":
        return abs(segment.mean_residual) / segment.rmse
    return 1 - segment.coverage if fault == "coverage" else 0


def _divide(cells: pd.Series) -> tuple[np.ndarray, list[tuple[object, object]]]:
    """Each row's segment, and each segment's ends."""
    if cells.dtype.kind in "fM" and cells.nunique() > FEW_VALUES:
        keys = np.ceil(cells.rank(pct=True) * PARTS)
        parts, _ = pd.factorize(keys, sort=True, use_na_sentinel=False)
        ends = cells.groupby(parts).agg(["min", "max"]).itertuples(index=False)
    else:
        parts, levels = pd.factorize(cells, sort=True, use_na_sentinel=False)
        ends = ((level, level) for level in levels)
    return parts, [(None, None) if pd.isna(low) else (low, high) for low, high in ends]


def _divergence(share: np.ndarray, expected: float) -> np.ndarray:
    """Kullback and Leibler's, between two shares."""
    pairs = (share, expected), (1 - share, 1 - expected)
    return np.sum([own * np.log(np.maximum(own, 1e-12) / other) for own, other in pairs], axis=0)
