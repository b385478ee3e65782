"""Makes a store that is a database ready for MLflow's client, and builds its tables safely."""

import atexit
import hashlib
import os
import sqlite3
import tempfile
import uuid
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import psutil
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from pipeline.errors import PipelineError
from pipeline.redaction import redact
from pipeline.tracking.folders import artifact_root
from pipeline.tracking.quiet import quietly
from pipeline.tracking.relocation import Moves, apply_moves, find_moves
from pipeline.tracking.schema import has_current_tables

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


def open_sqlite(uri: str, file: Path, create: bool) -> bool:
    """Whether the store was just made."""
    _opened.add(file.resolve())
    if _has_tables(file, uri):
        return False
    if not create:
        raise _no_store(str(file))
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{file.resolve()}.lock"):
        if created := not _has_tables(file, uri):
            _build(file)
    return created


def follow_moves(store: Path, registry: Path | None) -> Moves:
    """Mend the paths in a store that was copied or moved, and in a registry that came with it.

    It gives the moves that could not be written, because the store is read-only.
    """
    with closing(_connect(store)) as connection:
        moves = find_moves(connection, store.resolve())
    if is_read_only(store):
        return moves
    files = [store]  # last, since only it shows what has moved
    if registry and any(registry.resolve().is_relative_to(new) for new in moves.values()):
        files.insert(0, registry)
    for file in files:
        with closing(_connect(file)) as connection:
            apply_moves(connection, store.resolve(), moves)
        if moves:
            checkpoint(file)
    return {}


def is_read_only(file: Path) -> bool:
    """SQLite also writes beside the file."""
    needed = (file, file.resolve().parent)
    return file.exists() and not all(os.access(each, os.W_OK) for each in needed)


def client_uri(uri: str) -> str:
    """The URI by which MLflow can open a store, even one that is read-only."""
    file = sqlite_file(uri)
    if file is None or not is_read_only(file):
        return uri
    name, options = _read_only_address(file)
    return sqlalchemy.URL.create(
        "sqlite", database=name, query={**options, "uri": "true"}
    ).render_as_string()


def _read_only_address(file: Path) -> tuple[str, dict[str, str]]:
    """A write-ahead log needs files beside the store even to read, unless that is "immutable"."""
    file = file.resolve()
    name = f"file:{quote(file.as_posix(), safe='')}"  # with a "/", MLflow would make folders of it
    if any(Path(f"{file}-{suffix}").exists() for suffix in ("wal", "journal")):  # it is in use
        return name, {"mode": "ro"}
    # MLflow keeps connections by URI, and an immutable one would not see its owner's later writes.
    return name, {"mode": "ro", "immutable": "1", "changed": str(file.stat().st_mtime_ns)}


def _connect(file: Path) -> sqlite3.Connection:
    if not is_read_only(file):
        return sqlite3.connect(file, timeout=LOCK_SECONDS)
    name, options = _read_only_address(file)
    return sqlite3.connect(f"{name}?{urlencode(options)}", timeout=LOCK_SECONDS, uri=True)


def _no_store(where: str) -> PipelineError:
    return PipelineError(
        f"there is no MLflow store at {where}. "
        "Run this in the folder that holds mlflow.db, or set MLFLOW_TRACKING_URI."
    )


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
            f'MLFLOW_TRACKING_URI is "{redact(uri)}", which is not a database URL. '
            "Check its port, and percent-encode any @ or / in its password."
        ) from None
    with _building_lock(uri):  # tables that are half built would look like old ones
        return has_current_tables(engine, uri)


def _building_lock(uri: str) -> FileLock:
    name = hashlib.sha256(str(sqlalchemy.make_url(uri)).encode()).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"mlflow-{name}.lock"), mode=0o666)
