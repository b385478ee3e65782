"""Opening the store, and what it says when it cannot be used."""

import logging
import os
import re
import shutil
import socket
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from pipeline.errors import PipelineError
from pipeline.retry import wait_out
from pipeline.tracking.failures import AwayError, MissingError
from pipeline.tracking.quiet import quietly
from pipeline.tracking.runs import start_run
from pipeline.tracking.store import check_server, open_store


@pytest.fixture
def closed_port():
    """Ours, so that nothing else can listen on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_store_is_created_once_and_its_one_file_holds_a_finished_run():
    with pytest.raises(PipelineError, match="there is no MLflow store"):
        open_store(create=False)
    Path("mlflow.db").touch()  # as a build that was killed leaves it
    store = open_store()
    assert (store.created, store.file) == (True, Path("mlflow.db").absolute())
    assert not open_store().created
    with start_run(store, "houses", "first", "run"):
        pass
    with closing(sqlite3.connect(shutil.copyfile("mlflow.db", "copy.db"))) as copy:
        assert copy.execute("SELECT name, status FROM runs").fetchall() == [("first", "FINISHED")]


def test_a_call_leaves_the_environment_as_it_was(client):
    before = dict(os.environ)
    store = open_store()
    with pytest.raises(MissingError):
        store.call(store.client.get_run, "0" * 32)
    assert dict(os.environ) == before


def test_only_the_libraries_logs_of_the_calling_thread_are_dropped(caplog):
    def log(thread):
        for name in ("users.app", "botocore.some.module"):
            logging.getLogger(name).warning(thread)

    with quietly():
        log("calling")
        other = threading.Thread(target=log, args=["other"])
        other.start()
        other.join()
    log("after")
    assert [(record.name[:5], record.message) for record in caplog.records] == [
        ("users", "calling"),
        *((name, thread) for thread in ("other", "after") for name in ("users", "botoc")),
    ]


OLDER = "UPDATE alembic_version SET version_num = '400f98739977'; DROP TABLE webhook_events"
NEWER = "UPDATE alembic_version SET version_num = 'f00000000000'; DROP TABLE webhook_events"


@pytest.mark.parametrize("variable", ["MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (OLDER, r"an older MLflow.*backup \(cp .*mlflow db upgrade sqlite:///.*other\.db$"),
        ("DROP TABLE alembic_version; DROP TABLE webhook_events", "an older MLflow"),
        (NEWER, "a newer MLflow.*pip install --upgrade mlflow"),
        ("DROP TABLE alembic_version; DROP TABLE runs", "another program's tables"),
    ],
    ids=["older", "unversioned", "newer", "foreign"],
)
def test_another_schema_is_refused_and_left_as_it_is(
    client, blank_store, monkeypatch, variable, change, message
):
    with closing(sqlite3.connect(shutil.copyfile(blank_store, "other.db"))) as database:
        database.executescript(change)
    before = Path("other.db").read_bytes()
    monkeypatch.setenv(variable, "sqlite:///other.db")
    with pytest.raises(PipelineError, match=message):
        open_store()
    assert Path("other.db").read_bytes() == before


def test_beside_a_file_store_nothing_is_written_into_it(client):
    assert not open_store().needs_uri
    Path("mlruns/0").mkdir(parents=True)
    Path("mlruns/0/meta.yaml").write_text("name: Default")
    store = open_store()
    with start_run(store, "models", "first", "run") as run:
        pass
    assert store.needs_uri
    assert sorted(Path("mlruns").rglob("*")) == [Path("mlruns/0"), Path("mlruns/0/meta.yaml")]
    assert Path("mlartifacts/models", run.id, "artifacts/run.json").is_file()


@pytest.mark.parametrize(
    ("uri", "message"), [("mlruns", "which is not a URI"), ("sqlite:///:memory:", "a plain file")]
)
def test_a_store_that_cannot_work_is_refused(monkeypatch, uri, message):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(PipelineError, match=message):
        open_store()


@pytest.mark.parametrize("password", ["hu@sh:ed", "hu/sh"])
@pytest.mark.parametrize("scheme", ["http", "postgresql"])
def test_a_password_that_was_not_escaped_is_not_shown(monkeypatch, scheme, password):
    """No port can be read from these, so nothing is connected to."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{scheme}://me:{password}@127.0.0.1:port/x")
    with pytest.raises(PipelineError) as raised:
        open_store()
    assert not {"hu", "sh", "ed"} & set(re.findall(r"\w+", str(raised.value)))


def test_a_file_that_is_no_database_is_named_and_left_as_it_is():
    Path("mlflow.db").write_text("notes " * 100)
    with pytest.raises(PipelineError, match=r"mlflow\.db failed \(file is not a database"):
        open_store()
    assert Path("mlflow.db").read_text() == "notes " * 100


def test_a_server_that_is_down_is_named_without_its_password(monkeypatch, closed_port):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hush@127.0.0.1:{closed_port}")
    with pytest.raises(
        AwayError, match=rf"me:\*\*\*@127.0.0.1:{closed_port} is not avail"
    ) as raised:
        open_store()
    assert "hush" not in str(raised.value)
    assert raised.value.__suppress_context__


@pytest.mark.parametrize(
    ("status", "message"),
    [(429, "not available"), (502, "not available"), (503, "not available"), (401, "refused")],
)
def test_a_proxy_with_no_server_behind_it_is_worth_waiting_for(monkeypatch, status, message):
    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{proxy.server_port}")
        with pytest.raises(PipelineError, match=message):
            open_store()


@pytest.mark.parametrize("variable", ["MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"])
def test_an_mlflow_2_server_is_refused_at_once(monkeypatch, variable):
    class Mlflow2(BaseHTTPRequestHandler):
        def do_POST(self):  # a search for experiments
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

        def do_GET(self):  # it has no logged models
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Mlflow2) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv(variable, f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(PipelineError, match="is older than MLflow 3"):
            check_server()
        server.shutdown()


def test_what_was_made_before_its_answer_was_lost_is_not_made_again(client):
    store = open_store()

    def make():
        client.create_run("0")
        raise AwayError

    found = store.create(make, lambda: next(iter(client.search_runs(["0"])), None))
    assert [run.info.run_id for run in client.search_runs(["0"])] == [found.info.run_id]


def test_once_waiting_has_failed_the_next_call_does_not_wait():
    attempts, given_up = [], threading.Event()

    def attempt():
        attempts.append(None)
        raise AwayError

    with pytest.raises(AwayError):
        wait_out(attempt, AwayError, 0.05, given_up)
    attempts.clear()
    with pytest.raises(AwayError):
        wait_out(attempt, AwayError, 5, given_up)
    assert len(attempts) == 1
    assert wait_out(lambda: "back", AwayError, 5, given_up) == "back"
    assert not given_up.is_set()
