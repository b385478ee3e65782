"""Opens a store that is a database, and builds its tables safely when it has none."""

import atexit
import hashlib
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.store.db.utils import _initialize_tables

from pipeline.errors import PipelineError
from pipeline.redaction import redact

CONNECT_SECONDS = 4  # for each address of the host
LOCK_SECONDS = 20
# A write-ahead log needs memory that all the writers share, which a network's disk cannot give.
LOCAL_DISKS = {"apfs", "btrfs", "ext3", "ext4", "f2fs", "ntfs", "overlay", "tmpfs", "xfs", "zfs"}

_opened: set[Path] = set()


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
    _opened.add(file.resolve())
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
    with closing(sqlite3.connect(file, timeout=LOCK_SECONDS)) as connection:
        return connection.execute("SELECT 1 FROM sqlite_master").fetchone() is not None


def _build(file: Path) -> None:
    """Run MLflow's own migrations in memory, then write the result in one transaction."""
    with closing(sqlite3.connect(":memory:")) as memory:
        _initialize_tables(sqlalchemy.create_engine("sqlite://", creator=lambda: memory))
        with closing(sqlite3.connect(file, timeout=LOCK_SECONDS)) as disk:
            if _is_local(file):
                disk.execute("PRAGMA journal_mode = WAL")
            memory.backup(disk)


def _is_local(file: Path) -> bool:
    folder = file.resolve().parent
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    kind = next((kinds[above] for above in (folder, *folder.parents) if above in kinds), "")
    return kind.lower() in LOCAL_DISKS


@sqlalchemy.event.listens_for(sqlalchemy.Pool, "connect")
def _sync_at_checkpoints(connection: Any, record: Any) -> None:
    """A trial makes five commits, and waiting for the disk is most of what each costs.

    With a write-ahead log, a commit that is not synced still survives a kill, and a power cut can
    lose the latest commits but cannot damage the file. MLflow has no option for this.
    """
    if not isinstance(connection, sqlite3.Connection):
        return
    name = connection.execute("PRAGMA database_list").fetchone()[2]
    if name and Path(name).resolve() in _opened and _has_log(connection):
        connection.execute("PRAGMA synchronous = NORMAL")
        atexit.register(record.close)  # the last one to close removes the log's files


def checkpoint(file: Path) -> None:
    """Move the write-ahead log, if there is one, into the file. It does not wait for others."""
    with closing(sqlite3.connect(file, timeout=LOCK_SECONDS)) as connection:
        if _has_log(connection):
            connection.execute("PRAGMA busy_timeout = 0")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _has_log(connection: sqlite3.Connection) -> bool:
    return connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"


def open_remote(uri: str) -> tuple[MlflowClient, bool]:
    """A client on a database server, and whether its tables were just made."""
    created = not has_remote_tables(uri)  # MLflow would wait 100 s for a database that is down
    name = hashlib.sha256(str(sqlalchemy.make_url(uri)).encode()).hexdigest()[:16]
    with FileLock(Path(tempfile.gettempdir(), f"mlflow-{name}.lock"), mode=0o666):
        return MlflowClient(uri), created


def has_remote_tables(uri: str) -> bool:
    timeout = {} if uri.startswith("mssql") else {"connect_timeout": CONNECT_SECONDS}
    try:
        engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool, connect_args=timeout)
    except ImportError as error:
        raise PipelineError(
            f'the MLflow store needs the driver "{error.name}". Install it; for PostgreSQL, '
            'that is the "postgres" extra: pip install ".[postgres]".'
        ) from None
    except ValueError:  # its message would quote a piece of the password
        raise PipelineError(
            f'MLFLOW_TRACKING_URI is "{redact(uri)}", which is no database URL. '
            "Check its port, and percent-encode any @ or / in its password."
        ) from None
    return sqlalchemy.inspect(engine).has_table("experiments")
