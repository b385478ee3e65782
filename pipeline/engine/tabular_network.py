"""The default network: an additive trend, and SiLU layers that learn what the trend leaves over."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import silu

from pipeline.engine.level_inputs import LevelInputs
from pipeline.engine.levels import UNBOUNDED, Coded, look_up, with_effects
from pipeline.engine.losses import Loss
from pipeline.engine.mixed_model import Labelled
from pipeline.engine.networks import DTYPE, Network, Weights, dense, initial_layers, uniform
from pipeline.engine.scalers import soft_clip
from pipeline.engine.skew import with_logarithms
from pipeline.engine.trend import fit_trend, follow_line, follow_trend

MIXED = 4  # values that a number's cosines are mixed down to
FULL_RATE_WIDTH = 48  # of the first layer's input
# Past this, a trend's many slopes carry noise that the layers cannot undo: they learn alone.
MOST_INPUTS_ON_TREND = 128
HEADROOM = (2.0, 50.0)  # the least and the most, in times the largest label


@dataclass(frozen=True)
class Tabular(Network):
    """Besides the weights that it trains, each member has `prefitted` ones, from its own rows."""

    inputs: int
    numeric: tuple[int, ...]  # the inputs that are neither indicators nor codes
    hidden: tuple[int, ...] = (64, 64, 64)
    bias: bool = True
    clips: bool = True
    coded: tuple[Coded, ...] = ()
    logarithms: Weights = field(default_factory=dict)  # as `fit_logarithms` gives them
    log_link: bool = False
    learns_gains: bool = True
    waves: int = 8  # cosines of each number
    most_embedded: int = 48  # numbers that get them
    stacks = True

    @property
    def levels(self) -> LevelInputs:
        return LevelInputs(self.coded)

    @property
    def embedded(self) -> int:
        """How many of the numbers also enter through learned cosines."""
        return min(len(self.numeric), self.most_embedded)

    @property
    def floats_per_row(self) -> int:
        inputs = self.inputs + self.levels.width
        return 3 * inputs + (3 * self.waves + MIXED) * self.embedded + 2 * sum(self.hidden)

    @property
    def _output_layer(self) -> tuple[str, str]:
        return f"weight{len(self.hidden)}", f"bias{len(self.hidden)}"

    def initial(self, seed: int, frequency_scale: float) -> Weights:
        generator = torch.Generator().manual_seed(seed)
        numbers = self.embedded
        width = self.inputs + self.levels.width + MIXED * numbers
        weights = {
            "frequency": torch.randn(numbers, self.waves, 1, generator=generator, dtype=DTYPE),
            "phase": uniform((numbers, self.waves, 1), math.pi, generator),
            "mix": uniform((numbers, MIXED, self.waves), self.waves**-0.5, generator),
            "gain": torch.ones(width, 1, dtype=DTYPE),
            **initial_layers([width, *self.hidden, 1], self.bias, generator),
            **self.levels.initial(generator),
        }
        trained = {
            name: (tensor.zero_() if name in self._output_layer else tensor).requires_grad_()
            for name, tensor in weights.items()
        }
        trained["gain"].requires_grad_(self.learns_gains)
        # Held apart from the frequencies, the scale also sets how fast they move.
        radians = torch.full((1, 1), 2 * math.pi * frequency_scale, dtype=DTYPE)
        return trained | self.logarithms | {"radians": radians}

    def prefitted(self, x: Tensor, rows: Labelled, loss: Loss) -> Weights:
        """From a sample of a member's own (row, feature) inputs: scaled, with the codes zeroed."""
        logs = with_logarithms(self.logarithms, x)
        trend = fit_trend(x, logs, rows, loss, self.bias)
        places = [each.place for each in self.coded]
        shown = trend.relevant | (self.inputs <= MOST_INPUTS_ON_TREND)
        shown[places] = True
        fitted = {
            "first_scale": self._first_scale(shown)[:, None],
            "picker": self._picker(x, rows.y, shown),
            "trend_share": (shown.sum() <= MOST_INPUTS_ON_TREND).view(1, 1),
            "ceiling": x.new_full((1, 1), _ceiling(rows.y) if loss.log_link else UNBOUNDED),
        }
        for name, values in (("rows", x), ("layers", logs)):
            lowest, highest = values.aminmax(dim=0, keepdim=True)
            lowest[:, places], highest[:, places] = -UNBOUNDED, UNBOUNDED
            fitted |= {f"{name}_from": lowest, f"{name}_to": highest}
        return {name: each.to(x) for name, each in (trend.weights | fitted).items()}

    def _first_scale(self, shown: Tensor) -> Tensor:
        """Every weight moves at about the same rate, so a wide layer's sums would move too fast."""
        used = torch.cat([shown, shown.new_ones(MIXED * self.embedded + self.levels.width)])
        return used.double() * min(1.0, FULL_RATE_WIDTH / int(used.sum()))

    def _picker(self, x: Tensor, y: Tensor, shown: Tensor) -> Tensor:
        """(number, feature): which inputs enter through the cosines."""
        picked = torch.tensor(self.numeric, dtype=torch.int64)
        if len(picked) > self.most_embedded:
            # Those whose value, or distance from the middle, tells most about the target.
            forms = torch.stack([x[:, picked], x[:, picked].abs()])
            told = ((y - y.mean()) @ forms / (forms.std(1, correction=0) + 1e-30)).square().sum(0)
            picked = picked[(told * shown[picked]).topk(self.most_embedded).indices]
        return (picked[:, None] == torch.arange(self.inputs)) & shown

    def damped(self, weights: Weights, share: float) -> Weights:
        """The same member, with only that share of its difference from the trend."""
        layers = {name: weights[name] * share for name in self._output_layer if name in weights}
        return weights | layers | {"trend_share": 1 - share * (1 - weights["trend_share"])}

    def slopes_alone(self, weights: Weights, x: Tensor) -> Tensor:
        """(member, row, 1): the trend without the levels' effects. Codes have no slope."""
        return follow_trend(weights, x, with_logarithms(weights, x))

    def __call__(self, weights: Weights, x: Tensor, training: bool = False) -> Tensor:
        if self.coded:
            x, codes = with_effects(self.coded, weights, x, training)
        logs = with_logarithms(weights, x)
        trend, beyond = follow_trend(weights, x, logs), x.new_zeros(())
        if self.inputs > MOST_INPUTS_ON_TREND and not training:
            # Layers that learn alone hold still past their rows. From there, the trend goes on.
            within = self.slopes_alone(weights, x.clamp(weights["rows_from"], weights["rows_to"]))
            beyond = (trend - within) * (1 - weights["trend_share"])
        if self.clips:  # past the values that they trained on, the layers hold still
            logs = soft_clip(logs.clamp(weights["layers_from"], weights["layers_to"]))
        learned = self._waves(weights, logs)
        if self.coded:
            trend = trend + sum(x[:, :, place : place + 1] for place, _, _ in self.coded)
            beyond = beyond + look_up(weights["level_remainders"], codes).sum(2, keepdim=True)
            learned.append(self.levels(weights, codes, training))
        hidden = self._first_layer(weights, [logs, *learned])
        for layer in range(1, len(self.hidden) + 1):
            hidden = dense(weights, layer, silu(hidden))
        output = torch.addcmul(hidden, trend, weights["trend_share"])
        if not training:
            output = self._hedged(weights, x, (output + beyond).minimum(weights["ceiling"]))
        return output.squeeze(2)

    def _hedged(self, weights: Weights, x: Tensor, output: Tensor) -> Tensor:
        """With a share taken back of what lies beyond the leeway around the least-squares line."""
        if "hedge" not in weights:
            return output
        mean = output.exp() if self.log_link else output
        line = follow_line(weights, x)
        near = mean.clamp(line - weights["leeway"], line + weights["leeway"])
        mean = torch.lerp(mean, near, weights["hedge"])
        return (mean + 1e-30).log() if self.log_link else mean

    def _waves(self, weights: Weights, x: Tensor) -> list[Tensor]:
        """The mixed cosines, as (member, row, value), if there are numbers."""
        if not self.embedded:
            return []
        numbers = (weights["picker"] @ x.transpose(1, 2) * weights["radians"])[:, :, None]
        # (member, number, wave, row)
        waves = torch.addcmul(weights["phase"], weights["frequency"], numbers).cos()
        return [(weights["mix"] @ waves).flatten(1, 2).transpose(1, 2)]

    def _first_layer(self, weights: Weights, pieces: list[Tensor]) -> Tensor:
        """It is cheaper to scale the weights than the rows, and not to join the pieces."""
        scaled = weights["weight0"] * (weights["gain"] * weights["first_scale"])
        total = weights["bias0"] if self.bias else scaled.new_zeros(())
        widths = [self.inputs, MIXED * self.embedded, self.levels.width]
        for piece, own in zip(pieces, scaled.split([n for n in widths if n], 1), strict=True):
            total = torch.baddbmm(total, piece, own)
        return total


def _ceiling(y: Tensor) -> float:
    """Under a log link: the longer the labels' tail, the further past them a mean may go."""
    tail = y.max() / (y.quantile(0.99) + 1e-30)
    return float((y.max() * tail.square().clamp(*HEADROOM) + 1e-30).log())
