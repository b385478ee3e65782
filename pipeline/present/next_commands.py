"""Commands to run next, which must work when pasted."""

import re
from dataclasses import replace
from pathlib import Path

from pipeline.present.result import Result
from pipeline.settings import READING, Settings, option, rules
from pipeline.tracking.model_uris import version_in
from pipeline.tracking.store import Store


def open_ui(store: Store) -> Result:
    if store.file is None:
        return Result()
    return _suggest(
        "mlflow", "ui", *(["--backend-store-uri", store.uri] if store.needs_uri else [])
    )


def link_to(store: Store, experiment_id: str, run_id: str) -> Result:
    """The UI opens in its view for language models, where the experiment looks empty."""
    page = f"/#/experiments/{experiment_id}/runs/{run_id}?workflowType=machine_learning"
    if store.file:
        return Result(facts={"Page": f"http://127.0.0.1:5000{page} (while `mlflow ui` runs)"})
    if not store.uri.startswith("http"):
        return Result()
    server = re.sub(r"//[^/]*@", "//", store.uri).partition("?")[0].rstrip("/")
    return Result(facts={"Page": server + page})


def next_stage(stage: str, data: object, file: Path | None, run_id: str) -> Result:
    if not (file or isinstance(data, Path)):
        return Result()
    given: list[str | Path] = [data] if isinstance(data, Path) else []
    if file:  # it may have search ranges, or lie beside the user's network
        given += ["--config", file]
    return _suggest("pipeline", stage, *given, "--from", f"runs:/{run_id}")


def run_generated(data: Path, reference: Path | None) -> Result:
    trusted: list[str | Path] = ["--reference", reference] if reference else []
    return _suggest("pipeline", "run", data, "--target", "y", *trusted)


def predict_with(uri: str, data: object, settings: Settings) -> Result:
    if not isinstance(data, Path):
        return Result()
    output = "predictions.csv" if data.name != "predictions.csv" else "predicted.csv"
    reading = _reading(replace(settings, wild_labels=None))  # it reads no labels
    return _suggest("pipeline", "predict", uri, data, *reading, "--output", output)


def correct_with(uri: str, data: object, settings: Settings) -> Result:
    if not isinstance(data, Path):
        return Result()
    version = version_in(uri)
    name = [f"--name={version[0]}"] if version else []
    model = Path(uri) if uri.startswith("-") else uri
    return _suggest("pipeline", "correct", model, data, *_reading(settings), *name)


def _reading(settings: Settings) -> list[str]:
    return [
        f"{option(name)}={each}"
        for name, rule in rules(Settings).items()
        if rule.section == READING and (value := getattr(settings, name)) is not None
        for each in (value if rule.many else [value])
    ]


def _suggest(*words: str | Path) -> Result:
    """A path that starts with a dash would be read as an option."""
    spelt = [
        f"./{word}" if isinstance(word, Path) and str(word).startswith("-") else str(word)
        for word in words
    ]
    return Result(commands=[spelt])
