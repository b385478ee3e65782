"""A user's loss, and keyword arguments of a user's factory."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import PipelineError
from pipeline.experiment_file import build_request
from pipeline.request import check
from tests.samples import fit, line, save, task

CODE = """
import torch
from torch import nn

BUILT = set()

def build(inputs, width, dropout=0.0, gated=False):
    BUILT.add((width, dropout, gated))
    return nn.Sequential(nn.Linear(inputs, width), nn.Dropout(dropout), nn.Linear(width, 1))

def upper_decile(prediction, target):
    return torch.maximum(0.9 * (target - prediction), 0.1 * (prediction - target))

def below_zero(prediction, target):
    return (prediction - target).square().mean() - 1e6

def root(prediction, target):
    return (prediction - target).square().mean().sqrt()

def detached(prediction, target):
    return (prediction - target).abs().detach()

def infinite(prediction, target):
    return prediction / (target - target)
"""


@pytest.fixture(autouse=True)
def own_module(empty_folder):
    Path("mine.py").write_text(CODE)
    yield
    sys.modules.pop("mine", None)


def request(text, **given):
    Path("study.toml").write_text(text)
    return build_request(None, Path("study.toml"), given)


@pytest.mark.parametrize("model", ["tabular", "mlp"])
def test_a_quantile_loss_gives_that_quantile_and_no_correction_undoes_it(model):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 3000)
    spread = 100 + 900 * x**2  # the mean is flat, and only the quantile bends
    frame = pd.DataFrame({"x": x, "y": 5e4 + spread * rng.normal(size=len(x))})
    found = fit(frame, model=model, loss="mine:upper_decile", folds=2, epochs=25)
    error = found.model.predict(frame) - (5e4 + 1.2816 * spread)
    assert np.abs(error).mean() < 0.2 * spread.mean()


def test_a_loss_may_be_a_mean_and_may_be_negative():
    found = fit(line(), model="linear", optimizer="sgd", lr=0.2, epochs=40, loss="mine:below_zero")
    assert found.coefficients.weights["x"] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("mine:root", "is not a mean or a sum over the rows"),
        ("mine:detached", "mine:detached failed"),
        ("mine:infinite", "gives NaN or infinity"),
        ("mine:upper_decil", 'Did you mean "upper_decile"'),
        ("absent:loss", '--loss cannot import "absent"'),
    ],
)
def test_a_loss_that_cannot_train_is_refused_beforehand(loss, message):
    with pytest.raises(PipelineError, match=message):
        task(line(), loss=loss).check_size()


def test_keywords_and_the_batch_size_are_searched_and_handed_on(cli, client):
    Path("study.toml").write_text(
        'model = "mine:build"\noptimizer = "adamw"\nepochs = 2\nfolds = 1\ntrials = 4\n'
        "[search]\nbatch_size = [16, 64]\n"
        "model_arg.width = [2, 9]\nmodel_arg.dropout = [0, 0.5]\nmodel_arg.gated = [true, false]"
    )
    given = (save(line()), "--target=y", "--config=study.toml", "--model-arg=gated=True", "--json")
    tuned = cli("tune", *given).json
    built, best = sys.modules["mine"].BUILT, tuned["params"]
    assert {dropout for _, dropout, _ in built} >= {0.125, 0.375}  # an even spread comes first
    assert {(type(width), gated) for width, _, gated in built} == {(int, True)}
    trials = client.search_runs(
        [client.get_run(tuned["run_id"]).info.experiment_id], "tags.kind = 'trial'"
    )
    assert len({run.data.params["batch_size"] for run in trials}) > 1

    source = f"--from=runs:/{tuned['run_id']}"
    used = cli("train", "table.csv", source, "--model-arg=dropout=0", "--json").json["params"]
    keywords = [used[f"model_arg.{name}"] for name in ("dropout", "gated", "width")]
    assert keywords == [0, True, best["best_model_arg.width"]]
    assert (used["batch_size"], used["weight_decay"]) == (best["best_batch_size"], 0.01)


def test_a_misspelt_keyword_is_refused_before_any_run(cli, client):
    Path("study.toml").write_text("[search]\nmodel_arg.widht = [2, 9]")
    found = cli("run", save(line()), "--target=y", "--model=mine:build", "--config=study.toml")
    assert found.status == 1 and "unexpected keyword argument 'widht'" in found.err
    assert [each.name for each in client.search_experiments()] == ["Default"]


def test_each_keyword_is_overruled_by_itself():
    text = """
    model = "mine:build"
    model_arg = {width = 4, dropout = 0.1, act = "1"}
    [variants.a]
    model_arg.width = 8
    [variants.b.search]
    model_arg.dropout = [0.0, 0.5]
    """
    a, b = request(text, model_arg=["depth=[1, 2]"]).variants.values()
    assert a.settings.model_arg == ('act="1"', "depth=[1, 2]", "dropout=0.1", "width=8")
    assert b.settings.model_arg == ('act="1"', "depth=[1, 2]", "width=4")
    assert (a.ranges, b.ranges) == ({}, {"model_arg.dropout": (0, 0.5)})
    check(request(text, model="mlp"))


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ("model_arg.a = 1", {}, "--model-arg needs --model package.module:factory"),
        ("", {"model_arg": "dropout"}, "must be like dropout=0.1"),
        ("", {"model_arg": {"act": object()}}, "only what a run can record"),
        ("model_arg.a = 1\n[search]\nmodel_arg.a = [1, 2]", {}, "both a value and a search range"),
        ("[search]\ndropout = [0, 0.5]", {}, "searched as model_arg.NAME"),
        ("[search]\nbatch_size = [0, 64]", {}, "must be at least 1"),
    ],
)
def test_mistakes_in_keywords_and_ranges_are_named(text, given, message):
    with pytest.raises(PipelineError, match=message):
        check(request(text, **given))
