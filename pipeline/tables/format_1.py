"""Knows the rows of a format 1 record, which has one hash of each whole row, and no other key."""

import numpy as np
import pandas as pd

from pipeline.tables.copies import find_copies
from pipeline.tables.identity import among, distinct, hash_rows, numbers_behind, scramble
from pipeline.tables.keys import CLOSE, spread

COPIES_TRIED = 8
PROBES = 60  # rows that show whether a column has changed
FEWEST_SHARE = 0.3  # of the rows that could match; a change to a column touches most
MOST_PAIRS = 400_000_000  # of a row and a seen row: a few seconds


def among_repeats(frame: pd.DataFrame, known: np.ndarray) -> np.ndarray:
    """That format took the rows of a repeated file for replicates, and numbered them."""
    hashes = hash_rows(frame, frame.columns)
    return np.any([among(scramble(hashes, n), known) for n in range(COPIES_TRIED)], axis=0)


def among_but_for_a_number(
    frame: pd.DataFrame, known: np.ndarray, lost: list[str], target: str, relabelled: bool
) -> np.ndarray:
    """The rows that equal a known one, but for one column of numbers that was changed or lost.

    A row's hash is a sum over its cells, so what the other cells leave of it is that cell's term.
    """
    hashes, found = hash_rows(frame, frame.columns), np.zeros(len(frame), dtype=bool)
    rows = np.flatnonzero(~among(hashes, known))
    known = known[~among(known, distinct(hashes))]
    if not 0 < len(rows) * len(known) <= MOST_PAIRS:
        return found
    for name in [*lost, *frame.select_dtypes(float)]:
        others = hashes if name in lost else hashes - hash_rows(frame, [name])
        probes = rows[:: 1 + len(rows) // PROBES]
        # Where the other cells do not tell the rows apart, new rows match by chance.
        if len(distinct(others)) < 0.9 * len(distinct(hashes)):
            continue
        if not any(len(numbers_behind(known - others[row], name)) for row in probes):
            continue
        matches = (numbers_behind(known - others[row], name) for row in rows)
        was = np.array([numbers[0] if len(numbers) else np.nan for numbers in matches])
        if (has_match := ~np.isnan(was)).sum() < FEWEST_SHARE * min(len(rows), len(known)):
            continue
        if name == target and not relabelled:
            moved = np.abs(frame[target].to_numpy()[rows] - was)[has_match]
            has_match &= np.median(moved) < CLOSE * spread(frame[target]) / 2
        found[rows[has_match]] = True
    return found


def with_copies(frame: pd.DataFrame, target: str, found: np.ndarray) -> np.ndarray:
    """Its split let a row's near-copies fall among the test rows."""
    if found.all() or not found.any():
        return found
    inputs, hashes = list(frame.columns.drop(target)), hash_rows(frame, frame.columns)
    units = find_copies(frame, inputs, target, hashes).units
    return np.isin(units, units[found])
