"""Made-up content for reports: an ordinary run, the studies, and awkward cases."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.present.content import Content, ScoreRow, Scores
from pipeline.present.figures.plots import Curves, LineFit, Predictions, SearchPlot, TrialRow


def make_trials(count: int) -> list[TrialRow]:
    rng = np.random.default_rng(0)
    trials = []
    for number in range(count):
        lr, frequency = 10 ** rng.uniform(-3.5, -0.5), 10 ** rng.uniform(-1.3, 0.5)
        score = 4.4 + np.log10(lr / 0.01) ** 2 + rng.exponential(0.4)
        state = "diverged" if lr > 0.2 else "pruned" if score > 5.6 else "complete"
        values = {"frequency_scale": frequency, "lr": lr}
        trials.append(TrialRow(number, values, state, None if lr > 0.2 else score, False))
    best = min(trials, key=lambda trial: trial.score or np.inf)
    return [replace(trial, best=trial is best) for trial in trials]


def make_run() -> Content:
    rng = np.random.default_rng(0)
    predicted = rng.gamma(5, 7, 206)
    actual = predicted + rng.normal(0.4, 1 + predicted / 12)
    corrected, reach = predicted + 0.35, 1.65 * (1 + predicted / 12)
    names = ["cement", "slag", "fly_ash", "water", "superplasticizer", "coarse_aggregate", "age"]
    epochs = range(0, 201, 4)
    return Content(
        title="concrete",
        target="strength",
        verdict="The test RMSE is 4.21, which is 59% below least squares and 75% below the mean.",
        facts={"Rows": "1,030 read, 1,030 used", "Model": "tabular, 5 folds", "Run": "3f9a" * 8},
        notes=["25 rows are copies of others; they stay on one side of every split."],
        scores=Scores(
            "206 test rows",
            [
                ScoreRow("This model", 4.213, 2.871, 0.9362, 0.052),
                ScoreRow("Least squares", 10.35, 8.2, 0.6151, -0.31),
                ScoreRow("The mean", 16.7, 13.46, -0.0021, 0.77),
            ],
        ),
        columns=[
            {"column": name, "kind": "number", "missing": 0, "mean": 281.17 / rank, "note": ""}
            for rank, name in enumerate(names, 1)
        ],
        search=SearchPlot("concrete-91b2c7", "validation RMSE", make_trials(32)),
        curves=[
            Curves(
                "tabular",
                [(epoch, 0.02 + 1 / (1 + epoch)) for epoch in epochs],
                [(epoch, 4.3 + 12 / (1 + epoch / 5)) for epoch in epochs],
            )
        ],
        predictions=Predictions(
            "test rows", actual, predicted, corrected, corrected - reach, corrected + reach
        ),
        correction=["The mean out-of-fold residual, 0.35 ± 0.15, is added to each prediction."],
        intervals=["The 90% intervals cover 91.3% of test rows, and are 13.1 wide on average."],
        importance={name: 12 / rank**1.5 - 0.7 for rank, name in enumerate(reversed(names), 1)},
        settings={"model": "tabular", "lr": 0.0112, "hidden": (64, 64), "group": None, "seed": 0},
        load_code='import mlflow\n\nmodel = mlflow.pyfunc.load_model("models:/concrete@champion")',
    )


def make_line_fit() -> LineFit:
    """Biased noise: the fit settles 4 above the true line, and the correction brings it back."""
    rng = np.random.default_rng(0)
    x, trusted = np.linspace(0, 1, 100), rng.uniform(size=20)
    left = np.exp(-np.arange(51) / 8)[:, None]
    fits = left * (3 - 3 * x) + (1 - left) * (2 * x + 5)
    corrected = fits - fits.mean(axis=1, keepdims=True) + 2
    y = 2 * x + 1 + 0.2 * rng.normal(20, 6, 100)
    epochs = list(range(0, 101, 2))
    return LineFit("x", x, y, x, epochs, fits, corrected, 2 * x + 1, (trusted, 2 * trusted + 1))


@pytest.fixture(scope="session")
def run() -> Content:
    return make_run()


@pytest.fixture(scope="session")
def line_fit() -> LineFit:
    return make_line_fit()
