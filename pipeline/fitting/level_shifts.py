"""Under --time: the times at which the target moved to another level, and stayed there.

Each becomes an indicator, "from this time on". Without one, a model explains a recent shift by the
season or a steeper trend, and carries those into the future in place of the new level.
"""

import numpy as np

from pipeline.serving.encoding import Plan, encode, features
from pipeline.tables.split import sample
from pipeline.tables.table import Table

MOST_ROWS = 20_000
CANDIDATES = 200  # times, evenly spread over the rows
BLOCKS = 40  # neighbours in time err together, so a block of rows counts as one observation
FEWEST_BLOCKS = 12
MOST_SHIFTS = 8
CLEAR = 4.0  # standard errors: the best of many candidates reaches about 3 by chance


def with_level_shifts(plan: Plan, table: Table, time: str, rows: np.ndarray) -> Plan:
    """The plan, with the shifts that these rows show on its column of times."""
    name, inputs = table.column(time), features(plan)
    rows = sample(rows, MOST_ROWS)
    if not any(each.column == name and each.numeric for each in inputs) or len(inputs) > 300:
        return plan
    matrix = encode(plan, table.frame.iloc[rows])[:, [not each.codes for each in inputs]]
    shifts = find_shifts(table.times(time)[rows], matrix, table.labels[rows])
    if not shifts:
        return plan
    columns = [each.copy() for each in plan["columns"]]
    next(each for each in columns if each["name"] == name)["shifts"] = shifts
    return {**plan, "columns": columns}


def find_shifts(times: np.ndarray, matrix: np.ndarray, target: np.ndarray) -> list[float]:
    """Forward selection among steps, beside a straight fit to the (row, feature) matrix."""
    block = np.searchsorted(np.unique(_quantiles(times, BLOCKS)), times, side="right")
    blocks = len(np.unique(block))
    if blocks < FEWEST_BLOCKS or len(times) < 4 * max(BLOCKS, matrix.shape[1]):
        return []
    margin = CANDIDATES // BLOCKS  # a level needs a block of rows
    candidates = np.unique(_quantiles(times, CANDIDATES)[margin - 1 : 1 - margin])
    # Column 0 is the target and the others are the steps, each less what the fit so far explains.
    left = np.column_stack([target, times[:, None] >= candidates])
    spread = matrix.std(0, dtype=float)
    design = np.column_stack([np.ones(len(times)), matrix[:, spread > 0] / spread[spread > 0]])
    left -= design @ np.linalg.lstsq(design, left, rcond=1e-6)[0]
    shifts: list[float] = []
    while len(shifts) < min(MOST_SHIFTS, blocks // 4):
        residual, steps = left[:, 0], left[:, 1:]
        lengths = np.maximum(np.square(steps).sum(0), 1e-3)
        gains = np.square(residual @ steps) / lengths  # in the sum of squares
        best = int(gains.argmax())
        left = left - np.outer(steps[:, best], steps[:, best] @ left / lengths[best])
        # The noise's variance a row, as sums over whole blocks show it.
        sums, sizes = np.bincount(block, left[:, 0]), np.maximum(np.bincount(block), 1)
        variance = max(np.sum(sums**2 / sizes) / (blocks - len(shifts) - 3), np.var(left[:, 0]))
        if gains[best] <= CLEAR**2 * max(variance, 1e-10 * np.var(target)):
            break
        shifts.append(float(candidates[best]))
    return sorted(shifts)


def _quantiles(times: np.ndarray, parts: int) -> np.ndarray:
    return np.quantile(times, np.arange(1, parts) / parts, method="higher")
