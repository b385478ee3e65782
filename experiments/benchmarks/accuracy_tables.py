"""The tables of each suite, and their splits."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(os.environ.get("PIPELINE_DATA", Path(__file__).parents[3] / "shared" / "data"))
# The better test RMSE of MC dropout and NGBoost, as their papers give it over 90/10 splits.
PUBLISHED = {
    "concrete": 4.82,
    "energy": 0.46,
    "kin8nm": 0.08,
    "power_plant": 3.79,
    "protein": 4.27,
    "wine_red": 0.62,
    "yacht": 0.50,
}
FEW_ROWS = 500
ADDED_NOISE = 0.8  # in deviations of the target
NOISY_TEST_ROWS = 3000
GENERATED_TABLES = 10


@dataclass(frozen=True)
class Case:
    name: str
    inputs: pd.DataFrame
    target: np.ndarray
    train_rows: int
    splits: int
    tests_first: bool = False  # whether the test rows open the shuffled order

    def split(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Training and test rows, drawn at random; copies of a row may fall on both sides."""
        order = np.random.default_rng(seed).permutation(len(self.target))
        if self.tests_first:
            return order[-self.train_rows :], order[: -self.train_rows]
        return order[: self.train_rows], order[self.train_rows :]


def _read(section: str) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    index = DATA / "index.json"
    if not index.exists():
        raise SystemExit(f"Error: there is no {index}. Set PIPELINE_DATA to the tables' folder.")
    for name, entry in json.loads(index.read_text())[section].items():
        # Only an empty cell is a gap: "NA" and "None" are categories in these tables.
        frame = pd.read_csv(DATA / entry["file"], keep_default_na=False, na_values=[""])
        target = frame.pop(entry["target"]).to_numpy(float)
        yield name, frame, target


def shared(test_fraction: float = 0.2) -> Iterator[Case]:
    for name, frame, target in _read("tables"):
        rows = len(target)
        yield Case(name, frame, target, round(rows * (1 - test_fraction)), 10 if rows < 3000 else 3)


def field() -> Iterator[Case]:
    """Tables as they come in practice. The first split is that of `field/peers.json`."""
    for name, frame, target in _read("field"):
        if "date" in frame:
            frame["date"] = pd.to_datetime(frame["date"])
        yield Case(name, frame, target, len(target) - len(target) // 5, 3, tests_first=True)


def recorded_peers() -> dict[str, dict[str, dict[str, float]]]:
    """By field table and peer: `rmse` and `cpu_seconds` on the first split, with one thread."""
    return json.loads((DATA / "field" / "peers.json").read_text())["tables"]


def published() -> Iterator[Case]:
    return (case for case in shared(0.1) if case.name in PUBLISHED)


def noisy() -> Iterator[Case]:
    """The longer shared tables with few rows and added noise, then generated ones."""
    for case in shared():
        if len(case.target) > 2 * FEW_ROWS:
            yield _few_and_noisy(case)
    yield from map(_business_table, range(GENERATED_TABLES))


def both() -> Iterator[Case]:
    yield from shared()
    yield from field()


SUITES = {"shared": shared, "field": field, "all": both, "noisy": noisy, "published": published}


def _few_and_noisy(case: Case) -> Case:
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(case.target))[: FEW_ROWS + NOISY_TEST_ROWS]
    target = case.target[rows] + rng.normal(0, ADDED_NOISE * case.target.std(), len(rows))
    inputs = case.inputs.iloc[rows].reset_index(drop=True)
    name = f"noisy_{case.name}"
    return replace(case, name=name, inputs=inputs, target=target, train_rows=FEW_ROWS, splits=3)


def _business_table(number: int) -> Case:
    """Skewed numbers with gaps, categories, irrelevant columns, and an R² of 0.2 to 0.8."""
    rng = np.random.default_rng([1, number])
    train_rows = int(rng.choice([300, 600, 1200, 2500]))
    rows = train_rows + NOISY_TEST_ROWS
    causes = rng.normal(size=(rng.integers(4, 14), rows)) + 0.6 * rng.normal(size=rows)
    signal = 0.4 * rng.random() * causes[0] * causes[1]
    columns = {}
    for place, cause in enumerate(causes):
        step = 1.5 * (cause > rng.normal(0, 0.7))
        effects = cause, cause, np.tanh(1.5 * cause), step, 1.5 * cause.clip(0), cause**2 / 2
        if place == 0 or rng.random() < 0.55:
            signal += rng.normal() * rng.choice(effects)
        seen = rng.choice([cause, np.exp(0.8 * cause), np.round(1.5 * cause), np.exp(cause) // 1])
        gaps = rng.random(rows) < rng.choice([0, 0, 0.12])
        columns[f"number_{place}"] = np.where(gaps, np.nan, seen)
    for place in range(rng.integers(1, 5)):
        frequencies = 1 / np.arange(1, rng.choice([2, 4, 8, 25]) + 1)
        level = rng.choice(len(frequencies), rows, p=frequencies / frequencies.sum())
        if rng.random() < 0.7:
            effect = rng.normal(size=len(frequencies))[level]
            signal += effect * (0.7 + 0.5 * causes[0] * (place == 0))
        columns[f"category_{place}"] = np.char.add("level ", level.astype(str))
    explained = rng.uniform(0.2, 0.8)
    target = (signal - signal.mean()) / signal.std() * explained**0.5
    target += rng.normal(0, (1 - explained) ** 0.5, rows)
    skewed = np.exp(0.6 * target) if number % 2 else target
    return Case(f"generated_{number}", pd.DataFrame(columns), skewed, train_rows, 3)
