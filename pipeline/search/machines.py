"""Where cohorts train: in this process, unless a Ray cluster is given."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec

import torch

from pipeline.engine.job import Dataset
from pipeline.engine.workers import GpuError, LocalWorkers, Workers
from pipeline.environment import environment
from pipeline.errors import PipelineError
from pipeline.search.ray_head import ON_LOOPBACK


@contextmanager
def open_workers(dataset: Dataset, device: str, ray: str | None) -> Iterator[Workers]:
    check_machine(device, ray)
    try:
        if ray is None:
            yield LocalWorkers(dataset, device)
            return
        with stay_connected(device, ray):
            from pipeline.search.cluster import Cluster

            with closing(Cluster(dataset, device)) as workers:
                yield workers
    except GpuError as error:
        raise PipelineError(
            f"--device cuda could not train on the GPU ({error}). "
            "Use --device cpu, or leave it out."
        ) from error


@contextmanager
def stay_connected(device: str, ray: str) -> Iterator[None]:
    """Refuses a cluster that will not do. All workers opened in the block share its connection."""
    with environment(**ON_LOOPBACK if ray == "local" else {}):
        from pipeline.search.cluster import count
        from pipeline.search.ray_session import connected

    with connected(ray):
        if device == "cuda":
            _require_gpu(count("GPU") > 0)
        yield


def check_machine(device: str, ray: str | None) -> None:
    """Refuses what this machine lacks, before any work is done."""
    if ray is None and device == "cuda":
        _require_gpu(torch.cuda.is_available())
    if ray is not None and find_spec("ray") is None:
        raise PipelineError('--ray needs Ray. Install the "ray" extra: pip install ".[ray]".')


def _require_gpu(is_there: bool) -> None:
    if not is_there:
        raise PipelineError("--device cuda found no GPU. Use --device cpu, or leave it out.")
