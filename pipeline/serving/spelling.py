"""Turns a cell of any type into text, and text into the label of a category.

A model knows numbers, dates and text. The table reader and `encode` both come here for every
other type, so a cell cannot be learned under one spelling and predicted under another.
"""

import re
import unicodedata
from collections.abc import Mapping, Set
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

# fmt: off
MISSING = frozenset({
    "", "-", "--", "---", ".", "..", "?", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null",
    "(null)", "none", "nil", "missing", "\\n", "#n/a", "#n/a n/a", "#na", "#div/0!", "#value!",
    "#ref!", "#name?", "#num!", "#null!", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan",
    "n.a", "#nv", "#wert!", "#valeur!", "#n/d",
})
# Gaps among numbers, but perhaps values among text: Namibia, no garage, Rhesus negative.
GAP_WORDS = frozenset({
    "na", "n/a", "nan", "nat", "none", "null", "nil", "missing", "-", "--", "---",
})
_TRUTHS = {  # with what Excel writes in German, French, Spanish, Italian and Dutch
    "true": ("true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero", "vero", "waar"),
    "false": ("false", "f", "no", "n", "0", "falsch", "faux", "falso", "onwaar"),
}
BOOLEANS = {word: truth for truth, words in _TRUTHS.items() for word in words}
# fmt: on

# Unicode's normal form would turn 10² into 102.
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "–": "-", "—": "-", "‘": "'", "’": "'", "“": '"', "”": '"'}
    | {"¹": "^1", "²": "^2", "³": "^3", "\u200b": "", "\ufeff": ""}
)
PLAIN_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?", re.ASCII)
_THREE_DECIMALS = re.compile(r"-?\d+\.\d{3}")
_ONE_TYPE = ("string", "integer", "boolean", "date", "empty")  # as `infer_dtype` names them
REMEMBERED = 1 << 17  # labels, since the same ones come again in every batch and request


def in_seconds(values: Any) -> Any:
    """Durations as float64 seconds, with NaN for gaps. Anything else is returned as it is."""
    array = np.asarray(values)
    if pd.api.types.infer_dtype(array.ravel()) not in ("timedelta", "timedelta64"):
        return values
    return pd.to_timedelta(array.ravel()).total_seconds().to_numpy().reshape(array.shape)


def array_of(series: pd.Series) -> Any:
    """A column's cells, with durations in seconds, and times as NumPy's, in UTC."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    kind = series.dtype.kind
    if kind == "m":
        return in_seconds(series)
    if isinstance(series.dtype, np.dtype):
        return series.values
    if kind == "M":
        in_utc = pd.to_datetime(series, utc=True)
        return in_utc.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us"))
    if kind == "f":
        return series.to_numpy(series.dtype.numpy_dtype, na_value=np.nan)
    if kind in "biu" or isinstance(series.dtype, pd.CategoricalDtype | pd.StringDtype):
        return series.array
    return np.fromiter(series.array, object, len(series))


def spellings(cells: Any) -> tuple[np.ndarray, list[str]]:
    """Each row's place among the distinct cells, or -1 for a gap, and how those are spelt."""
    if len(cells) < 100 and cells.dtype.kind == "O":
        cells = np.asarray(cells.astype(object))  # pandas' own arrays are slow to start
    if cells.dtype == object and pd.api.types.infer_dtype(cells) not in _ONE_TYPE:
        # Spelt first, since a list has no hash, and True has the same as 1.
        cells = np.array([None if is_gap(cell) else spell(cell) for cell in cells], object)
    codes, distinct = pd.factorize(cells)
    return codes, [spell(cell) for cell in np.asarray(distinct)]


def is_gap(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def spell(value: Any) -> str:
    """A value as text that reads back as that value, whichever library's type holds it."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, timedelta | np.timedelta64):
        return spell(in_seconds([value])[0])
    if isinstance(value, float | np.floating | Decimal):
        return _spell_number(value)
    if isinstance(value, datetime | np.datetime64):
        moment = pd.Timestamp(value)
        return str((moment.tz_convert(UTC) if moment.tz else moment).replace(nanosecond=0))
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Mapping):  # Arrow gives each row the keys of all, in an order of its own
        pairs = (f"{_item(k)}: {_item(v)}" for k, v in value.items() if not is_gap(v))
        return f"{{{', '.join(sorted(pairs))}}}"
    if isinstance(value, Set):
        return f"[{', '.join(sorted(map(_item, value)))}]"
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(map(_item, value))}]"
    return str(value)


def _spell_number(value: Any) -> str:
    if isinstance(value, np.floating) and value.itemsize < 8:
        value = float(value) if value.is_integer() else np.float32(value)
    text = str(value)
    # 1.2340 is a fraction under either decimal mark, where 1.234 may be a thousand and more.
    return f"{text}0" if _THREE_DECIMALS.fullmatch(text) else text.removesuffix(".0")


def _item(value: Any) -> str:
    """A part of a list or a dict. Its fractions may have been through float32."""
    if is_gap(value):
        return "None"
    if isinstance(value, float | np.floating):
        return in_float32(spell(value))
    return repr(spell(value)) if isinstance(value, str) else spell(value)


def in_float32(text: str) -> str:
    """A fraction in the digits that float32 holds: 0.10000000149 is 0.1. Other text stays."""
    if "." not in text or not PLAIN_NUMBER.fullmatch(text) or abs(float(text)) >= 2**23:
        return text
    return str(np.float32(text))


def fold(text: str) -> str:
    """Text without the differences that people do not mean: case, spacing and typography."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))
    return " ".join(text.replace("\0", "").casefold().split())


def label(value: Any) -> str:
    """One spelling for a category: 7, 7.0 and " 7" agree, as do Ltd and ltd. A gap is ""."""
    return _label(spell(value))


@lru_cache(maxsize=1 << 14)
def _label(spelt: str) -> str:
    text = fold(spelt).removesuffix(".").rstrip()
    if text in MISSING:
        return text if text in GAP_WORDS else ""
    if text.isdecimal() or not PLAIN_NUMBER.fullmatch(text):
        return text
    return repr(float(text) + 0.0).removesuffix(".0")
