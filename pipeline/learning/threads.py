"""How many threads torch may use for one operation."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def one_thread_each() -> Iterator[int]:
    """Run each operation on its caller's thread alone. Yields how many torch was allowed.

    Threads that share a small operation gain little, and spin while they wait for each other:
    on a busy machine, that makes a step twenty times slower.
    """
    allowed = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield allowed
    finally:
        torch.set_num_threads(allowed)
