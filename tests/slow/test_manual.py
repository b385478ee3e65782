"""The manual's commands and code, run as they are written, one page after another."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.samples import houses, save
from tests.slow.terminal import BIN, ROOT, call, code_blocks, free_port

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def example_files():
    save(houses(), "houses.csv")
    save(houses(5, seed=1).drop(columns="price"), "new.csv")
    save(houses(60, seed=2), "sold.csv")
    save(houses(8, seed=3), "surveyed.csv")


def follow(page):
    printed = []
    for language, code in code_blocks(page):
        if language == "toml":
            Path("example.toml").write_text(code)
            printed.append(call("pipeline", "run", "--config", "example.toml"))
        elif language == "python":
            printed.append(call("python", "-c", code))
        else:
            script = code.replace("5001", str(free_port()))
            printed.append(call("bash", "-euo", "pipefail", "-c", script))
    return printed


def test_the_readme():
    Path(".venv").symlink_to(BIN.parent)
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        os.utime(shutil.copy(ROOT / name, "."), (0, 0))  # older than the install
    first, _, _, served, _ = follow("README.md")
    assert "models:/demo/1 is the champion" in first and "models:/houses/1 is the champion" in first
    assert list(pd.read_csv("predictions.csv")) == ["prediction", "lower", "upper"]
    answer = json.loads(served[served.index('{"predictions"') :].split("}")[0] + "}")
    assert answer["predictions"] == pytest.approx([3 * 120 + 20 + 50], abs=10)


def test_the_walk_through_and_deployment():
    follow("docs/walk-through.md")
    assert len(pd.read_csv("predictions.csv")) == 5
    (from_onnx,) = follow("docs/serving.md")
    assert from_onnx.count("[") == 1 + 5
    rolled_back, _ = follow("docs/deployment.md")
    assert "is the champion: it was set by hand" in rolled_back


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("stages", "models:/line/1 is the champion"),
        ("experiment-files", 'The best variant is "'),
        ("bias-correction", "from 20 trusted rows"),
        ("explanations", "Wrote 5 explained predictions"),
        ("python", "upper"),
    ],
)
def test_a_page(page, expected):
    assert expected in follow(f"docs/{page}.md")[0]
