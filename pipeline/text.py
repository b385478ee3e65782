"""Numbers and names as a reader wants them: in summaries, errors, pages and figures alike."""

import math
import re
from numbers import Integral, Real
from typing import Any
from unicodedata import east_asian_width

MISSING = "–"
MOST_NAMED = 8
SPELT_OUT = {
    "val": "validation",
    "train": "training",
    "eval": "evaluation",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}


def number(value: float, digits: int = 4) -> str:
    """Round to significant digits, but never within the whole part: 12,346 and 0.1235."""
    if math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if 10**digits - 1 < abs(value) < 1e12:
        text = f"{value:,.0f}"
    else:
        text = f"{value + 0.0:,.{digits}g}"  # adding zero clears the sign of −0
    return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−")


def percent(share: float) -> str:
    return MISSING if math.isnan(share) else f"{share:.0%}"


def show(value: Any) -> str:
    """Any setting or cell of a table."""
    if value is None:
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}".replace("-", "−")
    if isinstance(value, Real):
        return number(float(value))
    if isinstance(value, dict):
        return "; ".join(f"{key}: {show(item)}" for key, item in value.items()) or MISSING
    if isinstance(value, list | tuple):
        return ", ".join(map(show, value)) or MISSING
    return str(value)


def moment(time: object) -> str:
    """A value of a column of times, in full: a number, or a date without its midnight."""
    return f"{time:.15g}" if isinstance(time, Real) else str(time).removesuffix(" 00:00:00")


def heading(key: str) -> str:
    """A metric's or a setting's name over a column: val_rmse is "validation RMSE"."""
    return " ".join(SPELT_OUT.get(word, word) for word in key.split("_"))


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(items: list[str]) -> str:
    more = len(items) - MOST_NAMED
    return ", ".join(items[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def sentence(phrase: str) -> str:
    return f"{phrase[0].upper()}{phrase[1:]}."


def width(text: str) -> int:
    """In Latin letters, of which a Chinese character takes two."""
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def shorten(text: str, limit: int) -> str:
    """Cut from the middle, since names that share a start differ at the end."""
    text = " ".join(text.split())
    if width(text) <= limit:
        return text
    keep = max(1, (limit - 1) * len(text) // width(text) // 2)
    return f"{text[:keep]}…{text[-keep:]}"
