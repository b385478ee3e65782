"""The commands on a store that was copied, moved or rearranged with plain MLflow."""

import shutil
from contextlib import chdir
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd

from tests import samples as tables


def train(cli, name, offset=0.0):
    data = tables.save(tables.line(offset=offset))
    return cli("run", data, "--target=y", *tables.QUICK_OPTIONS, f"--name={name}", "--json").json


def assert_gives_the_line(cli, uri):
    rows = tables.save(pd.DataFrame({"x": [0.0, 1.0]}), "rows.csv")
    outcome = cli("predict", uri, rows, "--output=predicted.csv")
    assert outcome.status == 0, outcome.err
    np.testing.assert_allclose(pd.read_csv("predicted.csv")["prediction"], [1, 3], atol=0.1)


def test_a_copied_folder_trains_and_predicts_without_its_original(cli, blank_store):
    Path("a").mkdir()
    shutil.copy(blank_store, "a")
    with chdir("a"):
        train(cli, "line")
    copy = shutil.copytree("a", "50% of 'é' #2")
    before = sorted(Path("a").rglob("*"))
    with chdir(copy):
        assert train(cli, "line")["version"] == 2
    assert sorted(Path("a").rglob("*")) == before

    shutil.rmtree("a")
    with chdir(Path(copy).rename("moved")):
        for version in (1, 2):
            assert_gives_the_line(cli, f"models:/line/{version}")
        plain = mlflow.pyfunc.load_model("models:/line/1")
        np.testing.assert_allclose(plain.predict(pd.DataFrame({"x": [0.5]})), 2, atol=0.1)


def test_a_version_keeps_its_files_and_seen_rows_when_its_old_name_is_reused(cli, client):
    first = train(cli, "old")
    client.copy_model_version("models:/old/1", "live")
    client.create_model_version("live", client.get_model_version_download_uri("old", "1"))
    client.delete_registered_model("old")
    train(cli, "old", offset=5)
    for uri in ("models:/live/1", "models:/live/2"):
        assert_gives_the_line(cli, uri)
        evaluated = cli("evaluate", uri, tables.save(tables.line()), "--json").json
        assert evaluated["rows"]["used"] == first["rows"]["test"]
