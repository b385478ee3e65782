"""What a trained model has learned: the inputs that matter, and its fit by epoch."""

import numpy as np

from pipeline.evaluation.scores import score
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.training import Trained, assemble
from pipeline.serving.model import Model
from pipeline.tables.split import sample

IMPORTANCE_ROWS = 30_000  # predicted, over all columns


def importance(prepared: Prepared, model: Model, rows: np.ndarray) -> dict[str, float]:
    """By how much the RMSE rises when a column is shuffled, the largest first."""
    places: dict[str, list[int]] = {}
    for number, feature in enumerate(prepared.features):
        places.setdefault(feature.column, []).append(number)
    rows = sample(rows, int(np.clip(IMPORTANCE_ROWS // len(places), 50, 2000)))
    matrix, actual, weights = prepared.matrix[rows], prepared.target[rows], prepared.weights[rows]
    baseline = score(actual, model.predict_encoded(matrix), weights).rmse
    others = matrix[np.random.default_rng(0).permutation(len(rows))]
    rises = {}
    for column, numbers in places.items():
        shuffled = matrix.copy()
        shuffled[:, numbers] = others[:, numbers]
        rises[column] = score(actual, model.predict_encoded(shuffled), weights).rmse - baseline
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


def models_by_epoch(prepared: Prepared, trained: Trained) -> dict[int, Model]:
    """The uncorrected model after so many epochs. A member that has stopped stays as it was."""
    members = list(zip(trained.members, trained.outcomes, strict=True))
    models = {
        epoch: assemble(
            prepared,
            trained.recipe,
            [(member.seed, each.snapshots.get(epoch, each.weights)) for member, each in members],
        )
        for epoch in max((outcome.snapshots for outcome in trained.outcomes), key=len)
    }
    last = max(outcome.train_losses[-1][0] for outcome in trained.outcomes) + 1
    return models | {last: trained.model}
