"""The MLflow store, and the one way to call it: quietly, patiently, and with one-line errors.

MLflow takes a second to import, so it is imported only once a store is opened.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pipeline.errors import PipelineError
from pipeline.redaction import redact
from pipeline.retry import wait_out
from pipeline.signals import uninterrupted
from pipeline.tracking.failures import AwayError, StoreError, explain
from pipeline.tracking.folders import has_file_store, local_path
from pipeline.tracking.quiet import quietly
from pipeline.tracking.relocation import Moves, current_path

if TYPE_CHECKING:
    from mlflow import MlflowClient


T = TypeVar("T")

DEFAULT_URI = "sqlite:///mlflow.db"
FIRST_ANSWER_SECONDS = 4
DATABASES = ("postgresql", "mysql", "mssql")
CLIENT_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # its blind retries can create a run twice
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


@dataclass(frozen=True)
class Store:
    """An open store. `uri` is safe to print."""

    uri: str
    created: bool
    client: "MlflowClient" = field(repr=False)
    file: Path | None = None  # of a SQLite store
    read_only: bool = False  # of a SQLite store; a server tells only when it is written to
    moves: Moves = field(default_factory=dict)  # of a read-only store, which cannot record them
    # While this is set, a request that finds the store away fails at once.
    given_up: threading.Event = field(default_factory=threading.Event, repr=False)

    @property
    def needs_uri(self) -> bool:
        """Whether plain MLflow, started in the working folder with no URI, would miss it."""
        return has_file_store(Path()) or self.file != Path("mlflow.db").absolute()

    def path_of(self, location: str) -> Path | None:
        """Where files that the store has recorded are on this machine; None if on a server."""
        path = local_path(location)
        return current_path(path, self.file.resolve(), self.moves) if path and self.file else path

    def call(self, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """Make a request that is safe to repeat, waiting for a store that has dropped out."""
        attempt = partial(self.call_once, action, *arguments, **options)
        return wait_out(attempt, AwayError, _patience(), self.given_up)

    def call_once(self, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
        uri = self.client.tracking_uri
        with _guarded(uri, shown=self.uri if self.read_only else uri):
            return action(*arguments, **options)

    def create(self, make: Callable[[], T], find: Callable[[], T | None]) -> T:
        """Make something once: a request whose answer was lost may still have been carried out."""
        asked = False

        def attempt() -> T:
            nonlocal asked
            found = find() if asked else None
            asked = True
            return make() if found is None else found

        return self.call(attempt)

    def search(self, action: Callable[..., Any], *arguments: Any, **options: Any) -> list[Any]:
        """Every page of one of the client's searches."""
        page = self.call(action, *arguments, **options)
        found = list(page)
        while page.token:
            page = self.call(action, *arguments, **options, page_token=page.token)
            found += page
        return found

    def flush(self) -> None:
        """Leave all that was written on the disk, and in a SQLite store's one file."""
        if self.file and not self.read_only:
            from pipeline.tracking.database import checkpoint

            self.call_once(checkpoint, self.file)


def open_store(create: bool = True) -> Store:
    """The store that the caller gave MLflow, else mlflow.db in the working folder."""
    uri, registry_uri = _given_uris()
    from mlflow import MlflowClient

    from pipeline.tracking import database

    created = _prepare(uri, create)
    if registry_uri:
        _prepare(registry_uri, create)
    with _guarded(uri):
        file = database.sqlite_file(uri)
        moves = (
            database.follow_moves(file, database.sqlite_file(registry_uri or "")) if file else {}
        )
        client = MlflowClient(database.client_uri(uri), database.client_uri(registry_uri or uri))
        read_only = file is not None and database.is_read_only(file)
    return Store(redact(uri), created, client, file, read_only, moves)


def check_server() -> None:
    """If the store is on a server, see that it answers and can be used. This creates nothing."""
    for uri in filter(None, _given_uris()):
        if uri.startswith("http"):
            _check_mlflow_server(uri)
        elif uri.startswith(DATABASES):
            with _guarded(uri):
                from pipeline.tracking.database import has_remote_tables

                has_remote_tables(uri)


def _given_uris() -> tuple[str, str | None]:
    """Of the tracking store, and of the registry if that is another."""
    with quietly():
        import mlflow

    tracking, registry = mlflow.get_tracking_uri(), mlflow.get_registry_uri()
    given = tracking if mlflow.is_tracking_uri_set() else DEFAULT_URI
    apart = registry if registry != tracking else None
    return _absolute(given, "MLFLOW_TRACKING_URI"), apart and _absolute(
        apart, "MLFLOW_REGISTRY_URI"
    )


def _absolute(uri: str, variable: str) -> str:
    if "://" not in uri and not uri.startswith(("databricks", "arn:", "file:", "uc:")):
        raise PipelineError(
            f'{variable} is "{redact(uri)}", which is not a URI. '
            "Give one such as sqlite:///mlflow.db or http://localhost:5000."
        )
    with _guarded(uri):
        from pipeline.tracking.database import sqlite_file, sqlite_uri

        return sqlite_uri(file, like=uri) if (file := sqlite_file(uri)) else uri


def _prepare(uri: str, create: bool) -> bool:
    """See that MLflow's client can use it as it is, or else make it. True if it was just made."""
    from pipeline.tracking import database

    with _guarded(uri):
        if file := database.sqlite_file(uri):
            return database.open_sqlite(uri, file, create)
        if uri.startswith(DATABASES):
            return database.open_remote(uri, create)
    if uri.startswith("http"):
        _check_mlflow_server(uri)
    return False


def _check_mlflow_server(uri: str) -> None:
    """It must answer, and know of logged models, which came with MLflow 3."""
    from mlflow import MlflowClient, MlflowException

    with _guarded(uri, MLFLOW_HTTP_REQUEST_TIMEOUT=str(FIRST_ANSWER_SECONDS)):
        client = MlflowClient(uri)
        client.search_experiments(max_results=1)
        try:
            client.get_logged_model(f"m-{'0' * 32}")
        except MlflowException as error:
            if error.error_code == "ENDPOINT_NOT_FOUND":
                raise StoreError(
                    f"the MLflow server {redact(uri)} is older than MLflow 3, and cannot store "
                    "these models. Upgrade it, or set MLFLOW_TRACKING_URI to another store."
                ) from None


@contextmanager
def _guarded(uri: str, shown: str | None = None, **environment: str) -> Iterator[None]:
    """The URI goes into the environment, since the registry makes a client of its own."""
    with uninterrupted():
        try:
            with quietly(MLFLOW_TRACKING_URI=uri, **CLIENT_SETTINGS, **environment):
                yield
        except PipelineError:
            raise
        except Exception as error:
            raise explain(error, shown or uri) from None  # the cause may spell out a password


def _patience() -> float:
    """Seconds to wait: the last pause of MLflow's own back-off, which is 128 by default."""
    from mlflow import environment_variables as variables

    retries = variables.MLFLOW_HTTP_REQUEST_MAX_RETRIES.get()
    return variables.MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR.get() * (2**retries // 2)
