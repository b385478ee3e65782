import numpy as np
import pandas as pd
import pytest

from pipeline.evaluation.bias import estimate_bias
from pipeline.evaluation.correcting import correct_on_reference
from pipeline.settings import Generator, Settings
from pipeline.tables.generator import generate
from pipeline.tables.reading.reader import read_for_model
from tests.samples import QUICK, fit, line

GRID = pd.DataFrame({"x": np.linspace(0, 1, 21)})
TRUTH = 2 * GRID["x"] + 1
# Stops far from the line, with a bias of its own to find.
UNCONVERGED = {**QUICK, "lr": 0.01, "epochs": 3, "scale_target": False, "initial_bias": -5}


def on_reference(model, frame):
    return correct_on_reference(model, read_for_model(frame, model.plan, Settings()))


def test_the_estimate_matches_a_hand_calculation():
    bias = estimate_bias(np.array([2.0, 4, 9]), np.array([1.0, 2, 3]), by_factor=False)
    assert (bias.correction.offset, bias.standard_error) == pytest.approx((3, (7 / 3) ** 0.5))
    assert list(bias.left_out) == [5, 5.5, 4.5]
    ratio = estimate_bias(np.array([2.0, 4, 9]), np.array([1.0, 2, 3]), by_factor=True)
    assert (ratio.correction.factor, ratio.correction.offset) == (2.5, 0)
    assert list(ratio.left_out) == pytest.approx([2.6, 5.5, 6])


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
    moved = right.predict(GRID, 0.9) - own.predict(GRID, 0.9)
    np.testing.assert_allclose(moved, right.correction.offset - own.correction.offset, atol=1e-6)


def test_a_trend_in_the_residuals_is_found_only_where_there_is_one():
    model, fresh = fit(line(2000), **QUICK).model, line(50, seed=1)
    assert on_reference(model, fresh).estimate.bias.slope == 0
    steeper = fresh.assign(y=1.5 * fresh["y"])
    assert on_reference(model, steeper).estimate.bias.slope == pytest.approx(0.5, abs=0.1)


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
    assert robust.estimate.bias.correction.offset > 0.7 and not robust.estimate.applied
    assert (fit(data, **QUICK).model.predict(GRID) - TRUTH).mean() > 0.7
