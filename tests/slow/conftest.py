"""Real processes and real servers, on loopback."""

import os
import pwd
import shutil
import subprocess
import sys
import time
import urllib.request
import uuid
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlparse

import psutil
import pytest

from tests.slow.terminal import QUIET_SERVER, free_port

LOOPBACK = "127.0.0.1"
PASSWORD = "hush-7f3a91"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
LONGEST_WAIT = 180  # seconds; only so that a test that hangs ends


def wait_until(condition):
    deadline = time.monotonic() + LONGEST_WAIT
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return found


def kill_family(process):
    """A process that a test started, and all that it started in turn."""
    if process.poll() is None:
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
    process.communicate()


@pytest.fixture
def start():
    """Starts the command as a process of its own, as a shell would."""
    started = []

    def start_command(*arguments):
        command = [sys.executable, "-m", "pipeline", *map(str, arguments)]
        started.append(
            subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
            )
        )
        return started[-1]

    yield start_command
    for process in started:
        if not process.stdout.closed:
            kill_family(process)


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    def stay_here(route):
        local = urlparse(route.request.url).hostname in ("127.0.0.1", None)
        return route.continue_() if local else route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1900, "height": 1100})
        page.set_default_timeout(60_000)
        page.route("**/*", stay_here)
        yield page
        browser.close()


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self.port = programs, folder, free_port()
        self._account = {}
        if os.geteuid() == 0:  # it refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        self._call("initdb", "--username=tester", "--pwfile=password", "--auth=md5", "--no-sync")
        self.running = False

    def start(self):
        if not self.running:
            where = f"-h {LOOPBACK} -p {self.port} -k ''"
            self._call("pg_ctl", "start", "--wait", "--log=log", f"--options={where} -F")
            self.running = True

    def stop(self):
        if self.running:
            self._call("pg_ctl", "stop", "--wait", "--mode=fast")
            self.running = False

    def new_database(self):
        name = f"test_{uuid.uuid4().hex[:8]}"
        self._call("createdb", name)
        return f"postgresql+psycopg://tester:{PASSWORD}@{LOOPBACK}:{self.port}/{name}"

    def dump(self, url):
        return self._call("pg_dump", url.rpartition("/")[2])

    def _call(self, program, *arguments):
        known = {"DATA": "data", "HOST": LOOPBACK, "PORT": self.port, "USER": "tester"}
        variables = {f"PG{name}": str(value) for name, value in known.items()}
        return subprocess.check_output(
            [self._programs / program, *arguments],
            cwd=self._folder,
            env={"PATH": os.defpath, "PGPASSWORD": PASSWORD, "LC_ALL": "C.UTF-8", **variables},
            text=True,
            **self._account,
        )


class MlflowServer:
    """It serves the artifacts too, so no client touches their folder."""

    def __init__(self, database, folder):
        self.database, self.artifacts, self._port = database, folder / "artifacts", free_port()
        self.uri = f"http://{LOOPBACK}:{self._port}"
        self._log, self._process = folder / "server.log", None

    def start(self):
        if self._process:
            return
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                [
                    *(sys.executable, "-m", "mlflow", "server", "--workers=1"),
                    *(f"--host={LOOPBACK}", f"--port={self._port}"),
                    f"--backend-store-uri={self.database}",
                    f"--artifacts-destination={self.artifacts}",
                ],
                cwd=self._log.parent,
                stdout=log,
                stderr=log,
                env={name: os.environ[name] for name in os.environ if "MLFLOW_" not in name}
                | {"MLFLOW_DISABLE_TELEMETRY": "true", **QUIET_SERVER},
            )
        wait_until(self._answers)

    def stop(self):
        if self._process:
            kill_family(self._process)
            self._process = None

    def _answers(self):
        assert self._process.poll() is None, self._log.read_text()
        try:
            urllib.request.urlopen(f"{self.uri}/health").close()
        except OSError:
            time.sleep(0.2)
            return False
        return True


@pytest.fixture(scope="module")
def postgres_cluster():
    """Thrown away afterwards. Debian keeps the server's programs off the PATH."""
    pytest.importorskip("psycopg")
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=0
    )
    if not found:
        pytest.skip("PostgreSQL's server is not installed")
    with TemporaryDirectory(prefix="postgres-") as folder:  # pytest's own is closed to other users
        cluster = Postgres(Path(found).resolve().parent, Path(folder))
        try:
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture
def postgres(postgres_cluster):
    postgres_cluster.start()
    return postgres_cluster


@pytest.fixture(scope="module")
def mlflow_on_postgres(postgres_cluster, tmp_path_factory):
    postgres_cluster.start()
    server = MlflowServer(postgres_cluster.new_database(), tmp_path_factory.mktemp("server"))
    yield server
    server.stop()


@pytest.fixture
def server(postgres, mlflow_on_postgres, monkeypatch):
    mlflow_on_postgres.start()
    address = mlflow_on_postgres.uri.replace("//", f"//tester:{PASSWORD}@")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    return mlflow_on_postgres
