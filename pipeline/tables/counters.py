"""Finds the columns that merely number the rows.

Such a number tells where a row stood in one file. If the file was sorted, it gives the target away,
and new rows get numbers that mean something else. But a year, or a setting that an experiment
raised in even steps, counts up too. The name decides where it can, and else the other columns do.
"""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from pipeline.tables.identity import hash_rows
from pipeline.tables.table import Table, is_index_name, is_unnamed

_TIME = re.compile(
    r"t|yr|age|date|time(stamp|step)?|(year|quarter|month|week|day|hour|minute|second)s?"
    r"|period|step|epoch|cycle"
)
_IDENTIFIER = re.compile(r"u?id|key|n[or]|serial|row")  # as a name's last word
YEARS = (1700, 2100)
FEWEST_ROWS = 20  # fewer values can be in even steps by chance
FIRST_ROWS = 2000  # which rule out nearly every column, at no cost
ROWS_COMPARED = 5000
BLOCKS = 10
CLEAR_F_RATIO = 5  # with ten blocks, chance exceeds it less than once in 10,000


def row_counters(table: Table, rows: np.ndarray, unused: Collection[str]) -> set[str]:
    """Among the columns other than the target and the `unused` ones, as the `rows` show."""
    names = [name for name in table.frame if name != table.target and name not in unused]
    orders = {name: _in_order_of(name, table, rows) for name in names}
    counts = {name: order for name, order in orders.items() if order is not None}
    others = [name for name in names if name not in counts]
    return {name for name, order in counts.items() if _is_counter(name, table, order, others)}


def _in_order_of(name: str, table: Table, rows: np.ndarray) -> np.ndarray | None:
    """The rows by rising value. None unless each has a whole number of its own, copies aside."""
    if table.frame[name].dtype.kind != "f":
        return None
    values, target = table.frame[name].to_numpy(), table.labels
    for some in (rows[:FIRST_ROWS], rows):
        if (values[some] % 1 != 0).any():
            return None
        order = some[np.argsort(values[some], kind="stable")]
        repeats = np.diff(values[order]) == 0
        if (np.diff(target[order])[repeats] != 0).any():
            return None
    return order[np.append(True, ~repeats)] if 10 * (~repeats).sum() >= len(order) else None


def _is_counter(name: str, table: Table, rows: np.ndarray, others: list[str]) -> bool:
    """`rows` are in the order of its values."""
    frame = table.frame
    values, target = frame[name].to_numpy()[rows], table.labels[rows]
    steps = np.diff(values)
    # Rows without a target leave holes in a count, and a saved index may be a filtered one.
    counts_up = values[-1] - values[0] < table.rows_read
    if is_unnamed(name) or (is_index_name(name) and counts_up):
        return True
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if any(map(_TIME.fullmatch, words)) or not others:
        return False
    if words and _IDENTIFIER.fullmatch(words[-1]) and (counts_up or len(rows) >= FEWEST_ROWS):
        return True
    if len(rows) < FEWEST_ROWS or YEARS[0] <= values[0] <= values[-1] <= YEARS[1]:
        return False

    is_even = counts_up or np.median(steps) == steps.min()
    if (is_even or (np.diff(rows) > 0).all()) and _is_sorted(target, steps):
        return True
    # A setting that was raised step by step moves the target, and leaves the other inputs alone.
    spread = frame.iloc[rows[:: 1 + len(rows) // ROWS_COMPARED]]
    return bool(is_even) and (
        not _moves(spread, table.target) or any(_moves(spread, other) for other in others)
    )


def _is_sorted(target: np.ndarray, steps: np.ndarray) -> bool:
    """Sorted labels rise in jumps of all sizes, unlike a smooth function of the count."""
    slopes = np.diff(target) / steps
    one_way = (slopes >= 0).all() or (slopes <= 0).all()
    return bool(one_way and np.abs(np.diff(slopes)).mean() > np.abs(slopes).mean() / 2)


def _moves(frame: pd.DataFrame, name: str) -> bool:
    """Whether a column's mean rank differs between blocks of rows, by an analysis of variance."""
    cells = frame[name] if frame[name].dtype.kind in "fM" else pd.Series(hash_rows(frame, [name]))
    ranks = cells.rank(na_option="bottom")
    means = ranks.groupby(np.arange(len(ranks)) * BLOCKS // len(ranks)).transform("mean")
    between = ((means - ranks.mean()) ** 2).sum() / (BLOCKS - 1)
    within = ((ranks - means) ** 2).sum() / (len(ranks) - BLOCKS)
    return bool(between > CLEAR_F_RATIO * within)
