"""Versions and aliases."""

import pytest

from pipeline.errors import PipelineError
from pipeline.tracking import registry
from pipeline.tracking.store import open_store


@pytest.fixture
def store(client):
    return open_store()


@pytest.fixture
def logged(client):
    def log(status="READY"):
        model = client.create_logged_model("0", "model", client.create_run("0").info.run_id)
        if status != "PENDING":
            client.finalize_logged_model(model.model_id, status)
        return f"models:/{model.model_id}"

    return log


def test_versions_count_up_and_an_alias_moves(store, logged):
    uris = [logged(), logged()]
    added = [registry.add_version(store, "houses", uri, {"gate": True}) for uri in uris]
    assert [each.number for each in added] == [1, 2]
    assert [store.client.get_model_version("houses", n).source for n in "12"] == uris
    assert registry.champion(store, "houses") is None
    for number in (2, 1):
        registry.set_alias(store, "houses", "champion", number)
    assert registry.champion(store, "houses").model_uri == "models:/houses/1"
    assert [each.aliases for each in registry.versions(store, "houses")] == [("champion",), ()]
    assert registry.get_version(store, "houses", "latest").number == 2


@pytest.mark.parametrize("status", ["PENDING", "FAILED"])
def test_a_half_written_model_is_never_registered(store, logged, status):
    with pytest.raises(PipelineError, match="not saved completely"):
        registry.add_version(store, "houses", logged(status))
    assert not store.client.search_registered_models()


def test_names_that_a_filter_would_misread_keep_their_own_versions(store, logged):
    names = ["it's", "it_s", 'it"s', """"it's" """.strip(), "'its'", "IT_S", "a AND b", "(é); --"]
    for name in names:
        registry.add_version(store, name, logged())
    assert [[each.name] for name in names for each in registry.versions(store, name)] == [
        [name] for name in names
    ]


def test_what_is_missing_is_named_with_what_there_is(store, logged):
    registry.add_version(store, "houses", logged())
    for name, which, message in [
        ("huoses", "1", 'Did you mean "houses"'),
        ("houses", "7", "Its newest is 1"),
        ("houses", "@champion", "Try models:/houses/latest"),
    ]:
        with pytest.raises(PipelineError, match=message):
            registry.get_version(store, name, which)


@pytest.mark.parametrize("name", ["", "a/b", "a:b", "a@b", "..", " a", "a" * 257])
def test_a_name_that_no_uri_could_reach_is_refused(name):
    with pytest.raises(PipelineError, match="cannot be named"):
        registry.check_name(name)


@pytest.mark.parametrize("alias", ["latest", "V2", "a b"])
def test_an_alias_that_mlflow_would_reject_is_refused(alias):
    with pytest.raises(PipelineError, match="alias"):
        registry.check_alias(alias)
