"""What a report shows, as plain values. A part that a stage does not have is left out."""

from dataclasses import dataclass, field
from typing import Any

from pipeline.present.figures.plots import Plots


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
class VariantRow:
    name: str
    settings: dict[str, Any]  # only those that differ between variants
    state: str  # finished or diverged
    rmse: float | None
    train_loss: float | None


@dataclass(frozen=True, kw_only=True)
class Content(Plots):
    title: str
    verdict: str  # one or two sentences
    facts: dict[str, str] = field(default_factory=dict)  # rows, split, model, run, …
    notes: list[str] = field(default_factory=list)  # what the reader should look into
    scores: Scores | None = None
    variants: list[VariantRow] = field(default_factory=list)
    best_variant: str | None = None
    columns: list[dict[str, Any]] = field(default_factory=list)  # one row a column, as read
    correction: list[str] = field(default_factory=list)  # sentences
    intervals: list[str] = field(default_factory=list)  # sentences
    importance: dict[str, float] = field(default_factory=dict)  # rise in RMSE when shuffled
    coefficients: dict[str, float] = field(default_factory=dict)  # linear models, raw units
    settings: dict[str, Any] = field(default_factory=dict)
    load_code: str = ""  # Python that loads the model and predicts
