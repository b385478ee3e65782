"""Side processes, which pay for the imports of exporting and drawing while this one trains."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.signals import uninterrupted

WarmUp = Callable[[], None]
SIDE_PROCESS_DIED = "one of the command's processes was killed, most likely because memory ran out."


class InThisProcess(Executor):
    """Does the work at once."""

    def submit(self, action: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_result(action(*arguments, **options))
        return done


class _SideProcess(ProcessPoolExecutor):
    def submit(self, action: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        # Pickled here, or torch would move every tensor into shared memory.
        return super().submit(_unpickle_and_call, pickle.dumps((action, arguments, options)))


def exporter() -> None:
    import torch

    from pipeline.tracking.export import warm_up

    torch.set_num_threads(1)
    warm_up()


def figures() -> None:
    from pipeline.present.figures.plots import Curves, Plots
    from pipeline.present.page import write_figures

    curves = [Curves("", [(0, 2.0), (1, 1.0)], [])]  # drawing anything loads the fonts
    with TemporaryDirectory() as folder:
        write_figures(Plots(target="", curves=curves), Path(folder))


def store() -> None:
    import pipeline.tracking.runs  # noqa: F401


@contextmanager
def side_process(warm_up: WarmUp) -> Iterator[Executor]:
    """Where it can, it forks, to share the import of torch.

    So call it before any thread works, and might hold a lock. An earlier pool's threads only wait.
    """
    if warm_up is exporter:
        with uninterrupted():  # an exception in torch's C++ start-up can abort the process
            import torch  # noqa: F401

    others = set(multiprocessing.active_children())
    method = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = _SideProcess(1, method, _start, (warm_up,))
    try:
        with uninterrupted():  # or Ctrl-C could reach it before it has handlers of its own
            pool.submit(int)  # starts it
        yield pool
    finally:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        pool.shutdown()


def _start(warm_up: WarmUp) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    warm_up()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    wait([parent.sentinel])
    os._exit(1)


def _unpickle_and_call(pickled: bytes) -> object:
    action, arguments, options = pickle.loads(pickled)
    return action(*arguments, **options)
