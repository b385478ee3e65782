"""What `--effort thorough` adds to a search, and which of its trials go into the model."""

import math
from collections.abc import Callable
from dataclasses import replace

from pipeline.fitting.growth import AMPLE_EPOCHS
from pipeline.fitting.ranges import Choice, Range, Values
from pipeline.fitting.recipes import build_recipe
from pipeline.fitting.resolving import learning_rates, resolve
from pipeline.search.space import Space
from pipeline.search.study import Trial
from pipeline.task import Task

TRIALS = 12
# Two widths and two lengths, so that trials can share cohorts.
WIDER, LONGER = 1.5, 2.5
# Coupled decay is added to the gradient. Decoupled decay shrinks the weights, times the rate.
COUPLED_DECAY, DECOUPLED_DECAY = Range(1e-7, 1e-3), Range(0.003, 0.3)
WORK_A_TRIAL = 0.45  # that the finalists may take, in trainings of the default network


def wider_space(task: Task) -> Space:
    """The width, the length, the weight decay and lower rates, where the user left them open."""
    kind, settings, prepared = task.kind, task.settings, task.prepared

    def decays(values: Values) -> Range:
        optimizer = values.get("optimizer") or settings.optimizer or kind.optimizer
        return DECOUPLED_DECAY if optimizer in ("soap", "adamw") else COUPLED_DECAY

    def rates(values: Values) -> Range:
        usual = learning_rates(kind, settings, prepared, values)
        return replace(usual, low=usual.low / 2)  # which suit wider and longer training

    space: dict[str, Callable[[Values], Range | Choice]] = {}
    if kind.hidden and settings.hidden is None:
        width = kind.hidden[0]
        space["width"] = lambda _: Choice((width, round(WIDER * width)))
    if settings.epochs is None:
        epochs = _usual_epochs(task)
        space["epochs"] = lambda _: Choice((epochs, math.ceil(LONGER * epochs)))
    if settings.weight_decay is None:
        space["weight_decay"] = decays
    if settings.lr is None:
        space["lr"] = rates
    return space


def choose_finalists(task: Task, trials: list[Trial], best: Trial) -> list[Trial]:
    """The best trial, then the next best of those that ran to the end, while their work allows."""
    most = task.settings.work.finalists
    if most == 1 or not task.kind.blends or len(task.prepared.split.search.validation) == 0:
        return [best]
    usual = _work(task, {"epochs": _usual_epochs(task)} | task.ends_of_ranges(0))
    finalists, left = [best], WORK_A_TRIAL * len(trials) * usual - _work(task, best.values)
    for trial in sorted(trials, key=lambda trial: trial.score):
        if trial.ending == "complete" and trial is not best and len(finalists) < most:
            work = _work(task, trial.values)
            if work <= left:
                finalists.append(trial)
                left -= work
    return finalists


def _usual_epochs(task: Task) -> int:
    resolved = resolve(task.kind, task.settings, task.prepared, {})
    return task.settings.epochs or max(resolved.epochs, AMPLE_EPOCHS)


def _work(task: Task, values: Values) -> int:
    """The floats that one member's training touches."""
    resolved = resolve(task.kind, task.settings, task.prepared, values)
    recipe, rows = build_recipe(task.kind, resolved, task.prepared), len(task.prepared.split.rows)
    return recipe.epochs * recipe.steps_per_epoch(rows) * recipe.floats_per_member(rows)
