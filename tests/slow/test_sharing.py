"""Several commands at once on one store and one journal."""

import json
import signal
from pathlib import Path

import mlflow
import pytest

from pipeline.search.locks import file_lock
from tests import samples as tables
from tests.search.records import assert_in_step, load_study, options, statuses
from tests.slow.conftest import LONGEST_WAIT, wait_until

pytestmark = pytest.mark.slow


def result_of(process):
    out, err = process.communicate(timeout=LONGEST_WAIT)
    assert (process.returncode, err) == (0, "")
    return json.loads(out)


def test_four_different_commands_at_once_in_an_empty_folder_all_succeed(start):
    data = tables.save(tables.line())
    differences = [
        {"name": "line"},
        {"name": "same-search"},
        {"name": "line", "seed": 1},
        {"name": "line", "optimizer": "sgd"},
    ]
    processes = [start("run", data, *options(**each), "--json") for each in differences]
    results = [result_of(process) for process in processes]

    client = mlflow.MlflowClient(results[0]["tracking_uri"])
    assert statuses(client, "run") == {"FINISHED": 4}
    assert sorted(each["trials"]["reused"] for each in results) == [0, 0, 0, 6]
    for result in results:
        assert_in_step(load_study(result["study"]), client, 6)
    assert sorted(each["version"] for each in results) == [1, 1, 2, 3]
    assert "champion" in client.get_registered_model("line").aliases


def test_a_second_driver_is_refused_and_the_first_loses_nothing(start, cli):
    command = ["tune", tables.save(tables.line()), *options(epochs=500), "--json"]
    first, journal = start(*command), Path("optuna.journal").absolute()
    wait_until(lambda: journal.exists() and journal.read_text().count("mlflow_run_id") > 3)
    with file_lock(journal, "journal"):  # so that it is not frozen in the middle of a write
        first.send_signal(signal.SIGSTOP)

    second = cli(*command)
    assert second.status == 1
    assert "another process is running the study" in second.err
    assert cli("scale", "table.csv", "--target=y").status == 0  # it looks for dead runs

    client = mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    assert set(statuses(client, "trial")) <= {"RUNNING", "FINISHED"}
    first.send_signal(signal.SIGCONT)
    study = load_study(result_of(first)["study"])
    assert len(study.trials) == 6
    assert_in_step(study, client, 6)
