"""The default network: a straight trend, and SiLU layers that learn what the trend leaves over."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import silu

from pipeline.engine.losses import Loss
from pipeline.engine.networks import DTYPE, Weights, dense, initial_layers, uniform
from pipeline.engine.scalers import soft_clip
from pipeline.engine.trend import fit_trend, follow_trend

WAVES, MIXED = 8, 4  # cosines of each number, and the values that they are mixed down to
MOST_EMBEDDED = 48  # numbers
FULL_RATE_WIDTH = 48  # of the first layer's input
# Past this, a trend's many slopes carry noise that the layers cannot undo: they learn alone.
MOST_INPUTS_ON_TREND = 128


@dataclass(frozen=True)
class Tabular:
    """Besides the weights that it trains, each member has `prefitted` ones, from its own rows."""

    inputs: int
    numeric: tuple[int, ...]  # the inputs that are not indicators
    hidden: tuple[int, ...] = (64, 64, 64)
    bias: bool = True
    clips: bool = True
    stacks = True

    @property
    def embedded(self) -> int:
        """How many of the numbers also enter through learned cosines."""
        return min(len(self.numeric), MOST_EMBEDDED)

    @property
    def floats_per_row(self) -> int:
        return 3 * self.inputs + (3 * WAVES + MIXED) * self.embedded + 2 * sum(self.hidden)

    @property
    def _output_layer(self) -> tuple[str, str]:
        return f"weight{len(self.hidden)}", f"bias{len(self.hidden)}"

    def initial(self, seed: int, frequency_scale: float) -> Weights:
        generator = torch.Generator().manual_seed(seed)
        numbers = self.embedded
        width = self.inputs + MIXED * numbers
        weights = {
            "frequency": torch.randn(numbers, WAVES, 1, generator=generator, dtype=DTYPE),
            "phase": uniform((numbers, WAVES, 1), math.pi, generator),
            "mix": uniform((numbers, MIXED, WAVES), WAVES**-0.5, generator),
            "gain": torch.ones(width, 1, dtype=DTYPE),
            **initial_layers([width, *self.hidden, 1], self.bias, generator),
        }
        trained = {
            name: (tensor.zero_() if name in self._output_layer else tensor).requires_grad_()
            for name, tensor in weights.items()
        }
        return trained | {
            # Held apart from the frequencies, the scale also sets how fast they move.
            "radians": torch.full((1, 1), 2 * math.pi * frequency_scale, dtype=DTYPE),
            "trend_share": torch.full((1, 1), self.inputs <= MOST_INPUTS_ON_TREND, dtype=DTYPE),
        }

    def prefitted(self, x: Tensor, y: Tensor, loss: Loss) -> Weights:
        """From a sample of a member's own (row, feature) inputs, scaled, and their targets."""
        picked = torch.tensor(self.numeric, dtype=torch.int64)
        if len(picked) > MOST_EMBEDDED:
            # Those whose value, or distance from the middle, tells most about the target.
            forms = torch.stack([x[:, picked], x[:, picked].abs()])
            told = ((y - y.mean()) @ forms / (forms.std(1, correction=0) + 1e-30)).square().sum(0)
            picked = picked[told.topk(MOST_EMBEDDED).indices]
        picker = picked[:, None] == torch.arange(self.inputs)  # (number, feature)
        fitted = fit_trend(x, y, loss, self.bias) | {"picker": picker}
        return {name: each.to(x) for name, each in fitted.items()}

    def damped(self, weights: Weights, share: float) -> Weights:
        """The same member, with only that share of its difference from the trend."""
        layers = {name: weights[name] * share for name in self._output_layer if name in weights}
        return weights | layers | {"trend_share": 1 - share * (1 - weights["trend_share"])}

    def __call__(self, weights: Weights, x: Tensor, training: bool = False) -> Tensor:
        trend = follow_trend(weights, x)
        if self.clips:  # past the values that they trained on, the layers hold still
            x = soft_clip(x.clamp(weights["lowest"], weights["highest"]))
        x = self._first_layer(weights, x)
        for layer in range(1, len(self.hidden) + 1):
            x = dense(weights, layer, silu(x))
        return torch.addcmul(x, trend, weights["trend_share"]).squeeze(2)

    def _first_layer(self, weights: Weights, x: Tensor) -> Tensor:
        # Every weight moves at about the same rate, so a wide layer's sums would move too fast.
        gain = weights["gain"] * min(1.0, FULL_RATE_WIDTH / weights["gain"].shape[1])
        # Scaling the weights is cheaper than scaling the rows, and two products than joining them.
        scaled = weights["weight0"] * gain
        bias = weights["bias0"] if self.bias else x.new_zeros(())
        if not self.embedded:
            return torch.baddbmm(bias, x, scaled)
        numbers = (weights["picker"] @ x.transpose(1, 2) * weights["radians"])[:, :, None]
        # (member, number, wave, row)
        waves = torch.addcmul(weights["phase"], weights["frequency"], numbers).cos()
        mixed = (weights["mix"] @ waves).flatten(1, 2).transpose(1, 2)
        for_inputs, for_mixed = scaled[:, : self.inputs], scaled[:, self.inputs :]
        return torch.baddbmm(torch.baddbmm(bias, x, for_inputs), mixed, for_mixed)
