"""A version stands for the files that the registry recorded, however it was registered."""

import shutil
from pathlib import Path

import pytest

from pipeline.tracking import registry
from pipeline.tracking.location import locate_model
from pipeline.tracking.store import open_store


@pytest.fixture
def log(client):
    experiment = client.create_experiment("houses", str(Path("files").absolute()))

    def log_model():
        model = client.create_logged_model(
            experiment, "model", client.create_run(experiment).info.run_id
        )
        Path(model.artifact_location).mkdir(parents=True)
        manifest = f"model_id: {model.model_id}\nrun_id: {model.source_run_id}"
        Path(model.artifact_location, "MLmodel").write_text(manifest)
        return client.finalize_logged_model(model.model_id, "READY")

    return log_model


def locate(uri):
    (downloads := Path("downloads")).mkdir(exist_ok=True)
    location = locate_model(uri, downloads)
    return location.uri, location.run_id, (location.folder / "MLmodel").read_text().split()[1]


def test_a_copied_version_does_not_follow_its_old_name(client, log):
    store, first = open_store(), log()
    registry.add_version(store, "old", first.model_uri)
    client.copy_model_version("models:/old/1", "live")
    registry.set_alias(store, "live", "champion", 1)
    client.delete_registered_model("old")
    registry.add_version(store, "old", log().model_uri)
    for uri in ("models:/live/1", registry.champion(store, "live").model_uri):
        assert locate(uri) == (first.model_uri, first.source_run_id, first.model_id)


@pytest.mark.parametrize("by", ["path", "file URI", "run", "copy"])
def test_a_version_registered_by_its_files_is_traced_to_its_run(client, log, by):
    model = log()
    source = {
        "path": model.artifact_location,
        "file URI": Path(model.artifact_location).as_uri(),
        "run": f"runs:/{model.source_run_id}/model",
        "copy": str(shutil.copytree(model.artifact_location, Path("exported").absolute())),
    }[by]
    client.create_registered_model("live")
    client.create_model_version("live", source)
    assert locate("models:/live/1") == (model.model_uri, model.source_run_id, model.model_id)


def test_a_version_outlives_its_logged_model_and_can_be_registered_again(client, log):
    store, model = open_store(), log()
    registry.add_version(store, "old", model.model_uri)
    client.delete_logged_model(model.model_id)
    assert locate("models:/old/1") == ("models:/old/1", model.source_run_id, model.model_id)
    assert registry.add_version(store, "new", "models:/old/1").run_id == model.source_run_id
    assert locate("models:/new/1") == ("models:/new/1", model.source_run_id, model.model_id)
