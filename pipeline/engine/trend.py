"""The additive part of the default model, which is fitted first and not trained.

It has two ridge regressions. The straight one takes the inputs as they are. The shaped one cuts
long tails off, or takes logarithms. Leave-one-out error decides between them, and where it
cannot tell, both count.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.engine.losses import Loss
from pipeline.engine.mixed_model import Labelled, Mixed, fit_mixed
from pipeline.engine.networks import Weights
from pipeline.engine.ridge import Ridge
from pipeline.engine.screening import bends_beyond_chance, forward_selection

ONWARD = 2.0  # interquartile ranges past the rows: the whole span again, for evenly spread values
FARTHEST = 10.0  # spans past the rows, for a long tail whose slope is beyond doubt
TAMED = 3.0  # interquartile ranges from the median
WILD = 30.0  # times as far out as nine tenths of a sparse input's other values
FEWEST_TO_SCREEN, MOST_ROWS_AN_INPUT = 20, 20
SELECTED_FREEDOM = 30.0
DOUBT = 4.0  # squared standard errors: what the choice of checkpoints alone can seem to gain


class InputForm(NamedTuple):
    """How the inputs enter a regression: logged or not, then held within (feature,) bounds."""

    logged: bool
    start: Tensor
    end: Tensor

    def design(self, x: Tensor, logs: Tensor) -> Tensor:
        return (logs if self.logged else x).clamp(self.start, self.end)


class Trend(NamedTuple):
    weights: Weights
    relevant: Tensor  # (feature,): False where screening has found an input useless


def follow_trend(weights: Weights, x: Tensor, logs: Tensor) -> Tensor:
    """(member, row, feature), as they are and with logarithms -> (member, row, 1)."""
    straight = x.clamp(weights["straight_from"], weights["straight_to"])
    shaped = x if logs is x else torch.lerp(x, logs, weights["shaped_logs"])
    shaped = shaped.clamp(weights["shaped_from"], weights["shaped_to"])
    total = torch.baddbmm(weights["intercept"], straight, weights["straight_slopes"])
    return torch.baddbmm(total, shaped, weights["shaped_slopes"])


def fit_trend(x: Tensor, logs: Tensor, rows: Labelled, loss: Loss, bias: bool) -> Trend:
    """From (row, feature) inputs, scaled, as they are and with logarithms. Codes are zeroed."""
    wild = _wild_values(x)
    if not (keep := ~wild.any(1)).all() and keep.sum() > len(x) / 2:
        x, logs = x[keep], logs[keep]
        rows = Labelled(rows.y[keep], rows.weight[keep], rows.codes[:, keep], rows.sizes)
    straight, has_tails, shapes = _forms(x, logs)
    # Under a log link, a straight line through a long tail would explode.
    forms = shapes if loss.log_link and shapes else [straight, *shapes]
    fits: list[Mixed] = []
    for form in forms:
        start = fits[0] if fits else None
        fits.append(fit_mixed(form.design(x, logs), rows, loss, bias, start=start))
    losses = [rows.weight * loss.value(fit.left_out, rows.y) for fit in fits]
    best = min(range(len(fits)), key=lambda number: float(losses[number].sum()))
    shares, relevant = {best: 1.0}, torch.ones(x.shape[1], dtype=torch.bool)
    if sparse := _sparse_fit(forms[best].design(x, logs), rows, loss, bias, fits[best]):
        fits[best], relevant = sparse
    elif shapes and not loss.log_link:
        rival = 0 if best else min(range(1, len(fits)), key=lambda n: float(losses[n].sum()))
        hedge = _hedge(losses[best], losses[rival])
        shares = {best: 1 - hedge, rival: hedge}

    parts = {name: (straight, torch.zeros_like(x[0])) for name in ("straight", "shaped")}
    for number, share in shares.items():
        form, fit = forms[number], fits[number]
        name = "straight" if form is straight else "shaped"
        if form is straight and not loss.log_link:
            form = _farther(form, x, fit.slopes, rows.y - fit.left_out, has_tails & ~wild.any(0))
        parts[name] = form, share * fit.slopes
    intercept = sum(share * float(fits[number].intercept) for number, share in shares.items())
    weights = {
        "intercept": x.new_full((1, 1), intercept),
        "shaped_logs": x.new_full((1, 1), parts["shaped"][0].logged),
    }
    for name, (form, slopes) in parts.items():
        weights |= {f"{name}_from": form.start[None], f"{name}_to": form.end[None]}
        weights[f"{name}_slopes"] = slopes[:, None]
    return Trend(weights, relevant)


def fit_line(x: Tensor, logs: Tensor, rows: Labelled, bias: bool, floor: float) -> Weights:
    """Plain least squares, which stops where the straight trend would, and at the `floor`."""
    slopes, intercept = Ridge(x, rows.weight / rows.weight.mean(), bias).line(rows.y, penalty=0)
    straight, has_tails, _ = _forms(x, logs)
    form = _farther(straight, x, slopes, rows.y - x @ slopes - intercept, has_tails)
    return {
        "line_from": form.start[None],
        "line_to": form.end[None],
        "line_slopes": slopes[:, None],
        "line_intercept": intercept.view(1, 1),
        "line_floor": x.new_full((1, 1), floor),
    }


def follow_line(weights: Weights, x: Tensor) -> Tensor:
    """(member, row, feature) -> (member, row, 1)."""
    held = x.clamp(weights["line_from"], weights["line_to"])
    line = torch.baddbmm(weights["line_intercept"], held, weights["line_slopes"])
    return line.maximum(weights["line_floor"])


def _quartiles(x: Tensor) -> Tensor:
    """(5, feature), from the lowest value to the highest. NumPy sorts faster than it selects."""
    ordered = torch.from_numpy(np.sort(x.numpy().T)).T
    places = torch.linspace(0, len(x) - 1, 5, dtype=x.dtype)
    return ordered[places.long()].lerp(ordered[places.ceil().long()], places.frac()[:, None])


def _wild_values(x: Tensor) -> Tensor:
    """(row, feature). A sparse input has so few other values that one such would set its slope."""
    wild = torch.zeros_like(x, dtype=torch.bool)
    away = (x - _quartiles(x)[2]).abs_()
    varied = away.sign().sum(0)
    lopsided = away.amax(0) * varied > 1.001 * away.sum(0)  # as an indicator is not
    for place in torch.nonzero(lopsided & (varied >= 4) & (varied < len(x) / 4))[:, 0]:
        own = away[:, place]
        wild[:, place] = own > WILD * own[own > 0].quantile(0.9, interpolation="lower")
    return wild


def _forms(x: Tensor, logs: Tensor) -> tuple[InputForm, Tensor, list[InputForm]]:
    """The straight form, which inputs have long tails, and the shaped forms that differ from it."""
    lowest, low, median, high, highest = _quartiles(x)
    # The trend stops some way past the rows, so that a wild value does bounded harm.
    onward = torch.where(high > low, ONWARD * (high - low), (highest - lowest) / 2)
    straight, shapes = InputForm(False, lowest - onward, highest + onward), []
    is_logged = (logs - x).norm(dim=0) > 0
    if is_logged.any():
        # The logarithms are scaled to about one interquartile range. Toward zero they are steep.
        start, end = logs.amin(0), logs.amax(0) + 1
        ends = start.where(is_logged, straight.start), end.where(is_logged, straight.end)
        shapes.append(InputForm(True, *ends))
    reach = TAMED * (high - low)
    tamed_variance = x.clamp(median - reach, median + reach).var(0, correction=0)
    tamed = (reach > 0) & (tamed_variance < 0.95 * x.var(0, correction=0))
    if tamed.any():
        start, end = median - reach, median + reach
        shapes.append(
            InputForm(False, start.where(tamed, straight.start), end.where(tamed, straight.end))
        )
    is_sparse = (high == low) & ((lowest < x) & (x < highest)).any(0)
    return straight, tamed | is_logged | is_sparse, shapes


def _farther(
    form: InputForm, x: Tensor, slopes: Tensor, residual: Tensor, has_tails: Tensor
) -> InputForm:
    """New rows do go far past a long tail. Follow them a span for each five standard errors."""
    lowest, highest = x.aminmax(dim=0)
    noise = residual.square().mean().sqrt() + 1e-12
    errors = slopes.abs() * x.std(0, correction=0) * len(x) ** 0.5 / noise
    far = (highest - lowest) * (errors / 5).clamp(max=FARTHEST) * has_tails
    return InputForm(False, form.start.minimum(lowest - far), form.end.maximum(highest + far))


def _hedge(better: Tensor, worse: Tensor) -> float:
    """The share of the worse form, from each row's loss under both.

    On long tails a handful of rows decide, and new rows may well decide the other way.
    """
    excess = worse - better
    closeness = float(better.sum() / (worse.sum() + 1e-30))
    errors = float(excess.sum() / (excess.square().sum().sqrt() + 1e-30))
    return closeness**2 * math.exp(-(errors**2) / 2) / 2


def _sparse_fit(
    x: Tensor, rows: Labelled, loss: Loss, bias: bool, dense: Mixed
) -> tuple[Mixed, Tensor] | None:
    """A fit that spares a few inputs the penalty, and the relevant inputs, if it does better."""
    count, inputs = x.shape
    if inputs <= FEWEST_TO_SCREEN or count >= MOST_ROWS_AN_INPUT * inputs:
        return None
    target, weight = loss.as_squares(dense.left_out, rows.y)
    weight = weight * rows.weight
    if not (chosen := forward_selection(x, target - rows.by_row(dense.effects), weight)):
        return None
    relevant = torch.zeros(inputs, dtype=torch.bool)
    relevant[chosen] = True
    freedom = torch.ones_like(x[0]).masked_fill(relevant, SELECTED_FREEDOM)
    fit = fit_mixed(x, rows, loss, bias, freedom=freedom, start=dense)
    own, rival = (rows.weight @ loss.value(each.left_out, rows.y) for each in (fit, dense))
    # Leave-one-out does not know that the rows also chose the inputs.
    flattery = math.exp(2 * len(chosen) * math.log(inputs / len(chosen)) / count)
    if own * flattery >= rival:
        return None
    return fit, relevant | bends_beyond_chance(x, target - fit.left_out, weight)


def trusted_share(left_over: Tensor, added: Tensor) -> float:
    """How much of what the layers add to the trend holds on rows that they were not fitted to.

    `left_over` is the target less the trend. The share falls to zero as chance comes to explain
    the agreement of the two, so that a straight truth gets a straight fit.
    """
    agreement = float(left_over @ added)
    if agreement <= 0:
        return 0.0
    slope = agreement / float(added @ added)
    unexplained = left_over - added * slope
    variance = float((unexplained * added).square().sum())
    # Past twice the slope, a member would do worse than the trend alone.
    return max(0.0, min(1 - DOUBT * variance / agreement**2, 2 * slope))
