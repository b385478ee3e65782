"""The reports of real commands, in a real browser, on a desk and on a phone."""

import json
from contextlib import chdir
from pathlib import Path

import pytest
from mlflow import MlflowClient

from tests.samples import houses, save
from tests.slow.terminal import call

pytestmark = pytest.mark.slow
HOSTILE = "<script>document.title='run'</script> $面积$"
MODEL = "models:/houses/1"
FITTING = ["houses.csv", "--target=price", "--model=mlp", "--epochs=20"]
# Each command, and how many figures its report has at least.
COMMANDS = {
    "run": (["run", *FITTING, "--trials=4", "--name=houses"], 8),
    "evaluate": (["evaluate", MODEL, "new.csv", "--by=side"], 4),
    "correct": (["correct", MODEL, "new.csv"], 4),
    "study": (["train", *FITTING, "--config=study.toml"], 2),
}
SHOWN = "[...document.images].filter(image => image.offsetWidth)"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    found = {}
    with chdir(tmp_path_factory.mktemp("reports")):
        for name, frame in {"houses.csv": houses(), "new.csv": houses(seed=1)}.items():
            save(frame.assign(**{HOSTILE: frame.area**2}), name)
        Path("study.toml").write_text("lr = [0.01, 0.03, 0.1]")
        for name, (arguments, _) in COMMANDS.items():
            result = json.loads(call("pipeline", *arguments, "--json"))
            Path(name).mkdir()
            client = MlflowClient(result["tracking_uri"])
            file = client.download_artifacts(result["run_id"], "report.html", name)
            found[name] = Path(file).absolute().as_uri()
    return found


@pytest.mark.parametrize("width", [360, 390, 1200])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_report_opens_offline_and_fits_the_window(reports, page, command, width):
    page.context.set_offline(True)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(reports[command])
    verdict = page.locator(".verdict").bounding_box()
    assert verdict["y"] + verdict["height"] < 800
    for summary in page.locator("details:not([open]) summary").element_handles():
        summary.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    edges = page.evaluate(f"{SHOWN}.map(image => image.getBoundingClientRect().right)")
    assert len(edges) >= COMMANDS[command][1] and max(edges) <= width
    assert page.evaluate(f"{SHOWN}.every(image => image.naturalWidth)")


def test_the_machinery_is_folded_and_a_name_stays_text(reports, page):
    page.goto(reports["run"])
    assert page.title() == "run houses" and HOSTILE in page.locator("#importance").inner_text()
    assert not page.locator("#search table").is_visible()
    page.get_by_role("link", name="How it was made").click()
    page.get_by_text("The search", exact=True).click()
    assert page.locator("#search tbody tr:visible").count() == 4
