"""Searching for whatever the user left open."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pipeline.engine.dispatch import Progress, largest_cohort
from pipeline.engine.job import Job
from pipeline.engine.networks import Weights
from pipeline.engine.workers import Workers
from pipeline.errors import DivergedError
from pipeline.fitting import defaults
from pipeline.fitting.diagnosis import cure
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.recipes import build_member, build_recipe, given_weights
from pipeline.search.space import Choice, Range, Space, Values
from pipeline.search.study import Study, Trial
from pipeline.search.waves import Search, TrialLog, run_search
from pipeline.settings import SEARCHABLE, Settings
from pipeline.tables.split import Fold, sample

LARGEST_WAVE = {"cpu": 32, "cuda": 256}
SHARED_BY_A_COHORT = ("optimizer", "scaler", "width")
OBJECTIVES = {  # and the metric that holds each
    "validation RMSE": "val_rmse",
    "validation loss": "val_loss",
    "training loss": "train_loss",
}

Ranges = Mapping[str, tuple[Any, ...]]  # the user's: (low, high), or the options


@dataclass(frozen=True)
class Tuned:
    study: str
    objective: str
    trials: list[Trial]
    best: Trial
    reused: int  # trials that the study had finished before
    notes: list[str]


def search_space(settings: Settings, ranges: Ranges, prepared: Prepared) -> Space:
    """Empty where there is nothing to search."""
    fixed: dict[str, Range | Choice] = {
        name: domain
        for name, domain in defaults.searched(settings, prepared).items()
        if getattr(settings, name) is None
    }
    for name, given in ranges.items():
        whole, log = name == "width", name != "momentum" and given[0] != 0
        chooses = isinstance(given[0], str)
        fixed[name] = Choice(given) if chooses else Range(given[0], given[1], log, whole)
    space = {
        name: lambda values, domain=fixed[name]: domain for name in SEARCHABLE if name in fixed
    }
    if settings.lr is not None or "lr" in space:
        return space
    known: dict[str, Range] = {}

    def rates(values: Values) -> Range:
        shared = _shared(values)
        if (key := json.dumps(shared)) not in known:
            known[key] = defaults.rates(with_values(settings, shared, prepared), prepared)
        return known[key]

    return {**space, "lr": rates}


def with_values(settings: Settings, values: Values, prepared: Prepared) -> Settings:
    """Resolved settings: the user's, then the searched values, then the defaults."""
    plain = {name: value for name, value in values.items() if name != "width"}
    resolved = defaults.resolve(replace(settings, **plain), prepared)
    if "width" in values and resolved.hidden:
        return replace(resolved, hidden=(values["width"],) * len(resolved.hidden))
    return resolved


def tune(
    prepared: Prepared,
    settings: Settings,
    space: Space,
    study: Study,
    workers: Workers,
    log: TrialLog,
    progress: Progress = lambda done: None,
) -> Tuned:
    folds = _search_folds(settings, prepared)
    rows = len(folds[0].rows)
    given: dict[str, list[Weights]] = {}  # by scaler, for each fold

    def job(shared: Values, cohort: list[Values]) -> Job:
        resolved = with_values(settings, shared, prepared)
        epochs = settings.epochs or defaults.search_epochs(resolved, prepared, rows)
        shortened = with_values(replace(settings, epochs=epochs), shared, prepared)
        recipe = build_recipe(shortened, prepared)
        if (scaler := recipe.scaler.name) not in given:
            given[scaler] = [given_weights(recipe, prepared, fold) for fold in folds]
        members = [
            build_member(with_values(settings, each, prepared), fold, given[scaler][number], number)
            for each in cohort
            for number, fold in enumerate(folds)
        ]
        halving = defaults.halving(resolved, epochs, epochs * recipe.steps_per_epoch(rows))
        return Job(recipe, members, halving=halving, folds_per_trial=len(folds))

    def jobs(wave: list[Values]) -> list[tuple[Job, list[int]]]:
        cohorts: dict[str, list[int]] = {}
        for place, values in enumerate(wave):
            cohorts.setdefault(json.dumps(_shared(values)), []).append(place)
        return [
            (job(json.loads(shared), [wave[place] for place in places]), places)
            for shared, places in cohorts.items()
        ]

    trials = settings.trials or defaults.trials(settings, prepared)
    fits = largest_cohort(job({}, []).recipe, rows, workers.device)
    reused = len(study.trials)
    wave = _wave_size(trials, min(fits, LARGEST_WAVE[workers.device]), workers.slots)
    run_search(study, Search(space, trials, wave, settings.seed, jobs), workers, log, progress)
    if study.best is None:
        slowest = min(study.trials, key=lambda trial: trial.values.get("lr", 0))
        advice = cure(prepared, with_values(settings, slowest.values, prepared), diverged=True)
        raise DivergedError(f"every trial diverged. {advice}")
    objective = objective_name(settings, prepared)
    notes = _edge_notes(space, study.trials, study.best)
    return Tuned(study.name, objective, study.trials, study.best, reused, notes)


def objective_name(settings: Settings, prepared: Prepared) -> str:
    if len(prepared.split.search.validation) == 0:
        return "training loss"
    plain = settings.loss == "mse" and settings.target_transform == "none"
    return "validation RMSE" if plain else "validation loss"


def _search_folds(settings: Settings, prepared: Prepared) -> list[Fold]:
    """With equally many rows to train on, so that a trial's members keep step."""
    split = prepared.split
    count = min(defaults.search_folds(settings, prepared), len(split.folds))
    folds = split.folds[:count] if count > 1 else [split.search]
    most = min(len(fold.rows) for fold in folds)
    if settings.epochs is None:
        most = min(most, defaults.MOST_SEARCH_ROWS)
    return [Fold(sample(fold.rows, most), fold.validation) for fold in folds]


def _wave_size(trials: int, largest: int, slots: int) -> int:
    """A wave a worker in each round, and a second round at least, to learn from the first."""
    rounds = max(math.ceil(trials / (largest * slots)), 2 if trials >= 4 else 1)
    return math.ceil(trials / (rounds * slots))


def _shared(values: Values) -> Values:
    return {name: values[name] for name in SHARED_BY_A_COHORT if name in values}


def _edge_notes(space: Space, trials: list[Trial], best: Trial) -> list[str]:
    """Our own ranges grow by themselves; the user's do not."""
    domain = space["lr"](best.values) if "lr" in space else None
    if not isinstance(domain, Range) or domain.extends or len(trials) < 4:
        return []
    if 0.05 < domain.place(best.values["lr"]) < 0.95:
        return []
    return ["The best learning rate lies at the edge of your range. A wider one may do better."]
