"""How the error grows with the distance past the last time that a model has learned.

No network is trained again. With the model's clock stopped at the last time, its residuals over
the whole table trace how the level has moved. Each block of time then serves as a cut-off: the
mean squared change from a block to the one that lies a lag later (the variogram) is what a
forecast from there would have missed. To that is added how far the model is off at its last rows.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from pipeline.evaluation.widths import HeldOutErrors
from pipeline.fitting.prepared import Prepared
from pipeline.serving.encoding import features
from pipeline.serving.intervals import Category, Horizon, Intervals, levels
from pipeline.serving.model import Model

MOST_ROWS = 10_000
MOST_BLOCKS, ROWS_IN_A_BLOCK = 120, 5
LAGS = 8  # up to a third of the span
RECENT = 1 / 40  # of the span
# A lag that is a share s of the span fits into it only 1/s times, and the model's trend was fitted
# to those very changes. The variance is multiplied by 1 + FEW_CUT_OFFS · s for that.
FEW_CUT_OFFS = 7.0
TINY = 1e-30
YEAR = 365.0  # days
YEARS_FOR_SEASONS = 1.5  # in a shorter table, a season cannot be told from a wandering level
HELD_OUT_BLOCKS, ROWS_IN_A_HELD_OUT_BLOCK = 40, 15
HELD_OUT_SHARE = 0.5  # it is the model's real forecast, but from one cut-off


@dataclass(frozen=True)
class Forecast:
    """The held-out rows under --time. Their common drift is one draw, so it is set apart."""

    noise: HeldOutErrors  # without that drift
    lag: np.ndarray  # (row,), from the first of them
    squared_drift: np.ndarray  # (row,), less what the noise alone would give


@dataclass(frozen=True)
class History:
    """Rows that were learned from. Each array has an entry for each row."""

    block: np.ndarray  # of equal stretches of time, numbered from 0
    level: np.ndarray  # the residual when the clock is stopped
    residual: np.ndarray
    width: np.ndarray
    is_memorised: np.ndarray  # whether the stopped model still knows the level from the season


def separate_drift(known: HeldOutErrors, intervals: Intervals, clock: int) -> Forecast:
    """`clock` is the column of the encoded matrix that holds the time."""
    times, width = known.matrix[:, clock], intervals.width(known.matrix, known.prediction)
    blocks = np.clip(len(times) // ROWS_IN_A_HELD_OUT_BLOCK, 1, HELD_OUT_BLOCKS)
    block = np.sort(times).searchsorted(times) * blocks // len(times)
    rows = np.bincount(block)[block]
    drift = width * np.bincount(block, known.residual / width)[block] / rows
    noise = (known.residual - drift * (rows > 1)) * np.sqrt(rows / (rows - 1).clip(1))
    return Forecast(replace(known, residual=noise), times - times.min(), drift**2 - noise**2 / rows)


def measure_horizon(
    prepared: Prepared,
    model: Model,
    intervals: Intervals,
    clock: int,
    segments: list[Category],
    forecast: Forecast | None,
) -> Horizon:
    """All variances here are in widths. The levels of a segment may each drift their own way."""
    rows = prepared.split.rows
    first, last = np.quantile(prepared.matrix[rows, clock].astype(float), [0, 1]).tolist()
    rows = np.random.default_rng(0).permutation(rows)[:MOST_ROWS]  # a file may be sorted by label
    matrix = prepared.matrix[rows]
    history = _history(model, intervals, matrix, prepared.target[rows], clock, first, last)
    blocks = int(history.block.max()) + 1
    steps = np.unique(np.geomspace(1, max(blocks // 3, 1), LAGS).round().astype(int))
    lags = steps * (last - first) / max(blocks - 1, 1)

    def variance(series: np.ndarray) -> np.ndarray:
        return _drift_variance(history, series, steps, in_scores=forecast is None)

    common = variance(np.zeros(len(rows), int))
    own = np.max([common, *(variance(levels(matrix, each)) for each in segments)], axis=0) - common
    if forecast:
        width = intervals.width(forecast.noise.matrix, forecast.noise.prediction)
        surprise = np.mean(
            forecast.squared_drift / width**2 - np.interp(forecast.lag, lags, common)
        )
        growth = (1 + lags / max(forecast.lag.mean(), lags[0])) / 2
        common = common + HELD_OUT_SHARE * max(surprise, 0) * growth
        own = (own - np.interp(forecast.lag, lags, own).mean()).clip(0)  # the scores hold the rest
    doubts = np.sqrt(common + own).tolist()
    return {"input": clock, "first": first, "last": last, "lags": lags.tolist(), "doubts": doubts}


def _history(
    model: Model,
    intervals: Intervals,
    matrix: np.ndarray,
    labels: np.ndarray,
    clock: int,
    first: float,
    last: float,
) -> History:
    times, span, inputs = matrix[:, clock].astype(float), last - first, features(model.plan)
    column = inputs[clock].column
    own = [n for n, each in enumerate(inputs) if each.column == column]
    seasons = [n for n in own if inputs[n].is_seasonal]
    has_seasons = bool(seasons) and span >= YEARS_FOR_SEASONS * YEAR
    stopped = matrix.copy()
    stopped[:, clock] = last
    stopped[:, [n for n in own if inputs[n].part == "day"]] = 0  # as on a day still to come
    stopped[:, [n for n in own if inputs[n].is_shift]] = 1
    if not has_seasons:
        stopped[:, seasons] = matrix[times.argmax(), seasons]
    at_last = model.predict_encoded(stopped)
    stopped[:, clock] = last + span / 10
    later, back = model.predict_encoded(stopped), (times - last) / (span / 10)
    # A forecast follows the model's trend, so that is run back through the table.
    if model.is_multiplicative:
        growth = np.log(later.clip(TINY) / at_last.clip(TINY))
        baseline = at_last * np.exp((growth * back).clip(max=-np.log(TINY)))
    else:
        baseline = at_last + (later - at_last) * back
    prediction = model.predict_encoded(matrix)

    blocks = min(MOST_BLOCKS, len(np.unique(times)), max(len(times) // ROWS_IN_A_BLOCK, 3))
    return History(
        block=((times - first) / span * (blocks - 1)).round().astype(int),
        level=labels - baseline.clip(labels.min(), labels.max()),
        residual=labels - prediction,
        width=intervals.width(matrix, prediction),
        is_memorised=has_seasons & (times > last - YEAR),
    )


def _drift_variance(
    history: History, series: np.ndarray, steps: np.ndarray, in_scores: bool
) -> np.ndarray:
    """At each number of blocks past the last, for a level that the rows of a series share.

    `in_scores` says that the scores already hold the model's offset at a typical time.
    """
    blocks = history.block.max() + 1
    # A cell is one series in one block. Adding a step to its key never reaches the next series.
    keys, cell, rows = np.unique(
        series * 2 * blocks + history.block, return_inverse=True, return_counts=True
    )
    precision = np.bincount(cell, 1 / history.width)
    level, residual = (
        np.bincount(cell, each / history.width) / precision
        for each in (history.level, history.residual)
    )
    width, is_memorised = rows / precision, np.bincount(cell, history.is_memorised) > 0
    # Rows next to each other share their level, so that half their squared difference is noise.
    in_order = (history.residual / history.width)[np.argsort(cell, kind="stable")]
    noise = np.mean(np.diff(in_order) ** 2) / 2 / rows  # the variance of a cell's mean

    def beyond_noise(squares: np.ndarray, noise: np.ndarray, weights: np.ndarray) -> float:
        """The weighted mean of the excess, less a standard error so that chance seldom counts.

        That is the error from noise alone or, since the worst category is picked, from all causes.
        """
        share, excess = weights / (weights.sum() or 1), squares - noise
        spread = excess - share @ excess if series.any() else math.sqrt(2) * noise
        return max(share @ excess - np.linalg.norm(share * spread), 0)

    changes = []
    for step in steps:
        early, late = np.intersect1d(keys + step, keys, return_indices=True)[1:]
        change = ((level[late] - level[early]) / width[late]) ** 2
        pairs, both = np.minimum(rows[early], rows[late]), noise[early] + noise[late]
        unknown = pairs * ~is_memorised[late]
        changes.append(max(beyond_noise(change, both, pairs), beyond_noise(change, both, unknown)))
    offset, is_recent = (residual / width) ** 2, keys % (2 * blocks) >= int(blocks * (1 - RECENT))
    start = beyond_noise(offset, noise, rows * is_recent)
    start -= in_scores * beyond_noise(offset, noise, rows)
    return max(start, 0) + np.maximum.accumulate(changes) * (1 + FEW_CUT_OFFS * steps / blocks)
