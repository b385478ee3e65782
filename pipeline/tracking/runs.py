"""Writes runs, and reads them back."""

import math
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from getpass import getuser
from pathlib import Path, PurePosixPath
from typing import Any

import mlflow
from mlflow import entities

from pipeline.errors import PipelineError, suggest
from pipeline.redaction import redact
from pipeline.signals import raise_if_stopped, was_stopped
from pipeline.tracking.failures import MissingError, StoreError, TakenError, read_only_error
from pipeline.tracking.folders import artifact_root
from pipeline.tracking.model_uris import model_id_in
from pipeline.tracking.store import Store

PARENT, NAME, DESCRIPTION = "mlflow.parentRunId", "mlflow.runName", "mlflow.note.content"
GIT_TAGS = tuple(f"mlflow.source.git.{name}" for name in ("commit", "branch", "dirty"))
EXPERIMENTS_PER_SEARCH = 100  # a hosted store may refuse more
MADE_UP_NAME = re.compile(r"[a-z]+-[a-z]+-\d+")  # as MLflow names a run: "bold-newt-42"


@dataclass(frozen=True)
class Run:
    """A run that is open for writing. Every write is done by the time it returns."""

    id: str
    experiment: str
    store: Store
    experiment_id: str
    name: str
    is_named_by_user: bool = False  # with `mlflow run --run-name`
    launched_with: frozenset[str] = frozenset()  # parameters and git tags that `mlflow run` logged

    def log(
        self,
        params: Mapping[str, Any] = {},
        metrics: Mapping[str, float] = {},
        curves: Mapping[str, Iterable[tuple[int, float]]] = {},
        tags: Mapping[str, Any] = {},
        model_uri: str | None = None,
        dataset: entities.Dataset | None = None,
    ) -> None:
        """One batch. `metrics` are linked to the model and the dataset, and end any curve of the
        same name."""
        now = _now()
        model_id = model_id_in(model_uri or "")
        links = {"model_id": model_id} if model_id else {}
        if model_id and dataset:
            links |= {"dataset_name": dataset.name, "dataset_digest": dataset.digest}
        points = [
            entities.Metric(name, float(value), now, int(step))
            for name, curve in curves.items()
            for step, value in curve
            if math.isfinite(value)
        ]
        after = {point.key: point.step + 1 for point in points}
        scores = [
            entities.Metric(name, float(value), now, after.get(name, 0), **links)
            for name, value in metrics.items()
            if math.isfinite(value)
        ]
        fresh, tags = (
            {name: value for name, value in each.items() if name not in self.launched_with}
            for each in (params, tags)
        )
        self.store.call(
            self.store.client.log_batch,
            self.id,
            [*scores, *points],  # Compare opens on the first
            [entities.Param(*pair) for pair in as_text(fresh).items()],
            [entities.RunTag(*pair) for pair in as_text(tags).items()],
            synchronous=True,
        )

    def log_folder(self, folder: Path) -> None:
        self.store.call(self.store.client.log_artifacts, self.id, str(folder))

    def log_output(self, model_id_or_uri: str) -> None:
        """Make the model the one that runs:/ID stands for."""
        client, model_id = self.store.client, model_id_or_uri.removeprefix("models:/")

        def link_once() -> None:
            outputs = client.get_run(self.id).outputs
            if not outputs or all(each.model_id != model_id for each in outputs.model_outputs):
                client.log_outputs(self.id, [entities.LoggedModelOutput(model_id, step=0)])

        self.store.call(link_once)

    def log_dataset(self, dataset: entities.Dataset) -> None:
        self.store.call(self.store.client.log_inputs, self.id, [entities.DatasetInput(dataset, [])])

    def rename(self, name: str) -> None:
        if not self.is_named_by_user:
            self.log(tags={NAME: name})

    def explain_failure(self, description: str, label: str = "") -> None:
        """The store may be what failed, so this neither waits for it nor hides the first error."""
        renamed = {NAME: f"{label}: {self.name}"} if label and not self.is_named_by_user else {}
        tags = as_text({DESCRIPTION: description, **renamed})
        with suppress(StoreError):
            batch = [entities.RunTag(*pair) for pair in tags.items()]
            self.store.call_once(self.store.client.log_batch, self.id, tags=batch, synchronous=True)

    def child(
        self, name: str, kind: str, tags: Mapping[str, Any] = {}
    ) -> AbstractContextManager["Run"]:
        return _ending(self.open_child(name, kind, tags))

    def open_child(self, name: str, kind: str, tags: Mapping[str, Any] = {}) -> "Run":
        """A nested run, which the caller must `end`."""
        tags = {**tags, "kind": kind, PARENT: self.id}
        return _create(self.store, self.experiment_id, self.experiment, name, tags)

    def end(self, status: str = "FINISHED") -> None:
        """`status` is FINISHED, FAILED or KILLED."""
        _end(self.store, self.id, status)


