"""Whole-number codes for categories of many levels, and for the days of the calendar.

A code is 1 or more, and 0 stands for whatever training did not see. A plan knows a level by its
hash alone, since a column of so many often names people.
"""

import hashlib
import re
from bisect import bisect_left
from datetime import date, timedelta
from functools import lru_cache

import numpy as np

from .quantities import DAY
from .spelling import GAP_WORDS, REMEMBERED, in_float32

# The parts of a label that get a code. Its words say something even of a label that is new.
VALUE, WORDS = "value", {"first word": 0, "last word": -1}
# The parts of a date that get a code, and how many codes each has.
CALENDAR = {"day of month": 1 + 31, "day of year": 1 + 12 * 31, "weekday of month": 1 + 12 * 5 * 7}
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_WORD = re.compile(r"[^\W_]+")


def hash_of(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def plainest(level: str) -> str:
    """What other programs make of a label: 007 becomes 7, and a fraction goes through float32."""
    return (level.lstrip("0") or "0") if level.isdecimal() else in_float32(level)


def hidden(level: str) -> str:
    """A label that stands for this one and does not show it. A gap names nobody."""
    return level if not level or level in GAP_WORDS else f"#{hash_of(plainest(level))}"


def word_of(level: str, part: str) -> str:
    """Empty for a label of one word, which its own code covers."""
    words = _WORD.findall(level)
    return words[WORDS[part]] if len(words) > 1 else ""


def code_of(level: str, part: str, hashes: list[str]) -> int:
    """`hashes` are ascending."""
    for hashed in _hashes_of(level, part):
        place = bisect_left(hashes, hashed)
        if place < len(hashes) and hashes[place] == hashed:
            return place + 1
    return 0


@lru_cache(maxsize=REMEMBERED)
def _hashes_of(level: str, part: str) -> tuple[str, ...]:
    keys = (level, plainest(level)) if part == VALUE else [word_of(level, part)]
    return tuple(map(hash_of, dict.fromkeys(keys)))


def days_of(microseconds: np.ndarray) -> np.ndarray:
    """Whole days since 1970."""
    return (microseconds // DAY).astype(np.int64)


def weekdays_of(days: np.ndarray) -> np.ndarray:
    return (days + 3) % 7  # 1970 began on a Thursday


def calendar_codes(days: np.ndarray, part: str) -> np.ndarray:
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    first, following = (
        each.astype("datetime64[D]").astype(np.int64) for each in (months, months + 1)
    )
    month, day = months.astype(np.int64) % 12, days - first  # both from 0
    if part == "day of month":  # a month's end is one day, whatever its number
        return np.where(days + 1 == following, 31, 1 + day)
    if part == "day of year":
        return 1 + 31 * month + day
    return 1 + 7 * (5 * month + day // 7) + weekdays_of(days)  # as the fourth Thursday of November


def describe_day(day: date, part: str) -> str:
    """What its code stands for."""
    if part == "day of month":
        return "last" if (day + timedelta(days=1)).day == 1 else str(day.day)
    if part == "weekday of month":
        return f"{WEEKDAYS[day.weekday()]} {1 + (day.day - 1) // 7} of month {day.month}"
    return f"{day:%m-%d}" if part == "day of year" else f"{day:%Y-%m-%d}"
