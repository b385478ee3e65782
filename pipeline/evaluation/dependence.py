"""How the prediction depends on one input: Friedman's partial dependence."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.evaluation.effects import features_by_column
from pipeline.serving.model import Model
from pipeline.tables.split import sample

POOL_ROWS = 1000  # that the values are taken from
AVERAGED_ROWS = 60
POINTS, MOST_LEVELS = 25, 8
FEWEST_IN_LEVEL = 5  # rows; a rarer level may name one person, and says little


@dataclass(frozen=True)
class Dependence:
    """The mean prediction, were all rows given each of these values in one column."""

    column: str
    values: np.ndarray  # (point,): numbers or dates, ascending; or labels, as objects
    mean: np.ndarray  # (point,)


def dependence(model: Model, frame: pd.DataFrame, names: list[str]) -> list[Dependence]:
    """For those of the named columns that have two values to show."""
    frame = model.with_inputs(frame.iloc[sample(np.arange(len(frame)), POOL_ROWS)])
    matrix, places = model.encode(frame), features_by_column(model.plan)
    averaged = matrix[sample(np.arange(len(matrix)), AVERAGED_ROWS)]
    kinds = {column["name"]: column["kind"] for column in reversed(model.plan["columns"])}
    found = []
    for name in [name for name in names if name in places]:
        cells = frame[name].reset_index(drop=True)
        points = _levels(cells) if kinds[name] == "category" else _quantiles(cells, kinds[name])
        means = []
        for donors in points.values():
            changed = averaged.copy()
            changed[:, places[name]] = matrix[np.resize(donors, len(changed))][:, places[name]]
            means.append(model.predict_encoded(changed).mean())
        if len(points) > 1:
            values = np.array(list(points), object if kinds[name] == "category" else None)
            found.append(Dependence(name, values, np.array(means)))
    return found


def _levels(cells: pd.Series) -> dict[object, np.ndarray]:
    """The commonest levels, each with the rows that have it."""
    labels = cells.astype(object).map(lambda cell: "(missing)" if pd.isna(cell) else cell)
    counts = labels.value_counts().head(MOST_LEVELS)
    common = counts.index[counts >= FEWEST_IN_LEVEL]
    return {level: np.flatnonzero(labels == level) for level in common}


def _quantiles(cells: pd.Series, kind: str) -> dict[object, np.ndarray]:
    """Values at even quantiles. A date stands for all those around it, to even out the weekdays."""
    ordered = cells.dropna().sort_values()
    points = {}
    for part in np.array_split(ordered.index.to_numpy(), min(POINTS, len(ordered)) or 1):
        if len(part):
            middle = part[len(part) // 2]
            points[cells.to_numpy()[middle]] = part if kind == "date" else np.array([middle])
    return points
