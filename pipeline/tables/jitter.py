"""Finds copies that differ by a small jitter in many columns, and so share no key.

A jitter leaves a gap: rows have neighbours within some small distance, and no more within twice
that distance. The count of mere neighbours at least doubles.
"""

import numpy as np
import pandas as pd

from pipeline.tables.identity import hash_rows
from pipeline.tables.keys import LARGE_TABLE, is_quantity, quantity

PROBES = 200  # rows whose neighbours are counted
RADII = 0.16 / 1.5 ** np.arange(14)  # as the root mean square over columns, in their deviations
FEWEST_COLUMNS = 3  # of numbers; with fewer, every row has close neighbours
FEWEST_JITTERED, JITTERED_SHARE = 10, 0.05  # of the probes; real tables have a few close pairs
MOST_TWINS = 50
GROWTH = 1.1  # of the count, at most, across the gap
APART = 10.0  # added to the distance between rows whose text or gaps differ, or more


def jitter_key(frame: pd.DataFrame, names: list[str], settings: np.ndarray) -> np.ndarray | None:
    """(row,), equal for such copies; None if there are none. `settings` are the inputs' hashes."""
    if len(frame) > LARGE_TABLE:
        return None
    quantities = {name: frame[name] for name in names if is_quantity(frame[name])}
    numbers = [name for name, each in quantities.items() if each.min() < each.max()]
    if len(numbers) < FEWEST_COLUMNS:
        return None
    points = np.array([quantity(frame[name]) for name in numbers]).T  # (row, column)
    points = (points - np.nanmean(points, 0)) / np.nanstd(points, 0) / np.sqrt(len(numbers))
    # Text must be equal, and so must the places of the gaps.
    kinds = hash_rows(frame, set(names) - set(numbers)) + hash_rows(frame[numbers].isna(), numbers)
    points = np.nan_to_num(points)
    if (radius := _gap(points, kinds, settings)) is None:
        return None

    # Imported here, since few tables need them and they take a third of a second.
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    tree = KDTree(np.column_stack([points, APART * pd.factorize(kinds)[0]]))
    near = tree.sparse_distance_matrix(tree, radius, output_type="coo_matrix")
    return connected_components(near, directed=False)[1]


def _gap(points: np.ndarray, kinds: np.ndarray, settings: np.ndarray) -> float | None:
    """The widest radius that has a gap beyond it. Replicates of one setting do not count."""
    squares, found = (points**2).sum(1), []
    for probe in np.argsort(settings)[:PROBES]:  # by hash, so that the rows' order is nothing to it
        squared = squares - points @ (2 * points[probe]) + squares[probe]
        near = np.flatnonzero(squared <= (2 * RADII[0]) ** 2)
        near = near[(kinds[near] == kinds[probe]) & (settings[near] != settings[probe])]
        found.append(np.searchsorted(np.sort(squared[near]), np.outer([1, 2], RADII) ** 2))
    inner, outer = np.stack(found, axis=-1)  # each (radius, probe)
    jittered = (inner > 0).sum(1)
    has_gap = (
        (jittered >= max(FEWEST_JITTERED, JITTERED_SHARE * len(found)))
        & (inner.sum(1) <= MOST_TWINS * jittered)
        & (outer.sum(1) <= GROWTH * inner.sum(1))
    )
    return float(1.5 * RADII[has_gap.argmax()]) if has_gap.any() else None
