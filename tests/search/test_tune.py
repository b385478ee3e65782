"""The search as a command, with Optuna and MLflow in step."""

import pytest

from pipeline.search.study import Study
from tests import samples as tables
from tests.search.records import all_runs, assert_in_step, load_study, options, run_with, statuses


@pytest.fixture
def tune(cli, client):
    data = tables.save(tables.line())
    return lambda *more, **changed: cli("tune", data, *options(**changed), *more)


def test_each_trial_has_a_run_with_its_curves_under_the_parent(tune, client):
    result = tune("--json", optimizer="sgd").json
    study = load_study(result["study"])
    assert_in_step(study, client, 6)
    assert study.user_attrs["mlflow_run_id"] == result["run_id"]
    assert result["params"]["best_lr"] == study.best_params["lr"]
    assert result["metrics"]["val_rmse"] == study.best_value
    best = client.get_run(study.best_trial.user_attrs["mlflow_run_id"])
    assert best.data.tags["mlflow.parentRunId"] == result["run_id"]
    curve = client.get_metric_history(best.info.run_id, "train_loss")
    assert sorted(point.step for point in curve) == list(range(16))


def test_a_finished_study_is_reused_and_more_trials_extend_it(tune, client):
    name = tune("--json").json["study"]
    assert "all reused from an earlier run" in tune().out
    assert tune("--json", trials=4).json["trials"] == {"finished": 6, "reused": 6}
    extended = tune("--json", trials=9).json
    assert (extended["study"], extended["trials"]) == (name, {"finished": 9, "reused": 6})
    assert_in_step(load_study(name), client, 9)
    assert tune("--json", epochs=8, trials=1).json["study"] != name


def test_a_named_study_is_refused_for_other_settings_or_data(tune, client):
    tune(study="mine", trials=1)
    runs = len(all_runs(client))
    refused = tune(study="mine", epochs=9, loss="mae")
    assert refused.status == 1
    assert "epochs 16 (now 9), loss at its default (now mae)" in refused.err
    tables.save(tables.line(seed=1))
    assert 'the study "mine" was run with other data.' in tune(study="mine").err
    assert len(all_runs(client)) == runs


def test_the_default_folds_are_the_same_study_whether_or_not_they_are_spelt_out(cli, client):
    command = ["tune", tables.save(tables.line()), "--target=y", "--epochs=1", "--study=mine"]
    cli(*command, "--trials=1")
    assert cli(*command, "--trials=1", "--folds=5", "--json").json["trials"]["reused"] == 1


def test_ctrl_c_leaves_nothing_running_and_the_same_command_goes_on(tune, client):
    def interrupt(label, done):
        if done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_with(interrupt, "table.csv")
    assert statuses(client, "run") == {"KILLED": 1}
    assert statuses(client, "trial") == {"FINISHED": 3, "KILLED": 3}
    resumed = tune("--json").json
    assert resumed["trials"] == {"finished": 6, "reused": 3}
    assert_in_step(load_study(resumed["study"]), client, 6)


@pytest.mark.parametrize("left_as", ["RUNNING", "KILLED"])
def test_the_study_settles_the_runs_of_a_driver_that_died_just_after_telling_it(
    tune, client, monkeypatch, left_as
):
    """This process lives on, so only the study's lock can show that its driver is gone."""
    tell = Study.tell

    def tell_and_stop(*arguments):
        tell(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Study, "tell", tell_and_stop)
        run_with(lambda label, done: None, "table.csv")
    assert statuses(client, "trial") == {"FINISHED": 3}
    for run in all_runs(client):
        client.update_run(run.info.run_id, left_as)
    assert_in_step(load_study(tune("--json").json["study"]), client, 6)
    assert statuses(client, "run") == {"KILLED": 1}


def test_a_study_outlives_the_runs_of_its_last_driver(tune, client):
    first = tune("--json", trials=1).json
    client.delete_experiment(client.get_run(first["run_id"]).info.experiment_id)
    assert "was deleted" in tune(trials=2).err
    assert tune("--json", trials=2, experiment="other").json["trials"]["reused"] == 1


def test_a_failed_write_fails_the_run_and_the_trial_does_not_count(tune, client):
    def delete_a_trial_run(label, done):
        for run in all_runs(client):
            if run.data.tags.get("optuna.trial") == "0":
                client.delete_run(run.info.run_id)

    with pytest.raises(ValueError, match="run the same command again"):
        run_with(delete_a_trial_run, "table.csv")
    assert statuses(client, "run") == {"FAILED": 1}
    assert statuses(client, "trial") == {"KILLED": 2}
    assert tune("--json").json["trials"] == {"finished": 6, "reused": 0}
