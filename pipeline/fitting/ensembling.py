"""Choices about a `tabular` ensemble that no member can make on its own validation rows.

Members err in different ways, so their mean does better than any fold's score says, and it gains
from training on past a single member's best epoch. No row is left out by all the members, so the
mean cannot be scored directly. A few "paired" rows are left out by two, and that is enough.

Let a member's error be a part that all share, of mean square S, plus an independent part of its
own, of variance V. The mean of n members then has the squared error

    E(n) = S + V / n,   so that   E(1) - E(n) = (E(1) - E(2)) · 2 (1 - 1/n).

The folds measure E(1), and the paired rows measure E(1) - E(2).
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pipeline.engine.job import Outcome, Recipe
from pipeline.engine.losses import POWERS, Loss
from pipeline.engine.minibatches import place
from pipeline.engine.networks import Weights, alone
from pipeline.engine.tabular_network import Tabular
from pipeline.engine.trend import trusted_share
from pipeline.fitting.prepared import Prepared
from pipeline.tables.split import NO_ROWS, Fold, sample

PAIRED_SHARE = 0.12  # of a fold's validation rows
FEWEST_PAIRED, MOST_PAIRED = 10, 200  # rows of each fold
MOST_SHED = 0.45  # the limit on (E(1) - E(n)) / E(1), since few rows measure it
JUDGED_FLOATS = 2**22  # of one member's activations, which limits the rows that judge it
# The candidates are the weights best + t · (last - best), for each key t. The best weights were
# picked on the very rows that judge here, so their loss is too low. To even that out, the others'
# losses are multiplied by 1 - allowance · share, where share is `Settled.share`.
ALLOWANCES = {0.0: 0.0, 0.5: 0.04, 1.0: 0.06}
SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Settled:
    outcomes: list[Outcome]  # with the weights to keep
    share: float  # prediction = trend + share · (network - trend)
    error_ratio: float  # √(E(n) / E(1)), by which the held-out errors are scaled for the intervals


def paired_rows(folds: list[Fold], units: np.ndarray) -> list[np.ndarray]:
    """For fold k, the few validation rows that member k - 1 is not to train on either.

    `units` has a hash for each row. Rows with the same one (copies, or a group) stay together.
    """
    shortest = min(len(fold.validation) for fold in folds)
    if len(folds) < 3 or shortest < 4 * FEWEST_PAIRED:
        return [NO_ROWS] * len(folds)
    count = int(np.clip(PAIRED_SHARE * shortest, FEWEST_PAIRED, MOST_PAIRED))
    keys = [units[fold.validation] for fold in folds]  # hashes, so the lowest are a fair sample
    return [
        fold.validation[own < np.partition(own, count)[count]]
        for fold, own in zip(folds, keys, strict=True)
    ]


def without_paired(folds: list[Fold], paired: list[np.ndarray]) -> list[Fold]:
    """Member k gives up the paired rows of fold k + 1, which it would have trained on."""
    return [
        Fold(rows[~np.isin(rows, following)], validation)
        for (rows, validation), following in zip(folds, paired[1:] + paired[:1], strict=True)
    ]


def judged_rows(network: Tabular, folds: list[Fold]) -> list[np.ndarray]:
    most = max(JUDGED_FLOATS // network.floats_per_row, 500)
    return [sample(fold.validation, most) for fold in folds]


def settle(
    prepared: Prepared,
    recipe: Recipe,
    folds: list[Fold],
    paired: list[np.ndarray],
    outcomes: list[Outcome],
) -> Settled:
    """Keep the members' best weights, their last or those midway: what suits the ensemble best."""
    network, data = recipe.network, place(prepared.dataset, recipe.scaler, "cpu")
    assert isinstance(network, Tabular)
    value = recipe.loss.value
    judged = judged_rows(network, folds)

    def outputs(members: list[Weights], row_sets: list[np.ndarray]) -> Tensor:
        """(row,): each member's, on its own set of rows."""
        pairs = zip(members, row_sets, strict=True)
        pieces = [network(alone(own), data.gather(rows[None])[0])[0] for own, rows in pairs]
        return torch.cat(pieces).double()

    def by_pairs(members: list[Weights]) -> Tensor:
        """(2, row): the outputs of members k and k - 1 on the paired rows."""
        return torch.stack([outputs(members, paired), outputs(members[-1:] + members[:-1], paired)])

    def labels(row_sets: list[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The scaled targets, and each row's share of the weight."""
        rows = np.concatenate(row_sets)
        weight = torch.from_numpy(prepared.weights[rows])
        return data.target[rows].double(), weight / weight.sum()

    def judge(t: float) -> tuple[float, Settled]:
        """The estimate of the ensemble's loss at best + t · (last - best), and its result."""
        members = [
            {name: best.lerp(each.last_weights[name], t) for name, best in each.weights.items()}
            for each in outcomes
        ]
        added, (y, weight) = outputs(members, judged) - trend, labels(judged)
        share, ratio = _share(trend, added, y, weight, recipe.loss), 1.0
        loss = weight @ value(trend + share * added, y)  # E(1)
        if is_paired:
            pair = by_pairs([network.damped(each, share) for each in members])
            y, weight = labels(paired)
            # E(1) - E(2), in the loss that was trained on; then the loss becomes E(n).
            gain = weight @ (value(pair, y).mean(0) - value(pair.mean(0), y))
            loss = loss - (gain * _beyond_pairs(len(members))).clamp(max=MOST_SHED * loss)
            means = pair.exp() if recipe.loss.log_link else pair
            ratio = _error_ratio(means - y, len(members))
        moved = [replace(each, weights=own) for each, own in zip(outcomes, members, strict=True)]
        forgiven = float(loss) * (1 - share * ALLOWANCES[t])
        return forgiven, Settled(damped(network, moved, share), share, ratio)

    trend = outputs([network.damped(each.weights, 0) for each in outcomes], judged)
    is_paired = all(map(len, paired))
    return min(map(judge, ALLOWANCES if is_paired else [0.0]), key=lambda found: found[0])[1]


def _share(trend: Tensor, added: Tensor, y: Tensor, weight: Tensor, loss: Loss) -> float:
    """Under a log link, the means judge it, each over the deviation that its size implies."""
    if loss.kind == "custom":  # it need not aim at the mean, so squared errors cannot judge it
        return min(SHARES, key=lambda share: float(weight @ loss.value(trend + share * added, y)))
    unit = weight.rsqrt()
    if loss.log_link:
        trend, whole = trend.exp(), (trend + added).exp()
        added, unit = whole - trend, unit * ((trend + whole) / 2 + 1e-9) ** (POWERS[loss.kind] / 2)
    return trusted_share((y - trend) / unit, added / unit)


def damped(network: Tabular, outcomes: list[Outcome], share: float) -> list[Outcome]:
    return [replace(each, weights=network.damped(each.weights, share)) for each in outcomes]


def _error_ratio(errors: Tensor, members: int) -> float:
    """√(E(n) / E(1)), from the (2, row) errors a and b of pairs.

    Absolute errors keep a few wild rows from deciding. For errors of one shape,

        √(E(2) / E(1)) = mean(|a + b| / 2) / mean((|a| + |b|) / 2) = 1 - mean gain.

    One standard error is taken off the mean gain, so that chance seldom narrows an interval.
    """
    gains = (errors.abs().mean(0) - errors.mean(0).abs()) / (errors.abs().mean() + 1e-30)
    of_two = 1 - max(0.0, float(gains.mean() - gains.std() / len(gains) ** 0.5))
    return (1 - min((1 - of_two**2) * _beyond_pairs(members), MOST_SHED)) ** 0.5


def _beyond_pairs(members: int) -> float:
    """(E(1) - E(n)) / (E(1) - E(2)), which is (V - V/n) / (V - V/2)."""
    return 2 * (1 - 1 / members)
