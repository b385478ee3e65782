"""What the MLflow UI is given: names, descriptions, links, and the numbers worth comparing."""

import json
import re
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from pipeline.commands import selection
from pipeline.present import descriptions
from pipeline.present.result import Listing, Result
from pipeline.serving.encoding import encode, features
from pipeline.tracking.example import made_up_row
from tests.samples import QUICK_OPTIONS, houses, line, save, task

DESCRIPTION = "mlflow.note.content"


def children(client, result):
    experiment = client.get_run(result["run_id"]).info.experiment_id
    return client.search_runs([experiment], f"tags.`mlflow.parentRunId` = '{result['run_id']}'")


def test_a_version_says_what_it_is_and_what_to_beware_of(cli, client):
    frame = houses().assign(
        tax=lambda rows: rows.price / 100,
        sold=pd.date_range("2020-01-01", periods=300).to_numpy()[np.arange(300) * 7 % 300],
        street=[f"street {number % 50}" for number in range(300)],
    )
    given = [save(frame, "houses.csv"), "--target=price", "--name=houses", "--model=linear"]
    first, second = (
        cli("run", *given, f"--lr={lr}", "--epochs=9", "--json").json for lr in (0.1, 0.01)
    )
    run = client.get_run(second["run_id"])
    assert run.info.run_name == "v2 linear lr=0.01 epochs=9 (price in houses)"
    assert not [name for name in run.data.metrics if name.startswith("gate")]
    assert second["metrics"]["gate_champion_rmse"] == pytest.approx(first["metrics"]["test_rmse"])
    assert not {"momentum", "nesterov", "storage", "validation_fraction"} & run.data.params.keys()

    model = client.get_logged_model(first["model_uri"].removeprefix("models:/"))
    assert model.name == "linear lr=0·1 epochs=9 (price in houses)"
    assert json.loads(model.tags["mlflow.modelVersions"]) == [{"name": "houses", "version": 1}]
    assert {each.dataset_name for each in model.metrics} == {"houses.csv"}
    version = client.get_model_version("houses", "1").description
    for page in (run.data.tags[DESCRIPTION], model.tags[DESCRIPTION], version):
        assert page.count('**Warning:** "tax" is almost a copy of the target') == 1
    for row in ("area| number", "garden| true or false", "side| category", "sold| date"):
        assert f"| {row}|" in version.replace("&emsp;|", "|")
    assert 'Predicts "price"' in client.get_registered_model("houses").description

    served = mlflow.pyfunc.load_model("models:/houses/1")
    example = served.input_example
    assert np.isfinite(served.predict(example)).all() and len(example) == 1
    assert example.merge(frame[["area", "side", "age"]]).empty

    checked = cli("evaluate", "models:/houses@champion", save(frame.assign(area=1.5)), "--json")
    run = client.get_run(checked.json["run_id"])
    assert run.info.run_name == "evaluate houses v1 on table.csv"
    assert run.data.params["model_version"] == "models:/houses/1"


def test_the_best_trial_is_marked_and_a_reused_study_is_linked(cli, client):
    given = ["tune", save(line()), "--target=y", "--model=linear", "--epochs=16", "--json"]
    first, second = (cli(*given, f"--trials={trials}").json for trials in (2, 10))
    trials = children(client, first) + children(client, second)
    [best] = [run for run in trials if "(best)" in run.info.run_name]
    assert float(best.data.params["lr"]) == second["params"]["lr"] != first["params"]["lr"]
    assert [run for run in trials if run.data.tags.get("best") == "true"] == [best]
    pruned = [run for run in trials if run.data.tags["state"] == "pruned"]
    assert pruned and pruned == [run for run in trials if "(pruned)" in run.info.run_name]
    page = client.get_run(second["run_id"]).data.tags[DESCRIPTION]
    assert f"reused from [runs:/{first['run_id']}](#/runs/{first['run_id']})" in page


def test_a_diverged_variant_says_so_and_its_curve_rises(cli, client):
    settings = "model = 'linear'\noptimizer = 'sgd'\nepochs = 1500\nfolds = 1"
    variants = "[variants.calm]\nlr = 0.1\nepochs = 5\n[variants.wild]\nlr = 50"
    Path("rates.toml").write_text(f"{settings}\n{variants}\n[generate]\nrows = 50")
    result = cli("run", "--config=rates.toml", "--json").json
    [failed] = [run for run in children(client, result) if run.info.status == "FAILED"]
    assert failed.info.run_name == "diverged: wild"
    assert failed.data.tags[DESCRIPTION].startswith("**Failed:** training diverged.")
    losses = [each.value for each in client.get_metric_history(failed.info.run_id, "train_loss")]
    assert len(losses) > 2 and max(losses) > 1e6 * min(losses)
    assert "val_rmse" not in failed.data.metrics  # its one finite point came before the rise
    parent = client.get_run(result["run_id"])
    assert "| wild&emsp;| diverged" in parent.data.tags[DESCRIPTION]
    assert len(parent.inputs.dataset_inputs) == 1


def test_the_made_up_row_can_be_read_however_the_table_was_spelt():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "cost": [f"{each:.2f} €".replace(".", ",") for each in rng.uniform(1, 9, 200)],
            "lap": [f"0:{each // 60:02}:{each % 60:02}" for each in rng.integers(60, 999, 200)],
            "day": [f"{each}/03/2024" for each in rng.integers(1, 29, 200)],
            "code": rng.choice(["007", "7", "x"], 200),
            "floor": rng.choice([1, 2, 5], 200),
            "y": rng.random(200),
        }
    )
    plan = task(frame, categorical=("floor",)).prepared.columns.plan
    matrix = encode(plan, pd.DataFrame([made_up_row(plan)]))
    known = encode(plan, frame)
    assert len(plan["columns"]) == 5
    assert ((known.min(0) <= matrix) & (matrix <= known.max(0))).all()
    levels = [place for place, each in enumerate(features(plan)) if " = " in each.name]
    assert matrix[0, levels].sum() == 2  # a known level of each category


def test_the_summary_links_to_the_run(cli, client):
    printed = cli("run", save(line()), "--target=y", *QUICK_OPTIONS).out
    experiment, run = re.search(
        r"/#/experiments/(\d+)/runs/(\w+)\?workflowType=m", printed
    ).groups()
    assert client.get_run(run).info.experiment_id == experiment


@pytest.mark.parametrize(("residual", "logged"), [(5.9e-16, 0.0), (1e-3, 1e-3)])
def test_only_round_off_becomes_zero(residual, logged):
    found = Result(metrics={"val_rmse": 2.0, "val_mean_residual": residual})
    assert selection.metrics(found)["val_mean_residual"] == logged
    tiny = Result(metrics={"val_rmse": 2e-15, "val_mean_residual": residual})
    assert selection.metrics(tiny)["val_mean_residual"] == residual


def test_a_description_keeps_names_as_text_and_fits_the_store():
    name = "<b>a|b</b> ![x](y) __z__ *w*"
    rows = [{"input": f"{name} {number}"} for number in range(40)]
    page = descriptions.of_run(Result(verdict=name, listings=[Listing("Inputs", rows)] * 3))
    assert 4000 < len(page) <= 5000 and not re.search(r"<|\[|__|\*w|a\|b", page)
