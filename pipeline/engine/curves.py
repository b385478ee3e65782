"""Which epochs go on record."""

from itertools import count

import numpy as np

Curve = list[tuple[int, float]]  # (epoch, value)

MOST_POINTS = 60


def stride(epochs: int) -> int:
    """The smallest round step (1, 2, 5, 10, 20, …) that leaves about 50 points."""
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    return next(step for step in steps if epochs <= MOST_POINTS * step)


def thin(curve: Curve) -> Curve:
    if not curve:
        return []
    step = stride(curve[-1][0])
    return [point for point in curve[:-1] if point[0] % step == 0] + curve[-1:]


def if_rising(curve: Curve) -> Curve:
    """For a member that diverged. A curve that stops short of the rise would pass for a result."""
    return curve if curve and curve[-1][1] > 2 * min(value for _, value in curve) else []


def average(curves: list[Curve]) -> Curve:
    """The mean over the members. One that has stopped keeps its last value."""
    points = [np.transpose(curve) for curve in curves if curve]  # each (2, point)
    epochs = sorted({epoch for curve in curves for epoch, _ in curve})
    total = sum((np.interp(epochs, *each) for each in points), np.zeros(len(epochs)))
    return thin(list(zip(epochs, (total / max(len(points), 1)).tolist(), strict=True)))
