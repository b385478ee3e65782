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
    # While this is set, a request that finds the store away fails at once.
    given_up: threading.Event = field(default_factory=threading.Event, repr=False)

    @property
    def needs_uri(self) -> bool:
        """Whether plain MLflow, started in the working folder with no URI, would miss it."""
        beside_file_store = any(Path("mlruns").glob("*/meta.yaml"))  # MLflow prefers that one
        return beside_file_store or self.file != Path("mlflow.db").absolute()

    def call(self, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """Make a request that is safe to repeat, waiting for a store that has dropped out."""
        attempt = partial(self.call_once, action, *arguments, **options)
        return wait_out(attempt, AwayError, _patience(), self.given_up)

    def call_once(self, action: Callable[..., T], *arguments: Any, **options: Any) -> T:
        with uninterrupted(), _guarded(self.client.tracking_uri):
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
        if self.file:
            from pipeline.tracking.database import checkpoint

            self.call_once(checkpoint, self.file)


def open_store(create: bool = True) -> Store:
    """The store that the caller gave MLflow, else mlflow.db in the working folder."""
    with quietly():
        import mlflow

        from pipeline.tracking import database

    if mlflow.is_tracking_uri_set():
        uri = mlflow.get_tracking_uri()
    else:
        uri = database.sqlite_uri(Path("mlflow.db"))
    if "://" not in uri and not uri.startswith(("databricks", "arn:", "file:")):
        raise PipelineError(
            f'MLFLOW_TRACKING_URI is "{redact(uri)}", which is no URI. '
            "Give one such as sqlite:///mlflow.db or http://localhost:5000."
        )
    with _guarded(uri):
        if file := database.sqlite_file(uri):
            uri = database.sqlite_uri(file, like=uri)
    with _guarded(uri, MLFLOW_HTTP_REQUEST_TIMEOUT=str(FIRST_ANSWER_SECONDS)):
        if file:
            client, created = database.open_sqlite(uri, file, create)
        elif uri.startswith(DATABASES):
            client, created = database.open_remote(uri)
        else:
            client, created = mlflow.MlflowClient(uri), False
            client.search_experiments(max_results=1)
    return Store(redact(uri), created, client, file)


def check_server() -> None:
    """If the store is on a server, see that it answers. This creates nothing."""
    with quietly():
        import mlflow

    uri = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else ""
    if uri.startswith("http"):
        open_store()
    elif uri.startswith(DATABASES):
        with _guarded(uri):
            from pipeline.tracking.database import has_remote_tables

            has_remote_tables(uri)


@contextmanager
def _guarded(uri: str, **environment: str) -> Iterator[None]:
    try:
        with quietly(
            MLFLOW_TRACKING_URI=uri,  # the registry looks up logged models with a client of its own
            MLFLOW_HTTP_REQUEST_MAX_RETRIES="0",  # its blind retries can create a run twice
            MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
            MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="true",
            **environment,
        ):
            yield
    except Exception as error:
        if explained := explain(error, uri):
            raise explained from None  # the cause may spell out a password
        raise


def _patience() -> float:
    """Seconds to wait: the last pause of MLflow's own back-off, which is 128 by default."""
    from mlflow import environment_variables as variables

    retries = variables.MLFLOW_HTTP_REQUEST_MAX_RETRIES.get()
    return variables.MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR.get() * (2**retries // 2)
