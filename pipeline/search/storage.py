"""Where a study is kept, and the one way to call it: quietly, and with one-line errors."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

import sqlalchemy
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, InMemoryStorage, JournalStorage, RDBStorage

from pipeline.errors import PipelineError
from pipeline.library_logs import silenced
from pipeline.redaction import redact
from pipeline.search.journal import Journal
from pipeline.search.locks import Lock, LockBesideFile, LockInPostgres
from pipeline.signals import uninterrupted

CONNECT_SECONDS = 4


class StorageAwayError(PipelineError):
    """The database does not answer, but may come back."""


class Storage:
    """A journal file, a SQLite or PostgreSQL URL or, for an empty address, memory."""

    def __init__(self, address: str) -> None:
        self.address, self._on_server = address, address.startswith("postgresql")
        self._connecting = {"connect_timeout": CONNECT_SECONDS} if self._on_server else {}
        is_file = address and "://" not in address
        self._journal = Journal(Path(address).absolute()) if is_file else None
        self._engines: list[sqlalchemy.Engine] = []

    @cached_property
    def optuna(self) -> BaseStorage:
        """Like all that comes of it, for use inside `session`."""
        if not self.address:
            return InMemoryStorage()
        if self._journal:
            return JournalStorage(self._journal)
        tables = self.lock("tables")
        try:
            tables.take(wait=True)
            database = self._open_database()
        finally:
            tables.release()
        self._engines.append(database.engine)
        return database

    @contextmanager
    def session(self) -> Iterator[None]:
        """A journal gets all that the block writes at once, and is locked until then."""
        batch: AbstractContextManager[None]
        batch = self._journal.batch() if self._journal else nullcontext()
        with uninterrupted(), self.guarded(), batch:
            yield

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            with silenced(), warnings.catch_warnings(action="ignore"):
                yield
        except (
            ImportError,
            OSError,
            sqlalchemy.exc.SQLAlchemyError,
            StorageInternalError,
        ) as error:
            raise self._explain(error) from None  # the cause may spell out a password

    def lock(self, key: str) -> Lock:
        if self._journal:
            return LockBesideFile(Path(self.address).absolute(), key)
        try:
            url = sqlalchemy.make_url(self.address)
        except (ValueError, sqlalchemy.exc.ArgumentError):
            url = sqlalchemy.make_url("unknown://")
        if url.get_backend_name() == "postgresql":
            engine = sqlalchemy.create_engine(
                url,
                poolclass=sqlalchemy.NullPool,
                isolation_level="AUTOCOMMIT",
                connect_args=self._connecting,
            )
            return LockInPostgres(engine, key)
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return LockBesideFile(Path(str(url.database)).absolute(), key)
        raise PipelineError(
            f'--storage cannot be "{redact(self.address)}". '
            "Give a journal file, sqlite:///FILE or postgresql+psycopg://USER@HOST/DATABASE."
        )

    def check_server(self) -> None:
        """If it is on a server, see that it answers. This creates nothing."""
        if self._on_server:
            with self.guarded():
                lock = self.lock("check")
                lock.take(wait=False)
                lock.release()

    def close(self) -> None:
        for engine in self._engines:
            engine.dispose()

    def _open_database(self) -> RDBStorage:
        """Optuna would add its tables to a database of another version, or of another program."""
        options = {"pool_pre_ping": True, "connect_args": self._connecting}
        engine = sqlalchemy.create_engine(self.address, poolclass=sqlalchemy.NullPool, **options)
        tables = sqlalchemy.inspect(engine).get_table_names()
        built = "alembic_version" in tables
        if built and "studies" not in tables:
            raise PipelineError(
                f"{redact(self.address)} holds another program's tables, such as MLflow's. "
                "Give --storage a database of its own."
            )
        try:
            return RDBStorage(self.address, engine_kwargs=options, skip_table_creation=built)
        except RuntimeError as error:  # its schema is older or newer; Optuna names the way on
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> PipelineError:
        if isinstance(error, ImportError):
            return PipelineError(
                f'--storage needs the driver "{error.name or error.__cause__}". For PostgreSQL, '
                'install the "postgres" extra and start the URL with postgresql+psycopg://.'
            )
        cause = error.__cause__ if isinstance(error, StorageInternalError) else error
        reason = str(getattr(cause, "orig", cause)).strip().partition("\n")[0]
        away = self._on_server and isinstance(cause, sqlalchemy.exc.OperationalError)
        return (StorageAwayError if away else PipelineError)(
            redact(f"the Optuna storage {self.address} failed ({reason}).", like=self.address)
            + " Fix that and run the same command again: finished trials are kept."
        )
