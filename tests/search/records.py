"""Drives a search from the side, and reads back what it left in the two stores."""

from collections import Counter
from pathlib import Path

import mlflow
import optuna
import pandas as pd
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from pipeline.commands.context import Context
from pipeline.commands.run import run
from pipeline.experiment_file import build_request

SEARCH = {"target": "y", "model": "linear", "epochs": 16, "batch_size": 20, "folds": 1, "trials": 6}


def options(**changed):
    return [f"--{name.replace('_', '-')}={value}" for name, value in (SEARCH | changed).items()]


def run_with(progress, data, /, **changed):
    """`pipeline run`, with a listener that is called as it searches and trains."""
    return run(build_request(Path(data), None, SEARCH | changed), Context(progress))


def once(stage, action, past=0.0):
    """A listener that acts when "Searching" or "Training" is past this share."""
    waiting = [action]

    def listen(label, done):
        if label == stage and done > past and waiting:
            waiting.pop()()

    return listen


def assert_predicts(uri):
    """The line of `tables.line`."""
    model = mlflow.pyfunc.load_model(uri)
    assert model.predict(pd.DataFrame({"x": [0.5]}))[0] == pytest.approx(2, abs=0.05)


def load_study(name, storage="optuna.journal"):
    """As anyone would, with Optuna alone."""
    if "://" not in storage:
        storage = JournalStorage(JournalFileBackend(storage))
    return optuna.load_study(study_name=name, storage=storage)


def finished(study):
    return study.get_trials(states=(TrialState.COMPLETE, TrialState.PRUNED))


def all_runs(client):
    return client.search_runs([each.experiment_id for each in client.search_experiments()])


def statuses(client, kind):
    return Counter(run.info.status for run in all_runs(client) if run.data.tags["kind"] == kind)


def assert_in_step(study, client, trials):
    """So many trials finished, each once; their runs alone say so; and nothing is running."""
    done = finished(study)
    assert len(done) == trials
    assert len({str(trial.params) for trial in done}) == trials
    assert not study.get_trials(states=(TrialState.RUNNING, TrialState.WAITING))
    runs = {run.info.run_id: run for run in all_runs(client)}
    assert not [run.info.run_name for run in runs.values() if run.info.status == "RUNNING"]
    for trial in done:
        run = runs.pop(trial.user_attrs["mlflow_run_id"])
        assert run.data.tags["optuna.trial"] == str(trial.number)
        assert run.data.tags["state"] == trial.user_attrs["state"]
        assert run.data.params == {name: str(value) for name, value in trial.params.items()}
        if trial.user_attrs["state"] == "diverged":
            assert run.info.status == "FAILED"
        else:
            assert (run.info.status, run.data.metrics["val_rmse"]) == ("FINISHED", trial.value)
    others = [run for run in runs.values() if run.data.tags.get("optuna.study") == study.study_name]
    assert {run.info.status for run in others if run.data.tags["kind"] == "trial"} <= {"KILLED"}
