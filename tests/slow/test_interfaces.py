"""The MLflow UI and optuna-dashboard, in a real browser."""

import json
import re
from contextlib import chdir
from pathlib import Path

import pytest
from mlflow import MlflowClient
from PIL import Image

from tests.samples import houses, save
from tests.slow.terminal import call, serving

pytestmark = pytest.mark.slow
HOSTILE = "<script>document.title='run'</script> $面积$"
PLOT = "[...document.querySelectorAll('.js-plotly-plot')].find(plot => plot.offsetWidth)"
RUN = "v1 mlp epochs=40 trials=8 (price in houses)"
TRIAL = r"trial \d( \(\w+\))? lr="


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("interfaces")


@pytest.fixture(scope="module")
def result(folder):
    with chdir(folder):
        frame = houses()
        data = save(frame.assign(**{HOSTILE: frame.price / 100}), "houses.csv")
        options = ["--target=price", "--name=houses", "--model=mlp", "--trials=8", "--epochs=40"]
        return json.loads(call("pipeline", "run", data, *options, "--json"))


@pytest.fixture(scope="module")
def runs(result):
    """The experiment's ID, and its trials."""
    client = MlflowClient(result["tracking_uri"])
    experiment = client.get_experiment_by_name("houses").experiment_id
    return experiment, client.search_runs([experiment], "tags.kind = 'trial'")


@pytest.fixture(scope="module")
def ui(folder, result):
    with serving("mlflow", "ui", "--workers=1", cwd=folder) as url:
        yield f"{url}/#"


def download(result, artifact):
    client = MlflowClient(result["tracking_uri"])
    return Path(client.download_artifacts(result["run_id"], artifact, "."))


def test_trials_fold_under_their_parent(ui, runs, page):
    page.goto(f"{ui}/experiments/{runs[0]}/runs")
    page.get_by_role("link", name=RUN).first.wait_for()
    trials = page.get_by_role("link", name=re.compile(TRIAL))
    assert trials.count() == 0
    page.locator(".ag-row").get_by_role("button").first.click()
    trials.nth(7).wait_for()
    assert (
        trials.filter(has_text="(best)").count() == 1 <= trials.filter(has_text="(pruned)").count()
    )


def test_the_runs_page_shows_its_warning_as_text_and_links_to_its_version(ui, runs, result, page):
    page.goto(f"{ui}/experiments/{runs[0]}/runs/{result['run_id']}?workflowType=machine_learning")
    page.get_by_text(f'Warning: "{HOSTILE}" is almost a copy of the target').wait_for()
    link = page.get_by_role("link", name="models:/houses/1")
    assert link.get_attribute("href") == "#/models/houses/versions/1"
    page.goto(f"{ui}/runs/{result['run_id']}")  # as a description links to another run
    page.get_by_role("heading", name=RUN).wait_for()


def test_the_logged_model_shows_its_version_data_and_inputs(ui, runs, result, page):
    page.goto(f"{ui}/experiments/{runs[0]}/models/{result['model_uri'].removeprefix('models:/')}")
    page.get_by_role("row", name=re.compile(r"garden\s+true or false")).wait_for()
    page.get_by_text(re.compile(r"houses\.csv \(#?\w+\)")).first.wait_for()
    page.locator("a[href$='/models/houses/versions/1']").wait_for()
    assert page.get_by_text("Not registered").count() == 0


def test_the_compare_view_plots_the_rate_against_the_error(ui, runs, page):
    experiment, trials = runs
    ids = json.dumps([run.info.run_id for run in trials])
    page.goto(f'{ui}/compare-runs?runs={ids}&experiments=["{experiment}"]')
    page.get_by_role("tab", name="Scatter Plot").click()
    page.get_by_role("tabpanel").get_by_role("combobox").last.click()
    page.get_by_role("option", name="val_rmse").click()
    page.locator(".ytitle", has_text="val_rmse").wait_for()
    assert page.locator(".xtitle").text_content() == "lr"
    plotted = sum("val_rmse" in run.data.metrics for run in trials)
    assert page.evaluate(f"{PLOT}.data.flatMap(trace => trace.y).length") == plotted > 4


def test_curves_overlay(ui, runs, page):
    experiment, trials = runs
    ids = json.dumps([run.info.run_id for run in trials if run.info.status == "FINISHED"][:3])
    keys = 'metric="val_rmse"&plot_metric_keys=["val_rmse"]&x_axis=step'
    page.goto(f'{ui}/metric?runs={ids}&experiments=["{experiment}"]&{keys}')
    legend = page.get_by_text(re.compile(TRIAL + r"\S+ \(val_rmse\)"))
    legend.nth(2).wait_for()
    assert legend.count() == 3


def test_the_report_and_a_figure_open_among_the_artifacts(ui, runs, result, page):
    artifacts = f"{ui}/experiments/{runs[0]}/runs/{result['run_id']}/artifacts"
    page.goto(f"{artifacts}/report.html")
    assert page.frame_locator("iframe").locator(".verdict").inner_text() == result["verdict"]
    page.get_by_text("figures", exact=True).click()
    page.get_by_text("search.png").click()
    width = Image.open(download(result, "figures/search.png")).width
    page.wait_for_function(f"[...document.images].some(image => image.naturalWidth == {width})")


def test_a_version_leads_back_to_its_run_and_its_data(ui, page):
    page.goto(f"{ui}/models/houses/versions/1")
    page.get_by_text("champion").first.wait_for()
    page.get_by_text("is almost a copy of the target").wait_for()
    page.get_by_role("link", name=RUN).click()
    page.get_by_text(re.compile(r"houses\.csv \(\w+\)")).wait_for()


def test_the_study_opens_in_optuna_dashboard(folder, result, page):
    with serving("optuna-dashboard", "optuna.journal", cwd=folder) as url:
        page.goto(url)
        page.get_by_text(result["study"]).click()
        plot = "document.querySelector('#graph-intermediate-values')"
        page.wait_for_function(f"{plot}?.data?.length > 4")
        assert page.evaluate(f"Math.max(...{plot}.data.map(trace => trace.y.length))") > 3
        page.locator("#graph-timeline").get_by_text("Pruned").wait_for()
