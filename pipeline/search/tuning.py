"""Searching for whatever the user left open."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pipeline import keywords
from pipeline.engine.dispatch import Progress, largest_cohort
from pipeline.engine.halving import Halving
from pipeline.engine.job import Job
from pipeline.engine.workers import Workers
from pipeline.errors import DivergedError
from pipeline.fitting.diagnosis import cure
from pipeline.fitting.ranges import Choice, Range, Values
from pipeline.fitting.recipes import build_member, build_recipe, validation_metric
from pipeline.fitting.resolving import learning_rates, resolve
from pipeline.search import thorough
from pipeline.search.space import Space
from pipeline.search.study import Study, Trial
from pipeline.search.waves import Search, TrialLog, run_search
from pipeline.settings import SEARCHABLE, is_range
from pipeline.tables.split import Fold, sample
from pipeline.task import Handoff, Task

LARGEST_WAVE = {"cpu": 32, "cuda": 256}
# And a factory's keywords.
SHARED_BY_A_COHORT = ("optimizer", "scaler", "width", "batch_size", "epochs")
MOST_SPREAD = 10  # trials
MOST_SEARCH_ROWS = 100_000
# With so many trials, or so many steps in each, a search can drop two thirds at every rung.
MANY_TRIALS, LONG_TRIAL = 24, 2400
FEWEST_JUDGED_STEPS = 20  # before which such a search prunes nothing


@dataclass(frozen=True)
class Tuned:
    study: str
    objective: str  # val_rmse, val_mae, val_loss or train_loss
    trials: list[Trial]
    finalists: list[Trial]  # that the model is made from, the best first
    reused: int  # trials that the study had finished before
    at_edge: bool  # whether the best rate lies at the edge of a range that the user gave

    @property
    def best(self) -> Trial:
        return self.finalists[0]


def handed_on(task: Task, tuned: Tuned | None) -> Handoff:
    """With the values that the search found or, without one, those that the task was handed."""
    if tuned is None:
        return task.handoff
    return task.handoff.with_finalists([trial.values for trial in tuned.finalists])


def search_space(task: Task) -> Space:
    """Empty where there is nothing to search."""
    kind, settings, prepared = task.kind, task.settings, task.prepared
    if not (task.searches and (settings.wants_search or task.ranges)):
        return {}
    space = {
        name: _always(span)
        for name, span in kind.ranges(prepared).items()
        if getattr(settings, name) is None
    }
    if settings.lr is None:
        space["lr"] = partial(learning_rates, kind, settings, prepared)
    if _is_thorough(task):
        space |= thorough.wider_space(task)
    space |= {name: _always(_domain(name, given)) for name, given in task.ranges.items()}
    order = [*sorted(name for name in space if name not in SEARCHABLE), *SEARCHABLE]
    return {name: space[name] for name in order if name in space}


def _is_thorough(task: Task) -> bool:
    return task.settings.work.finalists > 1


def _always(domain: Range | Choice) -> Callable[[Values], Range | Choice]:
    return lambda values: domain


def _domain(name: str, given: tuple[Any, ...]) -> Range | Choice:
    if not is_range(given):
        return Choice(given)
    low, high = given
    is_whole = isinstance(low, int) and isinstance(high, int)
    return Range(low, high, log=name != "momentum" and low > 0, whole=is_whole)


def tune(
    task: Task, space: Space, study: Study, workers: Workers, log: TrialLog, progress: Progress
) -> Tuned:
    settings, folds = task.settings, _trial_folds(task, space)
    job_of = partial(_job, task, folds)

    def jobs(wave: list[Values]) -> list[tuple[Job, list[int]]]:
        cohorts: dict[str, list[int]] = {}
        for place, values in enumerate(wave):
            shared = [*map(values.get, SHARED_BY_A_COHORT), keywords.searched(values)]
            cohorts.setdefault(json.dumps(shared), []).append(place)
        return [(job_of([wave[place] for place in places]), places) for places in cohorts.values()]

    trials, reused = _trial_count(task), len(study.trials)
    largest = job_of([task.ends_of_ranges(-1)]).recipe
    fits = largest_cohort(largest, len(folds[0].rows), workers.device)
    wave = _wave_size(trials, min(fits, LARGEST_WAVE[workers.device]), workers.slots)
    # Where trials train one at a time, the first wave alone would leave the user's ranges unseen.
    spread = min(math.ceil(trials / 2), MOST_SPREAD) if task.ranges or _is_thorough(task) else 1
    search = Search(space, trials, wave, settings.seed_of_training, jobs, spread)
    run_search(study, search, workers, log, progress)
    if study.best is None:
        slowest = min(study.trials, key=lambda trial: trial.values.get("lr", 0))
        resolved = resolve(task.kind, settings, task.prepared, slowest.values)
        raise DivergedError(f"every trial diverged. {cure(task.prepared, resolved, diverged=True)}")
    at_edge = len(study.trials) >= 4 and _is_at_edge(space, study.best)
    finalists = thorough.choose_finalists(task, study.trials, study.best)
    return Tuned(study.name, _objective(task), study.trials, finalists, reused, at_edge)


def _trial_count(task: Task) -> int:
    usual = thorough.TRIALS if _is_thorough(task) else task.kind.trials(task.prepared)
    return task.settings.trials or usual


def _job(task: Task, folds: list[Fold], trials: list[Values]) -> Job:
    """For trials that can share a cohort, with a member for each fold."""
    kind, settings, prepared, rows = task.kind, task.settings, task.prepared, len(folds[0].rows)
    epochs = resolve(kind, settings, prepared, trials[0]).epochs
    if not (settings.epochs or "epochs" in trials[0]):
        epochs = math.ceil(kind.trial_epochs(prepared, epochs, rows))
    resolved = [resolve(kind, replace(settings, epochs=epochs), prepared, each) for each in trials]
    recipe = build_recipe(kind, resolved[0], prepared)
    prefitted = [kind.prefit(recipe, prepared, fold) for fold in folds]
    members = [
        build_member(each, fold, prefitted[number], number)
        for each in resolved
        for number, fold in enumerate(folds)
    ]
    steps = epochs * recipe.steps_per_epoch(rows)
    halving = _halving(recipe.schedule.kind, epochs, steps, _trial_count(task))
    may_round = not recipe.scaler.keeps_offsets
    return Job(recipe, members, halving=halving, may_round=may_round, folds_per_trial=len(folds))


def _halving(schedule: str, epochs: int, steps: int, trials: int) -> Halving:
    shares, keep = [1 / 8, 1 / 4, 1 / 2], 1 / 2
    thirds = [each for each in (1 / 27, 1 / 9, 1 / 3) if each * steps >= FEWEST_JUDGED_STEPS]
    if schedule != "constant":  # under a falling rate, an early score says little
        shares = [1 / 2]
    elif thirds and (trials >= MANY_TRIALS or steps >= LONG_TRIAL):
        shares, keep = thirds, 1 / 3
    return Halving(tuple(sorted({round(share * epochs) - 1 for share in shares} - {-1})), keep)


def _objective(task: Task) -> str:
    if len(task.prepared.split.search.validation) == 0:
        return "train_loss"
    return f"val_{validation_metric(task.settings, task.prepared) or 'loss'}"


def _trial_folds(task: Task, space: Space) -> list[Fold]:
    """With equally many rows to train on, so that a trial's members keep step."""
    split = task.prepared.split
    count = min(task.kind.folds_per_trial(task.prepared), len(split.folds))
    folds = split.folds[:count] if count > 1 else [split.search]
    most = min(len(fold.rows) for fold in folds)
    if task.settings.epochs is None and "epochs" not in space:
        most = min(most, MOST_SEARCH_ROWS)
    return [Fold(sample(fold.rows, most), fold.validation) for fold in folds]


def _wave_size(trials: int, largest: int, slots: int) -> int:
    """A wave a worker in each round, and a second round at least, to learn from the first."""
    rounds = max(math.ceil(trials / (largest * slots)), 2 if trials >= 4 else 1)
    return math.ceil(trials / (rounds * slots))


def _is_at_edge(space: Space, best: Trial) -> bool:
    """Our own ranges grow by themselves; the user's do not."""
    rates = space["lr"](best.values) if "lr" in space else None
    if not isinstance(rates, Range) or rates.extends:
        return False
    return not 0.05 < rates.place(best.values["lr"]) < 0.95
