"""Makes a store that is a database ready for MLflow's client, and builds its tables safely."""

import atexit
import hashlib
import os
import shutil
import sqlite3
import tempfile
import uuid
from contextlib import closing
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from pipeline.errors import PipelineError
from pipeline.redaction import redact
from pipeline.tracking.folders import artifact_root
from pipeline.tracking.quiet import quietly
from pipeline.tracking.relocation import apply_moves, find_moves
from pipeline.tracking.schema import has_current_tables

CONNECT_SECONDS = 4  # for each address of the host
LOCK_SECONDS = 20
# A write-ahead log needs memory that all the writers share, which a network's disk cannot give.
LOCAL_DISKS = {"apfs", "btrfs", "ext3", "ext4", "f2fs", "ntfs", "overlay", "tmpfs", "xfs", "zfs"}

_opened: set[Path] = set()
_snapshots: set[Path] = set()


def sqlite_file(uri: str) -> Path | None:
    if not uri.startswith("sqlite"):
        return None
    name = sqlalchemy.make_url(uri).database
    if not name or name == ":memory:" or name.startswith("file:"):
        raise PipelineError("a SQLite store must be a plain file, such as sqlite:///mlflow.db.")
    return Path(name).absolute()


def sqlite_uri(file: Path, like: str = "sqlite://") -> str:
    return sqlalchemy.make_url(like).set(database=file.as_posix()).render_as_string()


def open_sqlite(uri: str, file: Path, create: bool) -> tuple[Path, bool]:
    """The file to work on, which for a read-only store is a snapshot; and whether it is new."""
    usable = _snapshot(file.resolve()) if file.exists() and _is_read_only(file) else file
    _opened.add(usable.resolve())
    if _has_tables(usable, uri):
        return usable, False
    if not create:
        raise _no_store(str(file))
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{file.resolve()}.lock"):
        if created := not _has_tables(file, uri):
            _build(file)
    return file, created


def follow_moves(store: Path, usable: dict[Path, Path]) -> None:
    """Mend the paths in a store that was copied or moved, and in a registry that came with it.

    `usable` gives, for the file of each, the one that `open_sqlite` chose.
    """
    with closing(_connect(usable[store])) as connection:
        moves = find_moves(connection, store.resolve())
    came_along = [
        file
        for file in usable
        if file != store and any(map(file.resolve().is_relative_to, moves.values()))
    ]
    for file in [*came_along, store]:  # the store last, since only it shows what has moved
        with closing(_connect(usable[file])) as connection:
            apply_moves(connection, store.resolve(), moves)
    if moves:
        checkpoint(usable[store])


def _connect(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(file, timeout=LOCK_SECONDS)


def _no_store(where: str) -> PipelineError:
    return PipelineError(
        f"there is no MLflow store at {where}. "
        "Run this in the folder that holds mlflow.db, or set MLFLOW_TRACKING_URI."
    )


def _is_read_only(file: Path) -> bool:
    """SQLite also writes beside the file."""
    return not all(os.access(each, os.W_OK) for each in (file, file.resolve().parent))


def _snapshot(file: Path) -> Path:
    """A private copy. In place, a write-ahead log needs files beside it even to be read."""
    folder = tempfile.mkdtemp(prefix="pipeline-store-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    snapshot = Path(folder, file.name).resolve()
    in_use = any(Path(f"{file}-{suffix}").exists() for suffix in ("wal", "journal"))
    address = f"{file.as_uri()}?{'mode=ro' if in_use else 'immutable=1'}"
    with (
        closing(sqlite3.connect(address, timeout=LOCK_SECONDS, uri=True)) as source,
        closing(_connect(snapshot)) as copy,
    ):
        source.backup(copy)
    _snapshots.add(snapshot)
    return snapshot


def _has_tables(file: Path, uri: str) -> bool:
    if not file.exists():
        return False
    # Reading also rolls back a build that was killed.
    engine = sqlalchemy.create_engine(
        "sqlite://", creator=lambda: _connect(file), poolclass=sqlalchemy.NullPool
    )
    return has_current_tables(engine, uri)


def _build(file: Path) -> None:
    """Let MLflow make a store in memory, then write the result in one transaction."""
    address = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
    with closing(sqlite3.connect(address, uri=True)) as memory, closing(_connect(file)) as disk:
        with quietly():
            made = SqlAlchemyStore(f"sqlite:///{address}&uri=true", artifact_root(file).as_uri())
        made.engine.dispose()
        if _is_local(file):
            disk.execute("PRAGMA journal_mode = WAL")
        memory.backup(disk)


def _is_local(file: Path) -> bool:
    folder = file.resolve().parent
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    kind = next((kinds[above] for above in (folder, *folder.parents) if above in kinds), "")
    return kind.lower() in LOCAL_DISKS


@sqlalchemy.event.listens_for(sqlalchemy.Pool, "connect")
def _configure(connection: Any, record: Any) -> None:
    """Settings of our own stores' connections, for which MLflow has no option.

    A trial makes five commits, and waiting for the disk is most of what each costs. With a
    write-ahead log, a commit that is not synced still survives a kill, and a power cut can lose
    the latest commits but cannot damage the file.
    """
    if not isinstance(connection, sqlite3.Connection):
        return
    file = Path(connection.execute("PRAGMA database_list").fetchone()[2]).resolve()
    if file in _snapshots:  # what is written there would be lost
        connection.execute("PRAGMA query_only = ON")
    elif file in _opened and _has_log(connection):
        connection.execute("PRAGMA synchronous = NORMAL")
        atexit.register(record.close)  # the last one to close removes the log's files


def checkpoint(file: Path) -> None:
    """Move the write-ahead log, if there is one, into the file. It does not wait for others."""
    with closing(_connect(file)) as connection:
        if _has_log(connection):
            connection.execute("PRAGMA busy_timeout = 0")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _has_log(connection: sqlite3.Connection) -> bool:
    return connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"


def open_remote(uri: str, create: bool) -> bool:
    """Whether its tables were just made."""
    if has_remote_tables(uri):  # MLflow would wait 100 s for a database that is down
        return False
    if not create:
        raise _no_store(redact(uri))
    with _building_lock(uri):
        MlflowClient(uri)
    return True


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
    with _building_lock(uri):  # tables that are half built would look like old ones
        return has_current_tables(engine, uri)


def _building_lock(uri: str) -> FileLock:
    name = hashlib.sha256(str(sqlalchemy.make_url(uri)).encode()).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"mlflow-{name}.lock"), mode=0o666)
