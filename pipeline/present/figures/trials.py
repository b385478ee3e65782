"""Each trial's score against each value that was searched."""

import math
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.present.figures import scales
from pipeline.present.figures.canvas import (
    BLUE,
    CROSS,
    FULL,
    GREY,
    INK,
    LEFT,
    LETTER,
    ORANGE,
    RIGHT,
    Sheet,
    dots,
)
from pipeline.present.figures.fonts import legible
from pipeline.present.figures.plots import SearchPlot, TrialRow
from pipeline.present.figures.scales import Scale
from pipeline.present.text import number, show

OFF_SCALE = 10  # times the median score; one wild trial would flatten the rest
STRIP = "#fdf0e7"
STYLES = {
    "pruned": dots(GREY, 5, markerfacecolor="none", markeredgewidth=1),
    "complete": dots(BLUE, 6, alpha=0.8),
    "off the scale": dots(GREY, 6.5, "^"),
    "diverged": CROSS,
    "best": dots(ORANGE, 15, "*", markeredgecolor=INK, markeredgewidth=0.8),
}


def draw_search(search: SearchPlot, path: Path) -> None:
    trials = search.trials
    scores = np.array([trial.score for trial in trials], float)
    known = scales.finite(scores)
    ceiling = OFF_SCALE * float(np.median(known)) if known.any() else math.inf
    kinds = np.array([_kind(trial, ceiling) for trial in trials])
    above = np.isin(kinds, ["diverged", "off the scale"])
    y = scales.apt(scores[~above])
    heights = y.place(scores)
    fence, strip = y.high, (y.high - y.low) / 10 * above.any()  # for trials off the axis
    heights[above] = fence + strip / 2
    y = replace(y, high=fence + strip)

    searched = dict.fromkeys(
        name for trial in trials for name, value in trial.values.items() if value is not None
    )
    values = {
        name: [trial.values.get(name) for trial in trials]
        for name in sorted(searched, key=lambda name: name != "lr")
    } or {"trial": [trial.number for trial in trials]}
    columns = min(len(values), 2 if len(values) <= 4 else 3)
    rows = math.ceil(len(values) / columns)
    objective = legible(search.objective, "score", 30)
    styles = {kind: style for kind, style in STYLES.items() if kind in kinds}
    legend = [
        (kind if kind == "best" else f"{kind} ({np.sum(kinds == kind)})", style)
        for kind, style in reversed(styles.items())
    ]
    sheet = Sheet(
        f"The search: {objective} of each trial (lower is better)",
        _describe_best(trials),
        legend,
        cell=330 if rows == 1 else 280,
        shape=(rows, columns),
    )
    for index, (name, column) in enumerate(values.items()):
        x, places = _spread(name, column, FULL / columns - LEFT - RIGHT)
        panel = sheet.panel(index, x, y)
        label = "learning rate" if name == "lr" else legible(name.replace("_", " "), "setting", 22)
        panel.label(label, "" if index % columns else objective)
        if strip:
            panel.axes.axhspan(fence, y.high, color=STRIP, linewidth=0, zorder=1)
        for kind, style in styles.items():
            panel.draw(places[kinds == kind], heights[kinds == kind], style)
    sheet.save(path)


def _kind(trial: TrialRow, ceiling: float) -> str:
    if trial.score is None or not math.isfinite(trial.score):
        return "diverged"
    if trial.best:
        return "best"
    return "off the scale" if trial.score > ceiling else trial.state


def _describe_best(trials: list[TrialRow]) -> str:
    for trial in trials:
        if trial.best and trial.score is not None:
            values = "".join(f", {name} {show(value)}" for name, value in trial.values.items())
            text = f"Best: trial {trial.number}, scoring {number(trial.score)}"
            return legible(text + values, text, 120) if len(text + values) <= 120 else text
    return ""


def _spread(name: str, values: list[Any], width: float) -> tuple[Scale, np.ndarray]:
    """The axis for one setting, and each trial's place on it (NaN where it has no value)."""
    given = [value for value in values if value is not None]
    if all(isinstance(value, Real) for value in given):
        numbers = np.array(values, float)
        bunched = np.nanmedian(numbers) < np.nanmax(numbers) / 3  # as if drawn on a log scale
        choose = scales.logarithmic if name == "lr" else scales.apt if bunched else scales.linear
        scale = choose(numbers, steps=3 if width < 300 else 5)
        return scale, scale.place(numbers)
    names = sorted(set(map(show, given)))
    places = np.array(
        [None if value is None else names.index(show(value)) for value in values], float
    )
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
    labels = [legible(name, f"no. {index}") for index, name in enumerate(names, 1)]
    return scales.categorical(labels, int(width / LETTER)), places + jitter
