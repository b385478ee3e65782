"""The report as one HTML file, and a run's summary for a notebook."""

import math
from base64 import b64encode
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pipeline.present.content import Content
from pipeline.present.figures.plots import TrialRow
from pipeline.present.text import number, show


def write_figures(content: Content, folder: Path) -> None:
    """Only the process that runs this imports Matplotlib, and it needs neither torch nor MLflow."""
    from pipeline.present.figures.drawing import draw_figures

    draw_figures(content, folder)


def write_report(content: Content, folder: Path) -> None:
    """Write `folder / "report.html"`, embedding the figures that are in `folder / "figures"`."""
    figures = {
        path.name: f"data:image/{path.suffix[1:]};base64,{b64encode(path.read_bytes()).decode()}"
        for path in folder.glob("figures/*")
        if path.suffix in (".png", ".gif")
    }
    page = _templates().get_template("report.html").render(vars(content), figures=figures)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")


def render_summary(
    title: str, verdict: str, facts: dict[str, str], metrics: dict[str, float]
) -> str:
    """A fragment that takes its font and colours from the notebook around it."""
    template = _templates().get_template("summary.html")
    return template.render(title=title, verdict=verdict, facts=facts, metrics=metrics)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(number=number, show=show, shares=_shares, keys=_keys, ranked=_ranked)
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
