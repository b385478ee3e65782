"""scale: each column's statistics, and what each scaler does to gradient descent."""

from dataclasses import replace
from typing import Any

from pipeline.commands.context import Context
from pipeline.commands.handoff import write_handoff
from pipeline.commands.opening import log_task, open_task, task_heading
from pipeline.commands.recording import open_recording
from pipeline.engine.scalers import Conditioning
from pipeline.fitting.prepared import Prepared
from pipeline.present.next_commands import next_stage
from pipeline.present.result import Listing, Result
from pipeline.request import Request
from pipeline.settings import SCALERS
from pipeline.task import describe_scaler
from pipeline.tracking.store import open_store


def scale(request: Request, context: Context) -> Result:
    task = open_task(request, None, context)
    prepared, settings = task.prepared, task.settings
    with context.timing("scale"):
        scaler = describe_scaler(prepared.scaler(settings.scaler or task.kind.scaler), prepared)
        conditionings = {name: prepared.conditioning(name, settings.bias) for name in SCALERS}
        found = _describe(scaler, conditionings, _statistics(prepared))
    with open_recording(open_store(), task_heading("scale", request, task), context) as recording:
        result = log_task(task, recording) + found + Result(params={"seed": settings.seed})
        recording.log(result)
        write_handoff(replace(task.handoff, scaler=scaler), recording)
    following = next_stage("tune", request.data, request.file, recording.run.id)
    return result + recording.closing + following


def _statistics(prepared: Prepared) -> list[dict[str, Any]]:
    rows = []
    for number in prepared.in_table_order:
        if (feature := prepared.features[number]).numeric:
            values = prepared.matrix[prepared.split.rows, number].astype(float) + feature.centre
            rows.append(
                {"column": feature.name, "min": values.min(), "median": feature.centre}
                | {"max": values.max(), "mean": values.mean(), "deviation": values.std(ddof=1)}
            )
    return rows


def _describe(
    scaler: dict[str, Any], conditionings: dict[str, Conditioning], statistics: list[dict[str, Any]]
) -> Result:
    best = min(conditionings, key=lambda name: conditionings[name].condition_number)
    scalers = [{"scaler": name, **vars(each)} for name, each in conditionings.items()]
    return Result(
        verdict=f'Fitted the scaler "{scaler["name"]}", which later stages take from this run. '
        f'For plain gradient descent, "{best}" suits these inputs best: the lower the condition '
        "number, the faster it converges, and above the stable rate it diverges.",
        params={"scaler": scaler["name"]},
        metrics={
            f"{measure}_{name}": value
            for name, each in conditionings.items()
            for measure, value in vars(each).items()
        },
        files={"scaler.json": scaler, "statistics.json": statistics},
        details={"columns": statistics, "scalers": scalers},
        listings=[
            Listing("Numeric inputs, without the test rows", statistics),
            Listing("Each scaler, for a linear model under full-batch gradient descent", scalers),
        ],
    )
