"""Finds the logged model that a URI stands for, and its files."""

import re
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModel

from pipeline.errors import PipelineError
from pipeline.tracking.registry import get_version, logged_model
from pipeline.tracking.runs import get_run
from pipeline.tracking.store import Store


def find_model(store: Store, uri: str) -> LoggedModel:
    if of_run := re.fullmatch(r"(runs:/+[^/]*)(?:/model)?/?", uri):
        return _made_by(store, get_run(store, of_run[1]).id)
    if registered := re.fullmatch(r"models:/([^/@]+)(?:/([^/]+)|(@[^/]+))/?", uri):
        name, number, alias = registered.groups()
        source = get_version(store, name, number or alias).model_uri
        if not source.startswith(("models:/", "runs:/")):
            raise PipelineError(
                f"{uri} was not made by pipeline. Load it with mlflow.pyfunc.load_model."
            )
        return find_model(store, source)
    if not uri.startswith("models:/m-") and (bare := re.fullmatch(r"models:/([^/@]+)/?", uri)):
        raise PipelineError(f"{uri} names no version. Try models:/{bare[1]}@champion.")
    return logged_model(store, uri)


def fetch_model(store: Store, model: LoggedModel, into: Path) -> Path:
    """The model's folder: in place if it is on this machine, else downloaded."""
    location = urlparse(model.artifact_location)
    if location.scheme in ("", "file"):
        return Path(url2pathname(location.path if location.scheme else model.artifact_location))
    return Path(store.call(download_artifacts, model.artifact_location, dst_path=str(into)))


def _made_by(store: Store, run_id: str) -> LoggedModel:
    outputs = store.call(store.client.get_run, run_id).outputs
    ids = [each.model_id for each in outputs.model_outputs] if outputs else []
    models = [store.call(store.client.get_logged_model, each) for each in ids]
    if whole := [model for model in models if model.status == "READY"]:
        return max(whole, key=lambda model: model.creation_timestamp)
    raise PipelineError(
        f"run {run_id} logged no model. Give one that trained or corrected one; "
        "of variants that were not ranked, give one variant's run."
    )
