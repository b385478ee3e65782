"""Losses of an error, prediction minus target.

Each states its slope, so that most steps never compute the loss itself.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Loss:
    kind: str = "mse"
    delta: float = 1.0  # where Huber turns linear, in the units that the network trains in
    summed: bool = False

    def value(self, error: Tensor) -> Tensor:
        if self.kind == "mse":
            return error.square()
        if self.kind == "mae":
            return error.abs()
        inner = error.clamp(-self.delta, self.delta)
        return inner * (error - inner / 2)

    def slope(self, error: Tensor) -> Tensor:
        if self.kind == "mse":
            return error + error
        if self.kind == "mae":
            return torch.sign(error)
        return error.clamp(-self.delta, self.delta)
