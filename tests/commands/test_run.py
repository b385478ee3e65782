import json
from pathlib import Path

import mlflow
import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from tests.samples import QUICK_OPTIONS, houses, line, save

BRIEF = ["--epochs", 30, "--trials", 4]


def predictions(uri, frame):
    return mlflow.pyfunc.load_model(uri).predict(frame)


def test_a_table_becomes_a_registered_model_with_everything_on_record(cli, client):
    done = cli("run", save(houses()), "--target", "price", "--name", "houses", "--json", *BRIEF)
    result = done.json
    assert done.err == ""
    assert (result["version"], result["promoted"], result["champion_version"]) == (1, True, 1)
    assert (result["rows"]["read"], result["rows"]["used"]) == (300, 300)
    assert {"search", "train"} <= result["seconds"].keys()

    fresh = houses(500, seed=1)
    error = predictions("models:/houses/1", fresh.drop(columns="price")) - fresh["price"]
    assert np.sqrt(np.mean(error**2)) < 12 < 100 < result["metrics"]["mean_rmse"]
    assert result["metrics"]["least_squares_rmse"] == pytest.approx(5, rel=0.25)

    run = client.get_run(result["run_id"])
    assert (run.info.status, run.info.run_name, run.data.tags["kind"]) == (
        "FINISHED",
        "v1 tabular epochs=30 trials=4 (price in table)",
        "run",
    )
    assert client.get_experiment(run.info.experiment_id).name == "houses"
    assert run.data.params["lr"] == run.data.params["best_lr"]
    assert {"hidden", "batch_size", "scaler", "seed", "folds"} <= run.data.params.keys()
    assert {"data_digest", "version.torch"} <= run.data.tags.keys()
    del result["metrics"]["test_rmse_uncorrected"]
    assert result["metrics"] == pytest.approx(
        {k: run.data.metrics[k] for k in result["metrics"]}, abs=1e-5
    )
    assert len(client.get_metric_history(run.info.run_id, "train_loss")) == 30
    artifacts = {each.path for each in client.list_artifacts(run.info.run_id)}
    assert {"report.html", "columns.json", "seen.npz", "importance.json"} <= artifacts
    rises = json.loads(
        Path(client.download_artifacts(run.info.run_id, "importance.json")).read_text()
    )
    assert list(rises) == ["area", "side", "garden", "age"]

    storage = JournalStorage(JournalFileBackend("optuna.journal"))
    trials = optuna.load_study(study_name=result["study"], storage=storage).trials
    assert len(trials) == 4
    for trial in trials:
        child = client.get_run(trial.user_attrs["mlflow_run_id"]).data
        assert child.tags["mlflow.parentRunId"] == result["run_id"]
        assert float(child.params["lr"]) == trial.params["lr"]


@pytest.mark.slow
def test_the_stages_chained_by_hand_give_the_model_of_run(cli, client):
    cli("generate", "noisy", "--rows", 300, "--noise-mean", 4, "--function", "sine")
    data, given = "noisy/data.csv", ["--target", "y", "--seed", 7, "--epochs", 10]
    scaled = cli("scale", data, *given, "--json").json
    tuned = cli("tune", data, "--from", f"runs:/{scaled['run_id']}", "--trials", 4, "--json").json
    trained = cli("train", data, "--from", f"runs:/{tuned['run_id']}", "--json").json
    corrected = cli("correct", trained["model_uri"], "noisy/reference.csv", "--json").json
    cli("register", corrected["model_uri"], "--name", "chained")
    assert trained["study"] is None and trained["params"]["lr"] == tuned["params"]["best_lr"]

    elsewhere = ["--trials", 4, "--storage", "other.journal", "--reference", "noisy/reference.csv"]
    whole = cli("run", data, *given, *elsewhere, "--json").json
    grid = pd.DataFrame({"x": np.linspace(0, 1, 9)})
    chained = predictions("models:/chained@champion", grid)
    np.testing.assert_allclose(chained, predictions(whole["model_uri"], grid), atol=1e-9)
    assert whole["metrics"]["test_rmse"] == trained["metrics"]["test_rmse"]
    assert client.get_run(corrected["run_id"]).data.tags["corrected_from"] == trained["model_uri"]


def test_from_refuses_a_split_that_would_test_on_rows_already_fitted(cli, client):
    scaled = cli("scale", save(line()), "--target", "y", "--json").json
    refused = cli("train", "table.csv", "--from", f"runs:/{scaled['run_id']}", "--seed", 1)
    assert refused.status == 1 and "of these test rows" in refused.err


def test_from_does_not_reuse_a_rate_for_another_optimizer(cli, client):
    tuned = cli("tune", save(line()), "--target=y", "--model=linear", *BRIEF, "--json").json
    source = f"--from=runs:/{tuned['run_id']}"
    trained = cli("train", "table.csv", source, "--optimizer=sgd", "--json").json
    assert trained["params"]["lr"] != tuned["params"]["best_lr"]
    assert "another --optimizer" in trained["notes"][0]


def test_given_values_are_exact_and_leave_no_study_and_no_registered_model(cli, client):
    result = cli("run", save(line(2000)), "--target", "y", *QUICK_OPTIONS, "--json").json
    assert (result["study"], result["params"]["lr"]) == (None, 0.2)
    assert not Path("optuna.journal").exists() and not client.search_registered_models()
    line_found = result["coefficients"]
    assert (line_found["weights"]["x"], line_found["intercept"]) == pytest.approx((2, 1), abs=0.06)


