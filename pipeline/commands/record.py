"""A stage's MLflow run, kept in step with the result that it will give back."""

import json
import math
import platform
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline import __version__
from pipeline.commands.context import Context
from pipeline.commands.result import Result, Summary, plain
from pipeline.redaction import redact
from pipeline.tracking.ownership import end_abandoned, owner_tags
from pipeline.tracking.runs import Run, start_run
from pipeline.tracking.store import Store

LIBRARIES = ("torch", "mlflow", "optuna", "pandas", "numpy")
HEADLINE, SCORED_ROWS = "headline", "scored_rows"  # tags: the metric to rank by, and on which rows


@dataclass(frozen=True)
class Record:
    run: Run
    context: Context
    result: Result
    scratch: Path
    report: dict[str, Any] = field(default_factory=dict)  # parts of the report's Content

    @property
    def summary(self) -> Summary:
        return self.result.summary

    @property
    def artifacts(self) -> Path:
        """What is written here is logged when the stage ends."""
        return self.scratch / "artifacts"

    def log(
        self,
        params: Mapping[str, Any] = {},
        metrics: Mapping[str, float] = {},
        curves: Mapping[str, Iterable[tuple[int, float]]] = {},
        tags: Mapping[str, Any] = {},
    ) -> None:
        """Settings that are unset, and metrics that are not finite, are left out."""
        fresh = {
            name: redact(value) if isinstance(value, str) else value
            for name, value in params.items()
            if value not in (None, ()) and name not in self.result.params
        }
        finite = {name: float(value) for name, value in metrics.items() if math.isfinite(value)}
        self.run.log(fresh, finite, curves, tags, self.result.model_uri)
        self.result.params.update(fresh)
        self.result.metrics.update(finite)

    def write_json(self, name: str, content: Any) -> None:
        text = json.dumps(plain(content), indent=2, ensure_ascii=False)
        (self.artifacts / name).write_text(text, encoding="utf-8", errors="replace")

    @contextmanager
    def variant(self, name: str) -> Iterator["Record"]:
        opening = self.run.child(name, "variant", owner_tags())
        with opening as run, _recording(run, self.context, name) as record:
            yield record


@contextmanager
def open_record(
    store: Store, experiment: str, stage: str, subject: str, context: Context
) -> Iterator[Record]:
    """The run ends FINISHED only once all that the stage wrote is in the store."""
    end_abandoned(store, experiment)
    title = f"{stage} {subject}"
    versions = {f"version.{name}": metadata.version(name) for name in LIBRARIES}
    versions |= {"version.pipeline": __version__, "version.python": platform.python_version()}
    tags = {"stage": stage, **versions, **owner_tags()}
    opening = start_run(store, experiment, title, "run" if stage == "run" else "stage", tags)
    with opening as run, _recording(run, context, title) as record:
        yield record
        new = " (just created)" if store.created else ""
        record.summary.facts["Run"] = f'runs:/{run.id} in the experiment "{run.experiment}"'
        record.summary.facts["Store"] = store.uri + new


@contextmanager
def _recording(run: Run, context: Context, title: str) -> Iterator[Record]:
    result = Result(Summary(title), run.id, tracking_uri=run.store.uri, seconds=context.seconds)
    with TemporaryDirectory(prefix="pipeline-") as scratch:
        record = Record(run, context, result, Path(scratch))
        record.artifacts.mkdir()
        yield record
        with context.timing("log"):
            run.log_folder(record.artifacts)
