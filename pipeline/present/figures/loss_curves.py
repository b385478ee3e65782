"""Loss by epoch, a line for each variant."""

from itertools import cycle, product
from pathlib import Path

import numpy as np

from pipeline.present.figures import scales
from pipeline.present.figures.canvas import (
    BLUE,
    CROSS,
    GREEN,
    INK,
    ORANGE,
    PINK,
    SKY,
    VERMILION,
    Panel,
    Sheet,
    Style,
    dots,
    stroke,
)
from pipeline.present.figures.fonts import legible
from pipeline.present.figures.plots import Curve, Curves
from pipeline.present.text import number

COLORS = (BLUE, VERMILION, GREEN, PINK, ORANGE, SKY, INK)
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))


def draw_curves(curves: list[Curves], target: str, path: Path) -> None:
    plots = [
        ("Training loss", "loss", [entry.train_loss for entry in curves]),
        ("Validation error", f"RMSE of {target}", [entry.val_rmse for entry in curves]),
    ]
    plots = [plot for plot in plots if any(plot[2])]
    if not plots:
        return
    looks = zip(curves, cycle(product(DASHES, COLORS)), strict=False)
    styles = [stroke(color, dashes=dashes) for _, (dashes, color) in looks]
    names = [
        legible(entry.label, f"variant {index}", 44) + " (diverged)" * entry.diverged
        for index, entry in enumerate(curves, 1)
    ]
    title = " and ".join(heading for heading, _, _ in plots).capitalize() + " by epoch"
    if len(curves) == 1:
        sheet = Sheet(title, names[0], shape=(1, len(plots)))
    else:
        sheet = Sheet(
            title, "", list(zip(names, styles, strict=True)), cell=380, shape=(1, len(plots))
        )

    for index, (heading, unit, lines) in enumerate(plots):
        points = [_columns(line) for line in lines]
        epochs = scales.linear([0, 1], *(x for x, _ in points), whole=True)
        # A diverged curve has a say in the axis only through where it began.
        sound = [
            y[:1] if entry.diverged else y for entry, (_, y) in zip(curves, points, strict=True)
        ]
        if all(entry.diverged for entry in curves):
            sound = [y for _, y in points]
        panel = sheet.panel(index, epochs, scales.apt(*sound, steps=7), headroom=30)
        panel.label("epoch", unit)
        for entry, (x, y), style in zip(curves, points, styles, strict=True):
            _draw_line(panel, x, y, style, entry.diverged)
        if len(curves) == 1 and not curves[0].diverged:
            panel.head(f"{heading}: {number(lines[0][-1][1])} at the end")
        elif len(plots) > 1:
            panel.head(heading)
    sheet.save(path)


def _columns(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    epochs, values = np.array(curve, float).reshape(-1, 2).T
    return epochs, values


def _draw_line(panel: Panel, x: np.ndarray, y: np.ndarray, style: Style, diverged: bool) -> None:
    places = panel.y.place(y)
    shown = np.flatnonzero(places <= panel.y.high)
    if diverged and len(x):
        # It stops at the top of the panel, at the first epoch that is off the scale.
        end = min(shown[-1] + 1, len(x) - 1) if len(shown) else 0
        top = panel.y.high - (panel.y.high - panel.y.low) / 50
        x, places = x[: end + 1], np.fmin(places[: end + 1], top)
        panel.draw(x[-1:], places[-1:], CROSS, color=style["color"], markersize=8, zorder=3)
    elif len(shown) == 1:
        panel.draw(x, places, dots(style["color"], 6))
    panel.draw(x, places, style)
