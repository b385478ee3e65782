"""A stage's MLflow run, kept in step with the result that it will give back."""

import hashlib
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

import psutil

from pipeline import __version__
from pipeline.redaction import redact
from pipeline.stages.context import Context
from pipeline.stages.result import Result, Summary, plain
from pipeline.tracking.runs import Run, end_if_running, running_runs, start_run
from pipeline.tracking.store import Store

LIBRARIES = ("torch", "mlflow", "optuna", "pandas", "numpy")
HEADLINE, SCORED_ROWS = "headline", "scored_rows"  # tags: the metric to rank by, and on which rows
MACHINE, PROCESS = "owner.machine", "owner.process"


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
    _end_abandoned(store)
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


def owner_tags() -> dict[str, str]:
    """By these, a later command knows a run whose process was killed."""
    # Containers may share a host name, and yet not see each other's processes.
    namespace = Path("/proc/self/ns/pid")
    where = f"{platform.node()} {namespace.readlink() if namespace.is_symlink() else ''}"
    machine = hashlib.sha256(where.encode()).hexdigest()[:12]
    return {MACHINE: machine, PROCESS: _identify(psutil.Process())}


@contextmanager
def _recording(run: Run, context: Context, title: str) -> Iterator[Record]:
    result = Result(Summary(title), run.id, tracking_uri=run.store.uri, seconds=context.seconds)
    with TemporaryDirectory(prefix="pipeline-") as scratch:
        record = Record(run, context, result, Path(scratch))
        record.artifacts.mkdir()
        yield record
        with context.timing("log"):
            run.log_folder(record.artifacts)


def _end_abandoned(store: Store) -> None:
    for run_id, tags in running_runs(store, MACHINE, owner_tags()[MACHINE]).items():
        if not _is_alive(tags[PROCESS]):
            end_if_running(store, run_id)  # it may have finished since it was listed


def _identify(process: psutil.Process) -> str:
    """An ID alone may be given out again. Time since boot is proof against a change of clock."""
    return f"{process.pid} {process.create_time() - psutil.boot_time():.0f}"


def _is_alive(owner: str) -> bool:
    number, started = map(int, owner.split())
    try:
        process = psutil.Process(number)
        same = abs(int(_identify(process).split()[1]) - started) <= 1
        return same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True
