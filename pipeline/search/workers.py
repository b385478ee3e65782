"""Where cohorts train: in this process, unless a Ray cluster is given."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Protocol

import torch

from pipeline.engine.dispatch import Progress, train
from pipeline.engine.job import Dataset, Job, Outcome
from pipeline.environment import environment
from pipeline.errors import PipelineError

Pending = Callable[[Progress], list[Outcome]]  # waits for a job's outcomes

# Ray reads this as it is imported, on Linux too. A head node then listens on loopback alone.
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class Workers(Protocol):
    @property
    def device(self) -> str: ...

    @property
    def slots(self) -> int:
        """How many jobs can train at a time."""

    def submit(self, job: Job) -> Pending: ...


class Here:
    slots = 1

    def __init__(self, dataset: Dataset, device: str) -> None:
        self._dataset, self.device = dataset, device

    def submit(self, job: Job) -> Pending:
        return partial(train, self._dataset, replace(job, device=self.device))


@contextmanager
def open_workers(dataset: Dataset, device: str, ray: str | None) -> Iterator[Workers]:
    if ray is None:
        yield Here(dataset, choose_device(device, torch.cuda.is_available()))
        return
    with stay_connected(device, ray):
        from pipeline.search.cluster import Cluster

        with closing(Cluster(dataset, device)) as workers:
            yield workers


@contextmanager
def stay_connected(device: str, ray: str) -> Iterator[None]:
    """Refuses a cluster that will not do. All workers opened in the block share its connection."""
    with environment(**ON_LOOPBACK if ray == "local" else {}):
        from pipeline.search.cluster import cluster_device
        from pipeline.search.ray_session import connected

    with connected(ray):
        cluster_device(device)
        yield


def check_machine(device: str, ray: str | None) -> None:
    if ray is None:
        choose_device(device, torch.cuda.is_available())
    elif find_spec("ray") is None:
        raise PipelineError('--ray needs Ray. Install the "ray" extra: pip install ".[ray]".')


def choose_device(wanted: str, has_gpu: bool) -> str:
    if wanted == "cuda" and not has_gpu:
        raise PipelineError("--device cuda found no GPU. Use --device cpu, or leave it out.")
    return "cuda" if has_gpu and wanted != "cpu" else "cpu"
