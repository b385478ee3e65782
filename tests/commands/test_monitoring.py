"""What `evaluate` finds and advises, and a correction's way through the commands."""

import re
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from pipeline import workflow
from pipeline.errors import PipelineError
from pipeline.evaluation.correcting import correct_on_reference
from pipeline.evaluation.monitoring import evaluate_model
from pipeline.evaluation.segments import Outcomes, worst_segments
from pipeline.present.findings.of_evaluation import describe_evaluation
from pipeline.present.findings.of_segments import worst_of_fit
from pipeline.settings import Settings
from pipeline.tables.reading.reader import read_for_model
from pipeline.tables.unseen import unseen_rows
from pipeline.task import Handoff
from pipeline.tracking.package import load_model, save_model
from tests.samples import QUICK, QUICK_OPTIONS, fit, houses, line, places, save, task


def evaluate(model, frame, seen=None):
    rows = unseen_rows(read_for_model(frame, model.plan, Settings()), seen)
    return describe_evaluation(evaluate_model(model, rows, False, None), None)


def test_a_model_whose_intervals_miss_does_not_hold():
    fresh = line(1000, seed=1, noise=0)
    fresh["y"] += np.resize([0.2, 0, 0, 0, -0.2, 0, 0, 0], 1000)  # the same RMSE as before
    found = evaluate(fit(line(1000), **QUICK).model, fresh)
    assert found.details["faults"] == ["coverage"] and "hold only 75%" in found.verdict
    assert found.details["recommendation"] == "retrain"


def test_a_wrong_total_is_told_and_a_fault_on_its_own_test_rows_asks_for_no_retraining():
    def spending(seed):
        frame = line(4000, seed, noise=1.3)
        return frame.assign(y=np.exp(frame["y"] - 1.5 * frame["x"]))

    remembering = task(spending(0), **QUICK, loss="mae").continuing(Handoff(), {})
    medians = workflow.fit(remembering)
    found = evaluate(medians.model, spending(1))
    assert found.metrics["eval_total_ratio"] == pytest.approx(np.exp(-(1.3**2) / 2), abs=0.05)
    assert "total" in found.details["faults"] and "--loss mse" in found.verdict
    at_once = evaluate(medians.model, spending(0), medians.seen)
    assert at_once.details["recommendation"] == "check" and "retrain" not in at_once.verdict


def test_rare_errors_that_a_few_trusted_rows_missed_ask_for_no_retraining():
    model = fit(line(1000, noise=0.5), **QUICK).model
    trusted = read_for_model(line(30, seed=1), model.plan, Settings())
    fresh = line(1000, seed=2, noise=0.07)
    fresh["y"] += np.resize([3, *[0] * 99, -3, *[0] * 99], 1000)
    found = evaluate(correct_on_reference(model, trusted, Settings()).model, fresh)
    assert found.metrics["eval_rmse"] > 0.3 and found.details["recommendation"] == "keep"


def with_rare_large_errors(rows, seed):
    """One label in fifty is off by 1, ten times the noise of the others."""
    frame, rng = line(rows, seed), np.random.default_rng([1, seed])
    return frame.assign(y=frame["y"] + rng.choice([-1, 0, 1], rows, p=[0.01, 0.98, 0.01]))


def test_test_rows_that_missed_the_rare_large_errors_ask_for_no_retraining():
    model = fit(with_rare_large_errors(1000, seed=0), **QUICK).model
    # mean(error⁴) / mean(error²)², with the noise's variance v = 0.01 and the share p = 0.02.
    assert model.facts["error_kurtosis"] == pytest.approx(
        (3 * 0.01**2 + 6 * 0.01 * 0.02 + 0.02) / (0.01 + 0.02) ** 2, rel=0.2
    )
    lucky = replace(model, facts=model.facts | {"expected_rmse": 0.12})  # the true RMSE is 0.17
    fresh = with_rare_large_errors(300, seed=1)
    found = evaluate(lucky, fresh)
    assert found.metrics["eval_rmse"] > 1.3 * 0.12 and found.details["recommendation"] == "keep"
    fresh.loc[::25, "y"] += np.resize([2, -2], 12)
    assert evaluate(lucky, fresh).details["faults"] == ["error"]


@pytest.mark.parametrize(
    ("kurtosis", "rows", "size", "faults"),
    [
        (1000, 3, 2.5, []),
        (3.5, 3, 2.5, ["error"]),  # the validation rows had no such errors
        (1e9, 3, 7.5, ["error"]),  # four times the RMSE
        (1000, 40, 0.7, ["error"]),  # too many for chance
    ],
)
def test_only_a_few_errors_of_a_known_tail_excuse_a_limited_rise(kurtosis, rows, size, faults):
    model, fresh = fit(line(1000), **QUICK).model, line(1000, seed=1)
    model = replace(model, facts=model.facts | {"error_kurtosis": kurtosis})
    fresh.loc[: rows - 1, "y"] += np.resize([size, -size], rows)
    assert evaluate(model, fresh).details["faults"] == faults


