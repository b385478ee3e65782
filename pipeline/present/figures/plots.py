"""What the figures show, as plain values that can travel to another process."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.engine.curves import Curve
from pipeline.evaluation.dependence import Dependence


@dataclass(frozen=True)
class TrialRow:
    number: int
    values: dict[str, Any]  # the searched settings; "lr" is absent if the user gave it
    state: str  # complete, pruned or diverged
    score: float | None  # at the last epoch that it reached; None if it diverged
    best: bool


@dataclass(frozen=True)
class SearchPlot:
    study: str
    objective: str  # what a trial's score is, such as "validation RMSE"
    trials: list[TrialRow]


@dataclass(frozen=True)
class Curves:
    label: str  # the variant's name, or the model's
    train_loss: Curve
    val_rmse: Curve  # empty without validation rows
    diverged: bool = False


@dataclass(frozen=True)
class Predictions:
    """A sample of scored rows, in target units."""

    rows: str  # such as "test rows" or "test rows, against the truth"
    actual: np.ndarray
    uncorrected: np.ndarray
    corrected: np.ndarray
    lower: np.ndarray | None  # the 90% interval, where it bounds these labels
    upper: np.ndarray | None


@dataclass(frozen=True)
class BiasPlot:
    """By how much the uncorrected model reads too high, at some places and on some rows."""

    by: str | None  # the column that the places are values of; else they are predictions
    levels: list[str]  # of a category, whose places are their numbers
    places: np.ndarray  # (place,): numbers or dates, ascending
    prediction: np.ndarray  # (place,), uncorrected
    too_high: np.ndarray
    standard_error: np.ndarray
    x: np.ndarray  # (row,): a sample of the rows' places
    y: np.ndarray


@dataclass(frozen=True)
class LineFit:
    """The course of training, for a table with one input."""

    input: str
    x: np.ndarray  # a sample of the training rows
    y: np.ndarray
    grid: np.ndarray  # (point,), ascending values of the input
    epochs: list[int]  # epochs done at each snapshot: 0 to the last, in about 50 round steps
    fits: np.ndarray  # (snapshot, point), uncorrected
    corrected: np.ndarray | None  # (snapshot, point); None where no correction is applied
    truth: np.ndarray | None  # (point,)
    trusted: tuple[np.ndarray, np.ndarray] | None  # x and y of the reference rows


@dataclass(frozen=True, kw_only=True)
class Plots:
    """A part that a stage does not have is left out."""

    target: str
    search: SearchPlot | None = None
    curves: list[Curves] = field(default_factory=list)
    predictions: Predictions | None = None
    bias: BiasPlot | None = None
    line_fit: LineFit | None = None
    dependence: list[Dependence] = field(default_factory=list)
