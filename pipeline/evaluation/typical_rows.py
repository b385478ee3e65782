"""Made-up rows that are like a model's training rows, which the model itself does not hold.

Each column follows its stored profile. How the columns go together is not stored, so they are
drawn independently.
"""

from typing import Any

import numpy as np
import pandas as pd

from pipeline.evaluation.drift import Profile, entries_by_column
from pipeline.serving.codes import VALUE
from pipeline.serving.encoding import Column, Feature, features
from pipeline.serving.model import Model
from pipeline.serving.quantities import DAY

# The outermost tenth is taken to be this many times as wide as its neighbour, which gives it the
# mean of an exponential tail. The range would not do: it is set by a single row.
TAIL = 3


def typical_rows(model: Model, count: int) -> np.ndarray:
    """The encoded (row, feature) matrix of a Latin hypercube: each column at even quantiles."""
    rng = np.random.default_rng(0)
    columns = model.network_plan["columns"]
    entries = entries_by_column(model.facts["profile"], features(model.network_plan))
    shares = {column["name"]: (rng.permutation(count) + 0.5) / count for column in columns}
    cells = {(name := each["name"]): _cells(each, entries[name], shares[name]) for each in columns}
    for by in model.plan["columns"][len(columns) :]:  # the correction's, which may have no profile
        if cells.get(by["name"], [None])[0] is None:
            cells[by["name"]] = np.resize(np.array(by.get("levels", [None]), object), count)
    matrix = model.encode(pd.DataFrame(cells))
    for place, feature in enumerate(features(model.plan)):
        if feature.part == VALUE:
            matrix[:, place] = _codes(entries[feature.column][0], feature, shares[feature.column])
    return matrix


def _cells(column: Column, entries: list[Profile], shares: np.ndarray) -> Any:
    """`entries` are those of the column's features."""
    if "hashes" in column:  # its labels are not stored, so `_codes` stands in for them
        return [None] * len(shares)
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


def _codes(entry: Profile, feature: Feature, shares: np.ndarray) -> np.ndarray:
    """A common level is a decile itself. Between the deciles, all levels are equally likely."""
    return _between_deciles(entry, 0, feature.codes - 1, shares).round()


def _share_flagged(entry: Profile) -> float:
    return 1 - entry["below"][0]


def _quantiles(entry: Profile, centre: float, shares: np.ndarray) -> np.ndarray:
    """Whole numbers stay whole."""
    cuts = np.array(entry["cuts"])
    first, last = np.diff(cuts)[[0, -1]] if len(cuts) > 1 else (0, 0)
    low, high = np.clip([cuts[0] - TAIL * first, cuts[-1] + TAIL * last], *entry["range"])
    values = _between_deciles(entry, low, high, shares) + centre
    known = np.array([*cuts, *entry["range"]]) + centre
    return values.round() if (known == known.round()).all() else values


def _between_deciles(entry: Profile, low: float, high: float, shares: np.ndarray) -> np.ndarray:
    reached = np.reshape(entry["below"], (2, -1)).T.ravel()  # below each cut, then up to it
    return np.interp(shares, [0, *reached, 1], [low, *np.repeat(entry["cuts"], 2), high])
