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
from pipeline.tracking.folders import has_file_store
from pipeline.tracking.quiet import quietly

if TYPE_CHECKING:
    from mlflow import MlflowClient

__all__ = ["Store", "StoreError", "check_server", "open_store"]

T = TypeVar("T")

FIRST_ANSWER_SECONDS = 4
DATABASES = ("postgresql", "mysql", "mssql")


@dataclass(frozen=True)
class Store:
    """An open store. `uri` is safe to print."""

    uri: str
    created: bool
    client: "MlflowClient" = field(repr=False)
    file: Path | None = None  # of a SQLite store
    read_only: bool = False  # of a SQLite store; a server tells only when it is written to
    # While this is set, a request that finds the store away fails at once.
    given_up: threading.Event = field(default_factory=threading.Event, repr=False)

    @property
    def needs_uri(self) -> bool:
        """Whether plain MLflow, started in the working folder with no URI, would miss it."""
        return has_file_store(Path()) or self.file != Path("mlflow.db").absolute()

    def call(self, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """Make a request that is safe to repeat, waiting for a store that has dropped out."""
        attempt = partial(self.call_once, action, *arguments, **options)
        return wait_out(attempt, AwayError, _patience(), self.given_up)

    def call_once(self, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
        uri = self.client.tracking_uri
        with uninterrupted(), _guarded(uri, shown=self.uri if self.read_only else uri):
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


@dataclass(frozen=True)
class _Backend:
    """The tracking store or the registry, checked and ready for MLflow's client."""

    uri: str
    created: bool = False
    file: Path | None = None
    usable_file: Path | None = None  # a snapshot, if the file is read-only

    @property
    def usable_uri(self) -> str:
        from pipeline.tracking.database import sqlite_uri

        return sqlite_uri(self.usable_file, like=self.uri) if self.usable_file else self.uri


def open_store(create: bool = True) -> Store:
    """The store that the caller gave MLflow, else mlflow.db in the working folder."""
    tracking_uri, registry_uri = _given_uris()
    from mlflow import MlflowClient

    from pipeline.tracking.database import follow_moves

    tracking = _prepare(tracking_uri, create)
    registry = _prepare(registry_uri, create) if registry_uri else tracking
    with _guarded(tracking.usable_uri, shown=tracking.uri):
        if tracking.file:
            files = {
                b.file: b.usable_file for b in (registry, tracking) if b.file and b.usable_file
            }
            follow_moves(tracking.file, files)
        client = MlflowClient(tracking.usable_uri, registry.usable_uri)
    read_only = tracking.usable_file != tracking.file
    return Store(redact(tracking.uri), tracking.created, client, tracking.file, read_only)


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

        from pipeline.tracking.database import sqlite_uri

    tracking, registry = mlflow.get_tracking_uri(), mlflow.get_registry_uri()
    apart = registry if registry != tracking else None
    if not mlflow.is_tracking_uri_set():
        tracking = sqlite_uri(Path("mlflow.db"))
    for variable, uri in {"MLFLOW_TRACKING_URI": tracking, "MLFLOW_REGISTRY_URI": apart}.items():
        if uri and "://" not in uri and not uri.startswith(("databricks", "arn:", "file:", "uc:")):
            raise PipelineError(
                f'{variable} is "{redact(uri)}", which is no URI. '
                "Give one such as sqlite:///mlflow.db or http://localhost:5000."
            )
    return tracking, apart


def _prepare(uri: str, create: bool) -> _Backend:
    from pipeline.tracking import database

    with _guarded(uri):
        if file := database.sqlite_file(uri):
            uri = database.sqlite_uri(file, like=uri)
    with _guarded(uri):
        if file:
            usable, created = database.open_sqlite(uri, file, create)
            return _Backend(uri, created, file, usable)
        if uri.startswith(DATABASES):
            return _Backend(uri, database.open_remote(uri, create))
    if uri.startswith("http"):
        _check_mlflow_server(uri)
    return _Backend(uri)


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
    try:
        with quietly(
            MLFLOW_TRACKING_URI=uri,  # the registry looks up logged models with a client of its own
            MLFLOW_HTTP_REQUEST_MAX_RETRIES="0",  # its blind retries can create a run twice
            MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
            MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="true",
            **environment,
        ):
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
