"""From a table to a model. The commands, `pipeline.run` and `Regressor` all call `fit`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from pipeline.engine.workers import Workers
from pipeline.evaluation.calibration import calibrate
from pipeline.evaluation.correcting import Corrected, correct_on_labels, correct_on_reference
from pipeline.evaluation.scoring import Scored, score_model, with_its_inputs
from pipeline.fit import Fit, Shipped
from pipeline.fitting.blending import train_finalists
from pipeline.fitting.growth import with_ample_epochs
from pipeline.fitting.linking import with_better_link
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.ranges import Values
from pipeline.fitting.training import Trained
from pipeline.search.machines import open_workers
from pipeline.search.study import Study, study_in_memory
from pipeline.search.tuning import Tuned, handed_on, search_space, tune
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
    task = choose_link(task)
    prepared, settings = task.prepared, task.settings
    with open_workers(prepared.dataset, settings.device, settings.ray) as workers:
        tuned = search(task, workers, observer, study)
        trained = train(task, handed_on(task, tuned).finalists, workers, observer)
    corrected = correct(prepared, trained, observer)
    with observer.timing("evaluate"):
        scored = score_model(prepared, trained, corrected.model)
    shipped = Shipped(prepared, trained, scored.model, corrected.estimate)
    if task.through_last_row:
        shipped = refit(task, task.through_last_row, trained.blend, scored, observer)
    trusted = None
    if task.reference:
        trusted = correct_on_reference(shipped.model, task.reference.table, settings)
    return Fit(task, tuned, trained, scored, shipped, trusted)


def choose_link(task: Task) -> Task:
    """Additive or multiplicative. It comes first, since it sets what the trials learn."""
    prepared = with_better_link(task.kind, task.settings, task.prepared)
    return task if prepared is task.prepared else replace(task, prepared=prepared)


def search(task: Task, workers: Workers, observer: Observer, study: Study | None) -> Tuned | None:
    """None where there is nothing to search."""
    if not (space := search_space(task)):
        return None
    study = study or study_in_memory()
    with observer.timing("search"), observer.trials(study) as log:
        return tune(task, space, study, workers, log, partial(observer.progress, "Searching"))


def train(task: Task, finalists: list[Values], workers: Workers, observer: Observer) -> Trained:
    kind, settings, prepared = task.kind, task.settings, task.prepared
    with observer.timing("train"):
        finalists = [with_ample_epochs(kind, settings, prepared, v, workers) for v in finalists]
        progress = partial(observer.progress, "Training")
        return train_finalists(kind, settings, prepared, finalists, workers, progress)


def correct(prepared: Prepared, trained: Trained, observer: Observer) -> Corrected:
    """Remove the model's own bias, then fit its intervals."""
    with observer.timing("correct"):
        corrected = correct_on_labels(prepared, trained)
        return replace(corrected, model=calibrate(prepared, trained, corrected.model))


def refit(
    task: Task,
    whole: Prepared,
    blend: Sequence[tuple[Values, float]],
    scored: Scored,
    observer: Observer,
) -> Shipped:
    """Under --time, train again through the last row. The test errors calibrate that model."""
    if task.prepared.dataset.target_scale.log_link and whole.target.min() >= 0:
        whole = whole.with_log_link()
    kind, settings, progress = task.kind, task.settings, partial(observer.progress, "Training")
    finalists, shares = zip(*blend, strict=True)
    with (
        open_workers(whole.dataset, settings.device, settings.ray) as workers,
        observer.timing("train"),
    ):
        trained = train_finalists(kind, settings, whole, finalists, workers, progress, shares)
    forecast = scored.uncorrected_prediction
    trained = replace(trained, held_out=scored.rows, held_out_prediction=forecast)
    corrected = correct(whole, trained, observer)
    model = replace(corrected.model, facts=scored.model.facts | corrected.model.facts)
    return Shipped(whole, trained, with_its_inputs(model, whole, trained), corrected.estimate)
