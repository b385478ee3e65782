"""One model from a search's best trials, the finalists: a weighted mean of their ensembles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from pipeline.engine.dispatch import Progress
from pipeline.engine.ensemble import Blend
from pipeline.engine.job import Recipe
from pipeline.engine.workers import Workers
from pipeline.fitting.kind import Kind
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.ranges import Values
from pipeline.fitting.training import Trained, TrainingDiverged, train_model
from pipeline.serving.runtimes import TorchNetwork
from pipeline.settings import Settings

ROUNDS = 20  # of the greedy selection, so every share is a multiple of 5%
SELECTION_FOLDS = 5

RowScore = Callable[[np.ndarray, np.ndarray], float]  # of rows, and their predictions


def train_finalists(
    kind: Kind,
    settings: Settings,
    prepared: Prepared,
    finalists: Sequence[Values],
    workers: Workers,
    progress: Progress,
    shares: Sequence[float] = (),
) -> Trained:
    """The best trial comes first. Unless `shares` are given, the validation rows choose them.

    For the record, the blend keeps the settings and curves of its largest part.
    """
    if len(prepared.split.search.validation) == 0:
        finalists = finalists[:1]

    def report(turn: int, done: float) -> None:
        progress((turn + done) / len(finalists))

    parts: dict[int, Trained] = {}
    for turn, values in enumerate(finalists):
        try:
            own = partial(report, turn)
            parts[turn] = train_model(kind, settings, prepared, values, workers, own, turn)
        except TrainingDiverged:
            if turn == 0:
                raise
    if len(parts) == 1:
        return replace(parts[0], blend=((finalists[0], 1.0),))
    predictions = np.stack([part.held_out_prediction for part in parts.values()])
    if shares:
        mix = np.array([shares[turn] for turn in parts]) / math.fsum(shares[turn] for turn in parts)
        held_out_prediction = mix @ predictions
    else:
        rows, score = parts[0].held_out, partial(_score, prepared, parts[0].recipe)
        mix = select_shares(predictions, partial(score, rows))
        held_out_prediction = cross_fitted(predictions, rows, prepared.split.units[rows], score)
    chosen = {turn: float(share) for turn, share in zip(parts, mix, strict=True) if share}
    blend = Blend([_module(parts[turn]) for turn in chosen], [*chosen.values()])
    largest_first = sorted(chosen, key=lambda turn: -chosen[turn])
    return replace(
        parts[largest_first[0]],
        model=replace(parts[0].model, network=TorchNetwork(blend)),
        held_out_prediction=held_out_prediction,
        error_ratio=_error_ratio(prepared, list(parts.values()), mix),
        blend=tuple((finalists[turn], chosen[turn]) for turn in largest_first),
        finalists=len(parts),
    )


def select_shares(predictions: np.ndarray, score: Callable[[np.ndarray], float]) -> np.ndarray:
    """Ensemble selection (Caruana and others, 2004), from (finalist, row) predictions.

    Each round adds the finalist that most lowers the score of the mean; one may be added again.
    """
    counts = np.zeros(len(predictions))
    for added in range(1, ROUNDS + 1):
        means = (counts @ predictions + predictions) / added
        counts[np.argmin(np.nan_to_num([score(mean) for mean in means], nan=np.inf))] += 1
    return counts / ROUNDS


def cross_fitted(
    predictions: np.ndarray, rows: np.ndarray, units: np.ndarray, score: RowScore
) -> np.ndarray:
    """Each row's blend, by shares that other rows chose. Its own would flatter the error.

    Rows with the same hash in `units` (copies, or a group) stay together.
    """
    folds = np.unique(units, return_inverse=True)[1] % SELECTION_FOLDS
    blended = np.empty(len(rows))
    for fold in np.unique(folds):
        own = folds == fold  # if that is all of them, nothing tells the finalists apart
        shares = select_shares(predictions[:, ~own], partial(score, rows[~own]))
        blended[own] = shares @ predictions[:, own]
    return blended


def _score(prepared: Prepared, recipe: Recipe, rows: np.ndarray, prediction: np.ndarray) -> float:
    """By what ranked the trials: the metric, or else the loss."""
    if recipe.metric:
        errors = np.abs(prediction - prepared.target[rows])
        return prepared.weights[rows] @ (errors if recipe.metric == "mae" else errors**2)
    scale = prepared.dataset.target_scale
    output = torch.from_numpy(scale.apply(prediction))
    target = torch.from_numpy(prepared.dataset.target[rows]).double()
    losses = recipe.loss.value(output.log() if scale.log_link else output, target)
    return prepared.weights[rows] @ losses.numpy()


def _error_ratio(prepared: Prepared, parts: list[Trained], shares: np.ndarray) -> float:
    """The whole blend's error over that of its held-out predictions, which have a member a part.

    Averaging its members takes (1 - ratio²) of a part's squared error away. That is variance of
    its own, so the blend loses only share² times as much.
    """
    rows = parts[0].held_out
    errors = np.stack([part.held_out_prediction - prepared.target[rows] for part in parts])
    shed = np.array([1 - part.error_ratio**2 for part in parts]) * np.mean(errors**2, 1)
    left = 1 - shares**2 @ shed / (np.mean((shares @ errors) ** 2) + 1e-300)
    return float(max(left, min(part.error_ratio for part in parts) ** 2) ** 0.5)


def _module(part: Trained) -> torch.nn.Module:
    assert isinstance(part.model.network, TorchNetwork)
    return part.model.network.module
