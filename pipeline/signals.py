"""Tells Ctrl-C from a failure, and holds it back while a store is being written."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

STOPPING = (signal.SIGINT, signal.SIGTERM)
LONGEST_DELAY = 3  # seconds, for a server that does not answer

Handler = Callable[[int, FrameType | None], Any]
Handlers = dict[int, Handler]


class Stopped(BaseException):
    """By the signal given. Not a KeyboardInterrupt, which Click turns into a bare "Aborted!"."""


class _Heard(threading.local):
    stop: BaseException | None = None  # what a handler has raised, within `heeding_stops`


_heard = _Heard()


@contextmanager
def heeding_stops() -> Iterator[None]:
    """Around a whole command: what a handler raises ends it, even if a library catches that.

    Libraries swallow it, or turn it into errors that would be reported, retried or worked around.
    """
    handlers = _handlers()

    def remember(number: int, frame: FrameType | None) -> None:
        try:
            handlers[number](number, frame)
        except BaseException as stop:
            _heard.stop = stop
            raise

    outer, _heard.stop = _heard.stop, None  # a user's code may fit a `Regressor` within a command
    try:
        with _replaced(handlers, by=remember):
            yield
    finally:
        stop, _heard.stop = _heard.stop, outer
        if stop:
            raise stop


def was_stopped() -> bool:
    return _heard.stop is not None


def raise_if_stopped() -> None:
    """Call it before a lasting change. While an exception is being handled, tidying up goes on."""
    if _heard.stop and sys.exception() is None:
        raise _heard.stop


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal's handler runs when the outermost such block ends, or at the second signal.

    An exception in the middle of a statement leaves SQLite locked against its own process.
    """
    raise_if_stopped()
    handlers = _handlers()
    holder = _Holder(handlers)
    try:
        with _replaced(handlers, by=holder):
            yield
    finally:
        holder.let_go()


def _handlers() -> Handlers:
    """Those that are written in Python, and are not holding signals back already."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    found = {number: signal.getsignal(number) for number in STOPPING}
    return {n: h for n, h in found.items() if callable(h) and not isinstance(h, _Holder)}


@contextmanager
def _replaced(handlers: Handlers, by: Handler) -> Iterator[None]:
    try:
        for number in handlers:
            signal.signal(number, by)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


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
