"""From a table to a model. The commands, `pipeline.run` and `Regressor` all call `fit`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial

from pipeline.engine.workers import Workers
from pipeline.evaluation.calibration import calibrate
from pipeline.evaluation.correcting import correct_on_labels, correct_on_reference
from pipeline.evaluation.scoring import score_model
from pipeline.fit import Fit
from pipeline.fitting.training import train_model
from pipeline.search.machines import open_workers
from pipeline.search.study import Study, study_in_memory
from pipeline.search.tuning import Tuned, search_space, tune
from pipeline.search.waves import TrialLog
from pipeline.task import Task


@dataclass(frozen=True)
class Observer:
    """Hears of the work as it goes, and changes nothing in it."""

    progress: Callable[[str, float], None] = lambda step, share_done: None
    timing: Callable[[str], AbstractContextManager[object]] = nullcontext
    trials: Callable[[Study], AbstractContextManager[TrialLog]] = lambda _: nullcontext(TrialLog())


def fit(task: Task, observer: Observer = Observer(), study: Study | None = None) -> Fit:
    """Search, train, correct and score. Without a `study`, the trials are kept in memory."""
    prepared, settings = task.prepared, task.settings
    with open_workers(prepared.dataset, settings.device, settings.ray) as workers:
        tuned = search(task, workers, observer, study)
        values = tuned.best.values if tuned else task.handoff.values
        with observer.timing("train"):
            progress = partial(observer.progress, "Training")
            trained = train_model(task.kind, settings, prepared, values, workers, progress)
    with observer.timing("correct"):
        corrected = correct_on_labels(prepared, trained)
        model = calibrate(prepared, trained, corrected.model)
    with observer.timing("evaluate"):
        scored = score_model(prepared, trained, model)
    trusted = correct_on_reference(scored.model, task.reference.table) if task.reference else None
    return Fit(task, tuned, trained, corrected.estimate, scored, trusted)


def search(task: Task, workers: Workers, observer: Observer, study: Study | None) -> Tuned | None:
    """None where there is nothing to search."""
    if not (space := search_space(task)):
        return None
    study = study or study_in_memory()
    with observer.timing("search"), observer.trials(study) as log:
        return tune(task, space, study, workers, log, partial(observer.progress, "Searching"))
