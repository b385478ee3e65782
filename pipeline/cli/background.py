"""A second process for a stage's errands, which pays for their imports while this one works."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.commands.context import Errand

WarmUp = Callable[[], None]


def exporter() -> None:
    import torch

    from pipeline.tracking.export import warm_up

    torch.set_num_threads(1)
    warm_up()


def figures() -> None:
    from pipeline.present.content import Content
    from pipeline.present.figures.plots import Curves
    from pipeline.present.page import write_figures

    curves = [Curves("", [(0, 2.0), (1, 1.0)], [])]  # drawing anything loads the fonts
    with TemporaryDirectory() as folder:
        write_figures(Content(title="", target="", verdict="", curves=curves), Path(folder))


def store() -> None:
    import pipeline.commands.record  # noqa: F401


@contextmanager
def side_process(warm_ups: Sequence[WarmUp]) -> Iterator[Callable[..., Errand]]:
    """Call it before any thread starts: where it can, it forks, to share the import of torch."""
    if exporter in warm_ups:
        import torch  # noqa: F401

    others = set(multiprocessing.active_children())
    method = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(1, method, _start, (warm_ups,))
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


def _start(warm_ups: Sequence[WarmUp]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for each in warm_ups:
        each()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    wait([parent.sentinel])
    os._exit(1)


def _do(pickled: bytes) -> object:
    action, arguments = pickle.loads(pickled)
    return action(*arguments)
