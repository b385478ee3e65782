"""Using several cores without torch's own threads.

Those share each operation, and spin while they wait for each other: on a busy machine, that makes
a small step twenty times slower. Threads that each have members or rows of their own rarely wait.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch

Item = TypeVar("Item")
Output = TypeVar("Output")


@dataclass(frozen=True)
class Threads:
    size: int = 1  # threads, the caller's among them
    pool: ThreadPoolExecutor | None = None

    def map(self, action: Callable[[Item], Output], items: Sequence[Item]) -> list[Output]:
        if self.pool is None:
            return list(map(action, items))
        others = [self.pool.submit(action, item) for item in items[1:]]
        return [action(items[0]), *(each.result() for each in others)]


@contextmanager
def one_thread_each() -> Iterator[int]:
    """Run each operation on its caller's thread alone. Yields how many torch was allowed."""
    allowed = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield allowed
    finally:
        torch.set_num_threads(allowed)


@contextmanager
def open_threads() -> Iterator[Threads]:
    """As many threads as torch was allowed."""
    with one_thread_each() as size, ThreadPoolExecutor(size, initializer=_set_up_thread) as pool:
        yield Threads(size, pool)


def _set_up_thread() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
