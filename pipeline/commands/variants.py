"""An experiment file's variants, as sibling runs under one parent."""

from dataclasses import dataclass, replace

from pipeline.commands.context import Context
from pipeline.commands.handoff import write_handoff
from pipeline.commands.recording import Heading, Recording, open_recording
from pipeline.commands.studies import claim_study
from pipeline.commands.train import fit_and_record, register_fit
from pipeline.errors import DivergedError, PipelineError
from pipeline.fit import Fit
from pipeline.fitting.resolving import metric_of
from pipeline.present.figures.plots import Curves, Plots
from pipeline.present.findings.data import describe_task
from pipeline.present.findings.of_fit import describe_divergence
from pipeline.present.findings.of_variants import describe_variants
from pipeline.present.result import Result
from pipeline.tables.identity import digest
from pipeline.task import Task
from pipeline.tracking.store import Store


@dataclass(frozen=True)
class Variant:
    fit: Fit | None  # None if it diverged
    result: Result


def run_variants(
    tasks: dict[str, Task], heading: Heading, store: Store, context: Context
) -> Result:
    first = next(iter(tasks.values()))
    metric = _common_metric(list(tasks.values()))
    if metric is None and first.settings.name:
        raise PipelineError(
            "--name registers the best variant, but no one set of rows judges all of these. "
            "Leave it out, then use `pipeline register` on the one that you choose."
        )
    with open_recording(store, heading, context) as parent:
        variants = {name: _run(name, task, heading, parent) for name, task in tasks.items()}
        results = {name: each.result for name, each in variants.items()}
        fits = {name: each.fit for name, each in variants.items() if each.fit}
        if not fits:
            cause = list(results.values())[-1].notes[-1]
            raise DivergedError(f"every variant diverged. The last: {cause}")
        best = min(fits, key=lambda name: results[name].metrics[metric]) if metric else None
        result = parent.log(parent.opening + describe_variants(results, metric, best))
        if best and result.model_uri:
            parent.run.log_output(result.model_uri)
            write_handoff(fits[best].handoff, parent, fits[best].seen)
            result += register_fit(fits[best], result, parent)
        curves = [
            Curves(name, each.curves["train_loss"], each.curves["val_rmse"], name not in fits)
            for name, each in results.items()
            if each.curves
        ]
        parent.report(result, Plots(target=first.prepared.table.target, curves=curves))
    return result + parent.closing


def _run(name: str, task: Task, heading: Heading, parent: Recording) -> Variant:
    """One that diverges is recorded as such, and the rest go on."""
    if study := task.settings.study:
        task = replace(task, settings=replace(task.settings, study=f"{study} {name}"))
    fit = None
    try:
        with claim_study(task, heading.subject) as claimed, parent.variant(name) as recording:
            fit, result = fit_and_record(task, claimed, recording, registers=False)
    except DivergedError as error:
        result = recording.opening + describe_task(task) + describe_divergence(error)
    recording.run.log(tags={"state": "finished" if fit else "diverged"})
    return Variant(fit, parent.context.timed(result))


def _common_metric(tasks: list[Task]) -> str | None:
    """What ranks the variants, if the same rows can judge them all. Test rows never do."""

    def judges(task: Task) -> tuple[object, ...]:
        split, trusted = task.prepared.split, task.reference
        validating = sum(len(fold.validation) for fold in split.folds)
        rows = split.digest, split.rows.tobytes(), validating, task.prepared.table.weight
        return task.prepared.table.target, *rows, trusted and digest(trusted.hashes)

    if len(set(map(judges, tasks))) > 1:
        return None
    if trusted := tasks[0].reference:
        return "trusted_rmse" if len(trusted.labels) > 1 else None
    rows = "val" if len(tasks[0].prepared.split.search.validation) else "train"
    by_rmse = all(metric_of(task.settings) == "rmse" for task in tasks)
    return f"{rows}_rmse" if by_rmse else f"{rows}_mae"
