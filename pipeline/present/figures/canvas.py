"""The frame that every figure shares: a title, a legend and a grid of panels.

Lengths are CSS pixels. Margins are fixed, since Matplotlib's layout engines draw it all twice.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, offset_copy
from numpy.typing import ArrayLike
from PIL import Image

from pipeline.present.figures.fonts import fitted, length, lettering
from pipeline.present.figures.scales import Scale

# Okabe and Ito's palette, which survives every common form of colour blindness.
BLUE, VERMILION, GREEN, PINK = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
ORANGE, SKY = "#e69f00", "#56b4e9"
INK, MUTED, GREY, GRID = "#1c2430", "#566070", "#98a2b0", "#e6e9ee"

PIXELS_PER_INCH = 96
SHARPNESS = 1.5  # image pixels to a CSS pixel
FULL, HALF = 960, 480  # widths of a figure
LEFT, RIGHT, BOTTOM, EDGE = 80, 22, 50, 14
LETTER, KEY, LINE = 7.2, 34, 20  # a letter's width; a legend's sample; a line of text

Box = tuple[float, float, float, float]  # left, bottom, width and height, as fractions
Style = dict[str, Any]  # arguments of a Line2D


def dots(color: str, size: float = 4, marker: str = "o", **more: Any) -> Style:
    style = {"linestyle": "none", "marker": marker, "markersize": size, "markeredgewidth": 0}
    return {**style, "color": color, **more}


def stroke(color: str, width: float = 1.8, dashes: Any = "-") -> Style:
    return {"color": color, "linewidth": width, "linestyle": dashes, "solid_capstyle": "butt"}


def cloud(color: str, count: int) -> Style:
    """Dots that get smaller and fainter as they get more."""
    crowding = min(1.0, math.log10(max(count, 10) / 10) / 2.3)
    return dots(color, 6.5 - 3.5 * crowding, alpha=0.9 - 0.55 * crowding)


CROSS = dots(VERMILION, 6.5, "x", markeredgewidth=1.8, clip_on=False)
GUIDE = stroke(INK, 1, (0, (4, 3)))


class Panel:
    """One plot, whose grid and tick labels are plain artists: Matplotlib's ticks are slow."""

    def __init__(self, axes: Axes, x: Scale, y: Scale) -> None:
        self.axes, self.x, self.y = axes, x, y
        axes.set_axis_off()
        axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
        rules = [((at, at, math.nan), (y.low, y.high, math.nan)) for at in x.ticks]
        rules += [((x.low, x.high, math.nan), (at, at, math.nan)) for at in y.ticks]
        across, up = ([value for rule in rules for value in rule[side]] for side in (0, 1))
        self.draw(across, up, stroke(GRID, 0.75), zorder=0)
        self.draw([x.low, x.low, x.high], [y.high, y.low, y.low], stroke(GREY, 0.75), clip_on=False)

    def draw(self, x: ArrayLike, y: ArrayLike, style: Style, **more: Any) -> Line2D:
        """Draw at places on the axes, which `plot` finds from values."""
        return self.axes.add_line(Line2D(x, y, **style | more))

    def plot(self, x: ArrayLike, y: ArrayLike, style: Style, **more: Any) -> Line2D:
        return self.draw(self.x.place(x), self.y.place(y), style, **more)

    def write(
        self,
        text: str,
        x: float,
        y: float,
        shift: tuple[float, float],
        size: float = 12,
        **more: Any,
    ) -> Text:
        """Write at a place on the axes, shifted by pixels right and up."""
        inches = (pixels / PIXELS_PER_INCH for pixels in shift)
        transform = offset_copy(self.axes.transData, self.axes.figure, *inches)  # type: ignore[arg-type]
        style = {"color": MUTED, "ha": "center", "va": "baseline", **more}
        return self.axes.text(x, y, text, transform=transform, **lettering(text, size), **style)

    def label_x(self, name: str) -> list[Text]:
        x, y = self.x, self.y
        ticks = [self.write(label, at, y.low, (0, -17)) for at, label in x.ticks.items()]
        middle = (x.low + x.high) / 2
        return [
            *ticks,
            self.write(
                self._name(name, x, self.axes.bbox.width), middle, y.low, (0, -38), 13, color=INK
            ),
        ]

    def label_y(self, name: str) -> list[Text]:
        x, y = self.x, self.y
        ticks = [
            self.write(label, x.low, at, (-6, -4), ha="right") for at, label in y.ticks.items()
        ]
        gap = min(LEFT - 14, 18 + LETTER * max(map(len, y.ticks.values()), default=0))
        turned = {"rotation": 90, "rotation_mode": "anchor", "color": INK}
        middle = (y.low + y.high) / 2
        return [
            *ticks,
            self.write(
                self._name(name, y, self.axes.bbox.height), x.low, middle, (-gap, 0), 13, **turned
            ),
        ]

    def label(self, x: str, y: str) -> None:
        self.label_x(x)
        self.label_y(y)

    def head(self, text: str) -> Text:
        return self.write(text, self.x.low, self.y.high, (0, 8), 13, color=INK, ha="left")

    def _name(self, name: str, scale: Scale, side: float) -> str:
        """An axis's label, which may overhang its side of the panel a little."""
        room = side * PIXELS_PER_INCH / self.axes.figure.dpi + 24
        note = f" ({scale.note})" if name and scale.note else ""
        return fitted(name, room - length(note, 13), 13) + note


