"""The page of a real run."""

import re
from datetime import UTC, datetime
from html.parser import HTMLParser
from pathlib import Path
from tempfile import mkdtemp

import mlflow
import numpy as np
import pytest

import pipeline
from pipeline.commands.context import Context
from pipeline.commands.evaluate import evaluate
from pipeline.present.figures.plots import Plots
from pipeline.present.findings.of_fit import bias
from pipeline.present.page import write_report
from pipeline.present.result import Listing, Result, VariantRow
from pipeline.settings import Settings
from pipeline.text import number
from tests.samples import QUICK, fit, line, save

HOSTILE = ["<script>alert(1)</script>", "$\\frac{ costs $", "房价", '{{ 7*7 }}" onload="x']


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


def test_the_page_has_every_section_needs_no_other_file_and_names_no_folder(client, empty_folder):
    trusted = empty_folder / save(line(20, seed=1, noise=0), "trusted.csv")
    places = {"reference": trusted, "storage": f"sqlite:///{empty_folder}/optuna.db"}
    result = pipeline.run(line(), "y", **QUICK | {"lr": None, "trials": 2}, **places)
    folder = Path(client.download_artifacts(result.run_id, ""))
    page = Page(folder / "report.html")
    assert set(page.values("id")) >= {
        *("data", "search", "curves", "fit", "residuals", "correction", "intervals"),
        *("importance", "coefficients", "settings", "load"),
    }
    assert len(page.values("src")) == len(list((folder / "figures").iterdir()))
    assert all(link.startswith(("data:", "#")) for link in page.values("src") + page.values("href"))
    assert not re.search(r"url\(|@import", page.text)
    assert empty_folder.name not in page.text and "trusted.csv" in page.text
    assert "set_tracking_uri('sqlite:///mlflow.db')" in page.text


def page_of(client, run_id):
    return Page(client.download_artifacts(run_id, "report.html", mkdtemp(dir=".")))


def test_the_page_leads_with_trust_and_says_what_its_numbers_are(client):
    frame = line().assign(y=lambda rows: np.exp(rows.y))
    before = datetime.now(UTC).replace(microsecond=0)
    result = pipeline.run(frame, "y", **QUICK, target_transform="log")
    page = page_of(client, result.run_id)
    order = ["importance", "intervals", "residuals", "load", "machinery", "curves", "data"]
    assert [each for each in page.values("id") if each in order] == order
    assert {link[1:] for link in page.values("href") if link[0] == "#"} <= set(page.values("id"))
    assert f"typically off by {number(result.metrics['test_mae'])}" in page.text
    assert result.run_id in page.text
    assert before <= datetime.fromisoformat(*page.values("datetime")) <= datetime.now(UTC)
    assert 'natural logarithm of "y"' in page.text
    assert f"those of the {result.rows['train']} training rows, not of all 200" in page.text


def test_an_offset_within_its_noise_is_not_called_a_bias(client):
    assert bias(fit(line(), **QUICK)).facts["Correction"].startswith("none, since")
    for offset, is_noise in [(0, True), (1, False)]:
        trusted = save(line(20, seed=1, offset=offset), "trusted.csv")
        said = pipeline.run(line(), "y", **QUICK, reference=trusted).facts["Bias"]
        assert ("within noise" in said) is is_noise


def test_evaluate_shows_no_correction(client):
    trusted = save(line(20, seed=1, offset=2), "trusted.csv")
    uri = pipeline.run(line(), "y", **QUICK, reference=trusted).model_uri
    run = evaluate(
        uri, Path(save(line(seed=2, offset=2))), None, None, Settings(), Context()
    ).run_id
    figures = [each.path for each in client.list_artifacts(run, "figures")]
    assert "figures/residuals.png" in figures and not any("uncorrected" in f for f in figures)


@pytest.mark.slow
def test_a_study_shows_the_error_that_ranked_it(client):
    Path("study.toml").write_text('loss = ["mse", "mae"]')
    result = pipeline.run(line(), "y", config="study.toml", **QUICK)
    page = page_of(client, result.run_id)
    assert page.text.count("validation MAE") == 2  # in the verdict, and over a column
    for variant in result.details["variants"]:
        assert number(variant["metrics"]["val_mae"]) in page.text


def test_the_loading_code_runs_where_there_are_no_intervals(client, request):
    request.addfinalizer(lambda: mlflow.set_tracking_uri(None))
    result = pipeline.run(line(), "y", **QUICK, folds=1, validation_fraction=0)
    save(line(3), "new.csv")
    code = re.search(
        r"import mlflow.*?(?=How it was made)", page_of(client, result.run_id).text, re.S
    )
    scope = {}
    exec(code[0], scope)
    assert len(scope["model"].predict(scope["rows"])) == 3


@pytest.mark.parametrize("name", HOSTILE)
def test_a_name_stays_text(name):
    files = {"columns.json": [{"column": name}], "importance.json": {name: 1.0}}
    result = Result(
        title=name,
        verdict=name,
        notes=[name],
        files=files,
        sections={"Finding": [name]},
        listings=[Listing(name, [{"variant": name}])],
        variants=[VariantRow(name, {name: name}, best=True)],
    )
    write_report(result, Plots(target=name), Path())
    page = Page("report.html")
    assert page.text.count(name) >= 11
    assert "script" not in [tag for tag, _ in page.tags] and not page.values("onload")


@pytest.mark.parametrize(
    ("value", "text"),
    [(12345.678, "12,346"), (0.123456, "0.1235"), (-0.0, "0"), (-3.2e-9, "−3.2e−9"), (np.nan, "–")],
)
def test_numbers_read_well(value, text):
    assert number(value) == text
