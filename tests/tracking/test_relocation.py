"""A store whose folder was copied or moved uses its own files, and leaves the original alone."""

import os
import shutil
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

import mlflow
import pytest

from pipeline.errors import PipelineError
from pipeline.tracking import database, registry
from pipeline.tracking.failures import ReadOnlyError
from pipeline.tracking.location import locate_model
from pipeline.tracking.runs import download, start_run
from pipeline.tracking.store import open_store


@pytest.fixture
def make(blank_store, monkeypatch):
    """A store as plain MLflow leaves it, with a registered model. Gives the ID of its run."""

    def make_store(folder="a", file="mlflow.db", artifacts=None, empty=False):
        folder = Path(folder).absolute()
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(shutil.copyfile(blank_store, folder / file))) as new, new:
            update = "UPDATE experiments SET artifact_location = ?, creation_time = random()"
            new.execute(update, [f"{folder}/mlruns/0"])
        with chdir(folder):
            use(file)
            client = mlflow.MlflowClient()
            run = client.create_run(client.create_experiment("houses", artifacts)).info
            if not empty:
                client.log_text(run.run_id, "kept", "note.txt")
                model = client.create_logged_model(run.experiment_id, "model", run.run_id)
                Path(model.artifact_location).mkdir(parents=True)
                Path(model.artifact_location, "MLmodel").write_text(f"model_id: {model.model_id}")
                client.finalize_logged_model(model.model_id, "READY")
                client.create_registered_model("houses")
                client.create_model_version("houses", model.model_uri)
                client.create_model_version("houses", model.artifact_location)
        database.checkpoint(folder / file)
        return run.run_id

    def use(file):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", database.sqlite_uri(Path(file).absolute()))

    make_store.use = use
    return make_store


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if not path.name.endswith(("-shm", "-wal")))
    return {path: path.is_file() and path.read_bytes() for path in files}


def new_file(experiment="houses"):
    with start_run(open_store(), experiment, "next", "run") as run:
        (written,) = Path.cwd().rglob(f"{run.id}/artifacts/run.json")
    return written


def artifacts_of(run_id):
    return mlflow.MlflowClient().get_run(run_id).info.artifact_uri


def assert_at_home_in(folder, run_id):
    root = Path(folder).resolve() / "mlruns"
    for version in (1, 2):
        location = locate_model(f"models:/houses/{version}", Path("downloads"))
        assert (location.folder.is_relative_to(root), location.run_id) == (True, run_id)
        plain = mlflow.MlflowClient().get_model_version_download_uri("houses", version)
        assert plain == location.folder.as_uri()
    assert download(open_store(), run_id, "note.txt", Path("got")).read_text() == "kept"
    assert artifacts_of(run_id).startswith(root.as_uri())
    for experiment in ("houses", "Default", "new"):
        assert new_file(experiment).is_relative_to(root)


@pytest.mark.parametrize("copy", ["b", "a-2", "deep/er/50% of 'é' #1", "a/backup"])
def test_a_copy_never_touches_its_original(make, copy):
    run_id = make()
    shutil.copytree(shutil.copytree("a", "aside"), copy)
    before = contents("a/mlruns"), Path("a/mlflow.db").read_bytes()
    make.use(f"{copy}/mlflow.db")
    assert_at_home_in(copy, run_id)
    assert (contents("a/mlruns"), Path("a/mlflow.db").read_bytes()) == before


def test_a_copy_in_the_folder_above_its_original_is_its_own(make):
    run_id = make("b/a")
    shutil.copytree("b/a", "b", dirs_exist_ok=True)
    make.use("b/mlflow.db")
    assert_at_home_in("b", run_id)


@pytest.mark.parametrize("file", ["mlflow.db", "db/runs.sqlite"])
def test_a_folder_can_move_again_and_again(make, file):
    run_id = make("old one", file)
    for old, new in [("old one", "100%25"), ("100%25", "c")]:
        Path(old).rename(new)
        make.use(f"{new}/{file}")
        assert locate_model("models:/houses/1", Path()).folder.is_relative_to(Path(new).resolve())
        assert artifacts_of(run_id).startswith(Path(new).resolve().as_uri())
        with start_run(open_store(), "houses", "next", "run"):
            assert not Path(old).exists()


