"""Where a model's files are. It imports neither torch nor, for a folder, MLflow."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.redaction import redact
from pipeline.tracking.failures import MissingError
from pipeline.tracking.store import open_store


@dataclass(frozen=True)
class Location:
    folder: Path
    uri: str  # models:/m-…; else the version, if it is no logged model; else the folder
    subject: str  # what to call it
    experiment: str
    run_id: str | None = None  # of the run that made it, if the store still has that
    version_uri: str | None = None  # models:/NAME/1: an alias moves on, and so is no record


def is_stored(uri: str) -> bool:
    return uri.startswith(("models:", "runs:"))


def locate_model(uri: str, downloads: Path) -> Location:
    """From a models:/ or runs:/ URI, or a folder. Files on a server go into `downloads`."""
    if not is_stored(uri):
        folder = Path(uri).expanduser().resolve()
        if not folder.is_dir():
            raise PipelineError(
                f'there is no model at "{redact(uri)}". Give models:/NAME@champion, '
                "models:/NAME/1, models:/m-…, runs:/ID or a model's folder."
            )
        return Location(folder, str(folder), folder.name, folder.name)

    store = open_store(create=False)
    from pipeline.tracking.lookup import fetch_model
    from pipeline.tracking.runs import get_run

    stored, experiment, run_id = fetch_model(store, uri, downloads), "models", None
    if stored.run_id:
        with suppress(MissingError):
            run = get_run(store, stored.run_id)
            experiment, run_id = run.experiment, run.id
    version = stored.version
    subject = f"{version.name} v{version.number}" if version else experiment
    version_uri = version.model_uri if version else None
    return Location(stored.folder, stored.uri, subject, experiment, run_id, version_uri)
