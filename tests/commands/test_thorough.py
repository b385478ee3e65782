"""--effort through the commands: the study, the handoff, the registered blend and variants."""

from pathlib import Path

import mlflow
import numpy as np
import pytest

from tests.samples import QUICK_OPTIONS, houses, line, save

SMALL = ["--target=price", "--effort=thorough", "--model=mlp", "--epochs=6", "--folds=2"]


def test_a_study_extends_and_its_blend_is_handed_on_registered_and_repeated(cli, client):
    data = save(frame := houses())
    cli("tune", data, *SMALL, "--trials=4")
    tuned = cli("tune", data, *SMALL, "--trials=12", "--json").json
    assert tuned["trials"] == {"finished": 12, "reused": 4}
    ran = cli("run", data, *SMALL, "--trials=12", "--name=blend", "--json").json
    assert ran["trials"] == {"finished": 12, "reused": 12}
    assert len(ran["ensemble"]) > 1
    assert sum(part["share"] for part in ran["ensemble"]) == pytest.approx(1)

    served = mlflow.pyfunc.load_model("models:/blend@champion")
    assert "onnx" in served.metadata.flavors
    assert np.std(np.ravel(served.predict(frame)) - frame["price"]) < frame["price"].std() / 5
    for command in (["train", data, "--from"], ["run", "--from"]):
        source = tuned if command[0] == "train" else ran
        again = cli(*command, f"runs:/{source['run_id']}", "--json").json
        assert again["ensemble"] == ran["ensemble"]
        assert again["metrics"]["test_rmse"] == ran["metrics"]["test_rmse"]

    quick = cli(
        "train", data, "--from", f"runs:/{tuned['run_id']}", "--effort=quick", "--json"
    ).json
    assert "ensemble" not in quick and "had another --effort" in str(quick["notes"])


def test_tune_says_that_it_is_quick_that_skips_the_search(cli, client):
    said = cli("tune", save(line()), "--target=y", "--model=linear", "--effort=quick").out
    assert "--effort quick" in said and "--trials" in said and "you gave" not in said


def test_efforts_are_ranked_on_the_validation_rows_that_they_share(cli, client):
    save(line(1500))
    Path("efforts.toml").write_text('target = "y"\neffort = ["quick", "normal"]')
    ran = cli("run", "table.csv", "--config=efforts.toml", *QUICK_OPTIONS, "--json").json
    assert ran["params"]["best_variant"] and "rows that all of them share" in str(ran["notes"])
    # Both reach least squares, so on the same rows they score alike.
    quick, normal = (each["metrics"]["val_rmse"] for each in ran["variants"])
    assert quick == pytest.approx(normal, rel=1e-3)
