"""Puts a command's results on record, in an MLflow run."""

import json
import platform
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline import __version__
from pipeline.commands.context import Context
from pipeline.present.figures.plots import Plots
from pipeline.present.page import write_figures, write_report
from pipeline.present.result import Result, plain
from pipeline.tracking.ownership import end_abandoned, owner_tags
from pipeline.tracking.runs import Run, experiment_from_environment, start_run
from pipeline.tracking.store import Store

LIBRARIES = ("torch", "mlflow", "optuna", "pandas", "numpy")


@dataclass(frozen=True)
class Heading:
    """What a run is called, and where it is filed."""

    stage: str
    subject: str  # the table's, the experiment file's or the model's name
    experiment: str | None  # as the user gave it
    default_experiment: str


@dataclass(frozen=True)
class Recording:
    """An open run. It only takes results, and keeps none."""

    run: Run
    title: str
    context: Context
    scratch: Path

    @property
    def artifacts(self) -> Path:
        """What is written here is uploaded when the run ends."""
        return self.scratch / "artifacts"

    @property
    def opening(self) -> Result:
        return Result(title=self.title, run_id=self.run.id, tracking_uri=self.run.store.uri)

    @property
    def closing(self) -> Result:
        run, store = self.run, self.run.store
        return Result(
            facts={
                "Run": f'runs:/{run.id} in the experiment "{run.experiment}"',
                "Store": store.uri + (" (just created)" if store.created else ""),
            }
        )

    def log(self, found: Result) -> Result:
        """Its parameters, metrics, curves, tags and files. It is given back, to be added to."""
        for name, content in found.files.items():
            text = json.dumps(plain(content), indent=2, ensure_ascii=False)
            (self.artifacts / name).write_text(text, encoding="utf-8", errors="replace")
        tags = found.tags | ({"mlflow.note.content": found.verdict} if found.verdict else {})
        self.run.log(found.params, found.metrics, found.curves, tags, found.model_uri)
        return found

    def draw(self, plots: Plots) -> Future[None]:
        with self.context.timing("report"):
            return self.context.background.submit(write_figures, plots, self.artifacts)

    def report(self, result: Result, plots: Plots, drawn: Future[None] | None = None) -> None:
        """`drawn` is given where the figures were started earlier."""
        drawn = drawn or self.draw(plots)
        with self.context.timing("report"):
            drawn.result()
            write_report(result, plots, self.artifacts)

    @contextmanager
    def variant(self, name: str) -> Iterator["Recording"]:
        child = self.run.child(name, "variant", owner_tags())
        with child as run, _recording(run, name, self.context) as recording:
            yield recording


@contextmanager
def open_recording(store: Store, heading: Heading, context: Context) -> Iterator[Recording]:
    """The run ends FINISHED only once all that the command wrote is in the store."""
    experiment = (
        heading.experiment or experiment_from_environment(store) or heading.default_experiment
    )
    title, kind = f"{heading.stage} {heading.subject}", "run" if heading.stage == "run" else "stage"
    versions = {f"version.{name}": metadata.version(name) for name in LIBRARIES}
    versions |= {"version.pipeline": __version__, "version.python": platform.python_version()}
    tags = {"stage": heading.stage, **versions, **owner_tags()}
    started = start_run(store, experiment, title, kind, tags)
    with started as run, _recording(run, title, context) as recording:
        end_abandoned(store, run.experiment)
        yield recording


@contextmanager
def _recording(run: Run, title: str, context: Context) -> Iterator[Recording]:
    with TemporaryDirectory(prefix="pipeline-") as scratch:
        recording = Recording(run, title, context, Path(scratch))
        recording.artifacts.mkdir()
        yield recording
        with context.timing("log"):
            run.log_folder(recording.artifacts)
