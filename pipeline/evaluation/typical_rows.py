"""Made-up rows that are like a model's training rows, which the model itself does not hold.

Each column follows its stored profile. How the columns go together is not stored, so they are
drawn independently.
"""

from typing import Any

import numpy as np
import pandas as pd

from pipeline.evaluation.drift import Profile
from pipeline.serving.encoding import Column, features
from pipeline.serving.model import Model
from pipeline.serving.quantities import DAY

# The outermost tenth is taken to be this many times as wide as its neighbour, which gives it the
# mean of an exponential tail. The range would not do: it is set by a single row.
TAIL = 3


def typical_rows(model: Model, count: int) -> np.ndarray:
    """The encoded (row, feature) matrix of a Latin hypercube: each column at even quantiles."""
    rng = np.random.default_rng(0)
    entries: dict[str, list[Profile]] = {}
    for feature, entry in zip(
        features(model.plan), model.facts["profile"]["signals"], strict=False
    ):
        entries.setdefault(feature.column, []).append(entry)
    cells = {
        column["name"]: _cells(
            column, entries[column["name"]], (rng.permutation(count) + 0.5) / count
        )
        for column in model.plan["columns"]
    }
    return model.encode(pd.DataFrame(cells))


def _cells(column: Column, entries: list[Profile], shares: np.ndarray) -> Any:
    """`entries` are those of the column's features."""
    if column["kind"] == "category":
        frequencies = np.array([_share_flagged(entry) for entry in entries])
        order = np.argsort(-frequencies, kind="stable")
        ends = frequencies[order].cumsum()
        return np.array(column["levels"], object)[order[ends.searchsorted(shares * ends[-1])]]
    unit = DAY if column["kind"] == "date" else 1
    values = _quantiles(entries[0], column["median"] / unit, shares) * unit
    if column["gap_flag"]:  # a gap is profiled as the median, so the middle rows are the gaps
        gaps = round(_share_flagged(entries[-1]) * len(values))
        values[np.argsort(abs(values - column["median"]), kind="stable")[:gaps]] = np.nan
    return values.astype("datetime64[us]") if column["kind"] == "date" else values


def _share_flagged(entry: Profile) -> float:
    return 1 - entry["below"][0]


def _quantiles(entry: Profile, centre: float, shares: np.ndarray) -> np.ndarray:
    """Straight lines between the deciles. Whole numbers stay whole."""
    cuts = np.array(entry["cuts"])
    first, last = np.diff(cuts)[[0, -1]] if len(cuts) > 1 else (0, 0)
    low, high = np.clip([cuts[0] - TAIL * first, cuts[-1] + TAIL * last], *entry["range"])
    reached = np.reshape(entry["below"], (2, -1)).T.ravel()  # below each cut, then up to it
    values = np.interp(shares, [0, *reached, 1], [low, *cuts.repeat(2), high]) + centre
    known = np.array([*cuts, *entry["range"]]) + centre
    return values.round() if (known == known.round()).all() else values
