"""Predictions beside the labels: their agreement, their residuals and their intervals."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.present.figures import scales
from pipeline.present.figures.canvas import (
    BLUE,
    GUIDE,
    HALF,
    SKY,
    VERMILION,
    Panel,
    Sheet,
    cloud,
    dots,
    stroke,
)
from pipeline.present.figures.fonts import legible
from pipeline.present.figures.plots import Predictions
from pipeline.present.text import number

SQUARE = 420  # the height that makes a half-width panel about square
MOST_INTERVALS = 80  # more would merge into a band
MEAN = stroke(VERMILION)


def draw_agreement(sample: Predictions, target: str, path: Path) -> None:
    style = cloud(BLUE, len(sample.actual))
    legend = [("a row", style), ("a perfect prediction", GUIDE)]
    sheet = Sheet("Predicted against actual", _rows(sample), legend, width=HALF, cell=SQUARE)
    scale = scales.linear(sample.actual, sample.corrected)
    panel = sheet.panel(0, scale, scale)
    panel.label(f"actual {target}", f"predicted {target}")
    panel.plot(sample.actual, sample.corrected, style)
    panel.plot([scale.low, scale.high], [scale.low, scale.high], GUIDE)
    sheet.save(path)


def draw_residuals(sample: Predictions, target: str, path: Path) -> None:
    stages = {"Before the correction": sample.uncorrected, "After the correction": sample.corrected}
    if np.array_equal(sample.uncorrected, sample.corrected, equal_nan=True):
        stages = {"No correction": sample.corrected}
    legend = [("mean residual", MEAN), ("zero", GUIDE)]
    sheet = Sheet(
        f"Residuals: actual minus predicted {target}", _rows(sample), legend, shape=(1, 2)
    )
    y = scales.linear([0], *(sample.actual - predicted for predicted in stages.values()))
    for index, (stage, predicted) in enumerate(stages.items()):
        residuals = sample.actual - predicted
        x = scales.linear(predicted)
        panel = sheet.panel(index, x, y, headroom=30)
        panel.label(f"predicted {target}", "residual")
        panel.plot(predicted, residuals, cloud(BLUE, len(residuals)))
        mean = _draw_levels(panel, residuals)
        panel.head(f"{stage}: mean residual {number(mean, 3)}")
    if len(stages) == 1:
        counts, edges = np.histogram(scales.finite(residuals), 30, (y.low, y.high))
        panel = sheet.panel(1, replace(scales.linear([0, 1], counts, whole=True), low=0), y, 30)
        panel.label("rows", "residual")
        panel.head("How they are spread")
        panel.axes.stairs(counts, edges, orientation="horizontal", fill=True, color=SKY)
        _draw_levels(panel, residuals)
    sheet.save(path)


def draw_intervals(sample: Predictions, target: str, path: Path) -> None:
    if sample.lower is None or sample.upper is None:
        return
    bounded = np.flatnonzero(np.isfinite(sample.upper - sample.lower))
    if not len(bounded):
        return
    order = bounded[np.argsort(sample.corrected[bounded])]
    rows = order[np.linspace(0, len(order) - 1, min(len(order), MOST_INTERVALS)).astype(int)]
    actual, lower, upper = sample.actual[rows], sample.lower[rows], sample.upper[rows]
    inside = (lower <= actual) & (actual <= upper)
    bar, hit, miss = stroke("#a9d6f2", 5), dots(BLUE, 4.5), dots(VERMILION, 5.5, "D")
    legend = [("90% interval", bar), ("actual, inside", hit), ("actual, outside", miss)]
    sheet = Sheet("Prediction intervals and what happened", _rows(sample, len(rows)), legend)
    ranks = np.arange(len(rows))
    panel = sheet.panel(0, scales.Scale(-1, len(rows), {}), scales.linear(actual, lower, upper))
    panel.label("rows, from the lowest prediction to the highest", target)
    ends = np.column_stack([lower, upper, np.full(len(rows), np.nan)])
    panel.plot(ranks.repeat(3), ends.ravel(), bar)
    panel.plot(ranks[inside], actual[inside], hit)
    panel.plot(ranks[~inside], actual[~inside], miss)
    sheet.save(path)


def _draw_levels(panel: Panel, residuals: np.ndarray) -> float:
    """Draw zero and the mean residual, and return the mean."""
    known = scales.finite(residuals)
    mean = float(known.mean()) if len(known) else np.nan
    for level, style in ((mean, MEAN), (0, GUIDE)):
        panel.plot([panel.x.low, panel.x.high], [level, level], style)
    return mean


def _rows(sample: Predictions, shown: int = 0) -> str:
    return f"{legible(sample.rows, 'scored rows', 48)} ({shown or len(sample.actual):,} shown)"
