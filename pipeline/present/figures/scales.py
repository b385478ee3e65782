"""The limits and ticks of an axis, with labels short enough for a fixed margin."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from pipeline.present.text import number, shorten

PADDING = 0.05  # of the span, at each end
LOG_RATIO = 20  # values further apart than this read better on a log axis


@dataclass(frozen=True)
class Scale:
    """Matplotlib's log axis is slow, so data is drawn at `place(values)` on a linear one."""

    low: float
    high: float
    ticks: dict[float, str]
    log: bool = False
    note: str = ""  # for the axis's label

    def place(self, values: ArrayLike) -> np.ndarray:
        """What is not finite becomes a gap; zero lies on the floor of a log axis."""
        values = np.asarray(values, float)
        values = np.where(np.isfinite(values), values, np.nan)
        if self.log:
            floor = self.low + (self.high - self.low) * PADDING / 4
            values = np.maximum(np.log10(np.maximum(values, np.finfo(float).tiny)), floor)
        reach = 1000 * (self.high - self.low)  # the rasteriser overflows on far-off points
        return np.clip(values, self.low - reach, self.high + reach)


def finite(*arrays: ArrayLike) -> np.ndarray:
    values = np.concatenate([np.empty(0), *(np.asarray(array, float).ravel() for array in arrays)])
    return values[np.isfinite(values)]


def linear(*arrays: ArrayLike, steps: int = 5, whole: bool = False) -> Scale:
    low, high = _limits(finite(*arrays))
    ticks = _round_steps(low, high, steps, whole)
    step = ticks[1] - ticks[0] if len(ticks) > 1 else high - low
    if max(-low, high) < 2000 * step:
        return Scale(low, high, {tick: _label(tick, step) for tick in ticks})
    # Timestamps and the like differ only in their last digits.
    labels = {tick: "+" + _label(round((tick - ticks[0]) / step) * step, step) for tick in ticks}
    return Scale(low, high, labels, note=f"from {number(ticks[0], 13)}")


def logarithmic(*arrays: ArrayLike, steps: int = 5) -> Scale:
    values = finite(*arrays)
    powers = np.log10(values[values > 0])
    low, high = _limits(
        np.append(powers, [powers[0] - 0.1, powers[0] + 0.1] if len(powers) else [])
    )
    if high - low > 2.5:
        ticks = [10.0**power for power in _round_steps(low, high, steps + 1, whole=True)]
    elif high - low > 0.9:
        leads = (1, 3) if high - low > steps / 3 else (1, 2, 5)
        decades = range(math.floor(low), math.ceil(high))
        ticks = [lead * 10.0**decade for decade in decades for lead in leads]
    else:
        ticks = _round_steps(10**low, 10**high, steps - 1)
    labels = {math.log10(tick): _label(tick) for tick in ticks}
    inside = {place: label for place, label in labels.items() if low <= place <= high}
    return Scale(low, high, inside, log=True, note="log scale")


def apt(*arrays: ArrayLike, steps: int = 5) -> Scale:
    """Logarithmic for values of very different sizes, else linear."""
    values = finite(*arrays)
    positive = values[values > 0]
    if len(positive) and values.min() >= 0 and positive.max() / LOG_RATIO > positive.min():
        return logarithmic(values, steps=steps)
    return linear(values, steps=steps)


def categorical(names: list[str], letters: int) -> Scale:
    """Names at 0, 1, 2, …, which share a line of so many letters."""
    stride = math.ceil(len(names) / 8)
    limit = letters * stride // len(names)
    ticks = {float(at): shorten(name, limit) for at, name in enumerate(names) if at % stride == 0}
    return Scale(-0.5, len(names) - 0.5, ticks)


def _limits(values: np.ndarray) -> tuple[float, float]:
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    size = max(-low, high)
    if size < 1e-200:  # Matplotlib takes much less for zero
        return -PADDING, 1.0
    margin = PADDING * (high - low if high - low > 1e-11 * size else 2 * size)
    return low - margin, high + margin


def _round_steps(low: float, high: float, steps: int, whole: bool = False) -> list[float]:
    locator = MaxNLocator(steps + 1, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=2 - whole)
    unit = 1 if whole else 10.0 ** math.floor(math.log10(high - low))  # it gives up below 1e-13
    ticks = np.asarray(locator.tick_values(low / unit, high / unit)) * unit
    return [float(tick) for tick in ticks if low <= tick <= high]


def _label(tick: float, step: float = 0.0) -> str:
    if abs(tick) < step / 1000:
        return "0"
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(tick) < 1e12 and (step or abs(tick)) >= max(size / 100, 1000):
            return number(tick / size) + suffix
    return number(tick, 5)
