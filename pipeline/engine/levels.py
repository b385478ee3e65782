"""Coded columns: a category of many levels is one whole number in the matrix.

A member turns each code into the level's effect, which it fitted to its own rows beforehand. A
training row has itself moved that effect, and a network would learn to trust it too much. So a
training batch has one more input for each coded column: the row's own pull, to be taken off.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.engine.networks import DTYPE, Network, Slope, Weights

UNBOUNDED = 2.0**127  # finite, as all of a member's weights must be


class Coded(NamedTuple):
    place: int  # among the features
    size: int  # how many codes it has; 0 stands for an unseen level
    embedded: bool = False  # whether `tabular` may learn a vector for each of its common levels


def codes_of(coded: tuple[Coded, ...], x: Tensor) -> Tensor:
    """(…, feature) -> (…, coded column), numbered on from one column to the next."""
    pieces, start = [x[..., :0].long()], 0
    for place, size, _ in coded:
        pieces.append(x[..., place : place + 1].long().clamp(0, size - 1) + start)
        start += size
    return torch.cat(pieces, -1)


def look_up(table: Tensor, codes: Tensor) -> Tensor:
    """(member, code) at (member, row, coded column)."""
    return table.gather(1, codes.flatten(1)).view_as(codes)


def with_effects(
    coded: tuple[Coded, ...], weights: Weights, x: Tensor, training: bool
) -> tuple[Tensor, Tensor]:
    """The (member, row, feature) inputs with each code replaced by its effect, and the codes."""
    codes = codes_of(coded, x)
    effects = look_up(weights["level_effects"], codes)
    if training:
        x, effects = x[:, :, : -len(coded)], effects - x[:, :, -len(coded) :]
    pieces, start = [], 0
    for number, (place, _, _) in enumerate(coded):
        pieces += [x[:, :, start:place], effects[:, :, number : number + 1]]
        start = place + 1
    return torch.cat([*pieces, x[:, :, start:]], 2), codes


@dataclass(frozen=True)
class Decoded(Network):
    """A network that knows only of floats. It is given effects in place of codes.

    An input that a member never saw vary is held at that one value. Its weights are still the
    random first ones, and would give it an effect.
    """

    network: Network
    inputs: int
    coded: tuple[Coded, ...]

    @property
    def floats_per_row(self) -> int:
        return self.network.floats_per_row + self.inputs

    @property
    def stacks(self) -> bool:
        return self.network.stacks

    @property
    def rounded_layers(self) -> tuple[int, ...]:
        return self.network.rounded_layers

    def initial(self, seed: int, frequency_scale: float) -> Weights:
        return self.network.initial(seed, frequency_scale) | self.blank()

    def blank(self) -> Weights:
        """The weights that `decode` needs, before they are prefitted."""
        bound = torch.full((1, self.inputs), UNBOUNDED, dtype=DTYPE)
        effects = torch.zeros(sum(each.size for each in self.coded) or 1, dtype=DTYPE)
        return {"held_from": -bound, "held_to": bound, "level_effects": effects}

    def decode(self, weights: Weights, x: Tensor, training: bool = False) -> Tensor:
        if self.coded:
            x, _ = with_effects(self.coded, weights, x, training)
        return x.clamp(weights["held_from"], weights["held_to"])

    def __call__(self, weights: Weights, x: Tensor, training: bool = False) -> Tensor:
        return self.network(_inner(weights), self.decode(weights, x, training), training)

    def rounded(self, rows: int) -> "Decoded":
        return replace(self, network=self.network.rounded(rows))

    def backpropagate(self, weights: Weights, x: Tensor, slope: Slope) -> tuple[Tensor, Weights]:
        return self.network.backpropagate(_inner(weights), self.decode(weights, x, True), slope)


def _inner(weights: Weights) -> Weights:
    """Without those that only `Decoded` itself reads."""
    own = ("held_from", "held_to", "level_effects")
    return {name: each for name, each in weights.items() if name not in own}
