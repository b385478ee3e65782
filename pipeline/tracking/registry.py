"""Registered models: their versions and aliases."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mlflow.entities import LoggedModel
from mlflow.entities.model_registry import ModelVersion, RegisteredModel

from pipeline.errors import PipelineError, suggest
from pipeline.redaction import redact
from pipeline.tracking.failures import MissingError, TakenError
from pipeline.tracking.model_uris import model_id_in, version_in
from pipeline.tracking.runs import DESCRIPTION, as_text
from pipeline.tracking.store import Store

CHAMPION = "champion"
VERSIONS = "mlflow.modelVersions"  # a logged model without this tag shows as "Not registered"


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str | None
    aliases: tuple[str, ...]
    tags: dict[str, str]
    description: str = ""

    @property
    def model_uri(self) -> str:
        return f"models:/{self.name}/{self.number}"


def check_name(name: str) -> None:
    """The store takes more names than this, but no models:/ URI could then reach the model."""
    if not re.fullmatch(r"(?!\.\.|\.$|\s)[^/\\:@?#%\x00-\x1f]{1,256}(?<!\s)", name):
        raise PipelineError(
            f"a model cannot be named {name!r}. Use 1 to 256 characters, with none of "
            "/ \\ : @ ? # %, no leading dots, and no space at either end."
        )


def check_alias(alias: str) -> None:
    if not re.fullmatch(r"[\w-]{1,255}", alias, re.ASCII):
        raise PipelineError(f"an alias cannot be {alias!r}. Use only letters, digits, _ and -.")
    if re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE):
        raise PipelineError(f'MLflow reserves the alias "{alias}". Choose one such as "champion".')


def champion(store: Store, name: str) -> Version | None:
    model = _find(store, name)
    if model is None or CHAMPION not in model.aliases:
        return None
    return _version(store, model, model.aliases[CHAMPION])


def get_version(store: Store, name: str, which: str) -> Version:
    """`which` is a number, "latest", or "@" and an alias."""
    model = _get(store, name)
    if which.startswith("@"):
        if (alias := which[1:]) in model.aliases:
            return _version(store, model, model.aliases[alias])
        advice = suggest(alias, model.aliases) if model.aliases else f"Try models:/{name}/latest."
        raise PipelineError(f'"{name}" has no alias "{alias}". {advice}')
    if which == "latest" and (known := versions(store, name)):
        return known[-1]
    return _version(store, model, which)


def versions(store: Store, name: str) -> list[Version]:
    """Oldest first."""
    model = _get(store, name)
    return sorted((_describe(each, model) for each in _search(store, name)), key=lambda v: v.number)


def logged_model(store: Store, uri: str) -> LoggedModel:
    """The model of a models:/m-… URI, provided that it is whole."""
    if not (model_id := model_id_in(uri)):
        raise PipelineError(
            f'"{redact(uri)}" is not a model in the store. '
            "Give models:/NAME@champion, models:/NAME/1, models:/m-… or runs:/ID."
        )
    try:
        model = store.call(store.client.get_logged_model, model_id)
    except MissingError:
        raise MissingError(
            f"there is no model {uri} in {store.uri}. Check the ID and MLFLOW_TRACKING_URI."
        ) from None
    if model.status != "READY":
        raise PipelineError(f"{uri} was not saved completely. Train it again.")
    return model


def add_version(
    store: Store, name: str, model_uri: str, tags: Mapping[str, Any] = {}, purpose: str = ""
) -> Version:
    """Register models:/m-…, or the files of models:/NAME/1, as the next version of `name`.

    The version takes its source's description. `purpose` describes `name`, if that is new.
    """
    check_name(name)
    client = store.client
    if copied := version_in(model_uri):
        source = get_version(store, *copied)
        model_id, run_id, description = None, source.run_id, source.description
    else:
        logged = logged_model(store, model_uri)
        model_id, run_id = logged.model_id, logged.source_run_id
        description = logged.tags.get(DESCRIPTION, "")
    with suppress(TakenError):
        store.call(client.create_registered_model, name, description=purpose or None)
    before = {each.version for each in _search(store, name)}

    def make() -> ModelVersion:
        return client.create_model_version(
            name,
            model_uri,
            run_id,
            as_text(tags),
            description=description or None,
            model_id=model_id,
        )

    def find() -> ModelVersion | None:
        new = (each for each in _search(store, name) if each.version not in before)
        return next((each for each in new if each.source == model_uri), None)

    version = store.create(make, find)
    if model_id:
        listed = json.loads(logged.tags.get(VERSIONS, "[]"))
        listed.append({"name": name, "version": int(version.version)})
        store.call(client.set_logged_model_tags, model_id, {VERSIONS: json.dumps(listed)})
    return _describe(version, _get(store, name))


def set_alias(store: Store, name: str, alias: str, version: int) -> None:
    check_alias(alias)
    get_version(store, name, str(version))
    store.call(store.client.set_registered_model_alias, name, alias, str(version))


def _find(store: Store, name: str) -> RegisteredModel | None:
    try:
        return store.call(store.client.get_registered_model, name)
    except MissingError:
        return None


def _get(store: Store, name: str) -> RegisteredModel:
    if model := _find(store, name):
        return model
    known = [each.name for each in store.search(store.client.search_registered_models)]
    advice = suggest(name, known) if known else "Register one with `pipeline run --name`."
    raise PipelineError(f'there is no model "{name}" in {store.uri}. {advice}')


def _version(store: Store, model: RegisteredModel, number: str | int) -> Version:
    if re.fullmatch(r"[1-9][0-9]{0,8}", str(number)):
        with suppress(MissingError):
            found = store.call(store.client.get_model_version, model.name, str(number))
            return _describe(found, model)
    known = [each.number for each in versions(store, model.name)]
    advice = f"Its newest is {known[-1]}." if known else "Add one with `pipeline run --name`."
    raise PipelineError(f'"{model.name}" has no version {number}. {advice}')


def _search(store: Store, name: str) -> list[ModelVersion]:
    # MLflow's filters have no escapes, so a name with both quotes cannot be written in one.
    quote = next((each for each in "'\"" if each not in name), None)
    condition = f"name = {quote}{name}{quote}" if quote else None
    found = store.search(store.client.search_model_versions, condition)
    return [each for each in found if each.name == name]


def _describe(version: ModelVersion, model: RegisteredModel) -> Version:
    number = int(version.version)
    aliases = tuple(sorted(alias for alias, at in model.aliases.items() if int(at) == number))
    run_id, description = version.run_id or None, version.description or ""
    return Version(model.name, number, run_id, aliases, version.tags, description)
