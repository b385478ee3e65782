"""A second process that exports networks and draws figures.

Both first cost seconds of imports, which it pays while this process opens the store.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.stages.context import Errand


@contextmanager
def side_process(exports: bool) -> Iterator[Callable[..., Errand]]:
    """Call it before any thread starts: where it can, it forks, to share the import of torch."""
    if exports:
        import torch  # noqa: F401

    others = set(multiprocessing.active_children())
    method = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(1, method, _start, (exports,))
    pool.submit(int)  # starts it

    def errand(action: Callable[..., object], *arguments: Any) -> Errand:
        # Pickled here, or torch would move every tensor into shared memory.
        return pool.submit(_do, pickle.dumps((action, arguments))).result

    try:
        yield errand
    finally:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        pool.shutdown()


def _start(exports: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if exports:
        import torch

        from pipeline.tracking.archive import export_network

        torch.set_num_threads(1)
        with TemporaryDirectory() as folder:
            export_network(torch.nn.Linear(2, 1), 2, Path(folder, "warm.pt2"))
    import pipeline.report.figures  # noqa: F401


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    wait([parent.sentinel])
    os._exit(1)


def _do(pickled: bytes) -> None:
    action, arguments = pickle.loads(pickled)
    action(*arguments)
