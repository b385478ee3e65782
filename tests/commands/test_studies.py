"""The shipped studies, against figures from plain PyTorch and NumPy."""

from pathlib import Path

import numpy as np
import pytest

from pipeline.experiment_file import read_experiment
from pipeline.tables.generator import generate

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
CURVES = {
    "max": [
        *(609.12256, 1.68977, 0.699213, 0.524480, 0.403084),
        *(0.310004, 0.238424, 0.183371, 0.141031, 0.108467),
    ],
    "standard": [635.20978, 0.133356, 0.00791629, 0.000469898],
}


def study(cli, name, *options):
    result = cli("run", "--config", EXPERIMENTS / f"{name}.toml", "--json", *options).json
    return result, {each["name"]: each for each in result.get("variants", ())}


def losses(client, variant):
    history = client.get_metric_history(variant["run_id"], "train_loss")
    return {point.step: point.value for point in history}


def test_feature_scaling(cli, client):
    parent, variants = study(cli, "feature_scaling")
    for name, expected in CURVES.items():
        curve = losses(client, variants[name])
        hundredths = [curve[epoch] for epoch in range(0, 1000, 100)]
        assert hundredths[: len(expected)] == pytest.approx(expected, rel=1e-3)
    assert losses(client, variants["standard"])[900] < 1e-9
    line = variants["standard"]["coefficients"]
    assert [*line["weights"].values(), line["intercept"]] == pytest.approx([2, 0.01, 5], rel=1e-4)

    slow = losses(client, variants["unscaled_slow"])
    assert (slow[0], slow[999]) == pytest.approx((2_898_583.75, 7.07), rel=1e-3)
    assert variants["unscaled"]["state"] == "diverged"
    for name, word in (("unscaled", "diverged"), ("unscaled_slow", "stalled")):
        (note,) = variants[name]["notes"]
        assert word in note and '"x1" is 660 times larger than "x0": try --scaler standard' in note

    runs = {name: client.get_run(each["run_id"]) for name, each in variants.items()}
    assert [run.info.status for run in runs.values()] == [*["FINISHED"] * 2, "FAILED", "FINISHED"]
    assert [run.data.params["scaler"] for run in runs.values()] == [
        "max",
        "standard",
        "none",
        "none",
    ]
    assert {
        (run.data.tags["kind"], run.data.tags["mlflow.parentRunId"]) for run in runs.values()
    } == {("variant", parent["run_id"])}


def test_conditioning(cli, client):
    Path("five.csv").write_text("x0,x1,y\n2,1000,19\n3,2000,31\n2,500,14\n1,800,15\n4,3000,43\n")
    result = cli("scale", "five.csv", "--target", "y", "--json").json
    for name, expected in {
        "none": (3.7e7, 3.4e-7),
        "max": (252, 0.6),
        "standard": (21.8, 0.65),
    }.items():
        found = (result["metrics"][f"{key}_{name}"] for key in ("condition_number", "stable_rate"))
        assert tuple(found) == pytest.approx(expected, rel=0.02)
    assert (result["columns"][1]["mean"], result["columns"][1]["max"]) == (1460, 3000)


def test_linear_fit(cli, client):
    _, variants = study(cli, "linear_fit")
    final = {name: losses(client, each)[999] for name, each in variants.items()}
    for name in ("linear", "hidden"):
        assert final[f"{name}_searched"] == pytest.approx(1 / 12, rel=0.1)
        assert final[name] > 1.5 / 12
        assert variants[f"{name}_searched"]["params"]["best_lr"] > 0.01
    line = variants["linear_searched"]["coefficients"]
    assert (line["weights"]["x"], line["intercept"]) == pytest.approx((2, 0.5), abs=0.1)


def test_biased_noise(cli, client):
    _, variants = study(cli, "biased_noise")
    requests = read_experiment(EXPERIMENTS / "biased_noise.toml").variants
    for name, s in (("s=0.2", 0.2), ("s=0.02", 0.02)):
        weight, bias = -3.0, 3.0
        for x, y in np.tile(generate(requests[name].data).data.to_numpy(), (100, 1)):
            slope = 2 * (weight * x + bias - y)
            weight, bias = weight - 0.01 * slope * x, bias - 0.01 * slope
        assert (weight, bias) == pytest.approx((2, 1 + 20 * s), abs=5 * s)
        line, offset = (
            variants[name]["coefficients"],
            variants[name]["metrics"]["correction_offset"],
        )
        assert (line["weights"]["x"], line["intercept"] - offset) == pytest.approx(
            (weight, bias), abs=1e-3
        )
        assert offset == pytest.approx(-20 * s, abs=2 * s)
        assert variants[name]["metrics"]["truth_mae"] < 1.5 * s


@pytest.mark.slow
def test_bias_forms_finds_each_form(cli, client):
    _, variants = study(cli, "bias_forms", "--form", "auto")
    assert [each["correction"] for each in variants.values()] == [
        {"form": "offset"},
        {"form": "factor"},
        {"form": "offset", "by": "site"},
        {"form": "offset", "by": "date"},
    ]
    assert all(each["metrics"]["truth_rmse"] < 0.2 for each in variants.values())


@pytest.mark.slow
def test_optimizers_start_alike_and_end_in_the_order_that_theory_gives(cli, client):
    _, variants = study(cli, "optimizers")
    curves = {name: losses(client, each) for name, each in variants.items()}
    start = curves["sgd"][0]
    assert {curves[name][0] for name in curves.keys() - {"summed", "no_bias"}} == {start}
    assert curves["summed"][0] == pytest.approx(300 * start)
    assert curves["momentum"][999] < curves["dampening"][999] < curves["sgd"][999]
    assert curves["momentum"][999] < curves["weight_decay"][999]
    stop = max(curves["within_tolerance"])
    assert stop < 500 and 0.099 < curves["within_tolerance"][stop] <= 0.1
    assert variants["no_bias"]["coefficients"]["intercept"] == pytest.approx(0, abs=1e-6)


def test_own_network_learns_what_a_line_cannot_and_is_registered(cli, client):
    result, _ = study(cli, "own_network", "--name", "own", "--epochs", 20, "--trials", 2)
    assert result["metrics"]["test_rmse"] < 0.7 * result["metrics"]["least_squares_rmse"]
    assert result["trials"]["finished"] == 2
    cli("generate", "new", "--function", "friedman", "--seed", 1, "--rows", 200)
    scored = cli("evaluate", "models:/own@champion", "new/truth.csv", "--json").json
    assert scored["metrics"]["eval_rmse"] == pytest.approx(result["metrics"]["truth_rmse"], rel=0.3)


def test_the_demonstration_finds_the_bias(cli, client):
    result = cli("run", "--json").json
    metrics = result["metrics"]
    assert metrics["truth_mae_uncorrected"] == pytest.approx(4, abs=0.1)
    assert metrics["truth_mae"] < 0.1
    assert metrics["test_rmse"] == pytest.approx(1.2, rel=0.1)  # before the reference offset
    assert result["notes"] == []
    assert int(client.get_model_version_by_alias("demo", "champion").version) == 1
