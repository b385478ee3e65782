"""The bias that trusted rows show, along whatever it varies with."""

import numpy as np
from matplotlib.figure import Figure

from pipeline.present.figures.lettering import legible
from pipeline.present.figures.plots import BiasPlot
from pipeline.present.figures.style import BLUE, GUIDE, VERMILION, add_legend, cloud, new_plot
from pipeline.present.figures.ticks import drawable, tick_dates

MOST_LEVELS = 16  # the lowest and the highest
TITLE, FITTED = "The bias that was found", "the bias, ± 2 standard errors"


def plot_bias_course(bias: BiasPlot, target: str) -> Figure:
    return _by_level(bias, target) if bias.levels else _along_a_quantity(bias, target)


def _along_a_quantity(bias: BiasPlot, target: str) -> Figure:
    along = legible(bias.by, "input") if bias.by else f"uncorrected prediction of {target}"
    figure, axes = new_plot(TITLE, _subtitle(len(bias.x)), along, f"{target} reads too high by")
    too_high, margin = drawable(bias.too_high), drawable(2 * bias.standard_error)
    axes.plot(bias.x, drawable(bias.y), label="a row", **cloud(BLUE, len(bias.x)))
    axes.fill_between(
        bias.places, too_high - margin, too_high + margin, color=VERMILION, alpha=0.2, lw=0
    )
    axes.plot(bias.places, too_high, color=VERMILION, label=FITTED)
    axes.axhline(0, label="no bias", **GUIDE)
    if bias.places.dtype.kind == "M":
        tick_dates(axes.xaxis)
    add_legend(figure, axes.lines)
    return figure


def _by_level(bias: BiasPlot, target: str) -> Figure:
    order = np.argsort(bias.too_high)
    shown = np.delete(order, slice(MOST_LEVELS // 2, -MOST_LEVELS // 2))
    hidden = f"; {len(order) - len(shown)} levels left out" * (len(shown) < len(order))
    labels = f"{target} reads too high by", legible(bias.by or "", "category")
    rows, heights = np.nonzero(bias.x[:, None] == shown)
    figure, axes = new_plot(TITLE, _subtitle(len(rows)) + hidden, *labels)
    dots = axes.plot(drawable(bias.y[rows]), heights - 0.2, label="a row", **cloud(BLUE, len(rows)))
    too_high, margin = drawable(bias.too_high[shown]), drawable(2 * bias.standard_error[shown])
    bars = axes.errorbar(
        too_high, range(len(shown)), xerr=margin, fmt="D", ms=4, color=VERMILION, label=FITTED
    )
    zero = axes.axvline(0, label="no bias", **GUIDE)
    names = [legible(bias.levels[at] or "missing", f"level {at + 1}", 16) for at in shown]
    axes.set_yticks(range(len(shown)), names)
    add_legend(figure, [*dots, bars, zero])  # type: ignore[list-item]
    return figure


def _subtitle(shown: int) -> str:
    return f"rows that gave it ({shown:,} shown)"
