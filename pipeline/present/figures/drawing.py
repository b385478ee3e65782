"""Draws whichever figures a report's content calls for."""

from pathlib import Path

import numpy as np

from pipeline.present.figures.fonts import legible
from pipeline.present.figures.line_fit import draw_line_fit
from pipeline.present.figures.loss_curves import draw_curves
from pipeline.present.figures.plots import Plots
from pipeline.present.figures.predictions import draw_agreement, draw_intervals, draw_residuals
from pipeline.present.figures.trials import draw_search


@np.errstate(over="ignore", invalid="ignore")  # what is not finite is left undrawn
def draw_figures(plots: Plots, folder: Path) -> None:
    """Write the figures into `folder / "figures"`."""
    folder = folder / "figures"
    folder.mkdir(parents=True, exist_ok=True)
    target = legible(plots.target, "target", 22)
    draw_curves(plots.curves, target, folder / "loss_curves.png")
    if plots.search and plots.search.trials:
        draw_search(plots.search, folder / "search.png")
    if plots.predictions and len(plots.predictions.actual):
        draw_agreement(plots.predictions, target, folder / "predicted_actual.png")
        draw_residuals(plots.predictions, target, folder / "residuals.png")
        draw_intervals(plots.predictions, target, folder / "intervals.png")
    if plots.line_fit and plots.line_fit.epochs:
        draw_line_fit(plots.line_fit, target, folder)
