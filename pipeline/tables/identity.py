"""A row's identity: a hash of its parsed values, whatever the order of rows and columns.

Splits and the record of seen rows rest on these hashes, so they are a stored format.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from pipeline.serving.spelling import GAP_WORDS

# Of a fraction's 52 bits, parsers disagree on the last few, and a float32 file has only 23.
ROUNDED_BITS = 16
FLOAT32_FRACTIONS = 2**23  # from here on, every float32 is whole
_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def hash_rows(frame: pd.DataFrame, columns: Iterable[str]) -> np.ndarray:
    """One uint64 a row. A gap adds nothing, so a new, mostly empty column moves few rows.

    Nor does a word such as NA: a row is the same row after pandas has made that word a gap.
    """
    total = np.zeros(len(frame), dtype=np.uint64)
    for name in columns:
        cells = scramble(_cell_bits(column := frame[name]), _hash_text(name))
        total += np.where(gaps(column), np.uint64(0), cells)
    return total


def scramble(values: np.ndarray, salt: int | np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, spelt out because no library promises that its hash will stay."""
    mixed = values + (np.array(salt, dtype=np.uint64, ndmin=1) + 1) * _GOLDEN
    for shift, factor in _ROUNDS:
        mixed ^= mixed >> shift
        mixed *= factor
    return mixed ^ (mixed >> 31)


def numbers_behind(terms: np.ndarray, name: str) -> np.ndarray:
    """The numbers in that column which add these terms to a row's hash, where there are such.

    Undoing `scramble` then gives a float32's 29 zeros and a modest exponent, as chance does once in
    ten billion times.
    """
    bits = terms ^ (terms >> 31) ^ (terms >> 62)
    for shift, factor in reversed(_ROUNDS):
        bits *= pow(factor, -1, 2**64)
        bits ^= (bits >> shift) ^ (bits >> 2 * shift)
    bits -= (_hash_text(name) + 1) * _GOLDEN % 2**64
    numbers = bits[bits % 2**29 == 0].view(float)
    return numbers[(numbers == 0) | ((np.abs(numbers) > 1e-15) & (np.abs(numbers) < 1e15))]


def are_replicates(hashes: np.ndarray) -> bool:
    """Whether most rows repeat an earlier one, which makes them measurements, not copies."""
    return 2 * len(distinct(hashes)) < len(hashes)


def number_repeats(hashes: np.ndarray) -> np.ndarray:
    return scramble(hashes, occurrences(hashes))


def occurrences(hashes: np.ndarray) -> np.ndarray:
    """(row,): how many earlier rows have the same hash."""
    return pd.Series(hashes).groupby(hashes).cumcount().to_numpy()


def distinct(hashes: np.ndarray) -> np.ndarray:
    """Ascending. Sorting is many times faster than `np.unique`, which fills a hash table."""
    ordered = np.sort(hashes)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


def set_sizes(hashes: np.ndarray) -> np.ndarray:
    """How many rows have each of the distinct hashes."""
    ordered = np.sort(hashes)
    return np.diff(np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1], True]))


def among(hashes: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return ascending[np.searchsorted(ascending, hashes).clip(max=len(ascending) - 1)] == hashes


def digest(hashes: np.ndarray) -> str:
    return hashlib.sha256(hashes.astype("<u8", copy=False).tobytes()).hexdigest()[:32]


def gaps(column: pd.Series) -> pd.Series:
    return column.isna() | column.isin(GAP_WORDS) if column.dtype.kind == "O" else column.isna()


def _cell_bits(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.to_numpy("datetime64[us]").view(np.uint64)
    if pd.api.types.is_numeric_dtype(column):
        return _number_bits(column.to_numpy(float, na_value=np.nan))
    codes, texts = pd.factorize(column)
    # Text that spells a number hashes as that number, so that --categorical moves no row.
    numbers = pd.to_numeric(pd.Series(list(texts), dtype=str), errors="coerce").to_numpy(float)
    spelt = np.fromiter(map(_hash_text, texts), np.uint64, len(texts))
    bits = np.where(np.abs(numbers) < 2**53, _number_bits(numbers), spelt)
    return np.append(bits, np.uint64(0))[codes]


def _number_bits(numbers: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        numbers = np.where(np.abs(numbers) < FLOAT32_FRACTIONS, numbers.astype(np.float32), numbers)
    bits = (numbers + 0.0).view(np.uint64)  # adding zero turns -0 into 0
    rounded = (bits + (1 << ROUNDED_BITS - 1)) >> ROUNDED_BITS << ROUNDED_BITS
    return np.where(numbers == np.floor(numbers), bits, rounded)


def _hash_text(text: object) -> int:
    folded = " ".join(str(text).casefold().split()).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(folded, digest_size=8).digest())
