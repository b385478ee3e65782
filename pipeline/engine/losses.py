"""Losses of a network's output against the target.

Each states its slope, so that most steps never compute the loss itself.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

# Under these the output is the logarithm of the mean m, and the loss is Tweedie's deviance for a
# variance in proportion to m to this power. 1 suits counts, and 1.5 amounts with or without zeros.
POWERS = {"poisson": 1.0, "tweedie": 1.5}
LOG_RANGE = (-20.0, 20.0)  # of the mean, which is about 1 on average


@dataclass(frozen=True)
class Loss:
    kind: str = "mse"
    delta: float = 1.0  # where Huber turns linear, in the units that the network trains in
    summed: bool = False

    @property
    def log_link(self) -> bool:
        return self.kind in POWERS

    def value(self, output: Tensor, target: Tensor) -> Tensor:
        if self.log_link:
            mean = output.clamp(*LOG_RANGE).exp()
            if self.kind == "poisson":
                return 2 * (torch.xlogy(target, target / mean) - target + mean)
            return 4 * (target.sqrt() - mean.sqrt()).square() / mean.sqrt()
        error = output - target
        if self.kind == "mse":
            return error.square()
        if self.kind == "mae":
            return error.abs()
        inner = error.clamp(-self.delta, self.delta)
        return inner * (error - inner / 2)

    def slope(self, output: Tensor, target: Tensor) -> Tensor:
        if self.log_link:
            mean = output.clamp(*LOG_RANGE).exp()
            return 2 * (mean - target) * mean ** (1 - POWERS[self.kind])
        error = output - target
        if self.kind == "mse":
            return error + error
        if self.kind == "mae":
            return torch.sign(error)
        return error.clamp(-self.delta, self.delta)

    def as_squares(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The target and the row weights of the squared error that has this slope at `output`.

        Solving for them again and again is iteratively reweighted least squares.
        """
        if self.log_link:
            mean = output.clamp(*LOG_RANGE).exp()
            return mean.log() + target / mean - 1, mean ** (2 - POWERS[self.kind])
        size = (output - target).abs()
        size = size.clamp(min=0.1 * size.median() + 1e-12)
        return target, self.slope(size, size.new_zeros(())) / size
