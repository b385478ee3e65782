"""Predictions beside the labels: their agreement, their residuals and their intervals."""

import numpy as np
from matplotlib.figure import Figure

from pipeline.present.figures.lettering import legible
from pipeline.present.figures.plots import Predictions
from pipeline.present.figures.style import BLUE, GUIDE, SKY, VERMILION, add_legend, cloud, new_plot
from pipeline.present.figures.ticks import LARGEST, drawable, known
from pipeline.text import number

MOST_INTERVALS = 60  # more would merge into a band
BINS = 30
ROUND_OFF = 1e-6  # of the largest residual


def plot_agreement(sample: Predictions, target: str) -> Figure:
    actual, predicted = drawable(sample.actual), drawable(sample.corrected)
    labels = f"actual {target}", f"predicted {target}"
    figure, axes = new_plot("Predicted against actual", _rows(sample), *labels)
    axes.plot(actual, predicted, label="a row", **cloud(BLUE, len(actual)))
    # The diagonal spans every value, which also gives both axes the same limits.
    values = np.sort(known([actual, predicted]))
    ends = np.append(values[:1], values[-1:])
    axes.plot(ends, ends, label="a perfect prediction", **GUIDE)
    add_legend(figure, axes.lines)
    return figure


def plot_residuals(sample: Predictions, target: str, corrected: bool = True) -> Figure:
    """Before and after the correction, the vertical axis is the same."""
    before, after = drawable(sample.uncorrected), drawable(sample.corrected)
    predicted, other = (after, before) if corrected else (before, after)
    title = "Residuals"
    if not np.array_equal(before, after, equal_nan=True):
        title += " after the correction" if corrected else " before the correction"
    figure, axes = new_plot(title, _rows(sample), f"predicted {target}", "actual minus predicted")
    residuals = drawable(sample.actual - predicted)
    axes.plot(predicted, residuals, **cloud(BLUE, len(residuals)))
    axes.update_datalim(np.column_stack([other, drawable(sample.actual - other)]), updatex=False)
    mean, label = _mean(residuals)
    levels = [
        axes.axhline(mean, color=VERMILION, label=label),
        axes.axhline(0, label="zero", **GUIDE),
    ]
    axes.autoscale()
    add_legend(figure, levels)
    return figure


def plot_residual_counts(sample: Predictions, target: str) -> Figure:
    labels = f"actual minus predicted {target}", "rows"
    figure, axes = new_plot("How the residuals are spread", _rows(sample), *labels)
    residuals = known(sample.actual - sample.corrected)
    span = residuals.min(initial=0), residuals.max(initial=0)  # it includes zero
    if np.ptp(span) < 1 / LARGEST:  # too narrow to divide into bins
        span = -1, 1
    axes.stairs(*np.histogram(residuals, BINS, span), fill=True, color=SKY)
    axes.locator_params("y", integer=True)
    mean, label = _mean(residuals)
    axes.axvline(mean, color=VERMILION, label=label)
    axes.axvline(0, label="zero", **GUIDE)
    add_legend(figure, axes.lines)
    return figure


def plot_intervals(sample: Predictions, target: str) -> Figure | None:
    """Rows at even steps through the predictions; None if no row has an interval."""
    if sample.lower is None or sample.upper is None:
        return None
    table = drawable([sample.actual, sample.lower, sample.upper])[:, np.argsort(sample.corrected)]
    table = table[:, ~np.isnan(table).any(axis=0)]  # (3, row)
    if not (count := table.shape[1]):
        return None
    shown = np.linspace(0, count - 1, min(count, MOST_INTERVALS)).round().astype(int)
    actual, lower, upper = table[:, shown]
    ranks, inside = np.arange(len(shown)), (lower <= actual) & (actual <= upper)

    title, order = "Prediction intervals and what happened", "rows, from the lowest prediction up"
    figure, axes = new_plot(title, _rows(sample, len(shown)), order, target)
    axes.set_xticks([])
    bars = axes.vlines(ranks, lower, upper, color="#a9d6f2", linewidth=3.5, label="90% interval")
    axes.plot(ranks[inside], actual[inside], "o", color=BLUE, ms=4, label="actual, inside")
    axes.plot(ranks[~inside], actual[~inside], "D", color=VERMILION, ms=5, label="actual, outside")
    add_legend(figure, [bars, *axes.lines])
    return figure


def _mean(residuals: np.ndarray) -> tuple[float, str]:
    """The mean residual, and its entry in a legend."""
    values = known(residuals)
    mean = float(values.mean()) if len(values) else np.nan
    if abs(mean) < ROUND_OFF * np.abs(values).max(initial=0):
        mean = 0.0
    return mean, f"mean residual {number(mean, 3)}"


def _rows(sample: Predictions, shown: int = 0) -> str:
    return f"{legible(sample.rows, 'scored rows', 48)} ({shown or len(sample.actual):,} shown)"
