"""Whether the reported score, the intervals and the gate agree with what new rows show.

    python experiments/benchmarks/honesty.py [--seeds 20] [--situations clean skewed ...]

Each situation is drawn once for each seed. The default model is trained without a search.
"""

import argparse
from dataclasses import dataclass, replace
from typing import Any

import honesty_rows
import honesty_situations
import numpy as np
import pandas as pd
from honesty_situations import MINOR, Draw

from pipeline import workflow
from pipeline.commands.stand_ins import judge_fit
from pipeline.commands.stored import StoredModel
from pipeline.fit import Fit
from pipeline.fitting.prepared import prepare
from pipeline.models import kind_of
from pipeline.settings import Settings
from pipeline.tables.reading.reader import read_table
from pipeline.task import Handoff, Task

SITUATIONS = honesty_situations.SITUATIONS | honesty_rows.SITUATIONS
COVERAGE = 0.9
DIFFERENT = 1.05  # two models count for the gate if one's RMSE is so many times the other's


@dataclass(frozen=True)
class Trial:
    reported: float  # RMSE; NaN where the summary says that it is for other rows
    actual: float  # RMSE on the new rows
    below: float  # share of the new labels
    above: float
    fifths: list[float]  # the coverage in each fifth of the predictions
    difference: float = np.nan  # the worse model's RMSE on the new rows over the better's
    picked_better: bool = False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--situations", nargs="+", choices=SITUATIONS, default=list(SITUATIONS))
    parser.add_argument("--epochs", type=int, default=30)
    options = parser.parse_args()
    for number, name in enumerate(options.situations):
        draws = (SITUATIONS[name](np.random.default_rng(seed)) for seed in range(options.seeds))
        trials = [run(draw, seed, options.epochs) for seed, draw in enumerate(draws)]
        row = {"Situation": name} | summary(trials)
        if number == 0:
            print(f"| {' | '.join(row)} |\n| --- |{' ---: |' * (len(row) - 1)}")
        print(f"| {' | '.join(row.values())} |", flush=True)


def run(draw: Draw, seed: int, epochs: int) -> Trial:
    """Where the gate is tried, the new model and the champion take turns to lack an input."""
    given = {"target": "y", "epochs": epochs, "device": "cpu", **draw.settings}
    handicapped = given | {"drop": (MINOR,)}
    tries_gate = draw.champions_table is not None
    new = fit(draw.table, handicapped if tries_gate and seed % 2 else given)
    prediction, lower, upper = new.model.predict(draw.new_rows, COVERAGE).to_numpy().T
    labels = draw.new_rows["y"].to_numpy()
    held = (lower <= labels) & (labels <= upper)
    trial = Trial(
        new.scored.own.rmse if draw.scores_new_rows else np.nan,
        rmse(new, draw.new_rows),
        float(np.mean(labels < lower)),
        float(np.mean(labels > upper)),
        [held[fifth].mean() for fifth in np.array_split(np.argsort(prediction), 5)],
    )
    if draw.champions_table is None:
        return trial
    champion = fit(draw.champions_table, given if seed % 2 else handicapped)
    # Only under --time does the gate look for the champion's run in a store.
    promoted = judge_fit(new, StoredModel(champion.model, None, champion.seen), None).promoted
    ratio = rmse(champion, draw.new_rows) / trial.actual
    return replace(trial, difference=max(ratio, 1 / ratio), picked_better=promoted == (ratio > 1))


def fit(table: pd.DataFrame, given: dict[str, Any]) -> Fit:
    settings = Settings(**given)
    prepared = prepare(read_table(table, settings), settings)
    task = Task(prepared, settings, kind_of(settings.model)(settings.model), searches=False)
    return workflow.fit(task.continuing(Handoff(), given))


def rmse(found: Fit, rows: pd.DataFrame) -> float:
    return float(np.sqrt(np.mean((rows["y"] - found.model.predict(rows)) ** 2)))


def summary(trials: list[Trial]) -> dict[str, str]:
    """Means over the seeds."""
    reported, actual, below, above = np.mean(
        [(each.reported, each.actual, each.below, each.above) for each in trials], axis=0
    )
    judged = [each for each in trials if each.difference >= DIFFERENT]
    gate = judged and (
        f"{sum(each.picked_better for each in judged)} of {len(judged)} "
        f"({np.median([each.difference for each in judged]) - 1:.0%} apart)"
    )
    return {
        "Reported ÷ new RMSE": "" if np.isnan(reported) else f"{reported / actual:.2f}",
        "Covered": f"{1 - below - above:.1%}",
        "Below": f"{below:.1%}",
        "Above": f"{above:.1%}",
        "Worst fifth": f"{np.mean([each.fifths for each in trials], axis=0).min():.1%}",
        "The gate picks the better": gate or "",
    }


if __name__ == "__main__":
    main()
