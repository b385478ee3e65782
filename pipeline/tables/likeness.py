"""Knows a seen row again after some of its cells have changed, from keys that it still has.

New rows share a key with old ones too, by chance. By Good and Turing, a new row is as likely to do
so as an old one is to have a twin. So a key counts only in a table where far more rows have it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from pipeline.tables.identity import among, distinct, set_sizes
from pipeline.tables.keys import (
    CLOSE,
    LARGE_TABLE,
    Block,
    Hasher,
    Key,
    blocks_of,
    equal_shares,
    exceeds_chance,
    hasher,
    spread,
)

MOST_CHANCE = 0.25  # a key that more rows share tells nothing
TIMES_CHANCE = 2  # since the new rows may have drifted to where the old ones are dense
GRID_CHANCE = 0.02  # over that of the exact inputs
WIDTHS = tuple(2 / 2**step for step in range(8))  # of a grid's cells, in each column's spread
OFFSETS = (1 / 8, 3 / 8, 5 / 8, 7 / 8)  # rows that one grid's lines part share a cell of another


@dataclass(frozen=True)
class Likeness:
    key: Key
    chance: float  # that a new row has one of these
    hashes: np.ndarray  # ascending; 32 bits of each, which give no cell back


def remember(
    frame: pd.DataFrame, inputs: list[str], target: str, rows: np.ndarray, different: np.ndarray
) -> tuple[Likeness, ...]:
    """Of the `rows`. `different` has one row of each set of copies in the whole frame."""
    hash_of, found = hasher(frame), []
    equal = equal_shares(frame, [*inputs, target])
    for key in _keys(frame, inputs, target, hash_of, different):
        hashes, names = _shortened(hash_of(key)), [name for block in key for name in block.names]
        twins = _twins(hashes[different])
        # Where no row has a twin, the chance is below one in their number; the columns say how far.
        unseen = 1.0
        if not any(block.widths for block in key):
            alike = math.prod(equal[name] + 1 / len(different) for name in names)
            unseen = min(1, 10 * len(different) ** 2 * alike)
        chance = (twins + 4 * math.sqrt(twins) + unseen) / len(different) + len(rows) / 2**32
        # The hashes of one column alone could be read, by trying every value.
        if chance <= MOST_CHANCE and len(names) > 1:
            found.append(Likeness(key, chance, distinct(hashes[rows])))
    return tuple(found)


def recognise(
    likenesses: tuple[Likeness, ...], frame: pd.DataFrame, target: str, relabelled: bool
) -> np.ndarray:
    """(row,) of bool. Rows known by their inputs alone count if `relabelled`, or if their labels
    are mostly close to the old ones. Keys of a column that the frame lacks are passed over.
    """
    hash_of = hasher(frame)
    same_label, close_label, any_label = np.zeros((3, len(frame)), dtype=bool)
    for each in sorted(likenesses, key=lambda each: each.chance):
        if not all(name in frame for block in each.key for name in block.names):
            continue
        label = next((block for block in each.key if block.names == (target,)), None)
        kind = any_label if label is None else close_label if label.widths else same_label
        # A key is judged on the rows that no surer one has found. Grids are all equally sure.
        rows = np.flatnonzero(~same_label if each.key[0].widths else ~(kind | same_label))
        hashes = _shortened(hash_of(each.key)[rows])
        has_key = among(hashes, each.hashes)
        if exceeds_chance(len(distinct(hashes[has_key])), TIMES_CHANCE * each.chance * len(rows)):
            kind[rows[has_key]] = True
    if relabelled or 2 * (any_label & (close_label | same_label)).sum() >= any_label.sum():
        return same_label | close_label | any_label
    return same_label


def _keys(
    frame: pd.DataFrame, inputs: list[str], target: str, hash_of: Hasher, different: np.ndarray
) -> Iterator[Key]:
    blocks, label = blocks_of(inputs, len(frame)), Block((target,))
    label_width = CLOSE * spread(frame[target])
    close_labels = [Block((target,), (label_width,), at) for at in OFFSETS[::2]]
    # Any one or two of the blocks and the label may change; or all but the label and one block.
    left = [key for count in (0, 1) for key in combinations((*blocks, label), len(blocks) - count)]
    yield from filter(None, dict.fromkeys([*left, *((block, label) for block in blocks)]))
    yield from ((*blocks, each) for each in close_labels)
    if len(frame) > LARGE_TABLE:
        return
    # Or every number may change a little.
    spreads = [spread(frame[name]) for name in inputs]
    most = _twins(hash_of(blocks)[different]) + GRID_CHANCE * len(different)
    for width in WIDTHS:
        grids = [Block(tuple(inputs), tuple(width * s for s in spreads), at) for at in OFFSETS]
        if _twins(hash_of((grids[0],))[different]) <= most:
            yield from ((grid,) for grid in grids)
            yield (grids[0], close_labels[0])
            return


def _shortened(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(32)).astype(np.uint32)


def _twins(hashes: np.ndarray) -> int:
    """How many rows share their hash with another."""
    sizes = set_sizes(hashes)
    return int(sizes[sizes > 1].sum())
