"""How the prediction depends on each leading column."""

import numpy as np
from matplotlib.figure import Figure

from pipeline.evaluation.dependence import Dependence
from pipeline.present.figures.lettering import legible
from pipeline.present.figures.style import BLUE, Style, new_plot
from pipeline.present.figures.ticks import drawable, known, tick_dates
from pipeline.text import show

HEIGHT = 3.0
LETTERS_ACROSS = 52  # of level names that fit side by side
SLANTED: Style = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}


def plot_dependence(shown: Dependence, together: list[Dependence], target: str) -> Figure:
    """Those that are drawn `together` share their vertical axis, so that steeper means more."""
    name = legible(shown.column, "this column")
    subtitle = "The mean prediction, with the other columns left as they are"
    figure, axes = new_plot(f"The effect of {name}", subtitle, name, target, HEIGHT)
    mean = drawable(shown.mean)
    if shown.values.dtype == object:
        order = np.argsort(mean)
        labels = [legible(show(level), "a level", 14) for level in shown.values[order]]
        crowded = max(map(len, labels)) * len(labels) > LETTERS_ACROSS
        slant = SLANTED if crowded else {}
        axes.plot(mean[order], "o", color=BLUE, markersize=7)
        axes.set_xticks(range(len(labels)), labels, **slant)
        axes.set_xlim(-0.5, len(labels) - 0.5)
    elif shown.values.dtype.kind == "M":
        axes.plot(shown.values, mean, "o-", color=BLUE, markersize=4)
        tick_dates(axes.xaxis)
    else:
        axes.plot(drawable(shown.values), mean, "o-", color=BLUE, markersize=4)
    heights = known(np.concatenate([each.mean for each in together]))
    axes.update_datalim(np.column_stack([np.zeros_like(heights), heights]), updatex=False)
    axes.autoscale(axis="y")
    return figure
