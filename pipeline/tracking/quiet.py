"""Calls a library without its chatter, and leaves the process as it was."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.environment import environment

# Logging, warnings and the environment belong to the whole process, so threads take turns.
_TURN = threading.RLock()


@contextmanager
def quietly(**variables: str) -> Iterator[None]:
    """No logs or warnings, and these environment variables, for the length of the block."""
    with _TURN, warnings.catch_warnings(action="ignore"), environment(**variables):
        disabled = logging.root.manager.disable
        try:
            logging.disable()
            yield
        finally:
            logging.disable(disabled)
