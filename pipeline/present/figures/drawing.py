"""Draws whichever figures a run's plots call for."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from pipeline.present.figures.bias_course import plot_bias_course
from pipeline.present.figures.dependence_plot import plot_dependence
from pipeline.present.figures.lettering import choose_fonts, legible
from pipeline.present.figures.line_fit import plot_epochs, plot_fit, save_animation
from pipeline.present.figures.loss_curves import plot_training_loss, plot_validation_error
from pipeline.present.figures.plots import Plots
from pipeline.present.figures.predictions import (
    plot_agreement,
    plot_intervals,
    plot_residual_counts,
    plot_residuals,
)
from pipeline.present.figures.style import RC_PARAMS
from pipeline.present.figures.trials import plot_search, searched_settings


def draw_figures(plots: Plots, folder: Path) -> None:
    """Write the figures into `folder / "figures"`."""
    folder = folder / "figures"
    folder.mkdir(parents=True, exist_ok=True)
    # Matplotlib reads its settings both as a figure is built and as it is saved.
    with matplotlib.style.context(["default", RC_PARAMS]), np.errstate(all="ignore"):
        for name, figure in make_figures(plots):
            choose_fonts(figure)
            if layout := figure.get_layout_engine():  # left to savefig, it costs a second drawing
                layout.execute(figure)
                figure.set_layout_engine(None)
            figure.savefig(folder / name, pil_kwargs={"compress_level": 3})
            if name == "fit.png" and plots.line_fit:
                save_animation(figure, plots.line_fit, folder / "fit.gif")


def make_figures(plots: Plots) -> Iterator[tuple[str, Figure]]:
    """Each figure with the name of its file, one at a time."""
    target = legible(plots.target, "target")
    if any(curves.train_loss for curves in plots.curves):
        yield "loss_curves.png", plot_training_loss(plots.curves)
    if any(curves.val_rmse for curves in plots.curves):
        yield "validation_curves.png", plot_validation_error(plots.curves, target)

    if (search := plots.search) and search.trials:
        for index, (setting, values) in enumerate(searched_settings(search).items(), 1):
            name = "search.png" if index == 1 else f"search_{index}.png"
            yield name, plot_search(search, setting, values)

    if (sample := plots.predictions) and len(sample.actual):
        yield "predicted_actual.png", plot_agreement(sample, target)
        yield "residuals.png", plot_residuals(sample, target)
        if np.array_equal(sample.uncorrected, sample.corrected, equal_nan=True):
            yield "residual_counts.png", plot_residual_counts(sample, target)
        else:
            yield "residuals_uncorrected.png", plot_residuals(sample, target, corrected=False)
        if intervals := plot_intervals(sample, target):
            yield "intervals.png", intervals

    for index, each in enumerate(plots.dependence, 1):
        yield f"dependence_{index}.png", plot_dependence(each, plots.dependence, target)

    if plots.bias:
        yield "bias.png", plot_bias_course(plots.bias, target)

    if (fit := plots.line_fit) and fit.epochs:
        yield "fit.png", plot_fit(fit, target)
        yield "epochs.png", plot_epochs(fit, target, panels=10)
        yield "epochs_narrow.png", plot_epochs(fit, target, panels=4)  # for a phone
