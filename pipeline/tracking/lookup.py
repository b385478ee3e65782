"""Finds the files that a model's URI stands for, and the run that made them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml
from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModel

from pipeline.errors import PipelineError
from pipeline.tracking.failures import MissingError
from pipeline.tracking.model_uris import run_id_in, version_in
from pipeline.tracking.registry import Version, get_version, logged_model
from pipeline.tracking.runs import get_run
from pipeline.tracking.store import Store


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    uri: str  # models:/m-…, or models:/NAME/1 for a version that is no logged model
    run_id: str | None
    version: Version | None = None  # that it was asked for as


def fetch_model(store: Store, uri: str, downloads: Path) -> ModelFiles:
    """Its files are used in place if they are on this machine, and else downloaded."""
    if version := version_in(uri):
        return _fetch_version(store, get_version(store, *version), downloads)
    if not uri.startswith("models:/m-") and (bare := re.fullmatch(r"models:/([^/@]+)/?", uri)):
        raise PipelineError(f"{uri} names no version. Try models:/{bare[1]}@champion.")
    if run_id := run_id_in(uri):
        logged = _made_by(store, get_run(store, run_id).id)
    else:
        logged = logged_model(store, uri)
    folder = _fetch_files(store, uri, logged.artifact_location, downloads)
    return ModelFiles(folder, logged.model_uri, logged.source_run_id)


def _fetch_version(store: Store, version: Version, downloads: Path) -> ModelFiles:
    """By the files that the registry recorded. Its `source` may by now name another model."""
    ask = store.client.get_model_version_download_uri
    location = store.call(ask, version.name, str(version.number))
    path = store.path_of(location)
    # A registry that is kept apart from the store does not learn that the store's folder moved.
    if path and not path.exists() and (moved := _whole_model(store, path.parent.name)):
        location = moved.artifact_location
    folder = _fetch_files(store, version.model_uri, location, downloads)
    model_id, run_id = _origin(folder)
    if logged := _whole_model(store, model_id):
        return ModelFiles(folder, logged.model_uri, logged.source_run_id, version)
    return ModelFiles(folder, version.model_uri, run_id or version.run_id, version)


def _fetch_files(store: Store, uri: str, location: str, downloads: Path) -> Path:
    folder = store.path_of(location)
    if folder is None:
        return Path(store.call(download_artifacts, location, dst_path=str(downloads)))
    if not folder.is_dir():
        raise PipelineError(
            f"the files of {uri} are missing: the store has them at {folder}. Put them back. "
            "If the store was copied or moved, bring its mlruns folder along."
        )
    return folder


def _origin(folder: Path) -> tuple[str | None, str | None]:
    """The logged model and the run that a model's files name. Loading reports damaged ones."""
    with suppress(OSError, yaml.YAMLError, AttributeError):
        manifest = yaml.safe_load((folder / "MLmodel").read_bytes())
        return manifest.get("model_id"), manifest.get("run_id")
    return None, None


def _whole_model(store: Store, model_id: str | None) -> LoggedModel | None:
    if model_id and model_id.startswith("m-"):
        with suppress(MissingError):
            model = store.call(store.client.get_logged_model, model_id)
            return model if model.status == "READY" else None
    return None


def _made_by(store: Store, run_id: str) -> LoggedModel:
    outputs = store.call(store.client.get_run, run_id).outputs
    ids = [each.model_id for each in outputs.model_outputs] if outputs else []
    if whole := [model for each in ids if (model := _whole_model(store, each))]:
        return max(whole, key=lambda model: model.creation_timestamp)
    raise PipelineError(
        f"run {run_id} logged no model. Give one that trained or corrected one; "
        "of variants that were not ranked, give one variant's run."
    )
