"""Which inputs matter: how much worse the model gets when one is shuffled."""

import numpy as np

from pipeline.evaluation.effects import features_by_column
from pipeline.evaluation.scores import score
from pipeline.fitting.prepared import Prepared
from pipeline.serving.model import Model
from pipeline.tables.split import sample

PREDICTED_ROWS = 30_000  # over all columns
FEWEST_ROWS, MOST_ROWS = 50, 2000  # for each column
GROUPS, GROUPS_KEPT, SCREENED_ROWS = 160, 40, 20
MOST_LEADING, LEADING_SHARE = 4, 0.02  # of the largest rise


def importance(prepared: Prepared, model: Model, rows: np.ndarray) -> dict[str, float]:
    """The rise in RMSE, the largest first. Of very many columns, only the leading are measured."""
    places = features_by_column(model.plan)
    rows = sample(rows, int(np.clip(PREDICTED_ROWS // len(places), FEWEST_ROWS, MOST_ROWS)))
    matrix, actual, weights = prepared.matrix[rows], prepared.target[rows], prepared.weights[rows]
    others = matrix[np.random.default_rng(0).permutation(len(rows))]
    if len(places) * FEWEST_ROWS > PREDICTED_ROWS:
        places = _screened(model, matrix[:SCREENED_ROWS], others[:SCREENED_ROWS], places)
    baseline = score(actual, model.predict_encoded(matrix), weights).rmse
    rises = {
        column: score(actual, _shuffled(model, matrix, others, own), weights).rmse - baseline
        for column, own in places.items()
    }
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


def leading_columns(rises: dict[str, float]) -> list[str]:
    """Those worth a figure of their own."""
    least = max(max(rises.values()) * LEADING_SHARE, 0)
    return [name for name, rise in rises.items() if rise > least][:MOST_LEADING]


def _screened(
    model: Model, matrix: np.ndarray, others: np.ndarray, places: dict[str, list[int]]
) -> dict[str, list[int]]:
    """Shuffles whole groups of columns, and goes on with those that move the prediction most."""
    unshuffled, names = model.predict_encoded(matrix), list(places)

    def movement(group: list[str]) -> float:
        own = [place for name in group for place in places[name]]
        return np.square(_shuffled(model, matrix, others, own) - unshuffled).sum()

    while len(names) > GROUPS:
        groups = sorted((names[first::GROUPS] for first in range(GROUPS)), key=movement)
        names = [name for group in groups[-GROUPS_KEPT:] for name in group]
    return {name: places[name] for name in names}


def _shuffled(model: Model, matrix: np.ndarray, others: np.ndarray, own: list[int]) -> np.ndarray:
    """The predictions, with those features taken from other rows."""
    mixed = matrix.copy()
    mixed[:, own] = others[:, own]
    return model.predict_encoded(mixed)