def test_a_file_can_search_the_optimizer_the_scaler_and_the_width(cli, client):
    Path("search.toml").write_text(
        f'data = "{save(line())}"\ntarget = "y"\nmodel = "mlp"\nepochs = 8\ntrials = 6\n[search]\n'
        'optimizer = ["sgd", "adam"]\nscaler = ["max", "standard"]\nwidth = [4, 16]\n'
        "momentum = [0, 0.9]\nweight_decay = [1e-6, 1e-3]"
    )
    params = cli("run", "--config", "search.toml", "--json").json["params"]
    assert params["hidden"] == [params["best_width"]] * 2 and 4 <= params["best_width"] <= 16
    for name in ("optimizer", "scaler", "weight_decay", "lr"):
        assert params[name] == params[f"best_{name}"]


def test_with_no_test_rows_the_score_is_out_of_fold_and_says_so(cli, client):
    done = cli("train", save(line()), "--target", "y", *QUICK_OPTIONS, "--test-fraction", 0)
    assert "200 validation rows (slightly optimistic" in done.out


def test_the_summary_names_the_last_date_and_what_was_left_out(cli, client):
    frame = line(100).assign(day=pd.date_range("2024-01-01", periods=100), site="north")
    frame.loc[3, "y"] = np.nan
    printed = cli("train", save(frame), "--target", "y", "--time", "day", *QUICK_OPTIONS).out
    assert (
        '"day" up to 2024-03-20' in printed
        and "up to 2024-04-09" in printed
        and "1 row with no target" in printed
    )
    assert '"site" (' in printed


def test_a_group_that_alone_predicts_the_target_is_reported_as_no_skill(cli, client):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 40, 800)
    frame = pd.DataFrame({"shop": [f"s{n}" for n in shop], "x": rng.random(800)})
    frame["y"] = rng.normal(size=40)[shop] + rng.normal(0, 0.05, 800)
    result = cli("train", save(frame), "--target", "y", "--group", "shop", "--epochs", 10, "--json")
    assert result.json["verdict"].startswith("No skill")


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (line(5), []),
        (line(2), []),
        (line(33), ["--batch-size", 8, "--test-fraction", 0, "--validation-fraction", 0]),
        (
            pd.DataFrame(np.random.default_rng(0).random((20, 60)))
            .add_prefix("c")
            .assign(y=line(20).y),
            [],
        ),
        (line(60).rename(columns={"x": "<b>$\\frac{ 价 %s'\"/{0}"}), []),
        (line(60).assign(y=lambda frame: 1.7e12 + frame["y"]), []),
    ],
    ids=["five rows", "two rows", "a last batch of one", "wide", "odd name", "big target"],
)
def test_an_awkward_table_gives_a_model_that_predicts_its_range(cli, client, frame, options):
    result = cli("run", save(frame), "--target", "y", *BRIEF, *options, "--json").json
    predicted = predictions(result["model_uri"], frame)
    assert np.sqrt(np.mean((predicted - frame["y"]) ** 2)) < 1.5 * frame["y"].std()


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (houses(), ["--target", "prise"], 'no column "prise". Did you mean "price"?'),
        (houses(), [], "Name it with --target"),
        (houses(), ["--target", "side"], '"side"'),
        (houses(), ["--target", "price", "--lr", "fast"], "--lr must be a number"),
        (houses(), ["--target", "price", "--model", "tabluar"], 'Did you mean "tabular"?'),
        (houses(), ["--target", "price", "--name", "a/b"], "cannot be named"),
        (houses(), ["--target", "price", "--epoch", 3], "--epochs"),
        (houses(), ["--target", "price", "--hidden", "8192,8192,8192"], "the limit is"),
        (houses(), ["--target", "price", "--correction", "reference"], "Give --reference"),
        (houses(), ["--target", "price", "--reference", "lost.csv"], "lost.csv"),
        (houses(), ["--target", "price", "--model", "lost:build"], 'cannot import "lost"'),
        (houses(), ["--target", "price", "--group", "price"], "is the target"),
        (line(1), ["--target", "y"], "Add more"),
        (line().assign(y=3), ["--target", "y"], "nothing to learn"),
        (line(offset=-2), ["--target", "y", "--target-transform", "log"], "above 0"),
        (None, ["--target", "y"], "there is no data"),
        (None, ["lost.csv", "--target", "y"], 'no file "lost.csv"'),
    ],
)
def test_a_mistake_gets_one_line_before_any_store_is_made(cli, frame, options, message):
    done = cli("run", *([] if frame is None else [save(frame)]), *options)
    assert done.status != 0 and done.out == ""
    assert done.err.startswith("Error: ") and done.err.count("\n") == 1 and message in done.err
    assert not Path("mlflow.db").exists()


def test_a_network_that_cannot_be_exported_is_refused_before_any_store_is_made(cli):
    Path("branching.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def forward(self, x):\n"
        "        return super().forward(x if x.sum() > 0 else -x)\n"
        "def build(inputs):\n"
        "    return Net(inputs, 1)\n"
    )
    done = cli("run", save(line()), "--target", "y", "--model", "branching:build")
    assert done.status == 1 and "torch.export cannot save" in done.err
    assert not Path("mlflow.db").exists()


def test_when_every_trial_diverges_the_columns_are_named_and_nothing_is_registered(cli, client):
    frame = line().assign(income=np.linspace(1e4, 9e4, 200))
    Path("wild.toml").write_text("trials = 4\n[search]\nlr = [0.1, 1]")
    given = ["--model", "linear", "--optimizer", "sgd", "--scaler", "none", "--name", "wild"]
    done = cli("run", save(frame), "--target", "y", "--config", "wild.toml", *given)
    assert done.status == 1
    assert 'every trial diverged. "income" is' in done.err and "--scaler standard" in done.err
    assert not client.search_registered_models()
    experiment = client.get_experiment_by_name("wild").experiment_id
    assert {run.info.status for run in client.search_runs([experiment])} == {"FAILED"}