def test_a_registry_of_its_own_follows_the_folder(make, blank_store, monkeypatch):
    for where in ("a/registry.db", "registry.db"):  # it comes along, or it stays
        folder = Path(where.replace("/", "-")).with_suffix("")
        (folder / "a").mkdir(parents=True)
        with chdir(folder):
            uri = database.sqlite_uri(Path(shutil.copyfile(blank_store, where)).absolute())
            monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
            make()
            Path("a").rename("b")
            make.use("b/mlflow.db")
            monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri.replace("/a/", "/b/"))
            assert locate_model("models:/houses/1", Path()).folder.is_relative_to(Path.cwd() / "b")
            plain = mlflow.MlflowClient().get_model_version_download_uri("houses", 1)
            assert ("/b/mlruns/" in plain) == (where == "a/registry.db")


@pytest.mark.parametrize("transfer", [shutil.copytree, shutil.move])
def test_a_store_with_no_files_yet_writes_its_first_in_its_own_folder(make, transfer):
    make(empty=True)
    transfer("a", "b")
    make.use("b/mlflow.db")
    assert new_file().is_relative_to(Path("b").resolve())


def test_runs_whose_folder_is_only_away_keep_their_paths(make):
    run_id = make(file="../central/mlflow.db", empty=True)
    recorded = artifacts_of(run_id)
    Path("a").rename("unmounted")
    make.use("central/mlflow.db")
    assert open_store().client.get_run(run_id).info.artifact_uri == recorded


def test_a_database_copied_alone_reads_the_old_files_and_writes_none_among_them(make):
    run_id = make()
    Path("b").mkdir()
    make.use(shutil.copy("a/mlflow.db", "b"))
    assert locate_model("models:/houses/1", Path()).folder.is_relative_to(Path("a").resolve())
    assert new_file().is_relative_to(Path("b").resolve())
    Path("a/mlruns").rename("b/mlruns-rest")
    with pytest.raises(PipelineError, match=r"are missing.*bring its mlruns folder along"):
        locate_model("models:/houses/1", Path())
    shutil.copytree("b/mlruns-rest", "b/mlruns", dirs_exist_ok=True)
    assert_at_home_in("b", run_id)


@pytest.mark.parametrize("way", ["at home", "linked folder", "linked file", "central", "disk away"])
def test_a_store_that_has_not_moved_is_not_written_to(make, way):
    make(artifacts=str(Path("project/mlruns/1").absolute()) if way[0] in "cd" else None)
    make("project", empty=True)  # another store, which only shares that folder
    Path("link").symlink_to("a")
    Path("b").mkdir()
    Path("b/mlflow.db").symlink_to("../a/mlflow.db")
    if way == "disk away":
        Path("project").rename("unmounted")
    make.use({"linked folder": "link", "linked file": "b"}.get(way, "a") + "/mlflow.db")
    before = contents("a")
    open_store().flush()
    assert contents("a") == before


@pytest.mark.parametrize("original", ["kept", "gone"])
def test_a_read_only_copy_is_read_from_its_own_files_and_not_changed(make, monkeypatch, original):
    run_id = make()
    shutil.copytree("a", "b", ignore=shutil.ignore_patterns("*-wal", "*-shm"))
    if original == "gone":
        shutil.rmtree("a")
    Path("b/mlflow.db").chmod(0o444)
    if os.access("b/mlflow.db", os.W_OK):  # root may write to anything
        monkeypatch.setattr(database, "is_read_only", lambda file: True)
    make.use("b/mlflow.db")
    before, names = contents("b"), sorted(Path("b").iterdir())

    location = locate_model("models:/houses/1", Path())
    assert (location.folder.is_relative_to(Path("b").resolve()), location.run_id) == (True, run_id)
    assert download(open_store(), run_id, "note.txt", Path("got")).read_text() == "kept"
    with pytest.raises(ReadOnlyError, match=r"/b/mlflow\.db is read-only"):
        start_run(open_store(), "houses", "next", "run")
    with pytest.raises(ReadOnlyError, match=r"/b/mlflow\.db is read-only"):
        registry.set_alias(open_store(), "houses", "champion", 1)
    assert (contents("b"), sorted(Path("b").iterdir())) == (before, names)
