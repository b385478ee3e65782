"""What a member fits to its own rows in closed form, outside the training loop."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.engine.levels import UNBOUNDED, Coded, Decoded, codes_of
from pipeline.engine.losses import Loss
from pipeline.engine.minibatches import DeviceData
from pipeline.engine.mixed_model import Labelled, Mixed, fit_mixed
from pipeline.engine.networks import Weights
from pipeline.tables.split import in_blocks, sample

SAMPLE_FLOATS = 2**20
BLOCK_FLOATS = 2**20


class Prefitted(NamedTuple):
    weights: Weights
    own_pull: Tensor | None = None  # as `Member` has it


def regression_sample(
    data: DeviceData, rows: np.ndarray, coded: tuple[Coded, ...]
) -> tuple[Tensor, Labelled]:
    """Rows enough for the slopes: their scaled inputs, with the codes zeroed, and their labels."""
    rows = sample(rows, max(SAMPLE_FLOATS // (data.matrix.shape[1] + 20), 4000))
    # Stored a column after the other, which makes each column's statistics several times as fast.
    x = data.gather(rows)[0].T.contiguous().T.double()
    x[:, [each.place for each in coded]] = 0
    return x, _labelled(data, rows, coded)


def fit_effects(
    data: DeviceData,
    rows: np.ndarray,
    coded: tuple[Coded, ...],
    loss: Loss,
    output: Callable[[Tensor], Tensor],
) -> tuple[Labelled, Mixed]:
    """The levels' effects on what `output` leaves over, from all the rows, however many."""
    offset = torch.cat([output(x) for x in _blocks(data, rows)]).double()
    labelled, no_inputs = _labelled(data, rows, coded), offset.new_empty(len(rows), 0)
    return labelled, fit_mixed(no_inputs, labelled, loss, bias=False, offset=offset)


def effects_beside_a_line(
    data: DeviceData, rows: np.ndarray, coded: tuple[Coded, ...], loss: Loss
) -> Mixed:
    line = fit_mixed(*regression_sample(data, rows, coded), loss, bias=True)
    if len(line.output) == len(rows):
        return line
    slopes = line.slopes.clone()
    slopes[[each.place for each in coded]] = 0
    return fit_effects(data, rows, coded, loss, lambda x: x.double() @ slopes + line.intercept)[1]


def prefit_decoded(network: Decoded, data: DeviceData, rows: np.ndarray, loss: Loss) -> Prefitted:
    ends = torch.stack([torch.stack(x.aminmax(dim=0)) for x in _blocks(data, rows)])
    lowest, highest = ends[:, 0].amin(0), ends[:, 1].amax(0)
    varies = lowest < highest
    varies[[each.place for each in network.coded]] = True
    weights = {
        "held_from": lowest.masked_fill(varies, -UNBOUNDED)[None],
        "held_to": highest.masked_fill(varies, UNBOUNDED)[None],
    }
    if not network.coded:
        return Prefitted(weights)
    fit = effects_beside_a_line(data, rows, network.coded, loss)
    unit = fit.output.std(correction=0) + 1e-30  # so that the inputs are scaled, as all others are
    weights["level_effects"] = (fit.effects / unit).to(lowest)
    return Prefitted(weights, by_position(data, rows, fit.own_pull / unit))


def by_position(data: DeviceData, rows: np.ndarray, own_pull: Tensor) -> Tensor:
    """(coded column, own row) -> (row of the table, coded column)."""
    table = data.target.new_zeros(len(data.target), len(own_pull))
    table[rows] = own_pull.T.to(table)
    return table


def _labelled(data: DeviceData, rows: np.ndarray, coded: tuple[Coded, ...]) -> Labelled:
    weight = np.ones(len(rows)) if data.row_weights is None else data.row_weights[rows]
    codes = codes_of(coded, data.matrix)[rows].T.contiguous()
    sizes = tuple(each.size for each in coded)
    return Labelled(data.target[rows].double(), torch.from_numpy(weight), codes, sizes)


def _blocks(data: DeviceData, rows: np.ndarray) -> Iterator[Tensor]:
    size = max(BLOCK_FLOATS // (data.matrix.shape[1] + 100), 1)
    return (data.gather(block)[0] for block in in_blocks(rows, size))
