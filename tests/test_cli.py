import re
from pathlib import Path

import pytest
import yaml
from click.shell_completion import ShellComplete

from pipeline.cli.app import cli as commands
from pipeline.cli.launched import translate
from pipeline.cli.progress import ProgressBar
from pipeline.settings import Generator, Settings, option, rules

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_manual_names_every_setting():
    page = (ROOT / "docs/options.md").read_text()
    assert not [
        name for name in rules(Settings) | rules(Generator) if f"`{option(name)}`" not in page
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_every_stage_has_an_entry_point():
    entries = yaml.safe_load((ROOT / "MLproject").read_text())["entry_points"]
    launched = {name: entry["command"].split()[3] for name, entry in entries.items()}
    assert launched == {"main": "run"} | {
        name: name for name in commands.commands.keys() - {"run", "compare"}
    }


def test_the_parameters_of_mlflow_run_become_options():
    given = {
        "data": "-my file.csv",
        "test_fraction": "0",
        "drop": "a,b",
        "shuffle": "False",
        "json": "true",
    }
    pairs = [part for name, value in given.items() for part in (f"--{name}", value)]
    assert translate("run", pairs) == [
        *("run", "--json", "--drop=a", "--drop=b", "--test-fraction=0", "--no-shuffle"),
        *("--", "-my file.csv"),
    ]


def test_the_shell_completes_options_and_choices():
    complete = ShellComplete(commands, {}, "pipeline", "_PIPELINE_COMPLETE").get_completions
    assert [each.value for each in complete(["run"], "--test")] == ["--test-fraction"]
    assert [each.value for each in complete(["run", "--scaler"], "m")] == ["max", "minmax"]


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(terminal, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setattr("pipeline.cli.progress.QUIET_SECONDS", 0)
    bar = ProgressBar()
    bar("Training", 0.5)
    bar.close()
    printed = capsys.readouterr()
    assert (printed.out, "50%" in printed.err, bool(printed.err)) == ("", terminal, terminal)
