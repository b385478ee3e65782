"""Puts a command's results on record, in an MLflow run."""

import json
import platform
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline import __version__
from pipeline.commands import selection
from pipeline.commands.context import Context
from pipeline.errors import DivergedError, PipelineError
from pipeline.present import descriptions
from pipeline.present.figures.plots import Plots
from pipeline.present.next_commands import link_to
from pipeline.present.page import write_figures, write_report
from pipeline.present.result import Result, plain
from pipeline.tracking.datasets import Dataset
from pipeline.tracking.failures import StoreError
from pipeline.tracking.ownership import end_abandoned, owner_tags
from pipeline.tracking.runs import DESCRIPTION, Run, experiment_from_environment, start_run
from pipeline.tracking.store import Store

LIBRARIES = ("torch", "mlflow", "optuna", "pandas", "numpy")


@dataclass(frozen=True)
class Heading:
    """What a run is called, and where it is filed."""

    stage: str
    subject: str  # the table's, the experiment file's or the model's name
    experiment: str | None  # as the user gave it
    default_experiment: str
    name: str | None = None  # of the run, if there is more to say than the stage and the subject
    known: Result = field(default_factory=Result)  # before the run opens; it is logged first


@dataclass
class Recording:
    """An open run. Of the results that it takes, it keeps what the run's description shows."""

    run: Run
    opening: Result
    context: Context
    scratch: Path
    dataset: Dataset | None = None  # the table that its scores are about
    shown: Result = field(default_factory=Result)

    @property
    def title(self) -> str:
        return self.opening.title

    @property
    def artifacts(self) -> Path:
        """What is written here is uploaded when the run ends."""
        return self.scratch / "artifacts"

    @property
    def closing(self) -> Result:
        run, store = self.run, self.run.store
        return Result(
            facts={
                "Run": f'runs:/{run.id} in the experiment "{run.experiment}"',
                "Store": store.uri + (" (just created)" if store.created else ""),
            }
        ) + link_to(store, run.experiment_id, run.id)

    def log(self, found: Result) -> Result:
        """Its parameters, metrics, curves, tags and files. It is given back, to be added to."""
        for name, content in found.files.items():
            text = json.dumps(plain(content), indent=2, ensure_ascii=False)
            (self.artifacts / name).write_text(text, encoding="utf-8", errors="replace")
        fresh = [each for each in found.listings if each not in self.shown.listings]
        self.shown += replace(found, listings=fresh)
        self.run.log(
            selection.parameters(found),
            selection.metrics(found),
            found.curves,
            found.tags | {DESCRIPTION: descriptions.of_run(self.shown)},
            found.model_uri,
            self.dataset,
        )
        return found

    def log_dataset(self, dataset: Dataset) -> None:
        self.run.log_dataset(dataset)
        self.dataset = dataset

    def draw(self, plots: Plots) -> Future[None]:
        with self.context.timing("report"):
            return self.context.drawing.submit(write_figures, plots, self.artifacts)

    def report(self, result: Result, plots: Plots, drawn: Future[None] | None = None) -> None:
        """`drawn` is given where the figures were started earlier."""
        drawn = drawn or self.draw(plots)
        with self.context.timing("report"):
            drawn.result()
            write_report(result, plots, self.artifacts)

    @contextmanager
    def variant(self, name: str) -> Iterator["Recording"]:
        child = self.run.child(name, "variant", owner_tags())
        with child as run, _recording(run, Result(title=name), self.context) as recording:
            yield recording
        if recording.dataset:
            self.run.log_dataset(recording.dataset)


def versions() -> dict[str, str]:
    found = {name: metadata.version(name) for name in LIBRARIES}
    return found | {"pipeline": __version__, "python": platform.python_version()}


@contextmanager
def open_recording(store: Store, heading: Heading, context: Context) -> Iterator[Recording]:
    """The run ends FINISHED only once all that the command wrote is in the store."""
    experiment = (
        heading.experiment or experiment_from_environment(store) or heading.default_experiment
    )
    title, kind = f"{heading.stage} {heading.subject}", "run" if heading.stage == "run" else "stage"
    libraries = {f"version.{name}": version for name, version in versions().items()}
    tags = {"stage": heading.stage, **libraries, **owner_tags()}
    started = start_run(store, experiment, heading.name or title, kind, tags)
    opening = heading.known + Result(title=title)
    with started as run, _recording(run, opening, context) as recording:
        end_abandoned(store, run.experiment)
        yield recording


@contextmanager
def _recording(run: Run, opening: Result, context: Context) -> Iterator[Recording]:
    opening += Result(run_id=run.id, tracking_uri=run.store.uri)
    with TemporaryDirectory(prefix="pipeline-") as scratch:
        recording = Recording(run, opening, context, Path(scratch))
        recording.artifacts.mkdir()
        try:
            yield recording
        except StoreError:
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, PipelineError) else repr(error)
            description = descriptions.of_run(recording.shown + Result(failure=reason))
            run.explain_failure(description, "diverged" * isinstance(error, DivergedError))
            raise
        with context.timing("log"):
            run.log_folder(recording.artifacts)
