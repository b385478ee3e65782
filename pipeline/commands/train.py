"""train: fit one model, and put it on record. `run` and each of its variants do the same."""

from dataclasses import replace
from functools import partial

from pipeline import workflow
from pipeline.commands.handoff import write_handoff
from pipeline.commands.opening import log_task
from pipeline.commands.publishing import export, keeping, publish
from pipeline.commands.recording import Recording
from pipeline.commands.register import add_version
from pipeline.commands.stand_ins import judge_fit
from pipeline.commands.studies import observer_for
from pipeline.engine.curves import if_rising
from pipeline.engine.threads import one_thread_each
from pipeline.fit import Fit
from pipeline.fitting.training import TrainingDiverged
from pipeline.present.findings.of_fit import describe_divergence, describe_fit
from pipeline.present.plotting import plot_fit
from pipeline.present.result import Result
from pipeline.search.study import Study
from pipeline.task import Task


def fit_and_record(
    task: Task, study: Study | None, recording: Recording, registers: bool
) -> tuple[Fit, Result]:
    result = log_task(task, recording)
    try:
        fit = workflow.fit(task, observer_for(recording), study)
    except TrainingDiverged as error:
        found = describe_divergence(error)
        curves = {name: if_rising(curve) for name, curve in found.curves.items()}
        recording.log(result + replace(found, curves=curves))
        raise
    # From here on, the other cores are the side processes'.
    with keeping(fit.model, fit.seen, task.settings.name), one_thread_each():
        exported = export(fit.model, recording)
        drawn = recording.draw(plots := plot_fit(fit, recording.title))
        with recording.context.timing("report"):
            result += describe_fit(fit)
        write_handoff(fit.handoff, recording, fit.seen)
        result += publish(result, fit.seen, recording, exported)
        recording.log(result)
        if registers:
            result += register_fit(fit, result, recording)
    recording.report(result, plots, drawn)
    return fit, result


def register_fit(fit: Fit, result: Result, recording: Recording) -> Result:
    task = fit.task
    if task.settings.name is None:
        return Result()
    decide = partial(judge_fit, fit, store=recording.run.store)
    return add_version(result, decide, task.settings, recording)
