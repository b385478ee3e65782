"""Columns of numbers that read well, but that a user should look at."""

import re
from collections.abc import Iterator

import numpy as np

from pipeline.serving.spelling import fold
from pipeline.tables.names import quoted

ROWS_COMPARED = 100_000
COPY_CORRELATION = 0.995
_CODE = re.compile(r"-(9+|[1-9]00+)|999+")
SERIAL_DATES = (20_000, 60_000)  # 1954 to 2064


def column_warnings(name: str, values: np.ndarray, target: np.ndarray | None) -> Iterator[str]:
    """`target` is None for the target itself."""
    present = values[~np.isnan(values)]
    if not len(present):
        return
    low, high = SERIAL_DATES
    if re.search(r"(?<![a-z])date", fold(name)) and low < present.min() <= present.max() < high:
        yield (
            f"{quoted(name)} looks like a spreadsheet's serial dates, and was read as numbers. "
            "Save it as dates to get weekly and yearly cycles."
        )
    if target is not None and (correlation := _correlation(values, target)) >= COPY_CORRELATION:
        yield (
            f"{quoted(name)} is almost a copy of the target (correlation {correlation:.4f}). "
            "If you will not know it when you predict, leave it out with --drop."
        )


def code_notes(codes: dict[str, float | None]) -> Iterator[str]:
    """One note for each code, however many columns have it."""
    for code in dict.fromkeys(each for each in codes.values() if each is not None):
        first, *others = (name for name, own in codes.items() if own == code)
        more = f" and {len(others):,} more of the columns" if others else ""
        yield (
            f"{code:.0f} is far from the other values of {quoted(first)}{more}. "
            f"If it means missing, give --na-value={code:.0f}."
        )


def missing_code(values: np.ndarray) -> float | None:
    present = values[~np.isnan(values)]
    for end in (present.min(), present.max()) if len(present) else ():
        if end % 1 or not _CODE.fullmatch(f"{end:.0f}"):
            continue
        rest = present[present != end]
        if len(rest) and len(present) - len(rest) >= 3:
            only_negative = end < 0 <= rest.min()
            if only_negative or np.abs(rest - end).min() > np.ptp(rest) > 0:
                return float(end)
    return None


def _correlation(values: np.ndarray, target: np.ndarray) -> float:
    step = 1 + len(values) // ROWS_COMPARED
    pairs = np.stack([values[::step], target[::step]])
    pairs = pairs[:, ~np.isnan(pairs[0])]
    if pairs.shape[1] < 20:  # a few points fall on a line by chance
        return 0.0
    with np.errstate(all="ignore"):  # a constant column gives NaN, which copies nothing
        return abs(float(np.corrcoef(pairs)[0, 1]))
