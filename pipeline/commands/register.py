"""register: add a version, and move the alias `champion` only to a model that has earned it."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pipeline.commands.context import Context
from pipeline.commands.recording import Recording, open_recording
from pipeline.commands.stored import StoredModel, open_model
from pipeline.errors import PipelineError
from pipeline.evaluation.gate import Contender, Decision, Evidence, Registration, judge, judge_first
from pipeline.evaluation.truth import truth_table
from pipeline.present import descriptions
from pipeline.present.findings.registration import describe_registration, gate_fields
from pipeline.present.next_commands import open_ui
from pipeline.present.result import Result
from pipeline.settings import Settings
from pipeline.tables.generator import truth_of
from pipeline.tracking import registry
from pipeline.tracking.failures import AwayError
from pipeline.tracking.location import is_stored
from pipeline.tracking.registry import CHAMPION
from pipeline.tracking.store import open_store

Decide = Callable[[StoredModel], Decision]  # on the champion that it is given


def register(
    uri: str, data: Path | str | None, alias: str | None, settings: Settings, context: Context
) -> Result:
    if settings.name is None:
        raise PipelineError("the model needs a name in the registry. Give --name.")
    registry.check_name(settings.name)
    if alias is not None:
        registry.check_alias(alias)
    with context.timing("read"):
        stored, evidence = open_model(uri), Evidence()
        if data is not None:
            table = stored.read(data, settings)
            evidence = Evidence(
                table, truth=truth_table(truth_of(data, table.target), stored.model)
            )
    store = open_store()
    with open_recording(store, stored.heading("register", settings), context) as recording:
        params = {"model_uri": uri, "data": evidence.table and evidence.table.name, "alias": alias}
        result = recording.log(recording.opening + Result(params=params))
        result += Result(model=stored.model, model_uri=stored.location.uri)
        if not is_stored(uri):
            from pipeline.commands.publishing import publish  # which imports torch

            result += publish(result, stored.seen, recording)
        decide = judging(stored.contender, evidence, settings)
        result += add_version(result, decide, settings, recording, alias, leads=True)
    return result + recording.closing + open_ui(store)


def judging(new: Contender, evidence: Evidence, settings: Settings) -> Decide:
    return lambda champion: judge(new, champion.contender, evidence, settings)


def add_version(
    result: Result,
    decide: Decide,
    settings: Settings,
    recording: Recording,
    alias: str | None = None,
    leads: bool = False,
) -> Result:
    """Register the result's logged model as `settings.name`. If it `leads`, it is the verdict."""
    store, name, uri = recording.run.store, settings.name, result.model_uri
    assert name and uri and result.model
    with recording.context.timing("register"):
        while True:  # another job may crown a model while this one is being judged
            champion = registry.champion(store, name)
            if alias == CHAMPION:
                decision = Decision(True, "by_hand")
            elif champion is None:
                decision = judge_first(result.model)
            else:
                decision = decide(_open_champion(champion, uri))
            if registry.champion(store, name) == champion:
                break
        gate = gate_fields(decision) | {"champion_version": champion and champion.number}
        tags = {f"gate.{key}": value for key, value in gate.items() if value is not None}
        purpose = descriptions.of_registered_model(name, result.model.plan["target"])
        version = registry.add_version(store, name, uri, tags, purpose).number
        recording.run.rename(f"v{version} {recording.run.name}")
        for each in {alias, CHAMPION if decision.promoted else None}:
            if each:
                registry.set_alias(store, name, each, version)
        standing = version if decision.promoted else champion.number if champion else None
        found = describe_registration(Registration(name, version, alias, decision, standing), leads)
        return recording.log(replace(found, model_uri=uri))


def _open_champion(champion: registry.Version, new_uri: str) -> StoredModel:
    uri = champion.model_uri
    try:
        return open_model(uri)
    except AwayError:
        raise
    except PipelineError as error:
        by_hand = ["pipeline", "register", new_uri, f"--name={champion.name}", "--alias=champion"]
        raise PipelineError(
            f"the champion, {uri}, cannot be loaded: {error} No version was added. To replace it "
            f"with the new model without comparing: {shlex.join(by_hand)}"
        ) from None
