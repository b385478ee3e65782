"""tune: search for the learning rate, with every trial in both Optuna and MLflow."""

from pipeline import workflow
from pipeline.commands.context import Context
from pipeline.commands.handoff import write_handoff
from pipeline.commands.opening import log_task, open_task, task_heading
from pipeline.commands.recording import open_recording
from pipeline.commands.studies import check_servers, claim_study, observer_for
from pipeline.fitting.resolving import resolve
from pipeline.present.figures.plots import Plots
from pipeline.present.findings.searches import best_trial, search
from pipeline.present.next_commands import next_stage, open_ui
from pipeline.present.plotting import plot_search
from pipeline.present.result import Result
from pipeline.request import Request
from pipeline.search.machines import open_workers
from pipeline.search.tuning import handed_on
from pipeline.tracking.store import open_store


def tune(request: Request, source: str | None, context: Context) -> Result:
    check_servers(request)
    task, store = open_task(request, source, context), open_store()
    task = workflow.choose_link(task)
    settings, heading = task.settings, task_heading("tune", request, task)
    with (
        open_workers(task.prepared.dataset, settings.device, settings.ray) as workers,
        claim_study(task, heading.subject) as study,
        open_recording(store, heading, context) as recording,
    ):
        result = log_task(task, recording)
        tuned = workflow.search(task, workers, observer_for(recording), study)
        handoff = handed_on(task, tuned)
        resolved = resolve(task.kind, settings, task.prepared, handoff.values).values()
        result += search(tuned) + best_trial(tuned, settings)
        recording.log(result := result + Result(params=resolved | {"device": workers.device}))
        write_handoff(handoff, recording)
        recording.report(
            result, Plots(target=task.prepared.table.target, search=plot_search(tuned))
        )
    following = next_stage("train", request.data, request.file, recording.run.id)
    return result + recording.closing + following + open_ui(store)
