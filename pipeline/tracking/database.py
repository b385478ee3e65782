"""Opens a store that is a database, and builds its tables safely when it has none."""

import hashlib
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.store.db.utils import _initialize_tables

from pipeline.errors import PipelineError

CONNECT_SECONDS = 4  # for each address of the host


def sqlite_file(uri: str) -> Path | None:
    if not uri.startswith("sqlite"):
        return None
    name = sqlalchemy.make_url(uri).database
    if not name or name == ":memory:" or name.startswith("file:"):
        raise PipelineError("a SQLite store must be a plain file, such as sqlite:///mlflow.db.")
    return Path(name).absolute()


def sqlite_uri(file: Path, like: str = "sqlite://") -> str:
    return sqlalchemy.make_url(like).set(database=file.as_posix()).render_as_string()


def open_sqlite(uri: str, file: Path, create: bool) -> tuple[MlflowClient, bool]:
    """A client, and whether the store was just made."""
    if _has_tables(file):
        return MlflowClient(uri), False
    if not create:
        raise PipelineError(
            f"there is no MLflow store at {file}. "
            "Run this in the folder that holds mlflow.db, or set MLFLOW_TRACKING_URI."
        )
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{file}.lock"):
        if created := not _has_tables(file):
            _build(file)
        return MlflowClient(uri), created


def _has_tables(file: Path) -> bool:
    if not file.exists():
        return False
    # Reading also rolls back a build that was killed.
    with closing(sqlite3.connect(file, timeout=20)) as connection:
        return connection.execute("SELECT 1 FROM sqlite_master").fetchone() is not None


def _build(file: Path) -> None:
    """Run MLflow's own migrations in memory, then write the result in one transaction."""
    with closing(sqlite3.connect(":memory:")) as memory, closing(sqlite3.connect(file)) as disk:
        pool = sqlalchemy.StaticPool(lambda: memory)  # type: ignore[arg-type, return-value]
        _initialize_tables(sqlalchemy.create_engine("sqlite://", pool=pool))
        memory.backup(disk)


def open_remote(uri: str) -> tuple[MlflowClient, bool]:
    """A client on a database server, and whether its tables were just made."""
    timeout = {} if uri.startswith("mssql") else {"connect_timeout": CONNECT_SECONDS}
    try:
        engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool, connect_args=timeout)
    except ImportError as error:
        raise PipelineError(
            f'the MLflow store needs the driver "{error.name}". Install it; for PostgreSQL, '
            'that is pip install "regression-pipeline[postgres]".'
        ) from None
    # MLflow would wait 100 s for a database that is down, so look first.
    created = not sqlalchemy.inspect(engine).has_table("experiments")
    name = hashlib.sha256(str(engine.url).encode()).hexdigest()[:16]
    with FileLock(Path(tempfile.gettempdir(), f"mlflow-{name}.lock"), mode=0o666):
        return MlflowClient(uri), created
