"""Generated tables on which a score, an interval or the gate can mislead."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

ROWS, NEW_ROWS = 1000, 4000
MINOR = "minor"  # an input without which a model's RMSE is about 10% larger


@dataclass(frozen=True)
class Draw:
    """One draw of a situation. The target is `y`."""

    table: pd.DataFrame
    new_rows: pd.DataFrame
    settings: dict[str, Any] = field(default_factory=dict)
    champions_table: pd.DataFrame | None = None  # to try the gate; both tables then have MINOR
    scores_new_rows: bool = True  # false where the summary says that its score is for other rows


Situation = Callable[[np.random.Generator], Draw]


def curved(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Friedman's first function, with noise of 2. `x5` and `x6` have no effect."""
    x = pd.DataFrame(rng.random((rows, 7)).round(4)).add_prefix("x")
    minor = rng.normal(size=rows).round(4)
    truth = 20 + 10 * np.sin(np.pi * x.x0 * x.x1) + 20 * (x.x2 - 0.5) ** 2 + 10 * x.x3 + 5 * x.x4
    return x.assign(minor=minor, y=(truth + 1.05 * minor + rng.normal(0, 2, rows)).round(3))


def clean(rng: np.random.Generator) -> Draw:
    table = curved(rng, ROWS)
    return Draw(table, curved(rng, NEW_ROWS), champions_table=table.head(950))


def column_lost(rng: np.random.Generator) -> Draw:
    table = curved(rng, ROWS)
    return Draw(table.drop(columns="x6"), curved(rng, NEW_ROWS), champions_table=table.head(950))


def _of_law(rng: np.random.Generator, labels: Callable[[pd.DataFrame], Any]) -> Draw:
    rows = pd.DataFrame(rng.normal(size=(ROWS + NEW_ROWS, 4)).round(4)).add_prefix("x")
    rows["y"] = labels(rows)
    return Draw(rows[:ROWS], rows[ROWS:])


def skewed(rng: np.random.Generator) -> Draw:
    return _of_law(rng, lambda x: rng.lognormal(3 + 0.7 * x.x0 + 0.4 * x.x1, 0.5))


def mostly_zero(rng: np.random.Generator) -> Draw:
    def claims(x: pd.DataFrame) -> np.ndarray:
        happens = rng.random(len(x)) < 1 / (1 + np.exp(0.5 - x.x0))
        return happens * rng.gamma(2, np.exp(3 + 0.3 * x.x1))

    return _of_law(rng, claims)


def noisy_segments(rng: np.random.Generator) -> Draw:
    """Forty shops, of which the noisiest has ten times the noise of the quietest."""
    rows = 2 * ROWS + NEW_ROWS
    shop, x = rng.integers(40, size=rows), rng.normal(size=rows)
    y = rng.normal(0, 2, 40)[shop] + 2 * x + rng.normal(0, np.geomspace(0.3, 3, 40)[shop])
    table = pd.DataFrame({"shop": np.char.add("s", shop.astype(str)), "x": x, "y": y})
    return Draw(table[: 2 * ROWS], table[2 * ROWS :])


def unseen_levels(rng: np.random.Generator) -> Draw:
    def towns(name: str, count: int, rows: int) -> pd.DataFrame:
        town, x = rng.integers(count, size=rows), rng.normal(size=rows)
        y = rng.normal(0, 3, count)[town] + 2 * x + rng.normal(size=rows)
        return pd.DataFrame({"town": np.char.add(name, town.astype(str)), "x": x, "y": y})

    return Draw(towns("old", 50, ROWS), towns("new", 2000, NEW_ROWS), scores_new_rows=False)


def new_groups(count: int) -> Situation:
    def draw(rng: np.random.Generator) -> Draw:
        def groups(count: int, rows: int) -> pd.DataFrame:
            group = np.arange(rows) % count
            u, v, own = rng.normal(size=(3, count))[:, group]
            a, noise = rng.normal(size=(2, rows))
            y = u + np.sin(2 * a) + own + noise / 2
            return pd.DataFrame({"group": group, "u": u, "v": v, "a": a, "y": y})

        return Draw(groups(count, ROWS), groups(NEW_ROWS, NEW_ROWS), {"group": "group"})

    return draw


def days(persistence: float, step: float, by_time: bool) -> Situation:
    """960 days with noise of 1, and a level that keeps that share of itself and takes a step.

    The new rows are 40 futures of the next 100 days, since one future is one draw of the level.
    """

    def draw(rng: np.random.Generator) -> Draw:
        def stretch(first: int, count: int, level: float) -> tuple[pd.DataFrame, float]:
            path = [level := persistence * level + move for move in rng.normal(0, step, count)]
            a, b, noise = rng.normal(size=(3, count)).round(3)
            dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(first + np.arange(count), "D")
            y = 100 + np.array(path) + 2 * a + np.sin(2 * b) + noise
            return pd.DataFrame({"date": dates, "a": a, "b": b, "y": y}), level

        table, level = stretch(0, 960, 0.0)
        futures = pd.concat([stretch(960, 100, level)[0] for _ in range(40)], ignore_index=True)
        return Draw(table, futures, {"time": "date"} if by_time else {}, scores_new_rows=by_time)

    return draw


SITUATIONS: dict[str, Situation] = {
    "clean": clean,
    "column lost": column_lost,
    "skewed": skewed,
    "mostly zero": mostly_zero,
    "noisy segments": noisy_segments,
    "unseen levels": unseen_levels,
    "50 groups": new_groups(50),
    "20 groups": new_groups(20),
    "steady, --time": days(0, 0, by_time=True),
    "returning, --time": days(0.95, 0.5, by_time=True),
    "wandering, --time": days(1, 0.5, by_time=True),
    "wandering": days(1, 0.5, by_time=False),
}
