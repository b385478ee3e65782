"""Corrections from a few trusted rows, beside least squares that is told the form of the bias.

Each table gets six sites, a date, and each bias in turn. A model is trained once on the biased
labels, with no search, and then corrected on many draws of trusted rows.

    python experiments/benchmarks/correction.py [--seeds 100] [--tables NAME ...]
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from measuring import DATA
from peers import catboost
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline import workflow
from pipeline.evaluation.correcting import correct_on_reference
from pipeline.fitting.prepared import prepare
from pipeline.models import kind_of
from pipeline.serving.model import Model
from pipeline.settings import Generator, Settings
from pipeline.tables.generator import generate, site_biases
from pipeline.tables.reading.reader import read_for_model, read_table
from pipeline.task import Task

SIZES, SITES, DAYS = (10, 30, 100), 6, 300
BIASES = ("none", "constant", "gain", "site", "drift")
# With the noise of the labels, and of the trusted rows.
GENERATED = {
    "friedman": (Generator(function="friedman"), 0.3, 0.3),
    "sine": (Generator(function="sine", features=3, intercept=10), 1.0, 0.0),
}
SHARED = ("concrete", "california_housing")
MOST_TRAINED, MOST_KEPT = 3000, 1000
SETTINGS = Settings(target="y", test_fraction=0)


def load(name: str, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The inputs; and the truth, labels and trusted labels, which on a real table are the same."""
    noises = (0.0, 0.0)
    if name in GENERATED:
        frame, noises, target = generate(GENERATED[name][0]).truth, GENERATED[name][1:], "y"
    else:
        frame = pd.read_csv(DATA / "tables" / f"{name}.csv")
        target = json.loads((DATA / "index.json").read_text())["tables"][name]["target"]
    frame = frame.sample(frac=1, random_state=0).head(MOST_TRAINED + 2 * MOST_KEPT)
    truth = frame.pop(target).to_numpy(float)
    inputs = frame.reset_index(drop=True).assign(
        site=[f"site {number}" for number in rng.integers(SITES, size=len(frame))],
        date=np.datetime64("2024-01-01") + rng.integers(DAYS, size=len(frame)),
    )
    label, trusted = (truth + noise * rng.normal(size=len(frame)) for noise in noises)
    return inputs, pd.DataFrame({"truth": truth, "label": label, "trusted": trusted})


def right_terms(bias: str, inputs: pd.DataFrame, values: np.ndarray) -> np.ndarray:
    """(row, term): the bias is a combination of these."""
    ones = np.ones((len(inputs), 1))
    days = (inputs["date"] - inputs["date"].min()).dt.days / DAYS
    forms = {
        "gain": values[:, None],
        "site": pd.get_dummies(inputs["site"]).to_numpy(float),
        "drift": np.column_stack([ones, days]),
    }
    return forms.get(bias, ones)


def biased(bias: str, inputs: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
    half = labels.std() / 2
    by_site = [half + each for each in site_biases(Generator(sites=SITES, site_bias=half)).values()]
    sizes = {
        "none": [0],
        "constant": [half],
        "gain": [0.2],
        "site": by_site,
        "drift": [0, 2 * half],
    }
    return labels + right_terms(bias, inputs, labels) @ sizes[bias]


def train(frame: pd.DataFrame) -> Model:
    prepared = prepare(read_table(frame, SETTINGS), SETTINGS)
    task = Task(prepared, SETTINGS, kind_of(SETTINGS.model)(SETTINGS.model), searches=False)
    return workflow.fit(task).model


def measure(name: str, seeds: int) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    inputs, labels = load(name, rng)
    kept = min(MOST_KEPT, len(inputs) // 4)
    new, pool, trained = np.split(np.arange(len(inputs)), [kept, 2 * kept])
    truth, trusted = labels["truth"].to_numpy(), labels["trusted"].to_numpy()
    draws = [rng.choice(pool, size, replace=False) for size in SIZES for _ in range(seeds)]

    def rmse(prediction: np.ndarray, actual: np.ndarray = truth) -> float:
        return float(np.sqrt(np.mean((prediction - actual[new]) ** 2)))

    alone = [{k: rmse(v) for k, v in trained_alone(inputs, trusted, d, new).items()} for d in draws]
    for bias in BIASES:
        misread = biased(bias, inputs, labels["label"].to_numpy())
        model = train(inputs.assign(y=misread).iloc[trained])
        dated = inputs.assign(date=inputs["date"].astype("int64"))
        boosted = catboost()(dated.iloc[trained], misread[trained], 0, 1)(dated)
        table = read_for_model(inputs.assign(y=trusted), model.plan, SETTINGS)
        own = model.predict_uncorrected(model.encode(table.frame))
        terms, residual = right_terms(bias, inputs, own), trusted - own
        for drawn, rivals in zip(draws, alone, strict=True):
            some = replace(table, frame=table.frame.iloc[drawn])
            corrected = correct_on_reference(model, some, SETTINGS).model
            matrix = corrected.encode(table.frame.iloc[new])
            prediction = corrected.correct(own[new], matrix)
            lower, upper = corrected.bounds(matrix, own[new], 0.9)
            # A site with no trusted row keeps the mean residual.
            pooled = residual[drawn].mean() * (bias != "gain")
            told = np.linalg.lstsq(terms[drawn], residual[drawn] - pooled)[0]
            yield rivals | {
                "table": name,
                "bias": bias,
                "rows": len(drawn),
                "pipeline": rmse(prediction),
                "told": rmse(own[new] + pooled + terms[new] @ told),
                "offset": rmse(own[new] + residual[drawn].mean()),
                "catboost": rmse(boosted[new] + (trusted - boosted)[drawn].mean()),
                "covered": np.mean((lower <= trusted[new]) & (trusted[new] <= upper)),
                "reported": corrected.facts["expected_rmse"],
                "met": rmse(prediction, trusted),
            }


def trained_alone(
    inputs: pd.DataFrame, trusted: np.ndarray, drawn: np.ndarray, new: np.ndarray
) -> dict[str, np.ndarray]:
    """Two models that suit few rows, and that are spared the site and the date."""
    matrix = pd.get_dummies(inputs.drop(columns=["site", "date"]), dtype=float)
    matrix = matrix.fillna(matrix.median()).to_numpy()
    models = {
        "ridge": make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 3, 11))),
        "trees": ExtraTreesRegressor(40, random_state=0),
    }
    return {
        name: model.fit(matrix[drawn], trusted[drawn]).predict(matrix[new])
        for name, model in models.items()
    }


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Errors are means over the seeds, as multiples of that of least squares told the form."""
    means = results.groupby(["rows", "bias", "table"], sort=False).mean()
    means["alone"] = means[["ridge", "trees"]].min(axis=1)
    ratios = means[["pipeline", "offset", "catboost", "alone"]].div(means["told"], axis=0)
    return ratios.assign(covered=means["covered"], reported=means["reported"] / means["met"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--tables", nargs="+", default=[*GENERATED, *SHARED])
    given = parser.parse_args()
    results = pd.DataFrame(row for name in given.tables for row in measure(name, given.seeds))
    each = summarise(results).sort_index(level="rows", sort_remaining=False)
    over_tables = each.groupby(["rows", "bias"], sort=False).agg(
        {"pipeline": ["median", "max"], "covered": ["min", "max"], "reported": ["min", "max"]}
        | dict.fromkeys(["offset", "catboost", "alone"], "median")
    )
    print(each.round(3).to_string(), over_tables.round(3).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
