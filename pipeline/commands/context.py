"""What a caller lends to a command: a listener for progress, and places for work in between."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field

from pipeline.commands.background import InThisProcess
from pipeline.present.result import Result


@dataclass(frozen=True)
class Context:
    progress: Callable[[str, float], None] = lambda step, share_done: None
    exporting: Executor = field(default_factory=InThisProcess)
    drawing: Executor = field(default_factory=InThisProcess)
    storing: Executor = field(default_factory=InThisProcess)  # for calls to MLflow
    started: float = field(default_factory=time.perf_counter)
    seconds: dict[str, float] = field(default_factory=dict)  # by step

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[step] = self.seconds.get(step, 0) + time.perf_counter() - started

    def timed(self, result: Result) -> Result:
        total = time.perf_counter() - self.started
        return result + Result(seconds=self.seconds | {"total": total})
