"""The fit to one input: as it ended, at steps through training, and as an animation."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from pipeline.present.figures import style
from pipeline.present.figures.lettering import legible
from pipeline.present.figures.plots import LineFit
from pipeline.present.figures.style import (
    Style,
    add_legend,
    cloud,
    new_figure,
    new_plot,
    number_axes,
)
from pipeline.present.figures.ticks import drawable, known
from pipeline.text import count, number

FIT: Style = {"color": style.VERMILION, "linewidth": 2.4, "zorder": 2.2}
# The wider line goes underneath, so that both show where they coincide.
CORRECTED: Style = {"color": style.SKY, "linewidth": 4.5, "zorder": 2.1}
TRUSTED: Style = {"color": style.ORANGE, "ms": 5, "mec": style.INK, "mew": 0.7, "zorder": 2.4}
MOST_FRAMES, FRAME_MS, LAST_FRAME_MS = 17, 200, 2000


def plot_fit(fit: LineFit, target: str) -> Figure:
    title = "The fit" if fit.corrected is None else "The fit and its correction"
    figure, axes = new_plot(title, _after(fit.epochs[-1]), legible(fit.input, "input"), target)
    _plot_snapshot(axes, fit, -1, cloud("#7b8696", len(fit.x)))
    if fit.trusted is not None:
        axes.plot(*map(drawable, fit.trusted), "D", label="trusted rows", **TRUSTED)
    _limit_height(axes, fit)
    _mark_correction(axes, fit)
    add_legend(figure, axes.lines)
    return figure


def plot_epochs(fit: LineFit, target: str, panels: int) -> Figure:
    """The fit at even steps through training, in two rows."""
    snapshots = _nearest(fit.epochs, np.arange(1, panels + 1) / panels)
    columns = panels // 2
    rows = math.ceil(len(snapshots) / columns)
    size = max(style.WIDTH, 2 * columns), 1.4 + 1.7 * rows
    subject = f"{target} against {legible(fit.input, 'the input')}"
    figure = new_figure("The fit, epoch by epoch", subject, size)
    for index, snapshot in enumerate(snapshots):
        axes = figure.add_subplot(rows, columns, index + 1, title=f"epoch {fit.epochs[snapshot]:,}")
        number_axes(axes, bins=4)
        _plot_snapshot(axes, fit, snapshot, cloud("#7b8696", 8 * len(fit.x)))
        _limit_height(axes, fit)
        lowest = index + columns >= len(snapshots)
        axes.tick_params(labelleft=index % columns == 0, labelbottom=lowest)
        axes.xaxis.offsetText.set_visible(lowest)
        axes.yaxis.offsetText.set_visible(index % columns == 0)
    add_legend(figure, figure.axes[0].lines)
    return figure


def save_animation(figure: Figure, fit: LineFit, path: Path) -> None:
    """Move the lines of `plot_fit`'s figure through training, over a background drawn once."""
    (axes,), subtitle = figure.axes, figure.texts[1]
    for arrow_or_label in list(axes.texts):
        arrow_or_label.remove()
    lines = {line.get_label(): line for line in axes.lines[1:]}  # all but the data
    redrawn = [*sorted(lines.values(), key=lambda line: line.zorder), subtitle]
    for artist in redrawn:
        artist.set_animated(True)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)

    def render(snapshot: int) -> Image.Image:
        canvas.restore_region(background)
        for label, (course, _) in _courses(fit).items():
            lines[label].set_ydata(course[snapshot])
        subtitle.set_text(_after(fit.epochs[snapshot]))
        for artist in redrawn:
            figure.draw_artist(artist)
        return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    palette = render(-1).quantize(128, Image.Quantize.FASTOCTREE)  # one for all, or they flicker
    first, *rest = (
        render(snapshot).quantize(palette=palette, dither=Image.Dither.NONE)
        for snapshot in _nearest(fit.epochs, np.linspace(0, 1, MOST_FRAMES))
    )
    durations = [FRAME_MS] * len(rest) + [LAST_FRAME_MS]
    first.save(path, save_all=True, append_images=rest, duration=durations, loop=0, optimize=False)


def _courses(fit: LineFit) -> dict[str, tuple[np.ndarray, Style]]:
    """The lines that move, by label. Each is (snapshot, point)."""
    courses = {"fit": (drawable(fit.fits), FIT)}
    if fit.corrected is not None:
        courses["corrected fit"] = drawable(fit.corrected), CORRECTED
    return courses


def _plot_snapshot(axes: Axes, fit: LineFit, snapshot: int, dots: Style) -> None:
    axes.plot(drawable(fit.x), drawable(fit.y), label="data", **dots)
    for label, (course, look) in _courses(fit).items():
        axes.plot(drawable(fit.grid), course[snapshot], label=label, **look)
    if fit.truth is not None:
        axes.plot(
            drawable(fit.grid), drawable(fit.truth), label="true line", zorder=2.3, **style.GUIDE
        )


def _limit_height(axes: Axes, fit: LineFit) -> None:
    """The same at every epoch. The fits stretch it, but not so far that the data becomes a line."""
    truth = np.empty(0) if fit.truth is None else fit.truth
    data = known(np.concatenate([fit.y, truth, fit.trusted[1] if fit.trusted else []]))
    low, high = (data.min(), data.max()) if len(data) else (0, 0)
    reach = 2 * (high - low)
    early_and_last = [course[[len(course) // 10, -1]] for course, _ in _courses(fit).values()]
    shown = np.append(known(early_and_last).clip(low - reach, high + reach), [low, high])
    axes.dataLim.intervaly = shown.min(), shown.max()
    axes.autoscale_view()


def _mark_correction(axes: Axes, fit: LineFit) -> None:
    """An arrow from the fit to the corrected fit, if there is room for one."""
    if fit.corrected is None:
        return
    middle = len(fit.grid) // 2
    x, before, after = fit.grid[middle], fit.fits[-1, middle], fit.corrected[-1, middle]
    low, high = axes.get_ylim()
    if low < before < high and low < after < high and abs(after - before) > (high - low) / 7:
        axes.annotate(
            "", (x, after), (x, before), arrowprops={"arrowstyle": "-|>", "color": style.INK}
        )
        axes.annotate(
            f"correction {number(after - before, 3)}",
            (x, (before + after) / 2),
            (7, -3),
            textcoords="offset points",
            bbox={"color": "white", "alpha": 0.8, "pad": 2},
        )


def _nearest(epochs: list[int], fractions: np.ndarray) -> np.ndarray:
    """The snapshot closest to each fraction of training, without repeats."""
    return np.unique(np.abs(np.subtract.outer(fractions * epochs[-1], epochs)).argmin(axis=1))


def _after(epochs: int) -> str:
    return f"after {count(epochs, 'epoch')}"
