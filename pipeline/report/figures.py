"""Draws whichever figures a report's content calls for."""

from pathlib import Path

import numpy as np

from pipeline.report.content import Content
from pipeline.report.curves import draw_curves
from pipeline.report.fonts import legible
from pipeline.report.line_fit import draw_line_fit
from pipeline.report.predictions import draw_agreement, draw_intervals, draw_residuals
from pipeline.report.trials import draw_search


@np.errstate(over="ignore", invalid="ignore")  # what is not finite is left undrawn
def draw_figures(content: Content, folder: Path) -> None:
    """Write the figures into `folder / "figures"`."""
    folder = folder / "figures"
    folder.mkdir(parents=True, exist_ok=True)
    target = legible(content.target, "target", 22)
    draw_curves(content.curves, target, folder / "loss_curves.png")
    if content.search and content.search.trials:
        draw_search(content.search, folder / "search.png")
    if content.predictions and len(content.predictions.actual):
        draw_agreement(content.predictions, target, folder / "predicted_actual.png")
        draw_residuals(content.predictions, target, folder / "residuals.png")
        draw_intervals(content.predictions, target, folder / "intervals.png")
    if content.line_fit and content.line_fit.epochs:
        draw_line_fit(content.line_fit, target, folder)
