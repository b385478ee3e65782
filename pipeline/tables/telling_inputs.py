"""The inputs that tell one row from another, and so decide its side of the split.

The plan of columns cannot say which they are, since it is fitted after the split.
"""

import numpy as np
import pandas as pd

from pipeline.settings import Settings
from pipeline.tables.columns import chosen_columns
from pipeline.tables.counters import row_counters
from pipeline.tables.identity import gaps
from pipeline.tables.table import Table

FEWEST_CELLS = 5  # filled in a column that is not all but empty; empty in a constant that tells
FEWEST_REPEATS = 3  # of some value, in text that is no identifier
MOST_COPIES = 20


def telling_inputs(table: Table, settings: Settings) -> list[str]:
    frame = table.frame
    drop, keep, _, group, _ = chosen_columns(table, settings)
    unused = drop | group | set(filter(None, [table.weight]))
    if settings.split_on == "all":
        unused, keep = group, set()
    unused |= row_counters(table, np.arange(len(frame)), unused)
    return [
        name
        for name in frame
        if name != table.target
        and (name in keep or (name not in unused and _tells(frame[name], frame[table.target])))
    ]


def _tells(column: pd.Series, labels: pd.Series) -> bool:
    filled = column[~gaps(column)]
    empty = len(column) - len(filled)
    if len(filled) < min(FEWEST_CELLS, empty):
        return False
    if column.dtype.kind in "fM":
        return bool(filled.min() < filled.max() or empty >= FEWEST_CELLS)
    counts = filled.value_counts()
    if counts.max() == len(filled):
        return empty >= FEWEST_CELLS
    # An identifier that was copied with its row repeats, but always beside the same label.
    if counts.max() <= MOST_COPIES and (counts > 0).sum() > MOST_COPIES:
        return bool(
            counts.max() >= FEWEST_REPEATS
            and labels.groupby(filled, observed=True).nunique().max() > 1
        )
    return bool(counts.max() >= FEWEST_REPEATS)
