"""The report as one HTML file."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from pipeline.present.figures.plots import Plots
from pipeline.present.result import Result
from pipeline.present.templates import render


def write_figures(plots: Plots, folder: Path) -> None:
    """Only the process that runs this imports Matplotlib, and it needs neither torch nor MLflow."""
    from pipeline.present.figures.drawing import draw_figures

    draw_figures(plots, folder)


def write_report(result: Result, plots: Plots, folder: Path) -> None:
    """Write `folder / "report.html"`, embedding the figures that are in `folder / "figures"`."""
    figures = {
        path.name: f"data:image/{path.suffix[1:]};base64,{b64encode(path.read_bytes()).decode()}"
        for path in folder.glob("figures/*")
        if path.suffix in (".png", ".gif")
    }
    values = dict(
        vars(result) | {"target": plots.target, "search": plots.search},
        figures=figures,
        facts={label: fact for label, fact in result.facts.items() if label not in result.sections},
        columns=result.files.get("columns.json"),
        importance=result.files.get("importance.json"),
        coefficients=result.files.get("coefficients.json"),
        settings={name: _without_folder(value) for name, value in result.params.items()},
        load_code=_load_code(result),
    )
    html = render("report.html", values)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.html").write_text(html, encoding="utf-8", errors="replace")


def _without_folder(value: Any) -> Any:
    """A report is passed around, so of a path on this machine it shows the last name alone."""
    scheme, _, path = str(value).rpartition(":///")
    if not Path(path).is_absolute() and not scheme:
        return value
    return f"{scheme}:///" * bool(scheme) + Path(path).name


def _load_code(result: Result) -> str:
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
