"""Tells the copies in a table from its replicates.

A copy repeats another row's noise, so a model that learned one has seen the other. A replicate is
a new measurement, which may equal an old one by chance. No single pair of rows shows which it is.
So each kind of likeness is judged over the whole table: it marks copies if far more rows share it
than just miss it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from pipeline.tables.identity import distinct, hash_rows, occurrences, scramble, set_sizes
from pipeline.tables.jitter import jitter_key
from pipeline.tables.keys import blocks_of, equal_shares, exceeds_chance, hasher, spread

TIMES_CHANCE = 4
LARGEST_SHARE = 0.05  # of the table; more equal rows than this are a setting, not a record
MOST_TWINS = 10  # that a near-copy has, on average; with more, the label belongs to a product
MOST_RELABELLINGS = 2  # likewise; with more, a setting was measured again and again
FEWEST_CHANCE_PAIRS = 0.01
DIGITS = 9


@dataclass(frozen=True)
class Copies:
    units: np.ndarray  # (row,): the same for a row and its copies; else the row's own hash
    rows: int  # that are copies, not counting the first of each
    replicates: int  # rows that equal an earlier one, and are no copies


def find_copies(frame: pd.DataFrame, inputs: list[str], target: str, hashes: np.ndarray) -> Copies:
    """`hashes` are those of the inputs and the target. Copies get the lowest hash among them."""
    numbers = np.zeros(len(hashes), dtype=np.int64)  # above 0 for a replicate of an earlier row
    firsts, is_setting = np.arange(len(hashes)), np.zeros(len(hashes), dtype=bool)
    if has_repeats := len(distinct(hashes)) < len(hashes):
        numbers, sizes = occurrences(hashes), _sizes(hashes)
        is_setting = sizes > max(LARGEST_SHARE * len(hashes), 3)
        firsts = np.flatnonzero((numbers == 0) & ~is_setting)
    different = frame[[*inputs, target]].iloc[firsts] if has_repeats else frame
    equal, keys = equal_shares(different, inputs), []
    if inputs and len(firsts):
        keys = list(_keys_of_near_copies(different, inputs, target, equal))

    if has_repeats:
        settings, labels = hashes - hash_rows(frame, [target]), frame[target].to_numpy()
        chance = _chance_pairs(settings, labels, math.prod(equal.values()))
        if keys or _pairs(set_sizes(hashes[~is_setting])) > TIMES_CHANCE * chance:
            numbers = np.where(is_setting, numbers, 0)
        elif (times := np.gcd.reduce(sizes)) <= LARGEST_SHARE * len(hashes):
            numbers = numbers % (sizes // times)  # the whole table was appended so many times
    units = np.where(numbers > 0, scramble(hashes, numbers), hashes) if has_repeats else hashes
    replicates = len(distinct(units[numbers > 0]))
    if keys:
        place = pd.Index(hashes[firsts]).get_indexer(pd.Index(units))
        units = np.where(place >= 0, _lowest_linked(hashes[firsts], keys)[place], units)
    return Copies(units, len(units) - len(distinct(units)), replicates)


def _keys_of_near_copies(
    frame: pd.DataFrame, inputs: list[str], target: str, equal: dict[str, float]
) -> Iterator[np.ndarray]:
    """Each is (row,), and equal for near-copies of one kind. No two of the rows are equal."""
    hash_of, blocks = hasher(frame), blocks_of(inputs, len(frame))
    labels, label_hashes = frame[target].to_numpy(), hash_rows(frame, [target])

    if _are_few_twins(label_hashes, MOST_TWINS) and _repeat_fine_labels(labels):
        yield label_hashes
    for key in combinations(blocks, len(blocks) - 1):
        if key and _are_few_twins(both := hash_of(key) + label_hashes, MOST_TWINS):
            alike = math.prod(equal[name] for block in key for name in block.names)
            chance = _chance_pairs(hash_of(key), labels, alike, unseen_pairs=1)
            if exceeds_chance(_pairs(set_sizes(both)), TIMES_CHANCE * chance):
                yield both

    settings = hash_of(blocks)
    if _are_few_twins(settings, MOST_RELABELLINGS) and _are_fine(frame[inputs], settings):
        yield settings
    elif len(distinct(settings)) < len(settings):
        yield from _rerounded(settings, labels)

    if (jittered := jitter_key(frame, [*inputs, target], settings)) is not None:
        yield jittered


def _repeat_fine_labels(labels: np.ndarray) -> bool:
    """Whether the labels that repeat have so many digits that chance would not repeat them."""
    values, counts = np.unique(labels, return_counts=True)
    if not len(repeated := values[counts > 1]):  # their hashes are of fewer digits
        return False
    chance = np.median(_last_places(repeated)) / spread(pd.Series(labels)) / 2  # for one pair
    expected = max(chance * len(values) ** 2 / 2, FEWEST_CHANCE_PAIRS)
    return exceeds_chance(len(repeated), TIMES_CHANCE * expected)


def _chance_pairs(
    settings: np.ndarray, labels: np.ndarray, alike: float, unseen_pairs: int = 0
) -> float:
    """How many pairs of rows with the same setting have the same label by chance.

    `alike` is the chance that two settings are equal, if their columns are independent. The result
    is the greatest of three estimates, each of which holds where the others fail.
    """
    values, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(values) < 2:
        return np.inf
    steps = np.log(np.diff(values)).round(2)
    is_step = np.append(steps == pd.Series(steps).mode().iloc[0], False)
    cells = settings + codes.astype(np.uint64)  # the next label's cell is one higher
    ordered, above = np.sort(cells), np.sort(cells[is_step[codes]]) + np.uint64(1)
    near = (np.searchsorted(ordered, above, "right") - np.searchsorted(ordered, above)).sum()

    pairs = len(labels) * (len(labels) - 1) / 2
    differing = _pairs(set_sizes(settings)) - _pairs(set_sizes(cells))
    equal = _pairs(counts) / pairs
    return max(
        # From the pairs whose labels are one step apart: however well the setting predicts them.
        near / 2,
        # From those whose labels differ at all: however the labels heap up on zero or round values.
        (differing + unseen_pairs) * equal / (1 - equal),
        # From settings that recur by chance and never differ: coarse labels with no noise.
        (alike * pairs - differing) * (1 - len(values) / len(distinct(cells))),
    )


def _are_fine(inputs: pd.DataFrame, settings: np.ndarray) -> bool:
    """Whether two of the inputs each tell most settings apart, as the levels of a design do not."""
    count = len(distinct(settings))
    return sum(inputs[name].nunique() > max(count / 2, 20) for name in inputs) >= 2


def _rerounded(settings: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """The key of rows with the same setting, where one's label is the other's rounded."""
    order = np.lexsort((labels, settings))
    ordered, place = labels[order], _last_places(labels)[order]
    same_setting, apart = np.diff(settings[order]) == 0, np.diff(ordered)
    coarser, finer = np.maximum(place[1:], place[:-1]), np.minimum(place[1:], place[:-1])
    linked = same_setting & (coarser > finer) & (apart < 0.501 * coarser)
    # One label in ten ends in a zero by chance, so of close pairs about one in five looks rounded.
    close = same_setting & (coarser == finer) & (apart < 5.01 * finer)
    # A heap on one round label, such as zero, looks like the rounding of all the labels near it.
    rounded = np.where(place[1:] > place[:-1], ordered[1:], ordered[:-1])[linked]
    beside_the_heap = len(rounded) - set_sizes(rounded).max()
    if not exceeds_chance(beside_the_heap, TIMES_CHANCE * (close.sum() + 1) / 4):
        return
    key = np.empty(len(labels), dtype=np.int64)
    key[order] = np.append(0, np.cumsum(~linked))
    # Rounding moves a label by a quarter of the place on average; faint noise, by much less.
    if (apart / coarser)[linked].mean() > 1 / 6 and _are_few_twins(key, MOST_RELABELLINGS):
        yield key


def _last_places(labels: np.ndarray) -> np.ndarray:
    """The place of each label's last digit: 0.01 for 3.25, and 100 for 1200."""
    top = int(np.log10(np.abs(labels).max(initial=1e-30)))
    places = np.full(len(labels), 10.0 ** (top - DIGITS))
    for place in 10.0 ** np.arange(top - DIGITS + 1, top + 1):
        places[np.abs(labels / place - np.rint(labels / place)) < 1e-4] = place
    return places


def _lowest_linked(hashes: np.ndarray, keys: list[np.ndarray]) -> np.ndarray:
    """For each row, the lowest hash among the rows that a chain of equal keys links it to."""
    lowest, before = pd.Series(hashes), None
    while before is None or not lowest.equals(before):
        before = lowest
        for key in keys:
            lowest = lowest.groupby(key).transform("min")
    return lowest.to_numpy()


def _are_few_twins(keys: np.ndarray, most: int) -> bool:
    """Whether some rows share a key, and with at most so many others on average."""
    sets = (counts := set_sizes(keys))[counts > 1]
    return (
        len(sets) > 0
        and 2 * _pairs(sets) <= most * sets.sum()
        and sets.max() <= max(LARGEST_SHARE * len(keys), 3)
    )


def _sizes(keys: np.ndarray) -> np.ndarray:
    """(row,): how many rows have its key."""
    codes = pd.factorize(keys)[0]
    return np.bincount(codes)[codes]


def _pairs(counts: np.ndarray) -> float:
    return float(counts @ (counts - 1) / 2)