def test_a_long_tail_neither_excuses_a_corrected_model_nor_makes_a_correction_enough():
    model = fit(line(1000), **QUICK).model
    model = replace(model, facts=model.facts | {"error_kurtosis": 1000})
    noisier = line(1000, seed=1, noise=0.2, offset=3)
    assert evaluate(model, noisier).details["recommendation"] == "retrain"
    trusted = read_for_model(line(30, seed=2), model.plan, Settings())
    fresh = line(1000, seed=3)
    fresh.loc[:49, "y"] += np.resize([0.9, -0.9], 50)
    corrected = correct_on_reference(model, trusted, Settings()).model
    assert "error" in evaluate(corrected, fresh).details["faults"]


def test_an_input_in_another_unit_is_named_and_not_corrected_for():
    model, fresh = fit(line(1000), **QUICK).model, line(300, seed=1)
    found = evaluate(model, fresh.assign(x=100 * fresh["x"]))
    assert found.metrics["eval_rmse_if_corrected"] < 0.12  # a factor would hide it
    assert found.details["recommendation"] == "retrain"
    assert 'Most values of "x" are outside' in found.verdict
    onward = evaluate(model, fresh.eval("x = x + 1").eval("y = y + 2"))
    assert not onward.details["faults"] and "outside" not in onward.verdict


def test_a_correction_that_makes_most_rows_worse_is_not_advised():
    model, fresh = fit(line(1000), **QUICK).model, line(400, seed=1)
    some = np.random.default_rng(2).random(400) < 0.3
    found = evaluate(model, fresh.assign(y=fresh["y"] + 1.0 * some))
    assert found.metrics["eval_rmse_if_corrected"] < 0.95 * found.metrics["eval_rmse"]
    assert found.details["recommendation"] == "retrain" and "most rows worse" in found.verdict
    advised = evaluate(model, fresh.eval("y = y + (2 * x + 1) / 2"))
    assert advised.details["recommendation"] == "correct" and "a factor" in advised.verdict


