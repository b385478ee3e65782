"""The choice of device, and what happens when a GPU fails. The GPU is simulated."""

from dataclasses import replace

import pytest
import torch

from pipeline.engine import dispatch
from pipeline.engine.job import Job
from pipeline.engine.networks import Perceptron
from pipeline.engine.workers import LocalWorkers, choose_device
from pipeline.errors import PipelineError
from pipeline.search.machines import open_workers
from tests.engine.test_cohort import DATA, members, recipe

SMALL = Job(recipe(epochs=2), members())
LARGE = Job(recipe(network=Perceptron(3, (640, 640)), epochs=2, batch_size=0), members())
FAILURES = [
    RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch…"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 9.00 GiB."),
    AssertionError("Torch not compiled with CUDA enabled"),
]


def ignore(done):
    pass


@pytest.fixture
def gpu(monkeypatch):
    """Makes a GPU appear that trains as the CPU does, or that fails after its first epoch."""

    def install(failure=None):
        def fail(done):
            raise failure

        def train(dataset, job, progress):
            devices.append(job.device)
            fails = failure and job.device == "cuda"
            return dispatch.train(dataset, replace(job, device="cpu"), fail if fails else progress)

        devices = []
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr("pipeline.engine.workers.train", train)
        return devices

    return install


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [("auto", ["cpu", "cuda"]), ("cuda", ["cuda"] * 2), ("cpu", ["cpu"] * 2)],
)
def test_only_auto_goes_by_the_size_of_the_job(gpu, wanted, expected):
    devices, workers, reported = gpu(), LocalWorkers(DATA, wanted), []
    for job in (SMALL, LARGE):
        workers.submit(job)(ignore)
        reported.append(workers.device)
    assert devices == reported == expected


def test_many_small_members_make_a_large_job():
    assert choose_device("auto", replace(SMALL, members=members() * 5000)) == "cuda"


def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with open_workers(DATA, "auto", None) as workers:
        assert workers.device == "cpu"
    with pytest.raises(PipelineError, match="found no GPU"), open_workers(DATA, "cuda", None):
        pass


@pytest.mark.parametrize("failure", FAILURES, ids=str)
def test_under_auto_the_cpu_repeats_what_the_gpu_fails(gpu, failure):
    devices = gpu(failure)
    with open_workers(DATA, "auto", None) as workers, pytest.warns(match="the CPU trains instead"):
        outcomes = workers.submit(LARGE)(ignore)
    assert (devices, workers.device) == (["cuda", "cpu"], "cpu")
    for outcome, expected in zip(outcomes, dispatch.train(DATA, LARGE), strict=True):
        torch.testing.assert_close(outcome.weights, expected.weights, rtol=0, atol=0)


@pytest.mark.parametrize("failure", FAILURES, ids=str)
def test_a_gpu_that_was_asked_for_fails_in_one_line(gpu, failure):
    devices = gpu(failure)
    with pytest.raises(PipelineError) as caught, open_workers(DATA, "cuda", None) as workers:
        workers.submit(SMALL)(ignore)
    [message] = str(caught.value).splitlines()
    assert str(failure)[:30] in message and "Use --device cpu" in message
    assert devices == ["cuda"]
