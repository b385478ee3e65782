"""A linear mixed model: ridge slopes, and a shrunken effect for each level of each coded column.

    output = offset + intercept + x · slopes + Σ effects[level]

A column's effects are taken to be normal around zero, so a level with rows of weight n keeps
n / (n + penalty) of their mean residual. The penalty is the noise's variance over the effects'.
All is fitted together, which tells crossed columns apart, such as student and lecturer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.engine.losses import Loss
from pipeline.engine.ridge import Ridge

LEVEL_PENALTIES = torch.logspace(-3, 6, 37, dtype=torch.float64)  # in rows
ROUNDS, ROUNDS_FROM_A_START = 5, 2  # of choosing penalties and row weights, then solving
SQUARED_ROUNDS = 3
SOLVER_STEPS, SOLVER_TOLERANCE = 12, 1e-5
HALVINGS = 5


@dataclass(frozen=True)
class Labelled:
    """Rows to fit, in float64. Each column's first code stands for unseen levels: no effect."""

    y: Tensor  # (row,)
    weight: Tensor  # (row,)
    codes: Tensor  # (coded column, row), numbered on from one column to the next
    sizes: tuple[int, ...]  # how many codes each column has

    @cached_property
    def spans(self) -> list[slice]:
        """Of each column's codes, without its first."""
        ends = [sum(self.sizes[: column + 1]) for column in range(len(self.sizes))]
        return [slice(end - size + 1, end) for end, size in zip(ends, self.sizes, strict=True)]

    def by_level(self, values: Tensor) -> Tensor:
        """(row,) -> (code,): the sum over each level's rows."""
        totals = values.new_zeros(sum(self.sizes))
        for codes, span in zip(self.codes, self.spans, strict=True):
            totals.scatter_add_(0, codes, values)[span.start - 1] = 0
        return totals

    def of_rows(self, values: Tensor) -> Tensor:
        """(code,) -> (coded column, row)."""
        return values.expand(len(self.codes), -1).gather(1, self.codes)

    def by_row(self, effects: Tensor) -> Tensor:
        """(code,) -> (row,): the sum over each row's levels."""
        return self.of_rows(effects).sum(0)


class Mixed(NamedTuple):
    slopes: Tensor  # (feature,)
    intercept: Tensor
    effects: Tensor  # (code,)
    penalties: Tensor  # (code,): that of the code's column
    output: Tensor  # (row,)
    left_out: Tensor  # (row,): about what the output would be, had the row been left out
    own_pull: Tensor  # (coded column, row): the part of its level's effect that the row caused


def fit_mixed(
    x: Tensor,
    rows: Labelled,
    loss: Loss,
    bias: bool,
    *,
    offset: Tensor | float = 0.0,
    freedom: Tensor | float = 1.0,
    start: Mixed | None = None,
) -> Mixed:
    """`start` is a fit of the same rows on similar inputs, which saves rounds."""
    rounds = ROUNDS_FROM_A_START if start else ROUNDS
    if loss.kind == "mse":  # then only the penalties change, and one alone is found at once
        penalties = len(rows.sizes) + (x.shape[1] > 0)
        rounds = 1 if start or penalties == 1 else SQUARED_ROUNDS
    fit, ridge = start, None
    for turn in range(rounds):
        target, weight = loss.as_squares(_around(fit, rows.y, loss), rows.y)
        weight = weight * rows.weight / (weight * rows.weight).mean()
        if ridge is None or loss.kind != "mse":
            ridge = Ridge(x, weight, bias, freedom)
        solved = _solve(ridge, rows, target - offset, weight, fit)
        solved = solved._replace(output=solved.output + offset, left_out=solved.left_out + offset)
        fit = _no_worse(fit, solved, rows, loss) if fit and turn and loss.log_link else solved
    assert fit
    return fit


def _around(fit: Mixed | None, y: Tensor, loss: Loss) -> Tensor:
    """The outputs at which the loss is taken for a squared error."""
    if loss.log_link:
        return fit.output if fit else ((y + y.mean()) / 2 + 1e-6).log()
    return fit.left_out if fit else y  # an outlier would hide behind its own pull on the fit


