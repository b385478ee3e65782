"""How far new inputs have moved from those that a model was trained on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.serving.encoding import Feature

Profile = dict[str, Any]  # plain JSON, stored with the model

DECILES = np.linspace(0.1, 0.9, 9)
MOST_ROWS = 50_000
NOTABLE_SHIFT = 0.1  # of the rows


@dataclass(frozen=True)
class Drift:
    column: str
    shift: float  # the largest share of rows that has crossed a training decile or category
    drifted: bool  # the shift is notable, and beyond chance
    outside: int  # rows beyond the training range


def profile_inputs(matrix: np.ndarray, rows: np.ndarray, features: list[Feature]) -> Profile:
    entries = []
    for _, numeric, values in _signals(matrix, features):
        values = values[rows]
        few = values[:: math.ceil(len(rows) / MOST_ROWS)]
        cuts = np.unique(np.quantile(few, DECILES)) if numeric else np.array([0.5])
        span = [float(values.min()), float(values.max())] if numeric else None
        entries.append({"cuts": cuts.tolist(), "below": _below(few, cuts).tolist(), "range": span})
    return {"rows": min(len(rows), MOST_ROWS), "signals": entries}


def find_drift(profile: Profile, matrix: np.ndarray, features: list[Feature]) -> list[Drift]:
    """One entry a column, the most shifted first."""
    shifts: dict[str, float] = {}
    outside: dict[str, np.ndarray] = {}
    for (column, _, values), entry in zip(
        _signals(matrix, features), profile["signals"], strict=True
    ):
        moved = np.abs(_below(values, np.array(entry["cuts"])) - entry["below"]).max()
        shifts[column] = max(shifts.get(column, 0), float(moved))
        low, high = entry["range"] or (0, math.inf)
        outside[column] = outside.get(column, False) | (values < low) | (values > high)
    # Kolmogorov and Smirnov's bound, for a false alarm in 1 of 100 tables.
    chance = math.sqrt(math.log(200 * len(shifts)) / 2 * (1 / len(matrix) + 1 / profile["rows"]))
    return [
        Drift(column, shift, shift > max(chance, NOTABLE_SHIFT), int(outside[column].sum()))
        for column, shift in sorted(shifts.items(), key=lambda item: -item[1])
    ]


def _signals(matrix: np.ndarray, features: list[Feature]) -> Iterator[tuple[str, bool, np.ndarray]]:
    """Each feature, then for each column with indicators their sum, which is 0 for a new value."""
    indicators: dict[str, list[int]] = {}
    for number, feature in enumerate(features):
        yield feature.column, feature.numeric, matrix[:, number]
        if not feature.numeric:
            indicators.setdefault(feature.column, []).append(number)
    for column, numbers in indicators.items():
        yield column, False, matrix[:, numbers].sum(1)


def _below(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The shares below each cut, then those up to it: a cut may be a common value."""
    ordered = np.sort(values)
    counts = np.append(ordered.searchsorted(cuts, "left"), ordered.searchsorted(cuts, "right"))
    return counts / len(values)
