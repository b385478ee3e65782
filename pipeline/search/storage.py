"""Where a study is kept, and the lock by which one driver owns it.

Every lock here is held by the operating system or the database, so a killed driver leaves none.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
from filelock import FileLock, Timeout
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend

from pipeline.errors import PipelineError
from pipeline.redaction import redact

CONNECT_SECONDS = 4


class _Journal(JournalFileBackend):
    """Optuna's journal file, safe against a writer that is killed or fills the disk."""

    def __init__(self, path: Path) -> None:
        path.touch()  # Optuna's own check would let two first drivers truncate each other
        # Optuna's lock is a file that outlives a killed writer, and stalls the next for 30 s.
        super().__init__(str(path), FileLock(f"{path}.locks/journal"))  # type: ignore[arg-type]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self._lock, Path(self._file_path).open("rb+") as file:  # type: ignore[attr-defined]
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            if file.read(1) not in (b"", b"\n"):  # half a record would spoil the next
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
            super().append_logs(logs)


def open_storage(address: str) -> BaseStorage:
    if "://" not in address:
        path = Path(address).absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab+") as file:
            file.seek(0)
            if file.read(10) not in (b'{"op_code"'[:size] for size in range(11)):
                raise PipelineError(
                    f"{address} is no Optuna journal. Give --storage another file, "
                    "or a URL such as sqlite:///optuna.db."
                )
        return JournalStorage(_Journal(path))
    with hold(address, "tables", wait=True):
        options = {"pool_pre_ping": True, "connect_args": _connect_arguments(address)}
        return RDBStorage(address, engine_kwargs=options)


@contextmanager
def hold(address: str, key: str, wait: bool) -> Iterator[bool]:
    """Take a lock for the length of the block. Yields False if another process has it."""
    hashed = hashlib.sha256(key.encode()).digest()[:8]
    if address.startswith("postgresql"):
        engine = sqlalchemy.create_engine(
            address,
            poolclass=sqlalchemy.NullPool,
            isolation_level="AUTOCOMMIT",
            connect_args=_connect_arguments(address),
        )
        number = sqlalchemy.literal(int.from_bytes(hashed, signed=True), sqlalchemy.BigInteger)
        take = sqlalchemy.func.pg_advisory_lock if wait else sqlalchemy.func.pg_try_advisory_lock
        connection = engine.connect()
        try:
            yield connection.scalar(sqlalchemy.select(take(number))) is not False
        finally:
            connection.invalidate()  # closes it without a word, in case the server has gone
        return
    with ExitStack() as held:
        lock = FileLock(f"{_file(address)}.locks/{hashed.hex()}")
        try:
            held.enter_context(lock.acquire(blocking=wait))
        except Timeout:
            pass
        yield lock.is_locked


def explain(error: Exception, address: str) -> PipelineError | None:
    """The error to show for one that the storage raised; None for any other."""
    if isinstance(error, ImportError):
        return PipelineError(
            f'--storage needs the driver "{error.name}". For PostgreSQL, install the "postgres" '
            "extra and start the URL with postgresql+psycopg://."
        )
    if not isinstance(error, OSError | sqlalchemy.exc.SQLAlchemyError | StorageInternalError):
        return None
    reason = str(getattr(error.__cause__ or error, "orig", error)).strip().splitlines()[0]
    return PipelineError(
        redact(f"the Optuna storage {address} failed ({reason}).")
        + " Mend that and run the same command again: finished trials are kept."
    )


def _file(address: str) -> Path:
    if "://" not in address:
        return Path(address).absolute()
    if address.startswith("sqlite") and (name := sqlalchemy.make_url(address).database):
        return Path(name).absolute()
    raise PipelineError(
        f'--storage cannot be "{redact(address)}". '
        "Give a journal file, sqlite:///FILE or postgresql+psycopg://USER@HOST/DATABASE."
    )


def _connect_arguments(address: str) -> dict[str, int]:
    return {"connect_timeout": CONNECT_SECONDS} if address.startswith("postgresql") else {}
