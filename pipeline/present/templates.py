"""The HTML templates, and the filters that they use."""

import math
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pipeline.present.figures.plots import TrialRow
from pipeline.text import heading, number, show


def render(template: str, values: dict[str, Any]) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(number=number, show=show, heading=heading)
    templates.filters.update(shares=_shares, keys=_keys, ranked=_ranked)
    templates.tests.update(numeric=_numeric)
    return templates


def _shares(values: list[float | None]) -> list[float]:
    """The length of each value's bar, as a percentage of the longest."""
    sizes = [value if value and 0 < value < math.inf else 0 for value in values]
    longest = max(sizes, default=0) or 1
    return [round(100 * (size / longest), 1) for size in sizes]


def _keys(rows: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _ranked(trials: list[TrialRow]) -> list[TrialRow]:
    """A pruned trial's score is from an earlier epoch, so it ranks below every complete one."""
    return sorted(
        trials,
        key=lambda trial: (not trial.best, trial.score is None, trial.state, trial.score or 0),
    )


def _numeric(rows: list[dict[str, Any]], key: str) -> bool:
    cells = [row[key] for row in rows if row.get(key) not in (None, "")]
    return all(isinstance(cell, Real) and not isinstance(cell, bool) for cell in cells)
