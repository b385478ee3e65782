"""What a command found: the one value that MLflow, the terminal, JSON and the report are given."""

import math
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple

from pipeline.errors import PipelineError
from pipeline.redaction import redact

if TYPE_CHECKING:
    import pandas as pd

    from pipeline.engine.curves import Curve
    from pipeline.evaluation.scores import Score
    from pipeline.serving.model import Model

HEADLINE_METRICS = ("test_rmse", "test_mae", "test_r2", "val_rmse", "truth_rmse", "trusted_rmse")


class Listing(NamedTuple):
    caption: str
    rows: list[dict[str, Any]]


@dataclass(frozen=True)
class VariantRow:
    name: str
    settings: dict[str, Any]  # only those that differ between variants
    best: bool


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """A finding fills in a few fields, and `+` joins findings into a command's whole result."""

    run_id: str | None = None
    tracking_uri: str | None = None
    model_uri: str | None = None
    model: "Model | None" = None
    study: str | None = None
    version: int | None = None  # these four are set on registering
    promoted: bool | None = None
    champion_version: int | None = None
    reason: str | None = None

    # For MLflow and --json
    params: dict[str, Any] = field(default_factory=dict)  # None where a setting is unset
    metrics: dict[str, float] = field(default_factory=dict)
    curves: "dict[str, Curve]" = field(default_factory=dict)
    tags: dict[str, Any] = field(default_factory=dict)
    files: dict[str, Any] = field(default_factory=dict)  # JSON artifacts, by name
    rows: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)  # further keys of --json

    # For the summary and the report
    title: str = ""
    verdict: str = ""
    scored_rows: str = ""  # such as "206 test rows"
    scores: "dict[str, Score]" = field(default_factory=dict)  # the model's, then the yardsticks'
    facts: dict[str, str] = field(default_factory=dict)  # a line each, by label
    notes: list[str] = field(default_factory=list)  # what the reader should look into

    # For the summary alone
    listings: list[Listing] = field(default_factory=list)
    commands: list[list[str]] = field(default_factory=list)  # what to run next
    failure: str | None = None  # a limit that the user set was passed

    # For the report alone
    sections: dict[str, list[str]] = field(default_factory=dict)  # paragraphs, by a fact's label
    variants: list[VariantRow] = field(default_factory=list)

    def __post_init__(self) -> None:
        """Settings that are unset, and metrics that are not finite, are left out."""
        params = {
            name: redact(value) if isinstance(value, str) else value
            for name, value in self.params.items()
            if value not in (None, ())
        }
        finite = {
            name: float(value) for name, value in self.metrics.items() if math.isfinite(value)
        }
        object.__setattr__(self, "params", params)
        object.__setattr__(self, "metrics", finite)

    def __add__(self, later: "Result") -> "Result":
        """Lists and mappings are joined. Of any other field, the later value holds if it is set."""
        joined = {
            each.name: _join(getattr(self, each.name), getattr(later, each.name))
            for each in fields(self)
        }
        joined["params"] |= self.params  # MLflow never lets a parameter change
        return Result(**joined)

    def __repr__(self) -> str:
        shown = ("run_id", "model_uri", "tracking_uri", "study", "metrics", "version", "promoted")
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def best_uri(self) -> str:
        """The model's registered version, if it has one."""
        assert self.model_uri
        return f"models:/{self.params['name']}/{self.version}" if self.version else self.model_uri

    def predict(
        self, frame: "pd.DataFrame", coverage: float | None = None, explain: bool = False
    ) -> Any:
        """One number a row or, with a coverage or `explain`, the columns of `pipeline predict`."""
        from pipeline.evaluation.effects import Explainer

        if self.model is None:
            raise PipelineError("this result holds no one model. Load a variant's model_uri.")
        return (Explainer(self.model) if explain else self.model).predict(frame, coverage)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, as --json prints them."""
        names = ["run_id", "model_uri", "tracking_uri", "study", "params", "metrics", "rows"]
        names += ["seconds", "verdict", "notes"]
        if self.version is not None:
            names += ["version", "promoted", "champion_version", "reason"]
        return plain({name: getattr(self, name) for name in names} | self.details)

    def _repr_html_(self) -> str:
        """A fragment that takes its font and colours from the notebook around it."""
        from pipeline.present.templates import render  # Jinja is slow to import

        notes = {"Notes": " ".join(self.notes)} if self.notes else {}
        metrics = {name: self.metrics[name] for name in HEADLINE_METRICS if name in self.metrics}
        return render(
            "summary.html", vars(self) | {"facts": self.facts | notes, "metrics": metrics}
        )


def _join(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, dict):
        return earlier | later
    if isinstance(earlier, list):
        return earlier + later
    return earlier if later is None or later == "" else later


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
