"""Calls a library without its chatter, and leaves the process as it was."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.environment import environment
from pipeline.library_logs import silenced

# Warning filters and the environment belong to the whole process, so threads take turns.
_TURN = threading.RLock()


@contextmanager
def quietly(**variables: str) -> Iterator[None]:
    """No warnings or libraries' logs, and these environment variables, during the block."""
    with _TURN, silenced(), warnings.catch_warnings(action="ignore"), environment(**variables):
        yield
