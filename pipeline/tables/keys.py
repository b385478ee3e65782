"""Keys that a row shares with its near-copies: hashes of some of its cells, or of rounded cells.

Equal keys are found by sorting, so no pair of rows is ever compared.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from pipeline.tables.identity import hash_rows, set_sizes

# A model cannot learn more rows than this by heart, so a larger table gets fewer keys.
LARGE_TABLE = 100_000
CLOSE = 0.1  # of their spread: labels that moved much less were respelt, not measured again
ROWS_COMPARED = 5000
BLOCKS, BLOCKS_OF_LARGE_TABLE = 6, 2


@dataclass(frozen=True)
class Block:
    """Columns that are hashed together. With widths, a number counts as its cell of a grid."""

    names: tuple[str, ...]
    widths: tuple[float, ...] = ()
    offset: float = 0.0

    def hash(self, frame: pd.DataFrame) -> np.ndarray:
        if self.widths:
            cells = {
                name: np.floor(quantity(frame[name]) / width + self.offset)
                if is_quantity(frame[name])
                else frame[name].array
                for name, width in zip(self.names, self.widths, strict=True)
            }
            frame = pd.DataFrame(cells, copy=False)
        return hash_rows(frame, self.names)


Key = tuple[Block, ...]
Hasher = Callable[[Key], np.ndarray]


def hasher(frame: pd.DataFrame) -> Hasher:
    """Hashes add up, so each block is hashed once, however many keys have it."""
    of_block = cache(lambda block: Block.hash(block, frame))
    return lambda key: sum(map(of_block, key), np.zeros(len(frame), dtype=np.uint64))


def blocks_of(inputs: list[str], rows: int) -> Key:
    """The inputs, dealt out. A key without one block survives any change to its columns."""
    count = min(len(inputs), BLOCKS if rows <= LARGE_TABLE else BLOCKS_OF_LARGE_TABLE)
    return tuple(Block(tuple(sorted(inputs)[first::count])) for first in range(count))


def spread(column: pd.Series) -> float:
    """About the standard deviation, but for far values. It is no round number, as cells may be."""
    if not is_quantity(column) or column.isna().all():
        return 1.0
    low, lower, upper, high = np.nanquantile(quantity(column), [0, 0.1, 0.9, 1])
    return float(upper - lower or high - low or 1) * math.pi / 8


def equal_shares(frame: pd.DataFrame, names: list[str]) -> dict[str, float]:
    """For each column, the chance that two of its cells are equal."""
    some = frame.iloc[:: 1 + len(frame) // ROWS_COMPARED]
    sizes = {name: set_sizes(hash_rows(some, [name])) for name in names}
    pairs = max(len(some) * (len(some) - 1), 1)
    return {name: float(each @ (each - 1) / pairs) for name, each in sizes.items()}


def exceeds_chance(observed: float, expected: float) -> bool:
    """Whether a Poisson count gets so high less than once in 3,000, by Chernoff's bound."""
    if observed <= expected:
        return False
    return expected == 0 or observed * math.log(observed / expected) - observed + expected > 8


def is_quantity(column: pd.Series) -> bool:
    return column.dtype.kind in "fM"


def quantity(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "M":
        return (column.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return column.to_numpy()