class Sheet:
    """A figure. `cell` is the height of a row of panels, with its labels."""

    def __init__(
        self,
        title: str,
        subtitle: str = "",
        legend: Sequence[tuple[str, Style]] = (),
        *,
        width: int = FULL,
        cell: int = 330,
        shape: tuple[int, int] = (1, 1),
    ) -> None:
        keys = _flow([label for label, _ in legend], width)
        legend_top = 34 + LINE * bool(subtitle)
        self.top = legend_top + (LINE * (keys[-1][1] + 1) + 4 if keys else 0)
        self.width, self.height = width, self.top + cell * shape[0]
        self.cell, self.shape = cell, shape
        inches = (width / PIXELS_PER_INCH, self.height / PIXELS_PER_INCH)
        self.figure = Figure(inches, PIXELS_PER_INCH * SHARPNESS, facecolor="white")
        self.figure.set_layout_engine("none")
        self.canvas = FigureCanvasAgg(self.figure)
        from_top = Affine2D().scale(1 / width, -1 / self.height).translate(0, 1)
        self.pixels = from_top + self.figure.transFigure

        self.write(title, EDGE, 26, 15, bold=True)
        self.subtitle = self.write(fitted(subtitle, width - 2 * EDGE, 12), EDGE, 46, color=MUTED)
        for (label, style), (left, row) in zip(legend, keys, strict=True):
            y = legend_top + LINE * row + 12
            sample = Line2D([left, left + 13, left + 26], [y] * 3, markevery=[1], **style)
            self.figure.add_artist(sample).set(transform=self.pixels)
            self.write(label, left + KEY - 2, y + 4)

    def write(
        self, text: str, x: float, y: float, size: float = 12, bold: bool = False, color: str = INK
    ) -> Text:
        font = lettering(text, size, bold)
        return self.figure.text(x, y, text, transform=self.pixels, color=color, **font)

    def box(self, left: float, top: float, width: float, height: float) -> Box:
        """From pixels below the legend to the fractions that Matplotlib places axes by."""
        bottom = 1 - (self.top + top + height) / self.height
        return left / self.width, bottom, width / self.width, height / self.height

    def panel(self, index: int, x: Scale, y: Scale, headroom: int = 10) -> Panel:
        row, column = divmod(index, self.shape[1])
        width = self.width / self.shape[1]
        corner = column * width + LEFT, row * self.cell + headroom
        box = self.box(*corner, width - LEFT - RIGHT, self.cell - headroom - BOTTOM)
        return Panel(self.figure.add_axes(box), x, y)

    def image(self) -> Image.Image:
        """What has been drawn so far."""
        size = self.canvas.get_width_height(physical=True)
        return Image.frombytes("RGB", size, self.canvas.buffer_rgba(), "raw", "RGBX")

    def save(self, path: Path, draw: bool = True) -> None:
        if draw:
            self.canvas.draw()
        self.image().save(path, compress_level=1)


def _flow(labels: list[str], width: int) -> list[tuple[float, int]]:
    """The left edge and row of each legend entry: one line if they fit, else even columns."""
    sizes = [KEY + length(label, 12) + 18 for label in labels]
    if sum(sizes) <= width - EDGE:
        return [(EDGE + sum(sizes[:index]), 0) for index in range(len(sizes))]
    columns = max(1, int((width - EDGE) // max(sizes)))
    rows = math.ceil(len(sizes) / columns)
    return [(EDGE + index // rows * max(sizes), index % rows) for index in range(len(sizes))]
