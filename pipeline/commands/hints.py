"""Commands to run next, which must work when pasted."""

from pathlib import Path

from pipeline.commands.record import Record
from pipeline.commands.task import Task
from pipeline.settings import READING, Settings, option, rules
from pipeline.tracking.store import Store

Commands = list[list[str]]


def open_ui(store: Store) -> Commands:
    if store.file is None:
        return []
    elsewhere = store.file != Path("mlflow.db").absolute()
    return [["mlflow", "ui", *(["--backend-store-uri", store.uri] if elsewhere else [])]]


def next_stage(stage: str, task: Task, record: Record) -> Commands:
    data, file = task.request.data, task.request.file
    if not (file or isinstance(data, Path)):
        return []
    given = [str(data)] if isinstance(data, Path) else []
    if file:  # it may have search ranges, or lie beside the user's network
        given += ["--config", str(file)]
    return [["pipeline", stage, *given, "--from", f"runs:/{record.run.id}"]]


def after_fitting(task: Task, record: Record) -> Commands:
    return use_model(record, task.request.data, task.settings) + open_ui(record.run.store)


def use_model(record: Record, data: object, settings: Settings) -> Commands:
    result = record.result
    if result.model_uri is None or not isinstance(data, Path):
        return []
    output = ["--output", "predictions.csv" if data.name != "predictions.csv" else "predicted.csv"]
    return [
        ["pipeline", "predict", result.best_uri, str(data), *reading_options(settings), *output]
    ]


def reading_options(settings: Settings) -> list[str]:
    return [
        f"{option(name)}={each}"
        for name, rule in rules(Settings).items()
        if rule.section == READING and (value := getattr(settings, name)) is not None
        for each in (value if rule.many else [value])
    ]
