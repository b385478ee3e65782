"""A small model of the size of a residual, and the scores that calibrate it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pipeline.serving.intervals import Category, Intervals, levels

PARTS = 5
MOST_INPUTS = 8  # numbers, and as many categories
KNOTS = (0.01, 0.25, 0.5, 0.75, 0.99)
PREDICTION_KNOTS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
# Penalties, in independent rows: a term needs about this much evidence.
RIDGE, LEAN_RIDGE, POWER_RIDGE = 20.0, 40.0, 5.0
BEYOND_CHANCE = 2.5  # standard errors
TAMED = 6.0  # widths: a larger error counts as this


@dataclass(frozen=True)
class HeldOutErrors:
    """Of rows that their predictions were not fitted to. Each array has an entry for each row."""

    matrix: np.ndarray
    prediction: np.ndarray  # uncorrected
    residual: np.ndarray
    weights: np.ndarray
    units: np.ndarray  # numbered from 0. The rows of one unit, such as a group, err together.

    def __getitem__(self, rows: np.ndarray) -> "HeldOutErrors":
        return HeldOutErrors(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class WidthTerms:
    """What the width may follow, besides the prediction."""

    numbers: list[int]  # columns of the encoded matrix
    categories: list[Category]
    relative: bool  # whether it is a multiple of the prediction


def fit_widths(known: HeldOutErrors, terms: WidthTerms) -> Intervals:
    """Intervals without scores. A number or category enters if it explains what is left over."""
    flat = Intervals(0.0, [], [[0.0]], [[0.0]], [], terms.relative, [0.0], terms.categories)
    error = np.abs(in_widths(flat, known))
    if not error.any():
        return flat
    error += 0.01 * error.mean()  # so that no width is 0
    curves = _with_curves(flat, known, error, [])
    if inputs := _related_numbers(known, terms.numbers, np.abs(in_widths(curves, known))):
        curves = _with_curves(flat, known, error, inputs)
    return _with_levels(curves, known)


def cross_scores(known: HeldOutErrors, terms: WidthTerms) -> np.ndarray:
    """Each part of the units is scored by widths that were fitted to the other parts."""
    units = known.units if known.units.max() >= PARTS else np.arange(len(known.units))
    scores = np.empty(len(units))
    for held in (units % PARTS == part for part in range(PARTS)):
        scores[held] = in_widths(fit_widths(known[~held], terms), known[held])
    # After m independent rows a new error is spread as Student's t, which near 90% is about
    # 1 + 2/m times as wide as they are. The conformal rank allows for that as if m were all rows.
    return scores * (1 + 2 * (_design_effect(scores, known) - 1) / len(scores))


def in_widths(intervals: Intervals, known: HeldOutErrors) -> np.ndarray:
    """Each residual over the typical size of those of its sign."""
    lean = intervals.leaning(known.prediction) ** np.sign(known.residual)
    return known.residual / (intervals.width(known.matrix, known.prediction) * lean)


def hat_functions(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(row, knot): each knot's share in the linear interpolation at a value."""
    numbers = np.arange(len(knots))
    return np.maximum(1 - np.abs(np.interp(values, knots, numbers) - numbers[:, None]), 0).T


def _with_curves(
    flat: Intervals, known: HeldOutErrors, error: np.ndarray, inputs: list[int]
) -> Intervals:
    """A regression of the error on hat functions, on their product with its sign, and a power."""
    position = flat.position(known.prediction)
    columns = [position, *known.matrix[:, inputs].T.astype(float)]
    shares = [PREDICTION_KNOTS, *[KNOTS] * len(inputs)]
    knots = [np.unique(each) for each in map(np.quantile, columns, shares)]
    hats = list(map(hat_functions, columns, knots))
    grid, size = _log_size(position, knots[0])
    sign = np.sign(known.residual)[:, None]
    blocks = [np.ones_like(sign), np.interp(position, grid, size)[:, None], sign, sign * hats[0]]
    counts = [block.shape[1] for block in blocks + hats]
    penalty = np.repeat([0, POWER_RIDGE, LEAN_RIDGE, LEAN_RIDGE, *[RIDGE] * len(hats)], counts)
    penalty *= _design_effect(known.residual, known)
    basis = np.vstack([block.T for block in blocks + hats]).T  # by column, which is faster
    found = _gamma_regression(basis, error, known.weights, penalty)
    level, power, skew, lean, own, *others = np.split(found, np.cumsum(counts)[:-1])
    return replace(
        flat,
        level=level.item(),
        inputs=inputs,
        knots=[each.tolist() for each in (grid, *knots[1:])],
        heights=[
            each.tolist() for each in (np.interp(grid, knots[0], own) + power * size, *others)
        ],
        lean=(skew + np.interp(grid, knots[0], lean)).tolist(),
    )


