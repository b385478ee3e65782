"""Files on a local mock of S3, and behind a server, in health and in trouble."""

import os
import shlex
import shutil
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import mlflow
import pytest

from pipeline.errors import PipelineError
from tests import samples as tables
from tests.search.records import all_runs, assert_predicts, once, options, run_with
from tests.slow.conftest import LOOPBACK, MlflowServer

pytestmark = pytest.mark.slow


class ExpiredToken(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        answer = b"<Error><Code>ExpiredToken</Code><Message>It has expired.</Message></Error>"
        self.send_response(400)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


class Bucket:
    """The experiment "remote" has its files on the mock. Its token can be made to expire."""

    def __init__(self, monkeypatch, working, refusing):
        self._monkeypatch, self._ports = monkeypatch, (working, refusing)
        self.mend()

    def fail(self):
        self._use(self._ports[1])

    def mend(self):
        self._use(self._ports[0])

    def _use(self, port):
        for name in ("MLFLOW_S3_ENDPOINT_URL", "AWS_ENDPOINT_URL"):
            self._monkeypatch.setenv(name, f"http://{LOOPBACK}:{port}")


class ServersFolder:
    """The server keeps the files of the experiment "remote", and can lose its folder."""

    def __init__(self, folder):
        self._folder, self._aside = folder, folder.with_name("aside")
        folder.mkdir(exist_ok=True)

    def fail(self):
        self._folder.rename(self._aside)
        self._folder.touch()

    def mend(self):
        if self._aside.exists():
            self._folder.unlink()
            self._aside.rename(self._folder)


@pytest.fixture
def bucket(client, monkeypatch):
    boto3, moto = pytest.importorskip("boto3"), pytest.importorskip("moto.server")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": LOOPBACK,
    }.items():
        monkeypatch.setenv(name, value)
    mock = moto.ThreadedMotoServer(LOOPBACK, 0, verbose=False)
    mock.start()
    with ThreadingHTTPServer((LOOPBACK, 0), ExpiredToken) as refusing:
        threading.Thread(target=refusing.serve_forever, daemon=True).start()
        made = Bucket(monkeypatch, mock.get_host_and_port()[1], refusing.server_port)
        name = uuid.uuid4().hex
        boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"]).create_bucket(Bucket=name)
        client.create_experiment("remote", f"s3://{name}/remote")
        yield made
        refusing.shutdown()
    mock.stop()


@pytest.fixture(scope="module")
def proxy(blank_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    server = MlflowServer(f"sqlite:///{shutil.copy(blank_store, folder)}", folder)
    server.start()
    yield server
    server.stop()


@pytest.fixture
def proxied(proxy, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.uri)
    made = ServersFolder(proxy.artifacts)
    yield made
    made.mend()


@pytest.fixture(params=["bucket", "proxied"])
def files(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def data():
    return tables.save(tables.line())


def test_a_model_is_stored_and_comes_back_with_its_seen_rows(files, data, cli):
    trained = cli("run", data, *options(experiment="remote", name="whole"), "--json").json
    mlflow.MlflowClient().copy_model_version("models:/whole/1", "live")
    assert_predicts("models:/live/1")
    evaluated = cli("evaluate", "models:/live/1", data, "--json").json
    assert evaluated["rows"]["used"] == trained["rows"]["test"]
    assert not list(Path().rglob("MLmodel"))


def test_a_failing_artifact_store_is_reported_before_the_search(files, data, cli, monkeypatch):
    monkeypatch.setattr("pipeline.retry.time", None)  # to wait for it would be a fault
    client = mlflow.MlflowClient()
    before = {run.info.run_id for run in all_runs(client)}
    files.fail()
    outcome = cli("run", data, *options(experiment="remote"))
    assert outcome.status == 1
    assert "Error: the artifact store" in outcome.err and "Traceback" not in outcome.err
    made = [run.info.status for run in all_runs(client) if run.info.run_id not in before]
    assert made == ["FAILED"]


def test_a_trained_model_is_kept_when_the_artifact_store_fails_later(files, data, cli):
    with pytest.raises(PipelineError, match=r"artifact store.*model is kept in") as raised:
        run_with(once("Training", files.fail), data, experiment="remote", name="kept")
    files.mend()
    assert cli(*shlex.split(str(raised.value).partition("with: pipeline ")[2])).status == 0
    assert_predicts("models:/kept@champion")
