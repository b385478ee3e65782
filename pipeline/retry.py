"""Waits for a server that has dropped out."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

LONGEST_PAUSE = 2


def wait_out(
    attempt: Callable[[], T], away: type[Exception], seconds: float, given_up: threading.Event
) -> T:
    """Repeat `attempt` for as long as it raises `away`, up to `seconds` from its first failure.

    `given_up` is set from then until it answers, so that cleaning up does not wait all over again.
    """
    pause, deadline = 0.1, None
    while True:
        try:
            result = attempt()
        except away:
            deadline = deadline or time.monotonic() + seconds
            if given_up.is_set() or time.monotonic() >= deadline:
                given_up.set()
                raise
        else:
            given_up.clear()
            return result
        time.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)
