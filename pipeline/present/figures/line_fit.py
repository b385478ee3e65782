"""The fit to one input: as it ended, at every tenth of training, and as an animation."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.lines import Line2D
from PIL import Image

from pipeline.present.figures import scales
from pipeline.present.figures.canvas import (
    BOTTOM,
    INK,
    LEFT,
    ORANGE,
    PIXELS_PER_INCH,
    RIGHT,
    SKY,
    VERMILION,
    Panel,
    Sheet,
    Style,
    cloud,
    dots,
    stroke,
)
from pipeline.present.figures.fonts import legible
from pipeline.present.figures.plots import LineFit
from pipeline.present.text import number

FIT, CORRECTED = stroke(VERMILION, 2.4), stroke(SKY, 4.5)
TRUTH = stroke(INK, 1.3, (0, (4, 3)))
TRUSTED = dots(ORANGE, 6, "D", markeredgecolor=INK, markeredgewidth=0.7)
ARROW_LABEL: Style = {
    "ha": "left",
    "color": INK,
    "bbox": {"color": "white", "alpha": 0.8, "pad": 2},
}
COLUMNS, ROW_HEIGHT = 5, 190
MOST_FRAMES = 17
FRAME_MS, LAST_FRAME_MS = 200, 2000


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
    subject = f"{target} against {name}: the fit"

    styles = _styles(fit, small=False)
    title = subject + (" and its correction" if "corrected fit" in styles else "")
    sheet = Sheet(title, _after(fit.epochs[-1]), list(styles.items()), width=720, cell=380)
    scene = _stage(fit, sheet, styles, steps=5)
    scene.panel.label(name, target)
    _draw_still(scene, fit, folder / "fit.png")
    _draw_animation(scene, fit, folder / "fit.gif")

    styles = _styles(fit, small=True)
    snapshots = _nearest(fit.epochs, np.linspace(0, 1, 11)[1:])
    height = math.ceil(len(snapshots) / COLUMNS) * ROW_HEIGHT + BOTTOM
    sheet = Sheet(f"{subject}, epoch by epoch", "", list(styles.items()), cell=height)
    scene = _stage(fit, sheet, styles, steps=3)
    _draw_grid(scene, {at: fit.epochs[at] for at in snapshots}, name, target)
    sheet.save(folder / "epochs.png", draw=False)


def _styles(fit: LineFit, small: bool) -> dict[str, Style]:
    """What there is to show. Small panels have no room for the trusted rows."""
    styles = {
        "data": cloud("#7b8696", len(fit.x) * (8 if small else 1)),
        "fit": FIT,
        "corrected fit": None if fit.corrected is None else CORRECTED,
        "true line": None if fit.truth is None else TRUTH,
        "trusted rows": None if fit.trusted is None or small else TRUSTED,
    }
    return {label: style for label, style in styles.items() if style}


def _stage(fit: LineFit, sheet: Sheet, styles: dict[str, Style], steps: int) -> Scene:
    trusted_x, trusted_y = fit.trusted or (np.empty(0), np.empty(0))
    truth = np.empty(0) if fit.truth is None else fit.truth
    # The wider line goes underneath, so that both show where they coincide.
    courses = ([] if fit.corrected is None else [(fit.corrected, CORRECTED)]) + [(fit.fits, FIT)]
    # The fits may stretch the axis, but not so far that the data becomes a line.
    data = scales.linear(fit.y, truth, trusted_y)
    reach = 2 * (data.high - data.low)
    ends = scales.finite(*(course[[len(course) // 10, -1]] for course, _ in courses))
    ends = np.clip(ends, data.low - reach, data.high + reach)
    x = scales.linear(fit.x, fit.grid, trusted_x, steps=steps)
    y = scales.linear(fit.y, truth, trusted_y, ends, steps=steps + 1)

    panel = sheet.panel(0, x, y)
    panel.plot(fit.x, fit.y, styles["data"])
    moving = [(panel.plot(fit.grid, course[-1], style), course) for course, style in courses]
    extras = {"true line": (fit.grid, truth), "trusted rows": (trusted_x, trusted_y)}
    overlay = [panel.plot(*extras[label], styles[label]) for label in extras if label in styles]
    return Scene(sheet, panel, moving, overlay)


def _draw_still(scene: Scene, fit: LineFit, path: Path) -> None:
    panel, marks = scene.panel, []
    middle = len(fit.grid) // 2
    x, before = fit.grid[middle], fit.fits[-1, middle]
    after = before if fit.corrected is None else fit.corrected[-1, middle]
    low, high = sorted((before, after))
    span = panel.y.high - panel.y.low
    if panel.y.low < low and low + span / 7 < high < panel.y.high:  # room for an arrow
        tip = after - np.sign(after - before) * span / 40
        text = f"correction {number(after - before, 3)}"
        marks = [
            panel.plot([x, x], [before, tip], stroke(INK, 1.2)),
            panel.plot([x], [tip], dots(INK, 7, "^" if after > before else "v")),
            panel.write(text, x, (before + after) / 2, (8, -4), 13, **ARROW_LABEL),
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
    snapshots = _nearest(fit.epochs, np.linspace(0, 1, MOST_FRAMES))
    frames = [render(at).quantize(palette=palette, dither=Image.Dither.NONE) for at in snapshots]
    durations = [FRAME_MS] * (len(frames) - 1) + [LAST_FRAME_MS]
    frames[0].save(
        path, save_all=True, append_images=frames[1:], duration=durations, loop=0, optimize=False
    )


def _draw_grid(scene: Scene, epochs: dict[int, int], name: str, target: str) -> None:
    """One panel is stamped once for each snapshot, which is far quicker than making ten."""
    sheet, panel = scene.sheet, scene.panel
    panel.axes.set_animated(True)
    sheet.canvas.draw()
    gap, headroom = 28, 30
    width = (sheet.width - LEFT - RIGHT + gap) / COLUMNS
    panel.axes.set_position(sheet.box(LEFT, 0, 3 * width, ROW_HEIGHT - headroom))  # room for names
    *x_ticks, x_name = panel.label_x(name)
    y_labels, heading = panel.label_y(target), panel.head("")
    named = ((len(epochs) - 1) // COLUMNS * COLUMNS + len(epochs) - 1) // 2  # mid bottom row
    for index, (snapshot, epoch) in enumerate(epochs.items()):
        row, column = divmod(index, COLUMNS)
        corner = LEFT + column * width, row * ROW_HEIGHT + headroom
        panel.axes.set_position(sheet.box(*corner, width - gap, ROW_HEIGHT - headroom))
        for label in x_ticks:
            label.set_visible(index + COLUMNS >= len(epochs))
        x_name.set_visible(index == named)
        for label in y_labels:
            label.set_visible(column == 0)
        heading.set_text(f"epoch {epoch:,}")
        scene.show(snapshot)
        sheet.figure.draw_artist(panel.axes)


def _nearest(epochs: list[int], fractions: np.ndarray) -> np.ndarray:
    """The snapshot closest to each fraction of training, without repeats."""
    return np.unique(np.abs(np.subtract.outer(fractions * epochs[-1], epochs)).argmin(axis=1))


def _after(epochs: int) -> str:
    return f"after {epochs:,} epoch{'s' * (epochs != 1)}"
