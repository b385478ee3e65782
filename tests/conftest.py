"""Each test runs in an empty folder, against real MLflow and Optuna stores."""

import json
import os
import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest

import pipeline.tracking  # noqa: F401  (turns MLflow's telemetry off before a test imports it)
from pipeline.cli.main import invoke
from pipeline.commands.background import InThisProcess

ROOT = Path(__file__).parent.parent
SHARED_DATA = Path(os.environ.get("PIPELINE_DATA", ROOT.parent / "shared" / "data")).absolute()


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith("MLFLOW_") and not name.startswith("MLFLOW_DISABLE_"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public tables are absent: set PIPELINE_DATA")
    return SHARED_DATA


@pytest.fixture(scope="session")
def blank_store(tmp_path_factory):
    from pipeline.tracking.database import open_sqlite, sqlite_uri

    file = tmp_path_factory.mktemp("blank") / "mlflow.db"
    open_sqlite(sqlite_uri(file), file, create=True)
    return file


@pytest.fixture
def client(blank_store, empty_folder, monkeypatch):
    """A store in the test's folder, which MLflow's own functions use too."""
    from mlflow import MlflowClient

    file = shutil.copyfile(blank_store, empty_folder / "mlflow.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{file}")
    return MlflowClient()


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs a command in this process, where the imports are paid once. It draws no figures."""

    class NoFigures(InThisProcess):
        def submit(self, action, *arguments):
            draws = action.__name__ == "write_figures"
            return super().submit(int) if draws else super().submit(action, *arguments)

    monkeypatch.setattr(
        "pipeline.commands.background.side_process", lambda warm_up: nullcontext(NoFigures())
    )

    def run(*arguments):
        capfd.readouterr()
        status = invoke([str(each) for each in arguments])
        return Outcome(status, *capfd.readouterr())

    return run
