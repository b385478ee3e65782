"""The kinds of model. `--model NAME` is the class `KIND` in the file `NAME.py` here."""

from importlib import import_module

from pipeline.errors import PipelineError, suggest
from pipeline.fitting.kind import Kind
from pipeline.settings import MODELS


def kind_of(model: str) -> type[Kind]:
    if ":" not in model and model not in MODELS:
        raise PipelineError(
            f'--model cannot be "{model}". {suggest(model, MODELS)} '
            "Your own network is package.module:factory."
        )
    return import_module(f"{__name__}.{model if model in MODELS else 'custom'}").KIND
