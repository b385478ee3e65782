"""How far new inputs have moved from those that a model was trained on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.serving.codes import VALUE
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
    for feature, values in _signals(matrix, features):
        values, numeric = values[rows], feature.numeric
        if feature.codes:  # as new rows would have them: one with a single other row is unseen
            values = values * (np.bincount(values.astype(int)) > 2)[values.astype(int)]
        few = values[:: math.ceil(len(rows) / MOST_ROWS)]
        cuts = np.unique(np.quantile(few, DECILES)) if numeric else np.array([0.5])
        if feature.codes:  # their order is arbitrary, but another mix of levels still moves them
            cuts = np.union1d(cuts, np.quantile(few, DECILES))
        span = [float(values.min()), float(values.max())] if numeric else None
        entries.append({"cuts": cuts.tolist(), "below": _below(few, cuts).tolist(), "range": span})
    return {"rows": min(len(rows), MOST_ROWS), "signals": entries}


def find_drift(profile: Profile, matrix: np.ndarray, features: list[Feature]) -> list[Drift]:
    """One entry a column, the most shifted first."""
    shifts: dict[str, float] = {}
    outside: dict[str, np.ndarray] = {}
    signals = _signals(matrix, features)
    for (feature, values), entry in zip(signals, profile["signals"], strict=True):
        column = feature.column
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


def entries_by_column(profile: Profile, features: list[Feature]) -> dict[str, list[Profile]]:
    """The profile's entries for each column's features, in their order."""
    found: dict[str, list[Profile]] = {}
    for feature, entry in zip(filter(_is_signal, features), profile["signals"], strict=False):
        found.setdefault(feature.column, []).append(entry)
    return found


def _is_signal(feature: Feature) -> bool:
    return feature.part in ("", VALUE)  # other codes only repeat what their column shows


def _signals(matrix: np.ndarray, features: list[Feature]) -> Iterator[tuple[Feature, np.ndarray]]:
    """Each feature, then for each column with indicators their sum, which is 0 for a new value."""
    indicators: dict[str, list[int]] = {}
    for number, feature in enumerate(features):
        if _is_signal(feature):
            yield feature, matrix[:, number]
        if not (feature.numeric or feature.codes):
            indicators.setdefault(feature.column, []).append(number)
    for numbers in indicators.values():
        yield features[numbers[0]], matrix[:, numbers].sum(1)


def _below(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The shares below each cut, then those up to it: a cut may be a common value."""
    ordered = np.sort(values)
    counts = np.append(ordered.searchsorted(cuts, "left"), ordered.searchsorted(cuts, "right"))
    return counts / len(values)
