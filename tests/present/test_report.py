import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from pipeline.present.figures.drawing import draw_figures
from pipeline.present.page import write_report
from pipeline.present.text import number

HOSTILE = ["<script>alert(1)</script>", "$\\frac{ costs $", "房价", '{{ 7*7 }}" onload="x']


class Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        draw_figures(content, Path())
        write_report(content, Path())
        self.tags, self.text = [], ""
        self.feed(Path("report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


def test_the_page_has_every_section_and_needs_no_other_file(run, line_fit):
    page = Page(replace(run, line_fit=line_fit))
    assert page.values("id") == [
        *("notes", "data", "search", "curves", "fit", "residuals", "correction", "intervals"),
        *("importance", "settings", "load"),
    ]
    assert len(page.values("src")) == len(list(Path("figures").iterdir())) >= 8
    assert all(link.startswith("data:") for link in page.values("src") + page.values("href"))
    assert not re.search(r"url\(|@import", page.text)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", HOSTILE)
def test_a_name_stays_text_in_the_page_and_breaks_no_figure(run, name):
    content = replace(
        run,
        title=name,
        target=name,
        columns=[{"column": name}],
        importance={name: 1.0},
        curves=[replace(run.curves[0], label=name)],
        search=None,
    )
    page = Page(content)
    assert page.text.count(name) >= 5
    assert "script" not in [tag for tag, _ in page.tags] and not page.values("onload")


@pytest.mark.parametrize(
    ("value", "text"),
    [(12345.678, "12,346"), (0.123456, "0.1235"), (-0.0, "0"), (-3.2e-9, "−3.2e−9"), (np.nan, "–")],
)
def test_numbers_read_well(value, text):
    assert number(value) == text
