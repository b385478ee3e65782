"""--effort thorough through the commands: its study, its handoff and its registered blend."""

import mlflow
import numpy as np
import pytest

from tests.samples import houses, save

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
