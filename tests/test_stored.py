"""What an earlier release stored still opens. A sample in stored/ is never made again.

Each holds what `pipeline run --config experiment.toml` left behind, a generated folder, and the
model's predictions for the table.
"""

import json
import shutil
import tomllib
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from pipeline.tracking.package import load_model

SAMPLES = sorted((Path(__file__).parent / "stored").glob("*.zip"))


@pytest.fixture(autouse=True, params=SAMPLES, ids=lambda path: path.stem)
def sample(request, empty_folder):
    shutil.unpack_archive(request.param)


def test_the_model_predicts_as_it_did_through_this_code_and_its_own(cli, client):
    expected = pd.read_csv("expected.csv")
    assert (
        cli("predict", "model", "table.csv", "--coverage", 0.9, "--output", "now.csv").status == 0
    )
    np.testing.assert_allclose(pd.read_csv("now.csv"), expected, atol=0.01)
    own = mlflow.pyfunc.load_model("model").predict(pd.read_csv("table.csv"), {"coverage": 0.9})
    np.testing.assert_allclose(own, expected, atol=0.01)


def test_the_seen_rows_are_still_known_and_the_model_can_be_corrected(cli, client):
    tested = int(Path("test_rows.txt").read_text())
    corrected = cli("correct", "model", "table.csv", "--json").json
    assert corrected["rows"] == {"read": 120, "used": tested, "seen": 120 - tested}


def test_a_new_correction_replaces_the_stored_one_and_both_models_are_judged(cli, client):
    expected = pd.read_csv("expected.csv")["prediction"]
    table, target = pd.read_csv("table.csv"), load_model(Path("model"), "model").plan["target"]
    table.assign(**{target: expected + 1000}).to_csv("trusted.csv", index=False)
    assert cli("register", "model", "--name=kept").status == 0
    corrected = cli("correct", "models:/kept@champion", "trusted.csv", "--name=kept", "--json").json
    assert str(client.get_model_version_by_alias("kept", "champion").version) == "2"
    served = mlflow.pyfunc.load_model(corrected["model_uri"])
    assert "onnx" in served.metadata.flavors and "ONNX" not in str(corrected)
    np.testing.assert_allclose(served.predict(table), expected + 1000, atol=0.01)
    judged = cli("evaluate", "model", "trusted.csv", "--json").json
    assert judged["metrics"]["eval_rmse"] == pytest.approx(1000, abs=0.01)


def test_the_model_takes_a_correction_by_a_column_that_it_never_had(cli, client):
    table, target = pd.read_csv("table.csv"), load_model(Path("model"), "model").plan["target"]
    table["lab"] = np.resize(["a", "b"], len(table))
    expected = 2 * pd.read_csv("expected.csv")["prediction"] + 500 * (table["lab"] == "a")
    table.assign(**{target: expected}).to_csv("trusted.csv", index=False)
    corrected = cli("correct", "model", "trusted.csv", "--by=lab", "--json").json
    assert corrected["correction"] == {"form": "line", "by": "lab"}
    served = mlflow.pyfunc.load_model(corrected["model_uri"])
    np.testing.assert_allclose(served.predict(table), expected, atol=0.05)


def test_the_experiment_file_extends_its_study(cli, client):
    before = tomllib.loads(Path("experiment.toml").read_text())["trials"]
    result = cli("tune", "--config", "experiment.toml", "--trials", before + 1, "--json").json
    assert result["trials"] == {"finished": before + 1, "reused": before}


def test_a_run_still_hands_on_its_split_and_its_best_values(cli, client):
    run = client.create_run("0").info.run_id
    client.log_artifacts(run, "artifacts")
    result = cli("train", "table.csv", "--from", f"runs:/{run}", "--json").json
    assert result["rows"]["test"] == int(Path("test_rows.txt").read_text())
    assert str(result["params"]["lr"]) in Path("artifacts/handoff.json").read_text()


def test_generated_data_keeps_its_truth(cli, client):
    result = cli("train", "noisy/data.csv", "--target=y", "--model=linear", "--json").json
    assert result["metrics"]["truth_mae"] == pytest.approx(4, abs=0.1)


def test_the_model_explains_its_predictions(cli, client):
    assert cli("predict", "model", "table.csv", "--explain", "--output", "now.csv").status == 0
    found, expected = pd.read_csv("now.csv"), pd.read_csv("expected.csv")["prediction"]
    np.testing.assert_allclose(found.iloc[:, 1:].sum(axis=1), expected, atol=0.01)
    assert found["baseline"][0] == pytest.approx(expected.mean(), abs=0.2 * expected.std())


def test_a_run_repeats_from_its_request_or_else_the_name_of_its_data(cli, client):
    run = client.create_run("0", tags={"version.pipeline": "0.0.1"}).info.run_id
    client.log_artifacts(run, "artifacts")
    client.log_param(run, "data", "table.csv")
    result = cli("run", "--from", f"runs:/{run}", "--json").json
    assert result["rows"]["test"] == int(Path("test_rows.txt").read_text())
    best = json.loads(Path("artifacts/handoff.json").read_text())["best"]
    assert result["params"]["lr"] == best["lr"]
    has_request = Path("artifacts/request.json").exists()
    assert ("pipeline was 0.0.1" in str(result["notes"])) != has_request
