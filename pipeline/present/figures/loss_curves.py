"""Loss by epoch, a line for each variant."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pipeline.present.figures import style
from pipeline.present.figures.lettering import legible
from pipeline.present.figures.plots import Curve, Curves
from pipeline.present.figures.style import Style, add_legend, new_plot
from pipeline.present.figures.ticks import drawable, known, log_if_wide
from pipeline.text import number

DASHES = ("-", "--", ":")
LOOKS: list[Style] = [
    {"linestyle": line, "color": color} for line, color in product(DASHES, style.COLORS)
]
UNNAMED: Style = {"color": style.GREY, "linewidth": 0.6, "alpha": 0.5, "zorder": 1.5}
LEGEND_ROW = 0.16  # inches of height for each name


def plot_training_loss(variants: list[Curves]) -> Figure:
    return _plot_curves(variants, [each.train_loss for each in variants], "Training loss", "loss")


def plot_validation_error(variants: list[Curves], target: str) -> Figure:
    curves = [each.val_rmse for each in variants]
    return _plot_curves(variants, curves, "Validation error", f"RMSE of {target}")


def _plot_curves(variants: list[Curves], curves: list[Curve], title: str, unit: str) -> Figure:
    names = [
        legible(variant.label, f"variant {index}", 40) + " (diverged)" * variant.diverged
        for index, variant in enumerate(variants, 1)
    ]
    looks = dict(zip(_named(variants), LOOKS, strict=False))
    if len(variants) > 1:
        subtitle, height = f"{len(variants):,} variants", style.HEIGHT + LEGEND_ROW * len(looks)
    else:
        ending = "" if variants[0].diverged else f": {number(curves[0][-1][1])} at the end"
        subtitle, height = names[0] + ending, style.HEIGHT
    figure, axes = new_plot(f"{title} by epoch", subtitle, "epoch", unit, height)
    axes.locator_params("x", integer=True)

    lines = []
    for index, curve in enumerate(curves):
        epochs, values = drawable(curve).reshape(-1, 2).T
        marker = "o" if len(known(values)) == 1 else ""  # one point makes no line
        look = looks.get(index, UNNAMED)
        lines += axes.plot(epochs, values, marker=marker, label=names[index], **look)
    _scale(axes, lines, [variant.diverged for variant in variants])

    handles = [lines[index] for index in looks if curves[index]]
    if others := len(variants) - len(looks):
        handles.append(Line2D([], [], label=f"{others:,} more", **UNNAMED))
    if len(variants) > 1:
        add_legend(figure, handles)
    return figure


def _named(variants: list[Curves]) -> list[int]:
    """The variants that get a look of their own: the best, if there are too many to tell apart."""
    ends = [(each.val_rmse or each.train_loss or [(0, np.inf)])[-1][1] for each in variants]
    best_first = np.lexsort((ends, [each.diverged for each in variants]))
    return sorted(best_first[: len(LOOKS)])


def _scale(axes: Axes, lines: list[Line2D], diverged: list[bool]) -> None:
    """Fit the axis to the sound curves. A diverged one ends in a cross where it leaves the plot."""
    courses = [np.asarray(line.get_xydata()) for line in lines]  # each (point, 2)
    sound = [
        course[:1] if wild and not all(diverged) else course
        for course, wild in zip(courses, diverged, strict=True)
    ]
    values = known(np.concatenate(sound)[:, 1])
    log_if_wide(axes.yaxis, values[values != 0])
    axes.ignore_existing_data_limits = True
    axes.update_datalim(np.concatenate(sound))
    axes.dataLim.intervalx = 0, np.concatenate(courses)[:, 0].max(initial=1)
    axes.autoscale_view()
    axes.set_autoscale_on(False)

    top = axes.get_ylim()[1]
    for line, course, wild in zip(lines, courses, diverged, strict=True):
        if wild and len(course):
            last_shown = np.flatnonzero(course[:, 1] <= top).max(initial=-1)
            epochs, values = course[: last_shown + 2].T
            values = np.fmin(values, top)
            line.set_data(epochs, values)
            axes.plot(epochs[-1], values[-1], color=line.get_color(), clip_on=False, **style.CROSS)
