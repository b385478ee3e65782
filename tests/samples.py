"""Small tables with a known truth, and the cheapest settings that learn them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from pipeline import workflow
from pipeline.engine.mixed_model import Labelled
from pipeline.fitting.prepared import prepare
from pipeline.models import kind_of
from pipeline.settings import Settings
from pipeline.tables.reading.reader import read_table
from pipeline.task import Task

# Gradient descent on standardised inputs reaches least squares within these epochs.
QUICK = {"model": "linear", "optimizer": "sgd", "lr": 0.2, "epochs": 40}
QUICK_OPTIONS = [f"--{name}={value}" for name, value in QUICK.items()]


def line(rows=200, seed=0, noise=0.1, offset=0.0):
    """y = 2x + 1"""
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    return pd.DataFrame({"x": x, "y": 2 * x + 1 + offset + rng.normal(0, noise, rows)})


def houses(rows=300, seed=0):
    """price = 3·area + 20·garden + 50 in the north + noise of 5, with gaps in a useless column."""
    rng = np.random.default_rng(seed)
    area, garden = rng.uniform(30, 200, rows).round(1), rng.random(rows) < 0.5
    side = rng.choice(["north", "south", "east"], rows)
    age = np.where(rng.random(rows) < 0.1, np.nan, rng.integers(0, 90, rows))
    price = 3 * area + 20 * garden + 50 * (side == "north") + rng.normal(0, 5, rows)
    return pd.DataFrame({"area": area, "garden": garden, "side": side, "age": age, "price": price})


def save(frame, name="table.csv"):
    frame.to_csv(name, index=False)
    return name


def task(frame, **given):
    settings = Settings(**{"target": frame.columns[-1], **given})
    prepared = prepare(read_table(frame, settings), settings)
    return Task(prepared, settings, kind_of(settings.model)(settings.model))


def fit(frame, **given):
    """Train, correct and score, with no search and no store."""
    return workflow.fit(replace(task(frame, **given), searches=False))


def places(rows, levels, seed=0, noise=1.0):
    """y = the place's effect, of deviation 5, + x + noise. Every table has the same effects."""
    effects, rng = np.random.default_rng(0).normal(0, 5, levels), np.random.default_rng([1, seed])
    place, x = rng.integers(levels, size=rows), rng.normal(size=rows)
    y = effects[place] + x + rng.normal(0, noise, rows)
    return pd.DataFrame({"place": [f"place{each}" for each in place], "x": x, "y": y})


def labelled(y, codes=(), sizes=(), weight=None):
    """Rows for the engine's regressions. `codes` has an array a column, numbered on."""
    y = torch.as_tensor(y).double()
    codes = torch.tensor(np.array(codes, int)).view(len(sizes), len(y))
    return Labelled(y, torch.ones_like(y) if weight is None else torch.tensor(weight), codes, sizes)
