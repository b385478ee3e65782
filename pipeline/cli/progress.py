"""The progress bar."""

import sys
import time
from contextlib import ExitStack
from typing import Any

import click

QUIET_SECONDS = 0.5  # work shorter than this gets no bar


class ProgressBar:
    """On standard error, and only if that is a terminal."""

    def __init__(self) -> None:
        self._open, self._bar, self._done, self._label = ExitStack(), None, 0.0, ""
        self._since = time.monotonic()

    def __call__(self, label: str, done: float) -> None:
        if label != self._label or done < self._done:
            self.close()
            self._label, self._since = label, time.monotonic()
        self._done = done
        if self._bar is None:
            if not sys.stderr.isatty() or time.monotonic() - self._since < QUIET_SECONDS:
                return
            bar: Any = click.progressbar(length=100, label=f"{label:9}", file=sys.stderr, width=30)
            self._bar = self._open.enter_context(bar)
        self._bar.update(round(100 * done) - self._bar.pos)

    def close(self) -> None:
        self._open.close()
        self._bar = None