def _solve(ridge: Ridge, rows: Labelled, y: Tensor, weight: Tensor, last: Mixed | None) -> Mixed:
    """Penalised weighted least squares."""
    mass = rows.by_level(weight)
    effects = last.effects if last else torch.zeros_like(mass)
    penalties = last.penalties if last else torch.full_like(mass, float(LEVEL_PENALTIES[-1]))
    penalty = ridge.best_penalty(y - rows.by_row(effects))
    leverages = ridge.leverages[penalty]

    def unexplained(values: Tensor) -> Tensor:
        return ridge.residuals(values, penalty)

    if rows.sizes:
        residual = unexplained(y - rows.by_row(effects))
        free = len(y) - float(leverages.sum())
        effects, penalties = _sweep(rows, residual, weight, effects, penalties, free)
        effects = _conjugate_gradients(rows, y, weight, effects, penalties, unexplained)
    rest = y - rows.by_row(effects)
    residual = unexplained(rest)
    # A row with leverage h has moved a part of the fit by its residual times h / (1 - h).
    own_pull = residual * weight * rows.of_rows(mass.sign())
    own_pull /= (rows.of_rows(mass) - weight).abs() + rows.of_rows(penalties)
    pull = own_pull.sum(0) + residual * leverages / (1 - leverages).clamp(min=1e-12)
    output = y - residual
    return Mixed(*ridge.line(rest, penalty), effects, penalties, output, output - pull, own_pull)


def _sweep(
    rows: Labelled,
    residual: Tensor,
    weight: Tensor,
    effects: Tensor,
    penalties: Tensor,
    free: float,
) -> tuple[Tensor, Tensor]:
    """Each column in turn gets its likeliest penalty, and its effects, with the others held."""
    effects, penalties, masses = effects.clone(), penalties.clone(), rows.by_level(weight)
    for codes, span in zip(rows.codes, rows.spans, strict=True):
        residual = residual + effects.gather(0, codes)
        mass, total = masses[span, None], codes.bincount(weight * residual, span.stop)[span, None]
        kept = masses / (masses + penalties)
        degrees = max(free - float(kept.sum() - kept[span].sum()), 1)
        # -2 log likelihood for each penalty, with the effects integrated out.
        variances = mass + LEVEL_PENALTIES  # (level, penalty)
        squares = weight @ residual.square() - total[:, 0].square() @ variances.reciprocal()
        spread = variances.log_().sum(0) - len(mass) * LEVEL_PENALTIES.log()
        penalty = LEVEL_PENALTIES[(degrees * squares.clamp(min=1e-30).log() + spread).argmin()]
        penalties[span], effects[span] = penalty, (total / (mass + penalty))[:, 0]
        residual = residual - effects.gather(0, codes)
    return effects, penalties


def _conjugate_gradients(
    rows: Labelled,
    y: Tensor,
    weight: Tensor,
    effects: Tensor,
    penalties: Tensor,
    unexplained: Callable[[Tensor], Tensor],
) -> Tensor:
    """All the effects at once, with the slopes following them.

    Taking turns instead would crawl wherever an input varies mostly from level to level.
    """
    diagonal = rows.by_level(weight) + penalties
    residual = unexplained(y - rows.by_row(effects))
    enough = SOLVER_TOLERANCE * (weight @ residual.square())
    gradient = rows.by_level(weight * residual) - penalties * effects
    direction = gradient / diagonal
    size = gradient @ direction
    for _ in range(SOLVER_STEPS):
        if size <= enough:
            break
        change = rows.by_level(weight * unexplained(rows.by_row(direction))) + penalties * direction
        step = size / (direction @ change)
        effects, gradient = effects + step * direction, gradient - step * change
        size, before = gradient @ (gradient / diagonal), size
        direction = gradient / diagonal + size / before * direction
    return effects


def _no_worse(last: Mixed, new: Mixed, rows: Labelled, loss: Loss) -> Mixed:
    """Under a log link a full step can overshoot by far, and is then halved."""
    # Some room, since a higher penalty rightly raises the loss on the fitted rows.
    limit = 1.2 * (rows.weight @ loss.value(last.output, rows.y))
    for _ in range(HALVINGS):
        if rows.weight @ loss.value(new.output, rows.y) <= limit:
            return new
        new = Mixed(*((a + b) / 2 for a, b in zip(last, new, strict=True)))
    return last
