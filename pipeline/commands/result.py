"""What a stage gives back."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pipeline.errors import PipelineError

if TYPE_CHECKING:
    import pandas as pd

    from pipeline.serving.model import Model

HEADLINE_METRICS = ("test_rmse", "test_mae", "test_r2", "val_rmse", "truth_rmse", "trusted_rmse")


@dataclass
class Summary:
    """The result in words, for the terminal, the report and a notebook alike."""

    title: str
    verdict: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    tables: list[tuple[str, list[dict[str, Any]]]] = field(default_factory=list)  # with captions
    notes: list[str] = field(default_factory=list)
    commands: list[list[str]] = field(default_factory=list)  # what to run next
    failure: str | None = None  # a limit that the user set was passed


@dataclass
class Result:
    summary: Summary = field(repr=False)
    run_id: str | None = None
    model_uri: str | None = None
    tracking_uri: str | None = None
    study: str | None = None
    params: dict[str, Any] = field(default_factory=dict, repr=False)
    metrics: dict[str, float] = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict, repr=False)
    seconds: dict[str, float] = field(default_factory=dict, repr=False)
    version: int | None = None  # these four are set on registering
    promoted: bool | None = None
    champion_version: int | None = None
    reason: str | None = field(default=None, repr=False)
    details: dict[str, Any] = field(default_factory=dict, repr=False)  # a stage's own
    model: "Model | None" = field(default=None, repr=False)

    @property
    def verdict(self) -> str:
        return self.summary.verdict

    @property
    def notes(self) -> list[str]:
        return self.summary.notes

    @property
    def best_uri(self) -> str:
        """The model's registered version, if it has one."""
        assert self.model_uri
        return f"models:/{self.params['name']}/{self.version}" if self.version else self.model_uri

    def predict(self, frame: "pd.DataFrame", coverage: float | None = None) -> Any:
        """One number a row or, for a coverage, the columns prediction, lower and upper."""
        if self.model is None:
            raise PipelineError("this result holds no one model. Load a variant's model_uri.")
        return self.model.predict(frame, coverage)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, as --json prints them."""
        names = ["run_id", "model_uri", "tracking_uri", "study", "params", "metrics", "rows"]
        names += ["seconds", "verdict", "notes"]
        if self.version is not None:
            names += ["version", "promoted", "champion_version", "reason"]
        return plain({name: getattr(self, name) for name in names} | self.details)

    def _repr_html_(self) -> str:
        from pipeline.present.page import render_summary

        summary = self.summary
        shown = {name: self.metrics[name] for name in HEADLINE_METRICS if name in self.metrics}
        notes = {"Notes": " ".join(summary.notes)} if summary.notes else {}
        return render_summary(summary.title, summary.verdict, summary.facts | notes, shown)


def plain(value: Any) -> Any:
    """JSON has no NaN, tuple, path or NumPy number."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)
