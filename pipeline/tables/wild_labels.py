"""Finds labels that are mistakes, such as a code for "unknown" or a slipped decimal point.

A label is wild if the tail of the others gives no reason to expect it, and its inputs give none.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.errors import PipelineError
from pipeline.tables.names import quoted
from pipeline.tables.table import Table

_CODE = re.compile(r"-?(9{3,}[089]?|8{4,})(\.9+)?|-?99")
TAIL_ROWS = 50  # whose spacing shows how long the tail is
FEWEST_TAIL_ROWS = 5
MOST_WILD = 20
FALSE_ALARMS = 1e-3  # share of tables with a tail of Pareto's kind, however heavy
FAR = 3  # times as far from the median as any other label
FAR_INPUT = 1.5


def without_wild_labels(table: Table, choice: str | None) -> Table:
    """`choice` is --wild-labels. Without one, a wild label is an error."""
    if choice == "keep" or not (wild := wild_labels(table)).any():
        return table
    if choice is None:
        raise PipelineError(_refusal(table, wild))
    return replace(table, frame=table.frame[~wild].reset_index(drop=True), wild=int(wild.sum()))


def wild_labels(table: Table) -> np.ndarray:
    """(row,) of bool."""
    labels = table.frame[table.target].to_numpy()
    wild = _far_codes(labels)
    wild[~wild] = _beyond_the_tail(_distances(labels[~wild]))
    return wild & ~_explained(table, wild) if wild.any() else wild


def _distances(labels: np.ndarray) -> np.ndarray:
    """From the median, plus the labels' resolution: among counts of 0 and 1, a 3 is not far."""
    ordered = np.sort(labels)
    steps = np.diff(ordered)
    distances = np.abs(labels - ordered[len(ordered) // 2])
    return np.where(distances > 0, distances + steps[steps > 0].min(initial=distances.max()), 0)


def _far_codes(labels: np.ndarray) -> np.ndarray:
    """However many rows have one, since no tail ends in a heap of nines by chance."""
    found = np.zeros(len(labels), dtype=bool)
    for end in (labels.min(), labels.max()):
        if _is_code(end) and len(rest := labels[labels != end]) >= FEWEST_TAIL_ROWS:
            found |= (labels == end) & (np.abs(rest - end).min() > np.ptp(rest) > 0)
    return found


def _is_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.15g}"))


def _beyond_the_tail(distances: np.ndarray) -> np.ndarray:
    """The few greatest distances, where a gap too wide for the tail parts them from the rest.

    With the distances d descending, the spacings i · log(d[i] / d[i + 1]) of a Pareto tail are
    exponential and independent. One exceeds t times the mean of k others with probability
    (1 + t / k)^-k. In a lighter tail the first spacings are narrower still.
    """
    most = min(max(3, len(distances) // 100), MOST_WILD)
    top = np.sort(distances)[::-1][: min(most + TAIL_ROWS + 1, len(distances) // 2)]
    top = top[top > 0]
    gaps = np.log(top[:-1] / top[1:])
    spacings = gaps * np.arange(1, len(top))
    for count in range(min(most, len(gaps) - FEWEST_TAIL_ROWS), 0, -1):
        tail = spacings[count : count + TAIL_ROWS]
        limit = tail.sum() * ((FALSE_ALARMS / count**2) ** (-1 / len(tail)) - 1)
        if spacings[count - 1] > limit and gaps[count - 1] > np.log(FAR):
            return distances >= top[count - 1]
    return np.zeros(len(distances), dtype=bool)


def _explained(table: Table, far: np.ndarray) -> np.ndarray:
    """Rows with an input that is far out too, or with a category that only far labels share."""
    explained = np.zeros(far.sum(), dtype=bool)
    for name in table.frame.columns.drop(table.target):
        own, rest = table.frame[name][far], table.frame[name][~far].dropna()
        if own.dtype.kind == "f":
            middle = rest.median()
            beyond = (own - middle).abs() > FAR_INPUT * (rest - middle).abs().max()
            beyond[beyond] = ~own[beyond].map(_is_code).to_numpy(bool)
            explained |= beyond.to_numpy()
        elif pd.api.types.is_string_dtype(own.astype(object)):
            explained |= (own.duplicated(keep=False) & ~own.isin(rest)).to_numpy()
    found = np.zeros(len(far), dtype=bool)
    found[far] = explained
    return found


def _refusal(table: Table, wild: np.ndarray) -> str:
    labels, row, more = table.frame[table.target].to_numpy(), int(wild.argmax()), wild.sum() - 1
    kind = "labelled row" if table.rows_without_target or table.weightless else "row"
    also = f", and as far out in {more:,} more" if more else ""
    return (
        f"{quoted(table.target)} is {labels[row]:.15g} in {kind} {row + 1:,} of {table.name}{also}."
        f" The other labels run from {labels[~wild].min():g} to {labels[~wild].max():g}, and the "
        "inputs do not explain the gap. Mend it, leave such rows out with --wild-labels drop, or, "
        "if the label is right, give --wild-labels keep."
    )
