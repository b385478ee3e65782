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


def stop_behind(error: BaseException | None) -> BaseException | None:
    """The signal's exception, if any. A library may have turned it into an error of its own."""
    if error is None or isinstance(error, Stopped | KeyboardInterrupt):
        return error
    return stop_behind(error.__context__)


@contextmanager
def heeding_stops() -> Iterator[None]:
    """What a signal's handler raises ends the block, even if code in the block catches it.

    Libraries turn it into errors of their own, which would be reported, retried or worked around.
    So it is raised again at the block's end, or before an inner block that does not tidy up.
    """
    handlers = _handlers()
    if sys.exception() is None:
        for outer in handlers.values():
            if isinstance(outer, _Witness):
                outer.raise_again()
    witness = _Witness(handlers)
    try:
        with _replaced(handlers, by=witness):
            yield
    finally:
        witness.raise_again()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal's handler runs when the outermost such block ends, or at the second signal.

    An exception in the middle of a statement leaves SQLite locked against its own process.
    """
    with heeding_stops():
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


class _Witness:
    def __init__(self, handlers: Handlers) -> None:
        self._handlers = handlers
        self._stop: BaseException | None = None

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self._handlers[number](number, frame)
        except BaseException as stop:
            self._stop = stop
            raise

    def raise_again(self) -> None:
        if self._stop:
            raise self._stop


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
