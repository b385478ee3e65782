"""The page of a real run."""

import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.present.figures.plots import Plots
from pipeline.present.page import write_report
from pipeline.present.result import Result
from pipeline.present.text import number
from tests.samples import QUICK, line, save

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


@pytest.mark.parametrize("name", HOSTILE)
def test_a_name_stays_text(name):
    files = {"columns.json": [{"column": name}], "importance.json": {name: 1.0}}
    result = Result(title=name, verdict=name, files=files, sections={"Finding": [name]})
    write_report(result, Plots(target=name), Path())
    page = Page("report.html")
    assert page.text.count(name) >= 6
    assert "script" not in [tag for tag, _ in page.tags] and not page.values("onload")


@pytest.mark.parametrize(
    ("value", "text"),
    [(12345.678, "12,346"), (0.123456, "0.1235"), (-0.0, "0"), (-3.2e-9, "−3.2e−9"), (np.nan, "–")],
)
def test_numbers_read_well(value, text):
    assert number(value) == text
