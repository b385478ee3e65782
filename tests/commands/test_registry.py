"""register, correct, evaluate and compare: what happens to a model after its run."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from tests.samples import QUICK_OPTIONS, line, save

POOR = ["--epochs", 1, "--lr", 0.001, "--initial-weights", 0, "--initial-bias", 0]  # the mean


@pytest.fixture
def train(cli, client):
    def train(frame, *options, target="y"):
        return cli(
            "train", save(frame), "--target", target, *QUICK_OPTIONS, *options, "--json"
        ).json

    return train


def champion(client):
    return int(client.get_model_version_by_alias("line", "champion").version)


def test_only_a_clearly_better_model_becomes_champion_and_an_alias_rolls_back(cli, client, train):
    frame = line(300)
    steps = [
        train(frame, "--name", "line", *options) for options in (POOR, [], ["--epochs", 41], POOR)
    ]
    assert [(each["version"], each["promoted"], each["champion_version"]) for each in steps] == [
        (1, True, 1),
        (2, True, 2),
        (3, False, 2),
        (4, False, 2),
    ]
    assert champion(client) == 2
    gate, tags = steps[3]["gate"], client.get_model_version("line", "4").tags
    assert gate["rows"] == steps[3]["rows"]["test"]
    expected = [steps[number]["metrics"]["test_rmse"] for number in (3, 1)]
    assert [gate["rmse"], gate["champion_rmse"]] == pytest.approx(expected)
    assert [float(tags["gate.rmse"]), float(tags["gate.champion_rmse"])] == pytest.approx(expected)

    ranked = cli("compare", "--name", "line", "--json").json["groups"][0]["ranked"]
    assert {each["version"] for each in ranked[:2]} == {2, 3}
    assert ranked[0]["settings"].keys() == {"lr", "epochs", "initial_weights", "initial_bias"}

    assert cli("register", "models:/line/1", "--name", "line", "--alias", "champion").status == 0
    assert client.get_model_version_by_alias("line", "champion").source == steps[0]["model_uri"]


def test_the_gate_uses_no_row_that_either_model_has_seen(cli, client, train):
    frame = line(300)
    train(frame, "--name", "line", *POOR, "--test-fraction", 0)
    kept = train(frame, "--name", "line")
    assert (kept["promoted"], kept["gate"]["rows"]) == (False, 0) and "--data FILE" in kept[
        "reason"
    ]
    mixed = save(pd.concat([frame, line(25, seed=1)]), "mixed.csv")
    judged = cli("register", kept["model_uri"], "--name", "line", "--data", mixed, "--json").json
    assert (judged["promoted"], judged["gate"]["rows"], champion(client)) == (True, 25, 3)


def test_a_model_of_another_target_never_becomes_champion(client, train):
    train(line(), "--name", "line", *POOR)
    other = train(line(seed=1), "--name", "line", target="x")
    assert not other["promoted"] and 'the champion predicts "y"' in other["reason"]


def test_biased_labels_cannot_dethrone_a_model_corrected_on_trusted_rows(cli, client, train):
    biased, trusted = line(300, offset=4), save(line(12, seed=1, noise=0.01), "trusted.csv")
    train(biased, "--name", "line")
    corrected = train(biased, "--name", "line", "--reference", trusted)
    assert corrected["promoted"] and corrected["gate"]["rows"] == 12
    assert corrected["gate"]["rmse"] == pytest.approx(corrected["metrics"]["trusted_rmse"])
    assert corrected["metrics"]["test_rmse"] < 0.15
    again = train(biased, "--name", "line")
    assert not again["promoted"] and "trusted rows" in again["reason"]
    checked = cli("evaluate", corrected["model_uri"], "table.csv", "--json").json
    assert checked["recommendation"] == "check" and "same bias" in checked["verdict"]
    later = train(line(300, seed=5, offset=4), "--name", "line")
    assert not later["promoted"] and "--reference FILE" in later["reason"]


def test_trusted_rows_judge_even_where_some_agree_with_the_table(train):
    exact = line(600)
    biased = exact.assign(y=exact["y"] + 3 * (np.arange(600) % 3 == 0))
    train(biased, "--name", "line")
    audited = train(biased, "--name", "line", "--reference", save(exact[:150], "audit.csv"))
    assert audited["promoted"] and "trusted rows" in audited["reason"]


@pytest.mark.parametrize("transform", ["none", "log"])
@pytest.mark.slow
def test_a_champion_keeps_its_own_correction_on_some_of_the_rows_that_gave_it(
    cli, train, transform
):
    stale, recent = line(8, seed=1, offset=2), line(8, seed=2, offset=8)
    train(line(300), "--name", "line", "--target-transform", transform)

    def correct(rows):
        file = save(rows, "trusted.csv")
        return cli("correct", "models:/line@champion", file, "--name", "line", "--json").json

    both, latest, again = map(correct, (pd.concat([stale, recent]), recent, recent))
    assert (both["promoted"], latest["promoted"], again["promoted"]) == (True, True, False)
    assert latest["gate"]["rmse"] == pytest.approx(latest["metrics"]["trusted_rmse"], rel=1e-4)
    if transform == "none":  # the offset of 5 is 3 short; without a row's own pull, 3 × 16/15
        assert latest["gate"]["champion_rmse"] == pytest.approx(3.2, abs=0.1)


def test_the_options_that_find_the_table_do_not_mislead_about_the_trusted_rows(cli, client):
    line(100).to_csv("bare.csv", index=False, header=False)
    line(9, seed=1, offset=3).to_csv("trusted.csv", index=False, header=False)
    options = "--header=0", "--target=column_2", "--reference=trusted.csv", *QUICK_OPTIONS
    done = cli("train", "bare.csv", *options, "--json").json
    assert done["metrics"]["correction_offset"] == pytest.approx(3, abs=0.15)
    refused = cli("train", save(line()), "--target=y", "--reference=trusted.csv")
    assert "does not apply to --reference" in refused.err


def test_a_run_of_variants_stands_for_the_best_one(cli, client):
    Path("study.toml").write_text('target = "y"\nmodel = "linear"\nlr = 0.02\nepochs = [1, 40]')
    best = cli("train", save(line(300)), "--config", "study.toml", "--json").json
    run = f"runs:/{best['run_id']}"
    assert cli("evaluate", run, "table.csv", "--json").json["model_uri"] == best["model_uri"]
    assert cli("train", "table.csv", "--from", run, "--json").json["params"]["epochs"] == 40


def test_variants_that_would_read_standard_input_twice_are_refused(cli, client, monkeypatch):
    Path("study.toml").write_text('target = "y"\nseed = [1, 2]')
    with Path(save(line())).open() as stream:
        monkeypatch.setattr("sys.stdin", stream)
        assert "only once" in cli("train", "-", "--config", "study.toml").err


def test_a_table_that_holds_the_trusted_rows_may_judge(cli, train):
    old, recent = line(100), line(300, seed=1, offset=1)
    train(old, "--name", "line", *POOR)
    trusted = save(recent[:20], "trusted.csv")
    cli("correct", "models:/line@champion", trusted, "--name", "line", "--form=offset")
    retrained = train(recent, "--name", "line")
    assert (retrained["promoted"], retrained["champion_version"]) == (True, 3)


def test_forgetting_the_group_promotes_nothing(train):
    frame = line(300).assign(shop=[f"s{n % 30}" for n in range(300)])
    train(frame, "--name", "line", "--group", "shop", *POOR)
    leaky = train(frame, "--name", "line")
    assert not leaky["promoted"] and 'split by --group "shop"' in leaky["reason"]


@pytest.mark.parametrize("levels", [4, 150])
def test_new_rows_that_equal_old_ones_by_chance_are_kept(cli, train, levels):
    def coarse(rows, seed, offset=0):
        frame = line(rows, seed, noise=2).assign(x=lambda frame: np.floor(frame["x"] * levels))
        return frame.assign(y=frame["y"].round() + offset)

    trained = train(coarse(1000, 0))
    uri = trained["model_uri"]
    same = cli("evaluate", uri, "table.csv", "--json").json
    assert same["rows"]["used"] == trained["rows"]["test"]
    fresh = cli("evaluate", uri, save(coarse(500, 1), "new.csv"), "--json").json
    assert (fresh["rows"]["used"], fresh["recommendation"]) == (500, "keep")
    shifted = cli("correct", uri, save(coarse(500, 2, offset=1), "new.csv"), "--json").json
    assert shifted["metrics"]["correction_offset"] == pytest.approx(1, abs=0.3)


def test_a_float32_file_and_its_export_have_the_same_rows(cli, client):
    frame = line(100).astype("float32")
    frame.to_parquet("table.parquet")
    trained = cli("train", "table.parquet", "--target=y", *QUICK_OPTIONS, "--json").json
    scored = cli("evaluate", trained["model_uri"], save(frame), "--json").json
    assert scored["rows"]["used"] == trained["rows"]["test"]


@pytest.mark.parametrize(
    ("variants", "outcome"),
    [
        ('loss = ["mse", "huber"]', 'The best variant is "loss=huber", with a validation MAE'),
        (
            'reference = "trusted.csv"\nform = "offset"\nepochs = [1, 40]',
            '"epochs=40", with a trusted-row RMSE',
        ),
        (
            '[variants.a]\n[variants.b]\nreference = "trusted.csv"',
            "not all scored on the same rows",
        ),
        ('target = ["x", "y"]', "not all scored on the same rows"),
    ],
)
def test_variants_are_ranked_by_what_can_judge_them(cli, client, variants, outcome):
    frame = line(300)
    save(frame.assign(y=frame["y"] + 5 * (frame.index % 10 == 0)))
    save(line(20, seed=1), "trusted.csv")
    target = "" if "target" in variants else 'target = "y"'
    Path("study.toml").write_text(f'data = "table.csv"\nmodel = "linear"\n{target}\n{variants}')
    done = cli("train", "--config", "study.toml", "--lr", 0.02, "--name", "line")
    assert outcome in done.out + done.err


def test_correct_leaves_out_seen_rows_and_one_row_is_enough(cli, train):
    frame = line(100)
    old = train(frame, "--test-fraction", 0)["model_uri"]
    assert "fitted on all 100 rows" in cli("correct", old, "table.csv").err
    mixed = save(pd.concat([frame, pd.DataFrame({"x": [0.5], "y": [12.0]})]), "mixed.csv")
    new = cli("correct", old, mixed, "--json").json
    assert new["rows"] == {"read": 101, "used": 1, "seen": 100}
    middle = pd.DataFrame({"x": [0.5]})
    assert mlflow.pyfunc.load_model(new["model_uri"]).predict(middle) == pytest.approx([12])
    assert mlflow.pyfunc.load_model(old).predict(middle) == pytest.approx([2], abs=0.05)
    assert "fitted on all 101 rows" in cli("evaluate", new["model_uri"], mixed).err


def test_evaluate_tells_holding_from_bias_from_change(cli, train):
    uri, fresh = train(line(1000))["model_uri"], line(400, seed=1)

    def evaluate(frame):
        return cli("evaluate", uri, save(frame, "new.csv"), "--json").json

    holding = evaluate(fresh)
    assert holding["recommendation"] == "keep" and not holding["drift"][0]["drifted"]
    assert holding["metrics"]["eval_rmse"] == pytest.approx(0.1, rel=0.1)
    assert holding["metrics"]["eval_coverage"] == pytest.approx(0.9, abs=0.05)

    biased = evaluate(fresh.assign(y=fresh.y + 1))
    assert biased["recommendation"] == "correct"
    assert biased["metrics"]["eval_mean_residual"] == pytest.approx(1, abs=0.02)

    moved = evaluate(fresh.assign(x=fresh.x + 0.5, y=np.sin(9 * fresh.x)))
    assert moved["recommendation"] == "retrain" and moved["drift"][0]["drifted"]
    assert moved["drift"][0]["outside"] == pytest.approx((fresh.x > 0.5).sum(), abs=3)

    assert cli("evaluate", uri, "new.csv", "--max-rmse", 100).status == 0
    failed = cli("evaluate", uri, "new.csv", "--max-rmse", 0.2)
    assert failed.status == 3 and "above --max-rmse 0.2" in failed.err


def test_compare_ranks_only_runs_that_were_scored_on_the_same_rows(cli, train):
    poor, good, other = (train(line(), *each)["run_id"] for each in (POOR, [], ["--seed", 1]))
    groups = cli("compare", "--experiment", "table", "--json").json["groups"]
    assert [[each["run_id"] for each in group["ranked"]] for group in groups] == [
        [other],
        [good, poor],
    ]
    assert "separate groups" in cli("compare").out
    train(line(), target="x")
    assert len(cli("compare", "--json").json["groups"]) == 3


def test_predict_agrees_with_pyfunc_and_carries_the_input(cli, train):
    uri, fresh = train(line())["model_uri"], line(7, seed=1).assign(ticket=list("abcdefg"))
    done = cli(
        "predict", uri, save(fresh, "new.csv"), "--coverage", 0.9, "--carry", "--output", "out.csv"
    )
    written = pd.read_csv("out.csv")
    expected = mlflow.pyfunc.load_model(uri).predict(fresh, params={"coverage": 0.9})
    assert done.status == 0 and list(written["ticket"]) == list("abcdefg")
    np.testing.assert_allclose(written[["prediction", "lower", "upper"]], expected, atol=1e-5)
    assert cli("predict", uri, "new.csv").out.splitlines()[0] == "prediction"
    assert '"x"' in cli("predict", uri, save(fresh[["y"]], "lacking.csv")).err


@pytest.mark.slow
def test_every_command_that_takes_a_model_takes_its_folder(cli, train):
    uri = train(line(100))["model_uri"]
    folder = mlflow.artifacts.download_artifacts(uri, dst_path="copy")
    fresh = save(line(50, seed=1), "fresh.csv")
    assert cli("predict", folder, fresh).out == cli("predict", uri, fresh).out != ""
    for command in ("evaluate", "correct"):
        copied, stored = (cli(command, each, fresh, "--json").json for each in (folder, uri))
        assert copied["metrics"] == stored["metrics"]
    assert cli("predict", folder, fresh).status == 0
    assert cli("register", folder, "--name", "line", "--data", fresh, "--json").json["version"] == 1
