"""Plans the codes of a category with many levels, and those of a date's place in the calendar."""

from collections import Counter

import numpy as np
import pandas as pd

from pipeline.serving.codes import VALUE, WORDS, days_of, hash_of, plainest, word_of
from pipeline.serving.encoding import Column, levels_to_code
from pipeline.serving.spelling import array_of

MAX_INDICATORS = 32  # a category with more levels is coded
MAX_CODES = 2**22  # float32 holds whole numbers up to 2**24
# A word gets a code if so many different values share it, and there are so many such words.
FEWEST_SHARING, FEWEST_WORDS = 5, 3
# The different days that show a part of the calendar, and the span that they need, in days.
CALENDAR_NEEDS = {
    "day of month": (90, 90),
    "day of year": (365, 720),
    "weekday of month": (365, 720),
}
FEWEST_ROWS_A_DAY, LONGEST_SPAN = 3, 100_000  # for a code of each single day


def coded_category(column: Column, cells: pd.Series, units: np.ndarray) -> Column | None:
    """None where indicators can hold all the levels.

    A level must occur in two `units`. Validation keeps a unit's rows together, so one that lies in
    a single unit could only be memorised.
    """
    places, distinct = pd.factorize(cells, use_na_sentinel=False)
    if len(distinct) <= MAX_INDICATORS or np.sum(np.bincount(places) > 1) <= MAX_INDICATORS:
        return None
    found, names = levels_to_code(column, array_of(pd.Series(distinct)))
    numbers, labels = pd.factorize(np.array(names, dtype=object)[found])
    pairs = pd.DataFrame({"level": numbers[places], "unit": units}).drop_duplicates()
    counts = pairs["level"].value_counts()
    levels = labels[counts.index[counts > 1][:MAX_CODES]].tolist()
    if len(levels) <= MAX_INDICATORS:
        return None

    # 007 is stored as 7, so that both find it, unless the two are different levels.
    spellings = Counter(map(plainest, labels))
    keys = [level if spellings[plainest(level)] > 1 else plainest(level) for level in levels]
    hashes = {VALUE: sorted(map(hash_of, keys))}
    for part in WORDS if column["reading"]["type"] == "text" else ():
        words = Counter(word_of(label, part) for label in labels)
        shared = [word for word, count in words.items() if word and count >= FEWEST_SHARING]
        if len(shared) >= FEWEST_WORDS:
            hashes[part] = sorted(map(hash_of, shared))
    coded: Column = {**column, "hashes": hashes}
    del coded["levels"]
    coded["exact_digits"] = any(
        level.isdecimal() and (spellings[plainest(level)] > 1 or int(level[:20]) > 2**53)
        for level in levels
    )
    return coded


def with_calendar(column: Column, moments: np.ndarray, forecasts: bool) -> Column:
    """`moments` are in microseconds. A forecast has no use for what happened on single days."""
    if "week" not in column["cycles"]:
        return column
    days = np.unique(days_of(moments))
    span = int(days[-1] - days[0]) + 1
    needs = CALENDAR_NEEDS.items()
    parts = [part for part, (fewest, shortest) in needs if len(days) >= fewest and span >= shortest]
    found: Column = {**column, "calendar": parts}
    if not forecasts and len(moments) >= FEWEST_ROWS_A_DAY * len(days) and span <= LONGEST_SPAN:
        found["days"] = [int(days[0]), int(days[-1])]
    return found
