"""The look that every figure shares: one plot, 480 CSS pixels wide, which a phone can show."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from pipeline.present.figures.ticks import ShortNumbers
from pipeline.text import width

Style = dict[str, Any]  # keyword arguments of Axes.plot

# Okabe and Ito's palette, which survives every common form of colour blindness.
BLUE, VERMILION, GREEN, PINK = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
ORANGE, SKY = "#e69f00", "#56b4e9"
INK, MUTED, GREY, GRID = "#1c2430", "#566070", "#98a2b0", "#e6e9ee"
COLORS = (BLUE, VERMILION, GREEN, PINK, ORANGE, SKY, INK)

RC_PARAMS = {
    "figure.dpi": 144,  # 1.5 pixels to a CSS pixel
    "text.parse_math": False,  # a "$" in a name is a dollar sign
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.formatter.limits": (-4, 12),
    "grid.color": GRID,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 5,
    "ytick.major.pad": 5,
    "lines.linewidth": 1.8,
    "lines.markeredgewidth": 0,
    "lines.solid_capstyle": "butt",
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.borderpad": 0.1,
}
WIDTH, HEIGHT, HEADING = 5.0, 4.1, 0.55  # inches, of 96 CSS pixels
LEGEND_LETTERS, KEY_LETTERS = 68, 7  # the room in a line of a legend, and what a sample takes

GUIDE: Style = {"color": INK, "linewidth": 1.1, "dashes": (4, 3)}
CROSS: Style = {"marker": "x", "markersize": 7, "markeredgewidth": 1.8}


def new_figure(title: str, subtitle: str, size: tuple[float, float]) -> Figure:
    """A figure with no axes yet. Its `texts` are the title and the subtitle."""
    below_heading = (0, 0, 1, 1 - HEADING / size[1])
    figure = Figure(size, layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.06, rect=below_heading))
    inches = figure.dpi_scale_trans
    figure.text(0.1, size[1] - 0.25, title, size=11.5, weight="bold", transform=inches)
    figure.text(0.1, size[1] - 0.46, subtitle, size=9.5, color=MUTED, transform=inches)
    return figure


def new_plot(
    title: str, subtitle: str, xlabel: str, ylabel: str, height: float = HEIGHT
) -> tuple[Figure, Axes]:
    figure = new_figure(title, subtitle, (WIDTH, height))
    axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
    number_axes(axes)
    return figure, axes


def number_axes(axes: Axes, bins: int = 6) -> None:
    axes.locator_params(nbins=bins, steps=[1, 2, 5, 10])
    axes.xaxis.set_major_formatter(ShortNumbers())
    axes.yaxis.set_major_formatter(ShortNumbers())


def add_legend(figure: Figure, handles: Sequence[Artist]) -> None:
    """Below the plot, where it hides no data, in as many columns as fit."""
    labels = [str(handle.get_label()) for handle in handles]
    sizes = [width(label) + KEY_LETTERS for label in labels]
    room = LEGEND_LETTERS * figure.get_figwidth() / WIDTH
    columns = len(labels) if sum(sizes) <= room else max(1, int(room // max(sizes)))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def cloud(color: str, count: int) -> Style:
    """Dots that get smaller and fainter as they get more, from 10 of them to 2,000."""
    crowding = min(1.0, math.log10(max(count, 10) / 10) / math.log10(200))
    dots = {"marker": "o", "linestyle": "none", "color": color}
    return dots | {"markersize": 6.5 - 3.5 * crowding, "alpha": 0.9 - 0.55 * crowding}
