"""The report as one HTML file."""

from base64 import b64encode
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pipeline.present.figures.plots import Plots
from pipeline.present.result import Result
from pipeline.present.templates import render

# Where a fact stands, by its label. One that is not listed opens the page, unless a section of the
# same label tells it at length.
PLACES = {
    **dict.fromkeys(["Bias", "More rows"], "correction"),
    **dict.fromkeys(["Drifted", "Out of range"], "drift"),
    **dict.fromkeys(["Search", "Link", "Hedge", "Left out", "Model", "Correction"], "machinery"),
}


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
        written=datetime.now(UTC),
        figures=figures,
        facts=_placed_facts(result),
        listed={caption: rows for caption, rows in result.listings if rows},
        variant_table=_variant_table(result),
        best_variant=next((at for at, each in enumerate(result.variants) if each.best), None),
        drift=result.files.get("drift.json"),
        columns=result.files.get("columns.json"),
        importance=result.files.get("importance.json"),
        coefficients=result.files.get("coefficients.json"),
        settings={name: _without_folder(value) for name, value in result.params.items()},
        load_code=_load_code(result),
    )
    html = render("report.html", values)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.html").write_text(html, encoding="utf-8", errors="replace")


def _placed_facts(result: Result) -> dict[str, dict[str, str]]:
    placed: dict[str, dict[str, str]] = defaultdict(dict)
    for label, fact in result.facts.items():
        if label not in result.sections:
            placed[PLACES.get(label, "opening")][label] = fact
    return placed


def _variant_table(result: Result) -> list[dict[str, Any]]:
    """The summary's table, which has the metric that ranked them, and the settings that differ."""
    if not result.variants:
        return []
    return [
        row | {name: _without_folder(value) for name, value in variant.settings.items()}
        for row, variant in zip(result.listings[0].rows, result.variants, strict=True)
    ]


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