def claims(rows, seed, rate=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": rng.poisson(rate * np.exp(-2.3 + 0.6 * x))})


def test_rare_counts_are_corrected_upward_and_never_down_to_nothing():
    model = fit(claims(2000, 0), **QUICK, loss="poisson").model
    assert evaluate(model, claims(2000, 1, rate=3)).details["recommendation"] != "keep"
    assert "most rows worse" not in evaluate(model, claims(2000, 1, rate=3)).verdict
    quiet = claims(15, 2).assign(y=0)  # one sample in six is like this
    assert evaluate(model, quiet).details["recommendation"] == "keep"
    with pytest.raises(PipelineError, match="all 15 trusted labels are 0"):
        correct_on_reference(model, read_for_model(quiet, model.plan, Settings()), Settings())


def test_run_corrects_by_a_column_that_only_the_trusted_rows_have(cli):
    trusted = line(30, seed=1).assign(rater=np.resize(["a", "b"], 30))
    save(trusted.assign(y=trusted["y"] + 3 * (trusted["rater"] == "b")), "trusted.csv")
    options = "--reference=trusted.csv", "--by=rater", "--json"
    done = cli("run", save(line()), "--target=y", *QUICK_OPTIONS, *options).json
    assert done["metrics"]["trusted_rmse"] < 0.2


def test_a_correction_by_many_levels_is_stored_without_their_names(tmp_path):
    labelled, trusted = places(1200, 50), places(400, 50, seed=1)
    trusted["y"] += 8 * (trusted["place"].str[-1] == "3")
    trusted.loc[0, "place"] = "place of one"
    model = fit(labelled, **QUICK).model
    table = read_for_model(trusted, model.plan, Settings())
    model = correct_on_reference(model, table, Settings(by="place")).model
    assert len(model.correction.by) == 50
    save_model(model, tmp_path)
    stored = "".join(file.read_text() for file in tmp_path.rglob("*.json"))
    assert not re.search(r"place\d|place of one", stored)
    loaded = load_model(tmp_path, "the model").predict(trusted)
    np.testing.assert_allclose(loaded, model.predict(trusted), atol=1e-3)


@pytest.mark.parametrize("dates", [False, True])
def test_time_does_not_drift(dates):
    day = np.arange(600.0)
    frame = line(600).assign(day=np.datetime64("2020-01-01") + day.astype(int) if dates else day)
    model = fit(frame[:400], **QUICK, target="y", **({} if dates else {"time": "day"})).model
    found = evaluate(model, frame[400:])
    assert [each["column"] for each in found.details["drift"]] == ["x"] and not found.notes


@pytest.mark.parametrize("fault", ["bias", "coverage", "error"])
def test_a_bad_segment_is_named_and_chance_is_not(fault):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(10):
        frame = pd.DataFrame(rng.random((600, 5))).rename(columns=str)
        frame["shop"] = rng.choice(list("abcdefghij"), 600)
        errors = np.exp(rng.normal(0, 0.7, 600)) - np.exp(0.7**2 / 2)
        sound = Outcomes(errors, 1.0 * (rng.random(600) < 0.9), np.ones(600))
        alarms += bool(worst_segments(frame, frame.columns, sound))
    bad = (frame["shop"] == "c").to_numpy()
    spoilt = {
        "bias": sound._replace(errors=errors + 1.5 * bad),
        "coverage": sound._replace(covered=sound.covered * (rng.random(600) > 0.5 * bad)),
        "error": sound._replace(errors=errors * np.where(bad, rng.choice([-4, 4], 600), 1)),
    }[fault]
    (segment, found), *_ = worst_segments(frame, frame.columns, spoilt)
    assert (segment.column, segment.ends[0], found) == ("shop", "c", fault) and alarms <= 1


def test_a_run_names_where_its_test_rows_are_worst():
    frame = line(2000)
    bent = fit(frame.assign(y=frame["y"] - 2 * np.abs(frame["x"] - 0.5)), **QUICK)
    assert 'where "x" is 0.' in worst_of_fit(bent).facts["Weak spots"]
    assert worst_of_fit(fit(frame, **QUICK)).facts == {}


def test_evaluate_by_a_column_and_a_least_coverage(cli, client):
    uri = cli("train", save(line(500)), "--target=y", *QUICK_OPTIONS, "--json").json["model_uri"]
    fresh = line(300, seed=1).assign(Shop=np.resize(["a", "b", None], 300))
    file = save(fresh.assign(y=fresh["y"] + (fresh["Shop"] == "b")), "new.csv")
    segments = cli("evaluate", uri, file, "--by=shop", "--json").json["segments"]
    assert [(each["segment"], each["rows"]) for each in segments] == [
        (name, 100) for name in ("a", "b", "missing")
    ]
    assert [each["mean_residual"] for each in segments] == pytest.approx([0, 1, 0], abs=0.04)
    assert [each["coverage"] for each in segments] == pytest.approx([0.9, 0, 0.9], abs=0.08)
    assert cli("evaluate", uri, file, "--min-coverage=0.5").status == 0
    failed = cli("evaluate", uri, file, "--min-coverage=0.8")
    assert failed.status == 3 and "below --min-coverage 0.8" in failed.err
    assert 'Did you mean "Shop"' in cli("evaluate", uri, file, "--by=shops").err


def test_a_column_that_is_no_input_is_asked_for_and_the_announced_error_is_the_bar(cli, client):
    def measured(rows, seed, noise):
        frame = line(rows, seed, noise).assign(lab=np.resize(["a", "b", "c"], rows))
        return frame.assign(y=frame["y"] + frame["lab"].map({"a": 5, "b": 0, "c": -1}))

    cli("train", save(line(500, noise=0.5)), "--target=y", *QUICK_OPTIONS, "--name=line")
    save(measured(60, 1, 0.05), "audit.csv")
    done = cli("correct", "models:/line/1", "audit.csv", "--by=lab", "--name=line", "--json").json
    assert done["promoted"] and "trusted" not in done["verdict"]
    assert done["gate"]["rmse"] == pytest.approx(done["metrics"]["trusted_rmse"])

    uri, fresh = "models:/line@champion", measured(200, 2, 0.05)
    served = mlflow.pyfunc.load_model(uri)
    assert served.metadata.get_input_schema().input_names() == ["x", "lab"]
    np.testing.assert_allclose(served.predict(fresh), fresh["y"], atol=0.3)
    assert '"lab"' in cli("predict", uri, "table.csv").err

    def advice(frame):
        return cli("evaluate", uri, save(frame, "new.csv"), "--json").json["recommendation"]

    assert advice(fresh) == "keep"
    assert advice(measured(200, 2, 0.3)) == "retrain"  # though better than its training labels
    assert advice(line(200, 3, noise=0.5).assign(lab="a")) == "check"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--form=line"], "--form needs trusted rows"),
        (["--reference=trusted.csv", "--by=sde"], 'Did you mean "side"'),
        (["--reference=trusted.csv", "--by=price"], "is the target"),
    ],
)
def test_a_form_that_cannot_be_had_is_refused_before_training(cli, options, message):
    save(houses(20, seed=1), "trusted.csv")
    assert message in cli("run", save(houses()), "--target=price", *options).err
    assert not Path("mlflow.db").exists()


@pytest.mark.slow
def test_the_versions_of_a_growing_file_are_one_history(cli, client):
    for rows, epochs in ((200, 1), (300, 40), (400, 40)):
        file = save(line(400)[:rows])
        cli("train", file, "--target=y", *QUICK_OPTIONS, f"--epochs={epochs}", "--name=line")
    history = cli("compare", "--name=line", "--json").json["history"]
    assert [(each["version"], each["gate"]["promoted"]) for each in history] == [
        (1, True),
        (2, True),
        (3, False),
    ]
    assert history[1]["gate"]["score"] < history[1]["gate"]["champion_score"] / 2
    assert cli("compare", "--name=line").out.count("aliases") == 1