@dataclass(frozen=True)
class RunRecord:
    """A run as the store has it. `metrics` holds each curve's last point."""

    id: str
    name: str
    experiment: str
    status: str
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]
    start_time: datetime


def start_run(
    store: Store, experiment: str, name: str, kind: str, tags: Mapping[str, Any] = {}
) -> AbstractContextManager[Run]:
    """A run under the caller's own, or the one that `mlflow run` opened, or else a new one.

    Its first file is written at once, so that a failing artifact store is found before any work.
    """
    if store.read_only:
        raise read_only_error(store.uri)
    run = _open(store, experiment, name, kind, tags)
    with _ending_on_error(run):
        description = {"name": name, "experiment": run.experiment, "kind": kind, **tags}
        store.call(store.client.log_dict, run.id, as_text(description), "run.json")
    return _ending(run)


def experiment_from_environment(store: Store) -> str | None:
    """The name of the experiment that MLFLOW_EXPERIMENT_NAME or MLFLOW_EXPERIMENT_ID chooses."""
    name, number = os.environ.get("MLFLOW_EXPERIMENT_NAME"), os.environ.get("MLFLOW_EXPERIMENT_ID")
    if not number:
        return name or None
    try:
        numbered = store.call(store.client.get_experiment, number).name
    except MissingError:
        raise PipelineError(
            f"MLFLOW_EXPERIMENT_ID is {number}, but {store.uri} has no such experiment. "
            "Unset it, or give --experiment."
        ) from None
    if name and name != numbered:
        raise PipelineError(
            f'MLFLOW_EXPERIMENT_NAME is "{name}", but MLFLOW_EXPERIMENT_ID stands for '
            f'"{numbered}". Unset one of them, or give --experiment.'
        )
    return numbered


def running_runs(store: Store, experiment: str, tag: str, value: str) -> dict[str, dict[str, str]]:
    """The experiment's runs with this tag that are still RUNNING: their tags, by ID."""
    condition = f"attributes.status = 'RUNNING' AND tags.`{tag}` = '{value}'"
    runs = _search(store, _experiment_named(store, experiment), condition)
    return {run.info.run_id: run.data.tags for run in runs}


def end_if_running(store: Store, run_id: str | None) -> None:
    """Mark a run whose process is known to be dead as KILLED, and so each of ours above it."""
    while run_id and (run := _own_run(store, run_id)) and run.info.status == "RUNNING":
        _end(store, run_id, "KILLED")
        run_id = run.data.tags.get(PARENT)


def end_dead_run(store: Store, run_id: str, statuses: Mapping[str, str]) -> None:
    """As `end_if_running`, and for the runs under it too, but for those with a known status."""
    run = _own_run(store, run_id)
    if run is None or run.info.status == "FINISHED":
        return
    for child in _search(store, [run.info.experiment_id], f"tags.`{PARENT}` = '{run_id}'"):
        found = child.info.status
        status = statuses.get(child.info.run_id, "KILLED" if found == "RUNNING" else found)
        if status != found:
            _end(store, child.info.run_id, status)
    end_if_running(store, run_id)


