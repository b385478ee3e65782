"""The report as one HTML file, and a run's summary for a notebook."""

import math
from base64 import b64encode
from functools import cache
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pipeline.present.figures.plots import Plots, TrialRow
from pipeline.present.text import number, show

if TYPE_CHECKING:
    from pipeline.present.result import Result

HEADLINE_METRICS = ("test_rmse", "test_mae", "test_r2", "val_rmse", "truth_rmse", "trusted_rmse")


def write_figures(plots: Plots, folder: Path) -> None:
    """Only the process that runs this imports Matplotlib, and it needs neither torch nor MLflow."""
    from pipeline.present.figures.drawing import draw_figures

    draw_figures(plots, folder)


def write_report(result: "Result", plots: Plots, folder: Path) -> None:
    """Write `folder / "report.html"`, embedding the figures that are in `folder / "figures"`."""
    figures = {
        path.name: f"data:image/{path.suffix[1:]};base64,{b64encode(path.read_bytes()).decode()}"
        for path in folder.glob("figures/*")
        if path.suffix in (".png", ".gif")
    }
    page = _templates().get_template("report.html")
    html = page.render(
        vars(result) | {"target": plots.target, "search": plots.search},
        figures=figures,
        facts={label: fact for label, fact in result.facts.items() if label not in result.sections},
        columns=result.files.get("columns.json"),
        importance=result.files.get("importance.json"),
        coefficients=result.files.get("coefficients.json"),
        settings={name: _without_folder(value) for name, value in result.params.items()},
        load_code=_load_code(result),
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.html").write_text(html, encoding="utf-8", errors="replace")


def render_summary(result: "Result") -> str:
    """A fragment that takes its font and colours from the notebook around it."""
    notes = {"Notes": " ".join(result.notes)} if result.notes else {}
    metrics = {name: result.metrics[name] for name in HEADLINE_METRICS if name in result.metrics}
    template = _templates().get_template("summary.html")
    return template.render(vars(result), facts=result.facts | notes, metrics=metrics)


def _without_folder(value: Any) -> Any:
    """A report is passed around, so of a path on this machine it shows the last name alone."""
    scheme, _, path = str(value).rpartition(":///")
    if not Path(path).is_absolute() and not scheme:
        return value
    return f"{scheme}:///" * bool(scheme) + Path(path).name


def _load_code(result: "Result") -> str:
    if result.model_uri is None:
        return ""
    store = _without_folder(result.tracking_uri)
    where = "" if store == result.tracking_uri else "  # from the folder that holds it"
    lines = [
        "import mlflow\nimport pandas as pd\n",
        f"mlflow.set_tracking_uri({store!r}){where}",
        f"model = mlflow.pyfunc.load_model({_without_folder(result.best_uri)!r})",
        'rows = pd.read_csv("new.csv")',
        "model.predict(rows)",
    ]
    if result.model and result.model.intervals.supports(0.9):
        lines.append('model.predict(rows, params={"coverage": 0.9})  # prediction, lower, upper')
    return "\n".join(lines)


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
