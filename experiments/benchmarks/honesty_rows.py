"""Situations for honesty.py in which rows repeat, are numbered, or have a wild label."""

import numpy as np
import pandas as pd
from honesty_situations import NEW_ROWS, ROWS, Draw, Situation, curved


def appended(rng: np.random.Generator) -> Draw:
    once = curved(rng, ROWS // 2)
    table = pd.concat([once] * 3, ignore_index=True)
    orders = [f"A{number:05}" for number in table.index]
    return Draw(table.assign(order=orders), curved(rng, NEW_ROWS), champions_table=once)


def jittered(rng: np.random.Generator) -> Draw:
    """Three copies of each row, with whole labels and a jitter in every input."""
    table = pd.concat([curved(rng, ROWS // 2).round({"y": 0})] * 3, ignore_index=True)
    inputs = table.columns.drop("y")
    table[inputs] += rng.normal(0, 0.002, table[inputs].shape)
    return Draw(table, curved(rng, NEW_ROWS).round({"y": 0}))


def replicates(rng: np.random.Generator) -> Draw:
    dose = np.resize([1, 2, 4, 8, 16], ROWS + NEW_ROWS)
    rows = pd.DataFrame({"dose": dose, "y": rng.normal(5 * np.sin(dose)).round(1)})
    return Draw(rows[:ROWS], rows[ROWS:])


def respelt(rng: np.random.Generator) -> Draw:
    """Since the champion was trained, the labels were rounded and an input was shifted."""
    table = curved(rng, ROWS)
    now = table.round({"y": 1}).assign(x6=table.x6 + 0.01)
    return Draw(now, curved(rng, NEW_ROWS), champions_table=table.head(950))


def sorted_and_numbered(rng: np.random.Generator) -> Draw:
    table = curved(rng, ROWS).sort_values("y").assign(parcel=np.arange(ROWS))
    return Draw(table, curved(rng, NEW_ROWS).assign(parcel=ROWS + np.arange(NEW_ROWS)))


def wild_label(rng: np.random.Generator) -> Draw:
    table = curved(rng, ROWS)
    table.loc[rng.integers(ROWS), "y"] *= 100
    return Draw(table, curved(rng, NEW_ROWS), {"wild_labels": "drop"})


SITUATIONS: dict[str, Situation] = {
    "appended, with IDs": appended,
    "jittered copies": jittered,
    "replicates": replicates,
    "rounded and shifted": respelt,
    "sorted and numbered": sorted_and_numbered,
    "wild label, dropped": wild_label,
}
