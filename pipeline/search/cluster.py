"""Cohorts as Ray tasks. Ray places them, and runs again any whose worker dies."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import ray
from ray import cloudpickle

from pipeline.engine.custom_network import Custom
from pipeline.engine.dispatch import Progress, train
from pipeline.engine.job import Dataset, Job, Outcome
from pipeline.errors import PipelineError
from pipeline.search.ray_session import first_line
from pipeline.search.workers import Pending, choose_device


class Cluster:
    """Made and closed while Ray is connected."""

    def __init__(self, dataset: Dataset, device: str) -> None:
        self.device = cluster_device(device)
        on_gpu = self.device == "cuda"
        self.slots = max(1, int(ray.cluster_resources().get("GPU" if on_gpu else "CPU", 0)))
        self._dataset = ray.put(dataset)
        self._task = ray.remote(num_cpus=1, num_gpus=int(on_gpu), max_calls=0)(train)
        self._submitted: list[ray.ObjectRef] = []

    def submit(self, job: Job) -> Pending:
        network = job.recipe.network
        with _by_value(_own_modules(network) if isinstance(network, Custom) else []):
            reference = self._task.remote(self._dataset, replace(job, device=self.device))
        self._submitted.append(reference)

        def wait(progress: Progress) -> list[Outcome]:
            try:
                outcomes = ray.get(reference)
            except ray.exceptions.RayError as error:
                raise PipelineError(
                    f"a Ray task failed ({first_line(getattr(error, 'cause', error))}). Check that "
                    "every node is up and has torch, NumPy and any package that --model needs, "
                    "then run the same command again: finished trials are kept."
                ) from error
            self._submitted.remove(reference)
            progress(1.0)
            return outcomes

        return wait

    def close(self) -> None:
        for reference in self._submitted:
            with suppress(ray.exceptions.RayError):
                ray.cancel(reference)


def cluster_device(wanted: str) -> str:
    return choose_device(wanted, ray.cluster_resources().get("GPU", 0) > 0)


def _own_modules(network: Custom) -> list[ModuleType]:
    """The factory's package and those that were imported from beside it, unless installed."""
    package = getattr(network.factory, "__module__", "").partition(".")[0]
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
