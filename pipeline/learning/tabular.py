"""The default network: a straight trend, and SiLU layers that learn what the trend leaves over."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import silu

from pipeline.learning.networks import Weights, dense, initial_layers, uniform
from pipeline.learning.scalers import soft_clip
from pipeline.learning.trend import follow_trend

WAVES, MIXED = 8, 4  # cosines of each number, and the values that they are mixed down to


@dataclass(frozen=True)
class Tabular:
    """Besides its own weights it reads those of `fit_trend`, which each member is given."""

    inputs: int
    embedded: tuple[int, ...]  # the inputs that also enter through learned cosines
    hidden: tuple[int, ...] = (64, 64, 64)
    bias: bool = True
    clips: bool = True
    stacks = True

    @property
    def floats_per_row(self) -> int:
        return 3 * self.inputs + (3 * WAVES + MIXED) * len(self.embedded) + 2 * sum(self.hidden)

    def initial(self, seed: int, frequency_scale: float) -> Weights:
        generator = torch.Generator().manual_seed(seed)
        numbers = len(self.embedded)
        width = self.inputs + MIXED * numbers
        weights = {
            "frequency": torch.randn(numbers, WAVES, 1, generator=generator),
            "phase": uniform((numbers, WAVES, 1), math.pi, generator),
            "mix": uniform((numbers, MIXED, WAVES), WAVES**-0.5, generator),
            "gain": torch.ones(width, 1),
            **initial_layers([width, *self.hidden, 1], self.bias, generator),
        }
        silent = self.damped(weights, 0.0)  # so that training starts from the trend
        trained = {name: tensor.requires_grad_() for name, tensor in silent.items()}
        # Picks out the numbers. With the scale in here, it also sets how fast frequencies move.
        radians = torch.zeros(numbers, self.inputs)
        radians[range(numbers), self.embedded] = 2 * math.pi * frequency_scale
        return trained | {"radians": radians}

    def damped(self, weights: Weights, share: float) -> Weights:
        """The same member, with only that share of what the layers add to the trend."""
        last = (f"weight{len(self.hidden)}", f"bias{len(self.hidden)}")
        return {name: each * share if name in last else each for name, each in weights.items()}

    def __call__(self, weights: Weights, x: Tensor, training: bool = False) -> Tensor:
        trend = follow_trend(weights, x)
        if self.clips:  # past the values that they trained on, the layers hold still
            x = soft_clip(x.clamp(weights["lowest"], weights["highest"]))
        x = self._first_layer(weights, x)
        for layer in range(1, len(self.hidden) + 1):
            x = dense(weights, layer, silu(x))
        return (x + trend).squeeze(2)

    def _first_layer(self, weights: Weights, x: Tensor) -> Tensor:
        # Scaling the weights is cheaper than scaling the rows, and two products than joining them.
        scaled = weights["weight0"] * weights["gain"]
        bias = weights["bias0"] if self.bias else x.new_zeros(())
        if not self.embedded:
            return torch.baddbmm(bias, x, scaled)
        numbers = torch.bmm(weights["radians"], x.mT)[:, :, None]  # (member, number, 1, row)
        waves = torch.addcmul(weights["phase"], weights["frequency"], numbers).cos()
        mixed = (weights["mix"] @ waves).flatten(1, 2).mT
        for_inputs, for_mixed = scaled[:, : self.inputs], scaled[:, self.inputs :]
        return torch.baddbmm(torch.baddbmm(bias, x, for_inputs), mixed, for_mixed)
