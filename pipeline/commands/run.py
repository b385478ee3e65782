"""run: every stage in one process. `train` is the same without the search."""

from dataclasses import replace

from pipeline.commands.context import Context
from pipeline.commands.opening import open_tasks, task_heading
from pipeline.commands.recording import open_recording
from pipeline.commands.studies import check_servers, claim_study, cluster_for
from pipeline.commands.train import fit_and_record
from pipeline.commands.variants import run_variants
from pipeline.present.next_commands import open_ui, predict_with
from pipeline.present.result import Result
from pipeline.request import DEMONSTRATION, Request
from pipeline.tracking.store import open_store


def run(
    request: Request, context: Context, stage: str = "run", source: str | None = None
) -> Result:
    check_servers(request)
    request = _or_demonstration(request) if stage == "run" else request
    tasks = {
        name: replace(task, searches=stage == "run")
        for name, task in open_tasks(request, source, context).items()
    }
    task = next(iter(tasks.values()))
    heading = task_heading(stage, request, task)
    with context.timing("store"):
        store = open_store()
    with cluster_for(tasks.values()):
        if request.variants or task.settings.repeats > 1:
            return run_variants(tasks, heading, store, context) + open_ui(store)
        with (
            claim_study(task, heading.subject) as study,
            open_recording(store, heading, context) as recording,
        ):
            _, result = fit_and_record(task, study, recording, registers=True)
    following = predict_with(result.best_uri, request.data, task.settings)
    return result + recording.closing + following + open_ui(store)


def _or_demonstration(request: Request) -> Request:
    """With no data and no target: biased labels, and a few trusted rows that undo the bias."""
    if request.data is not None or request.file or "target" in request.given:
        return request
    chosen = {"name": "demo", "correction": "reference", **request.given}
    return replace(request, data=DEMONSTRATION, given=chosen)
