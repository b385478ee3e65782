"""`run --from`: a run again from its record, or a word on what has changed."""

import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import optuna
import pytest
import torch
from optuna.storages.journal import JournalFileBackend

import pipeline
from pipeline.errors import PipelineError
from tests.samples import QUICK, QUICK_OPTIONS, houses, line, save

SEARCH = ["--target=y", "--model=linear", "--epochs=5", "--folds=2", "--trials=2"]
NETWORK = """import torch
from own_layers import WIDTH

def make(inputs):
    return torch.nn.Sequential(torch.nn.Linear(inputs, WIDTH), torch.nn.Linear(WIDTH, 1))
"""


def repeat(cli, first, *more):
    return cli("run", *more, "--from", f"runs:/{first['run_id']}", "--json").json


def changes(result):
    return [note.partition(": ")[2] for note in result["notes"] if note.startswith("Since the run")]


def test_a_run_repeats_after_its_study_has_gone_on_and_its_folder_has_moved(
    cli, blank_store, monkeypatch, tmp_path
):
    (tmp_path / "old/data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "old")
    shutil.copyfile(blank_store, "mlflow.db")
    given = [save(line(), "data/t.csv"), *SEARCH, "--reference", save(line(20, 1, 0), "exact.csv")]
    first = cli("run", *given, "--name=line", "--json").json
    longer = cli("tune", *given[:-2], "--trials=8", "--json").json
    assert longer["params"]["lr"] != first["params"]["lr"]

    shutil.copytree(tmp_path / "old", tmp_path / "new")
    save(line(seed=9), "data/t.csv")  # the copy must read its own
    monkeypatch.chdir(tmp_path / "new")
    again = repeat(cli, first)
    assert again["metrics"] == first["metrics"] and not changes(again)
    assert again["repeat"] == {"of": first["run_id"], "same_model": True}
    assert "version" not in again and again["params"]["experiment"] == "line"

    save(line(rows=210), "data/t.csv")
    save(line(20, 2, 0), "exact.csv")
    changed = repeat(cli, again)
    assert changes(changed) == [
        "the data of t.csv has changed (200 rows then, 210 now).",
        "the trusted rows have changed.",
    ]
    assert not changed["repeat"]["same_model"] and changed["study"] not in (None, first["study"])

    Path("data/t.csv").unlink()
    lost = cli("run", "--from", f"runs:/{again['run_id']}")
    assert lost.status == 1 and "t.csv, which is no longer there" in lost.err


def test_it_names_other_options_libraries_and_threads(cli, client, monkeypatch):
    first = cli("train", save(line()), "--target=y", "--model=linear", "--epochs=5", "--json").json
    threads = torch.get_num_threads()
    monkeypatch.setattr("pipeline.commands.recording.__version__", "99")
    torch.set_num_threads(threads + 1)
    try:
        again = repeat(cli, first, "--epochs=6")
    finally:
        torch.set_num_threads(threads)
    assert changes(again) == [
        "--epochs was 5, and is 6.",
        f"pipeline was {pipeline.__version__}, and is 99.",
        f"the thread count (OMP_NUM_THREADS) was {threads}, and is {threads + 1}.",
    ]
    assert again["study"] is None  # `train` did not search either


@pytest.mark.parametrize(
    "data",
    [
        "[generate]\nrows = 100\nnoise_mean = 2",
        f"target = 'y'\n[data]\ncolumns = ['x', 'y']\nrows = {line(40).to_numpy().tolist()}",
    ],
    ids=["generated", "inline"],
)
def test_variants_repeat_without_their_experiment_file(cli, client, data):
    Path("s.toml").write_text(f"model = 'linear'\nepochs = 5\nfolds = 1\nlr = [0.1, 0.2]\n{data}")
    first = cli("run", "--config=s.toml", "--json").json
    Path("s.toml").unlink()
    again = repeat(cli, first)
    scores = [{v["name"]: v["metrics"] for v in each["variants"]} for each in (first, again)]
    assert scores[0] == scores[1] and again["repeat"]["same_model"] and not changes(again)
    assert repeat(cli, first["variants"][0])["metrics"] == scores[0]["lr=0.1"]


def test_repeats_repeat_together_or_alone(cli, client):
    first = cli("run", save(line()), *SEARCH, "--folds=1", "--repeats=2", "--json").json
    assert repeat(cli, first)["repeat"]["same_model"]
    [second] = client.search_runs(["1"], "params.training_seed = '1' AND tags.kind = 'variant'")[:1]
    assert repeat(cli, {"run_id": second.info.run_id})["repeat"]["same_model"]


def test_a_frame_must_be_given_again(cli, client):
    first = pipeline.run(houses(), "price", **QUICK)
    with pytest.raises(PipelineError, match=r"read a table in Python.*pipeline run FILE --from"):
        pipeline.run(repeat=f"runs:/{first.run_id}")
    assert repeat(cli, first.to_dict(), save(houses()))["repeat"]["same_model"]


@pytest.mark.slow
def test_an_edit_to_any_file_of_the_users_network_is_on_record(cli, client, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("own_net.py").write_text(NETWORK)
    Path("own_layers.py").write_text("WIDTH = 2\n")
    given = [save(line()), *SEARCH, "--model=own_net:make", "--folds=1"]
    try:
        first = cli("run", *given, "--json").json
        named = cli("tune", *given, "--study=mine", "--trials=1", "--json").json
        Path("own_layers.py").write_text("WIDTH = 16\n")
        assert cli("tune", *given, "--json").json["study"] == first["study"]  # Python runs the old
        del sys.modules["own_net"], sys.modules["own_layers"]
        importlib.invalidate_caches()
        again = repeat(cli, first)
        refused = cli("tune", *given, "--study=mine")

        storage = optuna.storages.JournalStorage(JournalFileBackend("optuna.journal"))
        study = optuna.load_study(study_name=named["study"], storage=storage)
        record = study.user_attrs["pipeline"]
        del record["subject"]["code"]  # as the first release wrote it
        study.set_user_attr("pipeline", record)
        assert cli("tune", *given, "--study=mine", "--trials=1").status == 0
    finally:
        for name in ("own_net", "own_layers"):
            sys.modules.pop(name, None)
    assert again["study"] != first["study"] and "was run with other code" in refused.err
    assert changes(again)[0].startswith("own_layers.py has been edited")
    code = Path(client.download_artifacts(first["run_id"], "code", "."))
    kept = {file.name: file.read_text() for file in code.iterdir()}
    assert kept == {"own_net.py": NETWORK, "own_layers.py": "WIDTH = 2\n"}
    ranked = cli("compare", "--json").json["groups"][0]["ranked"]
    assert len({each["settings"]["code_digest"] for each in ranked}) == 2


def test_the_commit_and_the_source_are_recorded_but_no_path_is_passed_on(cli, client, tmp_path):
    def git(*words):
        author = ["-c", "user.name=tests", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *author, *words], text=True).strip()

    def tags():
        result = cli("scale", "table.csv", "--target=y", "--json").json
        found = client.get_run(result["run_id"]).data.tags
        return [found.get(f"mlflow.source.git.{name}") for name in ("commit", "dirty")]

    git("init")
    git("add", save(line()))
    assert tags() == [None, None]
    git("commit", "-m", "Add the table")
    assert tags() == [git("rev-parse", "HEAD"), "false"]
    save(line(seed=1))
    assert tags() == [git("rev-parse", "HEAD"), "true"]

    result = cli("run", tmp_path / "table.csv", "--target=y", *QUICK_OPTIONS, "--json").json
    dataset = client.get_run(result["run_id"]).inputs.dataset_inputs[0].dataset
    assert json.loads(dataset.source) == {"uri": str(tmp_path / "table.csv")}
    passed_on = [*Path("mlruns").rglob("report.html"), *Path("mlruns").glob("*/models/**/*.*")]
    assert len(passed_on) > 5
    assert not [each for each in passed_on if str(tmp_path).encode() in each.read_bytes()]
