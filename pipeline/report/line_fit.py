"""The fit to one input: as it ended, at every tenth of training, and as an animation."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.lines import Line2D
from PIL import Image

from pipeline.report import scales
from pipeline.report.canvas import (
    BLUE,
    BOTTOM,
    FULL,
    INK,
    LEFT,
    ORANGE,
    PIXELS_PER_INCH,
    RIGHT,
    VERMILION,
    Panel,
    Sheet,
    Style,
    cloud,
    dots,
    stroke,
)
from pipeline.report.content import LineFit
from pipeline.report.fonts import legible
from pipeline.report.text import number

FIT, CORRECTED = stroke(VERMILION, 2.4), stroke(BLUE, 2.8)
TRUTH = stroke(INK, 1.3, (0, (4, 3)))
TRUSTED = dots(ORANGE, 6, "D", markeredgecolor=INK, markeredgewidth=0.7)
ROWS, COLUMNS = 2, 5
MOST_FRAMES = 26
FRAME_MS, LAST_FRAME_MS = 140, 2000


@dataclass(frozen=True)
class Scene:
    """One panel, whose fitted lines can be moved to any snapshot."""

    sheet: Sheet
    panel: Panel
    moving: list[tuple[Line2D, np.ndarray]]
    overlay: list[Line2D]  # what must stay on top of the moving lines

    def show(self, snapshot: int) -> None:
        for line, course in self.moving:
            line.set_ydata(self.panel.y.place(course[snapshot]))


def draw_line_fit(fit: LineFit, target: str, folder: Path) -> None:
    name = legible(fit.input, "the input", 22)
    title = f"Fitting {target} to {name}"
    scene = _scene(fit, title, _after(fit.epochs[-1]), _legend(fit, trusted=True), 720, 380, 5)
    scene.panel.label(name, target)
    _draw_still(scene, fit, folder / "fit.png")
    _draw_animation(scene, fit, folder / "fit.gif")
    scene = _scene(fit, f"{title}, epoch by epoch", "", _legend(fit, trusted=False), FULL, 430, 3)
    _draw_grid(scene, fit, name, target, folder / "epochs.png")


def _legend(fit: LineFit, trusted: bool) -> dict[str, Style]:
    entries = {
        "data": cloud("#7b8696", len(fit.x) * (1 if trusted else 8)),
        "fit": FIT,
        "corrected fit": None if fit.corrected is None else CORRECTED,
        "true line": None if fit.truth is None else TRUTH,
        "trusted rows": TRUSTED if trusted and fit.trusted is not None else None,
    }
    return {label: style for label, style in entries.items() if style}


def _scene(
    fit: LineFit,
    title: str,
    subtitle: str,
    legend: dict[str, Style],
    width: int,
    height: int,
    steps: int,
) -> Scene:
    trusted_x, trusted_y = fit.trusted or (np.empty(0), np.empty(0))
    truth = np.empty(0) if fit.truth is None else fit.truth
    courses = [(fit.fits, FIT)] + ([] if fit.corrected is None else [(fit.corrected, CORRECTED)])
    data = scales.linear(fit.y, truth, trusted_y)
    # The fits may stretch the axis, but not so far that the data becomes a line.
    ends = scales.finite(*(course[[len(course) // 10, -1]] for course, _ in courses))
    reach = 2 * (data.high - data.low)
    ends = np.clip(ends, data.low - reach, data.high + reach)
    x = scales.linear(fit.x, fit.grid, trusted_x, steps=steps)
    y = scales.linear(fit.y, truth, trusted_y, ends, steps=max(steps, 4))

    sheet = Sheet(title, subtitle, list(legend.items()), width=width, cell=height)
    panel = sheet.panel(0, x, y)
    panel.plot(fit.x, fit.y, legend["data"])
    moving = [(panel.plot(fit.grid, course[-1], style), course) for course, style in courses]
    extras = {"true line": (fit.grid, truth), "trusted rows": (trusted_x, trusted_y)}
    overlay = [panel.plot(*extras[label], legend[label]) for label in extras if label in legend]
    return Scene(sheet, panel, moving, overlay)


def _draw_still(scene: Scene, fit: LineFit, path: Path) -> None:
    panel, marks = scene.panel, []
    middle = len(fit.grid) // 2
    x, before = fit.grid[middle], fit.fits[-1, middle]
    after = before if fit.corrected is None else fit.corrected[-1, middle]
    span = panel.y.high - panel.y.low
    if span / 7 < abs(after - before) < span:  # there is room for an arrow between the lines
        tip = after - np.sign(after - before) * span / 40
        marks = [
            panel.plot([x, x], [before, tip], stroke(INK, 1.2)),
            panel.plot([x], [tip], dots(INK, 7, "^" if after > before else "v")),
            panel.write(
                f"correction {number(after - before, 3)}",
                x,
                (before + 2 * after) / 3,
                (8, 0),
                13,
                ha="left",
                color=INK,
            ),
        ]
    scene.sheet.save(path)
    for mark in marks:
        mark.remove()


def _draw_animation(scene: Scene, fit: LineFit, path: Path) -> None:
    sheet = scene.sheet
    changing = [*(line for line, _ in scene.moving), *scene.overlay, sheet.subtitle]
    for artist in changing:
        artist.set_animated(True)
    sheet.figure.set_dpi(PIXELS_PER_INCH)
    sheet.canvas.draw()
    background = sheet.canvas.copy_from_bbox(sheet.figure.bbox)

    def render(snapshot: int) -> Image.Image:
        sheet.canvas.restore_region(background)
        scene.show(snapshot)
        sheet.subtitle.set_text(_after(fit.epochs[snapshot]))
        for artist in changing:
            sheet.figure.draw_artist(artist)
        return sheet.image()

    palette = render(-1).quantize(128, Image.Quantize.FASTOCTREE)
    snapshots = np.unique(_nearest(fit.epochs, np.linspace(0, 1, MOST_FRAMES)))
    frames = [render(at).quantize(palette=palette, dither=Image.Dither.NONE) for at in snapshots]
    durations = [FRAME_MS] * (len(frames) - 1) + [LAST_FRAME_MS]
    frames[0].save(
        path, save_all=True, append_images=frames[1:], duration=durations, loop=0, optimize=False
    )


def _draw_grid(scene: Scene, fit: LineFit, name: str, target: str, path: Path) -> None:
    """One panel is stamped ten times, which is far quicker than making ten."""
    sheet, panel = scene.sheet, scene.panel
    panel.axes.set_animated(True)
    sheet.canvas.draw()
    gap, headroom = 20, 30
    width = (sheet.width - LEFT - RIGHT + gap) / COLUMNS
    height = (sheet.cell - BOTTOM) / ROWS
    *x_ticks, x_name = panel.label_x(name)
    y_labels, heading = panel.label_y(target), panel.head("")
    tenths = np.arange(1, ROWS * COLUMNS + 1) / (ROWS * COLUMNS)
    snapshots = np.unique(_nearest(fit.epochs, tenths))
    for index, snapshot in enumerate(snapshots):
        row, column = divmod(index, COLUMNS)
        corner = LEFT + column * width, row * height + headroom
        panel.axes.set_position(sheet.box(*corner, width - gap, height - headroom))
        for label in x_ticks:
            label.set_visible(index + COLUMNS >= len(snapshots))
        x_name.set_visible(index == max(len(snapshots) - 3, 0))
        for label in y_labels:
            label.set_visible(column == 0)
        heading.set_text(f"epoch {fit.epochs[snapshot]:,}")
        scene.show(snapshot)
        sheet.figure.draw_artist(panel.axes)
    sheet.save(path, draw=False)


def _nearest(epochs: list[int], fractions: np.ndarray) -> np.ndarray:
    """The snapshot closest to each fraction of training."""
    return np.abs(np.subtract.outer(fractions * epochs[-1], epochs)).argmin(axis=1)


def _after(epochs: int) -> str:
    return f"after {epochs:,} epoch{'s' * (epochs != 1)}"
