"""Cohorts as Ray tasks. Ray places them, and runs again any whose worker dies."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

import ray
from ray import cloudpickle

from pipeline.engine.custom_loss import CustomLoss
from pipeline.engine.custom_network import Custom
from pipeline.engine.dispatch import Progress
from pipeline.engine.job import Dataset, Job, Outcome
from pipeline.engine.levels import Decoded
from pipeline.engine.workers import GpuError, Pending, choose_device, train_on
from pipeline.errors import PipelineError
from pipeline.search.ray_session import first_line


class Cluster:
    """Made and closed while Ray is connected."""

    def __init__(self, dataset: Dataset, device: str) -> None:
        self._wanted = device if count("GPU") else "cpu"
        self.device = "cpu" if self._wanted == "cpu" else "cuda"
        self.slots = max(1, count("CPU" if self.device == "cpu" else "GPU"))
        self._dataset = ray.put(dataset)
        self._tasks = {
            "cpu": ray.remote(num_cpus=1)(train_on),
            # A worker gives its GPU's memory back only by exiting, so it takes one job.
            "cuda": ray.remote(num_cpus=1, num_gpus=1, max_calls=1)(train_on),
        }
        self._submitted: list[ray.ObjectRef] = []

    def submit(self, job: Job) -> Pending:
        task = self._tasks[choose_device(self._wanted, job)]
        with _by_value([each for code in _users_code(job) for each in _own_modules(code)]):
            reference = task.remote(self._wanted, self._dataset, job)
        self._submitted.append(reference)

        def wait(progress: Progress) -> list[Outcome]:
            try:
                self.device, outcomes = ray.get(reference)
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", error)
                if isinstance(cause, GpuError):
                    raise cause from None
                raise PipelineError(
                    f"a Ray task failed ({first_line(cause)}). Check that every node is up and has "
                    "torch, NumPy and any package that your code needs, then run the same command "
                    "again: finished trials are kept."
                ) from error
            self._submitted.remove(reference)
            progress(1.0)
            return outcomes

        return wait

    def close(self) -> None:
        for reference in self._submitted:
            with suppress(ray.exceptions.RayError):
                ray.cancel(reference)


def count(resource: str) -> int:
    """How many of a "CPU" or a "GPU" the cluster has."""
    return int(ray.cluster_resources().get(resource, 0))


def _users_code(job: Job) -> Iterator[object]:
    network, loss = job.recipe.network, job.recipe.loss
    if isinstance(network, Decoded):
        network = network.network
    if isinstance(network, Custom):
        yield network.factory
    if isinstance(loss, CustomLoss):
        yield loss.function


def _own_modules(function: object) -> list[ModuleType]:
    """The function's package and those that were imported from beside it, unless installed."""
    package = getattr(function, "__module__", "").partition(".")[0]
    folder = _found_in(sys.modules.get(package))
    if folder is None or folder.name in ("site-packages", "dist-packages"):
        return []
    return [
        module
        for name, module in sys.modules.copy().items()
        if "." not in name and name != "pipeline" and _found_in(module) == folder
    ]


def _found_in(module: ModuleType | None) -> Path | None:
    """The folder on the import path that holds a top-level module or package."""
    spec = getattr(module, "__spec__", None)
    if spec is None:
        return None
    place = next(iter(spec.submodule_search_locations or []), spec.origin)
    return Path(place).parent if place else None


@contextmanager
def _by_value(modules: list[ModuleType]) -> Iterator[None]:
    """Their code travels with the task, since a worker could not import it."""
    known = cloudpickle.list_registry_pickle_by_value()
    added = {module for module in modules if module.__name__ not in known}
    try:
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
