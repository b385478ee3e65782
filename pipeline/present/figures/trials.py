"""Each trial's score against a setting that was searched."""

import math
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from pipeline.present.figures import style
from pipeline.present.figures.lettering import legible
from pipeline.present.figures.plots import SearchPlot, TrialRow
from pipeline.present.figures.style import Style, add_legend, new_plot
from pipeline.present.figures.ticks import drawable, known, log_if_wide
from pipeline.text import number, show

OFF_SCALE = 10  # times the median score; one wild trial would flatten the rest
MOST_TICKS, TICK_LETTERS = 6, 48  # names of choices along the axis, and the letters that they share
ABOVE = ("off the scale", "diverged")  # drawn in a strip above the plot
STYLES: dict[str, Style] = {  # from the bottom layer to the top
    "pruned": {"marker": "o", "color": style.GREY, "ms": 5, "fillstyle": "none", "mew": 1},
    "complete": {"marker": "o", "color": style.BLUE, "alpha": 0.8},
    "off the scale": {"marker": "^", "color": style.GREY, "ms": 7},
    "diverged": style.CROSS | {"color": style.VERMILION},
    "best": {"marker": "*", "color": style.ORANGE, "ms": 15, "mec": style.INK, "mew": 0.8},
}


def searched_settings(search: SearchPlot) -> dict[str, list[Any]]:
    """Each setting's value in every trial, the learning rate first; failing any, their numbers."""
    trials = search.trials
    names = dict.fromkeys(
        name for trial in trials for name, value in trial.values.items() if value is not None
    )
    return {
        name: [trial.values.get(name) for trial in trials]
        for name in sorted(names, key=lambda name: name != "lr")
    } or {"trial": [trial.number for trial in trials]}


def plot_search(search: SearchPlot, setting: str, values: list[Any]) -> Figure:
    name = "learning rate" if setting == "lr" else legible(setting.replace("_", " "), "setting")
    objective = legible(search.objective, "score", 30)
    figure, axes = new_plot("The search: lower is better", _best(search, values), name, objective)
    places = _place(axes, values, setting)
    scores = drawable(np.array([trial.score for trial in search.trials], float))
    ceiling = OFF_SCALE * float(np.median(known(scores))) if known(scores).any() else math.inf
    kinds = np.array([_kind(trial, ceiling) for trial in search.trials])
    log_if_wide(axes.yaxis, known(scores[~np.isin(kinds, ABOVE)]))

    for kind, look in STYLES.items():
        chosen = (kinds == kind) & ~np.isnan(places)
        if not chosen.any():
            continue
        label = kind if kind == "best" else f"{kind} ({chosen.sum():,})"
        heights = scores[chosen]
        if kind in ABOVE:  # x is in the data's units, and y a fraction of the plot's height
            heights = np.full(chosen.sum(), 1.05)
            look = look | {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(places[chosen], heights, linestyle="", label=label, **look)
    if np.isin(kinds, ABOVE).any():
        strip = Rectangle((0, 1), 1, 0.1, transform=axes.transAxes, color="#fdf0e7", clip_on=False)
        axes.add_artist(strip)
    add_legend(figure, axes.lines[::-1])
    return figure


def _kind(trial: TrialRow, ceiling: float) -> str:
    if trial.score is None or not math.isfinite(trial.score):
        return "diverged"
    if trial.best:
        return "best"
    return "off the scale" if trial.score > ceiling else trial.state


def _best(search: SearchPlot, values: list[Any]) -> str:
    for trial, value in zip(search.trials, values, strict=True):
        if trial.best and trial.score is not None:
            where = "" if value is None else f" at {legible(show(value), 'the star')}"
            return f"Best: trial {trial.number}, scoring {number(trial.score)}{where}"
    return ""


def _place(axes: Axes, values: list[Any], setting: str) -> np.ndarray:
    """Set up the horizontal axis, and return each trial's place on it (NaN if it has no value)."""
    given = [value for value in values if value is not None]
    numeric = all(isinstance(value, Real) and not isinstance(value, bool) for value in given)
    choices = list(dict.fromkeys(map(show, sorted(given, key=None if numeric else show))))
    if numeric and len(choices) > min(MOST_TICKS, len(given) / 2):  # a range, not a few choices
        numbers = known(given)
        bunched = (
            len(numbers) and np.median(numbers) < numbers.max() / 3
        )  # as log-uniform draws are
        if setting == "lr" or bunched:
            log_if_wide(axes.xaxis, numbers)
        return drawable(values)

    ticks = range(0, len(choices), math.ceil(len(choices) / MOST_TICKS))
    letters = TICK_LETTERS // len(ticks)
    axes.set_xticks(ticks, [legible(choices[at], f"no. {at + 1}", letters) for at in ticks])
    axes.set_xlim(-0.5, len(choices) - 0.5)
    index = {choice: at for at, choice in enumerate(choices)}
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
    return np.array([np.nan if value is None else index[show(value)] for value in values]) + jitter
