"""Optuna's journal file, written a batch at a time, and safe against a kill or a full disk."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from optuna.storages.journal import BaseJournalBackend, JournalFileOpenLock

from pipeline.errors import PipelineError
from pipeline.search.locks import file_lock

OPENING = b'{"op_code"'  # of every record
SIGNATURE = b"pipeline"  # in Optuna's lock file, while the lock is ours


class Journal(BaseJournalBackend):
    """One JSON record a line, as `JournalFileBackend` reads it. Use it only inside `batch`.

    Optuna's own backend locks, writes and syncs the file for each of a trial's dozen records, and
    its lock outlives a killed writer, which stalls the next for 30 s.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, file_lock(path, "journal")
        self._lines: list[bytes] = []
        self._stored_lines = self._stored_bytes = 0  # how much of them is in the file

    def read_logs(self, log_number_from: int) -> Iterable[dict[str, Any]]:
        try:
            return [json.loads(line) for line in self._lines[log_number_from:]]
        except ValueError:
            raise PipelineError(
                f"the journal {self._path} is damaged. Delete it, or give --storage another file."
            ) from None

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        assert self._lock.is_locked
        self._lines += [json.dumps(log, separators=(",", ":")).encode() + b"\n" for log in logs]

    @contextmanager
    def batch(self) -> Iterator[None]:
        """A trial's ID is its place in the file, so no other process may write in between."""
        if self._stored_lines < len(self._lines):
            raise OSError("an earlier write was cut short")
        with self._lock, self._path.open("ab+") as file, self._optunas_lock():
            file.seek(self._stored_bytes)
            fresh = file.read()
            if not OPENING.startswith(fresh[: len(OPENING)]):
                raise PipelineError(
                    f"{self._path} is not an Optuna journal. Give --storage another file, "
                    "or a URL such as sqlite:///optuna.db."
                )
            whole = fresh[: fresh.rfind(b"\n") + 1]
            self._lines += whole.splitlines(keepends=True)
            self._count_as_stored(whole)
            if len(whole) < len(fresh):  # half a record would spoil the next
                file.truncate(self._stored_bytes)
            try:
                yield
            finally:
                if added := b"".join(self._lines[self._stored_lines :]):
                    # Optuna breaks a lock after 30 s, such as that of a suspended process.
                    if os.fstat(file.fileno()).st_size != self._stored_bytes:
                        raise OSError("another process wrote to it while this one held its lock")
                    file.write(added)
                    file.flush()
                    self._count_as_stored(added)
                    os.fsync(file.fileno())

    @contextmanager
    def _optunas_lock(self) -> Iterator[None]:
        """Keeps out plain Optuna processes, whose two kinds of lock both go by this file."""
        lock, file = JournalFileOpenLock(str(self._path)), Path(f"{self._path}.lock")

        def release_if_ours() -> None:
            with suppress(FileNotFoundError):
                if not file.is_symlink() and file.read_bytes() == SIGNATURE:
                    file.unlink()

        release_if_ours()  # we hold our own lock, so whoever signed it was killed
        lock.acquire()
        try:
            file.write_bytes(SIGNATURE)
        except BaseException:
            lock.release()
            raise
        try:
            yield
        finally:
            release_if_ours()

    def _count_as_stored(self, content: bytes) -> None:
        self._stored_lines, self._stored_bytes = len(self._lines), self._stored_bytes + len(content)
