"""Numbers on an axis: which can be drawn, on what scale, and how their ticks read."""

import numpy as np
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import LogLocator, NullLocator, ScalarFormatter
from numpy.typing import ArrayLike

from pipeline.text import number

LARGEST = 1e150  # Matplotlib's own arithmetic overflows near the limit of a float
LOG_RATIO = 20  # values further apart than this read better on a log axis


class ShortNumbers(ScalarFormatter):
    """250k and 1.5M, where Matplotlib would write 250000 and 1500000."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        if self.axis and not self.get_offset():
            largest = max(map(abs, self.axis.get_view_interval()))
            for start, unit, suffix in ((1e9, 1e9, "B"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
                if largest >= start:
                    return number(x / unit, 7) + suffix if x else "0"
        return super().__call__(x, pos)


def drawable(values: ArrayLike) -> np.ndarray:
    """The values as floats, with NaN, which Matplotlib leaves out, for None and for overflows."""
    floats = np.asarray(values, float)
    return np.where(np.abs(floats) < LARGEST, floats, np.nan)


def known(values: ArrayLike) -> np.ndarray:
    floats = drawable(values)
    return floats[~np.isnan(floats)]


def log_if_wide(axis: Axis, values: np.ndarray) -> None:
    """Make the axis logarithmic if these values are all positive and of very different sizes."""
    if not len(values) or not 1 / LARGEST < values.min() < values.max() / LOG_RATIO:
        return
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    decades = np.log10(values.max() / values.min())
    axis.set_major_locator(LogLocator(subs=(1, 3) if decades < 3 else (1,), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: number(value) if value < 1e6 else _power(value))
    axis.set_label_text(f"{axis.get_label_text()} (log scale)")


def tick_dates(axis: Axis) -> None:
    axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(ConciseDateFormatter(locator))


def _power(value: float) -> str:
    return f"{value:.0e}".replace("e+0", "e").replace("e+", "e")
