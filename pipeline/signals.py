"""Tells Ctrl-C from a failure, and holds it back while a store is being written."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

STOPPING = (signal.SIGINT, signal.SIGTERM)
LONGEST_DELAY = 3  # seconds, for a server that does not answer

Handlers = dict[int, Callable[[int, FrameType | None], Any]]


class Stopped(BaseException):
    """By the signal given. Not a KeyboardInterrupt, which Click turns into a bare "Aborted!"."""


def stop_behind(error: BaseException | None) -> BaseException | None:
    """The signal's exception, if any. A library may have turned it into an error of its own."""
    if error is None or isinstance(error, Stopped | KeyboardInterrupt):
        return error
    return stop_behind(error.__context__)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal's handler runs when the outermost such block ends, or at the second signal.

    An exception in the middle of a statement leaves SQLite locked against its own process.
    """
    handlers: Handlers = {}
    if threading.current_thread() is threading.main_thread():
        found = {number: signal.getsignal(number) for number in STOPPING}
        handlers = {n: h for n, h in found.items() if callable(h) and not isinstance(h, _Holder)}
    holder = _Holder(handlers)
    try:
        for number in handlers:
            signal.signal(number, holder)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        holder.let_go()


class _Holder:
    def __init__(self, handlers: Handlers) -> None:
        self._handlers = handlers
        self._held: tuple[int, threading.Timer] | None = None

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self._held:
            self.let_go()
            return
        self._held = number, threading.Timer(LONGEST_DELAY, _signal_main_thread, [number])
        self._held[1].start()

    def let_go(self) -> None:
        if self._held:
            (number, timer), self._held = self._held, None
            timer.cancel()
            self._handlers[number](number, None)


def _signal_main_thread(number: int) -> None:
    if hasattr(signal, "pthread_kill"):  # this also ends its wait for a socket
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    else:
        signal.raise_signal(number)
