"""Calls a library without its chatter, and leaves the process as it was."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# Logging, warnings and the environment belong to the whole process, so threads take turns.
_TURN = threading.RLock()


@contextmanager
def quietly(**environment: str) -> Iterator[None]:
    """No logs or warnings, and these environment variables, for the length of the block."""
    with _TURN, warnings.catch_warnings(action="ignore"):
        found = {name: os.environ.get(name) for name in environment}
        disabled = logging.root.manager.disable
        try:
            logging.disable()
            os.environ.update(environment)
            yield
        finally:
            logging.disable(disabled)
            for name, value in found.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
