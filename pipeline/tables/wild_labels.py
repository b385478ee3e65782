"""Finds labels that are mistakes, such as a code for "unknown" or a slipped decimal point.

A label is wild if it lies well outside the others, its inputs give no reason for that, and the
others' own errors have no tail that reaches so far.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.errors import PipelineError
from pipeline.tables.names import quoted
from pipeline.tables.table import Table
from pipeline.text import number

_CODE = re.compile(r"-?(9{3,}[089]?|8{4,})(\.9+)?|-?99")
TAIL_ROWS = 50  # whose spacing shows how long the tail is
FEWEST_TAIL_ROWS = 5
MOST_WILD = 20
SURE, LIKELY = 1e-3, 0.015  # chances, under a tail of Pareto's kind however heavy
OUTSIDE = 1.5  # times as far from the median as any other value
FAR = 2  # the same, for a wild label
STEEPEST_POWER = 4  # of an input, by which it may explain a label
MOST_CELLS, MOST_COLUMNS = 5_000_000, 300  # of a table to which a line is fitted


def without_wild_labels(table: Table, choice: str | None) -> Table:
    """`choice` is --wild-labels. Without one, a wild label is an error."""
    if choice == "keep" or not (wild := wild_labels(table)).any():
        return table
    if choice is None:
        raise PipelineError(_refusal(table, wild))
    return replace(table, frame=table.frame[~wild].reset_index(drop=True), wild=int(wild.sum()))


def wild_labels(table: Table) -> np.ndarray:
    """(row,) of bool."""
    labels = table.labels
    wild = _far_codes(labels)
    distances = _distances(np.where(wild, np.median(labels), labels))
    if (outside := _outside(distances)).any():
        inputs, usual = _as_numbers(table), ~(wild | outside)
        of_label = _tail_chances(distances, FAR)
        of_error = _tail_chances(_errors(inputs, labels, usual, outside), OUTSIDE)
        # Where errors grow with the label, a slipped point stands out only among the logarithms.
        if labels[usual].min() >= 0 and (usual := usual & (labels > 0)).sum() > TAIL_ROWS:
            logs = np.log(np.where(labels > 0, labels, 1))
            errors = _errors(inputs, logs, usual, outside & (labels > 0))
            of_error = np.minimum(of_error, _tail_chances(errors, OUTSIDE))
        # One of the two tails must all but rule the label out, and neither may account for it.
        wild |= (np.minimum(of_label, of_error) < SURE) & (np.maximum(of_label, of_error) < LIKELY)
    return wild & ~_explained(table, wild) if wild.any() else wild


def _outside(distances: np.ndarray) -> np.ndarray:
    """The few that a gap parts from the rest."""
    top = _greatest(distances)[: _most_wild(len(distances)) + 1]
    gaps = np.flatnonzero(top[:-1] > OUTSIDE * top[1:])
    return distances >= (top[gaps[-1]] if len(gaps) else np.inf)


def _most_wild(rows: int) -> int:
    return min(max(3, rows // 100), MOST_WILD)


def _greatest(distances: np.ndarray) -> np.ndarray:
    top = np.sort(distances)[::-1][: min(MOST_WILD + TAIL_ROWS + 1, len(distances) // 2)]
    return top[top > 0]


def _as_numbers(table: Table) -> np.ndarray:
    """(row, feature), scaled: each quantity and its rank, and each category's typical label."""
    frame, features = table.frame, {}
    ranks = frame[table.target].rank()
    if frame.size <= MOST_CELLS and len(frame.columns) <= MOST_COLUMNS:
        for name in frame.columns.drop(table.target):
            if (cells := frame[name]).dtype.kind in "fM":
                features[name, "rank"] = cells.rank()
            else:  # without the row's own label
                level = ranks.groupby(cells, observed=True)
                cells = (level.transform("sum") - ranks) / (level.transform("size") - 1)
            if cells.dtype.kind == "f":
                features[name, "value"] = cells
    numbers = pd.DataFrame(features, index=frame.index, dtype=float)
    return ((numbers - numbers.mean()) / numbers.std()).fillna(0).clip(-4, 4).to_numpy()


