"""run: every stage in one process. `train` is the same without the search."""

from dataclasses import replace

from pipeline.commands.context import Context
from pipeline.commands.opening import open_tasks, task_heading
from pipeline.commands.provenance import describe_request
from pipeline.commands.recording import open_recording
from pipeline.commands.repeating import open_original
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
    """Under `run`, `source` is a run to repeat. Under `train`, it hands on what it has found."""
    original = None
    if source and stage == "run":
        original, source = open_original(open_store(create=False), source), None
        request = original.request(request)
    check_servers(request)
    request = _or_demonstration(request) if stage == "run" else request
    tasks = {
        name: replace(task, searches=stage == "run")
        for name, task in open_tasks(request, source, context).items()
    }
    changes = original.changes(tasks) if original else Result()
    if original:
        tasks = {name: original.resume(name, task) for name, task in tasks.items()}
    task = next(iter(tasks.values()))
    heading = replace(task_heading(stage, request, task), known=changes)
    if original:
        heading = replace(heading, name=f"again: {heading.name}")
    with context.timing("store"):
        store = open_store()
    with cluster_for(tasks.values()):
        if request.variants or task.settings.repeats > 1:
            heading = replace(heading, known=changes + describe_request(tasks, store))
            result = run_variants(tasks, heading, store, context)
            if original:
                result += original.compare(result, changes)
            return result + open_ui(store)
        with (
            claim_study(task, heading.subject) as study,
            open_recording(store, heading, context) as recording,
        ):
            _, result = fit_and_record(task, study, recording, registers=True)
            if original:
                result += recording.log(original.compare(result, changes))
    following = predict_with(result.best_uri, request.data, task.request.settings)
    return result + recording.closing + following + open_ui(store)


def _or_demonstration(request: Request) -> Request:
    """With no data and no target: biased labels, and a few trusted rows that undo the bias."""
    if request.data is not None or request.file or "target" in request.given:
        return request
    chosen = {"name": "demo", "correction": "reference", **request.given}
    return replace(request, data=DEMONSTRATION, given=chosen)
