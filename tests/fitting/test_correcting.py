import numpy as np
import pandas as pd
import pytest

from pipeline.evaluation.correcting import correct_on_reference
from pipeline.present.findings.corrections import correction
from pipeline.serving.correction import Correction
from pipeline.settings import Generator, Settings
from pipeline.tables.generator import generate
from pipeline.tables.reading.reader import read_for_model
from tests.samples import QUICK, fit, line

GRID = pd.DataFrame({"x": np.linspace(0, 1, 21)})
TRUTH = 2 * GRID["x"] + 1
# Stops far from the line, with a bias of its own to find.
UNCONVERGED = {**QUICK, "lr": 0.01, "epochs": 3, "scale_target": False, "initial_bias": -5}


def on_reference(model, frame):
    return correct_on_reference(model, read_for_model(frame, model.plan, Settings()), Settings())


@pytest.mark.parametrize("mode", [None, "out-of-fold", "train"])
def test_the_models_own_bias_is_removed_on_the_test_rows(mode):
    corrected = fit(line(1000), **UNCONVERGED, correction=mode)
    assert corrected.estimate.source == (mode or "out-of-fold")
    assert corrected.model.correction.offset > 5 and abs(corrected.scored.own.mean_residual) < 0.15


def test_none_measures_the_bias_and_leaves_it():
    corrected = fit(line(1000), **UNCONVERGED, correction="none")
    assert corrected.model.correction.offset == 0
    assert corrected.estimate.bias.correction.offset == pytest.approx(
        corrected.scored.own.mean_residual, 0.05
    )


def test_a_bias_in_the_labels_takes_trusted_rows_and_a_new_correction_replaces_the_old():
    own = fit(line(2000, offset=4), **QUICK).model
    np.testing.assert_allclose(own.predict(GRID), TRUTH + 4, atol=0.03)
    wrong = on_reference(own, line(5, seed=1, noise=0, offset=100)).model
    right = on_reference(wrong, line(1, seed=2, noise=0)).model
    np.testing.assert_allclose(right.predict(GRID), TRUTH, atol=0.03)
    np.testing.assert_allclose(own.predict(GRID), TRUTH + 4, atol=0.03)


def test_an_offset_that_is_noise_is_shown_and_not_applied():
    x = np.append(np.random.default_rng(0).uniform(0, 50, 500), [1500, 4000, 17_000])
    found = fit(pd.DataFrame({"x": x, "y": 3 * x + 7}), test_fraction=0, epochs=10)
    assert found.estimate.objection == "unproven" and found.estimate.bias.correction.offset != 0
    assert found.model.correction == Correction()
    said = correction(found.estimate, found.model).facts["Correction"]
    assert said.startswith("none") and "an offset of" in said and "±" in said
    assert fit(line(300), **QUICK, correction="train").model.correction.offset != 0


@pytest.mark.parametrize("transform", ["none", "log"])
def test_the_error_of_a_forecast_does_not_correct_a_model_that_has_seen_those_rows(transform):
    rng, day = np.random.default_rng(0), np.arange(2000.0)
    noisy = (10 + 10 * (day > 1600)) * np.exp(rng.normal(0, 0.3, 2000))
    frame = pd.DataFrame({"day": day, "x": rng.random(2000), "y": noisy})
    found = fit(frame, **QUICK, time="day", target_transform=transform)
    shown, applied = found.estimate.bias.correction, found.model.correction
    assert shown.apply(np.array([10.0])) > 18 and applied.offset == 0
    assert applied.factor == pytest.approx(np.exp(0.3**2 / 2) if transform == "log" else 1, 0.015)


def test_a_log_target_is_undone_with_the_factor_that_theory_gives():
    frame = line(20_000, noise=0.5)
    model = fit(frame.assign(y=np.exp(frame["y"])), **QUICK, target_transform="log").model
    lognormal_mean = np.exp(0.5**2 / 2)
    assert (model.correction.factor, model.correction.offset) == pytest.approx(
        (lognormal_mean, 0), abs=0.02
    )
    np.testing.assert_allclose(model.predict(GRID), lognormal_mean * np.exp(TRUTH), rtol=0.04)


@pytest.mark.parametrize("model", ["linear", "tabular"])
def test_huber_with_defaults_recovers_the_line_under_one_sided_outliers(model):
    data = generate(Generator(rows=1000, outliers=0.1, outlier_size=10)).data
    robust = fit(data, model=model, loss="huber")
    assert np.abs(robust.model.predict(GRID) - TRUTH).mean() < 0.05
    assert robust.estimate.bias.correction.offset > 0.7 and robust.estimate.objection
    assert (fit(data, **QUICK).model.predict(GRID) - TRUTH).mean() > 0.7
