"""Locks that the operating system or the database holds, so that a killed driver leaves none."""

import hashlib
from pathlib import Path

import sqlalchemy
from filelock import BaseFileLock, FileLock, Timeout

# So that the server frees the lock of a machine that vanished in a minute, not in two hours.
KEEP_ALIVE = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
)


def file_lock(file: Path, key: str) -> BaseFileLock:
    return FileLock(f"{file}.locks/{_hashed(key).hex()}")


class LockBesideFile:
    def __init__(self, file: Path, key: str) -> None:
        self._lock = file_lock(file, key)

    def take(self, wait: bool) -> bool:
        """False if another process has it."""
        try:
            self._lock.acquire(blocking=wait)
        except Timeout:
            return False
        return True

    def is_held(self) -> bool:
        return self._lock.is_locked

    def release(self) -> None:
        self._lock.release(force=True)


class LockInPostgres:
    """It lasts as long as its connection, so a restart of the server takes it away."""

    def __init__(self, engine: sqlalchemy.Engine, key: str) -> None:
        self._engine, self._number = engine, int.from_bytes(_hashed(key), signed=True)
        self._connection: sqlalchemy.Connection | None = None

    def take(self, wait: bool) -> bool:
        """False if another process has it."""
        self.release()
        self._connection = self._engine.connect()
        self._connection.exec_driver_sql(KEEP_ALIVE)
        take = sqlalchemy.func.pg_advisory_lock if wait else sqlalchemy.func.pg_try_advisory_lock
        number = sqlalchemy.literal(self._number, sqlalchemy.BigInteger)
        if self._connection.scalar(sqlalchemy.select(take(number))) is False:
            self.release()
        return self._connection is not None

    def is_held(self) -> bool:
        if self._connection is None:
            return False
        try:
            own = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"
            return bool(
                self._connection.exec_driver_sql(f"{own} AND pid = pg_backend_pid()").scalar()
            )
        except sqlalchemy.exc.SQLAlchemyError:
            return False

    def release(self) -> None:
        if self._connection is not None:
            self._connection.invalidate()  # closes it without a word, in case the server has gone
            self._connection = None


Lock = LockBesideFile | LockInPostgres


def _hashed(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()[:8]
