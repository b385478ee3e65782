"""predict starts on a guess of the model, and writes only what the store then confirms."""

import io
from concurrent.futures import Executor, Future
from pathlib import Path

import pandas as pd
import pytest

from pipeline.commands.context import Context
from pipeline.commands.predict import predict
from pipeline.errors import PipelineError
from pipeline.settings import Settings
from pipeline.tracking.guessing import guess_folder
from pipeline.tracking.location import locate_model
from tests.samples import QUICK_OPTIONS, line, save


class Late(Executor):
    """Does nothing until its answer is waited for, like a process that is still importing."""

    def submit(self, action, *arguments):
        class Answer(Future):
            def result(self):
                if not self.done():
                    self.set_result(action(*arguments))
                return super().result()

        return Answer()


def train(cli, table):
    return cli("train", save(table), "--target=y", "--name=m", *QUICK_OPTIONS, "--json").json


def predicted(uri, rows):
    stream, file = io.BytesIO(), Path(save(rows, "new.csv"))
    predict(uri, file, None, None, False, False, stream, Settings(), Context(storing=Late()))
    return pd.read_csv(io.BytesIO(stream.getvalue()))["prediction"].tolist()


def test_each_way_to_name_a_model_is_guessed_as_mlflow_finds_it(cli, client):
    first, second = train(cli, line()), train(cli, line(seed=1))
    names = ["m/1", "m/2", "m/latest", "m@champion"]
    uris = [*(f"models:/{each}" for each in names), first["model_uri"], f"runs:/{second['run_id']}"]
    found = [locate_model(uri, Path()).folder for uri in uris]
    assert [guess_folder(uri) for uri in uris] == found
    assert len(set(found)) == 2
    unknown = ["models:/m/3", "models:/m@", "models:/m\udce9/1", "runs:/", "m"]
    assert set(map(guess_folder, unknown)) == {None}


def test_no_store_and_a_damaged_one_give_no_guess():
    assert guess_folder("models:/m/1") is None
    assert list(Path().iterdir()) == []
    Path("mlflow.db").write_text("not a database" * 100)
    assert guess_folder("models:/m/1") is None


def test_a_guess_that_is_out_of_date_leaves_no_trace(cli, client, monkeypatch):
    train(cli, line())
    train(cli, line(offset=100))
    train(cli, line().rename(columns={"x": "z"}))
    rows, uri = pd.DataFrame({"x": [0.0, 1.0]}), "models:/m/2"
    for guessed in (1, 2, 3):  # other predictions, the same, and an error of its own
        folder = locate_model(f"models:/m/{guessed}", Path()).folder
        monkeypatch.setattr("pipeline.commands.predict.guess_folder", lambda _, own=folder: own)
        assert predicted(uri, rows) == pytest.approx([101, 103], abs=0.1)

    with pytest.raises(PipelineError, match='no column "z"'):
        predicted("models:/m/3", rows)
    client.delete_model_version("m", "3")
    with pytest.raises(PipelineError, match="no version"):
        predicted("models:/m/3", rows.rename(columns={"x": "z"}))
