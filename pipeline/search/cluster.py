"""Cohorts as Ray tasks. Ray places them, and runs again any whose worker dies."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import ray

import pipeline
from pipeline.errors import PipelineError
from pipeline.learning.job import Dataset, Job, Outcome
from pipeline.learning.training import Progress, train
from pipeline.redaction import redact
from pipeline.search.workers import Pending, Workers, choose_device


class Cluster:
    def __init__(self, dataset: Dataset, device: str) -> None:
        resources = ray.cluster_resources()
        self.device = choose_device(device, resources.get("GPU", 0) > 0)
        on_gpu = self.device == "cuda"
        self.slots = max(1, int(resources.get("GPU" if on_gpu else "CPU", 0)))
        self._dataset = ray.put(dataset)
        self._task = ray.remote(num_cpus=1, num_gpus=int(on_gpu), max_calls=0)(train)
        self.submitted: list[ray.ObjectRef] = []

    def submit(self, job: Job) -> Pending:
        reference = self._task.remote(self._dataset, replace(job, device=self.device))
        self.submitted.append(reference)

        def wait(progress: Progress) -> list[Outcome]:
            try:
                outcomes = ray.get(reference)
            except ray.exceptions.RayError as error:
                reason = str(getattr(error, "cause", error)).strip().splitlines()[0]
                raise PipelineError(
                    f"a Ray task failed ({reason}). Check that every node is up and has torch and "
                    "NumPy, then run the same command again: finished trials are kept."
                ) from error
            self.submitted.remove(reference)
            progress(1.0)
            return outcomes

        return wait


@contextmanager
def connect(address: str, dataset: Dataset, device: str) -> Iterator[Workers]:
    """A connection that the caller has made already is used, and left open."""
    ours = not ray.is_initialized()
    if ours:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            ray.init(
                address,
                include_dashboard=False if address == "local" else None,
                logging_level=logging.ERROR,
                log_to_driver=False,
                # So that a worker needs only torch and NumPy, and runs this very version.
                runtime_env={"py_modules": [pipeline]},
            )
        except (ConnectionError, ValueError) as error:
            raise PipelineError(
                f'there is no Ray cluster at "{redact(address)}". '
                "Check the address, or start one here with --ray local."
            ) from error
    try:
        cluster = Cluster(dataset, device)
        try:
            yield cluster
        finally:
            for reference in cluster.submitted:
                with suppress(ray.exceptions.RayError):
                    ray.cancel(reference)
    finally:
        if ours:
            ray.shutdown()
