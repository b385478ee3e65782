"""What a caller lends to a stage: a listener for progress, and a place to run errands."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

Errand = Callable[[], Any]  # waits for its result


def do_now(action: Callable[..., object], *arguments: Any) -> Errand:
    result = action(*arguments)
    return lambda: result


@dataclass(frozen=True)
class Context:
    progress: Callable[[str, float], None] = lambda label, done: None
    errand: Callable[..., Errand] = do_now
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - started
