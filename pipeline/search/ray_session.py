"""The connection to Ray: to a cluster that is running, or to one started here."""

import logging
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from urllib.parse import urlsplit

import ray

import pipeline
from pipeline.environment import environment
from pipeline.errors import PipelineError
from pipeline.redaction import redact
from pipeline.search.ray_head import quiet_head

CONNECT_SECONDS = 4


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A connection that the caller has made already is used, and left open."""
    if ray.is_initialized():
        yield
        return
    with redirect_stdout(sys.stderr):  # where Ray would tell of a worker that died
        try:
            _connect(address)
            yield
        finally:
            ray.shutdown()


def _connect(address: str) -> None:
    local = address == "local"
    try:
        _knock(address)
        with environment(**quiet_head() if local else {}), _keeping_sigterm():
            ray.init(
                address,
                include_dashboard=False if local else None,
                logging_level=logging.ERROR,
                log_to_driver=False,
                # So that a worker needs only torch and NumPy, and runs this very version.
                runtime_env={"py_modules": [pipeline]},
            )
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        raise PipelineError(
            f'Ray cannot be used at "{redact(address)}" ({first_line(error)}). '
            "Give the HOST:PORT of a running cluster, or start one here with --ray local."
        ) from None


def first_line(error: BaseException) -> str:
    return redact(str(error)).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _knock(address: str) -> None:
    """Ray would try a closed port for minutes."""
    if address not in ("local", "auto"):
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("it names no host and port")
        socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray puts in a handler of its own."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
