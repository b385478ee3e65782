"""Keyword arguments for a user's factory. A setting holds them as text: `dropout=0.1`."""

import ast
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from pipeline.errors import PipelineError

PREFIX = "model_arg."  # before the keyword, in the name of its search range or its parameter


def spell(given: Any) -> tuple[str, ...]:
    """From a mapping or from texts, in one order and one spelling. Of two, the later holds."""
    if not isinstance(given, Mapping):
        given = read(given if isinstance(given, list | tuple) else [given])
    try:
        return tuple(sorted(f"{name}={json.dumps(value)}" for name, value in given.items()))
    except TypeError:
        raise PipelineError(
            "--model-arg takes only what a run can record: numbers, text, true or false, and "
            "lists of them. Pass a name, and let your factory look it up."
        ) from None


def read(texts: Iterable[str]) -> dict[str, Any]:
    keywords = {}
    for text in texts:
        name, equals, value = map(str.strip, str(text).partition("="))
        if not (equals and name.isidentifier()):
            raise PipelineError(f'--model-arg must be like dropout=0.1, not "{text}".')
        keywords[name] = _value(value)
    return keywords


def searched(values: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords among a trial's values."""
    return {name.removeprefix(PREFIX): values[name] for name in values if PREFIX in name}


def range_names(texts: Iterable[str]) -> set[str]:
    return {PREFIX + name for name in read(texts)}


def _value(text: str) -> Any:
    """As JSON or Python spells it, so both true and True. Anything else is plain text."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return parse(text)
    return text