def list_runs(store: Store, experiment: str | None) -> list[RunRecord]:
    """The finished runs but for trials, newest first, of one experiment or of all."""
    names = _experiments(store) if experiment is None else _experiment_named(store, experiment)
    if experiment is not None and not names:
        advice = suggest(experiment, _experiments(store).values())
        raise PipelineError(f'there is no experiment "{experiment}". {advice}')
    runs = _search(store, names, "attributes.status = 'FINISHED' AND tags.kind != 'trial'")
    runs.sort(key=lambda run: -run.info.start_time)
    return [_record(run, names[run.info.experiment_id]) for run in runs]


def get_run(store: Store, run_id: str) -> RunRecord:
    """`run_id` is an ID or a runs:/ID."""
    run = _fetch(store, run_id)
    return _record(run, _experiment_name(store, run))


def download(store: Store, run_uri_or_id: str, artifact: str, into: Path) -> Path | None:
    """Copy a run's file or folder into a folder; None if the run has no such artifact."""
    run = _fetch(store, run_uri_or_id).info
    into.mkdir(parents=True, exist_ok=True)
    # MLflow's client would go by where it first saw the run's files, even once they have moved.
    if folder := store.path_of(run.artifact_uri):
        source, copy = folder / artifact, into / artifact
        if not store.call(source.exists):
            return None
        copy.parent.mkdir(parents=True, exist_ok=True)
        store.call(shutil.copytree if source.is_dir() else shutil.copyfile, source, copy)
        return copy
    above = "/".join(PurePosixPath(artifact).parent.parts) or None
    beside = store.call(store.client.list_artifacts, run.run_id, above)
    if artifact not in {each.path for each in beside}:
        return None
    return Path(store.call(store.client.download_artifacts, run.run_id, artifact, str(into)))


def tag_if_ours(store: Store, run_id: str, tags: Mapping[str, Any]) -> str | None:
    """Tag a run of an earlier command, and give its parent. It may be gone, or in another store."""
    if (run := _own_run(store, run_id)) is None:
        return None
    if not as_text(tags).items() <= run.data.tags.items():
        _reopen(store, run, "").log(tags=tags)
    return run.data.tags.get(PARENT)


def source_tags() -> dict[str, str]:
    return {"mlflow.source.name": "pipeline", "mlflow.source.type": "LOCAL", "mlflow.user": _user()}


def as_text(values: Mapping[str, Any]) -> dict[str, str]:
    """Parameters or tags as they are stored: spelt as on the command line, with no password."""
    return {
        name: redact(",".join(map(str, value)) if isinstance(value, tuple | list) else str(value))
        for name, value in values.items()
    }


@contextmanager
def _ending(run: Run) -> Iterator[Run]:
    with _ending_on_error(run):
        yield run
        raise_if_stopped()
    run.end()
    run.store.flush()


@contextmanager
def _ending_on_error(run: Run) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        stopped = was_stopped() or not isinstance(error, Exception)
        if stopped:
            run.store.given_up.set()  # whoever pressed Ctrl-C will not wait for a server
        with suppress(StoreError):
            run.end("KILLED" if stopped else "FAILED")
        raise


def _open(store: Store, experiment: str, name: str, kind: str, tags: Mapping[str, Any]) -> Run:
    active = mlflow.active_run()
    outer_id = active.info.run_id if active else os.environ.get("MLFLOW_RUN_ID")
    if not outer_id:
        experiment_id = _experiment_id(store, experiment)
        return _create(store, experiment_id, experiment, name, {**tags, "kind": kind})

    found = _fetch(store, outer_id)
    outer = _reopen(store, found, _experiment_name(store, found))
    if active or "kind" in found.data.tags:  # a launcher's run can be adopted only once
        return outer.open_child(name, kind, tags)
    if MADE_UP_NAME.fullmatch(outer.name):
        outer = replace(outer, name=name, is_named_by_user=False)
    outer.log(tags={**tags, "kind": kind, NAME: outer.name})
    return outer