def _log_size(position: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A grid that holds the knots, and on it the centred logarithm of a positive prediction.

    Errors often grow as a power of the prediction. That takes one term, which needs few rows and
    goes on past the largest prediction seen.
    """
    small, largest = 0.05 * np.abs(position).mean(), position.max()
    if largest <= 0:
        return knots, np.zeros(len(knots))
    start = max(position.min(), 0)
    grid = np.union1d(knots, np.geomspace(start + small, 2 * largest - start + small, 12) - small)
    return grid, np.log(grid.clip(0) + small) - np.log(position.clip(0) + small).mean()


def _gamma_regression(
    basis: np.ndarray, error: np.ndarray, weights: np.ndarray, penalty: np.ndarray
) -> np.ndarray:
    """Ridge-penalised Fisher scoring for error ≈ exp(basis @ found). The first column is all 1."""
    weights = weights / weights.mean()
    rooted = basis * np.sqrt(weights)[:, None]
    inverse = np.linalg.inv(rooted.T @ rooted + np.diag(penalty))
    found = np.zeros(len(penalty))
    found[0] = math.log(error.mean())
    for _ in range(12):
        surprise = np.minimum(error / np.exp(basis @ found), TAMED) - 1
        found += (step := inverse @ ((weights * surprise) @ basis - penalty * found))
        if np.abs(step).max() < 1e-3:
            break
    return found


def _related_numbers(known: HeldOutErrors, numbers: list[int], size: np.ndarray) -> list[int]:
    """Inputs whose value, or distance from the middle, goes with the error beyond chance."""
    rank, matrix = _standard_ranks(size).astype(np.float32), known.matrix[:, numbers]
    reach = np.abs(matrix).max(0)
    unit = matrix / np.where(reach > 0, reach, 1)  # squares of raw values can overflow
    strength = np.maximum(
        *(np.abs(rank @ form) / (form.std(0) + 1e-3) for form in (unit, np.abs(unit)))
    ) / math.sqrt(len(size) * _design_effect(size, known))
    return [numbers[n] for n in np.argsort(-strength)[:MOST_INPUTS] if strength[n] > BEYOND_CHANCE]


def _with_levels(intervals: Intervals, known: HeldOutErrors) -> Intervals:
    """Gives effects to the categories whose levels differ most in the size of their errors."""
    size = np.minimum(np.abs(in_widths(intervals, known)), TAMED)
    categories, together = list(intervals.categories), _design_effect(size, known)
    numbered = [levels(known.matrix, each) for each in categories]
    strengths = [_level_factors(each, size, together)[0] for each in numbered]
    for at in sorted(range(len(strengths)), key=lambda n: -strengths[n])[:MOST_INPUTS]:
        strength, factors = _level_factors(numbered[at], size, together)
        if strength > BEYOND_CHANCE:
            size = size / factors[numbered[at]]
            categories[at] = categories[at] | {"effects": [*np.log(factors).tolist(), 0.0]}
    return replace(intervals, categories=categories)


def _level_factors(
    level: np.ndarray, size: np.ndarray, design_effect: float
) -> tuple[float, np.ndarray]:
    """By how many standard errors the levels differ, and each one's mean size over the whole's.

    The factors are empirical Bayes estimates: shrunk toward 1 as far as chance explains them.
    """
    deviation = size / size.mean() - 1
    counts, totals = np.bincount(level), np.bincount(level, deviation)
    freedom, noise = np.count_nonzero(counts) - 1, deviation.var() * design_effect
    excess = (totals**2 / counts.clip(1)).sum() / (noise or 1) - freedom  # χ², less its mean
    if freedom == 0 or excess <= 0:
        return 0.0, np.ones(len(counts))
    prior_rows = (len(size) - counts @ counts / len(size)) / excess
    return excess / math.sqrt(2 * freedom), np.maximum(1 + totals / (counts + prior_rows), 0.1)


def _design_effect(values: np.ndarray, known: HeldOutErrors) -> float:
    """How many rows, given their units and weights, tell as much as one independent row."""
    if np.ptp(known.weights) == 0 and np.bincount(known.units).max() == 1:
        return 1.0
    weighted = _standard_ranks(values) * known.weights / known.weights.mean()
    totals = np.bincount(known.units, weighted)
    return max(1.0, float(totals @ totals) / len(values))


def _standard_ranks(values: np.ndarray) -> np.ndarray:
    """With a mean of 0 and a deviation of 1. Equal values share their rank."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    rank = (np.cumsum(counts) - counts / 2)[place]
    return (rank - rank.mean()) / (rank.std() or 1)
