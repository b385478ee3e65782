"""Dealing a job's members into cohorts that suit the device."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

import torch

from pipeline.learning.batches import place
from pipeline.learning.job import Dataset, Job, Outcome, Recipe
from pipeline.learning.loop import Loop

Progress = Callable[[float], None]  # the share done

# Floats that a cohort may touch in a step. Past the cache, stacking is slower than taking turns.
WORKING_SET = {"cpu": 2**22, "cuda": 2**28}


def floats_per_member(recipe: Recipe, rows: int) -> int:
    weights = sum(tensor.numel() for tensor in recipe.network.initial(0, 1.0).values())
    batch = min(recipe.batch_size or rows, rows)
    return (2 + recipe.optimizer.moments) * weights + batch * recipe.network.floats_per_row


def largest_cohort(recipe: Recipe, rows: int, device: str) -> int:
    """From shapes alone, never a timing, since rounding depends on it."""
    if not recipe.network.stacks:
        return 1
    return max(1, WORKING_SET[device] // floats_per_member(recipe, rows))


def train(dataset: Dataset, job: Job, progress: Progress = lambda done: None) -> list[Outcome]:
    """Train each member by the rule that it would follow alone, as many at a time as pays."""
    recipe, members = job.recipe, job.members
    source = place(dataset, recipe.scaler, job.device)
    size = largest_cohort(recipe, max(len(member.rows) for member in members), job.device)

    def pace(number: int) -> tuple[int, bool]:
        member = members[number]
        return recipe.steps_per_epoch(len(member.rows)), len(member.validation) > 0

    outcomes: dict[int, Outcome] = {}
    for _, alike in groupby(sorted(range(len(members)), key=pace), key=pace):
        waiting = list(alike)
        turns = math.ceil(len(waiting) / size)
        for numbers in (waiting[turn::turns] for turn in range(turns)):
            loop = Loop(dataset, source, replace(job, members=[members[n] for n in numbers]))
            # A user's dropout draws on the global generator: seed it, and put it back.
            gpus = list(range(torch.cuda.device_count())) if source.matrix.is_cuda else []
            with torch.random.fork_rng(devices=gpus), torch.enable_grad():
                torch.manual_seed(members[numbers[0]].seed)
                for done in loop.epochs():
                    progress((len(outcomes) + done * len(numbers)) / len(members))
            outcomes |= zip(numbers, loop.outcomes, strict=True)
    return [outcomes[number] for number in range(len(members))]