def _create(
    store: Store, experiment_id: str, experiment: str, name: str, tags: Mapping[str, Any]
) -> Run:
    started = _now()
    written = as_text({**source_tags(), **tags, NAME: name})

    def find() -> entities.Run | None:
        runs = store.client.search_runs([experiment_id], f"attributes.start_time = {started}")
        return next((run for run in runs if written.items() <= run.data.tags.items()), None)

    run = store.create(lambda: store.client.create_run(experiment_id, started, written), find)
    return Run(run.info.run_id, experiment, store, experiment_id, name)


def _experiment_id(store: Store, name: str) -> str:
    found = store.call(store.client.get_experiment_by_name, name)
    if found is None:
        location = None
        if store.file:  # MLflow would go by the working folder, and misread a "%" in its name
            location = (artifact_root(store.file) / re.sub(r"\W+", "-", name)[:40]).as_uri()
        try:
            return store.call(store.client.create_experiment, name, location)
        except TakenError:
            found = store.call(store.client.get_experiment_by_name, name)
    assert found is not None
    if found.lifecycle_stage != "active":
        raise PipelineError(
            f'the experiment "{name}" was deleted. Choose another with --experiment, or bring it '
            f"back with: mlflow experiments restore --experiment-id {found.experiment_id}"
        )
    return found.experiment_id


def _fetch(store: Store, uri_or_id: str) -> entities.Run:
    parsed = re.fullmatch(r"(?:runs:/+)?([0-9a-f]{32})/?", uri_or_id.strip())
    if not parsed:
        raise PipelineError(
            f'"{redact(uri_or_id)}" is not a run. Give runs:/ID, with the 32 characters of its ID.'
        )
    try:
        return store.call(store.client.get_run, parsed[1])
    except MissingError:
        raise MissingError(
            f"there is no run {parsed[1]} in {store.uri}. Check the ID and MLFLOW_TRACKING_URI."
        ) from None


def _own_run(store: Store, run_id: str) -> entities.Run | None:
    """None for a run that is gone, deleted, or the caller's own."""
    try:
        run = _fetch(store, run_id)
    except MissingError:
        return None
    return run if run.info.lifecycle_stage == "active" and "kind" in run.data.tags else None


def _end(store: Store, run_id: str, status: str) -> None:
    store.call(store.client.set_terminated, run_id, status, _now())


def _search(store: Store, experiment_ids: Iterable[str], condition: str) -> list[entities.Run]:
    ids, runs = list(experiment_ids), []
    for start in range(0, len(ids), EXPERIMENTS_PER_SEARCH):
        batch = ids[start : start + EXPERIMENTS_PER_SEARCH]
        runs += store.search(store.client.search_runs, batch, condition)
    return runs


def _experiment_named(store: Store, name: str) -> dict[str, str]:
    """As `_experiments`, of that one alone."""
    found = store.call(store.client.get_experiment_by_name, name)
    return {found.experiment_id: name} if found and found.lifecycle_stage == "active" else {}


def _experiments(store: Store) -> dict[str, str]:
    return {each.experiment_id: each.name for each in store.search(store.client.search_experiments)}


def _experiment_name(store: Store, run: entities.Run) -> str:
    return store.call(store.client.get_experiment, run.info.experiment_id).name


def _reopen(store: Store, run: entities.Run, experiment: str) -> Run:
    info, git = run.info, GIT_TAGS if GIT_TAGS[0] in run.data.tags else ()
    launched = frozenset([*run.data.params, *git])
    return Run(info.run_id, experiment, store, info.experiment_id, info.run_name, True, launched)


def _record(run: entities.Run, experiment: str) -> RunRecord:
    info, data = run.info, run.data
    started = datetime.fromtimestamp(info.start_time / 1000, UTC)
    return RunRecord(
        info.run_id,
        info.run_name,
        experiment,
        info.status,
        data.params,
        data.metrics,
        data.tags,
        started,
    )


def _user() -> str:
    try:
        return getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _now() -> int:
    return time.time_ns() // 1_000_000
