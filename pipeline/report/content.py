"""What a report shows, as plain values. A part that a stage does not have is left out."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

Curve = list[tuple[int, float]]  # (epoch, value)


@dataclass(frozen=True)
class ScoreRow:
    label: str  # "This model", "Least squares", "The mean"
    rmse: float
    mae: float
    r2: float  # NaN where the target does not vary
    mean_residual: float


@dataclass(frozen=True)
class Scores:
    rows: str  # which rows were scored, such as "206 test rows"
    table: list[ScoreRow]  # the model first, then the yardsticks


@dataclass(frozen=True)
class TrialRow:
    number: int
    values: dict[str, Any]  # the searched settings; "lr" is absent if the user gave it
    state: str  # complete, pruned or diverged
    score: float | None  # at the last epoch that it reached; None if it diverged
    best: bool


@dataclass(frozen=True)
class Search:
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


@dataclass(frozen=True)
class VariantRow:
    name: str
    settings: dict[str, Any]  # only those that differ between variants
    state: str  # finished or diverged
    rmse: float | None
    train_loss: float | None


@dataclass(frozen=True, kw_only=True)
class Content:
    title: str
    target: str
    verdict: str  # one or two sentences
    facts: dict[str, str] = field(default_factory=dict)  # rows, split, model, run, …
    notes: list[str] = field(default_factory=list)  # what the reader should look into
    scores: Scores | None = None
    variants: list[VariantRow] = field(default_factory=list)
    best_variant: str | None = None
    columns: list[dict[str, Any]] = field(default_factory=list)  # one row a column, as read
    search: Search | None = None
    curves: list[Curves] = field(default_factory=list)
    predictions: Predictions | None = None
    line_fit: LineFit | None = None
    correction: list[str] = field(default_factory=list)  # sentences
    intervals: list[str] = field(default_factory=list)  # sentences
    importance: dict[str, float] = field(default_factory=dict)  # rise in RMSE when shuffled
    coefficients: dict[str, float] = field(default_factory=dict)  # linear models, raw units
    settings: dict[str, Any] = field(default_factory=dict)
    load_code: str = ""  # Python that loads the model and predicts
