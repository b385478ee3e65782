"""Each member's own rows, gathered from the shared table a block of steps at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.engine.job import Dataset, Member, Recipe
from pipeline.engine.scalers import Scaler, scale_inputs

BLOCK_FLOATS = 2**20


class Minibatch(NamedTuple):
    """The member axis has length 1 where all members share their rows."""

    x: Tensor  # (member, row, feature), scaled
    y: Tensor  # (member, row)
    share: Tensor  # (member, row): a row's weight in the batch's loss; 0 for padding


@dataclass(frozen=True)
class DeviceData:
    """A dataset on the device. On the CPU it is the caller's own memory."""

    matrix: Tensor
    target: Tensor
    shift: Tensor
    scale: Tensor
    row_weights: np.ndarray | None

    def gather(self, positions: np.ndarray) -> tuple[Tensor, Tensor]:
        index = torch.from_numpy(positions.ravel()).to(self.matrix.device)
        matrix = self.matrix.index_select(0, index).view(*positions.shape, -1)
        x = scale_inputs(matrix, self.shift, self.scale)
        return x, self.target.index_select(0, index).view(positions.shape)


def place(dataset: Dataset, scaler: Scaler, device: str) -> DeviceData:
    matrix = torch.as_tensor(dataset.matrix, device=device)
    target, shift, scale = (
        torch.as_tensor(array).to(matrix) for array in (dataset.target, scaler.shift, scaler.scale)
    )
    return DeviceData(matrix, target, shift, scale, dataset.row_weights)


def batches(
    data: DeviceData,
    row_sets: list[np.ndarray],
    size: int,
    summed: bool,
    own_pulls: Sequence[Tensor] = (),
) -> Iterator[Minibatch]:
    """Row sets may differ in length, as long as they make the same number of batches."""
    longest = max(map(len, row_sets))
    size = min(size or longest, longest)
    block = size * max(1, BLOCK_FLOATS // (size * len(row_sets) * data.matrix.shape[1]))
    for start in range(0, longest, block):
        pieces = [rows[start : start + block] for rows in row_sets]
        positions = np.empty((len(pieces), max(map(len, pieces))), dtype=np.int64)
        share = np.zeros(positions.shape)
        for member, piece in enumerate(pieces):
            positions[member] = row_sets[member][0]  # padding: one of its own rows, with no share
            positions[member, : len(piece)] = piece
            share[member, : len(piece)] = 1 if summed else 1 / size
            if not summed and (last := len(piece) % size):
                share[member, len(piece) - last : len(piece)] = 1 / last
        if data.row_weights is not None:
            share *= data.row_weights[positions]
        x, y = data.gather(positions)
        if own_pulls:
            pulls = [pull[own] for pull, own in zip(own_pulls, positions, strict=True)]
            x = torch.cat([x, torch.stack(pulls).to(x)], 2)
        parts = (each.split(size, dim=1) for each in (x, y, torch.from_numpy(share).to(y)))
        yield from map(Minibatch, *parts)


class Epochs:
    """The training batches of the members that are left, epoch after epoch."""

    def __init__(self, data: DeviceData, recipe: Recipe, members: list[Member]) -> None:
        self._data, self._recipe = data, recipe
        first = members[0]
        self._shared = all(m.rows is first.rows and m.seed == first.seed for m in members)
        self._streams = [
            (member, np.random.default_rng(member.seed))
            for member in ([first] if self._shared else members)
        ]
        self._shuffles = recipe.shuffle and recipe.steps_per_epoch(len(first.rows)) > 1
        self._repeated: list[Minibatch] | None = None

    def next(self) -> Iterator[Minibatch]:
        if self._repeated is not None:
            return iter(self._repeated)
        orders = [rng.permutation(m.rows) if self._shuffles else m.rows for m, rng in self._streams]
        pulls = [member.own_pull for member, _ in self._streams if member.own_pull is not None]
        recipe = self._recipe
        epoch = batches(self._data, orders, recipe.batch_size, recipe.loss.summed, pulls)
        small = sum(map(len, orders)) * self._data.matrix.shape[1] <= BLOCK_FLOATS
        if self._shuffles or not (small or recipe.steps_per_epoch(len(orders[0])) == 1):
            return epoch
        self._repeated = list(epoch)
        return iter(self._repeated)

    def keep(self, places: list[int]) -> None:
        if not self._shared:
            self._streams = [self._streams[place] for place in places]
            self._repeated = None
