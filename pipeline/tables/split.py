"""Which rows test, which validate and which train."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.errors import PipelineError
from pipeline.settings import Settings
from pipeline.tables.copies import Copies, find_copies
from pipeline.tables.identity import are_replicates, digest, hash_rows, number_repeats, scramble
from pipeline.tables.table import Table, is_index_name
from pipeline.tables.telling_inputs import telling_inputs
from pipeline.text import moment

FEWEST_ROWS_TO_TEST = 30  # in the table; below it, every row is needed to learn from
FEWEST_TEST_ROWS = 3
FEWEST_VALIDATED = 500  # rows, for the intervals. With fewer, no fold goes without a member.
NO_ROWS = np.empty(0, dtype=np.int64)


class Fold(NamedTuple):
    rows: np.ndarray
    validation: np.ndarray


@dataclass(frozen=True)
class Split:
    """Positions in the table, each set ascending."""

    rows: np.ndarray  # all but the test rows: anything may be fitted on these
    test: np.ndarray
    search: Fold
    folds: list[Fold]  # one a member; under --time, only the search's
    units: np.ndarray  # (row,): rows with the same value stay together
    hashes: np.ndarray  # (row,)
    last_time: str | None = None  # of `rows`, under --time
    copies: int = 0  # rows that stay with another, of which they are copies
    replicates: int = 0  # rows that equal another, and are split apart from it
    has_plain_units: bool = True  # whether the data and the settings alone name this split

    @property
    def digest(self) -> str:
        """Of all the data, in its order, and of how it is split. A study rests on both."""
        return digest(self.hashes if self.has_plain_units else np.append(self.hashes, self.units))


def split_table(table: Table, settings: Settings) -> Split:
    frame = table.frame
    named = [name for name in frame if name == table.target or not is_index_name(name)]
    hashes = hash_rows(frame, named)
    for name in (settings.group, settings.time):
        if name and table.column(name) == table.target:
            raise PipelineError(
                f'"{name}" is the target, so it cannot split the rows. Give another.'
            )
    if settings.time:
        return _by_time(frame[table.column(settings.time)], hashes, settings)
    inputs = telling_inputs(table, settings)
    unused = set(named) - {table.target, *inputs}
    copies = find_copies(frame, inputs, table.target, hashes - hash_rows(frame, unused))
    if settings.group:
        plain = hash_rows(frame, [table.column(settings.group)])
        units = _with_copied_groups(plain, copies)
    else:
        plain = number_repeats(hashes) if are_replicates(hashes) else hashes
        units = copies.units
        if settings.split_on == "all":
            units = pd.Series(plain).groupby(units).transform("min").to_numpy()
    rows, test = _hold_back(scramble(units, settings.seed) / 2.0**64 < settings.test_fraction)
    if settings.group and (units[rows] == units[rows[0]]).all():
        raise PipelineError(
            f'"{settings.group}" leaves only one group to learn from, and validation needs a '
            "second. Add groups, lower --test-fraction, try another --seed, or leave out --group."
        )
    place = _places(scramble(units[rows], settings.seed + 2**32))
    search = _fold(rows, _first(place, settings.validation_fraction))
    folds = [search]
    if (work := settings.work).folds > 1 and len(search.validation):
        number = (place * work.folds).astype(int)
        members = max(work.members, math.ceil(work.folds * FEWEST_VALIDATED / len(rows)))
        filled = np.flatnonzero(np.bincount(number))
        folds = [_fold(rows, number == each) for each in filled[:members]]
    repeats = (0, 0) if settings.group else (copies.rows, copies.replicates)
    is_plain = np.array_equal(units, plain)
    return Split(rows, test, search, folds, units, hashes, None, *repeats, is_plain)


def _with_copied_groups(groups: np.ndarray, copies: Copies) -> np.ndarray:
    """A group joins another if most of its rows are copies of rows in that one."""
    if not copies.rows:
        return groups
    lowest = pd.Series(groups).groupby(copies.units).transform("min")
    votes = lowest.groupby([groups, lowest]).transform("size")
    winners = lowest.where(2 * votes > lowest.groupby(groups).transform("size"), groups)
    return winners.groupby(groups).transform("min").to_numpy()


def _by_time(times: pd.Series, hashes: np.ndarray, settings: Settings) -> Split:
    dated = pd.api.types.is_datetime64_any_dtype(times)
    if not (dated or pd.api.types.is_numeric_dtype(times)):
        raise PipelineError(f'--time needs dates or numbers, and "{times.name}" holds text.')
    if gaps := int(times.isna().sum()):
        raise PipelineError(
            f'"{times.name}" has no time in {gaps:,} of its rows. Fill them in or remove them.'
        )
    age = -times.rank(method="dense").to_numpy()
    rows, test = _hold_back(_first(_places(age), settings.test_fraction))
    if np.ptp(age[rows]) == 0:
        raise PipelineError(
            f'"{times.name}" leaves only one time to learn from, and validation needs a second. '
            "Add rows, lower --test-fraction, or leave out --time."
        )
    search = _fold(rows, _first(_places(age[rows]), settings.validation_fraction))
    return Split(rows, test, search, [search], hashes, hashes, moment(times.iloc[rows].max()))


def _places(keys: np.ndarray) -> np.ndarray:
    """Each row's rank, from 0 to 1. Equal keys share the middle of their ranks."""
    order = np.argsort(keys)
    ordered = keys[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    counts = np.diff(starts, append=len(keys))
    places = np.empty(len(keys))
    places[order] = np.repeat((starts + counts / 2) / len(keys), counts)
    return places


def _first(places: np.ndarray, share: float) -> np.ndarray:
    """About that share of the rows: at least one unit unless it is 0, and never all."""
    chosen = (places < share) | (places == places.min())
    return chosen & (places < places.max()) & (share > 0)


def _hold_back(is_test: np.ndarray) -> Fold:
    count = int(is_test.sum())
    if len(is_test) < FEWEST_ROWS_TO_TEST or count < FEWEST_TEST_ROWS:
        return Fold(np.arange(len(is_test)), NO_ROWS)
    if len(is_test) - count < 2:
        raise PipelineError("the test rows leave too few to learn from. Lower --test-fraction.")
    return Fold(np.flatnonzero(~is_test), np.flatnonzero(is_test))


def _fold(rows: np.ndarray, validates: np.ndarray) -> Fold:
    return Fold(rows[~validates], rows[validates])


def sample(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the rows, in order, and the same ones every time."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def in_blocks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Views of so many rows each, but for the last. No rows make one empty block."""
    return np.split(rows, range(size, len(rows), size))
