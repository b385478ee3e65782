"""Drops what libraries log while a thread calls them. All other logging goes on as it was."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

LIBRARIES = {
    *("mlflow", "optuna", "alembic", "sqlalchemy"),
    *("urllib3", "boto3", "botocore", "s3transfer"),
    *("torch", "onnx", "onnx_ir", "onnxscript"),
}

_silenced = ContextVar("silenced", default=False)  # each thread has its own value
_make_record = logging.getLogRecordFactory()


@contextmanager
def silenced() -> Iterator[None]:
    token = _silenced.set(True)
    try:
        yield
    finally:
        _silenced.reset(token)


def _make_quiet_record(*arguments: Any, **options: Any) -> logging.LogRecord:
    """A logger's level holds for all threads, and its filters miss the loggers below it."""
    record = _make_record(*arguments, **options)
    if _silenced.get() and str(record.name).partition(".")[0] in LIBRARIES:
        record.levelno = logging.NOTSET - 1  # below the level of every handler
    return record


logging.setLogRecordFactory(_make_quiet_record)
