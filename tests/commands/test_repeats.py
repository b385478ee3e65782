"""--repeats: paired seeds on one split, and a verdict that knows its noise."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_rel

from pipeline.evaluation.repeats import paired_difference
from pipeline.present.findings.of_variants import Repeats
from pipeline.present.result import Result
from tests.samples import line, save

STUDY = """
data = "table.csv"
target = "y"
model = "linear"
optimizer = "sgd"
folds = 2
epochs = 40
"""


def test_noise_is_that_of_a_paired_t_test_unless_the_rows_are_noisier():
    rng = np.random.default_rng(0)
    for count in (2, 3, 5, 20) * 25:
        one, other = rng.normal(1001, 1, count), rng.normal(1000, 1, count)
        found = paired_difference(one, other, [0.0] * count)
        assert found.is_within_noise == (ttest_rel(one, other).pvalue >= 0.05)
    assert not paired_difference([1.1] * 3, [1] * 3, [0.04] * 3).is_within_noise
    assert paired_difference([1.1] * 3, [1] * 3, [0.06] * 3).is_within_noise
    assert paired_difference([5], [1], [0]).is_within_noise
    assert not paired_difference([5, 9, 16], [1] * 3, [0] * 3).is_within_noise


def test_a_repeat_that_diverged_is_counted_and_never_stands_for_its_variant():
    sound = Result(model="a model", metrics={"val_rmse": 2.0})
    variant = Repeats([Result(), sound])
    assert (variant.state, variant.first, variant.mean("val_rmse")) == ("1 of 2 diverged", sound, 2)


def test_the_winner_is_registered_and_only_a_real_lead_is_called_one(cli, client):
    save(line())
    rates = {"wild": 50, "slow": 0.0001, "good": 0.2, "twin": 0.21}
    variants = "".join(f"[variants.{name}]\nlr = {rate}\n" for name, rate in rates.items())
    Path("study.toml").write_text(STUDY + variants)
    result = cli("run", "--config=study.toml", "--repeats=3", "--name=line", "--json").json
    found = {each["name"]: each for each in result["variants"]}
    best = result["params"]["best_variant"]
    (level,) = {"good", "twin"} - {best}
    assert f'Its lead over "{level}" is within noise' in result["verdict"]
    assert not found["slow"]["above_best"]["within_noise"] and found["wild"]["state"] == "diverged"

    def errors(name):
        return np.array([each["metrics"]["val_rmse"] for each in found[name]["repeats"]])

    slow, behind = errors("slow"), errors("slow") - errors(best)
    assert len(set(slow)) == 3
    assert found["slow"]["over_repeats"]["val_rmse"] == pytest.approx(
        {"mean": slow.mean(), "deviation": slow.std(ddof=1)}
    )
    assert found["slow"]["above_best"]["deviation"] == pytest.approx(behind.std(ddof=1))
    assert result["model_uri"] == found[best]["repeats"][0]["model_uri"] and result["promoted"]
    runs = [
        client.get_run(each["run_id"]).data
        for name in ("slow", best)
        for each in found[name]["repeats"]
    ]
    assert [run.params.get("training_seed") for run in runs] == [None, "1", "2"] * 2
    assert len({run.tags["scored_rows"] for run in runs}) == 1


def test_one_model_repeats_and_each_repeat_can_be_made_again(cli, client):
    save(line())
    Path("study.toml").write_text(STUDY + "lr = 0.02")
    result = cli("train", "--config=study.toml", "--repeats=2", "--json").json
    first, second = result["repeats"]
    assert result["verdict"].startswith("Over 2 repeats, the test RMSE is ")
    assert result["metrics"] == first["metrics"] != second["metrics"]
    again = cli("train", "table.csv", f"--from=runs:/{second['run_id']}", "--json").json
    assert again["metrics"] == second["metrics"] and "repeats" not in again


def test_a_list_of_seeds_leads_to_repeats(cli, client):
    save(line())
    Path("study.toml").write_text(STUDY + "lr = 0.2\nseed = [0, 1]")
    assert "--repeats" in cli("run", "--config=study.toml", "--name=line").err
    assert "--repeats" in cli("run", "--config=study.toml", "--json").json["verdict"]
