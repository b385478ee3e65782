"""Dealing a job's members into cohorts that suit the device."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import groupby

import torch

from pipeline.engine.job import Dataset, Job, Outcome, Recipe
from pipeline.engine.loop import Loop
from pipeline.engine.minibatches import DeviceData, place
from pipeline.engine.precision import has_bfloat16
from pipeline.engine.threads import Threads, open_threads
from pipeline.engine.trial_folds import pooled

Progress = Callable[[float], None]  # the share done

# Floats that a cohort may touch in a step. Past the cache, stacking is slower than taking turns.
WORKING_SET = {"cpu": 2**22, "cuda": 2**28}
LARGE_MEMBER = 2**21  # floats in a step, from which torch's threads can share one operation well


def largest_cohort(recipe: Recipe, rows: int, device: str) -> int:
    """From shapes alone, never a timing, since rounding depends on it."""
    if not recipe.network.stacks:
        return 1
    return max(1, WORKING_SET[device] // recipe.floats_per_member(rows))


def train(dataset: Dataset, job: Job, progress: Progress = lambda done: None) -> list[Outcome]:
    """Train each member by the rule that it would follow alone, as many at a time as pays."""
    recipe, size = job.recipe, job.folds_per_trial
    trials = [job.members[start : start + size] for start in range(0, len(job.members), size)]
    data = place(dataset, recipe.scaler, job.device)
    _keep_freed_memory()
    rows = max(len(member.rows) for member in job.members)
    fits = largest_cohort(recipe, rows, job.device)
    is_small = job.device == "cpu" and recipe.floats_per_member(rows) < LARGE_MEMBER
    if job.may_round and job.device == "cpu" and has_bfloat16():  # asked here, on the worker
        network = recipe.network.rounded(recipe.batch_rows(rows))
        job = replace(job, recipe=replace(recipe, network=network))

    def pace(number: int) -> tuple[int, bool]:
        [shared] = {
            (recipe.steps_per_epoch(len(m.rows)), len(m.validation) > 0) for m in trials[number]
        }
        return shared

    def report_turn(before: int, count: int, done: float) -> None:
        progress((before + done * count) / len(trials))

    outcomes: dict[int, Outcome] = {}
    for _, alike in groupby(sorted(range(len(trials)), key=pace), key=pace):
        waiting = list(alike)
        turns = math.ceil(len(waiting) / max(fits // size, 1))
        for numbers in (waiting[turn::turns] for turn in range(turns)):
            members = [member for number in numbers for member in trials[number]]
            report = partial(report_turn, len(outcomes), len(numbers))
            trained = _train_cohort(dataset, data, replace(job, members=members), is_small, report)
            for turn, number in enumerate(numbers):
                outcomes[number] = pooled(trained[turn * size :][:size])
    return [outcomes[number] for number in range(len(trials))]


def _train_cohort(
    dataset: Dataset, data: DeviceData, job: Job, own_threads: bool, progress: Progress
) -> list[Outcome]:
    """An outcome a member. The cohort's buffers are freed on return, before the next are made."""
    # A user's dropout draws on the global generators: seed them, and put them back.
    gpus = list(range(torch.cuda.device_count())) if data.matrix.is_cuda else []
    with (
        torch.random.fork_rng(devices=gpus),
        torch.enable_grad(),
        _denormals_flushed(),
        open_threads() if own_threads else nullcontext(Threads()) as threads,
    ):
        loop = Loop(dataset, data, job, threads)
        torch.default_generator.manual_seed(job.members[0].seed)
        if gpus:
            torch.cuda.manual_seed_all(job.members[0].seed)
        for done in loop.epochs():
            progress(done)
    return loop.outcomes


def _keep_freed_memory() -> None:
    """Or each step would fetch its activations' pages from the system anew, for some 5% more time.

    glibc's malloc keeps as much free memory as twice the largest block that it has freed, of up to
    32 MiB. The block is never written to, so it costs nothing.
    """
    torch.empty(30 * 2**20, dtype=torch.uint8)


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """The moments of an idle unit decay into denormal numbers, which many CPUs are slow on."""
    was_on = (torch.tensor(torch.finfo().tiny) / 2).item() == 0  # torch has no way to ask
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_on)
