"""A table in, a tuned, bias-corrected PyTorch regression model in the MLflow registry out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.api import run
    from pipeline.errors import PipelineError
    from pipeline.present.result import Result
    from pipeline.regressor import Regressor

__version__ = "0.2.0"
__all__ = ["PipelineError", "Regressor", "Result", "run"]

# Imported on first use, since torch and MLflow take seconds.
_HOMES = {
    "PipelineError": "errors",
    "Regressor": "regressor",
    "Result": "present.result",
    "run": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    return getattr(import_module(f"pipeline.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
