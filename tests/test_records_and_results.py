"""Numbers and records that a plausible slip would change without breaking anything else."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import workflow
from pipeline.present.findings.of_fit import describe_fit
from pipeline.present.plotting import plot_fit
from pipeline.serving.correction import Correction
from pipeline.tracking.package import save_model
from tests.samples import QUICK, QUICK_OPTIONS, fit, houses, line, save, task

TRAIN = ("train", "--target=y", *QUICK_OPTIONS, "--json")


@pytest.fixture(scope="module")
def skewed():
    """Noise of 0.7 in the logarithm, so that the correction is a factor of about 1.28."""
    frame = line(2000, noise=0.7)
    return fit(frame.assign(y=np.exp(frame.y)), **QUICK, target_transform="log", wild_labels="keep")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The folder of a model of y = 2x + 1, whose inputs x and z run from 0 to 1."""
    frame = line(400)
    frame.insert(1, "z", line(400, seed=1).x)
    save_model(fit(frame, **QUICK).model, folder := tmp_path_factory.mktemp("saved") / "model")
    return folder


def test_the_uncorrected_score_is_that_of_the_network_alone(skewed):
    prepared = skewed.task.prepared
    test = prepared.table.frame.iloc[prepared.split.test]
    errors = test.y - skewed.trained.model.predict(test)
    metrics = describe_fit(skewed).metrics
    assert metrics["test_rmse_uncorrected"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert metrics["test_rmse_uncorrected"] > metrics["test_rmse"]


def test_the_figures_get_the_predictions_before_and_after_the_correction(skewed):
    shown = plot_fit(skewed, "").predictions
    assert shown.corrected / shown.uncorrected == pytest.approx(np.exp(0.7**2 / 2), rel=0.05)


def test_a_factor_stretches_both_sides_of_an_interval(skewed):
    once, twice = (
        replace(skewed.model, correction=Correction(factor=factor)).predict(line(5), 0.9)
        for factor in (1.0, 2.0)
    )
    np.testing.assert_allclose(twice, 2 * once)


def test_an_input_that_does_not_matter_has_no_importance():
    rises = fit(houses(1000), **QUICK).importance
    # Shuffling the garden changes half the prices by 20, on top of noise of 5.
    assert rises["garden"] == pytest.approx(np.sqrt(20**2 / 2 + 5**2) - 5, abs=2)
    assert rises["age"] == pytest.approx(0, abs=0.5)


def test_hubers_delta_is_in_the_targets_units():
    frame = line(400)
    frame.loc[::10, "y"] += 5
    options = QUICK | {"loss": "huber", "wild_labels": "keep"}
    options |= {"test_fraction": 0, "validation_fraction": 0}  # the labels decide a split
    metres, millimetres = (
        fit(frame.assign(y=unit * frame.y), **options, huber_delta=unit * 0.2).model.predict(frame)
        for unit in (1, 1000)
    )
    np.testing.assert_allclose(millimetres, 1000 * metres, rtol=1e-3)


def test_each_trial_trains_under_its_own_scaler():
    """Gradient descent at this rate is stable only where the input is scaled."""
    frame = line().assign(x=lambda rows: 1000 * rows.x)
    searching = replace(task(frame, **QUICK, trials=4), ranges={"scaler": ("none", "standard")})
    trials = workflow.fit(searching).tuned.trials
    endings = {(each.values["scaler"], each.ending == "diverged") for each in trials}
    assert endings == {("none", True), ("standard", False)}


def test_a_models_requirements_have_no_label_that_a_public_index_lacks(saved, monkeypatch):
    monkeypatch.setattr("pipeline.tracking.package.metadata.version", lambda name: "2.5.0+cpu")
    save_model(fit(line(), **QUICK).model, Path("model"), exported=saved / "data")
    pins = Path("model/requirements.txt").read_text().split()
    assert {pin.partition("==")[2] for pin in pins} == {"2.5.0"}


def test_the_mean_prediction_is_over_every_batch(cli, client, saved, monkeypatch):
    monkeypatch.setattr("pipeline.tables.reading.delimited.BLOCK", 1 << 14)
    rows = save(pd.DataFrame({"x": np.linspace(0, 1, 6000), "z": 0.5}))
    metrics = cli("predict", saved, rows, "--output=out.csv", "--json").json["metrics"]
    assert metrics["mean_prediction"] == pytest.approx(pd.read_csv("out.csv").prediction.mean())


def test_drift_counts_the_inputs_that_moved_and_the_rows_below_their_range(cli, client, saved):
    fresh = line(200, seed=2).assign(z=line(200, seed=3).x - 2)
    found = cli("evaluate", saved, save(fresh), "--json").json
    moved = found["drift"][0]
    assert (moved["column"], moved["outside"]) == ("z", 200)
    assert found["metrics"]["drifted_inputs"] == 1


def test_from_registers_nothing_unasked_and_a_version_names_the_champion_that_it_met(cli, client):
    first = cli(*TRAIN, save(line()), "--name=m").json
    again = cli("train", "table.csv", f"--from=runs:/{first['run_id']}", "--json").json
    assert "version" not in again
    assert cli("register", again["model_uri"], "--name=m", "--json").json["version"] == 2
    assert client.get_model_version("m", "2").tags["gate.champion_version"] == "1"
