"""Writing runs, ending them truthfully, and reading them back."""

import math
import subprocess
import sys
from pathlib import Path

import mlflow
import psutil
import pytest

from pipeline.errors import PipelineError
from pipeline.tracking.failures import StoreError
from pipeline.tracking.ownership import MACHINE, PROCESS, end_abandoned, owner_tags
from pipeline.tracking.runs import (
    download,
    experiment_from_environment,
    get_run,
    list_runs,
    start_run,
)
from pipeline.tracking.store import open_store


@pytest.fixture
def store(client):
    return open_store()


def test_a_batch_is_read_back_with_no_password_and_no_infinity(store):
    with start_run(store, "houses", "first", "run") as run:
        run.log(
            {"hidden": (64, 32), "storage": "postgresql://me:hush@db/x"},
            {"val_rmse": 0.2, "huge": math.inf},
            {"val_rmse": [(0, 0.9), (5, 0.2), (10, 0.4)]},
        )
    found = get_run(store, f"runs:/{run.id}")
    assert (found.name, found.experiment, found.status) == ("first", "houses", "FINISHED")
    assert found.params == {"hidden": "64,32", "storage": "postgresql://me:***@db/x"}
    assert found.metrics == {"val_rmse": 0.2}


@pytest.mark.parametrize(("error", "status"), [(KeyError, "FAILED"), (KeyboardInterrupt, "KILLED")])
def test_a_run_that_did_not_finish_says_so(store, error, status):
    with (
        pytest.raises(error),
        start_run(store, "houses", "first", "run") as run,
        run.child("inner", "variant") as child,
    ):
        raise error
    assert {get_run(store, each.id).status for each in (run, child)} == {status}


def test_a_run_nests_under_the_callers_own_and_leaves_it_open(store):
    with mlflow.start_run() as outer:
        with start_run(store, "houses", "first", "run") as run:
            pass
        assert get_run(store, outer.info.run_id).status == "RUNNING"
    assert get_run(store, run.id).tags["mlflow.parentRunId"] == outer.info.run_id


def test_a_launchers_run_is_adopted_with_its_own_spelling_of_parameters(store, client, monkeypatch):
    launched = client.create_run("0").info.run_id
    client.log_param(launched, "lr", "1e-1")
    monkeypatch.setenv("MLFLOW_RUN_ID", launched)
    with start_run(store, "houses", "first", "run") as run:
        run.log({"lr": 0.1, "epochs": 3})
    found = get_run(store, launched)
    assert (found.name, found.params) == ("first", {"lr": "1e-1", "epochs": "3"})


def test_a_deleted_experiment_is_named_with_the_way_back(store, client):
    client.delete_experiment(number := client.create_experiment("houses"))
    with pytest.raises(PipelineError, match=f"was deleted.*restore --experiment-id {number}"):
        start_run(store, "houses", "first", "run")


def test_the_next_command_ends_only_the_runs_of_this_machines_dead_processes(store, client):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        started = psutil.Process(process.pid).create_time() - psutil.boot_time()
        process.kill()
    dead = f"{process.pid} {started:.0f}"
    owners = {
        "dead": {PROCESS: dead},
        "same ID": {PROCESS: f"{psutil.Process().pid} -100"},
        "alive": {},
        "elsewhere": {PROCESS: dead, MACHINE: "other"},
    }
    houses = client.create_experiment("houses")
    runs = {
        name: client.create_run(houses, tags={"kind": "run", **owner_tags(), **tags}).info.run_id
        for name, tags in owners.items()
    }
    end_abandoned(store, "houses")
    found = [get_run(store, run).status for run in runs.values()]
    assert found == ["KILLED", "KILLED", "RUNNING", "RUNNING"]


def test_listing_leaves_out_trials_and_unfinished_runs(store):
    with start_run(store, "houses", "first", "run") as run:
        run.open_child("trial 0", "trial").end()
        run.open_child("broken", "variant").end("FAILED")
    assert [each.name for each in list_runs(store, "houses")] == ["first"]
    with pytest.raises(PipelineError, match='Did you mean "houses"'):
        list_runs(store, "huoses")


def test_an_artifact_comes_back_and_a_missing_one_is_none(store):
    Path("made").mkdir()
    Path("made/note.txt").write_text("kept")
    with start_run(store, "50% of houses", "first", "run") as run:
        run.log_folder(Path("made"))
    assert download(store, run.id, "note.txt", Path("got")).read_text() == "kept"
    assert download(store, run.id, "other.txt", Path("got")) is None


@pytest.mark.parametrize(
    ("uri", "message"), [("runs:/abc", "is not a run"), ("0" * 32, "there is no")]
)
def test_an_unknown_run_is_refused(store, uri, message):
    with pytest.raises(PipelineError, match=message):
        get_run(store, uri)


def test_an_artifact_store_that_cannot_work_is_found_as_the_run_starts(store, client, monkeypatch):
    monkeypatch.setitem(
        sys.modules, "boto3", None
    )  # as if not installed, so nothing is connected to
    number = client.create_experiment("houses", "s3://bucket/houses")
    with pytest.raises(StoreError, match='needs the Python package "boto3"'):
        start_run(store, "houses", "first", "run")
    assert [run.info.status for run in client.search_runs([number])] == ["FAILED"]


def test_an_error_of_any_class_from_a_store_is_a_store_error(store):
    class TokenExpiredError(Exception):
        pass

    def upload():
        raise TokenExpiredError("the token has expired")

    with pytest.raises(StoreError, match="the token has expired"):
        store.call(upload)


def test_one_experiment_is_searched_without_listing_the_others(store, monkeypatch):
    with start_run(store, "houses", "first", "run"):
        pass
    monkeypatch.setattr(store.client, "search_experiments", None)
    end_abandoned(store, "houses")
    assert [each.name for each in list_runs(store, "houses")] == ["first"]


def test_many_experiments_are_listed_newest_first(store, monkeypatch):
    monkeypatch.setattr("pipeline.tracking.runs.EXPERIMENTS_PER_SEARCH", 2)
    for number, experiment in enumerate("abca"):
        with start_run(store, experiment, str(number), "run"):
            pass
    assert [each.name for each in list_runs(store, None)] == ["3", "2", "1", "0"]


def test_the_environment_chooses_an_experiment_by_name_or_id(store, client, monkeypatch):
    assert experiment_from_environment(store) is None
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client.create_experiment("houses"))
    assert experiment_from_environment(store) == "houses"
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "flats")
    with pytest.raises(PipelineError, match="Unset one of them"):
        experiment_from_environment(store)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "77")
    with pytest.raises(PipelineError, match="no such experiment"):
        experiment_from_environment(store)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID")
    assert experiment_from_environment(store) == "flats"
