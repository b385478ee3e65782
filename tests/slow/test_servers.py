"""An MLflow server and Optuna on PostgreSQL, in health and in trouble."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import mlflow
import pytest
import sqlalchemy

from pipeline.errors import PipelineError
from pipeline.search.study import own_study
from pipeline.tracking.store import open_store
from tests import samples as tables
from tests.search.records import (
    all_runs,
    assert_in_step,
    assert_predicts,
    load_study,
    once,
    options,
    run_with,
)
from tests.slow.conftest import LONGEST_WAIT, LOOPBACK, PASSWORD

pytestmark = pytest.mark.slow


@pytest.fixture
def data():
    return tables.save(tables.line())


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    monkeypatch.setattr("pipeline.search.study.PATIENCE_SECONDS", 1)


def outage(service):
    """It stops now, and comes back by itself."""
    service.stop()
    threading.Timer(2, service.start).start()


def test_the_stages_work_on_servers_and_store_no_password(server, postgres, data, start, cli):
    storage = postgres.new_database()
    given = options(storage=storage, study="whole")
    whole = start("run", data, *given, "--name=line")  # a process of its own draws the report
    printed = "".join(whole.communicate(timeout=LONGEST_WAIT))
    assert whole.returncode == 0, printed
    tuned = cli("tune", data, *options(storage=storage, study="whole", trials=8), "--json")
    trained = cli("train", data, "--from", f"runs:/{tuned.json['run_id']}", "--json")
    fresh = tables.save(tables.line(seed=1), "fresh.csv")
    for outcome in [
        tuned,
        trained,
        cli("register", trained.json["model_uri"], "--name=line", "--data", fresh),
        cli("correct", "models:/line@champion", fresh),
        cli("evaluate", "models:/line/2", fresh),
        cli("predict", "models:/line@champion", fresh),
        cli("compare", "--name=line"),
    ]:
        assert outcome.status == 0, outcome.err
        printed += outcome.out + outcome.err

    assert_in_step(load_study("whole", storage), mlflow.MlflowClient(), 8)
    assert_predicts("models:/line@champion")
    assert sorted(path.name for path in Path().iterdir()) == ["fresh.csv", "table.csv"]
    files = [path for path in server.artifacts.rglob("*") if path.is_file()]
    assert {"report.html", "handoff.json", "MLmodel"} <= {path.name for path in files}
    stored = postgres.dump(server.database) + postgres.dump(storage)
    assert "tester:***@" in stored and "tester:***@" in printed
    assert PASSWORD not in printed + stored
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == []


def test_mlflow_can_be_on_postgres_with_no_server_between(postgres, data, cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", database := postgres.new_database())
    outcome = cli("run", data, *options(name="line", storage=postgres.new_database()), "--json")
    assert outcome.json["promoted"]
    assert_predicts("models:/line@champion")
    assert PASSWORD not in outcome.out + outcome.err + postgres.dump(database)
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("variable", ["MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"])
def test_an_older_schema_on_postgres_is_left_as_it_is(postgres, data, cli, monkeypatch, variable):
    monkeypatch.setenv(variable, database := postgres.new_database())
    open_store()
    with sqlalchemy.create_engine(database, poolclass=sqlalchemy.NullPool).begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '400f98739977'")
        connection.exec_driver_sql("DROP TABLE webhook_events")
    for outcome in (cli("compare"), cli("run", data, *options())):
        assert outcome.status == 1
        assert "pg_dump" in outcome.err and "mlflow db upgrade" in outcome.err
        assert PASSWORD not in outcome.err
    left = postgres.dump(database)
    assert "400f98739977" in left and "webhook_events" not in left


def test_a_command_that_only_reads_builds_no_tables(postgres, cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", database := postgres.new_database())
    assert "there is no MLflow store" in cli("compare").err
    assert "CREATE TABLE" not in postgres.dump(database)


def test_one_driver_owns_a_study_on_postgres(postgres, data, cli, client):
    storage = postgres.new_database()
    with own_study(storage, "taken", {}):
        refused = cli("tune", data, *options(storage=storage, study="taken"))
    assert "another process is running" in refused.err
    assert not all_runs(client)


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "is silent"])
@pytest.mark.parametrize("which", ["http", "postgresql+psycopg", "storage"])
def test_a_server_that_is_down_at_the_start_is_reported(
    which, listens, data, cli, client, monkeypatch
):
    monkeypatch.setattr("pipeline.retry.time", None)  # to wait for it would be a fault
    with socket.socket() as port:
        port.bind((LOOPBACK, 0))
        if listens:
            port.listen()
        where = f"tester:{PASSWORD}@{LOOPBACK}:{port.getsockname()[1]}/x"
        more = {"storage": f"postgresql+psycopg://{where}"} if which == "storage" else {}
        if not more:
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{which}://{where}")
        outcome = cli("run", data, *options(target="never looked for", **more))
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert f"tester:***@{LOOPBACK}" in outcome.err and PASSWORD not in outcome.err
    assert not all_runs(client)


@pytest.mark.parametrize("stage", ["Searching", "Training"])
def test_an_mlflow_server_that_drops_out_loses_nothing(server, data, stage):
    result = run_with(once(stage, lambda: outage(server)), data, name=stage, study=stage)
    study = load_study(stage)
    assert len(study.trials) == 6
    assert_in_step(study, mlflow.MlflowClient(), 6)
    assert_predicts(f"models:/{stage}/{result.version}")


@pytest.mark.parametrize("behind_mlflow", [True, False])
def test_a_database_that_drops_out_loses_nothing(postgres, data, behind_mlflow, request):
    request.getfixturevalue("server" if behind_mlflow else "client")
    storage = postgres.new_database()
    run_with(once("Searching", lambda: outage(postgres)), data, storage=storage, study="outage")
    study = load_study("outage", storage)
    assert len(study.trials) == 6
    assert_in_step(study, mlflow.MlflowClient(), 6)


def test_a_driver_whose_study_was_taken_during_an_outage_stops(postgres, data, client):
    given = {"storage": postgres.new_database(), "study": "taken"}

    def restart_and_take_over():
        postgres.stop()
        postgres.start()
        run_with(lambda label, done: None, data, **given)

    with pytest.raises(PipelineError, match="another process took over"):
        run_with(once("Searching", restart_and_take_over), data, **given)
    assert_in_step(load_study("taken", given["storage"]), client, 6)


@pytest.mark.parametrize("away", ["server", "postgres"])
def test_a_search_goes_on_once_a_server_that_stayed_away_is_back(
    server, postgres, data, impatient, away
):
    service = server if away == "server" else postgres
    given = {"storage": postgres.new_database(), "study": f"away-{away}"}
    with pytest.raises(PipelineError, match="run the same command again") as raised:
        run_with(once("Searching", service.stop, past=0.5), data, **given)
    assert PASSWORD not in str(raised.value)
    service.start()
    result = run_with(lambda label, done: None, data, **given)
    assert result.details["trials"] == {"finished": 6, "reused": 3}
    assert_in_step(load_study(given["study"], given["storage"]), mlflow.MlflowClient(), 6)


def test_a_trained_model_is_kept_when_the_server_stays_away(server, data, impatient, cli):
    with pytest.raises(PipelineError, match="The trained model is kept in") as raised:
        run_with(once("Training", server.stop), data, name="kept")
    server.start()
    assert cli(*shlex.split(str(raised.value).partition("with: pipeline ")[2])).status == 0
    assert_predicts("models:/kept@champion")
    run_with(lambda label, done: None, data)  # this process lives, so only its study ends its run


def test_an_experiment_that_is_deleted_is_named(server, data, cli):
    client = mlflow.MlflowClient()

    def delete():
        client.delete_experiment(client.get_experiment_by_name("gone").experiment_id)

    with pytest.raises(PipelineError, match="its experiment, was deleted"):
        run_with(once("Searching", delete), data, experiment="gone")
    assert 'the experiment "gone" was deleted' in cli("run", data, *options(experiment="gone")).err


def test_a_full_disk_is_named_and_the_work_goes_on_once_there_is_room(tmp_path):
    """The disk is mounted for one process alone, which runs the test in tests/slow/full_disk.py."""
    mount = 'mount -t tmpfs -o size=32m small "$0" && cd "$0" && exec "$@"'
    (folder := tmp_path / "small").mkdir()
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder]
    if not shutil.which("unshare") or subprocess.call([*on_small_disk, "true"]):
        pytest.skip("this user may not mount a disk")
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "TMPDIR": str(tmp_path)}
    command = [*on_small_disk, sys.executable, "-m", "tests.slow.full_disk"]
    subprocess.run(command, env=variables, check=True, timeout=LONGEST_WAIT)
