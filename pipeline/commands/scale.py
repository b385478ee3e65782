"""scale: each column's statistics, and what each scaler does to gradient descent."""

from dataclasses import replace
from typing import Any

from pipeline.commands.context import Context
from pipeline.commands.handoff import describe_scaler, write_handoff
from pipeline.commands.hints import next_stage
from pipeline.commands.result import Result
from pipeline.commands.task import open_task, record_task
from pipeline.engine.scalers import conditioning
from pipeline.fitting import defaults
from pipeline.fitting.prepared import Prepared
from pipeline.request import Request
from pipeline.settings import SCALERS
from pipeline.tracking.store import open_store


def scale(request: Request, context: Context) -> Result:
    task = open_task(request, None, context)
    prepared, settings = task.prepared, defaults.resolve(task.settings, task.prepared)
    assert settings.scaler
    with record_task(task, "scale", open_store(), context) as record, context.timing("scale"):
        sample = prepared.matrix[prepared.sample]
        found = {
            name: conditioning(sample, prepared.scaler(name), settings.bias) for name in SCALERS
        }
        scalers = [{"scaler": name, **vars(each)} for name, each in found.items()]
        metrics = {
            f"{measure}_{name}": value
            for name, each in found.items()
            for measure, value in vars(each).items()
        }
        record.log({"scaler": settings.scaler, "seed": settings.seed}, metrics)
        chosen = describe_scaler(prepared.scaler(settings.scaler), prepared)
        statistics = _statistics(prepared)
        record.write_json("scaler.json", chosen)
        record.write_json("statistics.json", statistics)
        write_handoff(record, replace(task.handoff, scaler=chosen))

        best = min(found, key=lambda name: found[name].condition_number)
        summary = record.summary
        summary.verdict = f'Fitted the scaler "{settings.scaler}". "{best}" conditions these best.'
        summary.tables += [
            ("Numeric inputs, without the test rows", statistics),
            ("For a linear model under full-batch gradient descent", scalers),
        ]
        summary.commands += next_stage("tune", task, record)
        record.result.details |= {"columns": statistics, "scalers": scalers}
    return record.result


def _statistics(prepared: Prepared) -> list[dict[str, Any]]:
    rows = []
    for number in prepared.in_table_order:
        if (feature := prepared.features[number]).numeric:
            values = prepared.matrix[prepared.split.rows, number].astype(float) + feature.centre
            rows.append(
                {
                    "column": feature.name,
                    "min": values.min(),
                    "median": feature.centre,
                    "max": values.max(),
                    "mean": values.mean(),
                    "deviation": values.std(ddof=1),
                }
            )
    return rows
