"""One model from a search's best trials, the finalists: a weighted mean of their ensembles."""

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


def train_finalists(
    kind: Kind,
    settings: Settings,
    prepared: Prepared,
    finalists: Sequence[Values],
    workers: Workers,
    progress: Progress,
) -> Trained:
    """The first is the best trial. The blend keeps its settings and curves for the record."""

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
    if len(parts) == 1 or len(parts[0].held_out) == 0:
        return parts[0]
    predictions = np.stack([part.held_out_prediction for part in parts.values()])
    shares = select_shares(
        predictions, partial(_score, prepared, parts[0].recipe, parts[0].held_out)
    )
    chosen = {turn: float(share) for turn, share in zip(parts, shares, strict=True) if share}
    modules = [_module(parts[turn]) for turn in chosen]
    return replace(
        parts[0],
        model=replace(parts[0].model, network=TorchNetwork(Blend(modules, [*chosen.values()]))),
        held_out_prediction=shares @ predictions,
        error_ratio=_error_ratio(prepared, list(parts.values()), shares),
        blend=tuple((finalists[turn], share) for turn, share in chosen.items()),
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
