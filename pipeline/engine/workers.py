"""What trains a job, and on which device."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import torch

from pipeline.engine.dispatch import WORKING_SET, Progress, train
from pipeline.engine.job import Dataset, Job, Outcome

Pending = Callable[[Progress], list[Outcome]]  # waits for a job's outcomes


class GpuError(RuntimeError):
    """The GPU could not train a job. The message is torch's reason."""


class Workers(Protocol):
    @property
    def device(self) -> str:
        """Where the latest job trained. Before the first, where a large one would."""

    @property
    def slots(self) -> int:
        """How many jobs can train at a time."""

    def submit(self, job: Job) -> Pending: ...


class LocalWorkers:
    """This process. A job trains when its outcomes are waited for."""

    slots = 1

    def __init__(self, dataset: Dataset, device: str) -> None:
        """`device` is "cpu", "cuda" or "auto"."""
        self._dataset = dataset
        self._wanted = "cpu" if device == "auto" and not torch.cuda.is_available() else device
        self.device = "cpu" if self._wanted == "cpu" else "cuda"

    def submit(self, job: Job) -> Pending:
        def wait(progress: Progress) -> list[Outcome]:
            self.device, outcomes = train_on(self._wanted, self._dataset, job, progress)
            return outcomes

        return wait


def choose_device(wanted: str, job: Job) -> str:
    """On a machine with a GPU, "auto" leaves to the CPU a job whose step fits the CPU's cache.

    Such a step is too short to pay for a GPU's kernel launches. Only shapes decide, never a timing.
    """
    if wanted != "auto":
        return wanted
    rows = max(len(member.rows) for member in job.members)
    floats = len(job.members) * job.recipe.floats_per_member(rows)
    return "cuda" if floats > WORKING_SET["cpu"] else "cpu"


def train_on(
    wanted: str, dataset: Dataset, job: Job, progress: Progress = lambda done: None
) -> tuple[str, list[Outcome]]:
    """The device used, and the outcomes. Under "auto", the CPU repeats a job that the GPU fails."""
    if choose_device(wanted, job) == "cuda":
        try:
            return "cuda", train(dataset, replace(job, device="cuda"), progress)
        # Missing kernels and exhausted memory (in torch, cuBLAS or cuSOLVER) have no finer type,
        # and a torch built without CUDA asserts. A fault that is not the GPU's recurs on the CPU.
        except (RuntimeError, AssertionError) as error:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            if wanted == "cuda":
                raise GpuError(reason) from error
            warnings.warn(f"The GPU failed ({reason}), so the CPU trains instead.", stacklevel=1)
    return "cpu", train(dataset, replace(job, device="cpu"), progress)
