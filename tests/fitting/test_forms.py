"""Corrections on trusted rows: their arithmetic, the choice of form, and the intervals after."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.evaluation.bias import Form, Residuals, fit_bias
from pipeline.evaluation.correcting import correct_on_reference
from pipeline.evaluation.effects import Explainer
from pipeline.evaluation.forms import choose_bias
from pipeline.evaluation.scores import score
from pipeline.present.findings.corrections import correction
from pipeline.settings import Settings
from pipeline.tables.reading.reader import read_for_model
from pipeline.tables.weights import weighted_like
from tests.samples import QUICK, fit, line

LABS = {"north": 6.0, "south": 0.0, "east": 1.0, "cellar": -3.0}
CATEGORY = {"kind": "category"}


def readings(rows, seed, noise=0.3):
    rng = np.random.default_rng(seed)
    x, day = rng.uniform(0, 10, rows), rng.integers(300, size=rows)
    lab, date = np.resize(list(LABS), rows), np.datetime64("2023-01-01") + day
    y = 20 + 2 * x + rng.normal(0, noise, rows)
    return pd.DataFrame({"x": x, "lab": lab, "date": date, "y": y})


@pytest.fixture(scope="module")
def model():
    return fit(readings(1500, 0), **QUICK).model


def corrected(model, frame, weight=None, **given):
    table = weighted_like(read_for_model(frame, model.plan, Settings()), weight)
    return correct_on_reference(model, table, Settings(**given))


def coverage(model, frame):
    bounds = model.predict(frame, 0.9)
    return frame["y"].between(bounds["lower"], bounds["upper"]).mean()


def by_lab(frame):
    return frame.assign(y=frame["y"] - frame["lab"].map(LABS))


def test_an_offset_and_a_factor_match_a_hand_calculation():
    rows = Residuals(np.array([2.0, 4, 9]), np.array([1.0, 2, 3]), np.ones(3))
    offset, factor = fit_bias(rows, Form("offset")), fit_bias(rows, Form("factor"))
    assert (offset.correction.offset, offset.standard_error) == pytest.approx((3, (7 / 3) ** 0.5))
    assert rows.actual - offset.errors == pytest.approx([5, 5.5, 4.5])
    assert (factor.correction.factor, factor.correction.offset) == pytest.approx((2.5, 0))
    assert rows.actual - factor.errors == pytest.approx([2.6, 5.5, 6])


@pytest.mark.parametrize("name", ["offset", "factor", "line"])
def test_weighted_errors_are_those_of_fitting_again_without_the_row(name):
    rng = np.random.default_rng(0)
    rows = Residuals(*rng.uniform(1, 5, (2, 12)), rng.integers(1, 4, 12).astype(float))
    form = Form(name, {"kind": "number"}, rng.normal(size=(12, 1)))
    others = np.repeat(np.arange(1, 12), rows.weights[1:].astype(int))
    refitted = fit_bias(rows.take(others)._replace(weights=np.ones(len(others))), form.take(others))
    expected = rows.actual - refitted.correction.apply(rows.prediction, form.features)
    assert fit_bias(rows, form).errors[0] == pytest.approx(expected[0])


def test_levels_are_shrunk_as_a_one_way_analysis_of_variance_says():
    actual, levels = np.array([0.0, 2, 3, 5, 6, 8]), np.repeat(np.eye(3), 2, axis=0)
    bias = fit_bias(Residuals(actual, np.zeros(6), np.ones(6)), Form("offset", CATEGORY, levels))
    kept = 1 - 2 / 18  # one less the mean square within over that among
    assert bias.correction.apply(np.zeros(3), np.eye(3)) == pytest.approx(
        [4 - 3 * kept, 4, 4 + 3 * kept], abs=1e-4
    )


def test_the_reported_error_allows_for_the_choosing():
    """Of 200 useless columns, the best seems to help, even by leave-one-out."""
    rng, flattered, honest = np.random.default_rng(0), [], []
    for _ in range(6):
        rows = Residuals(rng.normal(size=12), np.zeros(12), np.ones(12))
        forms = {
            Form("offset", {"kind": "number"}, rng.normal(size=(12, 1))): 0 for _ in range(200)
        }
        bias = choose_bias(rows, forms, non_negative=False)
        flattered.append(np.mean(fit_bias(rows, bias.form).errors ** 2))
        honest.append(np.mean(bias.errors**2))
    assert np.mean(honest) > 1.5 * np.mean(flattered)


@pytest.mark.parametrize(
    ("truth", "form", "by"),
    [
        (lambda rows: rows.y, "offset", None),
        (lambda rows: rows.y - 4, "offset", None),
        (lambda rows: rows.y / 1.2, "factor", None),
        (lambda rows: 0.6 * rows.y + 30, "line", None),
        (lambda rows: by_lab(rows).y, "offset", "lab"),
        (lambda rows: rows.y * (1 + rows.lab.map(LABS) / 10), "factor", "lab"),
        (lambda rows: rows.y - rows.date.dt.day_of_year / 50, "offset", "date"),
    ],
)
def test_the_form_is_found_and_its_error_and_intervals_hold(model, truth, form, by):
    fresh = readings(1000, 99).assign(y=truth)
    noise = score(fresh["y"], truth(readings(1000, 99, noise=0))).rmse
    errors, reported, covered = [], [], []
    for seed in range(1, 7):
        found = corrected(model, readings(40, seed).assign(y=truth))
        chosen = found.estimate.bias.form
        assert (chosen.name, chosen.by and chosen.by["name"]) == (form, by)
        errors.append(score(fresh["y"], found.model.predict(fresh)).rmse)
        reported.append(found.model.facts["expected_rmse"])
        covered.append(coverage(found.model, fresh))
    assert np.mean(errors) < 1.12 * noise
    assert np.mean(reported) == pytest.approx(np.mean(errors), rel=0.15)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("noise", [0.03, 3])
def test_the_intervals_are_for_the_trusted_rows_however_noisy_the_labels(model, noise):
    new = corrected(model, readings(300, 1, noise)).model
    assert coverage(new, readings(2000, 2, noise)) == pytest.approx(0.9, abs=0.04)


def test_a_few_exact_rows_do_not_narrow_the_intervals(model):
    rows = readings(4, 1, noise=0)
    before, after = (each.predict(rows, 0.9) for each in (model, corrected(model, rows).model))
    assert (after["upper"] - after["lower"] > before["upper"] - before["lower"]).all()


def test_a_level_without_trusted_rows_gets_the_pooled_offset_and_a_wider_interval(model):
    trusted = by_lab(readings(40, 1)).query("lab != 'east'")
    found = corrected(model, trusted)
    rows = readings(4, 2, noise=0)
    told = found.model.predict(rows, 0.9).set_index(rows["lab"])
    moved = rows.set_index("lab")["y"] - told["prediction"]
    assert list(moved) == pytest.approx([6, 0, (6 + 0 - 3) / 3, -3], abs=0.25)
    width = told["upper"] - told["lower"]
    assert width["east"] > 10 > 1.5 > width["north"]
    facts = correction(found.estimate, found.model).facts
    assert re.fullmatch(
        r"Labels at north read 6\.\d+ ± 0\.\d+ too high, and at cellar 2\.9\d+ ± 0\.\d+ too low\.",
        facts["Bias"],
    )
    assert "90 more rows" in facts["More rows"] and "most at east" in facts["More rows"]


def test_an_interval_widens_where_a_drift_is_carried_beyond_its_rows(model):
    trusted = readings(200, 1).query("date < '2023-02-01'")
    new = corrected(model, trusted, by="date", form="offset").model
    rows = trusted[:2].assign(date=pd.to_datetime(["2023-01-15", "2023-10-20"]), x=5.0)
    told = new.predict(rows, 0.9)
    near, far = told["upper"] - told["lower"]
    assert far > 3 * near


def test_form_and_by_overrule_the_choice(model):
    trusted = by_lab(readings(40, 1))
    assert corrected(model, trusted, form="factor").model.correction.by == []
    coded = trusted.assign(
        Room=trusted["lab"].map({"north": 1, "south": 2, "east": 3, "cellar": 4})
    )
    found = corrected(model, coded, by="room")
    new = found.model
    assert correction(found.estimate, new).facts["Bias"].startswith("Uncorrected predictions where")
    assert score(coded["y"], new.predict(coded)).rmse < 0.4  # codes, not a drift along them
    with pytest.raises(ValueError, match='needs the column "Room"'):
        new.predict(trusted)
    assert corrected(new, coded, form="offset").model.plan == model.plan


@pytest.mark.parametrize("by", ["lab", "room"])
def test_an_explanation_credits_the_column_of_the_correction(model, by):
    rows = by_lab(readings(40, 1)).assign(room=lambda frame: frame["lab"].str.upper() + " room")
    effects = Explainer(corrected(model, rows, by=by).model).predict(rows[:4])[f"effect_{by}"]
    assert list(effects) == pytest.approx([1 - each for each in LABS.values()], abs=0.3)


def test_a_level_of_a_coded_input_is_corrected_but_a_name_seen_once_is_not_stored():
    def rated(rows, seed):
        return line(rows, seed).assign(rater=[f"r{n % 40}" for n in range(rows)])

    trusted = rated(121, 1)
    trusted["y"] += 3 * (trusted["rater"] == "r7")
    trusted.loc[120, "rater"] = "a stranger"
    new = corrected(fit(rated(800, 0), **QUICK, target="y").model, trusted).model
    assert score(trusted["y"], new.predict(trusted)).rmse < 0.15
    assert "r7" in str(new.plan) and "stranger" not in str(new.plan)


def test_weights_count_in_the_correction(model):
    rows = readings(20, 1, noise=0).assign(w=np.resize([3.0, 1.0], 20))
    rows["y"] += np.resize([4, 8], 20)
    found = corrected(model, rows, weight="w", form="offset")
    assert found.model.correction.offset == pytest.approx(5, abs=0.05)


def test_predictions_stay_at_or_above_zero_unless_a_trusted_label_is_below(model):
    model = replace(model, facts=model.facts | {"non_negative": True})
    lowered, low_row = readings(40, 1).eval("y = y - 25"), readings(1, 2).assign(x=0.0)
    assert corrected(model, lowered).model.predict(low_row) == pytest.approx([-5], abs=0.3)
    floored = corrected(model, lowered.query("y > 0")).model.predict(low_row, 0.9)
    assert (floored["prediction"][0], floored["lower"][0]) == (0, 0)


@pytest.mark.parametrize("rows", [1, 2, 3])
@pytest.mark.parametrize("given", [{}, {"form": "line"}, {"by": "lab"}, {"by": "date"}])
def test_too_few_rows_for_a_form_still_give_a_sound_model(model, rows, given):
    found = corrected(model, readings(rows, 1).eval("y = y + 5"), **given)
    assert np.isfinite(found.model.predict(readings(8, 2), 0.9)).all(axis=None)
    assert "too low" in correction(found.estimate, found.model).facts["Bias"]
