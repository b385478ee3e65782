"""Under a long tail, a `tabular` model goes far from the least-squares line only on evidence.

A handful of large rows decide the squared error there. They also decide the trend's form and how
steeply a log link grows, and new rows may well decide the other way. So the largest differences
from the line are put to the test on validation rows, and shrunk as far as they fail it.
Ordinary rows, which are nearer to the line, keep their predictions.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pipeline.engine.job import Outcome, Recipe
from pipeline.engine.minibatches import place
from pipeline.engine.networks import Weights, alone
from pipeline.engine.skew import with_logarithms
from pipeline.engine.tabular_network import Tabular
from pipeline.engine.trend import fit_line, follow_line
from pipeline.fitting.ensembling import judged_rows
from pipeline.fitting.kind import Finished, once_a_fold
from pipeline.fitting.prefitting import regression_sample
from pipeline.fitting.prepared import Prepared
from pipeline.tables.split import Fold

FAR_ROWS, MOST_FAR_SHARE = 50, 0.1  # of the validation rows: those farthest from the line
PROOF = 3.0  # standard errors
LEAST_HEDGE = 0.02  # less is not worth computing for every prediction


def hedged(prepared: Prepared, recipe: Recipe, folds: list[Fold], trained: Finished) -> Finished:
    network, data = recipe.network, place(prepared.dataset, recipe.scaler, "cpu")
    assert isinstance(network, Tabular)
    scale = prepared.dataset.target_scale
    # Any other loss is the user's choice of an aim that least squares does not have.
    aims_at_rmse = recipe.loss.kind in ("mse", "tweedie") and not scale.log
    if not (aims_at_rmse and prepared.has_long_tail):
        return trained
    zero = -scale.centre / scale.scale  # as the network has it

    def fit_through(rows: np.ndarray) -> Weights:
        x, labelled = regression_sample(data, rows, network.coded)
        line = fit_line(x, with_logarithms(network.logarithms, x), labelled, network.bias, zero)
        return {name: each.to(data.matrix) for name, each in line.items()}

    def line_through(rows: np.ndarray) -> Weights:
        compute = partial(fit_through, rows)
        return once_a_fold(prepared, recipe, rows, f"line, bias={network.bias}", compute)

    lines, judged = [line_through(fold.rows) for fold in folds], judged_rows(network, folds)
    pieces = []
    for outcome, line, rows in zip(trained.validated, lines, judged, strict=True):
        x = data.gather(rows[None])[0]
        output = network(alone(outcome.weights), x)[0].double()
        mean = output.exp() if network.log_link else output
        pieces.append(torch.stack([mean, follow_line(alone(line), x).flatten()]))
    rows, firsts = np.unique(np.concatenate(judged), return_index=True)
    mean, on_line = (torch.cat(pieces, 1)[:, firsts] - zero).clamp(min=0)
    weight = torch.from_numpy(prepared.weights[rows])
    leeway, hedge = weigh_far_rows(mean, on_line, data.target[rows].double() - zero, weight)
    if hedge < LEAST_HEDGE:
        return trained
    found = {"leeway": leeway, "hedge": hedge}
    shared = {name: data.matrix.new_full((1, 1), value) for name, value in found.items()}

    def with_line(outcome: Outcome, line: Weights) -> Outcome:
        return replace(outcome, weights=outcome.weights | line | shared)

    whole = line_through(prepared.split.rows) if trained.refitted else {}
    return replace(
        trained,
        validated=list(map(with_line, trained.validated, lines)),
        refitted=[with_line(each, whole) for each in trained.refitted],
    )


def weigh_far_rows(mean: Tensor, line: Tensor, y: Tensor, weight: Tensor) -> tuple[float, float]:
    """How far from the line a prediction goes freely, and the share of the rest that is taken back.

    The arguments are (row,), and none is negative. Nothing is taken back if the far rows prove the
    model right, and little if its error is a small part of the line's.
    """
    away, count = mean - line, min(FAR_ROWS, int(MOST_FAR_SHARE * len(y)))
    leeway = away.abs().topk(count + 1).values[-1]
    near = line + away.clamp(-leeway, leeway)
    # Each error is divided by its row's size, so that more than the very largest rows have a say.
    weight = weight / (mean + line + 0.2 * y.mean() + 1e-30)
    own, of_near, of_line = (weight * (each - y).square() for each in (mean, near, line))
    is_far = away.abs() > leeway
    gains = (of_near - own)[is_far]
    doubt = 1 - gains.sum() / (gains.norm() + 1e-30) / PROOF
    closeness = own[is_far].sum() * own.sum() / (of_near[is_far].sum() * of_line.sum() + 1e-30)
    return float(leeway), float(doubt.clamp(0, 1) * closeness.clamp(max=1))
