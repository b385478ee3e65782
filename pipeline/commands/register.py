"""register: add a version, and move the alias `champion` only to a model that has earned it."""

from pathlib import Path

from pipeline.commands.context import Context
from pipeline.commands.hints import open_ui
from pipeline.commands.models import Publisher, open_model, record_model
from pipeline.commands.record import Record
from pipeline.commands.result import Result
from pipeline.commands.task import Task, known_truth
from pipeline.commands.train import Fitted
from pipeline.errors import PipelineError
from pipeline.evaluation.gate import Contender, Decision, Evidence, judge
from pipeline.serving.model import Model
from pipeline.settings import Generator, Settings
from pipeline.tables.generator import fresh_truth
from pipeline.tables.reading.reader import read_for_model
from pipeline.tables.table import Table
from pipeline.tracking import registry
from pipeline.tracking.location import is_stored
from pipeline.tracking.registry import CHAMPION


def register(
    uri: str, data: Path | str | None, alias: str | None, settings: Settings, context: Context
) -> Result:
    if settings.name is None:
        raise PipelineError("under which name is it to be registered? Give --name.")
    registry.check_name(settings.name)
    if alias is not None:
        registry.check_alias(alias)
    with context.timing("read"):
        opened, evidence = open_model(uri), Evidence()
        if data is not None:
            table = read_for_model(data, opened.model.plan, settings)
            evidence = Evidence(table, truth=truth_table(known_truth(data, table), opened.model))
    with record_model(opened, "register", settings, context) as record:
        record.log(
            {"model_uri": uri, "data": evidence.table and evidence.table.name, "alias": alias}
        )
        record.result.model_uri = opened.uri
        if not is_stored(uri):
            Publisher(record, opened.model, opened.seen).log({})
        add_version(Contender(opened.model, opened.seen), evidence, settings, record, alias)
        record.summary.verdict = record.summary.facts.pop("Registry")
        record.summary.commands += open_ui(record.run.store)
    return record.result


def register_fitted(task: Task, fitted: Fitted, record: Record) -> None:
    if task.settings.name is not None:
        truth = truth_table(task.truth, fitted.model)
        evidence = Evidence(task.prepared.table, task.reference, truth, trained_on=True)
        add_version(Contender(fitted.model, fitted.seen), evidence, task.settings, record)


def truth_table(truth: Generator | None, model: Model) -> Table | None:
    return read_for_model(fresh_truth(truth), model.plan, Settings()) if truth else None


def add_version(
    new: Contender, evidence: Evidence, settings: Settings, record: Record, alias: str | None = None
) -> None:
    """Register the record's model as `settings.name`."""
    store, name, result = record.run.store, settings.name, record.result
    assert name and result.model_uri
    with record.context.timing("register"):
        while True:  # another job may crown a model while this one is being judged
            champion = registry.champion(store, name)
            decision = _decide(new, champion, evidence, settings, alias)
            if registry.champion(store, name) == champion:
                break
        tags = {f"gate.{key}": value for key, value in vars(decision).items() if value is not None}
        if champion:
            tags["gate.champion_version"] = champion.number
        description = record.summary.verdict
        version = registry.add_version(store, name, result.model_uri, tags, description).number
        for each in {alias, CHAMPION if decision.promoted else None}:
            if each:
                registry.set_alias(store, name, each, version)
        scores = {"gate_rmse": decision.rmse, "gate_champion_rmse": decision.champion_rmse}
        record.log(
            {"name": name},
            {key: value for key, value in scores.items() if value is not None},
            tags={"registered": f"models:/{name}/{version}", "promoted": decision.promoted},
        )
    result.version, result.promoted, result.reason = version, decision.promoted, decision.reason
    result.champion_version = version if decision.promoted or not champion else champion.number
    result.details["gate"] = vars(decision)
    standing = "is the champion" if decision.promoted else "is added, and the champion stays"
    if not decision.promoted:
        standing += f" at version {result.champion_version}"
    also = f' It has the alias "{alias}".' if alias not in (None, CHAMPION) else ""
    record.summary.facts["Registry"] = (
        f"models:/{name}/{version} {standing}: {decision.reason}{also}"
    )


def _decide(
    new: Contender,
    champion: registry.Version | None,
    evidence: Evidence,
    settings: Settings,
    alias: str | None,
) -> Decision:
    if alias == CHAMPION:
        return Decision(True, "it was set by hand, with --alias.")
    if champion is None:
        return Decision(True, "there was none before.")
    try:
        opened = open_model(champion.model_uri)
    except PipelineError as error:
        return Decision(False, f"the champion cannot be loaded ({error}) Use --alias champion.")
    return judge(new, Contender(opened.model, opened.seen), evidence, settings)