def _errors(
    inputs: np.ndarray, labels: np.ndarray, usual: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    """Distances from a ridge regression on the usual rows, each left out of its own fit."""
    x = np.column_stack([inputs, np.ones(len(labels))])
    centred = labels - np.median(labels[usual])
    solver = np.linalg.solve(x[usual].T @ x[usual] + np.eye(x.shape[1]), x[usual].T)
    errors = centred - x @ (solver @ centred[usual])
    errors[usual] /= 1 - np.einsum("rf,fr->r", x[usual], solver)
    return np.where(usual | outside, np.abs(errors) + _resolution(labels[usual]), 0)


def _distances(labels: np.ndarray) -> np.ndarray:
    distances = np.abs(labels - np.median(labels))
    return np.where(distances > 0, distances + _resolution(labels), 0)


def _resolution(labels: np.ndarray) -> float:
    """Added to every distance, since among counts of 0 and 1, a 3 is not far."""
    steps = np.diff(np.sort(labels))
    return float(steps[steps > 0].min(initial=steps.max(initial=0)))


def _far_codes(labels: np.ndarray) -> np.ndarray:
    """However many rows have one, since no tail ends in a heap of nines by chance."""
    found = np.zeros(len(labels), dtype=bool)
    for end in (labels.min(), labels.max()):
        if _is_code(end) and len(rest := labels[labels != end]) >= FEWEST_TAIL_ROWS:
            found |= (labels == end) & (np.abs(rest - end).min() > np.ptp(rest) > 0)
    return found


def _is_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.15g}"))


def _tail_chances(distances: np.ndarray, ratio: float) -> np.ndarray:
    """(row,): the chance of the gap that parts its distance from the lesser ones. Mostly 1.

    With the distances d descending, the spacings i · log(d[i] / d[i + 1]) of a Pareto tail are
    exponential and independent. One exceeds t times the mean of k others with probability
    (1 + t / k)^-k. In a lighter tail the first spacings are narrower still.
    """
    most, top = _most_wild(len(distances)), _greatest(distances)
    gaps = np.log(top[:-1] / top[1:])
    spacings = gaps * np.arange(1, len(top))
    chances = np.ones(len(distances))
    for count in np.flatnonzero(gaps[:-FEWEST_TAIL_ROWS][:most] > np.log(ratio)) + 1:
        tail = spacings[count : count + TAIL_ROWS]
        # count² shares the chance out among the counts that are tried.
        chance = count**2 * (tail.sum() / (tail.sum() + spacings[count - 1])) ** len(tail)
        beyond = distances >= top[count - 1]
        chances[beyond] = np.minimum(chances[beyond], chance)
    return chances


def _explained(table: Table, far: np.ndarray) -> np.ndarray:
    """Rows with an input that is far out too, or with a category that only far labels share."""
    explained = np.zeros(far.sum(), dtype=bool)
    needed = (_times_as_far(table.frame[table.target], far) ** (1 / STEEPEST_POWER)).clip(OUTSIDE)
    for name in table.frame.columns.drop(table.target):
        cells = table.frame[name]
        own = cells[far]
        if own.dtype.kind == "f":
            beyond = _times_as_far(cells, far) > needed
            beyond[beyond] = ~own[beyond].map(_is_code).to_numpy(bool)
            explained |= beyond.to_numpy()
        elif own.dtype.kind == "O":
            explained |= (own.duplicated(keep=False) & ~own.isin(cells[~far])).to_numpy()
    found = np.zeros(len(far), dtype=bool)
    found[far] = explained
    return found


def _times_as_far(cells: pd.Series, far: np.ndarray) -> pd.Series:
    """From the median, in those rows, as in any other."""
    distances = (cells - cells[~far].median()).abs()
    return distances[far] / distances[~far].max()


def _refusal(table: Table, wild: np.ndarray) -> str:
    labels, row, more = table.labels, int(wild.argmax()), wild.sum() - 1
    kind = "labelled row" if table.rows_without_target or table.weightless else "row"
    also = f", and as extreme in {more:,} more" if more else ""
    low, high = number(labels[~wild].min()), number(labels[~wild].max())
    return (  # the label itself is written as in the file, so that it can be searched for
        f"{quoted(table.target)} is {labels[row]:.15g} in {kind} {row + 1:,} of {table.name}{also}."
        f" That looks like a mistake: the other values run from {low} to {high}, and the inputs do "
        "not explain it. Fix it, or leave such rows out with --wild-labels drop. If the value is "
        "right, give --wild-labels keep."
    )
